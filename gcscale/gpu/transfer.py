"""Moving host arrays to and from buffers, through staging.

Copies into and out of staging take neither the device's lock nor the GIL, so they overlap with
other threads' work and with the device's.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue

import numpy as np

from gcscale.core.processors import available_processors
from gcscale.core.types import Array
from gcscale.gles.device import Device
from gcscale.gles.functions import CLIENT_MAPPED_BARRIER
from gcscale.gles.memory import Buffer, Staging

CHUNK_BYTES = 32 << 20
# Less than the first is not worth waking a thread for; more than the second leaves others idle at the end.
_LEAST_PIECE_BYTES, _MOST_PIECE_BYTES = 700 << 10, 2 << 20
_THREADS = min(8, available_processors())
# A shader reads staging across the bus, unless it would fetch much of it twice: then it is copied first.
_MOST_READS, _MOST_REREAD_BYTES = 1.45, 3 << 20
_ROW_BYTES = 8 << 10

# A quicker way to copy 3-D arrays of bytes, to the first from the second, where the runtime has one.
copy_rows: Callable[[Array, Array], object] | None = None


@contextmanager
def staging(device: Device, size_bytes: int) -> Iterator[Staging]:
    with device.passive:
        buffer = device.memory.take_staging(size_bytes)
    try:
        yield buffer
    finally:
        device.drop(buffer)


def laid_over(buffer: Staging, like: Array, offset: int, strides: Sequence[int]) -> Array:
    """Staging memory as an array of the shape and type of `like`."""
    return np.ndarray(like.shape, like.dtype.newbyteorder("="), buffer.array, offset, strides)


@contextmanager
def readable(device: Device, buffer: Staging, size_bytes: int, reads: float) -> Iterator[Buffer]:
    """What a shader that reads each byte `reads` times should be given for `buffer`. Use it in a block."""
    buffer.flush(size_bytes)
    if device.limits.software or reads <= _MOST_READS or (reads - 1) * size_bytes <= _MOST_REREAD_BYTES:
        try:
            yield buffer
        finally:
            buffer.mark_busy()
        return
    near = device.memory.take(size_bytes)
    try:
        device.memory.copy(buffer, 0, near, 0, size_bytes)
        buffer.mark_busy()
        yield near
    finally:
        near.release()


@contextmanager
def writable(device: Device, buffer: Staging, size_bytes: int) -> Iterator[Buffer]:
    """What a shader should write to fill `buffer`. Use it inside the device's block."""
    # Unaligned rows are written by atomics, which are slow or missing across a bus.
    direct = device.limits.software or device.limits.sized_integers
    near = buffer if direct else device.memory.take(size_bytes)
    try:
        yield near
        if direct:
            device.context.memory_barrier(CLIENT_MAPPED_BARRIER)
        else:
            device.memory.copy(near, 0, buffer, 0, size_bytes)
    finally:
        buffer.mark_busy()
        if not direct:
            near.release()


def upload(device: Device, array: Array, buffer: Buffer, offset: int, strides: Sequence[int]) -> None:
    """Queue a copy of `array` into `buffer`. Padding between its elements is overwritten."""
    for part, at, size_bytes in _chunks(array, offset, strides):
        with staging(device, size_bytes) as stage:
            copy_array(laid_over(stage, part, 0, strides), part)
            with device:
                stage.flush(size_bytes)
                device.memory.copy(stage, 0, buffer, at, size_bytes)
                stage.mark_busy()


def download(device: Device, array: Array, buffer: Buffer, offset: int, strides: Sequence[int]) -> None:
    for part, at, size_bytes in _chunks(array, offset, strides):
        with staging(device, size_bytes) as stage:
            with device:
                device.memory.copy(buffer, at, stage, 0, size_bytes)
                stage.mark_busy()
                stage.fetch(size_bytes)
            copy_array(part, laid_over(stage, part, 0, strides))


def _chunks(array: Array, offset: int, strides: Sequence[int]) -> Iterator[tuple[Array, int, int]]:
    """Parts of `array`, with the offset and length of each in the buffer. Strides descend."""
    if not array.size:
        return
    size_bytes = array.itemsize + sum(
        (size - 1) * stride for size, stride in zip(array.shape, strides, strict=True)
    )
    if size_bytes <= CHUNK_BYTES:
        yield array, offset, size_bytes
        return
    axis = next(index for index, size in enumerate(array.shape) if size > 1)
    step = max(1, CHUNK_BYTES // strides[axis])
    for start in range(0, array.shape[axis], step):
        part = array[(slice(None),) * axis + (slice(start, start + step),)]
        yield from _chunks(part, offset + start * strides[axis], strides)


def copy_array(dst: Array, src: Array) -> None:
    """`dst[...] = src`, on several threads if it is large."""
    if dst.nbytes < _LEAST_PIECE_BYTES:
        _copy(dst, src)
    else:
        copy_arrays([(dst, src)])


def _byte_rows(dst: Array, src: Array) -> tuple[Array, Array] | None:
    """Both as bytes in (blocks, rows, row) form, if their rows are contiguous and of a useful length."""
    if dst.dtype != src.dtype:
        return None
    merged = np.nditer((dst, src), op_flags=[["writeonly"], ["readonly"]]).itviews
    if merged[0].ndim > 3 or any(each.strides[-1] != each.itemsize for each in merged):
        return None
    dst, src = (each.view(np.uint8) for each in merged)
    if dst.ndim == 1:
        whole = len(dst) - len(dst) % _ROW_BYTES
        dst[whole:] = src[whole:]
        dst, src = dst[:whole].reshape(-1, _ROW_BYTES), src[:whole].reshape(-1, _ROW_BYTES)
    blocks = (None,) * (3 - dst.ndim)
    return (dst[blocks], src[blocks]) if 256 <= dst.shape[-1] <= 8 * _ROW_BYTES else None


def copy_arrays(pairs: Sequence[tuple[Array, Array]]) -> None:
    """Each (dst, src). Threads take pieces as they wake, so a late one delays nobody."""
    total = sum([dst.nbytes for dst, _ in pairs])
    if copy_rows and len(pairs) == 1 and total >= _LEAST_PIECE_BYTES and (rows := _byte_rows(*pairs[0])):
        copy_rows(*rows)
        return
    piece_bytes = min(max(total // _THREADS, _LEAST_PIECE_BYTES), _MOST_PIECE_BYTES)
    pieces = deque(piece for dst, src in pairs for piece in _pieces(dst, src, dst.nbytes // piece_bytes))
    helpers = min(_THREADS, len(pieces), total // piece_bytes) - 1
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
    axis = next((axis for axis in by_stride if dst.shape[axis] >= min(count, _THREADS)), by_stride[0])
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


_Request = tuple[deque[tuple[Array, Array]], threading.Lock, list[Exception]]


@cache
def _requests() -> "SimpleQueue[_Request]":
    """Bare threads: an executor's futures cost more than copying a megabyte does."""
    requests: SimpleQueue[_Request] = SimpleQueue()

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
