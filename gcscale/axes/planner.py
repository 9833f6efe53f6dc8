"""From the arguments of `resize` to a table for each axis.

Conventions are 2-D. To them one axis is an image of one row, and three are such a row and then an image.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gcscale.calls.resizer import Resizer
from gcscale.conventions import resolve
from gcscale.core.derived.separable import Separable, Shape, is_plain, whole_tables
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.plan import Arithmetic, Plan
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout, DataType, Size
from gcscale.options import MalformedError, Options, frozen, parse_size

# The layouts of `resize`, by rank and then the axes of height and width.
LAYOUTS: dict[tuple[int, ...], str] = {
    (2, 0, 1): "HW",
    (3, 0, 1): "HWC",
    (3, 1, 2): "CHW",
    (4, 1, 2): "NHWC",
    (4, 2, 3): "NCHW",
}


def parse_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """Counted from the first."""
    listed = frozen(axes)
    listed = listed if isinstance(listed, tuple) else (listed,)
    valid = 1 <= len(listed) <= 3 and all(type(axis) is int and -rank <= axis < rank for axis in listed)
    if not valid or len({axis % rank for axis in listed}) < len(listed):
        raise ArgumentError(f"axes is {axes!r}; give one to three distinct axes, from {-rank} to {rank - 1}")
    return tuple([axis % rank for axis in listed])


def channel_axis(rank: int, axes: Sequence[int]) -> int | None:
    """The last that is not resized."""
    others = [axis for axis in range(rank) if axis not in axes]
    return others[-1] if others else None


def is_channels_last(shape: Sequence[int], steps: Sequence[int], axes: Sequence[int]) -> bool:
    """Whether each pixel's channels lie side by side in memory. `steps` are strides in elements."""
    axis = channel_axis(len(shape), axes)
    if axis is None or axis == len(shape) - 1:
        return axis is not None
    return shape[axis] > 1 and steps[axis] == 1 and all(steps[each] > 1 for each in axes)


def for_each_axis(size: Any, scale: Any, count: int, name: str = "scale") -> tuple[Any, Any]:
    """The size and the scale, of which one is a tuple of `count` numbers and the other is None."""
    if (size is None) == (scale is None):
        raise ArgumentError(f"got size={size} and {name}={scale}; give exactly one of them")
    if size is None:
        scale = frozen(scale)
        factors = scale if isinstance(scale, tuple) else (scale,) * count
        if len(factors) != count or not all(
            isinstance(f, (int, float)) and 0 < f < math.inf for f in factors
        ):
            raise ArgumentError(f"{name} is {scale!r}; give one positive number, or {count}")
        return None, factors
    if type(size) is not tuple or not _are_integers(size):
        size = frozen(size)
        size = size if isinstance(size, tuple) else (size,)
        if not _are_integers(size):
            raise MalformedError(f"size is {size!r}; give integers")
    if len(size) != count:
        raise MalformedError(f"size is {size!r}; give a length for each of {count} axes")
    return size, None


def _are_integers(values: tuple[Any, ...]) -> bool:
    """torch's symbolic ones count."""
    for each in values:  # noqa: SIM110 - a generator would take three times as long
        if type(each) is not int and type(each).__name__ != "SymInt":
            return False
    return True


def make_separable(
    shape: Shape, data_type: DataType, axes: tuple[int, ...], options: Options, channels_last: bool
) -> Separable:
    """Checks the options, which are frozen, and whose size or scale is one that `for_each_axis` gave."""
    count, channel = len(axes), channel_axis(len(shape), axes)
    if options.box is not None and count != 2:
        raise ArgumentError(f"box has two axes, but {count} are resized; slice the source instead")
    if options.alpha and count == 3:
        raise ArgumentError("alpha=True is for one or two axes; premultiply the volume, and drop alpha")
    size, scale = options.size, options.scale
    lengths = tuple([shape[axis] for axis in axes])
    channels = 1 if channel is None else max(shape[channel], 1)

    def plan(part: slice, data_type: DataType) -> tuple[Plan, Size]:
        convention = resolve(options.like).for_axes(count, part)
        height, width = (1, *lengths[part])[-2:]
        changes = {"size": size and (1, *size[part])[-2:], "scale": scale and (1, *scale[part])[-2:]}
        if channels_last:
            src = TensorInfo((height, width, channels), data_type, DataLayout.NHWC)
        else:
            src = TensorInfo((channels, height, width), data_type, DataLayout.NCHW)
        flat = options._replace(like=convention, **changes)
        found, dst = Resizer(flat, src, None).plan(flat.size and parse_size(flat.size), src, options.backend)
        return found, (dst.axes.height, dst.axes.width)

    parts = [slice(0, 1), slice(1, 3)] if count == 3 else [slice(0, count)]
    planned = [plan(part, data_type) for part in parts]
    stages = planned[-1][0].stages
    if count == 3 and not all(is_plain(each.arithmetic) for each, _ in planned):
        # A library's fixed point is defined for two passes, so three get its float32 weights.
        options = options._replace(quantization=None, out_quantization=None)
        planned = [plan(part, DataType.F32) for part in parts]
    tables = [table for each, result in planned for table in whole_tables(each, *result)]
    arithmetic = planned[-1][0].arithmetic
    if count == 3 and planned[0][0].arithmetic != arithmetic:  # one only copies, and the other filters
        arithmetic = Arithmetic()
    row = tables[0] if count == 1 and not is_plain(arithmetic) else None
    if count != 2:
        del tables[0]
    return Separable(shape, axes, tuple(tables), arithmetic, stages, row)


def make_float_separable(
    shape: Shape, data_type: DataType, axes: tuple[int, ...], options: Options, channels_last: bool
) -> Separable:
    """A model's tensors change precision under it, so a float type that the library lacks is no error: it
    gets the library's float32 weights."""
    try:
        return make_separable(shape, data_type, axes, options, channels_last)
    except ArgumentTypeError:
        if not data_type.is_float:
            raise
    found = make_separable(shape, DataType.F32, axes, options, channels_last)
    return replace(found, stages=replace(found.stages, src_type=data_type, dst_type=data_type))
