"""transformers' image processors. They share standard steps, from which a model's reader may depart.

A model is named by its class, less `ImageProcessor`. One that is not listed is read as standard. No reading
is trusted: each is run beside the processor before it is used.
"""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from gcscale.preprocess.processors import proof
from gcscale.preprocess.processors.keywords import Keywords, filter_name, plainest, with_tensors
from gcscale.preprocess.processors.proof import Constructor, ModelInputs, Original, refusal
from gcscale.preprocess.processors.transformers import language, refused, vision
from gcscale.preprocess.processors.transformers.attributes import Attributes, standard_scaling

_READERS = {
    name: read for names, read in (vision.READERS | language.READERS).items() for name in names.split()
}
_REFUSED = {name: reason for reason, names in refused.REASONS.items() for name in names.split()}


def read(processor: Any, build: Constructor) -> Keywords:
    name = type(processor).__name__
    models = [re.sub("ImageProcessor(Pil|Fast)?$", "", kind.__name__) for kind in type(processor).__mro__]
    model = next((each for each in models if each in _READERS or each in _REFUSED), None)
    if model in _REFUSED:
        raise refusal(name, _REFUSED[model])
    attributes = Attributes(processor)
    for switch, effect in refused.SWITCHES.items():
        if getattr(attributes, switch):
            raise refusal(name, f"with {switch}=True it {effect}")
    on_pillow = attributes.backend != "torchvision" and not name.endswith("Fast")
    options = _standard(attributes, on_pillow)
    if model is not None:
        try:
            options |= _READERS[model](attributes)
        except (KeyError, TypeError) as error:
            raise refusal(
                name, f"its attributes are not those that this model usually has: {error!r}"
            ) from error
    if attributes.do_resize is not None and not attributes.do_resize:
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


def _run(processor: Any, images: list[Any]) -> ModelInputs:
    outputs = processor(images, return_tensors="pt" if find_spec("torch") else "np")
    return dict(outputs) if isinstance(outputs, Mapping) else {"pixel_values": outputs}


def _standard(given: Attributes, on_pillow: bool) -> Keywords:
    """Resize, crop the centre, rescale, normalise, and pad with zeros below and to the right."""
    options: Keywords = {
        "scaling": standard_scaling(given),
        "filter": "bilinear" if given.resample is None else filter_name(given.resample),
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


def _arithmetics(options: Keywords) -> list[Keywords]:
    """The backend's own first. Some models turn off antialiasing, or filter floats, in their code."""
    if options["filter"] == "nearest":
        return [options | {"sampling": "center"}, options | {"like": "torchvision"}]
    torch: list[Keywords] = [
        {"like": "torchvision"},
        {"like": "torchvision-v1"},
        {"like": "torchvision", "as_float": True},
    ]
    others = [each | {"antialias": antialias} for antialias in (True, False) for each in torch]
    if options["like"] == "torchvision":
        others = [*others[1:], {"like": proof.installed_pillow()}]
    return [options, *(options | each for each in others)]
