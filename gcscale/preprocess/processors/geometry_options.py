"""What the readers share: writing size rules, and saying a geometry in its plainest form."""

from typing import Any

from gcscale.preprocess.processors.proof import Options


def rule(name: str, **parameters: Any) -> dict[str, Any]:
    return {"rule": name, **parameters}


def short_side(length: int) -> dict[str, Any]:
    """As torchvision and transformers resize to one number."""
    return rule("cover", size=length, rounding="floor")


def plainest(options: Options) -> Options:
    """With `fit` in place of `scaling` where that says the same, so that `size` can be overridden."""
    scaling, size = options["scaling"], options["size"]
    rest = {key: value for key, value in options.items() if key != "scaling"}
    if len(scaling) != 1 or options.get("multiple"):
        return options
    (only,) = scaling
    if only["rule"] == "fixed" and size in (None, only["size"]):
        return rest | {"size": only["size"], "anchor": "center"}
    if size and options["anchor"] == "center" and only == short_side(only.get("size", 0)):
        return rest | {"fit": "center_crop", "short_side": only["size"]}
    return options
