"""Copying host arrays on several threads, which is how frames get into and out of staging."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from queue import SimpleQueue

from gcscale.core.types import Array
from gcscale.gpu.device import Device
from gcscale.support.processors import available_processors

# Less than the first is not worth waking a thread for; more than the second leaves others idle at the end.
_LEAST_PIECE_BYTES, _MOST_PIECE_BYTES = 700 << 10, 2 << 20
_MOST_PLANES = 3
_THREADS = min(16, available_processors())
_USUAL_THREADS = min(8, _THREADS)  # the others help only with more than these have at the largest piece
# Profiles of hosts on which the CPU kernel compiles in a few seconds. A board uses it only if it is compiled.
_QUICK_HOSTS = ("cuda", "nvidia", "amd", "intel")


def copy_arrays(device: Device, pairs: Sequence[tuple[Array, Array]]) -> None:
    """`dst[...] = src` for each (dst, src), to or from the staging of `device`."""
    total, limits = sum([dst.nbytes for dst, _ in pairs]), device.limits
    if total < _LEAST_PIECE_BYTES:
        for dst, src in pairs:
            _copy(dst, src)
        return
    # A software driver's own threads need the cores.
    if len(pairs) <= _MOST_PLANES and not limits.software and (copy_rows := _find_cpu_copier()):
        may_compile = limits.profile.name in _QUICK_HOSTS
        pairs = [each for each in pairs if not copy_rows(*each, may_compile=may_compile)]
    if pairs:
        _copy_on_python_threads(pairs, total)


@cache
def _find_cpu_copier() -> Callable[..., bool] | None:
    try:
        from gcscale.cpu.copying import copy_rows
    except ImportError:  # the `cpu` extra is not installed
        return None
    return copy_rows


def _copy_on_python_threads(pairs: Sequence[tuple[Array, Array]], total: int) -> None:
    """Threads take pieces as they wake, so a late one delays nobody."""
    piece_bytes = min(max(total // _USUAL_THREADS, _LEAST_PIECE_BYTES), _MOST_PIECE_BYTES)
    spare = piece_bytes * 2 // 3 if len(pairs) > 1 else 0  # or a frame's planes would be cut too coarsely
    pieces = deque(
        piece for dst, src in pairs for piece in _pieces(dst, src, (dst.nbytes + spare) // piece_bytes)
    )
    helpers = min(_THREADS, len(pieces), (total + spare) // piece_bytes) - 1
    guards = [threading.Lock() for _ in range(helpers)]
    errors: list[Exception] = []
    try:
        for guard in guards:
            _requests().put((pieces, guard, errors))
        _copy_pieces(pieces)
    finally:  # even after Ctrl-C: the staging must not go back while a helper writes to it
        pieces.clear()
        for guard in guards:
            with guard:
                pass
    if errors:
        raise errors[0]


def _pieces(dst: Array, src: Array, count: int) -> Iterator[tuple[Array, Array]]:
    if count < 2:
        yield dst, src
        return
    by_stride = sorted(range(dst.ndim), key=lambda axis: -abs(dst.strides[axis]))
    axis = next((axis for axis in by_stride if dst.shape[axis] >= min(count, _USUAL_THREADS)), by_stride[0])
    step, before = -(-dst.shape[axis] // count), (slice(None),) * axis
    for start in range(0, dst.shape[axis], step):
        cut = (*before, slice(start, start + step))
        yield dst[cut], src[cut]


def _copy_pieces(pieces: deque[tuple[Array, Array]]) -> None:
    while True:
        try:
            dst, src = pieces.popleft()
        except IndexError:
            return
        _copy(dst, src)


def _copy(dst: Array, src: Array) -> None:
    # NumPy's inner loop would run over the few channels of a pixel: a flipped BGR view, say.
    if dst.size > 4096 and 1 < dst.shape[-1] <= 4 and dst.strides[-2:] != src.strides[-2:]:
        for channel in range(dst.shape[-1]):
            dst[..., channel] = src[..., channel]
    else:
        dst[...] = src


_CopyOrder = tuple[deque[tuple[Array, Array]], threading.Lock, list[Exception]]


@cache
def _requests() -> "SimpleQueue[_CopyOrder]":
    """Bare threads: an executor's futures cost more than copying a megabyte does."""
    requests: SimpleQueue[_CopyOrder] = SimpleQueue()

    def serve() -> None:
        while True:
            pieces, guard, errors = requests.get()
            with guard:
                try:
                    _copy_pieces(pieces)
                except Exception as error:
                    errors.append(error)

    for _ in range(_THREADS - 1):
        threading.Thread(target=serve, name="gcscale-copy", daemon=True).start()
    return requests


os.register_at_fork(after_in_child=_requests.cache_clear)  # the parent's threads do not come along
