"""Everyday jobs at their real sizes, which get the variants that users' calls get.

Each takes the name of a backend and gives its result. The pixels are the same noise every time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import gcscale
from gcscale.core.types import Array, Size

_HD, _NV12_HD = (1080, 1920, 3), (1620, 1920)


@dataclass(frozen=True)
class EverydayJob:
    run: Callable[[str], Any]
    exact: bool = False  # every backend must give the same bytes

    def __call__(self, backend: str) -> Array:
        return np.asarray(self.run(backend))


def _noise(shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(1).integers(0, 256, shape, np.uint8)


def _resize(shape: tuple[int, ...], size: Size, dtype: str = "uint8", **options: Any) -> EverydayJob:
    def run(backend: str) -> Any:
        return gcscale.resize(_noise(shape).astype(dtype), size, backend=backend, **options)

    return EverydayJob(run, exact="like" in options or options.get("filter") == "nearest")


def _resize_resident_batch(backend: str) -> Any:
    frames = _noise((8, *_HD))
    if backend != "gles":
        return gcscale.resize(frames, (224, 224), backend=backend)
    return gcscale.resize(gcscale.to_device(frames), (224, 224), backend=backend).numpy()


def _preprocess(shape: tuple[int, ...], size: Size, crops: int = 0, **options: Any) -> EverydayJob:
    def run(backend: str) -> Any:
        rng = np.random.default_rng(0)
        corners = rng.uniform(0, 700, (crops, 2))
        boxes = np.hstack([corners, corners + rng.uniform(30, 380, (crops, 2))]) if crops else None
        return gcscale.Preprocess(size, backend=backend, **options)(_noise(shape), boxes)[0]

    return EverydayJob(run)


EVERYDAY_JOBS: dict[str, EverydayJob] = {
    "thumbnail": _resize(_HD, (224, 224), antialias=True),
    "thumbnail-batch": EverydayJob(_resize_resident_batch),
    "lanczos-4k": _resize((2160, 3840, 3), (1080, 1920), filter="lanczos"),
    "bicubic-enlarge": _resize((720, 1280, 3), (1080, 1920), filter="bicubic"),
    "plain-bilinear": _resize(_HD, (416, 736), antialias=False),
    "nv12-letterbox": _preprocess(_NV12_HD, (640, 640), fit="letterbox", source="nv12"),
    "nv12-opencv-int8": _preprocess(
        _NV12_HD,
        (640, 640),
        fit="letterbox",
        source="nv12",
        like="opencv",
        dtype="int8",
        quantization=(1 / 255, -128),
        layout="NHWC",
    ),
    "crops": _preprocess(_HD, (224, 224), 100, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
    "float-planes": _resize((1, 21, 128, 128), (512, 512), "float32", layout="NCHW"),
    "odd-sizes": _resize((767, 1023, 3), (333, 517), filter="bicubic"),
    "pillow-bicubic": _resize(_HD, (224, 224), filter="bicubic", like="pillow"),
    "opencv-bilinear": _resize(_HD, (360, 641), like="opencv"),
    "opencv-area": _resize(_HD, (224, 224), filter="area", like="opencv"),
    "alpha-lanczos": _resize((1080, 1920, 4), (450, 800), filter="lanczos", alpha=True),
    "nearest-mask": _resize((160, 160), (1080, 1920), filter="nearest"),
}
