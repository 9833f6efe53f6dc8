"""Frames of clips that are encoded and decoded here."""

import io
from functools import cache

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale import ArgumentError, ArgumentTypeError, Preprocess
from tests.video.frames import LEVELS, PIXELS, to_rgb

# A codec, FFmpeg's format and ours, the size, and the matrix and range that the stream declares.
CLIPS = {
    "h264": ("libx264", "yuv420p", "i420", (46, 70), "bt709", False),
    "h264-full": ("libx264", "yuv420p", "i420", (46, 70), "bt601", True),
    "h264-odd-444": ("libx264", "yuv444p", "i444", (45, 71), "bt709", False),
    "hevc-10": ("libx265", "yuv420p10le", "i010", (66, 74), "bt2020", False),
    "vp9-odd": ("libvpx-vp9", "yuv420p", "i420", (45, 71), "bt709", True),
}
COLORSPACES = {"bt601": 6, "bt709": 1, "bt2020": 9}


def picture(height, width):
    """Smooth, so that it hardly matters how chroma is enlarged; and far from gray, so the matrix does."""
    rows, columns = np.mgrid[:height, :width]
    return np.dstack([220 - rows, 40 + columns, 60 + (rows + columns) // 2]).astype(np.uint8)


@cache
def decode(clip, transfer=1):
    codec, pixel_format, _, (height, width), matrix, full_range = CLIPS[clip]
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as container:
        options = {"crf": "4", "threads": "1"}
        if codec == "libx265":
            options["x265-params"] = "log-level=none:pools=none"
        stream = container.add_stream(
            codec, options=options, width=width, height=height, pix_fmt=pixel_format
        )
        context = stream.codec_context
        context.colorspace, context.color_range, context.color_trc = (
            COLORSPACES[matrix],
            1 + full_range,
            transfer,
        )
        frame = av.VideoFrame.from_ndarray(picture(height, width), "rgb24")
        frame = frame.reformat(
            format=pixel_format, dst_colorspace=COLORSPACES[matrix], dst_color_range=1 + full_range
        )
        container.mux([*stream.encode(frame), *stream.encode()])
    with av.open(io.BytesIO(file.getvalue())) as container:
        return next(container.decode(video=0))


def samples(frame):
    dtype = np.uint16 if "10" in frame.format.name else np.uint8
    return [np.frombuffer(each, dtype).reshape(each.height, -1)[:, : each.width] for each in frame.planes]


@pytest.mark.parametrize("clip", CLIPS)
def test_a_frame_is_read_as_it_declares_itself(backend, clip):
    frame, (_, _, name, size, matrix, full_range) = decode(clip), CLIPS[clip]
    assert frame.planes[0].line_size > samples(frame)[0][0].nbytes

    (image,), (placement,) = Preprocess(size, backend=backend, **LEVELS)(frame)

    assert placement.frame_size == size
    assert_allclose(image, to_rgb(name, *samples(frame), matrix, full_range), rtol=0, atol=0.505)
    # The codec's loss. Another matrix or range would be off by ten levels or more.
    assert np.abs(image - picture(*size)).mean() < 2


def test_the_settings_serve_a_frame_that_declares_nothing():
    frame = av.VideoFrame.from_ndarray(
        np.random.default_rng(0).integers(16, 256, (12, 10), np.uint8), "yuv420p"
    )

    (image,), _ = Preprocess((8, 10), matrix="bt709", full_range=True, backend="reference", **LEVELS)(frame)

    assert_allclose(image, to_rgb("i420", *samples(frame), "bt709", True), rtol=0, atol=0.505)


@pytest.mark.parametrize(
    "name",
    ["nv12", "nv21", "yuyv422", "uyvy422", "p010le", "yuv422p10le", "yuvj422p", "yuva420p", "bgr24", "rgba"],
)
def test_ffmpegs_formats(name):
    frame = av.VideoFrame.from_ndarray(picture(21, 35), "rgb24").reformat(format=name)

    (image,), _ = Preprocess((21, 35), backend="reference", **LEVELS)(frame)

    assert_allclose(image, picture(21, 35), rtol=0, atol=4)  # 8-bit YUV, and its subsampling


@pytest.mark.parametrize("name", ["yuv420p", "nv12", "yuv422p10le", "bgr24"])
def test_rows_that_run_upwards(name):
    frame, graph = decode("h264").reformat(format=name), av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(template=frame), graph.add("vflip"), graph.add("buffersink")
    ).configure()
    graph.push(frame)
    flipped, pre = graph.pull(), Preprocess((46, 70), backend="reference", **PIXELS)

    assert flipped.planes[0].line_size < 0
    assert_array_equal(pre(flipped)[0], pre(frame)[0][:, ::-1])


def test_a_list_and_a_stream_of_frames(backend):
    frames, pre = [decode("h264")] * 2, Preprocess((16, 16), like="pillow", backend=backend, **PIXELS)
    expected = pre(frames[0])[0]

    assert_array_equal(pre(frames)[0], np.concatenate([expected] * 2))
    assert_array_equal([tensor for tensor, _ in pre.stream(frames)], [expected] * 2)


def test_resize_gives_planes_that_keep_what_the_frame_declared():
    small = gcscale.resize(decode("hevc-10"), (33, 37), backend="reference")

    assert (small.matrix, small.full_range, small.u.shape, small.y.dtype) == (
        "bt2020",
        False,
        (17, 19),
        np.uint16,
    )
    image = Preprocess((33, 37), backend="reference", **LEVELS)(small)[0][0]
    assert np.abs(image - picture(66, 74)[::2, ::2]).mean() < 2


@pytest.mark.parametrize(("transfer", "name"), [(16, "PQ"), (18, "HLG")])
def test_hdr_is_refused_by_name(transfer, name):
    with pytest.raises(ArgumentError, match=name):
        Preprocess((8, 8))(decode("hevc-10", transfer))


def test_other_formats_and_matrices_are_refused_by_name():
    with pytest.raises(ArgumentTypeError, match=r"yuv410p.*reformat"):
        Preprocess((8, 8))(av.VideoFrame(8, 8, "yuv410p"))
    frame = av.VideoFrame(8, 8, "yuv420p")
    frame.colorspace = 8
    with pytest.raises(ArgumentError, match="YCgCo"):
        Preprocess((8, 8))(frame)


def clear_frame(name):
    """(10, 20, 30) as RGB, with 0 in any fourth byte."""
    frame = av.VideoFrame.from_ndarray(np.full((8, 16, 3), (10, 20, 30), np.uint8)).reformat(format=name)
    if name in ("rgba", "bgra", "rgb0"):
        np.frombuffer(frame.planes[0], np.uint8)[3::4] = 0
    return frame


@pytest.mark.parametrize("source", ["rgb", "rgba"])
@pytest.mark.parametrize("name", ["rgba", "bgra", "rgb0", "rgb24", "yuv444p"])
def test_only_a_frame_with_alpha_is_laid_over_the_background(source, name):
    pre = Preprocess((2, 2), source=source, background=(200, 0, 100), backend="reference", **PIXELS)

    tensor, _ = pre(clear_frame(name))

    assert_allclose(tensor[0, 0, 0], (200, 0, 100) if name in ("rgba", "bgra") else (10, 20, 30), atol=1)


def test_frames_with_and_without_alpha_do_not_share_a_background():
    with pytest.raises(ArgumentTypeError, match="only some"):
        Preprocess((2, 2), background=255)([clear_frame("rgba"), clear_frame("rgb0")])
