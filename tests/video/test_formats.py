"""Every format, in every way that a frame arrives, against OpenCV and the standards."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale import Planes, Preprocess
from gcscale.core.pixel_formats import PIXEL_FORMATS
from tests.gles.limited import FLOOR, TINY, limited
from tests.preprocess import chains
from tests.video.frames import FORMATS, LEVELS, PIXELS, noise_yuv, padded_buffer, stacked, to_rgb

# Half a level for 8-bit RGB, and half of 1/256 for deeper RGB; then the matrix's 20 fractional bits.
ROUNDED, UNROUNDED = 0.505, 0.007
# Between them, these have every kind of step, interleaving, subsampling and depth.
KINDS = ["nv21", "yv12", "uyvy", "i440", "p410", "i210"]


def decoded(name, yuv):
    """The reference's 8-bit RGB, which the first test holds to the standards."""
    planes = Planes(*(each << FORMATS[name][4] for each in yuv), format=name, matrix="bt709")
    return Preprocess(yuv[0].shape, like="pillow", backend="reference", **PIXELS)(planes)[0][0]


def test_the_tests_know_every_format():
    assert FORMATS.keys() == PIXEL_FORMATS.keys()


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_is_read_as_the_standards_say(rng, name):
    tolerance = ROUNDED if FORMATS[name][3] == 8 else UNROUNDED
    for matrix, full_range in [("bt709", False), ("bt2020", False), ("bt2020", True), ("bt601", True)]:
        options = {"matrix": matrix, "full_range": full_range, "backend": "reference", **LEVELS}
        even, odd = noise_yuv(rng, name, 6, 10), noise_yuv(rng, name, 7, 9)
        content, strides, offsets = padded_buffer(rng, name, *odd)
        frames = stacked(name, *even), Planes.from_buffer(content, name, (7, 9), strides, offsets)
        for frame, yuv in zip(frames, (even, odd), strict=True):
            (image,), _ = Preprocess(yuv[0].shape, source=name, **options)(frame)

            assert_allclose(image, to_rgb(name, *yuv, matrix, full_range), rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["nv12", "nv21", "i420", "yv12", "yuyv", "uyvy", "yvyu"])
def test_opencvs_bytes(place, rng, name):
    pre = Preprocess((31, 40), source=name, like="opencv", backend=place.backend, **PIXELS)
    frame = rng.integers(0, 256, stacked(name, *noise_yuv(rng, name, 42, 70)).shape, np.uint8)
    rgb = cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGB_{name.upper()}"))

    assert_array_equal(place.get(pre(place.put(frame))[0])[0], cv2.resize(rgb, (40, 31)))


@pytest.mark.parametrize("name", KINDS)
def test_odd_sizes_in_a_padded_buffer(place, rng, name):
    pre = Preprocess((13, 29), like="pillow", matrix="bt709", backend=place.backend, **PIXELS)
    for size in [(37, 83), (1, 1), (2, 3)] if name in ("nv21", "uyvy") else [(37, 83)]:
        yuv = noise_yuv(rng, name, *size)
        content, strides, offsets = padded_buffer(rng, name, *yuv)
        planes = Planes.from_buffer(place.put(np.frombuffer(content, np.uint8)), name, size, strides, offsets)

        assert_array_equal(place.get(pre(planes)[0])[0], chains.pillow_resize(decoded(name, yuv), (13, 29)))


@pytest.mark.parametrize("name", ["i420", "nv12"])
def test_planes_in_separate_tensors_whole_cropped_and_listed(place, rng, name):
    pre = Preprocess((12, 20), like="pillow", matrix="bt709", backend=place.backend, **PIXELS)
    frames = [noise_yuv(rng, name, *size) for size in [(45, 77), (30, 21)]]
    planes = [
        Planes(*map(place.put, (y, np.dstack([u, v])) if name == "nv12" else (y, u, v))) for y, u, v in frames
    ]
    rgb = [decoded(name, yuv) for yuv in frames]
    boxes = [(0, 0, 77, 45), (3, 5, 30, 18), (74, 42, 77, 45), (-4, 31, 21, 50)]

    def resized(images):
        return [chains.pillow_resize(each, (12, 20)) for each in images]

    assert_array_equal(place.get(pre(planes[0])[0]), resized(rgb[:1]))
    assert_array_equal(place.get(pre(planes)[0]), resized(rgb))
    assert_array_equal(place.get(pre(planes[0], boxes)[0]), resized(chains.cropped(rgb[0], b) for b in boxes))


@pytest.mark.parametrize("form", ["three", "two", "buffer"])
def test_repeated_calls_read_each_frames_own_planes(place, rng, form):
    """From about the fifth, a call only looks at addresses."""
    pre = Preprocess((12, 20), like="pillow", matrix="bt709", backend=place.backend, **PIXELS)
    out, kept = place.put(np.zeros((1, 12, 20, 3), np.uint8)), []
    for index in range(14):
        y, u, v = yuv = noise_yuv(rng, "i420", 30, 22)
        if form == "buffer":
            planes = Planes.from_buffer(place.put(stacked("yv12", *yuv).ravel()), "yv12", (30, 22))
        elif form == "two":
            planes = Planes(place.put(y), place.put(np.dstack([u, v])))
        else:  # V lies now before U, and now after it
            order = -1 if index % 2 else 1
            planes = Planes(*[place.put(each) for each in yuv[::order]][::order])
        kept.append(planes)

        tensor, _ = pre(planes, out=out if form == "two" else None)

        assert_array_equal(place.get(tensor)[0], chains.pillow_resize(decoded("i420", yuv), (12, 20)))


