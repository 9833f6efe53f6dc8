"""The command's options."""

import argparse
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from gcscale.cli.formats import BY_SUFFIX
from gcscale.version import __version__


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The options, with the command's own function as `run`. Only the chosen command is imported."""
    parser = argparse.ArgumentParser(prog="gcscale")
    parser.description = "Resize images and tensors with the numbers your model was trained with."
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
    command("warm", "gcscale.tools.warm", "compile the CPU kernel ahead of time, as for a container image")
    export = command("export", "gcscale.tools.export", "write one job as shaders, to run without Python")
    export.add_argument("--frame", type=_size, required=True, metavar="WxH", help="the size of the frames")
    return parser.parse_args(argv)


def _add_resize(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s IN... -o OUT (--size | --width | --height | --scale | --fit | --cover) [options]"
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN", help="pictures, .npy arrays, or folders of them")
    add("-o", "--output", required=True, metavar="OUT", help="a file for one input, or a folder")

    size = parser.add_mutually_exclusive_group(required=True).add_argument
    size("--size", type=_size, metavar="WxH", help="width and height, such as 640x480")
    size("--width", type=_count, metavar="W", help="this width, keeping the proportions")
    size("--height", type=_count, metavar="H", help="this height, keeping the proportions")
    size("--scale", type=_factor, metavar="F", help="a factor, such as 0.5")
    size("--fit", type=_size, metavar="WxH", help="within this box, in proportion and never enlarged")
    size("--cover", type=_size, metavar="WxH", help="this size, in proportion and cropped to the middle")

    add = parser.add_argument_group("resampling").add_argument
    add("--filter", default="bilinear", help="bilinear, or nearest, bicubic, lanczos, area, box, hamming")
    add("--like", metavar="LIBRARY", help="match pillow, opencv, torch, tflite, onnx, armnn or acl")
    add("--antialias", action=argparse.BooleanOptionalAction, help="default: on, or as the library does")
    add("--sampling", help="center, top_left or align_corners; default: center, or the library's")
    add("--backend", choices=["auto", "gles", "cpu", "reference"], default="auto", help="default: auto")

    add = (files := parser.add_argument_group("files")).add_argument
    suffixes: Any = {"type": lambda text: text.lower().removeprefix("."), "choices": BY_SUFFIX}
    add("--format", **suffixes, metavar="EXT", help="write this format into the folder: png, jpg, tif, ...")
    add("--quality", type=partial(_count, most=100), metavar="1-100", help="for lossy formats; default: 95")
    add("--background", type=_colour, metavar="COLOUR", help="fill transparency: white, '#rrggbb', ...")
    add("--depth", type=int, choices=[8], help="cut 16-bit and float pictures to 8 bits")
    add("--frame", type=partial(_count, least=0), metavar="N", help="take this frame or page, from 0")
    add("--strip", action="store_true", help="convert to sRGB, and write no metadata")
    add("--keep-location", action="store_true", help="keep GPS positions, place names and serial numbers")
    existing = files.add_mutually_exclusive_group().add_argument
    existing("--overwrite", action="store_true", help="replace files that exist")
    existing("--skip-existing", action="store_true", help="leave files that exist, to resume")
    add("-j", "--jobs", type=_count, metavar="N", help="files at a time; default: one per core")
    _add_reading(files)


def _add_identify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="A", help="the original")
    parser.add_argument("result", metavar="B", help="the resized picture or array")
    parser.add_argument("--top", type=_count, default=10, metavar="N", help="rows to show; default: 10")
    _add_reading(parser)


def _add_reading(options: argparse._ActionsContainer) -> None:
    add, layouts = options.add_argument, ["HW", "HWC", "CHW", "NHWC", "NCHW"]
    add("--layout", type=str.upper, choices=layouts, help="of .npy arrays; default: up to 4 channels, last")
    add("--max-pixels", type=_count, default=300_000_000, metavar="N", help="default: %(default)s a picture")


def _count(text: str, least: int = 1, most: float = math.inf) -> int:
    if not re.fullmatch(r"\d{1,18}", text) or not least <= int(text) <= most:
        limits = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number {limits}")
    return int(text)


def _colour(text: str) -> tuple[int, ...]:
    with suppress(ValueError):
        *rgb, alpha = import_module("PIL.ImageColor").getcolor(text, "RGBA")
        if alpha == 255 and max(rgb) <= 255:
            return tuple(rgb)
    raise argparse.ArgumentTypeError(f"{text!r} is not an opaque colour, such as white or '#336699'")


def _size(text: str) -> tuple[int, int]:
    """(height, width), from the WxH of image tools."""
    sides = re.split(r"[xX\N{MULTIPLICATION SIGN}]", text)
    if len(sides) != 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 640x480")
    return _count(sides[1].strip()), _count(sides[0].strip())


def _factor(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1e6:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a factor above 0 and up to 1e6, such as 0.5")
