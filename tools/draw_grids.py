"""Draw docs/images/sampling-grids.png from the conventions' own weight tables.

python tools/draw_grids.py [OUT.png]
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import gcscale

ROWS: dict[str, dict[str, Any]] = {
    "bilinear\npillow, gcscale's default": {"like": "pillow"},
    "bilinear\nopencv, torch, onnx": {"like": "opencv"},
    "bilinear, top left\ntflite": {"like": "tflite"},
    "bilinear, align_corners\ntorch, tflite, onnx": {"like": "torch", "sampling": "align_corners"},
    "nearest, centred\npillow, onnx, the exact variants": {"like": "pillow", "filter": "nearest"},
    "nearest, top left\nopencv, torch, tflite": {"like": "opencv", "filter": "nearest"},
    "area\nopencv, gcscale's default": {"like": "opencv", "filter": "area"},
    "area\ntorch": {"like": "torch", "filter": "area"},
    "box\npillow": {"like": "pillow", "filter": "box"},
}
COLUMNS = ((11, 4), (3, 7))  # inputs, outputs
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555")

ZOOM = 3  # drawn larger and shrunk, to smooth the lines
LABEL, PANEL, GAP, HEADER, ROW, CELL, DROP = (ZOOM * side for side in (230, 286, 30, 36, 66, 8, 40))


def weights(inputs: int, outputs: int, options: dict[str, Any]) -> Any:
    """(inputs, outputs): resizing the rows of an identity matrix reads the table out."""
    return gcscale.resize(np.eye(inputs, dtype=np.float32), (inputs, outputs), backend="reference", **options)


def draw_panel(draw: ImageDraw.ImageDraw, left: int, top: int, table: Any) -> None:
    above, below = (left + np.linspace(0, PANEL, count + 1) for count in table.shape)
    for source, output in np.argwhere(table > 0.005):
        ends = above[source : source + 2].mean(), top + CELL, below[output : output + 2].mean(), top + DROP
        draw.line(ends, COLOURS[output], max(2, round(5 * ZOOM * table[source, output])))
    for edges, y, colours in ((above, top, ["#bbbbbb"] * len(table)), (below, top + DROP, COLOURS)):
        for start, end, colour in zip(edges, edges[1:], colours, strict=False):
            draw.rectangle((start + ZOOM, y, end - ZOOM, y + CELL), colour)


def main(path: Path) -> None:
    picture = Image.new("RGB", (LABEL + len(COLUMNS) * (PANEL + GAP), HEADER + len(ROWS) * ROW), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(14 * ZOOM)
    for column, (inputs, outputs) in enumerate(COLUMNS):
        left = LABEL + column * (PANEL + GAP)
        draw.text((left + PANEL / 2, HEADER / 2), f"{inputs} pixels to {outputs}", "black", font, "mm")
        for row, options in enumerate(ROWS.values()):
            draw_panel(draw, left, HEADER + row * ROW, weights(inputs, outputs, options))
    for row, label in enumerate(ROWS):
        for line, (text, colour) in enumerate(zip(label.split("\n"), ("black", "#666666"), strict=True)):
            draw.text((CELL, HEADER + row * ROW + (6 + 18 * line) * ZOOM), text, colour, font)
    picture.reduce(ZOOM).quantize(128, dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs/images/sampling-grids.png")
