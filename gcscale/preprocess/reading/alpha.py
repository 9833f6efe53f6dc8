"""Frames that may have alpha, where it is to be laid over a background."""

from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentTypeError
from gcscale.operands import pyav
from gcscale.operands.kinds import is_pillow_image
from gcscale.operands.planes import Planes
from gcscale.preprocess.reading.frames import Frames, read_frames
from gcscale.preprocess.reading.sources import SOURCES, SourceFormat
from gcscale.preprocess.settings import Settings


def read_over_background(frames: Any, settings: Settings) -> Frames:
    """Pillow lays its own images, of any mode, over the background. The kernels do it for the rest."""
    source, listed = settings.source, isinstance(frames, (list, tuple))
    if source.is_yuv or source.channels == 1:
        return read_frames(frames, source)
    each = [_flattened(frame, settings) for frame in (frames if listed else [frames])]
    shape = next((frame.shape for frame in each if hasattr(frame, "shape")), None)
    if (
        shape is not None
        and len(shape) > 2
        and 3 not in (shape[-1], shape[-3])
        and 4 in (shape[-1], shape[-3])
    ):
        source = SOURCES[source.name[:3] + "a"]
    alphas = {_has_alpha(frame, source) for frame in each if not is_pillow_image(frame)}
    if len(alphas) > 1:
        raise ArgumentTypeError("only some of the frames have alpha; make a call for each kind")
    if True in alphas:  # the fourth byte of Pillow's RGB means nothing
        each = [frame.convert("RGBA") if is_pillow_image(frame) else frame for frame in each]
    given = read_frames(each if listed else each[0], source)
    given.has_alpha = True in alphas
    return given


def _has_alpha(frame: Any, source: SourceFormat) -> bool:
    """A video's frames say so themselves."""
    if pyav.is_video_frame(frame):
        return pyav.has_alpha(frame)
    return source.channels == 4 and not isinstance(frame, Planes)


def _flattened(frame: Any, settings: Settings) -> Any:
    if not getattr(frame, "has_transparency_data", False):
        return frame
    from PIL import Image

    colour = np.rint(np.broadcast_to(settings.background or 0, 3)).astype(int).tolist()
    under = Image.new("RGBA", frame.size, (*(colour if settings.order == "rgb" else colour[::-1]), 255))
    return Image.alpha_composite(under, frame.convert("RGBA"))
