"""`gcscale identify`."""

import argparse

import gcscale
from gcscale.cli.formats import NPY, format_found_in
from gcscale.cli.messages import Refusal, describe
from gcscale.cli.picture import Picture, ReadOptions
from gcscale.cli.reading import read_picture


def run(args: argparse.Namespace) -> int:
    src, result = _read(args.source, args), _read(args.result, args).upright()
    matches, turned = _matches(src.upright(), result, args), True
    if src.metadata.orientation > 1 and not matches[0].exact:
        as_stored = _matches(src, result, args)  # OpenCV's reader turns a picture, and Pillow's does not
        if as_stored[0].mean_error < matches[0].mean_error:
            matches, turned = as_stored, False

    print(f"{'mean error':>10}  {'max error':>9}  {'differing':>9}  options")
    for match in matches[: args.top]:
        remark = "  (exact)" if match.exact else "" if match.complete else "  (sampled)"
        errors = f"{match.mean_error:10.3g}  {match.max_error:9.3g}  {match.differing:9.2%}"
        print(f"{errors}  {_options(match)}{remark}")
    if not turned:
        print("A was resized as stored, without applying its EXIF orientation.")
    if not matches[0].exact:
        cause = ": B has been through lossy compression" if result.metadata.lossy else ""
        print(f"No match is exact{cause}.")
    return 0


def _read(path: str, args: argparse.Namespace) -> Picture:
    try:
        first = 0 if (format := format_found_in(path)) is NPY else None  # one image of a batch tells enough
        options = ReadOptions(args.max_pixels, args.layout, first, float16_as="float16")
        return read_picture(path, format, options).expanded()
    except (Refusal, OSError) as error:
        raise Refusal(f"{path}: {describe(error)}") from error


def _matches(src: Picture, result: Picture, args: argparse.Namespace) -> list[gcscale.Match]:
    if src.white == result.white == 255 and NPY not in map(format_found_in, (args.source, args.result)):
        # Loaders often convert, as in `Image.open(path).convert("RGB")`.
        return gcscale.identify(src.image().convert(result.mode), result.image())
    return gcscale.identify(src.pixels, result.pixels, layout="HWC")


def _options(match: gcscale.Match) -> str:
    """The match as options of `gcscale resize`."""
    given = match.arguments
    words = [f"--{name} {given[name]}" for name in ("like", "filter", "sampling", "scale") if given.get(name)]
    if "antialias" in given:
        words.append("--antialias" if given["antialias"] else "--no-antialias")
    if "size" in given:
        words.append("--size {1}x{0}".format(*given["size"]))
    return " ".join(words) + ("  (alpha premultiplied)" if given.get("alpha") else "")
