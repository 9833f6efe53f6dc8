"""Pillow images in, Pillow images out."""

import io

import numpy as np
import pytest
from PIL import Image

import gcscale
from gcscale.operands import pillow
from tests import oracle

EIGHT_BIT = ("L", "RGB", "RGBX", "RGBa", "La", "CMYK", "YCbCr", "HSV", "LAB")
MODES = (*EIGHT_BIT, "RGBA", "LA", "P", "PA", "1", "I", "F", "I;16", "I;16L", "I;16B")


def noise_image(rng, mode, size=(23, 17)):
    if mode == "F":
        return Image.fromarray(oracle.noise(rng, size[::-1], "float32"))
    return Image.frombytes(mode, size, rng.bytes(4 * size[0] * size[1]))


def bands_of(image):
    """As unsigned numbers; NumPy is given LAB's a and b as signed bytes."""
    return np.stack([np.asarray(band) for band in image.split()], axis=-1)


@pytest.mark.parametrize("like", [None, "torch"])
@pytest.mark.parametrize("mode", MODES)
def test_nearest_moves_the_pixels_of_every_mode(rng, mode, like):
    image = noise_image(rng, mode)

    actual = gcscale.resize(image, scale=2, filter="nearest", like=like, backend="reference")

    assert actual.mode == mode
    np.testing.assert_array_equal(np.asarray(actual), np.asarray(image).repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("mode", EIGHT_BIT)
def test_eight_bit_modes_are_within_a_level_of_pillow(backend, rng, mode):
    image = noise_image(rng, mode)

    actual = gcscale.resize(image, (9, 31), backend=backend)

    # Pillow rounds after each pass, and we round once.
    expected = image.resize((31, 9), Image.BILINEAR)
    np.testing.assert_allclose(bands_of(actual).astype(int), bands_of(expected), atol=1, rtol=0)


@pytest.mark.parametrize("mode", ["F", "I", "I;16", "I;16B"])
def test_deep_modes_match_the_oracle(rng, mode):
    image = noise_image(rng, mode)

    actual = gcscale.resize(image, (9, 31), filter="bicubic", backend="reference")

    exact = oracle.resize(np.asarray(image)[..., None], (9, 31), filter="bicubic")
    assert actual.mode == mode
    oracle.assert_close(np.asarray(actual), exact[..., 0])


@pytest.mark.parametrize("backend", ["cpu", "reference"], indirect=True)
def test_mode_i_rounds_halves_as_pillow_does(backend, rng):
    image = Image.fromarray(rng.integers(-256, 256, (50, 120), np.int32))

    actual = gcscale.resize(image, (50, 20), like="pillow", filter="box", backend=backend)

    np.testing.assert_array_equal(np.asarray(actual), np.asarray(image.resize((20, 50), Image.BOX)))


@pytest.mark.parametrize("options", [{}, {"border": "constant", "border_value": 40}], ids=str)
@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_alpha_is_premultiplied(backend, rng, mode, options):
    image = noise_image(rng, mode)

    actual = gcscale.resize(image, (9, 31), backend=backend, **options)

    exact = oracle.resize(np.asarray(image), (9, 31), alpha=True, **options)
    oracle.assert_close(np.asarray(actual), exact)
    oracle.assert_close(np.asarray(actual.convert("RGBA"))[..., 2], exact[..., -2])


def test_a_border_colour_has_one_value_a_band(rng):
    image, options = noise_image(rng, "RGB"), {"border": "constant", "border_value": (255, 0, 90)}

    actual = gcscale.resize(image, (40, 50), backend="reference", **options)

    oracle.assert_close(np.asarray(actual), oracle.resize(np.asarray(image), (40, 50), **options))


@pytest.mark.parametrize("palette_mode", ["RGB", "RGBA"])
def test_a_palette_image_is_picked_from_and_keeps_its_colours(rng, palette_mode):
    image = noise_image(rng, "P")
    image.putpalette(rng.bytes(256 * len(palette_mode)), palette_mode)

    actual = gcscale.resize(image, (51, 69), filter="lanczos", backend="reference")

    assert actual.convert("RGBA").tobytes() == image.resize((69, 51), Image.LANCZOS).convert("RGBA").tobytes()


@pytest.mark.parametrize("mode", ["P", "RGB", "1"])
def test_an_unloaded_file_keeps_its_profile_and_transparency(rng, mode):
    file, saved = io.BytesIO(), io.BytesIO()
    extra = {"transparency": 3} if mode == "P" else {}
    noise_image(rng, "RGB").convert(mode).save(file, "PNG", icc_profile=b"a profile", **extra)

    gcscale.resize(Image.open(file), (51, 69), filter="nearest", backend="reference").save(saved, "PNG")

    actual, expected = Image.open(saved), Image.open(file).resize((69, 51), Image.NEAREST)
    assert actual.info["icc_profile"] == b"a profile"
    assert actual.convert("RGBA").tobytes() == expected.convert("RGBA").tobytes()


def test_the_result_is_an_ordinary_writable_image(rng):
    image = noise_image(rng, "RGB")
    actual = gcscale.resize(image, (4, 4), backend="reference")

    actual.load()[1, 2] = (1, 2, 3)
    actual.info["note"] = "mine"

    assert (actual.getpixel((1, 2)), image.info) == ((1, 2, 3), {})


def test_pixels_are_read_wherever_pillow_keeps_them(rng):
    array = oracle.noise(rng, (300, 200, 4), "uint8")
    mapped = Image.frombuffer("RGBA", (100, 300), array, "raw", "RGBA", 800, -1)
    np.testing.assert_array_equal(pillow.to_array(mapped), array[::-1, :100])

    large = Image.fromarray(array[..., :3]).resize((2400, 2100), Image.NEAREST)  # more than one block
    np.testing.assert_array_equal(pillow.to_array(large), np.asarray(large))


def test_pixels_outlive_their_image(rng):
    image = noise_image(rng, "RGB", (300, 300))
    expected, pixels = np.asarray(image), pillow.to_array(image)

    image.close()
    del image
    noise_image(rng, "RGB", (300, 300))

    np.testing.assert_array_equal(pixels, expected)


@pytest.mark.parametrize(
    ("size", "options", "words"),
    [
        ((4, 4), {"alpha": True}, "mode RGB"),
        ((4, 4), {"layout": "CHW"}, "drop layout"),
        ((4, 4), {"out": np.zeros((2, 2, 3), np.uint8)}, "Pillow image"),
        ((0, 4), {}, "must be positive"),
    ],
)
def test_what_an_image_cannot_do_is_refused(size, options, words):
    with pytest.raises(gcscale.GCScaleError, match=words):
        gcscale.resize(Image.new("RGB", size), (2, 2), backend="reference", **options)


def test_a_library_that_cannot_premultiply_is_refused_an_image_with_alpha():
    with pytest.raises(gcscale.GCScaleError, match=r"mode RGBA; pass np\.asarray"):
        gcscale.resize(Image.new("RGBA", (4, 4)), (2, 2), like="opencv")


@pytest.mark.current_release
@pytest.mark.parametrize(("size", "box"), [((31, 9), None), ((29, 3), (1.5, 2, 20, 16.25))])
def test_mode_i_like_pillow_is_rounded_after_each_pass(rng, size, box):
    image = Image.fromarray(rng.integers(-(2**20), 2**20, (17, 23), np.int32))

    actual = gcscale.resize(image, size[::-1], filter="lanczos", box=box, like="pillow", backend="reference")

    np.testing.assert_array_equal(actual, image.resize(size, Image.LANCZOS, box))
