"""`resize(axes=)` on arrays."""

import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import gcscale
from gcscale.axes import chain


def by_pillow(array, size, axes, resample=Image.Resampling.BILINEAR):
    """An axis at a time, as the rows of a float image. Pillow's filters are gcscale's own."""
    result = array.astype(np.float64)
    for axis, length in zip(axes, size, strict=True):
        unit = Image.fromarray(np.eye(array.shape[axis], dtype=np.float32))
        matrix = np.asarray(unit.resize((length, array.shape[axis]), resample), np.float64)
        result = np.moveaxis(np.tensordot(result, matrix, (axis, 0)), -1, axis)
    return result


def random_case(rng):
    shape = tuple(rng.integers(1, 9, rng.integers(1, 7)).tolist())
    axes = tuple(rng.permutation(len(shape))[: rng.integers(1, 4)].tolist())
    order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
    array = rng.random([shape[axis] for axis in order], np.float32).transpose(np.argsort(order))
    return array[::-1] if rng.random() < 0.2 else array, tuple(rng.integers(1, 12, len(axes)).tolist()), axes


@pytest.mark.parametrize("part_bytes", [chain.PART_BYTES, 2000])
def test_any_axes_rank_and_strides(rng, monkeypatch, part_bytes):
    monkeypatch.setattr(chain, "PART_BYTES", part_bytes)
    for _ in range(60):
        array, size, axes = random_case(rng)
        expected = by_pillow(array, size, axes, Image.Resampling.BICUBIC)
        out = np.empty(expected.shape, np.float32, "F") if rng.random() < 0.3 else None

        actual = gcscale.resize(array, size, axes=axes, filter="bicubic", out=out, backend="reference")

        assert out is None or actual is out
        np.testing.assert_allclose(actual, expected, atol=1e-6, err_msg=str((array.strides, size, axes)))


@pytest.mark.parametrize("dtype", ["uint8", "float16", ">f4"])
@pytest.mark.parametrize("size", [(23, 9, 40), (5, 30, 31)], ids=["plane-first", "depth-first"])
def test_a_volume_is_rounded_once(rng, backend, dtype, size):
    volume = rng.integers(0, 256, (12, 17, 19)).astype(dtype)

    actual = gcscale.resize(volume, size, axes=(0, 1, 2), backend=backend)

    assert actual.dtype == np.dtype(dtype).newbyteorder("=")
    half_a_step = {"float16": 1 / 16, ">f4": 0}.get(dtype, 0.5)
    # Bytes may be summed with 14-bit weights.
    np.testing.assert_allclose(actual, by_pillow(volume, size, (0, 1, 2)), atol=half_a_step + 0.03)


def test_planes_of_over_a_million_pixels(rng, backend):
    volume = rng.random((2, 1031, 1021), np.float32)

    actual = gcscale.resize(volume, (3, 1031, 1021), axes=(0, 1, 2), backend=backend)

    np.testing.assert_allclose(actual, [volume[0], volume.mean(0), volume[1]], atol=1e-6)


@pytest.mark.parametrize("order", "CF")
def test_a_memory_map_takes_bounded_memory(tmp_path, monkeypatch, order):
    """In a file's own byte order, as NIfTI and FITS volumes can be, so that it cannot be read in place."""
    monkeypatch.setattr(chain, "PART_BYTES", 1 << 19)
    volume = np.memmap(tmp_path / "in", ">f4", "w+", shape=(128, 128, 128), order=order)
    ramp = np.arange(128.0)
    volume[:] = ramp[:, None, None] + 2 * ramp[:, None] + 3 * ramp
    out = np.memmap(tmp_path / "out", "f4", "w+", shape=(64, 64, 64))

    tracemalloc.start()
    gcscale.resize(volume, out.shape, axes=(0, 1, 2), filter="area", out=out, backend="reference")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < volume.nbytes / 3
    means = np.arange(0.5, 128, 2)
    np.testing.assert_array_equal(out, means[:, None, None] + 2 * means[:, None] + 3 * means)


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_unsigned_labels_keep_their_bits(rng, backend, dtype):
    labels = rng.integers(0, np.iinfo(dtype).max, (4, 6, 8), dtype)

    volume = gcscale.resize(labels, (2, 3, 4), axes=(0, 1, 2), filter="nearest", backend=backend)
    image = gcscale.resize(labels[0], (3, 4), filter="nearest", backend=backend)

    assert volume.dtype == image.dtype == dtype
    np.testing.assert_array_equal(volume, labels[1::2, 1::2, 1::2])
    np.testing.assert_array_equal(image, labels[0, 1::2, 1::2])


