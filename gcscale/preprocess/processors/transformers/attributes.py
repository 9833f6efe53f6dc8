"""A processor's attributes, and the steps that many models build from them."""

from collections.abc import Callable
from typing import Any

from gcscale.preprocess.processors.keywords import Keywords, rule, short_side

Rules = list[dict[str, Any]]


class Attributes:
    """A processor's attributes, with None for those that it lacks."""

    def __init__(self, processor: Any) -> None:
        self._processor = processor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._processor, name, None)

    def sides(self, name: str = "size") -> dict[str, int]:
        """A size, which is a dict or a `SizeDict`, without its unset keys."""
        value = getattr(self, name)
        if isinstance(value, int):
            return {"height": value, "width": value}
        return {key: side for key, side in dict(value or {}).items() if side is not None}

    def pair(self, name: str = "size") -> list[int] | None:
        sides = self.sides(name)
        return [sides["height"], sides["width"]] if "height" in sides else None


# From a model's attributes to the keywords in which it departs from the standard steps.
Reader = Callable[[Attributes], Keywords]


def standard_scaling(given: Attributes) -> Rules | None:
    """The standard resize, which the keys of `size` choose."""
    size = given.sides()
    if "shortest_edge" in size and "longest_edge" in size:
        return [rule("capped", short=size["shortest_edge"], long=size["longest_edge"])]
    if "shortest_edge" in size:
        return [short_side(size["shortest_edge"])]
    if "max_height" in size:
        return [
            rule("within", size=[size["max_height"], size["max_width"]], rounding="floor", formula="factor")
        ]
    return [rule("fixed", size=given.pair())] if "height" in size else None


def with_inputs(**others: Any) -> Keywords:
    """The model's inputs besides the pixels, by their keys."""
    return {"inputs": {"pixel_values": "pixels", **others}}


def centred(size: Any, **others: Any) -> Keywords:
    """Cropped or padded about the centre, before normalising."""
    return {"size": size, "anchor": "center", "crop_rounding": "floor", "pad_normalized": False, **others}


def to_multiple(of: int | None, rounding: str) -> Rules:
    return [rule("multiple", of=of, rounding=rounding)] if of and of > 1 else []


def as_clip(given: Attributes) -> Keywords:
    """A list of frames is one video."""
    return {"inputs": {"pixel_values": {"of": "pixels", "new_axis": 0}}}
