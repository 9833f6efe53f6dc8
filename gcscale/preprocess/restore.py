"""A model's mask, resized back over the frame that it came from."""

import math
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gcscale.conventions.exact import Exact
from gcscale.core.convention import Source
from gcscale.core.derived.rotation import UNDOING, turn_coordinates, turn_size
from gcscale.core.errors import ArgumentError
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.layout import parse_layout, resized_shape
from gcscale.core.operand import Operand
from gcscale.core.plan import Arithmetic, Plan, Precision, Stages
from gcscale.core.rule import Outputs, Rule
from gcscale.core.tables import AxisTable
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import BorderMode, DataLayout, DataType, InterpolationPolicy, Size
from gcscale.core.validation import check_border_value, filters_float64
from gcscale.operands.container import Container
from gcscale.operands.host import HostArray
from gcscale.operands.kinds import open_tensor
from gcscale.options import FILTERS, check_real, frozen, parse_choice
from gcscale.preprocess.boxes import parse_boxes
from gcscale.runtime import backends, bind
from gcscale.runtime.workload import Call, check_workload

_Span = tuple[int, int]  # start and end
_COPY, _FLOAT = Arithmetic(Precision.COPY), Arithmetic()


class AxisPlacement(NamedTuple):
    """One axis of a placement: `length` pixels from `start` of the frame became `scaled` from `offset`."""

    frame: int
    start: float
    length: float
    scaled: int
    offset: int
    extent: int  # of the model's input
    flip: bool


class _Restoration(NamedTuple):
    """What is the same for every part of the frame that is asked for."""

    y: AxisPlacement
    x: AxisPlacement
    layout: DataLayout
    info: ScaleKernelInfo
    backend: str
    degrees: int  # by which the frame was turned. All but the result is in the turned frame


def restore(
    mask: Any,
    y: AxisPlacement,
    x: AxisPlacement,
    within: Any,
    layout: Any,
    usual: DataLayout,
    filter: Any,
    fill: Any,
    backend: str,
    degrees: int,
) -> Any:
    source = open_tensor(mask, "mask")
    boxes = None if within is None else parse_boxes(within)
    one_each = boxes is not None and np.shape(within) != (4,)
    if source.layout is not None:
        layout = source.layout
    elif layout is None and not one_each:
        layout = _guess_layout(source.shape, (y.extent, x.extent), usual)
    layout = parse_layout(layout or "CHW", source.shape)
    src = source.describe(layout)
    kind = "bilinear" if src.data_type.is_float or src.quantization else "nearest"
    policy: InterpolationPolicy = parse_choice("filter", kind if filter is None else filter, FILTERS)
    check_real("fill", fill)
    info = ScaleKernelInfo(policy, BorderMode.CONSTANT, frozen(fill), antialias=True, convention=Exact())
    backend = backends.requested(backend, source.device)
    if backend in ("gles", "cuda") and source.device is None and filters_float64(src, info):
        backend = "cpu" if backends.has_numba() else "reference"  # `restore` has no backend to change
    frame_size = turn_size((y.frame, x.frame), degrees)
    job, whole = _Restoration(y, x, layout, info, backend, degrees), _resized(src, *frame_size)
    if not _no_masks(source.shape, layout):
        _check(src, whole, job)
    elif not one_each:
        return source.new_result(whole, layout).finish()
    if boxes is None and degrees:
        return _over_part(source, src, source.operand(layout), job, (0, y.frame), (0, x.frame))
    if boxes is None:
        return _over_frame(source, src, whole, job)

    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise ArgumentError("a box of within is inverted; give left, top, right, bottom")
    boxes = turn_coordinates(boxes, degrees, frame_size)
    edges = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).clip(0, (x.frame, y.frame) * 2)
    spans = [((top, bottom), (left, right)) for left, top, right, bottom in edges.astype(int).tolist()]
    operand = source.operand(layout)
    if not one_each:
        return _over_part(source, src, operand, job, *spans[0])
    (batch, height, width, channels), strides = operand.shape, operand.planes[0].strides
    if (batch, channels) != (1, len(spans)):
        raise ArgumentError(
            f"there are {len(spans)} boxes, but masks of shape {source.shape}; give one for each"
        )
    plane, job = (
        TensorInfo((height, width), src.data_type, quantization=src.quantization),
        job._replace(layout=DataLayout.NCHW),
    )
    return [
        _over_part(
            source, plane, operand.restrided((1, height, width, 1), strides, index * strides[3]), job, *each
        )
        for index, each in enumerate(spans)
    ]


def _check(src: TensorInfo, dst: TensorInfo, job: _Restoration) -> None:
    check_border_value("fill", job.info, src.data_type, src.axes.channels)
    check_workload(job.backend, src, dst, job.info)


def _over_frame(source: Container, src: TensorInfo, dst: TensorInfo, job: _Restoration) -> Any:
    rows, columns = (_frame_span(axis, _seen(axis)) for axis in (job.y, job.x))
    small = 4 * (rows[1] - rows[0]) * (columns[1] - columns[0]) < job.y.frame * job.x.frame
    fill = job.info.constant_border_value
    if small and fill == 0 and isinstance(source, HostArray) and job.layout is src.data_layout:
        # Memory that is never written costs nothing, and reads as zero.
        result = HostArray(np.zeros(dst.shape, dst.data_type.dtype), source.wrap, source.data_type)
        part = result.operand(job.layout).planes[0][:, slice(*rows), slice(*columns)]
        if part.size:
            plan = _plan(src, job, rows, columns)
            workload = bind.create_workload(
                plan, src, _resized(src, *part.shape[1:3]), source, None, job.backend
            )
            bind.guarded(workload, [source.operand(job.layout)], Operand((part,), source.data_type))
        return result.finish()

    def find(key: Hashable, *_: Any) -> Call:
        plan = _plan(src, job, (0, job.y.frame), (0, job.x.frame))
        workload = bind.create_workload(plan, src, dst, source, None, job.backend)
        return bind.keep(key, workload.bind(source, None, job.layout, job.layout), plan)

    return bind.call((source.signature, job), source, None, find)