def test_a_batch_of_planes(place, rng):
    frames = [noise_yuv(rng, "nv12", 21, 35) for _ in range(3)]
    y, uv = np.stack([y for y, _, _ in frames]), np.stack([np.dstack(chroma) for _, *chroma in frames])
    luma = gcscale.to_device(y, "CHW") if place.name == "gctensor" else place.put(y)
    pre = Preprocess((12, 20), like="pillow", matrix="bt709", backend=place.backend, **PIXELS)
    expected = [chains.pillow_resize(decoded("nv12", yuv), (12, 20)) for yuv in frames]

    assert_array_equal(place.get(pre(Planes(luma, place.put(uv)))[0]), expected)
    assert_array_equal(place.get(pre(Planes(luma, place.put(uv)), frame_indices=[2, 0])[0]), expected[::-2])


def test_ten_bits_reach_a_float_tensor(place, rng):
    name = "p010"
    yuv = noise_yuv(rng, name, 40, 70)
    pre = Preprocess(
        (20, 31),
        fit="letterbox",
        pad_value=(1, 2, 3),
        source=name,
        matrix="bt2020",
        backend=place.backend,
        **LEVELS,
    )
    expected = chains.letterboxed(chains.unrounded_resize, to_rgb(name, *yuv, "bt2020"), (20, 31), (1, 2, 3))

    assert_allclose(place.get(pre(place.put(stacked(name, *yuv)))[0])[0], expected, rtol=0, atol=UNROUNDED)


@pytest.mark.parametrize("lay_out", [np.asfortranarray, lambda plane: plane[::-1, ::-1].copy()[::-1, ::-1]])
def test_any_strides(backend, rng, lay_out):
    yuv = noise_yuv(rng, "i420", 37, 83)
    pre = Preprocess((13, 29), like="pillow", matrix="bt709", backend=backend, **PIXELS)

    assert_array_equal(
        pre(Planes(*map(lay_out, yuv)))[0][0], chains.pillow_resize(decoded("i420", yuv), (13, 29))
    )


def test_androids_planes_which_interleave(backend, rng):
    y, u, v = noise_yuv(rng, "nv21", 37, 83)
    vu = np.dstack([v, u])
    pre = Preprocess((37, 83), matrix="bt709", backend=backend, **LEVELS)

    assert_allclose(
        pre(Planes(y, vu[..., 1], vu[..., 0]))[0][0], to_rgb("nv21", y, u, v), rtol=0, atol=ROUNDED
    )


def test_a_cameras_i420_whose_chroma_rows_are_padded_too(backend, rng):
    yuv = noise_yuv(rng, "i420", 16, 456)
    rows = [
        np.pad(plane, ((0, 0), (0, stride - plane.shape[1])))
        for plane, stride in zip(yuv, (512, 256, 256), strict=True)
    ]
    buffer = b"".join(each.tobytes() for each in rows)
    pre = Preprocess((16, 456), backend=backend, **PIXELS)
    expected = cv2.cvtColor(stacked("i420", *yuv), cv2.COLOR_YUV2RGB_I420)

    for strides in [(512, 256, 256), 512]:
        assert_array_equal(
            pre(Planes.from_buffer(buffer, "i420", (16, 456), strides=strides))[0][0], expected
        )


def test_full_size_planes_may_be_channels(rng):
    yuv = noise_yuv(rng, "i444", 6, 10)
    pre = Preprocess((6, 10), source="i444", matrix="bt709", backend="reference", **LEVELS)

    for frame in (np.stack(yuv), np.dstack(yuv), np.stack(yuv)[None]):
        assert_allclose(pre(frame)[0], [to_rgb("i444", *yuv)], rtol=0, atol=ROUNDED)


@pytest.mark.parametrize("limits", [FLOOR, TINY], ids=["floor", "tiny"])
def test_three_buffers_within_four_bindings(rng, monkeypatch, limits):
    """No two of these share a slab, and with TINY none fits a binding."""
    yuv = noise_yuv(rng, "i420", 201, 333)
    pre = Preprocess((12, 20), like="pillow", matrix="bt709", backend="gles", **PIXELS)
    rgb, box = decoded("i420", yuv), (101, 33, 300, 200)
    with limited(limits):
        monkeypatch.setattr("gcscale.gles.device.GLDevice.take", own_buffer)
        for planes in (Planes(*map(gcscale.to_device, yuv)), Planes(*yuv)):
            whole, crop = (np.asarray(pre(planes, boxes)[0])[0] for boxes in (None, [box]))

            assert_array_equal(whole, chains.pillow_resize(rgb, (12, 20)))
            assert_array_equal(crop, chains.pillow_resize(chains.cropped(rgb, box), (12, 20)))


def own_buffer(device, size_bytes):
    with device:
        return device.memory.take(size_bytes)
