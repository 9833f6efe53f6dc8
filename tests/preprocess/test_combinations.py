"""Seeded calls that combine formats, turns, fits, boxes and flips, on frames in each backend's own memory."""

import random

import numpy as np
import pytest
import torch

import gcscale

PACKED = {"rgb": 3, "bgr": 3, "rgba": 4, "gray": 1}
# The shifts of chroma's rows and columns, how many planes there are, and the bits of a word that are used.
PLANAR = {
    "nv12": (1, 1, 2, 0xFF),
    "i420": (1, 1, 3, 0xFF),
    "nv16": (0, 1, 2, 0xFF),
    "i444": (0, 0, 3, 0xFF),
    "p010": (1, 1, 2, 0xFFC0),
    "i010": (1, 1, 3, 0x3FF),
}
RECIPES = [
    *({"filter": name} for name in ("nearest", "bilinear", "bicubic", "lanczos", "area")),
    {"antialias": False},
    {"like": "pillow", "filter": "bicubic"},
    {"like": "pillow"},
    {"like": "opencv"},
    {"like": "opencv", "filter": "area"},
    {"like": "torchvision"},
]
MOVES = {"gles": gcscale.to_device, "cuda": lambda array: torch.from_numpy(array).cuda()}


def draw_options(draw):
    options = {
        "size": (draw.randint(3, 70), draw.randint(3, 70)),
        "source": draw.choice([*PACKED, "rgb", "rgb", *PLANAR]),
        "rotate": draw.choice([0, 0, 90, 180, 270]),
        "fit": draw.choice(["stretch", "letterbox", "center_crop"]),
        "layout": draw.choice(["NCHW", "NHWC"]),
        "dtype": draw.choice(["float32", "float16", "uint8"]),
        "rescale": 1,
        **draw.choice(RECIPES),
    }
    if options["fit"] == "letterbox":
        options |= {"anchor": draw.choice(["center", "top_left"]), "enlarge": draw.random() < 0.7}
    return options


def draw_frame(rng, source, height, width):
    """Its planes."""
    if source in PACKED:
        return [rng.integers(0, 256, (height, width, PACKED[source]), np.uint8)]
    down, across, count, bits = PLANAR[source]
    chroma = -(-height >> down), -(-width >> across)
    shapes = [(height, width), *([(*chroma, 2)] if count == 2 else [chroma] * 2)]
    return [(rng.integers(0, 1 << 16, shape) & bits).astype(np.min_scalar_type(bits)) for shape in shapes]


def draw_selection(rng, frames):
    count = int(rng.integers(1, 7))
    corners = rng.integers(-6, 25, (count, 2))
    boxes = np.hstack([corners, np.maximum(corners, 0) + rng.integers(1, 120, (count, 2))])
    return {"boxes": boxes, "frame_indices": rng.integers(0, frames, count), "flip": rng.random(count) < 0.5}


def as_frames(frames, move):
    moved = [[move(plane) for plane in planes] for planes in frames]
    given = [planes[0] if len(planes) == 1 else gcscale.Planes(*planes) for planes in moved]
    return given[0] if len(given) == 1 else given


@pytest.mark.parametrize("seed", range(12))
def test_a_backend_gives_what_the_reference_does(backend, seed):
    draw, rng = random.Random(seed), np.random.default_rng(seed)
    options = draw_options(draw)
    sizes = rng.integers(30, 200, (draw.choice([1, 1, 2, 5]), 2)).tolist()
    frames = [draw_frame(rng, options["source"], *size) for size in sizes]
    selection = draw_selection(rng, len(frames)) if draw.random() < 0.5 else {}
    move = MOVES.get(backend, np.asarray) if draw.random() < 0.75 else np.asarray
    expected, _ = gcscale.Preprocess(**options, backend="reference")(
        as_frames(frames, np.asarray), **selection
    )
    exact = options.get("like") in ("pillow", "opencv") and frames[0][0].dtype == np.uint8

    pre, given = gcscale.Preprocess(**options, backend=backend), as_frames(frames, move)
    for _ in range(3):  # a repeated call may take another kernel
        tensor, _ = pre(given, **selection)

        actual = tensor.cpu() if torch.is_tensor(tensor) else tensor
        actual = actual if isinstance(actual, np.ndarray) else actual.numpy()
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(
            actual.astype(float), expected.astype(float), rtol=0, atol=0 if exact else 1
        )
