"""What gcscale needs from a caller's tensor, whatever library it belongs to and wherever it lives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.layout import shape_in
from gcscale.core.operand import Operand
from gcscale.core.tensor_info import PaddingSize, TensorInfo
from gcscale.core.types import DataLayout, DataType


class Container(ABC):
    """A caller's tensor, for the length of one call.

    A source gives its `operand`, and a `new_result` of its own kind unless the caller gave `out`. A
    destination is asked for `writable`, and is told to `finish` once the work is queued.

    A `layout` argument says how the caller reads the axes of `shape`. A `TensorInfo`'s layout says how the
    memory lies. They differ for a channels-first view of channels-last memory, such as torch makes.
    """

    __slots__ = ()

    shape: tuple[int, ...]
    data_type: DataType  # plain, never quantised
    device: Any = None  # the `gpu.device.Device` that holds it; None for host memory
    layout: DataLayout | None = None  # of a tensor that knows its own
    padding = PaddingSize()

    @property
    def strides(self) -> tuple[int, ...] | None:
        """In bytes, for each axis of `shape`. None stands for C order."""
        return None

    @property
    def signature(self) -> Hashable:
        """Equal for tensors that one workload can serve."""
        return type(self), self.shape, self.data_type, self.strides, self.device

    def describe(self, layout: DataLayout) -> TensorInfo:
        """A new description of its memory."""
        shape = self.shape
        if layout is DataLayout.NCHW and _is_channels_last(shape, self.strides, self.data_type.size_bytes):
            return TensorInfo((*shape[:-3], *shape[-2:], shape[-3]), self.data_type, DataLayout.NHWC)
        return TensorInfo(shape, self.data_type, layout)

    @abstractmethod
    def operand(self, layout: DataLayout) -> Operand:
        """Its pixels, to be read."""

    def writable(self, info: TensorInfo, layout: DataLayout) -> Operand:
        """Its pixels, to be written with the result that `info` describes. Refuses what cannot take that."""
        self.check(info, layout, "out")
        return self.operand(layout)

    @abstractmethod
    def new_result(self, info: TensorInfo, layout: DataLayout) -> "Container":
        """A tensor of the same kind in the same place, whose memory lies as `info` says."""

    @abstractmethod
    def finish(self) -> Any:
        """The caller's object, once the work that writes it is queued. Memory that kernels cannot write in
        place is copied back here."""

    def read_alike(self, images: Sequence[Any], layout: DataLayout) -> Sequence[Operand] | None:
        """A list of tensors of one Python type, of which this is the first, in one pass.

        None if they have to be opened one by one, as when one differs from this in rank, dtype or place.
        """
        return None

    def keep(self, layout: DataLayout) -> Any:
        """For device memory of another library: a GCTensor of these pixels that outlasts the call."""
        raise NotImplementedError

    def shortcut(
        self,
        general: Callable[[Any, Any], Any],
        prepare: Callable[[Any, Operand], Any],
        others: Sequence["Container"] | None,
        out: "Container | None",
        info: TensorInfo,
        layout: DataLayout,
        profiles: Sequence[object],
    ) -> Callable[[Any, Any], Any]:
        """A quicker form of a call on a GPU, for tensors with the signatures of this one and `out`.

        Args:
            prepare: gives the launch between `src` and a destination, or None if it will yet change.
            others: if `src` is `Planes`, its tensors after this one.
            info: describes the result.
            layout: that of the result's axes.
            profiles: is not empty while calls have to be timed, which only `general` does.
        """
        return general

    def check(self, info: TensorInfo, layout: DataLayout, role: str) -> None:
        """Refuse a tensor that is not the one that `info` describes."""
        if self.layout is not None and self.layout is not layout:
            raise ArgumentError(f"{role} has layout {self.layout.value}; it must be {layout.value}")
        shape = shape_in(layout, info)
        if self.shape != shape:
            raise ArgumentError(f"{role} has shape {self.shape}; it must be {shape}")
        if self.data_type is not info.data_type.plain:
            raise ArgumentTypeError(
                f"{role} has dtype {self.data_type.value}; it must be {info.data_type.plain.value}"
            )


def _is_channels_last(shape: Sequence[int], strides: Sequence[int] | None, element_bytes: int) -> bool:
    """Whether a (..., channels, height, width) view has each pixel's channels side by side."""
    if strides is None or len(shape) < 3 or shape[-3] == 1:
        return False
    channel, row, column = map(abs, strides[-3:])
    return channel == element_bytes and channel < min(row, column)
