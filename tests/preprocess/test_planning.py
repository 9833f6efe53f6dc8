"""What a running pipeline builds, keeps and hands to its backend again."""

from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale import BorderMode, Preprocess, SamplingPolicy
from gcscale.core import filters, tables
from gcscale.core.convention import Convention, Recipe
from gcscale.core.plan import Arithmetic
from gcscale.core.store import table_index
from gcscale.runtime.workload import Workload
from tests.preprocess import chains
from tests.preprocess.chains import FILTERED, PIXELS, noise


@pytest.fixture
def plans(monkeypatch):
    """Every plan that is run."""
    seen, run = [], Workload.__call__
    monkeypatch.setattr(Workload, "__call__", lambda self, *rest: seen.append(self.plan) or run(self, *rest))
    return seen


def boxes_of(rng, count, sides, margin=0):
    lengths = rng.integers(*sides, (count, 2))
    corners = rng.integers(-margin, 120 + margin - lengths + 1)
    return np.hstack([corners, corners + lengths])


def test_a_stretching_pipeline_soon_builds_nothing(rng, plans):
    pre, frame, batches = Preprocess((8, 8), backend="reference"), noise(rng, 120, 120, 3), []

    for _ in range(12):
        pre(frame, boxes_of(rng, 8, (20, 100)))
        batches.append(len(plans[-1].tables.batches))

    assert batches[3] == batches[-1]


