"""A seeded sweep over what users bring. Row `S7` of one seed is always the same work."""

import math
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from PIL import Image

import gcscale
from gcscale import compat
from gcscale.core.types import DataLayout, Size

from . import places, preprocessing
from .device_peers import device_peers
from .host_peers import OPENCV_FLAGS, as_nchw, host_peers, interpolate_arguments, library
from .job import Job
from .latency import python
from .resizes import IMITATED, add_device_target, add_peers, compare, compare_exact
from .rows import Row, Rows
from .timing import Call, Options, mismatch, seconds_a_call, time_peers, waiter
from .work import Work, noise, times

_SIDES = (17, 31, 64, 97, 127, 224, 251, 333, 480, 509, 640, 719, 1021, 1080, 1279, 1920, 2053, 3001)
_FILTERS = (
    "bilinear",
    "bilinear",
    "bilinear",
    "bicubic",
    "bicubic",
    "lanczos",
    "nearest",
    "area",
    "box",
    "hamming",
)
_DTYPES = ("uint8", "uint8", "uint8", "float32", "float32", "float16", "uint16", "int16", "int8")
# A convention's filters and dtypes, and whether it antialiases (None: either way).
_RECIPES = {
    "pillow": ("nearest bilinear bicubic lanczos box hamming", "uint8 uint8 float32", True),
    "opencv": ("nearest bilinear bicubic lanczos area", "uint8 uint8 float32 uint16", False),
    "torch": ("nearest bilinear bicubic area", "uint8 float32", None),
    "tflite": ("nearest bilinear", "uint8 int8 float32", False),
    "onnx": ("nearest bilinear bicubic", "uint8 float32", None),
    "armnn": ("nearest bilinear", "uint8 float32", False),
    "acl": ("nearest bilinear", "uint8 float32", False),
}
_PILLOW_SCRIPT = """
import pathlib, sys
from PIL import Image
for path in pathlib.Path(sys.argv[1]).iterdir():
    Image.open(path).resize({size}, Image.Resampling.{filter}).save(pathlib.Path(sys.argv[2], path.name))
"""


def sweep(backend: str, options: Options) -> Rows:
    interfaces = [_resize] * 9 + [_like] * 4 + [_job] * 3 + [_layer]
    if backend not in places.ON_GPU:
        interfaces += [_compat] * 3 + [_command_line]
    options = replace(options, block_s=options.block_s / 4)
    deadline = time.monotonic() + options.budget_s
    for index in range(options.count):
        if time.monotonic() > deadline:
            return
        random = Random(f"{options.seed} {index}")
        yield f"S{index}", partial(random.choice(interfaces), random, backend, options)


def _sizes(random: Random) -> tuple[Size, Size]:
    def ratio() -> float:  # from 1/50 to 16, mostly moderate
        return math.exp(random.triangular(math.log(1 / 50), math.log(16), math.log(1 / 2)))

    height, width, down = random.choice(_SIDES), random.choice(_SIDES), ratio()
    across = ratio() if random.random() < 0.3 else down
    return (height, width), (max(2, round(height * down)), max(2, round(width * across)))


