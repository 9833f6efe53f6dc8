"""A data loader's work: one thread, and a new size with every image.

Each row runs in a process of its own, so that it has one thread and no tables from other rows. "first" is
the first images of a data set, most of whose sides are new too. "later" is after ten times as many, when
most lengths have been met but each size is still new.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gcscale
from gcscale import compat
from gcscale.core.types import Array, Size

from .rows import Row, Rows
from .timing import Options, mismatch

_SIDES, _IMAGES, _SIZE, _SHORT_SIDE = (250, 800), 200, (224, 224), 256
_WORK = {
    "cv2": ("`cv2_resize`, bilinear, RGB to 224x224", "OpenCV", 1.2),
    "cv2-short": ("`cv2_resize`, bilinear, RGB to a short side of 256", "OpenCV", 1.2),
    "torch": ("`torch_interpolate`, antialiased, float32 to 224x224", "torch", 2.0),
    "torch-u8": ("`torch_interpolate`, antialiased, channels-last uint8 to 224x224", "torch", 2.0),
    "pillow": ("`Preprocess` like Pillow, a short side of 256, cropped to 224x224", "Pillow", 2.0),
    "gles": ("`pil_resize` on `gles`, bicubic, RGB to 224x224", "Pillow", 1.0),
}
Resize = Callable[[Any], Any]


def new_sizes(options: Options) -> Rows:
    measured: dict[str, Any] = {}
    for name in _WORK:
        for phase in ("first", "later"):
            yield f"{name}-{phase}", partial(_row, name, phase, max(_IMAGES // options.shrink, 2), measured)


def _row(name: str, phase: str, count: int, measured: dict[str, Any]) -> Row:
    if name not in measured:
        environment = {**os.environ, "GCSCALE_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-m", __name__, name, str(count)]
        measured[name] = json.loads(subprocess.check_output(command, env=environment))
    (work, peer, factor), times = _WORK[name], measured[name]
    return Row(
        f"{work}, sides from {_SIDES[0]} to {_SIDES[1]}, {phase}",
        times[phase],
        {peer: times["peer"]},
        target=times["peer"] / factor,
        fault=times["fault"],
    )


def _short_side(height: int, width: int) -> Size:
    short = min(height, width)
    return height * _SHORT_SIDE // short, width * _SHORT_SIDE // short


def _contenders(name: str) -> tuple[Resize, Resize, Callable[[Array], Any]]:
    """Our call, the peer's, and what turns an RGB array into the input of both."""
    if name.startswith("cv2"):
        import cv2

        def with_cv2(resize: Any, image: Array) -> Any:
            return resize(image, _SIZE if name == "cv2" else _short_side(*image.shape[:2])[::-1])

        cv2.setNumThreads(1)
        return partial(with_cv2, compat.cv2_resize), partial(with_cv2, cv2.resize), np.asarray
    if name.startswith("torch"):
        import torch

        def as_tensor(image: Array) -> Any:
            tensor = torch.from_numpy(image)[None].permute(0, 3, 1, 2)
            return tensor if name == "torch-u8" else tensor.float().contiguous()

        torch.set_num_threads(1)
        arguments: Any = {"size": _SIZE, "mode": "bilinear", "antialias": True}
        theirs = partial(torch.nn.functional.interpolate, **arguments)
        return partial(compat.torch_interpolate, **arguments), theirs, as_tensor
    from PIL import Image

    if name == "gles":
        ours = partial(compat.pil_resize, size=_SIZE, backend="gles")
        return ours, lambda image: image.resize(_SIZE), Image.fromarray

    def with_pillow(image: Any) -> Any:
        height, width = _short_side(image.height, image.width)
        top, left = round((height - _SIZE[0]) / 2), round((width - _SIZE[1]) / 2)
        resized = image.resize((width, height), Image.Resampling.BILINEAR)
        cropped = np.asarray(resized.crop((left, top, left + _SIZE[1], top + _SIZE[0])))
        return cropped.transpose(2, 0, 1)[None].astype(np.float32, order="C")

    pre = gcscale.Preprocess(_SIZE, fit="center_crop", short_side=_SHORT_SIDE, like="pillow", rescale=1)
    return lambda image: pre(image)[0], with_pillow, Image.fromarray


def _measure(name: str, count: int) -> dict[str, Any]:
    ours, theirs, convert = _contenders(name)
    random = np.random.default_rng(0)
    pixels = random.integers(0, 256, _SIDES[1] ** 2 * 3, np.uint8)
    warming = np.arange(*_SIDES, 14)  # these lengths compile the kernels, and are never timed
    sides = np.setdiff1d(np.arange(*_SIDES), warming)
    sizes = sides[
        np.transpose(np.divmod(random.choice(len(sides) ** 2, 12 * count, replace=False), len(sides)))
    ]

    def seconds_each(resize: Resize, shapes: Array) -> float:
        total = 0.0
        for height, width in shapes:
            image = convert(pixels[: height * width * 3].reshape(height, width, 3))
            start = time.perf_counter()
            resize(image)
            total += time.perf_counter() - start
        return total / len(shapes)

    for resize in (ours, theirs):
        seconds_each(resize, random.choice(warming, (count, 2)))
    first = seconds_each(ours, sizes[:count])
    seconds_each(ours, sizes[count:-count])
    later, peer = seconds_each(ours, sizes[-count:]), seconds_each(theirs, sizes[-count:])
    image = convert(pixels[: 333 * 517 * 3].reshape(333, 517, 3))
    # Only float32 sums, of values up to 255, may differ.
    fault = mismatch(np.asarray(ours(image)), np.asarray(theirs(image)), 1e-3)
    return {"first": first, "later": later, "peer": peer, "fault": fault}


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], int(sys.argv[2]))))
