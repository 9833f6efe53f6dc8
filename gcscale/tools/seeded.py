"""Seeded resizes that between them reach every option of the shaders, and the devices to plan them for."""

import random
from dataclasses import replace
from typing import NamedTuple

from gcscale.conventions import resolve
from gcscale.conventions.planner import check_gpu_scale, make_plan
from gcscale.core.errors import GCScaleError
from gcscale.core.kernel_info import Request
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.pixel_formats import PIXEL_FORMATS, yuv_matrix
from gcscale.core.plan import Arithmetic, Plan, Precision
from gcscale.core.tensor_info import PaddingSize, TensorInfo
from gcscale.core.types import BorderMode, DataLayout, DataType, InterpolationPolicy, QuantizationInfo
from gcscale.core.view import View, aligned_padding
from gcscale.gpu.plan.limits import Limits, described_limits
from gcscale.gpu.plan.profile import GPU_KINDS, shipped_profile
from gcscale.gpu.plan.schedule import SRC, Schedule
from gcscale.gpu.plan.task import Task
from gcscale.operands import yuv

DEVICES = {name: described_limits(name) for name in GPU_KINDS}
DEVICES["nvidia"] = replace(DEVICES["nvidia"], storage_block_bytes=2**31 - 256)
DEVICES["llvmpipe"] = Limits(
    invocations=1024, bind_alignment_bytes=16, texture_buffers=True, profile=shipped_profile("software")
)

_TYPES = [DataType[name] for name in ("S8", "U16", "S16", "F16", "BF16", "F32", "F32", "QASYMM8", "S64")]
_LIKES = (None, None, None, None, "pillow", "opencv", "torch", "tflite", "armnn")
_RATIOS = (1 / 12, 1 / 7, 1 / 3, 0.4, 0.5, 0.75, 1.0, 1.3, 2.0, 2.0, 3.7, 8.0)
_YUV = [PIXEL_FORMATS[name] for name in ("nv12", "nv21", "i420", "uyvy", "i444", "p010", "i010")]


class SeededJob(NamedTuple):
    plan: Plan
    src: TensorInfo
    dst: TensorInfo

    @property
    def task(self) -> Task:
        return Task.of(self.plan, self.src.axes.channels, self.dst.axes)

    def split(self, source: Operand) -> Operand:
        """The planes of an operand of `src`."""
        pixel_format = self.plan.stages.pixel_format
        return source if pixel_format is None else yuv.split_stacked(source, pixel_format)

    def views(self, src: View | None = None) -> list[View]:
        """Those of the source's planes. `src` is where it lies, if not as it is described."""
        source = Operand((DevicePlane(None, src or View.of(self.src)),), self.src.data_type, device=self)
        return [plane.view for plane in self.split(source).planes]

    def add_to(self, schedule: Schedule, src: View | None = None, dst: View | None = None) -> Schedule:
        first, *chroma = self.views(src)
        return schedule.add(
            self.task, first, dst or View.of(self.dst), chroma=[(SRC, each) for each in chroma]
        )


def job(seed: int) -> SeededJob:
    draw = random.Random(seed)
    while True:
        try:
            found = _preprocessing(draw) if draw.random() < 0.25 else _resize(draw)
        except GCScaleError:  # a convention lacks what was drawn
            continue
        for info in (found.src, found.dst):
            odd = PaddingSize(*(draw.randrange(3) for _ in range(4)))
            info.padding = draw.choice([aligned_padding(info)] * 3 + [PaddingSize(), odd])
        if found.plan.stages.pixel_format is not None:
            found.src.padding = PaddingSize()
        return found


def _sizes(draw: random.Random) -> tuple[int, int, int, int]:
    """Even source sides, which YUV needs, and a height and width for the result."""
    down = draw.choice(_RATIOS)
    across = draw.choice([down, down, draw.choice(_RATIOS)])
    height, width = (
        2 * int(draw.uniform(6, 20) / (ratio if ratio < 1 else ratio**0.5)) for ratio in (down, across)
    )
    return height, width, round(height * down), round(width * across)


