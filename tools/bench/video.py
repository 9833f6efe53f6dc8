"""The sections on video frames: beside swscale and OpenCV, and each format and turn beside NV12."""

import io
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

import gcscale
from gcscale.core.pixel_formats import PIXEL_FORMATS
from gcscale.core.types import Array, DataType, Size
from gcscale.operands.yuv import stacked_shape

from . import places
from .host_peers import library
from .job import PAD, Job
from .resizes import FULL_HD
from .rows import Row, Rows
from .timing import THREADS, Call, Options, mismatch, seconds_a_call, time_peers, waiter

_DETECTOR = Job("batch", 1, FULL_HD, (640, 640), "nv12", "letterbox", standardize=False)
_CLIPS = {"h264": ("libx264", "yuv420p"), "hevc10": ("libx265", "yuv420p10le")}
_FORMATS = ("nv12", "nv21", "i420", "nv16", "i422", "i444", "yuyv", "uyvy", "p010", "i010")
_ALLOWED = 1.5  # times NV12's time, for the bytes that are read


def decoded(options: Options) -> Rows:
    jobs = {
        "": _DETECTOR,
        "-plain": replace(_DETECTOR, antialias=False),
        "-stretch": replace(_DETECTOR, fit="stretch"),
    }
    for clip, (suffix, job) in itertools.product(_CLIPS, jobs.items()):
        yield clip + suffix, partial(_beside_peers, clip, job.smaller(options.shrink), options)


def formats(place: str, options: Options) -> Rows:
    """A name ends in -planes where each plane is a tensor of its own."""
    jobs = {"": _DETECTOR, "-plain": replace(_DETECTOR, antialias=False, frame_size=(1520, 2688))}
    if place in places.ON_GPU:
        jobs |= {f"{suffix}-16": replace(job, count=16) for suffix, job in jobs.items()}
    for suffix, job in jobs.items():
        job = job.smaller(options.shrink)
        for name in _FORMATS:
            yield name + suffix, partial(_beside_nv12, replace(job, source=name), place, options)
        for name in ("nv12", "i420"):
            apart = partial(_beside_nv12, replace(job, source=name), place, options, apart=True)
            yield f"{name}-planes{suffix}", apart
        for degrees in (90, 180, 270):
            yield f"turn{degrees}{suffix}", partial(_beside_nv12, job, place, options, degrees)


@cache
def _decode_frame(clip: str, size: Size) -> Any:
    av, (codec, pixel_format), file = library("av"), _CLIPS[clip], io.BytesIO()
    coarse = np.random.default_rng(0).integers(0, 256, (size[0] // 8, size[1] // 8, 3), np.uint8)
    picture = av.VideoFrame.from_ndarray(coarse).reformat(size[1], size[0], pixel_format)
    with av.open(file, "w", format="matroska") as container:
        settings = {"preset": "ultrafast"} | ({"x265-params": "log-level=none"} if codec == "libx265" else {})
        stream = container.add_stream(
            codec, options=settings, width=size[1], height=size[0], pix_fmt=pixel_format
        )
        container.mux([*stream.encode(picture), *stream.encode()])
    with av.open(io.BytesIO(file.getvalue())) as container:
        return next(container.decode(video=0))


def _beside_peers(clip: str, job: Job, options: Options) -> Row:
    frame, pre, out = (
        _decode_frame(clip, job.frame_size),
        job.preprocess("cpu"),
        np.zeros(job.shape, np.float32),
    )
    work = str(replace(job, source=frame.format.name))
    row = Row(work, seconds_a_call(Call(lambda: pre(frame, out=out)), options.block_s))
    row.fault = mismatch(out, job.preprocess("reference")(frame)[0], 1e-4)
    peers = {"swscale + NumPy": partial(_chain, job, partial(_swscale, job, frame))}
    if clip == "h264":  # OpenCV converts 8 bits only
        peers["OpenCV + NumPy"] = partial(_chain, job, partial(_opencv, job, frame))
    time_peers(row, peers, options, out[0].transpose(1, 2, 0), 1)
    row.target = row.best and row.best / 2
    return row


def _chain(job: Job, make: Callable[[], Callable[[], Array]]) -> Call:
    """The padding is written once, not for each call."""
    resized, out, (top, left) = make(), np.full(job.shape[1:], PAD / 255, np.float32), job.offset
    content = out[:, top : top + job.scaled[0], left : left + job.scaled[1]]
    gain = np.float32(1 / 255)
    return Call(
        lambda: np.multiply(resized().transpose(2, 0, 1), gain, out=content), lambda _: out.transpose(1, 2, 0)
    )


def _swscale(job: Job, frame: Any) -> Callable[[], Array]:
    reformatter, (height, width) = library("av.video.reformatter").VideoReformatter(), job.scaled
    options = {"interpolation": "BILINEAR" if job.antialias else "FAST_BILINEAR", "threads": THREADS}
    return lambda: reformatter.reformat(frame, width, height, "rgb24", **options).to_ndarray()


def _opencv(job: Job, frame: Any) -> Callable[[], Array]:
    """Its bilinear filter never antialiases, and is quicker than any of its filters that do."""
    cv2 = library("cv2")
    return lambda: cv2.resize(cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420), job.scaled[::-1])


def _beside_nv12(job: Job, place: str, options: Options, degrees: int = 0, apart: bool = False) -> Row:
    call, fault, size_bytes = _prepare(job, place, degrees, apart)
    usual, _, usual_bytes = _prepare(replace(job, source="nv12"), place, 0, False)
    work = str(job) + (f", turned by {degrees}" if degrees else "") + (", as Planes" if apart else "")
    row = Row(work, seconds_a_call(call, options.block_s), fault=fault)
    row.target = _ALLOWED * seconds_a_call(usual, options.block_s) * size_bytes / usual_bytes
    return row


def _prepare(job: Job, place: str, degrees: int, apart: bool) -> tuple[Call, str, int]:
    """The call, anything that is wrong with its result, and the bytes of its frames."""
    pixel_format, random = PIXEL_FORMATS[job.source], np.random.default_rng(0)
    shapes = (
        pixel_format.plane_shapes(*job.frame_size) if apart else [stacked_shape(job.frame_size, pixel_format)]
    )
    arrays = [
        random.integers(0, 1 << pixel_format.bits, (job.count, *shape), pixel_format.data_type.dtype)
        << pixel_format.low_bit
        for shape in shapes
    ]
    if apart:
        arrays = [array[..., 0] if array.shape[3] == 1 else array for array in arrays]
    tensors = [
        places.put(array, place, gcscale.DataLayout["NHWC" if array.ndim == 4 else "NCHW"])
        for array in arrays
    ]
    src, last = (
        gcscale.Planes(*each) if apart else each[0] for each in (tensors, [array[-1:] for array in arrays])
    )
    settings: dict[str, Any] = job.preprocess("auto").settings()
    settings["rotate"] = degrees
    del settings["backend"]
    pre, reference = (
        gcscale.Preprocess(**settings, backend=backend) for backend in (places.backend_of(place), "reference")
    )
    out = places.unpadded(gcscale.TensorInfo(job.shape, DataType.F32), place)
    for _ in range(8):  # a size that repeats is given programs of its own
        pre(src, out=out)
    fault = mismatch(places.fetch(out)[-1:], reference(last)[0], 1e-4)
    return Call(lambda: pre(src, out=out), wait=waiter(out)), fault, sum(array.nbytes for array in arrays)
