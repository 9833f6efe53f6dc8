"""Forced variants on tensors that fill their allocations, against the NumPy definition.

Under compute-sanitizer, with torch's caching allocator off, these also show that no byte outside a
tensor is touched: docs/architecture.md has the command.
"""

import random
from itertools import islice

import numpy as np
import pytest

import gcscale
from gcscale.core.tensor_info import PaddingSize
from gcscale.core.view import View
from gcscale.cuda.device import gpu_streams
from gcscale.cuda.memory import Address
from gcscale.gpu.plan.choice import list_choices
from gcscale.gpu.plan.schedule import Schedule
from gcscale.tools.seeded import job
from tests.gles.forced import resize_job
from tests.gles.test_kernels import assert_agrees, defined_result, noise

pytestmark = pytest.mark.cuda


def at_the_end(torch, array, offset):
    """The array's bytes, `offset` into an allocation that ends with them."""
    memory = torch.full((offset + array.nbytes,), 0xFF, dtype=torch.uint8, device="cuda")
    memory[offset:] = torch.from_numpy(np.ascontiguousarray(array).view(np.uint8).ravel())
    return memory


def check(torch, each, seed, wanted=lambda choice: True):
    draw, device = random.Random(seed), gpu_streams(0).device(0)
    each.src.padding = each.dst.padding = PaddingSize()
    source = noise(each.src, np.random.default_rng(seed), holes=seed % 2)
    expected = defined_result(each, source)
    offsets = [draw.choice([0, 0, 1, 3, 5]) * info.data_type.size_bytes for info in (each.src, each.dst)]
    src, dst = at_the_end(torch, source, offsets[0]), at_the_end(torch, np.zeros_like(expected), offsets[1])
    views = [
        View.of(info)._replace(offset=offset)
        for info, offset in zip((each.src, each.dst), offsets, strict=True)
    ]

    def choose(task, access, limits):
        offered = list(islice(list_choices(task, access, limits), 60))
        choice = draw.choice(list(filter(wanted, offered)) or offered)
        rows = choice.cost.strip_rows if choice.teams or choice.variant.doubles else draw.choice([1, 3, 5])
        return choice._replace(cost=choice.cost._replace(strip_rows=rows, iterations=0, instructions=0))

    launch = device.load(each.add_to(Schedule(device.limits, choose), *views))
    device.submit(launch, (Address(dst.data_ptr()), Address(src.data_ptr())))

    written = dst.cpu().numpy()
    assert (written[: offsets[1]] == 0xFF).all()
    assert_agrees(
        written[offsets[1] :].copy().view(expected.dtype).reshape(expected.shape), expected, each.plan
    )


@pytest.mark.parametrize("seed", range(200))
def test_a_variant_applies_its_plan(torch, seed):
    check(torch, job(seed), seed)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("kind", ["team", "shuffles"])
def test_lanes_that_work_together(torch, kind, seed):
    draw = random.Random(seed)
    shape = draw.choice([1, 5]), draw.randint(90, 300), draw.randint(90, 700) | 1, draw.choice([1, 3])
    size = (
        (draw.randint(20, 60), draw.randint(20, 60)) if kind == "team" else (151, draw.randint(100, 900) | 1)
    )
    types = [gcscale.DataType.U8, gcscale.DataType.F16, *([gcscale.DataType.F32] if kind == "team" else [])]
    each = resize_job(shape, size, draw.choice(types))

    check(torch, each, seed, lambda choice: choice.teams if kind == "team" else choice.variant.shuffles)


@pytest.mark.parametrize("like", ["pillow", "opencv"])
@pytest.mark.parametrize("planar", [False, True])
def test_items_on_frames_that_fill_their_allocations(torch, rng, like, planar):
    frames = [rng.integers(0, 256, (*size, 3), np.uint8) for size in rng.integers(5, 150, (9, 2))]
    tensors = [
        torch.from_numpy(frame.transpose(2, 0, 1).copy() if planar else frame).cuda() for frame in frames
    ]
    options = {"fit": "letterbox", "like": like, "rescale": 1, "dtype": "uint8"}
    pre, definition = (
        gcscale.Preprocess((27, 19), backend=name, **options) for name in ("cuda", "reference")
    )
    height, width, _ = frames[0].shape
    boxes = [(0, 0, width, height), (0, 0, 2, 2), (width - 2, height - 2, width + 9, height + 9)]

    np.testing.assert_array_equal(pre(tensors)[0].cpu(), definition(frames)[0])
    np.testing.assert_array_equal(pre(tensors[0], boxes)[0].cpu(), definition(frames[0], boxes)[0])
