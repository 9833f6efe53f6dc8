"""Label masks, put where their frames were put."""

from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.types import DataType
from gcscale.operands.device import is_device_tensor
from gcscale.operands.kinds import is_pillow_image
from gcscale.preprocess.arguments import parse_numbers
from gcscale.preprocess.calls import Calls
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.reading.frames import picture_sizes, read_frames
from gcscale.preprocess.reading.sources import SOURCES
from gcscale.preprocess.settings import Settings
from gcscale.support.cache import BoundedCache

_AS_LABELS = {
    **dict.fromkeys(
        ("antialias", "background", "channels", "frame_dtype", "inputs", "patches", "quantization")
    ),
    **{"source": "gray", "filter": "nearest", "as_float": False, "pad_normalized": False, "layout": "NCHW"},
    **{"rescale": 1, "mean": 0, "std": 1},
}


class MaskPlacer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._calls: BoundedCache[tuple[DataType, float], Calls] = BoundedCache(max_entries=4)

    def place(self, masks: Any, placements: Placements, fill: Any) -> Any:
        if not isinstance(placements, Placements):
            raise ArgumentTypeError(f"placements is a {type(placements).__name__}; pass all that a call gave")
        each = isinstance(masks, (list, tuple))
        given = read_frames(list(map(_labels, masks)) if each else _labels(masks), SOURCES["gray"])
        crops, sizes = placements.crops, picture_sizes(given, self._settings.rotate)
        if len(crops):
            frames = np.zeros(len(crops), np.intp) if crops.frames is None else crops.frames
            if frames.max() >= given.length:
                raise ArgumentError(f"there are {given.length} masks, but frame {frames.max()} was used")
            sizes, expected = np.broadcast_arrays(sizes[:, frames % sizes.shape[1]], crops.frame_sizes)
            if (wrong := (sizes != expected).any(axis=0)).any():
                at = wrong.argmax()
                raise ArgumentError(
                    f"mask {frames[at]} is {sizes[1, at]} by {sizes[0, at]}, "
                    f"but its frame was {expected[1, at]} by {expected[0, at]}"
                )
        key = given.containers[0].data_type, parse_numbers("fill", fill, 1)[0]
        calls = self._calls.get_or_create(key, lambda: Calls(self._label_settings(*key)))
        placed, _ = calls.plan_items(given, crops, None)(given, None)
        return placed if is_device_tensor(placed) else placed[:, 0]

    def _label_settings(self, data_type: DataType, fill: float) -> Settings:
        """Each output takes the label at the point that the image's filter is centred on."""
        settings = self._settings
        sampling = "align_corners" if settings.info.align_corners else settings.info.sampling_policy.value
        # These libraries have a nearest filter on that grid, which picks its own way at a tie.
        keeps = sampling == "center" and settings.convention.name.startswith(("pillow", "torch"))
        like = settings.arguments["like"] if keeps else None
        return settings.replace(
            **_AS_LABELS, like=like, sampling=sampling, pad_value=fill, dtype=data_type.value
        )


def _labels(mask: Any) -> Any:
    """A Pillow image's own numbers, and not the colours that a palette gives them."""
    return np.asarray(mask) if is_pillow_image(mask) else mask
