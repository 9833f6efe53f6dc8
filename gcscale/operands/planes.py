"""`Planes`: a YUV frame whose luma and chroma each lie where their producer put them."""

import math
import operator
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.pixel_formats import LUMA_WEIGHTS, PIXEL_FORMATS, PixelFormat
from gcscale.core.types import Array, DataLayout, DataType, Size
from gcscale.core.validation import MAX_SIDE
from gcscale.core.view import View
from gcscale.operands.container import Container
from gcscale.operands.device import is_device_tensor
from gcscale.operands.host import HostArray
from gcscale.operands.kinds import SIGNATURES, is_gl_object, open_tensor, quick_signature
from gcscale.operands.yuv import PlanePlace, cut_plane, place_planes

# Where a chroma sample lies across and down the two pixels that it serves, in pixels from their edge.
SITINGS = {"left": (0.5, 1.0), "center": (1.0, 1.0), "top_left": (0.5, 0.5)}
_SHIFTS = ((1, 1), (1, 0), (0, 0), (0, 1))  # in the order that they are tried


class Planes:
    """A YUV frame, or a batch of them, that is read where it lies. It unpacks as `y, u, v`.

    Args:
        y: (rows, columns), of any strides: an array, a tensor or a GCTensor. A batch has one more axis first.
        u: likewise, at full size or at half, rounded up, on either axis. With no `v`, (rows, columns, 2).
        format: a name such as nv21, p010 or i012, for what shapes and dtype do not say. Unset, a
            `Preprocess` takes that from its `source`; failing which, U is first, and uint16 holds 10 bits:
            the top ones of two planes, as in P010, or the bottom ones of three.
        matrix: bt601, bt709 or bt2020. Unset, it is that of the `Preprocess`.
        full_range: likewise.
        siting: where chroma lies, for `resize`: left, as in most video; center, as in JPEG; or top_left.
    """

    size: Size
    pixel_format: PixelFormat
    _places: tuple[PlanePlace, ...] | None = None  # if the planes are parts of the one tensor

    def __init__(
        self,
        y: Any,
        u: Any,
        v: Any = None,
        *,
        format: str | None = None,
        matrix: str | None = None,
        full_range: bool | None = None,
        siting: str = "left",
    ) -> None:
        self.tensors = (y, u) if v is None else (y, u, v)
        self._declare(matrix, full_range, siting)
        containers = [open_tensor(each, "a plane") for each in self.tensors]
        self.size, self.pixel_format = _infer_format(containers)
        self.is_batch, self._is_named = len(containers[0].shape) == 3, format is not None
        if format is None:
            return
        named, shapes = _parse_format(format), [each.shape for each in containers]
        if named.data_type is not self.pixel_format.data_type:
            raise ArgumentTypeError(
                f"{format} is {named.data_type.value}, but the planes are {containers[0].data_type.value}"
            )
        if named.chroma_size(*self.size) != self.pixel_format.chroma_size(*self.size):
            raise ArgumentError(
                f"{format} has chroma of {named.chroma_size(*self.size)}, but the planes are {shapes}"
            )
        shaped = replace(self.pixel_format, x_shift=named.x_shift, y_shift=named.y_shift)
        self.pixel_format = _with_samples_of(shaped, named)

    @classmethod
    def from_buffer(
        cls,
        buffer: Any,
        format: str,
        size: Sequence[int],
        strides: int | Sequence[int] | None = None,
        offsets: Sequence[int] | None = None,
        *,
        matrix: str | None = None,
        full_range: bool | None = None,
        siting: str = "left",
    ) -> "Planes":
        """A frame in one buffer: bytes, a memory map, or a contiguous array, tensor or GCTensor.

        Args:
            size: (height, width) of the picture.
            strides: the bytes from a row to the next, for each plane in the order that they are stored; or
                luma's alone, to which chroma's are in proportion. Unset, rows have no padding.
            offsets: where each plane starts, in bytes. Unset, each follows the one before.
        """
        pixel_format, sides = _parse_format(format), _parse_integers("size", size)
        if len(sides) != 2:
            raise ArgumentError(f"size is {size!r}; give (height, width)")
        if not (hasattr(buffer, "__dlpack__") or is_device_tensor(buffer) or is_gl_object(buffer)):
            try:
                buffer = np.frombuffer(buffer, np.uint8)
            except (TypeError, ValueError, BufferError) as error:
                raise ArgumentTypeError(f"the buffer cannot be read as contiguous bytes: {error}") from error
        container = open_tensor(buffer, "the buffer")
        if not _is_contiguous(container):
            raise ArgumentError("the buffer is not contiguous; pass all of it, with its padding in strides")
        if isinstance(strides, (int, np.integer)):
            strides = int(strides)
        elif strides is not None:
            strides = _parse_integers("strides", strides)
        offsets = None if offsets is None else _parse_integers("offsets", offsets)
        size_bytes = math.prod(container.shape) * container.data_type.size_bytes
        planes = cls.over([buffer], pixel_format, (sides[0], sides[1]), matrix, full_range, siting)
        planes._places = place_planes(format, planes.size, strides, offsets, size_bytes)
        return planes

    @classmethod
    def over(
        cls,
        tensors: Sequence[Any],
        pixel_format: PixelFormat,
        size: Size,
        matrix: str | None,
        full_range: bool | None,
        siting: str,
        is_batch: bool = False,
    ) -> "Planes":
        """For gcscale's own use: tensors that are known to be the planes of this format and size."""
        planes = cls.__new__(cls)
        planes.tensors, planes.pixel_format, planes.size = tuple(tensors), pixel_format, _checked_size(size)
        planes.is_batch, planes._is_named = is_batch, True
        planes._declare(matrix, full_range, siting)
        return planes

    @property
    def y(self) -> Any:
        return self._component(0)

    @property
    def u(self) -> Any:
        return self._component(1)

    @property
    def v(self) -> Any:
        return self._component(2)

    @property
    def uv(self) -> Any:
        """The (rows, columns, 2) plane of a frame whose chroma is interleaved."""
        if len(self.pixel_format.planes) != 2:
            raise AttributeError("these planes' chroma is not one interleaved plane; use u and v")
        return self._plane(1)

    def __iter__(self) -> Iterator[Any]:
        return map(self._component, range(3))

    def __repr__(self) -> str:
        kind, (height, width) = self.pixel_format, self.size
        across = 4 >> kind.x_shift
        chroma = f"4:{across}:{0 if kind.y_shift else across}"
        return f"<Planes {'/'.join(kind.planes)}, {height} by {width}, {chroma}, {kind.bits} bits>"

    def open(self, source: PixelFormat | None = None) -> tuple[Operand, list[Container], PixelFormat]:
        """For one call: the planes, what keeps them, and their format. `source` is a caller's guess."""
        containers, pixel_format = [open_tensor(each, "a plane") for each in self.tensors], self.pixel_format
        if self._places is None:
            planes = [_as_images(each, self.is_batch) for each in containers]
        else:
            memory, _ = _find_memory(containers[0])
            planes = [cut_plane(memory, place, pixel_format.data_type) for place in self._places]
        operand = Operand(tuple(planes), pixel_format.data_type, containers[0].device, containers)
        if not self._is_named:
            if source is not None and source.data_type is pixel_format.data_type:
                pixel_format = _with_samples_of(pixel_format, source)
            elif pixel_format.bits > 8 and operand.device is None:
                _check_depth(operand.planes[0], pixel_format)
        return operand, containers, pixel_format

    def _declare(self, matrix: str | None, full_range: bool | None, siting: str) -> None:
        for name, value, choices in (
            ("matrix", matrix, (None, *LUMA_WEIGHTS)),
            ("full_range", full_range, (None, False, True)),
            ("siting", siting, tuple(SITINGS)),
        ):
            if value not in choices:
                raise ArgumentError(f"unknown {name} {value!r}; use one of {', '.join(map(str, choices))}")
        self.matrix, self.full_range, self.siting = matrix, full_range, siting

    def _plane(self, index: int) -> Any:
        if self._places is None:
            return self.tensors[index]
        container, data_type = open_tensor(self.tensors[0]), self.pixel_format.data_type
        if not isinstance(container, HostArray):
            raise ArgumentTypeError("planes in one buffer on a GPU do not unpack; slice the buffer itself")
        plane: Any = cut_plane(container.array, self._places[index], data_type)
        return container.wrap(plane[0, :, :, 0] if plane.shape[3] == 1 else plane[0], data_type)

    def _component(self, index: int) -> Any:
        at, column, step, channel = self.pixel_format.components[index]
        plane = self._plane(at)
        if self.pixel_format.channels[at] == 1:
            return plane
        if not hasattr(plane, "__getitem__"):
            raise ArgumentTypeError(f"a {type(plane).__name__} has no views of its channels; use uv")
        return plane[..., column : None if index else self.size[1] : step, channel]


