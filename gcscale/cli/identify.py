"""`gcscale identify`."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from gcscale.cli.arrays import map_array, read_tensor
from gcscale.cli.formats import NPY, format_of
from gcscale.cli.messages import Refusal, describe
from gcscale.cli.reading import Picture, open_picture, pixel_limit
from gcscale.cli.writing import expanded
from gcscale.compat.identification import Match, identify
from gcscale.core.types import Array

_CONVERTIBLE = ("L", "LA", "RGB", "RGBA", "CMYK")


def run(args: argparse.Namespace) -> int:
    with pixel_limit(args.max_pixels):
        src, result = _read(args.source, args), _read(args.result, args)
        matches, notes = _matches(src, result, args), []
        if isinstance(src, Picture) and src.oriented and not matches[0].exact:
            # OpenCV's reader applies the orientation, and Pillow's does not.
            as_stored = _matches(_read(args.source, args, upright=False), result, args)
            if as_stored[0].mean_error < matches[0].mean_error:
                matches = as_stored
                notes.append("A was resized as stored, without applying its EXIF orientation.")
    if not matches[0].exact:
        lossy = isinstance(result, Picture) and result.lossy
        notes.append("No match is exact" + (": B has been through lossy compression." if lossy else "."))

    print(f"{'mean error':>10}  {'max error':>9}  {'differing':>9}  options")
    for match in matches[: args.top]:
        remark = "  (exact)" if match.exact else "" if match.complete else "  (sampled)"
        errors = f"{match.mean_error:10.3g}  {match.max_error:9.3g}  {match.differing:9.2%}"
        print(f"{errors}  {_options(match)}{remark}")
    for note in notes:
        print(note)
    return 0


def _read(path: Path, args: argparse.Namespace, upright: bool = True) -> Picture | Array:
    with _naming(path):
        if format_of(path) is NPY:
            return map_array(path)
        with open_picture(path, args.max_pixels) as file:
            return file.load(upright=upright)


def _matches(src: Picture | Array, result: Picture | Array, args: argparse.Namespace) -> list[Match]:
    if isinstance(src, Picture) and isinstance(result, Picture):
        return identify(*_in_one_mode(src.image, result.image))
    layout = args.layout
    if isinstance(src, Picture) or isinstance(result, Picture):
        path = args.result if isinstance(src, Picture) else args.source
        with _naming(path):
            layout = read_tensor(path, layout).layout
    return identify(_as_array(src, layout), _as_array(result, layout), layout=layout)


def _in_one_mode(src: Image.Image, result: Image.Image) -> tuple[Image.Image, Image.Image]:
    """Loaders often convert, as in `Image.open(path).convert("RGB")`."""
    src, result = expanded(src), expanded(result)
    if src.mode in _CONVERTIBLE and result.mode in _CONVERTIBLE:
        src = src.convert(result.mode)
    return src, result


def _as_array(pixels: Picture | Array, layout: str) -> Array:
    if not isinstance(pixels, Picture):
        return pixels
    array = np.asarray(expanded(pixels.image))
    if layout != "HW":
        array = np.atleast_3d(array)
    if layout.endswith("CHW"):
        array = np.moveaxis(array, -1, 0)
    return array[None] if "N" in layout else array


def _options(match: Match) -> str:
    """The match as options of `gcscale resize`."""
    given = match.arguments
    words = [f"--{name} {given[name]}" for name in ("like", "filter", "sampling", "scale") if given.get(name)]
    if "antialias" in given:
        words.append("--antialias" if given["antialias"] else "--no-antialias")
    if "size" in given:
        words.append("--size {1}x{0}".format(*given["size"]))
    return " ".join(words) + ("  (alpha premultiplied)" if given.get("alpha") else "")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (Refusal, OSError) as error:
        raise Refusal(f"{path}: {describe(error)}") from error
