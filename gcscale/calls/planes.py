"""`resize` of YUV planes: an ordinary plan for each, with chroma's grid moved to its siting."""

from dataclasses import dataclass, replace
from typing import Any

from gcscale.conventions import resolve
from gcscale.conventions.planner import make_plan
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.kernel_info import Box, ScaleKernelInfo
from gcscale.core.operand import Operand, arrays_overlap
from gcscale.core.pixel_formats import PixelFormat
from gcscale.core.plan import Arithmetic, Plan, Precision
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import BorderMode, DataLayout, Size
from gcscale.operands.container import Container
from gcscale.operands.host import check_apart, check_writable
from gcscale.operands.kinds import is_gl_object
from gcscale.operands.planes import SITINGS, Planes
from gcscale.options import Options, frozen
from gcscale.runtime import backends, bind
from gcscale.runtime.workload import Workload, check_workload

_NOT_FOR_PLANES = ("layout", "sampling", "alpha", "quantization", "out_quantization")


@dataclass(frozen=True)
class _PlanesCall:
    size: Size
    pixel_format: PixelFormat  # of the result
    workloads: list[Workload]  # one for each of its planes

    def __call__(self, sources: list[Operand], results: list[Operand]) -> None:
        for workload, source, result in zip(self.workloads, sources, results, strict=True):
            workload([source], result)


def resize_planes(planes: Planes, options: Options, out: Any) -> Planes:
    operand, containers, pixel_format = planes.open()
    model, options = containers[0], Options._make(map(frozen, options))
    if out is None:
        # A pair stays one, as encoders want it, wherever the result's channels can be viewed apart.
        has_views = model.layout is None and (model.device is None or model.device.backend == "cuda")
        paired = len(pixel_format.planes) == 2 and has_views
        written = pixel_format if paired else replace(pixel_format, planes=("y", "u", "v"))
    else:
        target, written = _open_out(out, pixel_format)
        check_apart([operand], target)
    device = operand.device or (None if out is None else target.device)

    sources = _split(operand, pixel_format, planes.size, apart=written.planes != pixel_format.planes)
    key = resize_planes, sources[0].shape, written, planes.siting, device, options
    call: Any = bind.cache.get(key)
    if call is None:
        call = _plan_call(sources, written, planes.siting, options, device)
        bind.keep(key, call, call.workloads[0].plan)

    if out is not None:
        if target.shape[:3] != call.workloads[0].dst.shape[:3]:
            raise ArgumentError(
                f"out is {out!r}; it must be {call.size[0]} by {call.size[1]}, with as many frames"
            )
        bind.guarded(call, sources, _split(target, written, call.size, apart=False))
        return out  # type: ignore[no-any-return]
    made = [_new_plane(model, each.dst, planes.is_batch) for each in call.workloads]
    bind.guarded(call, sources, [result for _, result in made])
    tensors = [container.finish() for container, _ in made]
    return Planes.over(
        tensors, written, call.size, planes.matrix, planes.full_range, planes.siting, planes.is_batch
    )


def _open_out(out: Any, pixel_format: PixelFormat) -> tuple[Operand, PixelFormat]:
    if not isinstance(out, Planes) or any(map(is_gl_object, out.tensors)):
        raise ArgumentTypeError(f"out is a {type(out).__name__}; pass Planes of arrays, tensors or GCTensors")
    operand, _, written = out.open(pixel_format)
    if written.planes not in (pixel_format.planes, ("y", "u", "v")) or len(written.planes) == 1:
        raise ArgumentError(f"out is {out!r}; give it three planes, or the source's own pair")
    if replace(written, planes=pixel_format.planes) != pixel_format:
        raise ArgumentError(f"out is {out!r}; it must have the source's subsampling and bits")
    for index, plane in enumerate(operand.planes):
        if operand.device is None:
            check_writable(plane)
        for other in operand.planes[:index]:
            if arrays_overlap(plane, other) if operand.device is None else plane.overlaps(other):
                raise ArgumentError("the planes of out overlap; give each its own memory")
    return operand, written


def _split(operand: Operand, pixel_format: PixelFormat, size: Size, apart: bool) -> list[Operand]:
    """An operand for each plane or, if `apart`, for each of Y, U and V."""
    planes = [Operand((each,), operand.data_type, operand.device, operand.leases) for each in operand.planes]
    if not apart:
        return planes
    components, chroma = [], pixel_format.chroma_size(*size)
    for index, (at, column, step, channel) in enumerate(pixel_format.components):
        image, row, pixel, channel_bytes = operand.planes[at].strides
        shape = operand.shape[0], *(chroma if index else size), 1
        strides = image, row, step * pixel, operand.data_type.size_bytes
        components.append(planes[at].restrided(shape, strides, column * pixel + channel * channel_bytes))
    return components