def tensors_of(frame: Any) -> tuple[Any, ...]:
    """Those of `Planes`, or any other tensor itself."""
    return frame.tensors if isinstance(frame, Planes) else (frame,)


def _signature(planes: Planes) -> Hashable | None:
    tensors = tuple(map(quick_signature, planes.tensors))
    guesses_depth = not planes._is_named and planes.pixel_format.bits > 8
    if None in tensors or (guesses_depth and isinstance(planes.tensors[0], np.ndarray)):
        return None  # a guess is checked against the samples, each time
    declared = planes._is_named, planes.pixel_format, planes.matrix, planes.full_range
    return tensors, planes.size, planes._places, declared


SIGNATURES[Planes] = _signature


def _parse_format(name: Any) -> PixelFormat:
    if not isinstance(name, str) or name not in PIXEL_FORMATS:
        raise ArgumentError(f"unknown format {name!r}; use one of {', '.join(PIXEL_FORMATS)}")
    return PIXEL_FORMATS[name]


def _parse_integers(name: str, values: Any) -> list[int]:
    try:
        return list(map(operator.index, values))
    except TypeError:
        raise ArgumentTypeError(f"{name} is {values!r}; give a tuple of integers") from None


def _checked_size(size: Size) -> Size:
    if not (0 < size[0] <= MAX_SIDE and 0 < size[1] <= MAX_SIDE):
        raise ArgumentError(f"the frame is {size[0]} by {size[1]}; sides must be from 1 to {MAX_SIDE:,}")
    return size


