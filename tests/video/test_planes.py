"""What `Planes` accepts and refuses, and `resize` from planes to planes."""

import pickle

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale import ArgumentError, ArgumentTypeError, Planes, Preprocess
from tests.video.frames import FORMATS, PIXELS, noise_yuv, padded_buffer, stacked


def zeros(*shape, dtype=np.uint8):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Planes(zeros(7, 9), zeros(3, 4), zeros(3, 4)), ArgumentError, r"\(4, 5\) for 4:2:0"),
        (lambda: Planes(zeros(8, 8), zeros(4, 4), zeros(8, 4)), ArgumentError, "does not match"),
        (lambda: Planes(zeros(8, 8), zeros(4, 8)), ArgumentError, r"uv must be \(4, 4, 2\)"),
        (lambda: Planes(zeros(0, 8), zeros(0, 4, 2)), ArgumentError, "sides must be"),
        (lambda: Planes(zeros(8, 8), zeros(4, 4, 2, dtype="u2")), ArgumentTypeError, "all be uint8"),
        (lambda: Planes(zeros(8, 8), zeros(4, 4, 2), format="p010"), ArgumentTypeError, "p010 is uint16"),
        (lambda: Planes(zeros(8, 8), zeros(4, 4, 2), format="nv16"), ArgumentError, r"\(8, 4\)"),
        (lambda: Planes(zeros(8, 8), zeros(4, 4, 2), matrix="709"), ArgumentError, "unknown matrix"),
        (
            lambda: Planes(zeros(8, 8), gcscale.to_device(zeros(4, 4, 2))),
            ArgumentTypeError,
            "different places",
        ),
        (lambda: Planes.from_buffer(bytes(95), "i420", (8, 8)), ArgumentError, "too short: plane 2"),
        (lambda: Planes.from_buffer(bytes(96), "nv12", (8, 8), (9, 9)), ArgumentError, "too short: plane 1"),
        (lambda: Planes.from_buffer(bytes(96), "nv12", (8, 8), None, (-1, 0)), ArgumentError, "too short"),
        (lambda: Planes.from_buffer(bytes(999), "nv12", (8, 8), (8, 4)), ArgumentError, "rows of 8 bytes"),
        (lambda: Planes.from_buffer(bytes(999), "nv12", (8, 8), (8, 8, 8)), ArgumentError, "has 2 planes"),
        (lambda: Planes.from_buffer(bytes(999), "p010", (8, 8), (17, 16)), ArgumentError, "must be even"),
        (lambda: Planes.from_buffer(bytes(999), "nv12", (8, 8), (2**62, 8)), ArgumentError, "too short"),
        (lambda: Planes.from_buffer(bytes(999), "nv12", (8.0, 8)), ArgumentTypeError, "integers"),
        (lambda: Planes.from_buffer(bytes(999), "NV12", (8, 8)), ArgumentError, "unknown format"),
        (lambda: Planes.from_buffer(zeros(12, 16)[:, :8], "nv12", (8, 8)), ArgumentError, "not contiguous"),
        (lambda: Planes.from_buffer("frame.yuv", "nv12", (8, 8)), ArgumentTypeError, "cannot be read"),
    ],
)
def test_a_bad_frame_is_refused_before_it_is_read(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize("name", ["yv12", "nv21", "uyvy", "i210"])
def test_planes_unpack_as_views_of_the_buffer(rng, name):
    yuv = noise_yuv(rng, name, 5, 7)
    content, strides, offsets = padded_buffer(rng, name, *yuv)
    planes = Planes.from_buffer(buffer := bytearray(content), name, (5, 7), strides, offsets)

    for views in (planes, pickle.loads(pickle.dumps(planes))):
        for view, expected in zip(views, yuv, strict=True):
            assert_array_equal(view, expected)
    assert all(np.shares_memory(view, np.frombuffer(buffer, np.uint8)) for view in planes)


def test_rows_may_run_upwards(rng):
    y, u, v = noise_yuv(rng, "i420", 4, 6)
    planes = Planes.from_buffer(stacked("i420", y, u, v), "i420", (4, 6), (-6, -3, -3), (18, 27, 33))

    assert_array_equal(np.concatenate(list(planes), None), np.concatenate([y[::-1], u[::-1], v[::-1]], None))


def test_the_source_says_what_shapes_cannot(rng):
    y, u, v = noise_yuv(rng, "i010", 6, 10)
    options = {"size": (6, 10), "backend": "reference", **PIXELS}
    expected = Preprocess(**options)(Planes(y, u, v))[0]

    assert_array_equal(Preprocess(**options)(Planes(y << 6, np.dstack([u, v]) << 6))[0], expected)
    assert_array_equal(Preprocess(source="p010", **options)(Planes(y << 6, u << 6, v << 6))[0], expected)
    assert_array_equal(Preprocess(source="i010", **options)(Planes(y, np.dstack([u, v])))[0], expected)
    y, u, v = noise_yuv(rng, "nv21", 6, 10)
    expected = cv2.cvtColor(stacked("nv21", y, u, v), cv2.COLOR_YUV2RGB_NV21)
    assert_array_equal(Preprocess(source="nv21", **options)(Planes(y, np.dstack([v, u])))[0][0], expected)
    assert_array_equal(Preprocess(source="nv21", **options)(Planes(y, u, v))[0][0], expected)


def test_uint16_of_an_unusual_depth_must_be_named(rng):
    y, u, v = noise_yuv(rng, "i012", 30, 40)
    for planes in (Planes(y, u, v), Planes(y >> 2, np.dstack([u, v]) >> 2)):
        with pytest.raises(ArgumentError, match="format="):
            Preprocess((4, 4))(planes)
        with pytest.raises(ArgumentError, match="format="):
            gcscale.resize(planes, (4, 4))


def test_a_repeated_call_still_checks_out():
    pre, memory = Preprocess((4, 4), backend="cpu", **PIXELS), zeros(96)
    planes = Planes.from_buffer(memory, "nv12", (8, 8))
    pre(planes, out=zeros(1, 4, 4, 3))
    read_only = np.frombuffer(bytes(48), np.uint8)

    for out, message in [(memory[48:], "overlaps"), (read_only, "read-only")]:
        with pytest.raises(ArgumentError, match=message):
            pre(planes, out=out.reshape(1, 4, 4, 3))


def test_frames_of_a_list_must_be_of_one_kind(rng):
    yuv = noise_yuv(rng, "i420", 4, 6)
    with pytest.raises(ArgumentTypeError, match="frames 0 and 1 differ"):
        Preprocess((4, 4))([Planes(*yuv), Planes(*yuv, matrix="bt709")])


@pytest.mark.parametrize("size", [(20, 28), (97, 131)], ids=str)
@pytest.mark.parametrize(
    ("siting", "down", "across"), [("left", 1, 0.5), ("center", 1, 1), ("top_left", 0.5, 0.5)]
)
def test_chroma_keeps_its_siting(siting, down, across, size):
    """U and V are ramps that hold their own positions in the picture, and linear filters keep ramps."""
    rows, columns = np.mgrid[:21, :30]  # of the chroma of 41 by 59
    u, v = (64 * (2 * index + site) for index, site in ((columns, across), (rows, down)))
    planes = Planes(zeros(41, 59, dtype="u2"), u.astype("u2"), v.astype("u2"), format="i012", siting=siting)

    _, u, v = gcscale.resize(planes, size, antialias=False, backend="reference")

    rows, columns = np.mgrid[: (size[0] + 1) // 2, : (size[1] + 1) // 2]
    inner = np.s_[2:-2, 2:-2]
    assert_allclose(u[inner], (64 * (2 * columns + across) * 59 / size[1])[inner], rtol=0, atol=0.501)
    assert_allclose(v[inner], (64 * (2 * rows + down) * 41 / size[0])[inner], rtol=0, atol=0.501)


@pytest.mark.parametrize("name", ["i010", "p010"])
def test_overshoot_is_clamped_to_the_bit_depth(place, name):
    zeros_below, edge = FORMATS[name][4], np.repeat(np.uint16([[64, 940]] * 8), 8, axis=1)
    chroma = edge[::2, ::2] << zeros_below
    stored = (np.dstack([chroma] * 2),) if name == "p010" else (chroma, chroma)
    planes = Planes(*map(place.put, (edge << zeros_below, *stored)))
    unclamped = gcscale.resize(edge.astype(np.float64), (20, 50), filter="lanczos", backend="reference")

    y, u, v = map(place.get, gcscale.resize(planes, (20, 50), filter="lanczos", backend=place.backend))

    assert unclamped.max() > 1030
    assert_allclose(y / 2**zeros_below, unclamped.clip(0, 1023), rtol=0, atol=0.501)
    assert y.max() == u.max() == v.max() == 1023 << zeros_below
    assert not any((each % 2**zeros_below).any() for each in (y, u, v))


@pytest.mark.parametrize("name", ["nv21", "i422", "uyvy"])
def test_like_resizes_each_plane_as_that_library_does(place, rng, name):
    yuv = noise_yuv(rng, name, 37, 51)
    content, strides, offsets = padded_buffer(rng, name, *yuv)
    planes = Planes.from_buffer(place.put(np.frombuffer(content, np.uint8)), name, (37, 51), strides, offsets)

    result = gcscale.resize(planes, (21, 33), like="opencv", backend=place.backend)

    chroma = (17, 11 if name == "nv21" else 21)
    for actual, plane, size in zip(result, yuv, [(33, 21), chroma, chroma], strict=True):
        assert_array_equal(place.get(actual), cv2.resize(plane, size))


def test_a_result_keeps_its_pair_its_batch_and_what_was_declared(rng):
    y, uv = rng.integers(0, 256, (2, 10, 14), np.uint8), rng.integers(0, 256, (2, 5, 7, 2), np.uint8)

    same = gcscale.resize(Planes(y, uv, matrix="bt709", full_range=True), scale=1, filter="lanczos")
    half = gcscale.resize(Planes(y, uv), (3, 4), box=(2, 4, 10, 10), filter="area")

    assert (same.matrix, same.full_range) == ("bt709", True)
    assert_array_equal(same.y, y)
    assert_array_equal(same.uv, uv)
    assert_allclose(half.y, y[:, 4:, 2:10].reshape(2, 3, 2, 4, 2).mean((2, 4)), rtol=0, atol=0.5)
    assert half.uv.shape == (2, 2, 2, 2)


def test_out_may_be_an_encoders_buffer(backend, rng):
    planes = Planes.from_buffer(rng.bytes(900), "nv12", (20, 30))
    buffer = np.zeros(16 * 12, np.uint8)
    out = Planes.from_buffer(buffer, "nv12", (8, 11), strides=16)

    assert gcscale.resize(planes, (8, 11), out=out, backend=backend) is out

    for actual, expected in zip(out, gcscale.resize(planes, (8, 11), backend=backend), strict=True):
        assert_array_equal(actual, expected)
    assert not buffer.reshape(12, 16)[:, 12:].any()
    for wrong, message in [
        (planes, "read-only"),
        (Planes.from_buffer(buffer, "nv12", (8, 10)), "must be 8 by 11"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            gcscale.resize(planes, (8, 11), out=wrong)


def test_planes_of_out_that_share_memory_are_refused(place):
    planes = Planes(*map(place.put, (zeros(8, 8), zeros(4, 4), zeros(4, 4))))
    chroma = place.put(zeros(2, 2))

    with pytest.raises(ArgumentError, match="overlap"):
        gcscale.resize(planes, (4, 4), out=Planes(place.put(zeros(4, 4)), chroma, chroma))


def test_a_plane_of_out_whose_rows_share_memory_is_refused():
    luma = np.ndarray((4, 4), np.uint8, zeros(4), strides=(0, 1))

    with pytest.raises(ArgumentError, match="overlap"):
        gcscale.resize(Planes(zeros(8, 8), zeros(4, 4, 2)), (4, 4), out=Planes(luma, zeros(2, 2, 2)))


def test_a_buffer_of_big_endian_samples_gives_their_values(backend):
    samples = np.repeat([500, 512], [16, 8])
    pre = Preprocess((2, 2), backend=backend)
    little, big = (Planes.from_buffer(samples.astype(dtype), "i010", (4, 4)) for dtype in ("<u2", ">u2"))

    assert (gcscale.resize(big, (2, 2), backend=backend).y == 500).all()
    for _ in range(2):  # a repeated call takes another path
        assert_array_equal(pre(big)[0], pre(little)[0])


@pytest.mark.parametrize("options", [{"alpha": True}, {"layout": "HW"}, {"border": "constant"}], ids=str)
def test_options_that_planes_have_no_use_for(options):
    with pytest.raises(ArgumentError, match=next(iter(options))):
        gcscale.resize(Planes(zeros(8, 8), zeros(4, 4, 2)), (4, 4), **options)
