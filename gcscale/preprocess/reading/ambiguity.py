"""Frames that can be read in two ways. Each is refused with a message that names both."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.pixel_formats import PixelFormat
from gcscale.core.types import InterpolationPolicy
from gcscale.operands import kinds
from gcscale.operands.yuv import find_stacked_size
from gcscale.preprocess.reading.sources import SourceFormat


def refuse_ambiguous(frames: Any, source: SourceFormat, policy: InterpolationPolicy) -> None:
    """`frames` is as the caller gave it."""
    each = frames if isinstance(frames, (list, tuple)) else (frames,)
    if source.pixel_format is not None:
        _refuse_planes(each)
        if source.pixel_format.x_shift and len(source.pixel_format.planes) == 3:
            for frame in each:
                _refuse_padded_chroma(frame, source.name, source.pixel_format)
    elif source.name == "gray":
        for frame in each:
            _refuse_labels(frame, policy is InterpolationPolicy.NEAREST_NEIGHBOR)


def _refuse_planes(frames: Sequence[Any]) -> None:
    """Two or three arrays with the shapes of one picture's luma and chroma."""
    if len(frames) not in (2, 3):
        return
    luma, *chroma = (tuple(getattr(frame, "shape", ())) for frame in frames)
    if len(luma) != 2 or chroma[0] != chroma[-1]:
        return
    rows, columns = (luma[0] + 1) // 2, (luma[1] + 1) // 2
    if len(chroma) == 2:
        shapes: list[tuple[int, ...]] = [(rows, columns), (luma[0], columns)]
    else:
        shapes = [(rows, 2 * columns), (rows, columns, 2), (luma[0], columns, 2)]
    if chroma[0] in shapes:
        names = "y, u, v" if len(chroma) == 2 else "y, uv"
        raise ArgumentError(
            f"arrays of shapes {luma} and {chroma[0]} may be one frame's planes or {len(frames)} frames; "
            f"for planes pass gcscale.Planes({names}), and for frames give each a batch axis: frame[None]"
        )


def _refuse_padded_chroma(frame: Any, name: str, pixel_format: PixelFormat) -> None:
    """Cameras and decoders pad every chroma row. OpenCV pads every second one."""
    shape = tuple(getattr(frame, "shape", ()))
    if isinstance(frame, np.ndarray):
        strides = frame.strides
    elif hasattr(frame, "stride"):  # torch
        strides = frame.stride()
    else:
        strides = getattr(frame, "strides", None) or ()
    if len(shape) > 2 and shape[-1] == 1:
        shape, strides = shape[:-1], strides[:-1]
    if len(strides) >= 2 and strides[-2] > shape[-1] * strides[-1] > 0:
        size = find_stacked_size((1, *shape[-2:], 1), pixel_format)
        if size is None:  # which reading it will explain
            return
        stride = strides[-2] // strides[-1] * pixel_format.data_type.size_bytes
        rows = (stride, stride // 2, stride // 2)
        raise ArgumentError(
            f"this {name.upper()} frame has {size[1]} pixels in rows of {stride} bytes, and its "
            "chroma can lie in two ways. If each chroma row is padded, as cameras and decoders write it, "
            f"pass gcscale.Planes.from_buffer(buffer, {name!r}, {size}, strides={rows}); "
            "if two chroma rows lie side by side before the padding, as in OpenCV, pass a contiguous copy"
        )


def _refuse_labels(frame: Any, nearest: bool) -> None:
    if nearest and kinds.is_pillow_image(frame) and frame.mode in ("P", "PA"):
        palette = np.array(frame.getpalette() or (), np.int64).reshape(-1, 3)
        if (palette != np.arange(len(palette))[:, None]).any():  # else both readings agree
            raise ArgumentError(
                f"a mode {frame.mode} image may hold labels or colours; for its indices pass "
                "np.asarray(image), and for its colours' gray levels pass image.convert('L')"
            )
    elif not nearest and kinds.torchvision_kind(frame) == "Mask":
        raise ArgumentError(
            "a tv_tensors.Mask holds labels, which this filter would blend; use filter='nearest', "
            "or if it holds intensities pass mask.as_subclass(torch.Tensor)"
        )
