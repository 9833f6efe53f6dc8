"""Arm NN's Resize layer. Every resize becomes a workload here."""

from collections.abc import Sequence
from typing import Any

from gcscale.conventions.planner import make_plan
from gcscale.core.errors import Status, check_kind
from gcscale.core.plan import Plan, Precision
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataType
from gcscale.core.valid_region import result_region
from gcscale.core.validation import status_of
from gcscale.runtime import backends
from gcscale.runtime.descriptor import LayerValidationError, ResizeDescriptor
from gcscale.runtime.workload import Workload, check_workload


class ResizeLayer:
    """One input, one output."""

    def __init__(self, descriptor: ResizeDescriptor, name: str = "") -> None:
        self.descriptor, self.name = descriptor, name

    def infer_output_shapes(self, input_shapes: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
        if len(input_shapes) != 1:
            raise LayerValidationError(f"got {len(input_shapes)} input shapes; pass a list of one shape")
        return [self.descriptor.output_shape(tuple(input_shapes[0]))]

    def validate_tensor_shapes_from_inputs(
        self, input_shape: Sequence[int], output_shape: Sequence[int]
    ) -> None:
        """Raise LayerValidationError unless the declared output shape is the inferred one."""
        self.descriptor.check_shapes(tuple(input_shape), tuple(output_shape))

    def output_info(self, src: TensorInfo) -> TensorInfo:
        """The inferred shape, with the input's type, layout and quantisation."""
        check_kind("src", src, TensorInfo)
        shape = self.descriptor.output_shape(src.shape)
        return TensorInfo(shape, src.data_type, src.data_layout, src.quantization)

    def validate(self, src: TensorInfo, dst: TensorInfo | None = None, backend: str = "auto") -> Status:
        """Whether `create_workload` would accept these and, if not, why. Needs no device."""

        def check() -> None:
            chosen = backends.requested(backend)
            check_workload(chosen, src, dst or self.output_info(src), self.descriptor)
            if chosen == "cpu" and not backends.has_numba():
                backends.workload_class(chosen)  # raises, naming the extra

        return status_of(check)

    def create_workload(
        self, src: TensorInfo, dst: TensorInfo | None = None, backend: str = "auto"
    ) -> Workload:
        """Plan the resize. Declare `dst` to have it checked, or to give it another quantisation."""
        backend, dst = backends.requested(backend), dst or self.output_info(src)
        info = check_workload(backend, src, dst, self.descriptor)
        plan, dst = make_plan(src, dst, info), dst.clone()
        dst.valid_region = result_region(src, dst, info, plan)
        return self.workload_for(plan, src.clone(), dst, backend)

    @staticmethod
    def workload_for(
        plan: Plan, src: TensorInfo, dst: TensorInfo, backend: str, device: Any = None
    ) -> Workload:
        """For a finished plan, which is not checked. `device` holds the tensors, if any does."""
        if backend not in backends.BACKENDS:
            float64 = plan.stages.src_type is DataType.F64 and plan.arithmetic.precision is not Precision.COPY
            backend = backends.select(backend, device, float64=float64)
        if 0 in dst.shape:  # an empty batch leaves a kernel nothing to do
            backend = "reference"
        return backends.workload_class(backend)(src, dst, plan)
