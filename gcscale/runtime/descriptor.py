"""Arm NN's description of a Resize layer."""

from dataclasses import dataclass
from enum import Enum

from gcscale.conventions.arm import ArmNN
from gcscale.core.errors import ArgumentError, ArgumentTypeError, check_kind
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.layout import resized_shape
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import BorderMode, DataLayout, DataType, InterpolationPolicy, SamplingPolicy

_ARMNN_TYPES = (
    DataType.F32,
    DataType.F16,
    DataType.BF16,
    DataType.QASYMM8,
    DataType.QASYMM8_SIGNED,
    DataType.QSYMM16,
)


class LayerValidationError(ArgumentError):
    """A layer's descriptor contradicts itself or the declared shapes."""


class ResizeMethod(Enum):
    NEAREST_NEIGHBOR = "nearest"
    BILINEAR = "bilinear"


@dataclass(frozen=True)
class ResizeDescriptor:
    """Arm NN's six fields. `kernel_info`, if given, replaces the method and both flags, and lifts
    Arm NN's limits on rank and type."""

    target_width: int = 0
    target_height: int = 0
    method: ResizeMethod = ResizeMethod.NEAREST_NEIGHBOR
    data_layout: DataLayout = DataLayout.NCHW
    align_corners: bool = False
    half_pixel_centers: bool = False
    kernel_info: ScaleKernelInfo | None = None

    def to_kernel_info(self) -> ScaleKernelInfo:
        return self.kernel_info or ScaleKernelInfo(
            InterpolationPolicy(self.method.value),
            BorderMode.REPLICATE,
            sampling_policy=SamplingPolicy.CENTER if self.half_pixel_centers else SamplingPolicy.TOP_LEFT,
            align_corners=self.align_corners,
            convention=ArmNN(),
        )

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The input's shape with the target's height and width."""
        for value, kind in ((self.method, ResizeMethod), (self.data_layout, DataLayout)):
            if not isinstance(value, kind):
                raise ArgumentTypeError(f"{value!r} is not a {kind.__name__}; pass one of its members")
        size = height, width = self.target_height, self.target_width
        if not (hasattr(height, "__index__") and hasattr(width, "__index__") and height > 0 and width > 0):
            raise LayerValidationError(f"the target (height, width) is {size}; give two positive integers")
        if self.align_corners and self.half_pixel_centers:
            raise LayerValidationError("align_corners and half_pixel_centers are both set; clear one of them")
        least = 4 if self.kernel_info is None else 3 if self.data_layout is DataLayout.NHWC else 2
        if not least <= len(shape) <= 4:
            raise ArgumentError(f"the input shape {shape} has rank {len(shape)}; reshape it to rank 4")
        return resized_shape(shape, self.data_layout, (int(height), int(width)))

    def check_shapes(self, src_shape: tuple[int, ...], dst_shape: tuple[int, ...]) -> None:
        inferred = self.output_shape(src_shape)
        if dst_shape != inferred:
            raise LayerValidationError(
                f"the declared output shape is {dst_shape}; the layer gives {inferred}"
            )

    def check(self, src: TensorInfo, dst: TensorInfo) -> None:
        """The layer's own rules; the kernel's come on top."""
        check_kind("src", src, TensorInfo)
        check_kind("dst", dst, TensorInfo)
        self.check_shapes(src.shape, dst.shape)
        if src.data_layout is not self.data_layout:
            raise LayerValidationError(
                f"the input is {src.data_layout.value} but the descriptor says {self.data_layout.value}; "
                "give both the same data_layout"
            )
        if self.kernel_info is None and src.data_type not in _ARMNN_TYPES:
            names = ", ".join(each.name for each in _ARMNN_TYPES)
            raise ArgumentTypeError(f"a Resize layer cannot take {src.data_type.name}; use one of {names}")
