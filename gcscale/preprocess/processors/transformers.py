"""transformers' image processors: the attributes that they all share, and the proof."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np

from gcscale.preprocess.processors import proof
from gcscale.preprocess.processors.options import plainest, with_tensors
from gcscale.preprocess.processors.proof import Build, Options, Original, Outputs, refusal
from gcscale.preprocess.processors.transformers_models import (
    READERS,
    SWITCHES,
    UNSUPPORTED,
    Attributes,
    scaling,
)

_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}  # Pillow's


def read(processor: Any, build: Build) -> Options:
    name = type(processor).__name__
    models = [re.sub("ImageProcessor(Pil|Fast)?$", "", kind.__name__) for kind in type(processor).__mro__]
    model = next((each for each in models if each in READERS or each in UNSUPPORTED), None)
    if model in UNSUPPORTED:
        raise refusal(name, UNSUPPORTED[model])
    attributes = Attributes(processor)
    for switch, effect in SWITCHES.items():
        if getattr(attributes, switch):
            raise refusal(name, f"with {switch}=True it {effect}")
    on_pillow = attributes.backend != "torchvision" and not name.endswith("Fast")
    options = _standard(attributes, on_pillow)
    if model is not None:
        try:
            options |= READERS[model](attributes)
        except (KeyError, TypeError) as error:
            raise refusal(
                name, f"its attributes are not those that this model usually has: {error!r}"
            ) from error
    if not attributes.do_resize and attributes.do_resize is not None:
        options["scaling"] = []
    if options["scaling"] is None:
        raise refusal(name, f"the resize to size={attributes.sides('size')} is not one that it knows")
    options = plainest(options)

    original = Original(name, lambda images: _run(processor, images), proof.as_pillow_image)
    options = proof.prove(original, _arithmetics(options), build)
    options = with_tensors(options, options)
    # Whether alpha is dropped or laid over white depends on the release.
    translucent = [proof.noise((61, 83), 4)]
    for background in (None, 255):
        if proof.agrees(original, options | {"background": background}, build, translucent):
            return options | {"background": background}
    if not attributes.do_convert_rgb:  # it keeps alpha as a fourth channel, which no model here takes
        return options
    raise refusal(name, "its conversion to RGB neither drops alpha nor lays it over white")


def _run(processor: Any, images: list[Any]) -> Outputs:
    outputs = processor(images, return_tensors="pt" if find_spec("torch") else "np")
    return dict(outputs) if isinstance(outputs, Mapping) else {"pixel_values": outputs}


def _standard(given: Attributes, on_pillow: bool) -> Options:
    """Resize, crop the centre, rescale, normalise, and pad with zeros below and to the right."""
    options: Options = {
        "scaling": scaling(given),
        "filter": _filter(given.resample),
        "like": proof.installed_pillow() if on_pillow else "torchvision",
        "rescale": given.rescale_factor if given.do_rescale else 1,
        "mean": given.image_mean if given.do_normalize else 0,
        "std": given.image_std if given.do_normalize else 1,
        "pad_value": 0,
    }
    if on_pillow:
        options["frame_dtype"] = "uint8"  # it turns other types into bytes, by rules that read the values
    if given.do_center_crop:
        return options | {
            "size": given.pair("crop_size"),
            "anchor": "center",
            "crop_rounding": "floor",
            "pad_rounding": "ceil" if on_pillow else "floor",
        }
    size = given.pair("pad_size") if given.do_pad else None
    return options | {"size": size, "anchor": "top_left", "pad_normalized": True}


def _filter(resample: Any) -> str:
    """From Pillow's number for it, or from torchvision's `InterpolationMode`."""
    if isinstance(resample, (int, np.integer)):
        return _FILTERS.get(int(resample), f"number {resample}")
    return "bilinear" if resample is None else str(getattr(resample, "value", resample)).partition("-")[0]


def _arithmetics(options: Options) -> list[Options]:
    """The backend's own first. Some models turn off antialiasing, or filter floats, in their code."""
    if options["filter"] == "nearest":
        return [options | {"sampling": "center"}, options | {"like": "torchvision"}]
    torch: list[Options] = [
        {"like": "torchvision"},
        {"like": "torchvision-v1"},
        {"like": "torchvision", "as_float": True},
    ]
    others = [each | {"antialias": antialias} for antialias in (True, False) for each in torch]
    if options["like"] == "torchvision":
        others = [*others[1:], {"like": proof.installed_pillow()}]
    return [options, *(options | each for each in others)]
