from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gcscale
from gcscale.compat import pil_resize
from tests.conventions.samples import FLOAT_TOLERANCE, assert_agree, noise, photograph, shapes

FILTERS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")
RELEASE = tuple(map(int, Image.__version__.split(".")[:2]))
CURRENT = "pillow" if RELEASE >= (13, 0) else "pillow-12" if RELEASE >= (12, 2) else "pillow-10"
# Dtype, channels, tolerance. Pillow sums 16-bit pixels in float64, so a float32 sum can fall across a half.
MODES = {
    "L": ("uint8", (), 0),
    "LA": ("uint8", (2,), 0),
    "RGB": ("uint8", (3,), 0),
    "RGBA": ("uint8", (4,), 0),
    "I;16": ("uint16", (), 1),
    "F": ("float32", (), FLOAT_TOLERANCE),
}
MISREAD = {"I;16B": ">u2", "I;16N": "=u2"}  # Pillow filters these in the wrong byte order


def random_box(rng, size):
    (top, bottom), (left, right) = (np.sort(rng.uniform(0, side, 2)) for side in size)
    if rng.random() < 0.5:
        left, top, right, bottom = np.floor(left), np.floor(top), np.ceil(right), np.ceil(bottom)
    return float(left), float(top), float(right), float(bottom)


def compared(pixels, size, filter, backend, box=None):
    image = Image.fromarray(pixels)
    expected = image.resize(size[::-1], Image.Resampling[filter.upper()], box)
    actual = gcscale.resize(
        pixels, size, like=CURRENT, filter=filter, box=box, alpha="A" in image.mode, backend=backend
    )
    return actual, expected, (pixels.shape, size, filter, box)


@pytest.mark.current_release
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("filter", FILTERS)
def test_random_shapes_and_boxes(rng, filter, mode):
    dtype, channels, tolerance = MODES[mode]
    cases = (
        compared(noise(rng, before + channels, dtype), after, filter, "reference", box)
        for before, after in shapes(rng)
        for box in [random_box(rng, before) if rng.random() < 0.4 else None]
    )
    assert_agree(cases, 0 if filter == "nearest" else tolerance)


@pytest.mark.parametrize("mode", ["RGBA", "L", "I;16", "F"])
def test_modes_on_each_backend(rng, backend, mode):
    dtype, channels, tolerance = MODES[mode]
    pixels = noise(rng, (61, 83, *channels), dtype)
    if mode == "I;16":
        pixels //= 2  # older releases wrap the low byte of an overshoot
    assert_agree([compared(pixels, (37, 50), "bicubic", backend, (1.5, 0, 80, 59.25))], tolerance)


@pytest.mark.parametrize("filter", FILTERS)
def test_photograph(backend, filter):
    assert_agree([compared(photograph(), (224, 224), filter, backend)])


def test_rows_first(backend):
    assert_agree([compared(photograph("coffee")[:, :180], (150, 160), "bilinear", backend)])


def test_unchanged_size_does_not_premultiply(rng, backend):
    assert_agree([compared(noise(rng, (9, 7, 4)), (9, 7), "bilinear", backend)])


@pytest.mark.parametrize("filter", FILTERS[1:])
def test_pillow_10_gives_the_recorded_bytes(filter):
    """Recorded from Pillow 10.4.0: `Image.fromarray(src).resize((11, 9), filter)`."""
    recorded = np.load(Path(__file__).with_name("pillow-10.4.npz"))
    options = {"size": (9, 11), "filter": filter, "backend": "reference"}

    old, new = (gcscale.resize(recorded["src"], like=like, **options) for like in ("pillow-10", "pillow"))

    np.testing.assert_array_equal(old, recorded[filter])
    assert (new != old).any()


