"""The command's options."""

import argparse
import math
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from gcscale.cli.formats import BY_SUFFIX
from gcscale.version import __version__

MAX_PIXELS = 300_000_000  # above the 200 megapixels of the largest phone cameras


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The options, with the command's own function as `run`. Only the chosen command is imported."""
    parser = argparse.ArgumentParser(
        prog="gcscale", description="Resize images and tensors with the numbers your model was trained with."
    )
    parser.add_argument("--version", action="version", version=f"gcscale {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        """`module` has `run(args)`, which returns the exit status, and may have `add_options(parser)`."""
        options = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            options.set_defaults(run=import_module(module).run)
            if add_options := getattr(import_module(module), "add_options", None):
                add_options(options)
        return options

    _add_resize(command("resize", "gcscale.cli.resize", "resize files or folders"))
    _add_identify(command("identify", "gcscale.cli.identify", "find which library's resize made a picture"))
    command("devices", "gcscale.cli.devices", "list the GL devices, with their versions and limits")
    command("check", "gcscale.tools.check", "qualify a driver: compare its resizes with the reference")
    command("shaders", "gcscale.tools.shaders", "list, write out, validate or explain the shader variants")
    command("tune", "gcscale.tools.tune", "time the variants on this device, and save a profile for it")
    return parser.parse_args(argv)


def _add_resize(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s IN... -o OUT (--size WxH | --width W | --height H | --scale F) [options]"
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN", help="pictures, .npy arrays, or folders of them")
    add("-o", "--output", required=True, metavar="OUT", help="a file for one input, or a folder")

    size = parser.add_mutually_exclusive_group(required=True).add_argument
    size("--size", type=_size, metavar="WxH", help="width and height, such as 640x480")
    size("--width", type=_count, metavar="W", help="this width, keeping the proportions")
    size("--height", type=_count, metavar="H", help="this height, keeping the proportions")
    size("--scale", type=_factor, metavar="F", help="a factor, such as 0.5")

    add = parser.add_argument_group("resampling").add_argument
    add(
        "--filter",
        default="bilinear",
        help="nearest, bilinear (default), bicubic, lanczos, area, box or hamming",
    )
    add(
        "--like",
        metavar="LIBRARY",
        help="give the numbers of pillow, opencv, torch, tflite, onnx, armnn or acl",
    )
    add("--antialias", action=argparse.BooleanOptionalAction, help="default: on, or as the library does")
    add("--sampling", help="center, top_left or align_corners; default: center, or the library's")
    add(
        "--backend", choices=["auto", "gles", "cpu", "reference"], default="auto", help="default: %(default)s"
    )

    files = parser.add_argument_group("files")
    add = files.add_argument
    add("--format", type=_suffix, metavar="EXT", help="write this format into the folder: png, jpg, tif, ...")
    add("--quality", type=_quality, metavar="1-100", help="for JPEG, lossy WebP and AVIF; default: 95")
    add("--strip", action="store_true", help="write no colour profile or other metadata")
    add("--overwrite", action="store_true", help="replace files that exist")
    add("-j", "--jobs", type=_count, metavar="N", help="files at a time; default: one per core")
    _add_reading(files)


def _add_identify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="A", help="the original")
    parser.add_argument("result", type=Path, metavar="B", help="the resized picture or array")
    parser.add_argument(
        "--top", type=_count, default=10, metavar="N", help="rows to show; default: %(default)s"
    )
    _add_reading(parser)


def _add_reading(options: argparse._ActionsContainer) -> None:
    options.add_argument(
        "--layout",
        type=str.upper,
        choices=["HW", "HWC", "CHW", "NHWC", "NCHW"],
        help="the axes of .npy arrays; default: channels last, if there are at most 4",
    )
    options.add_argument(
        "--max-pixels",
        type=_count,
        default=MAX_PIXELS,
        metavar="N",
        help="refuse larger pictures and results; default: %(default)s",
    )


def _count(text: str) -> int:
    if not re.fullmatch(r"\d{1,18}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _size(text: str) -> tuple[int, int]:
    """(height, width), from the WxH of image tools."""
    sides = re.split(r"[xX\N{MULTIPLICATION SIGN}]", text)
    if len(sides) != 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 640x480")
    return _count(sides[1].strip()), _count(sides[0].strip())


def _factor(text: str) -> float:
    try:
        factor = float(text)
    except ValueError:
        factor = math.nan
    if not 0 < factor <= 1e6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a factor above 0 and up to 1e6, such as 0.5")
    return factor


def _quality(text: str) -> int:
    if _count(text) > 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not between 1 and 100")
    return int(text)


def _suffix(text: str) -> str:
    suffix = text.lower().removeprefix(".")
    if suffix not in BY_SUFFIX:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(BY_SUFFIX)}")
    return suffix