def _new_plane(model: Container, info: TensorInfo, is_batch: bool) -> tuple[Container, Operand]:
    """A tensor of `model`'s kind with the axes of a plane of `Planes`, and that as a batch of images."""
    batch, height, width, channels = info.shape
    layout = DataLayout.NHWC if channels > 1 else DataLayout.NCHW
    shape = (batch, height, width, channels)[0 if is_batch else 1 : 4 if channels > 1 else 3]
    container = model.new_result(TensorInfo(shape, info.data_type, layout), layout)
    operand = container.operand(layout)
    if is_batch and channels == 1:  # read as one image, with a channel for each frame
        _, row, pixel, image = operand.planes[0].strides
        operand = operand.restrided(info.shape, (image, row, pixel, info.data_type.size_bytes))
    return container, operand


def _plan_call(
    sources: list[Operand], written: PixelFormat, siting: str, options: Options, device: Any
) -> _PlanesCall:
    for name in _NOT_FOR_PLANES:
        if getattr(options, name):
            raise ArgumentError(f"{name} means nothing to Planes; drop it, or resize each plane as an array")
    convention, backend = resolve(options.like), backends.select(options.backend, device)
    request = options.request(convention)
    if request.border is BorderMode.CONSTANT:
        raise ArgumentError("no one constant suits both luma and chroma; use border='exclude' or 'replicate'")
    luma, (_, height, width, _) = convention.kernel_info(request), sources[0].shape
    size, workloads = options.output_size(request, convention, height, width), list[Workload]()
    for source, shape in zip(sources, written.plane_shapes(*size), strict=True):
        src = TensorInfo(source.shape, source.data_type, DataLayout.NHWC)
        dst = TensorInfo((source.shape[0], *shape), source.data_type, DataLayout.NHWC)
        if not workloads:
            info = check_workload(backend, src, dst, luma)
        elif options.like is None:
            info = replace(luma, scale=None, box=_chroma_box(luma, (height, width), size, written, siting))
        elif luma.box is None:  # as that library resizes each plane by itself
            info = luma
        else:
            (left, top, right, bottom), across, down = luma.box, 1 << written.x_shift, 1 << written.y_shift
            info = replace(luma, box=(left / across, top / down, right / across, bottom / down))
        plan = _within_depth(make_plan(src, dst, info), written)
        workloads.append(backends.workload_class(backend if source.shape[0] else "reference")(src, dst, plan))
    return _PlanesCall(size, written, workloads)


def _chroma_box(
    luma: ScaleKernelInfo, before: Size, after: Size, pixel_format: PixelFormat, siting: str
) -> Box:
    """The part of a chroma plane whose centred resize puts each sample where the resized luma has its site.

    It may overhang the plane by a fraction of a sample.
    """
    left, top, right, bottom = luma.box or (0, 0, before[1], before[0])
    if pixel_format.x_shift:
        left, right = _chroma_edges(left, right, after[1], SITINGS[siting][0])
    if pixel_format.y_shift:
        top, bottom = _chroma_edges(top, bottom, after[0], SITINGS[siting][1])
    return left, top, right, bottom


def _chroma_edges(low: float, high: float, size: int, site: float) -> tuple[float, float]:
    # Sample j of the result is at 2j + site of its luma, and so at low + (2j + site) * step of the source's.
    # Position p of the source's luma is (p - site) / 2 + 0.5 of its chroma.
    step = (high - low) / size
    low = (low + site * (step - 1) + 1 - step) / 2
    return low, low + step * -(-size // 2)


def _within_depth(plan: Plan, pixel_format: PixelFormat) -> Plan:
    """Samples are filtered as the numbers that they stand for, clamped, and moved back to their bits."""
    if pixel_format.bits == 8 or plan.arithmetic.precision is Precision.COPY:
        return plan
    if plan.arithmetic.precision is not Precision.FLOAT:
        raise ArgumentError(f"this convention has no resize of {pixel_format.bits}-bit planes; drop like")
    unit, peak = 1 << pixel_format.low_bit, (1 << pixel_format.bits) - 1
    stages = replace(plan.stages, round_to_source=True, peak=peak, gain=(float(unit),))
    y = replace(plan.y, weights=plan.y.weights / unit)
    return plan.replace(y=y, arithmetic=Arithmetic(), stages=stages)