def _infer_format(containers: Sequence[Container]) -> tuple[Size, PixelFormat]:
    luma, *chroma = containers
    if {each.data_type for each in containers} not in ({DataType.U8}, {DataType.U16}):
        kinds = ", ".join(each.data_type.value for each in containers)
        raise ArgumentTypeError(f"the planes are {kinds}; they must all be uint8, or all uint16")
    if len({each.device and (each.device.backend, each.device.gpu) for each in containers}) > 1:
        raise ArgumentTypeError("the planes are in different places; put them all on the host, or on one GPU")
    if len(luma.shape) not in (2, 3):
        raise ArgumentError(f"y has shape {luma.shape}; give (rows, columns), or a batch of those")
    size, is_pair = _checked_size((luma.shape[-2], luma.shape[-1])), len(chroma) == 1
    wanted = []
    for shifts in _SHIFTS:
        pixel_format = _usual_format(is_pair, shifts, luma.data_type)
        wanted.append((*luma.shape[:-2], *pixel_format.chroma_size(*size), *((2,) if is_pair else ())))
        if all(each.shape == wanted[-1] for each in chroma):
            return size, pixel_format
    given = " and ".join(str(each.shape) for each in chroma)
    raise ArgumentError(
        f"y has shape {luma.shape}, which chroma of {given} does not match; {'uv' if is_pair else 'u and v'} "
        f"must be {wanted[0]} for 4:2:0, {wanted[1]} for 4:2:2 or {wanted[2]} for 4:4:4"
    )


@cache
def _usual_format(is_pair: bool, shifts: tuple[int, int], data_type: DataType) -> PixelFormat:
    planes = ("y", "uv") if is_pair else ("y", "u", "v")
    if data_type is DataType.U8:
        return PixelFormat(planes, *shifts)
    return PixelFormat(planes, *shifts, 10, 6 if is_pair else 0)


@cache
def _with_samples_of(shaped: PixelFormat, named: PixelFormat) -> PixelFormat:
    """`shaped`, with what no shape shows: the bits of a sample, and the order within a pair."""
    planes = named.planes if len(shaped.planes) == len(named.planes) else shaped.planes
    return replace(shaped, planes=planes, bits=named.bits, low_bit=named.low_bit)


def _check_depth(luma: Array, guess: PixelFormat) -> None:
    """A few hundred samples are enough to show that the depth is not the usual one."""
    sparse = luma[:1, :: luma.shape[1] // 16 + 1, :: luma.shape[2] // 16 + 1]
    if int(np.bitwise_or.reduce(sparse, axis=None)) & ~((1 << guess.bits) - 1 << guess.low_bit):
        end, usual = ("top", "p010") if guess.low_bit else ("bottom", "i010")
        raise ArgumentError(
            f"these uint16 planes do not hold 10 bits at the {end} of each sample, as {usual} does; say what "
            "they hold with format=: p010 or p012 for the top bits, i010 or i012 for the bottom ones"
        )


def _find_memory(container: Container) -> tuple[Any, tuple[int, ...]]:
    """Its array or `DevicePlane`, and the bytes along each axis of its own shape."""
    if isinstance(container, HostArray):
        return container.array, container.strides
    layout = container.layout or DataLayout.NCHW
    (plane,) = container.operand(layout).planes
    image, row, pixel, channel = plane.strides
    strides = (image, row, pixel, channel) if layout is DataLayout.NHWC else (image, channel, row, pixel)
    return plane, strides[4 - len(container.shape) :]


def _as_images(container: Container, is_batch: bool) -> Array | DevicePlane:
    """([batch,] rows, columns[, channels]) as all four."""
    has_channels = len(container.shape) == (4 if is_batch else 3)
    if isinstance(container, HostArray):
        array = container.array if is_batch else container.array[None]
        return array if has_channels else array[..., None]
    plane, strides = _find_memory(container)
    before, after = (() if is_batch else (1,)), (() if has_channels else (1,))
    shape = (*before, *container.shape, *after)
    view = View.strided(plane.view.offset, shape, (*before, *strides, *after), plane.view.element_bytes)
    return DevicePlane(plane.buffer, view)


def _is_contiguous(container: Container) -> bool:
    dense = container.data_type.size_bytes
    for length, stride in zip(container.shape[::-1], _find_memory(container)[1][::-1], strict=True):
        if length > 1 and stride != dense:
            return False
        dense *= length
    return True
