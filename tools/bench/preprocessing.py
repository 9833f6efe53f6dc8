"""The sections that time `gcscale.Preprocess` beside chains of library calls."""

from dataclasses import replace
from functools import partial
from typing import Any

import gcscale
from gcscale.core.types import Array, DataType

from . import cuda, places
from .device_chains import device_chains
from .host_chains import host_chains
from .job import Frames, Job
from .resizes import FULL_HD, HD
from .rows import Row, Rows
from .timing import Call, Options, mismatch, seconds_a_call, time_peers, waiter

_DETECTOR = Job("batch", 1, FULL_HD, (640, 640), "nv12", "letterbox", antialias=False, standardize=False)
JOBS = {
    "P1": _DETECTOR,
    # 1080p to 640 wide is exactly a third, where bilinear only picks pixels. These two have to blend.
    "P1-16": replace(_DETECTOR, count=16, frame_size=(1520, 2688)),
    "P1-bgr": replace(_DETECTOR, count=16, frame_size=(1200, 1600), source="bgr", like="opencv"),
    "P2": Job("batch", 32, HD, (224, 224), fit="center_crop", like="pillow"),
    "P3": Job("crops", 300, FULL_HD, (224, 224)),
    "P3-pillow": Job("crops", 300, FULL_HD, (224, 224), like="pillow"),
    "P3-box": Job("crops", 300, FULL_HD, (224, 224), fit="letterbox"),
    "P3-box-opencv": Job("crops", 300, FULL_HD, (224, 224), fit="letterbox", antialias=False, like="opencv"),
    "P4": Job("mixed", 64, (1000, 1300), (224, 224)),
}
_WARMING_CALLS = 10  # of different boxes: a running pipeline has met most box sides before


def jobs(flavour: str, options: Options) -> Rows:
    for name, job in JOBS.items():
        yield name, partial(compare, job.smaller(options.shrink), flavour, options)


def compare(job: Job, flavour: str, options: Options) -> Row:
    """`flavour` is a place. After "upload " it is that of the tensor alone, and the frames are on the
    host."""
    place = flavour.removeprefix("upload ")
    on_gpu, uploads = place in places.ON_GPU, place != flavour
    pre, frames, next_boxes = job.preprocess(places.backend_of(place)), job.frames(), job.boxes()
    src: Any = frames
    if not uploads:
        src = (
            [places.put(each, place) for each in frames]
            if isinstance(frames, list)
            else places.put(frames, place)
        )
    out = places.unpadded(gcscale.TensorInfo(job.shape, DataType.F32), place)
    call = Call(lambda: pre(src, next_boxes(), out=out), wait=waiter(out))
    for _ in range(_WARMING_CALLS if job.kind == "crops" else 0):
        call.run()
    row = Row(str(job), seconds_a_call(call, options.block_s))

    boxes = job.boxes()()
    pre(src, boxes, out=out)
    last = places.fetch(out)[-1]
    row.fault = _check(job, frames, boxes, last)
    if job.kind != "batch" and job.fit != "stretch":  # the chains take one size of content
        return row
    chains = device_chains(job, frames, uploads) if on_gpu else host_chains(job, frames)
    time_peers(row, chains, options, last.transpose(1, 2, 0), 1 / job.std[0])
    row.target = row.best and row.best / 2
    if on_gpu and not uploads and (rate := cuda.copy_rate()):
        row.floor = job.moved_bytes(frames) / rate
    return row


def _check(job: Job, frames: Frames, boxes: Array | None, last: Array) -> str:
    expected, _ = job.preprocess("reference")(frames[-1], None if boxes is None else boxes[-1:])
    # Float32 sums; a recipe that rounds to 8 bits in floats may also tip over a half.
    return mismatch(last, expected[0], 1e-4 if job.like in (None, "pillow", "opencv") else 0.02)
