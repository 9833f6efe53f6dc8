"""Arrays as they come: any strides, alignment and byte order, in and out."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gcscale
from gcscale.runtime import bands
from tests import oracle

SIZE = (9, 14)


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def spaced(array):
    copy = np.zeros([2 * side + 1 for side in array.shape], array.dtype)[(slice(1, None, 2),) * array.ndim]
    copy[...] = array
    return copy


def record_field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


WRITABLE = {
    "flipped": lambda array: np.flip(np.flip(array).copy()),
    "channels reversed": lambda array: array[..., ::-1].copy()[..., ::-1],
    "transposed": np.asfortranarray,
    "planar": lambda array: np.moveaxis(np.moveaxis(array, -1, 1).copy(), 1, -1),
    "spaced": spaced,
    "unaligned": unaligned,
    "record field": record_field,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
}
READABLE = {
    **WRITABLE,
    "read-only": lambda array: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape),
    "broadcast rows": lambda array: np.broadcast_to(array[:1, :1], array.shape),
    "broadcast pixels": lambda array: np.broadcast_to(array[:, :, :1, :1], array.shape),
}


@pytest.fixture(params=["uint8", "float32"])
def batch(request, rng):
    return oracle.noise(rng, (2, 17, 11, 3), request.param)


@pytest.mark.parametrize("form", READABLE)
def test_any_source_equals_a_clean_copy(backend, batch, form):
    odd = READABLE[form](batch)
    expected = gcscale.resize(np.array(odd, batch.dtype, order="C"), SIZE, backend=backend)

    np.testing.assert_array_equal(gcscale.resize(odd, SIZE, backend=backend), expected, strict=True)


@pytest.mark.parametrize("form", WRITABLE)
def test_any_out_is_filled_and_returned(backend, batch, form):
    expected = gcscale.resize(batch, SIZE, backend=backend)
    out = WRITABLE[form](np.zeros_like(expected))

    assert gcscale.resize(batch, SIZE, out=out, backend=backend) is out
    np.testing.assert_array_equal(out, expected)


def test_out_may_interleave_with_the_source_and_nothing_else_is_written(backend, rng):
    canvas = oracle.noise(rng, (20, 40, 3), "uint8")
    expected = canvas.copy()
    expected[3:12, 21:35] = gcscale.resize(canvas[:, :20].copy(), SIZE, backend=backend)

    gcscale.resize(canvas[:, :20], SIZE, out=canvas[3:12, 21:35], backend=backend)

    np.testing.assert_array_equal(canvas, expected)


def test_channels_last_memory_stays_so_under_a_channels_first_view(backend, batch):
    view = batch.transpose(0, 3, 1, 2)
    expected = gcscale.resize(batch, SIZE, backend=backend).transpose(0, 3, 1, 2)
    out = np.empty(expected.shape, batch.dtype)

    actual = gcscale.resize(view, SIZE, layout="NCHW", backend=backend)
    gcscale.resize(view, SIZE, layout="NCHW", out=out, backend=backend)
    planar = gcscale.resize(view.copy(), SIZE, layout="NCHW", backend=backend)

    assert actual.strides == expected.strides
    assert planar.flags.c_contiguous
    for result in (actual, out, planar):
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("layout", "shape"), [("NHWC", (0, 5, 6, 3)), ("NCHW", (0, 3, 5, 6))])
def test_an_empty_batch_gives_an_empty_batch(backend, layout, shape):
    actual = gcscale.resize(np.empty(shape, np.int16), SIZE, layout=layout, backend=backend)

    assert (actual.shape, actual.dtype) == ((0, *SIZE, 3) if layout == "NHWC" else (0, 3, *SIZE), np.int16)


def test_a_memory_map_works_in_and_out(backend, batch, tmp_path):
    np.save(tmp_path / "in.npy", batch)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", batch.dtype, (2, *SIZE, 3))

    assert gcscale.resize(np.load(tmp_path / "in.npy", mmap_mode="r"), SIZE, out=out, backend=backend) is out

    out.flush()
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), gcscale.resize(batch, SIZE, backend=backend))


@pytest.mark.parametrize("band_bytes", [1, 1500, 8000])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_swapped_arrays_in_bands_match_the_oracle(backend, rng, monkeypatch, band_bytes, layout):
    monkeypatch.setattr(bands, "BAND_BYTES", band_bytes)
    order = (0, 1, 2, 3) if layout == "NHWC" else (0, 3, 1, 2)
    batch = oracle.noise(rng, (5, 17, 11, 3), "float32")
    swapped = batch.transpose(order).astype(">f4", order="C")

    actual = gcscale.resize(swapped, SIZE, layout=layout, border="constant", border_value=1, backend=backend)

    oracle.assert_close(
        actual, oracle.resize(batch, SIZE, border="constant", border_value=1).transpose(order)
    )


def test_a_big_endian_memory_map_is_never_loaded_whole(monkeypatch, tmp_path):
    monkeypatch.setattr(bands, "BAND_BYTES", 1 << 18)
    scan = np.memmap(tmp_path / "scan.raw", ">u2", "w+", shape=(4000, 1000))
    scan[...] = np.arange(4000)[:, None] // 40

    tracemalloc.start()
    actual = gcscale.resize(scan, (100, 25), filter="area", backend="reference")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak_bytes < scan.nbytes / 2
    np.testing.assert_array_equal(actual, np.broadcast_to(np.arange(100)[:, None], (100, 25)))


def test_results_do_not_share_memory(backend, batch):
    first, second = (gcscale.resize(batch, batch.shape[1:3], backend=backend) for _ in range(2))

    assert not np.shares_memory(first, second) and not np.shares_memory(first, batch)
    np.testing.assert_array_equal(first, batch)


def test_many_threads_each_get_their_own_result(backend, rng):
    images = [oracle.noise(rng, (17 + index % 3, 11, 3), "uint8") for index in range(48)]

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda image: gcscale.resize(image, SIZE, backend=backend), images))

    for image, result in zip(images, results, strict=True):
        np.testing.assert_array_equal(result, gcscale.resize(image, SIZE, backend=backend))


def test_a_letterbox_of_a_swapped_frame_has_bands_that_are_all_padding(monkeypatch, rng):
    monkeypatch.setattr(bands, "BAND_BYTES", 300)
    frame = rng.integers(0, 65536, (6, 30, 3), np.uint16)
    pre = gcscale.Preprocess((20, 20), fit="letterbox", pad_value=7, rescale=1, backend="reference")

    np.testing.assert_allclose(pre(frame.astype(">u2"))[0], pre(frame)[0], rtol=1e-6)
