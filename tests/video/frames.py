"""YUV frames as the standards define them and as producers lay them out. Nothing here imports gcscale."""

import numpy as np

PIXELS = {"rescale": 1, "dtype": "uint8", "layout": "NHWC"}
LEVELS = {"rescale": 1, "layout": "NHWC"}
# The samples of each stored plane; how many pixels down and across share chroma; bits; and the zeros below.
FORMATS = {
    "nv12": ("y uv", 2, 2, 8, 0),
    "nv21": ("y vu", 2, 2, 8, 0),
    "i420": ("y u v", 2, 2, 8, 0),
    "yv12": ("y v u", 2, 2, 8, 0),
    "nv16": ("y uv", 1, 2, 8, 0),
    "i422": ("y u v", 1, 2, 8, 0),
    "yuyv": ("yuyv", 1, 2, 8, 0),
    "uyvy": ("uyvy", 1, 2, 8, 0),
    "yvyu": ("yvyu", 1, 2, 8, 0),
    "i440": ("y u v", 2, 1, 8, 0),
    "nv24": ("y uv", 1, 1, 8, 0),
    "i444": ("y u v", 1, 1, 8, 0),
    "p010": ("y uv", 2, 2, 10, 6),
    "p210": ("y uv", 1, 2, 10, 6),
    "p410": ("y uv", 1, 1, 10, 6),
    "i010": ("y u v", 2, 2, 10, 0),
    "i210": ("y u v", 1, 2, 10, 0),
    "i410": ("y u v", 1, 1, 10, 0),
    "p012": ("y uv", 2, 2, 12, 4),
    "i012": ("y u v", 2, 2, 12, 0),
    "i212": ("y u v", 1, 2, 12, 0),
    "i412": ("y u v", 1, 1, 12, 0),
}
WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}


def noise_yuv(rng, name, height, width):
    """The numbers of Y, U and V. Luma is never below black, where OpenCV and the standards part ways."""
    _, down, across, bits, _ = FORMATS[name]
    dtype, chroma = np.uint8 if bits == 8 else np.uint16, (-(-height // down), -(-width // across))
    luma = rng.integers(16 << bits - 8, 1 << bits, (height, width), dtype)
    return luma, *rng.integers(0, 1 << bits, (2, *chroma), dtype)


def stored_planes(name, y, u, v):
    """Each as (rows, elements)."""
    spelt, *_, zeros = FORMATS[name]
    if " " not in spelt:  # whole pairs
        y = np.pad(y, ((0, 0), (0, y.shape[1] % 2)))
        parts = {"u": [u], "v": [v], "y": [y[:, ::2], y[:, 1::2]]}
    else:
        parts = {"y": [y], "u": [u], "v": [v]}
    planes = [np.dstack([parts[letter].pop(0) for letter in plane]) for plane in spelt.split()]
    return [plane.reshape(len(plane), -1) << zeros for plane in planes]


def stacked(name, y, u, v):
    """One array, as OpenCV has it."""
    planes = stored_planes(name, y, u, v)
    if len(planes) == 1:
        return planes[0].reshape(*y.shape, 2)
    return np.concatenate([plane.ravel() for plane in planes]).reshape(-1, y.shape[1])


def padded_buffer(rng, name, y, u, v):
    """Bytes, strides and offsets, with noise between rows and planes, and nothing after the last sample."""
    content, strides, offsets = b"", [], []
    for plane in stored_planes(name, y, u, v):
        content += rng.bytes(plane.itemsize * int(rng.integers(0, 9)))
        padding = plane.itemsize * int(rng.integers(0, 9))
        offsets.append(len(content))
        strides.append(plane[0].nbytes + padding)
        content += rng.bytes(padding).join(row.tobytes() for row in plane)
    return content, strides, offsets


def to_rgb(name, y, u, v, matrix="bt709", full_range=False):
    """Unrounded levels from 0 to 255, by inverting the equations of H.273. Chroma is repeated."""
    _, down, across, bits, _ = FORMATS[name]
    height, width = y.shape
    yuv = np.dstack([y, *(each.repeat(down, 0).repeat(across, 1)[:height, :width] for each in (u, v))])
    step, middle = 2 ** (bits - 8), 2 ** (bits - 1)
    black, spans = (0, [2**bits - 1] * 3) if full_range else (16 * step, np.array([219, 224, 224]) * step)
    red, blue = WEIGHTS[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    encode = np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
    return (255 * ((yuv - np.array([black, middle, middle])) / spans) @ np.linalg.inv(encode).T).clip(0, 255)
