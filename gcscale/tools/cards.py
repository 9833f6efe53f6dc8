"""Test cards: drawing them on the device, and the contact sheet that shows their resizes."""

import ctypes
import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gcscale.core.errors import DeviceError
from gcscale.core.types import Array, Size
from gcscale.gles.device import get_device

SHADERS = Path(__file__).with_name("glsl")
CARDS = ("zone-plate", "ramps", "checkerboard", "lines", "alpha-edges")
# Odd sizes in no simple ratio, so that rows are unaligned and every phase of a filter occurs.
CARD_SIZE = (191, 253)
SIZES = {"shrink": (85, 113), "enlarge": (227, 301)}

GL_FRAMEBUFFER, GL_RGBA, GL_UNSIGNED_BYTE = 0x8D40, 0x1908, 0x1401

TILE = SIZES["shrink"][::-1]
GAP, TEXT = 6, 15
PAPER, INK, RED, BLUE = (245, 245, 245), (20, 20, 20), (230, 0, 0), (70, 130, 255)


@dataclass(frozen=True)
class Comparison:
    card: str
    size: str
    backend: str
    filter: str
    picture: Array
    excess: Array  # for each pixel, the worst error as a multiple of its tolerance
    errors: dict[str, float]  # the worst error for each dtype, in levels of 255

    @property
    def passed(self) -> bool:
        return bool(self.excess.max() <= 1)


def render_cards(names: Sequence[str] = CARDS, size: Size = CARD_SIZE) -> dict[str, Array]:
    """Draw each card into a framebuffer and read it back: RGBA for alpha-edges, otherwise RGB."""
    height, width = size
    cards, device = {}, get_device()

    def gl(name: str, *arguments: int | ctypes.c_void_p) -> None:
        """moderngl binds and reads framebuffers with calls that ES 3.1 lacks, which crashes ANGLE."""
        ctypes.CFUNCTYPE(None)(device.gl.address(name))(*arguments)

    with device as context, ExitStack() as stack:

        def owned(resource: Any) -> Any:
            stack.callback(resource.release)
            return resource

        sources = [(SHADERS / name).read_text() for name in ("cover.vert", "cards.frag")]
        program = owned(context.program(sources[0], sources[1]))
        corners = owned(context.buffer(np.array([-1, -1, 3, -1, -1, 3], np.float32)))
        triangle = owned(context.vertex_array(program, [(corners, "2f", "corner")]))
        framebuffer = owned(context.framebuffer(owned(context.renderbuffer((width, height)))))
        gl("glBindFramebuffer", GL_FRAMEBUFFER, framebuffer.glo)
        gl("glViewport", 0, 0, width, height)
        program["size"].value = width, height
        for name in names:
            program["card"].value = CARDS.index(name)
            triangle.render()
            pixels = np.empty((height, width, 4), np.uint8)
            address = ctypes.c_void_p(pixels.ctypes.data)
            gl("glReadPixels", 0, 0, width, height, GL_RGBA, GL_UNSIGNED_BYTE, address)
            cards[name] = pixels if name == "alpha-edges" else pixels[..., :3].copy()
    for name, pixels in cards.items():
        if np.ptp(pixels[..., 0]) < 250:  # a blank card would agree with everything
            raise DeviceError(f"the driver did not draw the {name} card")
    return cards


def picture_tile(pixels: Array) -> Image.Image:
    """The middle of a picture, pixel for pixel, over dark grey."""
    image = Image.fromarray(pixels).convert("RGBA")
    left, top = (image.width - TILE[0]) // 2, (image.height - TILE[1]) // 2
    image = image.crop((left, top, left + TILE[0], top + TILE[1]))
    return Image.alpha_composite(Image.new("RGBA", TILE, (60, 60, 60)), image)


def difference_tile(excess: Array) -> Image.Image:
    """The whole result. Each pixel shows the worst of those that it covers, so that none is hidden."""
    for axis, side in enumerate(TILE[::-1]):
        excess = np.maximum.reduceat(excess, np.arange(side) * excess.shape[axis] // side, axis)
    shade = np.minimum(excess, 1)[..., None] * BLUE
    return Image.fromarray(np.where(excess[..., None] > 1, RED, shade).astype(np.uint8))


def contact_sheet(cards: dict[str, Array], comparisons: Sequence[Comparison], title: str) -> Image.Image:
    """A row for each card, size and backend; a result and its difference map for each filter."""
    rows = [list(row) for _, row in itertools.groupby(comparisons, lambda c: (c.card, c.size, c.backend))]
    first_left, cell_width = TILE[0] + 4 * GAP, 2 * TILE[0] + 2 + GAP
    header, row_height = 2 * TEXT + 2 * GAP, TEXT + TILE[1] + GAP
    legend = (
        "Left: the middle of the card. Each result is beside its difference from the reference: "
        "black is none, blue is within tolerance, red is a mismatch."
    )
    font = ImageFont.load_default(11)
    width = max(
        first_left + len(rows[0]) * cell_width, *(2 * GAP + int(font.getlength(t)) for t in (title, legend))
    )
    page = Image.new("RGB", (width, header + len(rows) * row_height), PAPER)
    draw = ImageDraw.Draw(page)
    draw.text((GAP, GAP), title, INK, font)
    draw.text((GAP, GAP + TEXT), legend, INK, font)
    for index, row in enumerate(rows):
        top = header + index * row_height
        draw.text((GAP, top), row[0].card, INK, font)
        page.paste(picture_tile(cards[row[0].card]), (GAP, top + TEXT))
        for column, each in enumerate(row):
            left, ink = first_left + column * cell_width, INK if each.passed else RED
            verdict = f"{'ok' if each.passed else 'MISMATCH'}, max {max(each.errors.values()):.2g}"
            draw.text((left, top), f"{each.backend} {each.filter} {each.size}", ink, font)
            draw.text((left + 2 * TILE[0], top), verdict, ink, font, anchor="ra")
            page.paste(picture_tile(each.picture), (left, top + TEXT))
            page.paste(difference_tile(each.excess), (left + TILE[0] + 2, top + TEXT))
    return page