def test_one_or_two_axes_give_a_librarys_own_bytes(rng):
    pixels = rng.integers(0, 256, (21, 3, 30), np.uint8)
    images = [Image.fromarray(pixels[:, plane]) for plane in range(3)]
    options = {"like": "pillow", "filter": "lanczos", "backend": "reference"}

    for size, axes, pillow_size in [((8, 41), (0, 2), (41, 8)), (13, 0, (30, 13)), (13, -1, (13, 21))]:
        expected = np.stack([image.resize(pillow_size, Image.Resampling.LANCZOS) for image in images], 1)
        np.testing.assert_array_equal(gcscale.resize(pixels, size, axes=axes, **options), expected)


def test_a_border_value_for_each_channel_of_a_volume():
    options = {"sampling": "top_left", "border": "constant", "border_value": (0, 9), "backend": "reference"}

    actual = gcscale.resize(np.ones((2, 1, 1, 1)), scale=2, axes=(1, 2, 3), **options)

    inside = np.einsum("i,j,k->ijk", *[[1, 0.5]] * 3)
    np.testing.assert_allclose(actual, [inside, inside + 9 * (1 - inside)])


def test_other_kinds_and_an_empty_batch():
    line = gcscale.resize(jnp.array([0, 100], jnp.bfloat16), 4, axes=0, backend="reference")

    assert isinstance(line, jnp.ndarray)
    assert line.tolist() == [0, 25, 75, 100]
    assert gcscale.resize(np.zeros((0, 4, 4, 4)), scale=2, axes=(1, 2, 3)).shape == (0, 8, 8, 8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"axes": (0, 1, 2, 3)}, "one to three"),
        ({"axes": (0, 1, -4)}, "distinct"),
        ({"axes": (0, 1, 4)}, "from -4 to 3"),
        ({"layout": "NCHW"}, "only one"),
        ({"size": (2, 2)}, "each of 3 axes"),
        ({"size": (2, 2, 2.0)}, "integers"),
        ({"size": (0, 2, 2)}, "positive"),
        ({"size": (2, 2, 1_000_001)}, "limit"),
        ({"size": (9000, 9000, 9000)}, "limit"),
        ({"size": None, "scale": (2, 2)}, "scale"),
        ({"box": (0, 0, 2, 2)}, "box has two axes"),
        ({"alpha": True}, "alpha"),
        ({"backend": "gles"}, "float64"),
        ({"out": np.zeros((2, 2, 2, 3))}, "shape"),
        ({"out": np.zeros((2, 2, 2, 4), "f4")}, "dtype"),
        ({"src": Image.new("L", (4, 4))}, "array or a tensor"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(gcscale.GCScaleError, match=message):
        gcscale.resize(**{"src": np.zeros((4, 4, 4, 4)), "size": (2, 2, 2), "axes": (0, 1, 2)} | arguments)


def test_out_may_not_overlap_the_source():
    volume = np.zeros((4, 4, 4))
    with pytest.raises(gcscale.ArgumentError, match="overlaps"):
        gcscale.resize(volume, (2, 2, 2), axes=(0, 1, 2), out=volume[:2, :2, :2])
