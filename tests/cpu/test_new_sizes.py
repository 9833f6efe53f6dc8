"""From a kind of array's second size on, tables come from compiled rules and no plan is made."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

import gcscale
from gcscale import compat
from gcscale.calls.resizer import Resizer
from gcscale.conventions.onnx import CROP, Axis, Onnx
from gcscale.core.rule import Rule
from gcscale.cpu.plan import tables
from gcscale.runtime import bind


@pytest.fixture
def plans(monkeypatch):
    """The sizes that have been planned in Python."""
    bind.clear()
    made, plan = [], Resizer.plan
    monkeypatch.setattr(Resizer, "plan", lambda self, *rest: made.append(rest) or plan(self, *rest))
    return made


def images(rng, count, channels=3):
    """Crops of one picture, each with a size to go to. Lengths come again, and sizes do not."""
    pixels = rng.integers(0, 256, (90, 90, channels), np.uint8)
    for height, width in rng.choice(np.arange(11, 90, 4), (count, 2)).tolist():
        yield pixels[-height:, :width], (int(rng.integers(8, 99)), int(rng.choice((20, 64))))


def test_new_sizes_give_the_bytes_of_opencv_and_pillow(rng, plans):
    for image, size in images(rng, 60):
        assert np.array_equal(compat.cv2_resize(image, size[::-1]), cv2.resize(image, size[::-1]))
        picture = Image.fromarray(image)
        assert compat.pil_resize(picture, size[::-1]) == picture.resize(size[::-1])
    assert len(plans) == 2


LAYOUTS = {
    "dense": ("HWC", np.ascontiguousarray),
    "upside down": ("HWC", lambda image: image[::-1]),
    "reversed channels": ("HWC", lambda image: image[..., ::-1]),
    "one channel": ("HW", lambda image: image[..., 1]),
    "planar": ("CHW", lambda image: image.transpose(2, 0, 1).copy()),
    "channels last": ("CHW", lambda image: image.transpose(2, 0, 1)),
    "batch": (
        "NCHW",
        lambda image: np.stack([image, ~image, image][: len(image) % 3 + 1]).transpose(0, 3, 1, 2).copy(),
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_result_does_not_depend_on_the_sizes_before_it(rng, plans, name):
    layout, arrange = LAYOUTS[name]
    cases = [(arrange(image), size) for image, size in images(rng, 12)]
    results = [gcscale.resize(image, size, layout=layout) for image, size in cases * 3]
    assert len(plans) == 1

    for index, (image, size) in enumerate(cases):
        bind.clear()
        alone = gcscale.resize(image, size, layout=layout)
        for result in results[index :: len(cases)]:
            assert np.array_equal(result, alone) and result.strides == alone.strides


def test_out_is_written_or_refused_as_for_any_size(rng, plans):
    for image, size in images(rng, 6):
        out = np.empty((*size, 3), np.uint8)
        assert gcscale.resize(image, size, like="opencv", out=out) is out
        assert np.array_equal(out, cv2.resize(image, size[::-1]))
    assert len(plans) == 1

    memory = np.zeros(9000, np.uint8)
    image, out = memory[:6000].reshape(40, 50, 3), memory[5000:6200].reshape(20, 20, 3)
    frozen = np.empty_like(out)
    frozen.flags.writeable = False
    for wrong, complaint in [(out, "overlaps"), (frozen, "read-only"), (out[1:].copy(), "shape")] * 2:
        with pytest.raises(gcscale.ArgumentError, match=complaint):
            gcscale.resize(image, (20, 20), like="opencv", out=wrong)
    for size, complaint in [((0, 20), "positive"), ((20, 2_000_000), "limit"), ((900_000, 900_000), "limit")]:
        with pytest.raises(gcscale.ArgumentError, match=complaint):
            gcscale.resize(image, size, like="opencv")


@pytest.mark.parametrize(
    "options",
    [
        {"border": "constant", "border_value": 9},
        {"filter": "nearest", "like": Onnx(transform=CROP, axes=(Axis(roi=(-0.5, 1.0)),) * 2)},
    ],
    ids=["border", "outputs that are all border"],
)
def test_tables_with_a_border_value(rng, options):
    for image, size in images(rng, 4):
        expected = gcscale.resize(image, size, backend="reference", **options)
        np.testing.assert_allclose(gcscale.resize(image, size, **options).astype(int), expected, 0, 1)


def test_threads_share_tables_while_they_are_dropped(rng, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_STORE_BYTES", 30_000)
    tables._shared_axes.cache_clear()
    cases = list(images(rng, 300))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda case: compat.cv2_resize(case[0], case[1][::-1]), cases))
    for (image, size), result in zip(cases, results, strict=True):
        assert np.array_equal(result, cv2.resize(image, size[::-1]))
    assert tables._shared_axes().record.taken_bytes < 60_000


def test_preprocess_builds_no_table_in_numpy_after_its_first_size(rng, monkeypatch):
    options = {"fit": "center_crop", "short_side": 32, "like": "pillow", "filter": "bilinear", "rescale": 1}
    pre, photos = gcscale.Preprocess((24, 24), **options), [image for image, _ in images(rng, 12)]
    expected = []
    for photo in photos:
        height, width = (side * 32 // min(photo.shape[:2]) for side in photo.shape[:2])
        resized = np.asarray(Image.fromarray(photo).resize((width, height), Image.Resampling.BILINEAR))
        top, left = round((height - 24) / 2), round((width - 24) / 2)
        expected.append(resized[top : top + 24, left : left + 24].transpose(2, 0, 1))
    pre(photos[0])
    monkeypatch.setattr(Rule, "__call__", lambda *_: pytest.fail("NumPy built a table"))

    assert np.array_equal([pre(photo)[0][0] for photo in photos], expected)
    layouts = (
        np.ascontiguousarray,
        np.asfortranarray,
        np.asarray,
        lambda it: it.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    )
    listed = [layouts[index // 3](photo) for index, photo in enumerate(photos)]
    for _ in range(3):  # the second call shares its tables, and the third finds them
        assert np.array_equal(pre(listed)[0], expected)
