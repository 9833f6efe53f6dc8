"""Resize a picture, or a generated test card, to half its size. `tools/run demo` runs this."""

import argparse
import itertools
import shlex
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from gcscale import cli
from gcscale.cli.formats import format_named

FOLDER = Path(__file__).resolve().parents[1] / "demo"


def draw_card(height: int = 1080, width: int = 1920) -> Image.Image:
    """A zone plate over colour ramps. Without antialiasing, its outer rings turn into false centres."""
    y, x = np.mgrid[:height, :width]
    rings = 0.5 + 0.5 * np.cos(np.pi * ((x - width / 2) ** 2 + (y - height / 2) ** 2) / width)
    tint = np.stack([x / width, y / height, 1 - x / width], axis=-1)
    return Image.fromarray(np.rint(255 * rings[..., None] * (0.4 + 0.6 * tint)).astype(np.uint8))


def free_name(picture: Path) -> Path:
    """A name in the demo folder that no earlier run has taken."""
    suffix = picture.suffix if format_named(picture.name) else ".png"
    tags = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    return next(path for tag in tags if not (path := FOLDER / f"{picture.stem}-half{tag}{suffix}").exists())


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/run demo", description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path)
    picture = parser.parse_args().picture
    FOLDER.mkdir(exist_ok=True)
    if picture is None:
        picture = FOLDER / "card.png"
        if not picture.exists():
            draw_card().save(picture, compress_level=1)
    output = free_name(picture)
    command = [
        "resize",
        str(picture),
        "-o",
        str(output),
        "--scale",
        "0.5",
        "--filter",
        "lanczos",
        "--backend",
        "gles",
    ]
    print(f"$ .venv/bin/gcscale {shlex.join(command)}", file=sys.stderr)
    status = cli.main(command)
    if status == 0:
        print(f"Wrote {output}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