@pytest.mark.current_release
@pytest.mark.parametrize("mode", [mode for mode in Image.MODES if mode not in MISREAD])
def test_pil_resize_takes_every_mode(rng, mode):
    image = Image.new(mode, (23, 61))
    data = noise(rng, len(image.tobytes()))
    image.frombytes((noise(rng, 23 * 61, "float32") if mode == "F" else data).tobytes())
    if mode in ("P", "PA"):
        image.putpalette(noise(rng, 768).tobytes())
    image.info["dpi"] = (300, 300)
    if mode == "I":
        image = Image.fromarray(np.asarray(image) // 4)  # Pillow's sums overflow near the ends of int32

    cases = []
    for size, resample, box in [((40, 9), None, None), ((7, 70), 2, (1, 2.5, 20, 60)), ((9, 9), 0, None)]:
        actual, expected = (
            pil_resize(image, size, resample, box, backend="reference"),
            image.resize(size, resample, box),
        )
        assert (actual.mode, actual.info, actual.getpalette()) == (mode, expected.info, image.getpalette())
        cases.append((actual, expected, (size, resample, box)))
    # The reference backend sums in float64, as Pillow does, but in another order.
    assert_agree(cases, FLOAT_TOLERANCE if mode == "F" else 1 if mode.startswith("I") else 0)


@pytest.mark.parametrize("mode", MISREAD)
def test_16_bit_images_are_read_in_their_own_byte_order(mode):
    image = Image.frombytes(mode, (2, 1), np.array([200, 300], MISREAD[mode]).tobytes())

    assert np.asarray(pil_resize(image, (1, 1), 2, backend="reference")).tolist() == [[250]]


@pytest.mark.current_release
@pytest.mark.parametrize("resample", [6, 7], ids=["MKS2013", "MKS2021"])
def test_magic_kernels(rng, resample):
    calls = [(before, after[::-1], None) for before, after in shapes(rng)] + [((9, 9), (4, 5), (1, 2, 5, 7))]
    images = ((Image.fromarray(noise(rng, (*before, 3))), size, box) for before, size, box in calls)
    assert_agree(
        (pil_resize(image, size, resample, box, backend="reference"), image.resize(size, resample, box), size)
        for image, size, box in images
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"resample": 9}, "resample 9"),
        ({"size": (4.0, 4)}, "size"),
        ({"size": (0, 4)}, "positive"),
        ({"box": (0, 0, 9, 4)}, "box"),
        ({"box": "all"}, "box"),
        ({"reducing_gap": 0.5}, "reducing_gap"),
        ({"image": np.zeros((8, 8))}, "Pillow image"),
    ],
)
def test_pil_resize_refuses(arguments, message):
    with pytest.raises(gcscale.GCScaleError, match=message):
        pil_resize(**{"image": Image.new("L", (8, 8)), "size": (4, 4)} | arguments)


@pytest.mark.parametrize("name", ["tall", "wide"])
def test_pil_resize_stands_in_for_the_installed_release(monkeypatch, name):
    """Recorded from Pillow 12.3.0: `Image.fromarray(src).resize(size)`."""
    recorded = np.load(Path(__file__).with_name("pillow-12.3.npz"))
    image, expected = Image.fromarray(recorded[name]), recorded[f"{name}_result"]

    def resized_as(version):
        monkeypatch.setattr("PIL.__version__", version)
        return np.asarray(pil_resize(image, expected.shape[::-1], backend="reference"))

    np.testing.assert_array_equal(resized_as("12.3.0"), expected)
    assert (resized_as("12.1.1" if name == "tall" else "13.0.0") != expected).any()


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P", "CMYK"])
def test_reducing_gap(rng, mode):
    image = Image.frombytes(mode, (200, 150), noise(rng, 200 * 150 * Image.getmodebands(mode)).tobytes())
    calls = [
        ((32, 24), 3, None, 2.0),
        ((9, 70), 1, (20.5, 3, 171.25, 140), 1.5),
        ((17, 5), 4, (50, 40, 120, 100), 1),
        ((150, 100), 2, None, 3.0),
        ((10, 10), 0, None, 2.0),
    ]

    assert_agree((pil_resize(image, *call, backend="reference"), image.resize(*call), call) for call in calls)
