"""A preprocessing job as a chain of OpenCV or Pillow calls, then NumPy."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from gcscale.core.types import Array

from .host_peers import library
from .job import PAD, Frames, Job
from .timing import Call, Peers


def host_chains(job: Job, frames: Frames) -> Peers:
    name, resized = ("Pillow + NumPy", _pillow) if job.antialias else ("OpenCV + NumPy", _opencv)
    return {name: partial(_chain, job, frames, resized)}


def _chain(job: Job, frames: Frames, resized: Callable[[Job, Any, Any], Iterator[Array]]) -> Call:
    out, next_boxes = np.zeros(job.shape, np.float32), job.boxes()
    gain = (1 / 255 / np.array(job.std, np.float32))[:, None, None]
    bias = (-np.array(job.mean, np.float32) / job.std).astype(np.float32)[:, None, None]
    top, left = job.offset
    kept = np.s_[max(-top, 0) :, max(-left, 0) :]
    content = np.s_[:, max(top, 0) : top + job.scaled[0], max(left, 0) : left + job.scaled[1]]
    out[:] = PAD * gain + bias  # the padding is written once, not for each call
    channels = slice(None, None, -1 if job.source == "bgr" else 1)
    # A Pillow user has Pillow images already.
    ready = [Image.fromarray(frame) for frame in frames] if job.antialias and job.source != "nv12" else frames

    def run() -> None:
        for image, dst in zip(resized(job, ready, next_boxes()), out, strict=True):
            planes = image[kept][: job.size[0], : job.size[1], channels].transpose(2, 0, 1)
            np.multiply(planes, gain, out=dst[content])
            if job.standardize:
                dst[content] += bias

    return Call(run, lambda _: out[-1].transpose(1, 2, 0))


def _colour(job: Job, frame: Any) -> Any:
    return (
        library("cv2").cvtColor(frame, library("cv2").COLOR_YUV2RGB_NV12) if job.source == "nv12" else frame
    )


def _opencv(job: Job, frames: Any, boxes: Array | None) -> Iterator[Array]:
    resize = library("cv2").resize
    for frame in frames:
        image = _colour(job, frame)
        if boxes is None:
            yield resize(image, job.scaled[::-1])
            continue
        for left, top, right, bottom in np.rint(boxes).astype(int).tolist():
            yield resize(image[top:bottom, left:right], job.scaled[::-1])


def _pillow(job: Job, frames: Any, boxes: Array | None) -> Iterator[Array]:
    for frame in frames:
        image = Image.fromarray(_colour(job, frame)) if job.source == "nv12" else frame
        for crop in [image] if boxes is None else map(image.crop, boxes.tolist()):
            yield np.asarray(crop.resize(job.scaled[::-1], Image.Resampling.BILINEAR))
