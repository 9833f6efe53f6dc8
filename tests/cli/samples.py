"""Sample files, including those that Pillow cannot write."""

import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def noise(*shape, dtype=np.uint8, seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def picture(mode="RGB", size=(40, 30), seed=0):
    if mode in ("P", "1"):
        return picture("RGB", size, seed).convert(mode)
    return Image.frombytes(mode, size, noise(size[1], size[0], Image.getmodebands(mode), seed=seed).tobytes())


def save(*paths):
    for seed, path in enumerate(map(Path, paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(seed=seed).save(path)


def opened(path):
    with Image.open(path) as image:
        image.load()
        return image


def files(folder="."):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def assert_resized(actual, source):
    """Pillow rounds to 8 bits between its passes and gcscale does not, which is worth one level."""
    expected = source.resize(actual.size, Image.Resampling.BILINEAR)
    assert actual.mode == expected.mode
    np.testing.assert_allclose(np.asarray(actual, int), np.asarray(expected, int), atol=1, rtol=0)


def float_resized(plane, size):
    """Pillow's float bilinear, for (width, height)."""
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))


def write_png(path, size, bits, colour_type, rows, **chunks):
    header = struct.pack(">IIBBBBB", *size, bits, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))
    parts = [b"\x89PNG\r\n\x1a\n"]
    for name, body in {"IHDR": header, **chunks, "IDAT": data, "IEND": b""}.items():
        tagged = name.encode() + body
        parts.append(struct.pack(">I", len(body)) + tagged + struct.pack(">I", zlib.crc32(tagged)))
    Path(path).write_bytes(b"".join(parts))


def _profile(kind, space, connection, tags):
    """An ICC version 2 profile with the D50 white point."""
    white = struct.pack(">3i", 63190, 65536, 54061)
    tags = {b"wtpt": b"XYZ \0\0\0\0" + white, **tags}
    table, bodies, start = b"", b"", 132 + 12 * len(tags)
    for name, body in tags.items():
        table += struct.pack(">4sII", name, start + len(bodies), len(body))
        bodies += body + bytes(-len(body) % 4)
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x", start + len(bodies), 0x02100000, kind, space, connection, b"acsp"
    )
    return (header + white).ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + bodies


def linear_grey_profile():
    return _profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": b"curv" + bytes(8)})


def display_p3_profile():
    """Its primaries as adapted to D50, and sRGB's curve."""
    columns = {b"rXYZ": (0.51512, 0.2412, -0.00105), b"gXYZ": (0.29198, 0.69225, 0.04189)}
    columns[b"bXYZ"] = (0.1571, 0.06657, 0.78407)

    def fixed(values):
        return b"".join(struct.pack(">i", round(value * 65536)) for value in values)

    curve = b"para\0\0\0\0\0\3\0\0" + fixed((2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045))
    tags = {name: b"XYZ \0\0\0\0" + fixed(column) for name, column in columns.items()}
    return _profile(b"mntr", b"RGB ", b"XYZ ", tags | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve))


def grey_inks_profile():
    """CMYK in which only K shows: lightness falls linearly with it."""
    matrix = struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    ramp, grid = bytes(range(256)), bytes([255, 128, 128, 0, 128, 128] * 8)
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + matrix + ramp * 4 + grid + ramp * 3
    return _profile(b"scnr", b"CMYK", b"Lab ", {b"A2B0": table})
