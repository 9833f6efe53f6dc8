"""`cv2.resize`."""

from typing import Any

import numpy as np

from gcscale.api import resize
from gcscale.compat.arguments import look_up, width_and_height
from gcscale.conventions import resolve
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.types import Array
from gcscale.operands.device import is_device_tensor

_MODES = {
    0: ("opencv", "nearest"),
    1: ("opencv", "bilinear"),
    2: ("opencv", "bicubic"),
    3: ("opencv", "area"),
    4: ("opencv", "lanczos"),
    5: ("opencv-exact", "bilinear"),
    6: ("opencv-exact", "nearest"),
}
_KNOWN = "cv2.INTER_NEAREST, LINEAR, CUBIC, AREA, LANCZOS4, LINEAR_EXACT and NEAREST_EXACT (0 to 6)"
_LAYOUTS = {2: "HW", 3: "HWC"}


def cv2_resize(
    src: Any,
    dsize: Any,
    dst: Any = None,
    fx: float = 0,
    fy: float = 0,
    interpolation: int = 1,
    *,
    backend: str = "auto",
) -> Any:
    """`cv2.resize`, for an array or a GCTensor with any number of channels. `dsize` is (width, height).

    As in OpenCV, `fx` and `fy` count only if `dsize` is None or has a zero in it, a single channel loses
    its axis, and `dst` takes the result if it has the right shape and dtype.
    """
    like, filter = look_up("interpolation", interpolation, _MODES, _KNOWN)
    size = scale = None
    width, height = (0, 0) if dsize is None else width_and_height("dsize", dsize)
    if width > 0 and height > 0:
        size = height, width
    elif width >= 0 and height >= 0 and fx and fy:
        scale = fy, fx
    else:
        raise ArgumentError(
            f"got dsize={dsize}, fx={fx}, fy={fy}; give a positive dsize, or positive fx and fy"
        )

    on_host = isinstance(src, np.ndarray)
    if not (on_host or is_device_tensor(src)):
        raise ArgumentTypeError(f"src is a {type(src).__name__}; pass a NumPy array or a GCTensor")
    pixels = _pixels(src) if on_host else src
    layout = _LAYOUTS.get(len(pixels.shape))
    if layout is None:
        raise ArgumentError(f"src has shape {src.shape}; pass one image, or give a batch to gcscale.resize")
    if dst is not None and on_host:
        if not isinstance(dst, np.ndarray):
            raise ArgumentTypeError(f"dst is {dst!r}; pass an array, and name interpolation= by its keyword")
        shape = (*(size or resolve(like).scaled_size(pixels.shape, (fy, fx))), *pixels.shape[2:])
        if dst.dtype != src.dtype or _pixels(dst).shape != shape:
            dst = None
        elif np.may_share_memory(pixels, dst):
            pixels = pixels.copy()
    out = _pixels(dst) if on_host and dst is not None else dst
    result = resize(
        pixels, size, scale=scale, filter=filter, like=like, layout=layout, out=out, backend=backend
    )
    return result if dst is None else dst


def _pixels(array: Array) -> Array:
    if array.ndim == 1:
        array = array[None]
    elif array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    return array