def test_ctrl_c_while_a_store_restarts_spoils_no_later_call(rng, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    pre = Preprocess((16, 16), like="pillow", backend="reference", **PIXELS)
    frame, boxes = noise(rng, 120, 120, 3), boxes_of(rng, 6, (20, 100))
    pre(frame, boxes)
    with monkeypatch.context() as patch:
        patch.setattr(table_index, "MAX_STORE_BYTES", 0)
        patch.setattr(table_index.RuleTables, "start_again", interrupt)
        with pytest.raises(KeyboardInterrupt):
            pre(frame, boxes)

    tensor, _ = pre(frame, boxes)

    assert_array_equal(tensor, [chains.pillow_resize(chains.cropped(frame, box), (16, 16)) for box in boxes])


def test_halving_after_another_whole_ratio_has_tables_of_its_own(backend, rng):
    pre = Preprocess((8, 8), filter="area", like="opencv", backend=backend, **PIXELS)
    frame, boxes = noise(rng, 60, 60, 3), [(0, 0, 48, 48), (3, 5, 19, 21)]

    for box in boxes:
        expected = cv2.resize(chains.cropped(frame, box), (8, 8), interpolation=cv2.INTER_AREA)
        assert_array_equal(pre(frame, [box])[0][0], expected)


def test_cells_of_one_area_and_two_shapes_overhang_alike(backend, rng):
    pre = Preprocess((8, 8), filter="area", like="opencv", backend=backend, **PIXELS)
    frame, boxes = noise(rng, 60, 60, 3), [(0, 0, 24, 16), (51, 0, 67, 24), (45, 50, 69, 66)]

    tensor, _ = pre(frame, boxes)

    crops = [chains.cropped(frame, box) for box in boxes]
    assert_array_equal(tensor, [cv2.resize(crop, (8, 8), interpolation=cv2.INTER_AREA) for crop in crops])


def test_a_new_store_keeps_the_long_sides_of_letterboxes(rng, plans, monkeypatch):
    monkeypatch.setattr(table_index, "MAX_STORE_BYTES", 100_000)
    pre = Preprocess((16, 16), fit="letterbox", like="pillow", backend="reference", **PIXELS)
    frame = noise(rng, 120, 120, 3)

    for _ in range(12):
        boxes = boxes_of(rng, 25, (20, 60), 5)
        expected = [
            chains.letterboxed(chains.pillow_resize, chains.cropped(frame, b), (16, 16)) for b in boxes
        ]
        assert_array_equal(pre(frame, boxes)[0], expected)

    first, last = plans[0].tables, plans[-1].tables
    assert first is not last and set(first.batches) & set(last.batches)


@pytest.mark.parametrize("convert", [np.asarray, gcscale.to_device], ids=["host", "device"])
@pytest.mark.parametrize("source", ["rgb", "gray"])
def test_repeated_shapes_repeat_the_plan(rng, plans, convert, source):
    pre, shapes = Preprocess((6, 9), source=source, rescale=1, layout="NHWC"), [(20, 31), (7, 5), (40, 9)]

    for order in (shapes, shapes, shapes[::-1], shapes):
        frames = [noise(rng, *shape, 3 if source == "rgb" else 1) for shape in order]
        tensor, placements = pre([convert(frame.squeeze()) for frame in frames])

        expected = [chains.unrounded_resize(frame, (6, 9)) for frame in frames]
        assert_allclose(np.asarray(tensor) / 255, np.divide(expected, 255), **FILTERED)
        assert [each.frame_size for each in placements] == order
    assert plans[1] is plans[3] is not plans[2]


@pytest.mark.parametrize(
    ("like", "flag"), [("opencv", cv2.INTER_LINEAR), ("opencv-exact", cv2.INTER_LINEAR_EXACT)]
)
def test_halved_and_thin_boxes_share_opencvs_dispatch(backend, rng, plans, like, flag):
    frame, boxes = noise(rng, 120, 120, 3), [(3, 5, 43, 29), (9, 9, 10, 60), *boxes_of(rng, 20, (2, 90), 9)]

    tensor, _ = Preprocess((12, 20), like=like, backend=backend, **PIXELS)(frame, boxes)

    assert len(plans) == 1
    assert_array_equal(
        tensor, [cv2.resize(chains.cropped(frame, b), (20, 12), interpolation=flag) for b in boxes]
    )


def test_a_short_side_is_resized_to_and_then_cropped_or_padded(backend, rng):
    frame, boxes = noise(rng, 120, 120, 3), boxes_of(rng, 30, (9, 70), 5)
    pre = Preprocess((10, 20), fit="center_crop", short_side=14, like="pillow", backend=backend, **PIXELS)

    tensor, placements = pre(frame, boxes)

    for image, box, placement in zip(tensor, boxes, placements, strict=True):
        crop = chains.cropped(frame, box)
        height, width = (14 * side // min(crop.shape[:2]) for side in crop.shape[:2])
        top, left = round((height - 10) / 2), round((width - 20) / 2) if width > 20 else -((20 - width) // 2)
        resized = chains.pillow_resize(crop, (height, width))
        assert_array_equal(image, chains.cropped(resized, (left, top, left + 20, top + 10)))
        assert (placement.scaled, placement.top, placement.left) == ((height, width), -top, -left)


def one_table(inputs, outputs):
    centres = (np.arange(outputs) + 0.5) * inputs / outputs

    taps = tables.windowed(centres, filters.TRIANGLE, max(inputs / outputs, 1))
    return taps.normalized().table(inputs, BorderMode.EXCLUDE)


@dataclass(frozen=True)
class OneByOne(Convention):
    name = "one by one"

    def kernel_info(self, request):
        return request.completed(
            self, antialias=True, sampling=SamplingPolicy.CENTER, border=BorderMode.EXCLUDE
        )

    def recipe(self, info, source, size):
        return Recipe(one_table, one_table, Arithmetic())


@pytest.mark.parametrize("fit", chains.FITS)
def test_a_users_own_rules_are_joined_into_batches(backend, rng, plans, fit):
    frame, boxes = noise(rng, 120, 120, 3), boxes_of(rng, 40, (1, 60), 5)
    pre = Preprocess((16, 16), fit=fit, like=OneByOne(), layout="NHWC", backend=backend)

    tensor, _ = pre(frame.astype(np.float32), boxes)

    expected = [chains.FITS[fit](chains.unrounded_resize, chains.cropped(frame, b), (16, 16)) for b in boxes]
    assert_allclose(tensor, np.divide(expected, 255), **FILTERED)
    assert len(plans[0].tables.batches) < 20


@pytest.mark.parametrize("dtype", ["float16", "float32", "int16", "uint8"])
def test_boxes_of_any_type_that_just_overhang(rng, dtype):
    frame = noise(rng, 30, 20, 3)
    pre = Preprocess((5, 5), like="pillow", backend="reference", **PIXELS)
    for box in [
        (0, 0, 20, 30),
        (0, 0, 21, 9),
        (0, 0, 9, 31),
        (0, 0, 20.6, 9),
        (-0.6, 0, 9, 9),
        (0, -0.5, 9, 9),
    ]:
        boxes = np.array([box]).astype(dtype)

        assert_array_equal(
            pre(frame, boxes)[0][0], chains.pillow_resize(chains.cropped(frame, boxes[0]), (5, 5))
        )
