"""Other CPU resizers, each given its own kind of image beforehand, and all the cores."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from PIL import Image

from gcscale.core.types import Array

from .timing import THREADS, Call, Peers
from .work import Work

OPENCV_FLAGS = {"nearest": 0, "bilinear": 1, "bicubic": 2, "area": 3, "lanczos": 4}
_PILLOW_MODES = {
    ("uint8", 1): "L",
    ("uint8", 3): "RGB",
    ("uint8", 4): "CMYK",  # four channels with no premultiplying
    ("uint16", 1): "I;16",
    ("float32", 1): "F",
}
_CYKOOZ_TYPES = {"uint8": "U8", "uint16": "U16", "float32": "F32"}
_CYKOOZ_FILTERS = {"box": "box", "bilinear": "bilinear", "bicubic": "catmull_rom", "lanczos": "lanczos3"}


@cache
def library(name: str) -> Any:
    module = import_module(name)
    if name == "cv2":
        module.setNumThreads(THREADS)
    elif name == "torch":
        module.set_num_threads(THREADS)
    return module


def host_peers(work: Work, src: Array) -> Peers:
    builders = {
        "OpenCV": _opencv,
        "cykooz": _cykooz,
        "pic-scale": _pic_scale,
        "Pillow": _pillow,
        "torch": _torch,
    }
    return {name: partial(build, work, src) for name, build in builders.items()}


def pillow_images(work: Work, src: Array) -> list[Image.Image] | None:
    mode = _PILLOW_MODES.get((work.dtype, 1 if work.planar else work.channels))
    if mode is None:
        return None
    return [Image.frombytes(mode, work.src_size[::-1], image.tobytes()) for image in _images(work, src)]


def interpolate_arguments(work: Work) -> dict[str, Any]:
    return {"size": work.size, "mode": work.filter, "antialias": work.widened or work.filter == "lanczos"}


def interpolator(work: Work, native: tuple[str, ...]) -> Callable[[Any], Any] | None:
    """torch's resize of an NCHW tensor, through float32 unless its dtype is `native`."""
    if work.filter in ("box", "hamming"):
        return None
    torch = library("torch")
    resize = partial(torch.nn.functional.interpolate, **interpolate_arguments(work))
    if work.dtype in native:
        return lambda tensor: resize(tensor)
    if work.dtype == "float16":
        return lambda tensor: resize(tensor.float()).half()
    low, high = int(np.iinfo(work.dtype).min), int(np.iinfo(work.dtype).max)
    return lambda tensor: resize(tensor.float()).round_().clamp_(low, high).to(tensor.dtype)


def as_nchw(work: Work, tensor: Any) -> Any:
    return tensor if work.planar else tensor.permute(0, 3, 1, 2)


def last_of_nchw(tensor: Any) -> Any:
    return tensor[-1].permute(1, 2, 0).cpu().numpy()


def _images(work: Work, batch: Array) -> list[Array]:
    """Interleaved images, or single planes."""
    return [plane for image in batch for plane in image] if work.planar else list(batch)


def _last(work: Work, results: list[Any], read: Callable[[Any], Array] = np.asarray) -> Array:
    return np.stack([read(plane) for plane in results[-work.channels if work.planar else -1 :]], axis=-1)


def _opencv(work: Work, src: Array) -> Call | None:
    if work.widened or work.filter not in OPENCV_FLAGS or work.dtype in ("int8", "float16"):
        return None
    if work.filter == "lanczos" and work.like != "opencv":  # it has four lobes
        return None
    resize, size, flag = library("cv2").resize, work.size[::-1], OPENCV_FLAGS[work.filter]
    pairs = list(zip(_images(work, src), _images(work, work.destination()), strict=True))
    return Call(lambda: [resize(one, size, dst, 0, 0, flag) for one, dst in pairs], partial(_last, work))


def _pillow(work: Work, src: Array) -> Call | None:
    images = pillow_images(work, src) if work.suits_antialiasing else None
    if images is None:
        return None
    size, resample = work.size[::-1], Image.Resampling[work.filter.upper()]
    return Call(lambda: [image.resize(size, resample) for image in images], partial(_last, work))


def _pic_scale(work: Work, src: Array) -> Call | None:
    images = pillow_images(work, src) if work.suits_antialiasing else None
    if images is None:
        return None
    if images[0].mode == "CMYK":
        images = [Image.frombytes("RGBA", image.size, image.tobytes()) for image in images]
    pic_scale = library("pic_scale")
    resampling = getattr(pic_scale.Resampling, work.filter.upper())
    plan = pic_scale.Plan(work.src_size[::-1], work.size[::-1], resampling, images[0].mode, False, THREADS)
    return Call(lambda: [plan.resize(image) for image in images], partial(_last, work))


def _cykooz(work: Work, src: Array) -> Call | None:
    channels = 1 if work.planar else work.channels
    if work.dtype not in _CYKOOZ_TYPES or channels > 4 or work.filter not in ("nearest", *_CYKOOZ_FILTERS):
        return None
    cykooz = library("cykooz_resizer")
    options = cykooz.ResizeOptions(cykooz.ResizeAlg.nearest(), False, thread_pool=_cykooz_threads())
    if work.filter != "nearest":
        algorithm = cykooz.Algorithm["convolution" if work.suits_antialiasing else "interpolation"]
        kernel = cykooz.FilterType[_CYKOOZ_FILTERS[work.filter]]
        options.rust_options = options.rust_options.set_resize_alg(algorithm.value, kernel.value, 2)
    kind = cykooz.PixelType[_CYKOOZ_TYPES[work.dtype] + f"x{channels}" * (channels > 1)]
    sources = [cykooz.ImageData(*work.src_size[::-1], kind, image.tobytes()) for image in _images(work, src)]
    results = [cykooz.ImageData(*work.size[::-1], kind) for _ in sources]
    resize = cykooz.Resizer().resize
    return Call(
        lambda: [resize(one, dst, options) for one, dst in zip(sources, results, strict=True)],
        lambda _: _last(work, results, lambda image: np.frombuffer(image.get_buffer(), work.dtype)),
    )


@cache
def _cykooz_threads() -> Any:
    return library("cykooz_resizer").ResizerThreadPool(THREADS)


def _torch(work: Work, src: Array) -> Call | None:
    resize = interpolator(work, ("float32",) if work.filter == "area" else ("float32", "uint8"))
    if resize is None or (work.filter == "lanczos" and not work.suits_antialiasing):
        return None
    tensor = as_nchw(work, library("torch").from_numpy(src))
    return Call(lambda: resize(tensor), last_of_nchw)
