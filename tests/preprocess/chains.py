"""The separate library calls that a Preprocess stands in for. Nothing here imports gcscale."""

import numpy as np
from PIL import Image

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Values reach 2.7, where float32 steps by 2.4e-7, and the two sides round a few times in different orders.
# One level of a pixel is 4e-3 or more.
FLOAT32 = {"rtol": 0, "atol": 2e-6}
# Float32 sums of up to a few hundred taps: 1e-5 of the range, over the smallest STD.
FILTERED = {"rtol": 0, "atol": 5e-5}
PIXELS = {"rescale": 1, "dtype": "uint8", "layout": "NHWC"}


def noise(rng, *shape):
    return rng.integers(0, 256, shape, np.uint8)


def normalized(pixels, mean=MEAN, std=STD):
    return ((pixels / 255 - mean) / std).transpose(2, 0, 1)


def pillow_resize(pixels, size):
    return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR))


def unrounded_resize(pixels, size):
    """The default convention is Pillow's mode F."""
    return np.dstack([pillow_resize(plane.astype(np.float32), size) for plane in pixels.transpose(2, 0, 1)])


def cropped(pixels, box, pad=114):
    left, top, right, bottom = (round(float(edge)) for edge in box)
    canvas = Image.new("RGB", (right - left, bottom - top), tuple(np.broadcast_to(pad, 3).tolist()))
    canvas.paste(Image.fromarray(pixels), (-left, -top))
    return np.asarray(canvas)


def stretched(resize, pixels, size, pad=114):
    return resize(pixels, size)


def letterboxed(resize, pixels, size, pad=114):
    """As YOLO's loaders do it."""
    ratio = min(size[0] / pixels.shape[0], size[1] / pixels.shape[1])
    height, width = (max(1, round(side * ratio)) for side in pixels.shape[:2])
    top, left = round((size[0] - height) / 2 - 0.1), round((size[1] - width) / 2 - 0.1)
    content = resize(pixels, (height, width))
    canvas = np.full((*size, 3), pad, content.dtype)
    canvas[top : top + height, left : left + width] = content
    return canvas


def center_cropped(resize, pixels, size, pad=114):
    """As torchvision does it, with the short side resized to the square `size`."""
    height, width = (int(size[0] * side / min(pixels.shape[:2])) for side in pixels.shape[:2])
    top, left = round((height - size[0]) / 2), round((width - size[1]) / 2)
    return resize(pixels, (height, width))[top : top + size[0], left : left + size[1]]


FITS = {"stretch": stretched, "letterbox": letterboxed, "center_crop": center_cropped}
