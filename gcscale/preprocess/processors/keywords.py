"""What the readers share: writing what they read as keywords of `Preprocess`, in its plainest form."""

from typing import Any

import numpy as np

Keywords = dict[str, Any]  # arguments of `Preprocess`

_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def filter_name(resample: Any) -> str:
    """From Pillow's number for it, or from torchvision's `InterpolationMode`."""
    if isinstance(resample, (int, np.integer)):
        return _PILLOW_FILTERS.get(int(resample), f"number {resample}")
    return str(getattr(resample, "value", resample)).removesuffix("-exact")


def rule(name: str, **parameters: Any) -> dict[str, Any]:
    return {"rule": name, **parameters}


def short_side(length: int) -> dict[str, Any]:
    """As torchvision and transformers resize to one number."""
    return rule("cover", size=length, rounding="floor")


def plainest(options: Keywords) -> Keywords:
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


def with_tensors(options: Keywords, on_tensors: Keywords) -> Keywords:
    """`options`, and where they differ, what the library does to torch tensors on the CPU and on CUDA."""
    cpu = {key: on_tensors.get(key) for key in ("like", "antialias", "sampling")}
    cuda = cpu
    # torch has no Lanczos filter on CUDA, so there too the CPU's is kept.
    filters_bytes = options.get("filter") in ("bilinear", "bicubic") and not options.get("as_float")
    if filters_bytes and on_tensors["like"].startswith("torchvision"):
        cuda = cpu | {"like": "torchvision-cuda"}
    own = {key: options.get(key) for key in cpu}
    differing = {device: each for device, each in (("cpu", cpu), ("cuda", cuda)) if each != own}
    return options | {"for_tensors": differing or None}