def _over_part(
    source: Container, src: TensorInfo, operand: Operand, job: _Restoration, rows: _Span, columns: _Span
) -> Any:
    """Boxes seldom repeat, so nothing is kept."""
    size = rows[1] - rows[0], columns[1] - columns[0]
    dst, result = (
        _resized(src, *size),
        source.new_result(_resized(src, *turn_size(size, job.degrees)), job.layout),
    )
    if all(dst.shape):
        workload = bind.create_workload(_plan(src, job, rows, columns), src, dst, source, None, job.backend)
        written = result.operand(job.layout)
        bind.guarded(
            workload, [operand], UNDOING[360 - job.degrees].view(written) if job.degrees else written
        )
    return result.finish()


def _resized(src: TensorInfo, height: int, width: int) -> TensorInfo:
    shape = resized_shape(src.shape, src.data_layout, (height, width))
    return TensorInfo(shape, src.data_type, src.data_layout, src.quantization)


def _no_masks(shape: tuple[int, ...], layout: DataLayout) -> bool:
    """A model that gives a channel for each object may have found none."""
    return len(shape) > 2 and shape[-1 if layout is DataLayout.NHWC else -3] == 0


def _guess_layout(shape: tuple[int, ...], size: Size, usual: DataLayout) -> DataLayout:
    """The layout under which the mask has the model's size, or failing that, its proportions."""
    if len(shape) < 3:
        return DataLayout.NCHW
    sides = {DataLayout.NCHW: shape[-2:], DataLayout.NHWC: shape[-3:-1]}
    same = [layout for layout, found in sides.items() if found == size]
    # A strided model rounds each side by less than a pixel.
    similar = [layout for layout, (h, w) in sides.items() if abs(h * size[1] - w * size[0]) < sum(size)]
    fitting = same or similar
    if not fitting and shape[-1] <= 4:  # as in `resize`
        return DataLayout.NHWC
    if not fitting:
        raise ArgumentError(f"a mask of shape {shape} is not in proportion to {size}; pass its layout")
    return fitting[0] if len(fitting) == 1 else usual


def _plan(src: TensorInfo, job: _Restoration, rows: _Span, columns: _Span) -> Plan:
    """The plan that writes these rows and columns of the frame."""
    (_, height, width, _), info, plain = src.axes, job.info, src.data_type.plain
    top, y = _part(job.y, height, info.interpolation_policy, rows)
    left, x = _part(job.x, width, info.interpolation_policy, columns)
    copies = info.interpolation_policy is InterpolationPolicy.NEAREST_NEIGHBOR
    stages = _stages(plain, info.constant_border_value)
    return Plan.of(x, y, _COPY if copies else _FLOAT, stages, top, left, job.x.flip)


@lru_cache(16, typed=True)
def _stages(data_type: DataType, fill: float | tuple[float, ...]) -> Stages:
    return Stages(data_type, data_type, fill=fill if isinstance(fill, tuple) else (fill,))


def _part(axis: AxisPlacement, mask: int, policy: InterpolationPolicy, span: _Span) -> tuple[int, AxisTable]:
    """The table of the pixels in a span of the frame that the model saw, and where in the span they start."""
    (first, end), wanted = _seen(axis), _frame_span(axis, span)
    start, stop = max(first, wanted[0]), min(end, wanted[1])
    table = _table(axis, mask, policy)
    if start >= stop:
        return 0, table.part(0, 0)
    return _frame_span(axis, (start, stop))[0] - span[0], table.part(start - first, stop - first)


def _frame_span(axis: AxisPlacement, span: _Span) -> _Span:
    """A flipped picture is a plain one of the mirrored frame. This takes a span from either to the other."""
    return (axis.frame - span[1], axis.frame - span[0]) if axis.flip else span


def _start(axis: AxisPlacement) -> float:
    return axis.frame - axis.start - axis.length if axis.flip else axis.start


def _seen(axis: AxisPlacement) -> _Span:
    """The pixels of the frame, mirrored if the picture is, whose centres the model saw."""
    low, high = max(-axis.offset, 0), min(axis.extent - axis.offset, axis.scaled)
    before = axis.scaled * (1 - 2 * _start(axis))
    first, end = (-int((before - 2 * edge * axis.length) // (2 * axis.scaled)) for edge in (low, high))
    return min(max(first, 0), axis.frame), min(max(end, first, 0), axis.frame)


@lru_cache(8)
def _table(axis: AxisPlacement, mask: int, policy: InterpolationPolicy) -> AxisTable:
    """For the pixels that were seen, from a mask of this length."""
    low, high = axis.offset * mask / axis.extent, (axis.offset + axis.scaled) * mask / axis.extent
    content = max(math.floor(low), 0), min(math.ceil(high), mask)  # what it made of the padding is never read
    info = ScaleKernelInfo(policy, BorderMode.EXCLUDE, antialias=True, box=(low, low, high, high))
    rule = Exact().recipe(info, Source(mask, mask, 1, DataType.F32, True, content, content), (1, 1)).x
    assert isinstance(rule, Rule)
    first, end = _seen(axis)
    index = np.arange(first, end, dtype=np.float64) - _start(axis) if first < end else np.zeros(1)
    return rule.build(*rule.options, Outputs(index, mask, axis.length, False))
