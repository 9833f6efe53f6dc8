"""One trip of host data through the device: into staging, through a shader, and back.

Copies into and out of staging take neither the device's lock nor the GIL, so they overlap with other
threads' work and with the device's.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.gpu.device import Device
from gcscale.gpu.host_copy import copy_arrays
from gcscale.gpu.memory import Lease
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.transfer import laid_over

Lap = Callable[[Literal["upload", "kernel", "download"]], None]  # it is told when each phase ends
Pieces = Sequence[tuple[Array, View]]  # host arrays, each with where staging holds it, in ascending order

# A shader reads staging across the bus, unless it would fetch much of it twice: then it is copied first.
_MOST_READS, _MOST_REREAD_BYTES = 1.45, 3 << 20


def queue_run(
    device: Device,
    pieces: Pieces,
    reads: float,
    result_bytes: int,
    submit: Callable[[Any, Any], object],
    lap: Lap | None = None,
) -> Lease | None:
    """Queue work that reads each byte of `pieces` about `reads` times. Gives the staging of its result.

    `submit` is given a buffer that holds the pieces, and one of `result_bytes`. Either is None if empty.
    """
    memory, limits = device.memory, device.limits
    size_bytes = pieces[-1][1].end if pieces else 0
    with device.passive:
        source = Lease(memory.take_staging(size_bytes)) if size_bytes else None
        result = Lease(memory.take_staging(result_bytes, download=True)) if result_bytes else None
    if source:
        copy_arrays(
            device, [(laid_over(source, each, view.offset, view.strides), each) for each, view in pieces]
        )
    with device:
        src, dst = source, result
        try:
            if source:
                source.buffer.flush(size_bytes)
                rereads = reads > _MOST_READS and (reads - 1) * size_bytes > _MOST_REREAD_BYTES
                if rereads and not limits.software:
                    src = Lease(memory.take(_room_of(source)))
                    memory.copy(source.buffer, 0, src.buffer, 0, size_bytes)
                    source.buffer.mark_busy()
            # Unaligned rows are written by atomics, which are slow or missing across a bus.
            if result and not (limits.software or limits.sized_integers):
                dst = Lease(memory.take(_room_of(result)))
            if lap:
                device.synchronize()
                lap("upload")
            submit(src and src.buffer, dst and dst.buffer)
            if lap:
                device.synchronize()
                lap("kernel")
            if result and dst and dst is not result:
                memory.copy(dst.buffer, 0, result.buffer, 0, result_bytes)
        finally:
            if source and src is source:
                source.buffer.mark_busy()
            if result:
                result.buffer.mark_busy(written=dst is result)
        del source, src, dst  # now, so that they are back in the pool when the device is unlocked
    return result


def _room_of(staging: Lease) -> int:
    """Staging is reused for other sizes, and a copy on the device is too if it is as large."""
    return int(staging.buffer.size_bytes - 2 * MARGIN_BYTES)


def collect(device: Device, result: Lease, size_bytes: int, pieces: Pieces, lap: Lap | None = None) -> None:
    """Wait for the staging that `queue_run` gave, and copy it out."""
    with device.passive:
        result.buffer.fetch(size_bytes)
    copy_arrays(device, [(each, laid_over(result, each, view.offset, view.strides)) for each, view in pieces])
    if lap:
        lap("download")
