"""A preprocessing job as chains of CV-CUDA operators, with every buffer allocated and wrapped beforehand."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from . import cuda
from .device_peers import cvcuda_operators, cvcuda_resize
from .host_peers import last_of_nchw, library
from .job import PAD, Frames, Job
from .timing import Call, Peers, seconds_a_call

Steps = list[Callable[[], Any]]


def device_chains(job: Job, frames: Frames, from_host: bool) -> Peers:
    if cuda.copy_rate() is None:
        return {}
    chains = _Chains(job, frames, from_host)
    routes = {
        "fused": chains.fused,
        "roi": chains.region,
        "resize+normalize": lambda: chains.resized() + chains.crop_normalize(),
        "resize+convert": lambda: chains.resized() + chains.convert(*chains.placed()),
        "resize+reformat": lambda: chains.resized() + chains.reformat(*chains.placed()),
    }
    return {
        f"{'upload + ' * from_host}CV-CUDA {name}": partial(chains.call, route)
        for name, route in routes.items()
    }


class _Chains:
    def __init__(self, job: Job, frames: Frames, from_host: bool) -> None:
        self._job, self._frames, self._from_host = job, frames, from_host

    def call(self, route: Callable[[], Steps | None]) -> Call | None:
        steps = route()
        if steps is None:
            return None
        steps = self._source[0] + steps
        self._out.fill_(np.nan)  # so that the previous chain's result cannot pass for this one's
        self._floats.fill_(PAD / 255)
        return Call(partial(_run, steps), lambda _: last_of_nchw(self._out), cuda.wait)

    @cached_property
    def _cv(self) -> Any:
        return library("cvcuda")

    @cached_property
    def _out(self) -> Any:
        return cuda.zeros(self._job.shape, "float32")

    @cached_property
    def _floats(self) -> Any:
        """Pixels over 255, in planes."""
        return cuda.zeros(self._job.shape, "float32") if self._job.standardize else self._out

    @cached_property
    def _small(self) -> Any:
        return cuda.zeros((self._job.count, *self._job.scaled, 3))

    @cached_property
    def _source(self) -> tuple[Steps, Any]:
        """The steps that give interleaved colour on the device, and where they leave it."""
        job, torch = self._job, library("torch")
        arrays = self._frames if isinstance(self._frames, list) else [self._frames]
        tensors = [cuda.upload(array) for array in arrays]
        pairs = zip(tensors, arrays, strict=True) if self._from_host else ()
        steps: Steps = [partial(tensor.copy_, torch.from_numpy(array)) for tensor, array in pairs]
        if job.source != "nv12":
            return steps, tensors if job.kind == "mixed" else tensors[0]
        rgb = cuda.zeros((len(tensors[0]), *job.frame_size, 3))
        code = self._cv.ColorConversion.YUV2RGB_NV12
        return [*steps, partial(self._cv.cvtcolor_into, _nhwc(rgb), _nhwc(tensors[0]), code)], rgb

    def resized(self) -> Steps:
        return [self._quickest_resize()]

    @cached_property
    def _quickest_resize(self) -> Callable[[], Callable[[], Any]]:
        """Builds the call that fills `_small`. Each one starts the sequence of boxes afresh."""
        job, src, small = self._job, self._source[1], self._small
        options: list[Callable[[], Callable[[], Any]]] = []
        if job.kind == "crops":
            options += [partial(self._crops, batch) for batch in (cuda.cv_tensor_batch, cuda.cv_image_batch)]
        else:
            pair = [
                cuda.cv_image_batch(list(side)) if job.kind == "mixed" else _nhwc(side)
                for side in (small, src)
            ]
            options += [
                partial(cvcuda_resize, name, job.resize, *pair) for name in cvcuda_operators(job.resize)
            ]
        timed = {}
        for option in options:
            with suppress(Exception):
                timed[seconds_a_call(Call(option(), wait=cuda.wait), 0.002, 3)] = option
        return timed[min(timed)] if timed else options[0]  # if all fail, let the first say why

    def _crops(self, batch: Callable[[list[Any]], Any]) -> Callable[[], Any]:
        job, next_boxes = self._job, self._job.boxes()
        src = batch([self._source[1][0]] * job.count)
        resize = cvcuda_resize("hq_resize", job.resize, batch(list(self._small)), src)
        return lambda: resize(
            roi=list(map(tuple, np.rint(next_boxes()[:, [1, 0, 3, 2]]).astype(int).tolist()))
        )

    def fused(self) -> Steps | None:
        """The fused operator cannot antialias. A letterbox's padding is written once, not each call."""
        job, src = self._job, self._source[1]
        if job.kind == "crops" or job.resize.widened:
            return None
        (top, left), (height, width) = job.offset, job.scaled
        out = self._floats[..., max(top, 0) : top + height, max(left, 0) : left + width]
        src = cuda.cv_image_batch(src) if job.kind == "mixed" else _nhwc(src)
        return self._fused(out, src, job.scaled, self._cv.Interp.LINEAR, (max(-left, 0), max(-top, 0)))

    def region(self) -> Steps | None:
        """A centre crop as a region of the source, so that only the kept pixels are computed."""
        job = self._job
        if job.fit != "center_crop":
            return None
        steps = np.divide(job.frame_size, job.scaled)
        roi = np.concatenate([np.negative(job.offset) * steps, np.subtract(job.size, job.offset) * steps])
        kept = cuda.zeros((job.count, *job.size, 3))
        resize = cvcuda_resize("hq_resize", job.resize, _nhwc(kept), _nhwc(self._source[1]))
        return self.convert([partial(resize, roi=tuple(np.rint(roi).astype(int).tolist()))], kept)

    def placed(self) -> tuple[Steps, Any]:
        """`_small` padded or cropped to the model's size."""
        job, cv = self._job, self._cv
        if job.scaled == job.size:
            return [], self._small
        canvas, (top, left) = cuda.zeros((job.count, *job.size, 3)), job.offset
        pair = _nhwc(canvas), _nhwc(self._small)
        if job.fit == "center_crop":
            return [partial(cv.customcrop_into, *pair, cv.RectI(-left, -top, *job.size[::-1]))], canvas
        pad = partial(cv.copymakeborder_into, *pair, cv.Border.CONSTANT, [float(PAD)] * 3)
        return [partial(pad, top=top, left=left)], canvas

    def convert(self, steps: Steps, src: Any) -> Steps:
        """The fused operator at unchanged size, as a conversion to planar floats."""
        return steps + self._fused(self._floats, _nhwc(src), self._job.size, self._cv.Interp.NEAREST, (0, 0))

    def reformat(self, steps: Steps, src: Any) -> Steps:
        cv, (swap, src) = self._cv, self._in_rgb(src)
        planes = _nchw(cuda.zeros(self._job.shape))
        reformat = partial(cv.reformat_into, planes, _nhwc(src))
        convert = partial(cv.convertto_into, _nchw(self._floats), planes, 1 / 255)
        return [*steps, *swap, reformat, convert, *self._standardize()]

    def crop_normalize(self) -> Steps:
        """Crop or pad, normalise and reformat in one operator."""
        job, cv, (swap, small) = self._job, self._cv, self._in_rgb(self._small)
        rect = np.array([-job.offset[1], -job.offset[0], *job.size[::-1]], np.int32)
        rects = _nhwc(cuda.upload(np.tile(rect, (job.count, 1, 1, 1))))
        no_flip = cuda.cv_tensor(cuda.upload(np.full((job.count, 1), 2, np.int32)), "NC")
        base, scale = (
            _nhwc(cuda.upload(np.array(values, np.float32).reshape(1, 1, 1, 3)))
            for values in (np.multiply(job.mean, 255), 1 / np.multiply(job.std, 255))
        )
        operands = (_nchw(self._out), cuda.cv_image_batch(list(small)), rects, no_flip, base, scale)
        finish = partial(cv.crop_flip_normalize_reformat_into, *operands)
        return [*swap, partial(finish, border=cv.Border.CONSTANT, bvalue=float(PAD))]

    def _fused(
        self, out: Any, src: Any, size: tuple[int, int], interp: Any, corner: tuple[int, int]
    ) -> Steps:
        cv = self._cv
        manip = cv.ChannelManip.REVERSE if self._job.source == "bgr" else cv.ChannelManip.NO_OP
        operands = (_nchw(out), src, size[::-1], interp, corner)
        fused = partial(cv.resize_crop_convert_reformat_into, *operands, manip=manip, scale=1 / 255)
        return [fused, *self._standardize()]

    def _in_rgb(self, src: Any) -> tuple[Steps, Any]:
        if self._job.source != "bgr":
            return [], src
        cv, rgb = self._cv, cuda.zeros(src.shape)
        return [partial(cv.cvtcolor_into, _nhwc(rgb), _nhwc(src), cv.ColorConversion.BGR2RGB)], rgb

    def _standardize(self) -> Steps:
        job = self._job
        operands = (_nchw(self._out), _nchw(self._floats), list(job.mean), [1 / std for std in job.std])
        return [partial(self._cv.normalize_into, *operands)] if job.standardize else []


def _nhwc(tensor: Any) -> Any:
    return cuda.cv_tensor(tensor, "NHWC")


def _nchw(tensor: Any) -> Any:
    return cuda.cv_tensor(tensor, "NCHW")


def _run(steps: Steps) -> None:
    for step in steps:
        step()