def _work(random: Random, backend: str, options: Options, like: str | None = None, **fixed: Any) -> Work:
    filters, dtypes, antialias = _RECIPES[like] if like else (" ".join(_FILTERS), " ".join(_DTYPES), None)
    most_bytes = (200e6 if backend in places.ON_GPU else 30e6) / options.shrink**2
    while True:
        work = Work(
            1,
            *_sizes(random),
            random.choice(filters.split()),
            random.random() < 0.6 if antialias is None else antialias,
            random.choice((1, 3) if like == "pillow" else (1, 2, 3, 3, 3, 4, 21, 256)),
            random.choice(dtypes.split()),
            random.choice(list(DataLayout)),
            like,
            backend not in places.ON_GPU and random.random() < 0.2,
        )
        if like == "torch" and work.filter == "area":  # torch has it for floats only
            fixed["dtype"] = "float32"
        work = replace(work, **fixed)
        image_bytes = (
            (math.prod(work.src_size) + math.prod(work.size)) * work.channels * np.dtype(work.dtype).itemsize
        )
        if image_bytes <= most_bytes:
            break
    most = min(int(most_bytes // image_bytes), 4096)
    batch = most if backend in places.ON_GPU and random.random() < 0.7 else round(most ** random.random())
    return replace(work, batch=fixed.get("batch", batch))


def _resize(random: Random, backend: str, options: Options) -> Row:
    return compare(_work(random, backend, options), backend, options)


def _like(random: Random, backend: str, options: Options) -> Row:
    return compare_exact(_work(random, backend, options, random.choice(list(_RECIPES))), backend, options)


def _job(random: Random, backend: str, options: Options) -> Row:
    kind, antialias = random.choice(("batch", "batch", "crops", "mixed")), random.random() < 0.5
    height, width = (random.choice(_SIDES[5:-2]) & ~1 for _ in range(2))
    side = random.choice((96, 112, 224, 299, 384, 640))
    most = (5e6 if backend in places.ON_GPU else 1e6) / side**2 * (1 if kind == "batch" else 2)
    job = Job(
        kind,
        max(1, round(min(most, 400 if kind == "crops" else 48) ** random.uniform(0.4, 1))),
        (height, width),
        (side, side),
        random.choice(("rgb", "bgr") if kind == "mixed" else ("rgb", "bgr", "nv12")),
        random.choice(("stretch", "letterbox", "center_crop")) if kind == "batch" else "stretch",
        antialias,
        random.choice((None, "pillow" if antialias else "opencv")),
        random.random() < 0.5,
    )
    row = preprocessing.compare(job.smaller(options.shrink), backend, options)
    return replace(row, work=f"Preprocess: {row.work}")


def _layer(random: Random, backend: str, options: Options) -> Row:
    work = _work(random, backend, options, "armnn", dtype="float32")
    method = (
        gcscale.ResizeMethod.BILINEAR if work.filter == "bilinear" else gcscale.ResizeMethod.NEAREST_NEIGHBOR
    )
    descriptor = gcscale.ResizeDescriptor(
        target_height=work.size[0], target_width=work.size[1], method=method, data_layout=work.layout
    )
    src, on_gpu = work.source(), backend in places.ON_GPU
    workload = gcscale.ResizeLayer(descriptor).create_workload(
        work.info(work.src_size), backend=places.backend_of(backend)
    )
    operands = [places.put(array, backend, work.layout) for array in (src, work.destination())]
    call = Call(partial(workload.execute, *operands), wait=waiter(operands[1]))
    row = Row(f"layer: {work}", seconds_a_call(call, options.block_s))
    row.fault = work.check(src, places.fetch(operands[1]))
    # The layer samples from the top left, so the peers do the same amount of work but give other numbers.
    time_peers(row, device_peers(work, src, options) if on_gpu else host_peers(work, src), options, None, 1)
    row.target = row.best
    if on_gpu:
        add_device_target(row, work.moved_bytes)
    return row


def _compat(random: Random, backend: str, options: Options) -> Row:
    like = random.choice(list(IMITATED))
    if like == "torch":
        work = _work(random, backend, options, like, dtype="float32")
        src = work.source()
        tensor = as_nchw(work, library("torch").from_numpy(src))
        run = partial(compat.torch_interpolate, tensor, **interpolate_arguments(work), backend=backend)
        result = np.asarray(run() if work.planar else run().permute(0, 2, 3, 1))
    else:
        channels = random.choice((1, 3) if like == "pillow" else (1, 3, 4))
        work = _work(
            random, backend, options, like, batch=1, channels=channels, dtype="uint8", layout=DataLayout.NHWC
        )
        src, size = work.source(), work.size[::-1]
        if like == "opencv":
            run = partial(
                compat.cv2_resize, src[0], size, interpolation=OPENCV_FLAGS[work.filter], backend=backend
            )
        else:
            image = Image.fromarray(src[0].squeeze(-1) if channels == 1 else src[0])
            run = partial(
                compat.pil_resize, image, size, Image.Resampling[work.filter.upper()], backend=backend
            )
        result = np.asarray(run()).reshape(work.shape(work.size))
    row = Row(f"compat: {work}", seconds_a_call(Call(run), options.block_s), fault=work.check(src, result))
    add_peers(row, work, {IMITATED[like]: host_peers(work, src)[IMITATED[like]]}, result, options)
    row.target = row.best
    return row


def _command_line(random: Random, backend: str, options: Options) -> Row:
    count, kind = random.choice((1, 8, 24)), random.choice(("bilinear", "bicubic", "lanczos"))
    src_size, (height, width) = (
        (random.choice(_SIDES[8:]), random.choice(_SIDES[8:])),
        random.sample(_SIDES[3:9], 2),
    )
    with tempfile.TemporaryDirectory() as root:
        given, ours, theirs = folders = [Path(root, name) for name in ("in", "ours", "theirs")]
        for folder in folders:
            folder.mkdir()
        picture = Image.fromarray(noise((40, 40, 3))).resize(src_size[::-1])
        for index in range(count):
            picture.save(given / f"{index}.jpg")
        flags = (
            f"--size {width}x{height} --filter {kind} --like pillow --backend {backend} --overwrite".split()
        )
        script = _PILLOW_SCRIPT.format(size=(width, height), filter=kind.upper())
        call = Call(partial(python, "-m", "gcscale", "resize", str(given), "-o", str(ours), *flags))
        work = f"command line: {count} JPEGs {times(src_size)} to {height}x{width} {kind}"
        row = Row(work, seconds_a_call(call, options.block_s))
        peer = Call(partial(python, "-c", script, str(given), str(theirs)))
        time_peers(row, {"Pillow script": lambda: peer}, options, None, 1)
        with Image.open(given / "0.jpg") as before, Image.open(ours / "0.jpg") as after:
            expected = np.asarray(before.resize((width, height), Image.Resampling[kind.upper()]).convert("L"))
            row.fault = mismatch(np.asarray(after.convert("L")), expected, 48)  # the result is JPEG again
    row.target = row.best
    return row
