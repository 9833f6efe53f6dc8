"""What a workload reads or writes: the caller's data, described once, whatever library it came from."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array, DataType
from gcscale.core.view import View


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


# (batch, height, width, channels), with any strides. On the host it is a NumPy view of the caller's memory.
Plane = Array | DevicePlane


@dataclass(slots=True, eq=False)
class Operand:
    """A batch of images of one size. A list of frames of mixed sizes is a sequence of these."""

    planes: tuple[Any, ...]  # each a `Plane`: one, or those that the plan's pixel format names
    data_type: DataType  # plain, never quantised
    device: Any = None  # the `gpu.device.Device` that holds the planes; None for host memory