def laid_out(shape: tuple[int, int, int, int], data_type: DataType, layout: DataLayout) -> TensorInfo:
    batch, height, width, channels = shape
    return TensorInfo(
        shape if layout is DataLayout.NHWC else (batch, channels, height, width), data_type, layout
    )


def _resize(draw: random.Random) -> SeededJob:
    height, width, *size = _sizes(draw)
    like, data_type = draw.choice(_LIKES), draw.choice([DataType.U8, draw.choice(_TYPES)])
    batch, channels = draw.choice([1, 3]), draw.choice([1, 1, 2, 3, 3, 4, 4, 5, 6, 8])
    layout, policy = draw.choice(list(DataLayout)), draw.choice(list(InterpolationPolicy))
    if draw.random() < 0.02:
        data_type, layout, size = DataType.F16, DataLayout.NCHW, [2 * height, 2 * width]
        policy = InterpolationPolicy.NEAREST_NEIGHBOR
    src = laid_out((batch, height, width, channels), data_type, layout)
    dst = laid_out((batch, size[0], size[1], channels), data_type, layout)
    if data_type.is_quantized:
        src.quantization, dst.quantization = QuantizationInfo(0.5, 9), QuantizationInfo(0.75, 30)
    request = Request(policy, alpha=channels > 1 and draw.random() < 0.2)
    if like is None:
        border = draw.choice([None, None, BorderMode.CONSTANT])
        fill = tuple(range(5, 5 + channels))
        request = replace(
            request, antialias=draw.random() < 0.7, border=border, border_value=fill if border else 0
        )
    info = resolve(like).kernel_info(request)
    check_gpu_scale(src, dst, info)
    return SeededJob(make_plan(src, dst, info), src, dst)


def _preprocessing(draw: random.Random) -> SeededJob:
    """A resize of 8-bit colour, with the load and store stages of Preprocess round it."""
    height, width, *size = _sizes(draw)
    pixel_format, like = draw.choice([None, None, *_YUV]), draw.choice(_LIKES[3:7])
    channels = 3 if pixel_format else draw.choice([1, 3, 4])
    keeps_depth = pixel_format is not None and pixel_format.bits > 8 and like is None
    picture = laid_out((2, height, width, channels), DataType.U8, draw.choice(list(DataLayout)))
    content = laid_out((2, size[0], size[1], channels), DataType.U8, picture.data_layout)
    info = resolve(like).kernel_info(Request(draw.choice(list(InterpolationPolicy))))
    plan = make_plan(picture, content, info)

    order = (0,) * draw.choice([1, 3]) if channels == 1 else draw.choice([(0, 1, 2), (2, 1, 0)])
    dst_type = draw.choice([DataType.F32, DataType.F16, DataType.U8, DataType.S8])
    stages = replace(
        plan.stages,
        src_type=DataType.U16 if keeps_depth else DataType.U8,
        dst_type=dst_type,
        pixel_format=pixel_format,
        yuv=yuv_matrix("bt601", False, pixel_format.bits) if pixel_format else None,
        fill=(114.0,),
        round_to_source=like is not None,
        channel_order=order,
        gain=tuple(each / (256 if keeps_depth else 1) for each in (0.3, 0.4, 0.45)[: len(order)]),
        bias=(1.0, -2.0, 3.0)[: len(order)],
    )
    arithmetic = Arithmetic() if plan.arithmetic.precision is Precision.COPY else plan.arithmetic
    top, left = draw.choice([(0, 0), (3, 0), (0, 5)])
    src = picture
    if pixel_format is not None:
        src = laid_out(
            (2, *yuv.stacked_shape((height, width), pixel_format)), pixel_format.data_type, DataLayout.NHWC
        )
    dst = laid_out(
        (2, size[0] + 2 * top, size[1] + 2 * left, len(order)), dst_type, draw.choice(list(DataLayout))
    )
    return SeededJob(Plan.of(plan.x, plan.y, arithmetic, stages, top, left), src, dst)
