"""The formats that frames arrive in."""

from dataclasses import dataclass
from functools import cache

from gcscale.core.pixel_formats import PIXEL_FORMATS, PixelFormat


@dataclass(frozen=True, eq=False)  # hashed by identity, since it is in the key of every call
class SourceFormat:
    name: str
    channels: int  # of the array
    loaded: str  # the channels that the filter sees
    pixel_format: PixelFormat | None = None
    # What a frame says of itself, which comes before the settings.
    matrix: str | None = None
    full_range: bool | None = None

    @property
    def is_yuv(self) -> bool:
        return self.pixel_format is not None


SOURCES = {name: SourceFormat(name, len(name), name) for name in ("rgb", "bgr", "rgba", "bgra")}
SOURCES["gray"] = SourceFormat("gray", 1, "y")
SOURCES |= {name: SourceFormat(name, each.channels[0], "rgb", each) for name, each in PIXEL_FORMATS.items()}


@cache
def declared_source(pixel_format: PixelFormat, matrix: str | None, full_range: bool | None) -> SourceFormat:
    """Of `Planes`."""
    name = next((name for name, each in PIXEL_FORMATS.items() if each == pixel_format), "yuv")
    return SourceFormat(name, pixel_format.channels[0], "rgb", pixel_format, matrix, full_range)
