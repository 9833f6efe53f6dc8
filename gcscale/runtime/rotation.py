"""Workloads that turn their frames first, made from the workloads of frames that are already upright."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gcscale.core.derived.rotation import UNDOING, Orientation, turn_plan
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import Arithmetic, Plan, Precision, Stages
from gcscale.core.tables import identity
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout, Size
from gcscale.core.view import View
from gcscale.gpu.memory import Lease
from gcscale.operands.container import Container
from gcscale.runtime import backends, bind
from gcscale.runtime.workload import Arrange, Call, Workload


def turn_workload(upright: Workload, degrees: int, frame_sizes: Array, to_the_bit: bool) -> list[Workload]:
    """Workloads that together do as `upright` does on frames turned anticlockwise by `degrees`.

    Args:
        frame_sizes: as `turn_plan` takes them.
        to_the_bit: whether floats must be summed in the same order too. That can take a pass of its own.
    """
    plan = upright.plan
    if not degrees:
        return [upright]
    if to_the_bit and plan.arithmetic.precision is not Precision.FIXED:
        return [_TurnedSource(upright, degrees, frame_sizes)]
    turned = turn_plan(plan, degrees, frame_sizes, upright.dst.axes[1:3])
    return [_TurnedResult(upright, each, orientation) for each, orientation in turned]


def copy_frames(source: Operand, size: Size, stages: Stages, degrees: int, backend: str) -> Operand:
    """New, dense memory that holds what the load stage makes of `source`, turned so that it has `size`."""
    data_type, channels = stages.src_type, 3 if stages.yuv else source.shape[3]
    shape, device = (source.shape[0], *size, channels), source.device
    loading = Stages(data_type, data_type, stages.pixel_format, stages.yuv)
    key = copy_frames, shape, loading, degrees, backend
    workload: Any = bind.cache.get(key)
    if workload is None:
        arithmetic = Arithmetic(Precision.FLOAT if stages.yuv else Precision.COPY)
        plan = Plan.of(identity(size[1]), identity(size[0]), arithmetic, loading)
        info = TensorInfo(shape, data_type, DataLayout.NHWC)
        upright = backends.workload_class(backend)(info, info, plan)
        (workload,) = turn_workload(upright, degrees, np.zeros((2, 1)), to_the_bit=False)
        bind.keep(key, workload, plan)
    if device is None or not workload.reads_devices:
        copy = Operand((np.empty(shape, data_type.dtype),), data_type)
    else:
        view = View.packed(shape, data_type.size_bytes, False, aligned=False)
        lease = Lease(device.take(view.end))
        copy = Operand((DevicePlane(lease.buffer, view),), data_type, device, [lease])
    bind.guarded(workload, [source], copy)
    return copy


class _Turned(Workload):
    """It hands other views of its operands to an ordinary workload, which times and copies them."""

    def __init__(self, upright: Workload, plan: Plan) -> None:
        super().__init__(upright.src, upright.dst, plan)
        self._inner = type(upright)(upright.src, upright.dst, plan)
        vars(self).update(backend=upright.backend, reads_devices=upright.reads_devices)

    def __call__(self, sources: Sequence[Operand], dst: Operand) -> None:
        self.run(sources, dst)

    def stage(self, source: Operand, dst: Operand) -> Operand:
        return self._inner.stage(source, dst)


class _TurnedResult(_Turned):
    """One pass, over the frames as they lie."""

    def __init__(self, upright: Workload, plan: Plan, orientation: Orientation) -> None:
        super().__init__(upright, plan)
        self._view = orientation.view

    def run(self, sources: Sequence[Operand], dst: Operand) -> None:
        self._inner(sources, self._view(dst))

    def shortcut(
        self, general: Call, arrange: Arrange, src: Any, out: Container | None, dst_layout: DataLayout
    ) -> Call:
        def turned(src: Any, dst: Operand) -> tuple[Operand, Operand]:
            source, dst = arrange(src, dst)
            return source, self._view(dst)

        return self._inner.shortcut(general, turned, src, out, dst_layout)


class _TurnedSource(_Turned):
    """The upright plan itself, on turned views or turned copies of the frames."""

    def __init__(self, upright: Workload, degrees: int, frame_sizes: Array) -> None:
        self._stages = stages = upright.plan.stages
        super().__init__(upright, upright.plan.replace(stages=replace(stages, pixel_format=None, yuv=None)))
        self._degrees, self._sizes = degrees, frame_sizes[::-1].T.tolist()

    def run(self, sources: Sequence[Operand], dst: Operand) -> None:
        if self._stages.yuv is None and not self.reads_devices:  # their sums do not depend on strides
            turned = list(map(UNDOING[360 - self._degrees].view, sources))
        else:
            turned = [
                copy_frames(source, size, self._stages, self._degrees, self.backend)
                for source, size in zip(sources, self._sizes, strict=True)
            ]
        self._inner(turned, dst)
