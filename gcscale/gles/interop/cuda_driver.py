"""The CUDA driver, through cuda-bindings. Importing this module needs the `cuda` extra."""

import itertools
from typing import Any

from gcscale.core.errors import BackendUnavailableError, DeviceError
from gcscale.gles.interop.dlpack import Strided

try:
    from cuda.bindings import driver
except ImportError as error:
    raise BackendUnavailableError(
        "CUDA tensors need cuda-bindings; install the extra: pip install 'gcscale[cuda]'"
    ) from error

cu: Any = driver
_MAX_PITCH_BYTES = 2**31 - 1


def check(returned: tuple[Any, ...]) -> Any:
    """The value that a driver call returned, if any."""
    if returned[0]:
        raise DeviceError(f"CUDA reports {returned[0].name}")
    return returned[-1]


def uuids() -> list[bytes]:
    """Of each CUDA device, by ordinal."""
    try:
        check(cu.cuInit(0))
    except RuntimeError as error:
        raise BackendUnavailableError(f"CUDA does not start ({error}); check the NVIDIA driver") from None
    devices = (check(cu.cuDeviceGet(ordinal)) for ordinal in range(check(cu.cuDeviceGetCount())))
    return [bytes(check(cu.cuDeviceGetUuid(device)).bytes) for device in devices]


def copy(dst: Strided, src: Strided, stream: int) -> None:
    """Queue a copy between any strides, in as few rectangles as they allow."""
    run_bytes, axes = src.data_type.size_bytes, list[tuple[int, int, int]]()
    for to, of, size in sorted(zip(dst.strides_bytes, src.strides_bytes, src.shape, strict=True)):
        if size == 0:
            return
        if to == of == run_bytes:
            run_bytes *= size
        elif axes and (to, of) == (axes[-1][0] * axes[-1][1], axes[-1][0] * axes[-1][2]):
            axes[-1] = axes[-1][0] * size, *axes[-1][1:]
        elif size > 1:
            axes.append((size, to, of))
    rows = max(
        (axis for axis in axes if run_bytes <= min(axis[1:]) <= max(axis[1:]) <= _MAX_PITCH_BYTES),
        default=None,
    )
    if rows is not None:
        axes.remove(rows)
        rectangle = cu.CUDA_MEMCPY2D()
        rectangle.srcMemoryType = rectangle.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
        rectangle.WidthInBytes, (rectangle.Height, rectangle.dstPitch, rectangle.srcPitch) = run_bytes, rows
    for steps in itertools.product(*([(at * to, at * of) for at in range(size)] for size, to, of in axes)):
        to, of = map(sum, zip((dst.address, src.address), *steps, strict=True))
        if rows is None:
            check(cu.cuMemcpyDtoDAsync(to, of, run_bytes, stream))
        else:
            rectangle.dstDevice, rectangle.srcDevice = to, of
            check(cu.cuMemcpy2DAsync(rectangle, stream))
