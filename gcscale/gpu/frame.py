"""Frames as the ragged shaders find them."""

import math
import struct
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.view import View
from gcscale.gles.memory import Buffer
from gcscale.gpu.plan.limits import MARGIN_BYTES

_RECORD = struct.Struct("<4I")


class Frame:
    """One image, `origin` bytes into a buffer. Two are equal only if they are the same."""

    __slots__ = ("alignment", "buffer", "record", "size_bytes", "view")

    def __init__(self, view: View, buffer: Buffer | None = None, origin: int = MARGIN_BYTES) -> None:
        self.view, self.buffer = view, buffer
        self.size_bytes = ceil_to_multiple(view.end, 16)
        self.alignment = math.gcd(16, view.offset, view.strides.height)
        # As shaders/params.glsl reads it. The height is that of a planar YUV picture.
        fields = origin + view.offset, view.strides.height, view.shape.width, view.shape.height * 2 // 3
        self.record = _RECORD.pack(*[field & 0xFFFFFFFF for field in fields])


class Sources:
    """The frames of a run, and the buffers that they lie in: a dispatch can read only one."""

    def __init__(self, frames: list[Frame]) -> None:
        self.frames = frames
        sizes = list(map(attrgetter("size_bytes"), frames))
        self.size_bytes, self.largest_bytes = sum(sizes), max(sizes)
        self.alignment = min(map(attrgetter("alignment"), frames))
        self.records = b"".join(map(attrgetter("record"), frames))
        buffers = list(map(attrgetter("buffer"), frames))
        places = {buffer: place for place, buffer in enumerate(dict.fromkeys(buffers))}
        self.buffers: list[Buffer | None] = list(places)  # None: whichever the run is given
        self.buffer_of_frame = np.array(list(map(places.get, buffers))) if len(places) > 1 else None

    @classmethod
    def end_to_end(cls, views: Sequence[View]) -> tuple["Sources", list[int]]:
        """Frames that are to be gathered into one buffer, and where each starts in it."""
        frames, starts = [], [0]
        for view in views:
            frames.append(Frame(view, None, MARGIN_BYTES + starts[-1]))
            starts.append(starts[-1] + frames[-1].size_bytes)
        return cls(frames), starts[:-1]
