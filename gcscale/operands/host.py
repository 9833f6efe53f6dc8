"""Tensors in host memory, seen as NumPy arrays."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.frame_list import FrameList
from gcscale.core.layout import parse_data_type
from gcscale.core.operand import Operand, arrays_overlap
from gcscale.core.tensor_info import TensorInfo, as_nhwc
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.operands.container import Container

TO_CHANNELS_LAST = {3: (1, 2, 0), 4: (0, 2, 3, 1)}  # by rank, as `transpose` takes them
TO_CHANNELS_FIRST = {3: (2, 0, 1), 4: (0, 3, 1, 2)}

# Turns an array that holds a type into a library's tensor. Bfloat16 is held as its bits, in uint16.
Wrap = Callable[[Array, DataType], Any]


def wrap_numpy(array: Array, data_type: DataType) -> Any:
    """NumPy's own bfloat16 is that of ml_dtypes, which JAX brings."""
    if data_type is not DataType.BF16:
        return array
    try:
        import ml_dtypes
    except ImportError as error:
        raise ArgumentTypeError("NumPy has no bfloat16; pass torch tensors, or install ml_dtypes") from error
    return array.view(ml_dtypes.bfloat16)


def keep_bits(array: Array, data_type: DataType) -> Array:
    return array


class HostArray(Container):
    """`array` is a plain view of the caller's memory."""

    __slots__ = ("array", "data_type", "shape", "wrap")

    def __init__(self, array: Array, wrap: Wrap = wrap_numpy, data_type: DataType | None = None) -> None:
        self.array, self.shape, self.wrap = array, array.shape, wrap
        self.data_type = data_type or parse_data_type(array.dtype)

    @property
    def strides(self) -> tuple[int, ...]:
        return self.array.strides

    @property
    def signature(self) -> Hashable:
        return self.data_type, self.shape, self.array.strides

    def operand(self, layout: DataLayout) -> Operand:
        return Operand((as_nhwc(self.array, layout),), self.data_type)

    def read_alike(self, images: Sequence[Any], layout: DataLayout) -> Sequence[Operand] | None:
        first, data_type = self.array, self.data_type
        if images[0] is not first:  # it is another library's
            return None
        dtype, rank = first.dtype, first.ndim
        is_nhwc = rank == 3 and layout is DataLayout.NHWC
        operands = [
            Operand((image[None] if is_nhwc else as_nhwc(image, layout),), data_type)
            for image in images
            if image.dtype == dtype and image.ndim == rank
        ]
        return operands if len(operands) == len(images) else None

    def writable(self, info: TensorInfo, layout: DataLayout) -> Operand:
        operand = super().writable(info, layout)
        check_writable(self.array)
        return operand

    def new_result(self, info: TensorInfo, layout: DataLayout) -> Container:
        array = np.empty(info.shape, info.data_type.dtype)
        if layout is not info.data_layout:
            array = array.transpose(TO_CHANNELS_FIRST[array.ndim])
        return HostArray(array, self.wrap, info.data_type.plain)

    def finish(self) -> Any:
        return self.wrap(self.array, self.data_type)


def is_clean(array: Array) -> bool:
    """Whether a kernel can use the array where it lies."""
    return array.flags.aligned and array.dtype.isnative


def plain_array(array: Array) -> Array:
    """A view of a subclass, such as a memory map, as an ndarray."""
    if type(array) is np.ndarray:
        return array
    if hasattr(array, "mask") and hasattr(array, "filled"):
        raise ArgumentTypeError("a masked array would lose its mask; pass array.filled(value)")
    return np.asarray(array)


def check_writable(out: Array) -> None:
    flags = out.flags
    if not flags.writeable:
        raise ArgumentError("out is read-only; pass a writable array")
    if not flags.c_contiguous and repeats_elements(out):
        raise ArgumentError(f"out has strides {out.strides}, so its elements overlap; pass a copy of it")


def check_apart(sources: Sequence[Operand], dst: Operand) -> None:
    """Refuse an `out` that shares memory with what is read."""
    for written in dst.planes:
        near = sources
        if type(sources) is FrameList:
            near = sources.near(written) if sources.first.device is dst.device else ()
        for source in near:
            if source.device is not dst.device:
                continue
            for read in source.planes:
                if arrays_overlap(read, written) if dst.device is None else read.overlaps(written):
                    raise ArgumentError("out overlaps src; pass an array or a tensor with its own memory")


def repeats_elements(array: Array) -> bool:
    """Two elements that coincide first differ on some axis; slide them to index 0 and 1 or more on it."""
    for axis in range(array.ndim - 1):
        rest = array[(0,) * axis]
        if arrays_overlap(rest[:1], rest[1:]):
            return True
    return array.shape[-1] > 1 and abs(array.strides[-1]) < array.itemsize
