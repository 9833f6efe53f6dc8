"""What a workload reads or writes: the caller's data, described once, whatever library it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array, DataType
from gcscale.core.view import View, array_at


class DevicePlane(NamedTuple):
    """Images in a device's memory."""

    buffer: Any  # a `gpu.device.Buffer` of the operand's device
    view: View

    @property
    def shape(self) -> Axes:
        return self.view.shape

    @property
    def strides(self) -> Axes:
        return self.view.strides

    def overlaps(self, other: "DevicePlane") -> bool:
        if self.buffer.whole is not other.buffer.whole:
            return False
        (first, end), apart = self.view.extent, other.buffer.origin - self.buffer.origin
        other_first, other_end = other.view.extent
        if end <= other_first + apart or other_end + apart <= first:
            return False
        return all(self.shape + other.shape) and arrays_overlap(
            self.view.outline(), other.view.outline(apart)
        )


@dataclass(slots=True, eq=False)
class Operand:
    """A batch of images of one size. A list of frames of mixed sizes is a sequence of these."""

    # One, or those that the plan's pixel format names. Each is (batch, height, width, channels), with any
    # strides: a `DevicePlane`, or on the host a NumPy view of the caller's memory. The destination of a plan
    # with
    # items may have several, evenly spaced in one buffer, which all get the same pixels.
    planes: tuple[Any, ...]
    data_type: DataType  # plain, never quantised
    device: Any = None  # the `gpu.device.Device` that holds the planes; None for host memory
    leases: Any = None  # what keeps the planes' memory, if it was taken for this operand alone

    @property
    def shape(self) -> tuple[int, ...]:
        """(batch, height, width, channels) of the first plane."""
        shape: tuple[int, ...] = self.planes[0].shape
        return shape

    def split(self) -> list["Operand"]:
        """Each plane by itself."""
        return [Operand((plane,), self.data_type, self.device, self.leases) for plane in self.planes]

    def restrided(self, shape: Sequence[int], strides: Sequence[int], *offsets: int) -> "Operand":
        """Each plane's memory as other images, at each of these offsets in bytes. The caller keeps them
        within it."""
        planes = [_restrided(plane, shape, strides, at) for plane in self.planes for at in offsets or (0,)]
        return Operand(tuple(planes), self.data_type, self.device, self.leases)

    def reinterpreted(self, data_type: DataType) -> "Operand":
        """The bits of each element of a one-channel plane, as channels of a type that is no wider."""
        (plane,), size = self.planes, data_type.size_bytes
        if self.device is None:
            return Operand((plane.view(data_type.dtype),), data_type)
        shape = plane.shape._replace(channels=self.data_type.size_bytes // size)
        view = View(plane.view.offset, shape, plane.strides._replace(channels=size), size)
        return Operand((DevicePlane(plane.buffer, view),), data_type, self.device)


def _restrided(plane: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
    if type(plane) is DevicePlane:
        buffer, view = plane
        return DevicePlane(
            buffer, View(view.offset + offset, Axes(*shape), Axes(*strides), view.element_bytes)
        )
    if plane.flags.c_contiguous and plane.size:  # several times as quick
        return np.ndarray(shape, plane.dtype, plane, offset, strides)
    return array_at(plane.ctypes.data + offset, shape, strides, plane.dtype.str, plane, plane.flags.writeable)


def arrays_overlap(first: Array, second: Array) -> bool:
    """Deciding exactly can take exponential time; past a bound on the work, it assumes the worst."""
    try:
        return bool(np.shares_memory(first, second, 100_000))  # type: ignore[arg-type, unused-ignore]
    except np.exceptions.TooHardError:
        return True
