"""`gcscale identify`."""

import argparse

import numpy as np

import gcscale
from gcscale.cli.formats import NPY, format_found_in
from gcscale.cli.messages import Refusal, describe
from gcscale.cli.picture import Picture, ReadOptions
from gcscale.cli.reading import layout_of, map_array, read_picture
from gcscale.core.types import Array


def run(args: argparse.Namespace) -> int:
    src, result = _read(args.source, args), _read(args.result, args)
    result = result.upright() if isinstance(result, Picture) else result
    matches, notes = _matches(src.upright() if isinstance(src, Picture) else src, result, args), []
    if isinstance(src, Picture) and src.metadata.orientation > 1 and not matches[0].exact:
        # OpenCV's reader applies the orientation, and Pillow's does not.
        as_stored = _matches(src, result, args)
        if as_stored[0].mean_error < matches[0].mean_error:
            matches = as_stored
            notes.append("A was resized as stored, without applying its EXIF orientation.")
    if not matches[0].exact:
        lossy = isinstance(result, Picture) and result.metadata.lossy
        notes.append("No match is exact" + (": B has been through lossy compression." if lossy else "."))

    print(f"{'mean error':>10}  {'max error':>9}  {'differing':>9}  options")
    for match in matches[: args.top]:
        remark = "  (exact)" if match.exact else "" if match.complete else "  (sampled)"
        errors = f"{match.mean_error:10.3g}  {match.max_error:9.3g}  {match.differing:9.2%}"
        print(f"{errors}  {_options(match)}{remark}")
    for note in notes:
        print(note)
    return 0


def _read(path: str, args: argparse.Namespace) -> Picture | Array:
    try:
        if (format := format_found_in(path)) is NPY:
            return map_array(path)
        return read_picture(path, format, ReadOptions(args.max_pixels)).expanded()
    except (Refusal, OSError) as error:
        raise Refusal(f"{path}: {describe(error)}") from error


def _matches(src: Picture | Array, result: Picture | Array, args: argparse.Namespace) -> list[gcscale.Match]:
    arrays = [pixels for pixels in (src, result) if not isinstance(pixels, Picture)]
    if isinstance(src, Picture) and isinstance(result, Picture) and src.white == result.white == 255:
        # Loaders often convert, as in `Image.open(path).convert("RGB")`.
        return gcscale.identify(src.image().convert(result.mode), result.image())
    layout = layout_of(arrays[0], args.layout) if arrays else "HWC"
    return gcscale.identify(_as_array(src, layout), _as_array(result, layout), layout=layout)


def _as_array(picture: Picture | Array, layout: str) -> Array:
    if not isinstance(picture, Picture):
        return picture
    array = picture.pixels[..., 0] if layout == "HW" and picture.mode == "L" else picture.pixels
    array = np.moveaxis(array, -1, 0) if layout.endswith("CHW") else array
    return array[None] if "N" in layout else array


def _options(match: gcscale.Match) -> str:
    """The match as options of `gcscale resize`."""
    given = match.arguments
    words = [f"--{name} {given[name]}" for name in ("like", "filter", "sampling", "scale") if given.get(name)]
    if "antialias" in given:
        words.append("--antialias" if given["antialias"] else "--no-antialias")
    if "size" in given:
        words.append("--size {1}x{0}".format(*given["size"]))
    return " ".join(words) + ("  (alpha premultiplied)" if given.get("alpha") else "")
