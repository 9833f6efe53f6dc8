"""The models that take only pictures: classifiers, detectors, segmenters, depth and video."""

from functools import partial

import numpy as np

from gcscale.preprocess.processors.keywords import Keywords, rule, short_side
from gcscale.preprocess.processors.transformers.attributes import (
    Attributes,
    Reader,
    as_clip,
    centred,
    standard_scaling,
    to_multiple,
    with_inputs,
)


def _as_bgr(given: Attributes) -> Keywords:
    """Channels that are reversed after normalising take their mean and deviation with them."""
    if not given.do_normalize:
        return {"order": "bgr"}
    mean, std = (np.atleast_1d(each)[::-1].tolist() for each in (given.image_mean, given.image_std))
    return {"order": "bgr", "mean": mean, "std": std}


# Classifiers


def _convnext(given: Attributes) -> Keywords:
    side = given.sides()["shortest_edge"]
    if side >= 384:
        return {"scaling": [rule("fixed", size=[side, side])]}
    return centred([side, side], scaling=[short_side(int(side / given.crop_pct))])


def _poolformer(given: Attributes) -> Keywords:
    size, fraction = given.sides(), given.crop_pct
    if not fraction:
        return {}
    sides = [int(size.get(key, size.get("shortest_edge", 0)) / fraction) for key in ("height", "width")]
    return {"scaling": [short_side(sides[0]) if sides[0] == sides[1] else rule("fixed", size=sides)]}


def _levit(given: Attributes) -> Keywords:
    side = given.sides().get("shortest_edge")
    return {"scaling": [short_side(int(256 / 224 * side))]} if side else {}


def _rescale_offset(given: Attributes, offset: bool, divisions: int = 1) -> Keywords:
    """One is subtracted after rescaling, or the deviation divides more than once."""
    mean, std = (given.image_mean, given.image_std) if given.do_normalize else (0, 1)
    std = np.multiply(std, np.power(given.image_std, divisions - 1))
    return {"mean": np.add(mean, 1 if offset else 0).tolist(), "std": std.tolist()}


def _perceiver(given: Attributes) -> Keywords:
    if not given.do_center_crop:
        return {}
    fraction = given.sides()["height"] / given.sides("crop_size")["height"]
    precrop = [rule("square", side="short", fraction=fraction)]
    return {"size": given.pair(), "precrop": precrop}


def _pp_lcnet(given: Attributes) -> Keywords:
    if not given.resize_short:
        return _as_bgr(given)
    first = rule("cover", size=given.resize_short, formula="factor")
    return _as_bgr(given) | {"scaling": [first, *to_multiple(given.size_divisor, "ceil")]}


# Detection, segmentation and depth


def _detr(given: Attributes) -> Keywords:
    return with_inputs(pixel_mask="pixel_mask") if given.do_pad else {}


def _yolos(given: Attributes) -> Keywords:
    (first,) = standard_scaling(given) or [{}]
    if first.get("rule") != "capped":
        return _detr(given)
    return _detr(given) | {"scaling": [first | {"keep_portrait": False}, *to_multiple(16, "floor")]}


def _maskformer(given: Attributes) -> Keywords:
    rules = [*(standard_scaling(given) or []), *to_multiple(given.size_divisor, "ceil")]
    return with_inputs(pixel_mask="pixel_mask") | {"scaling": rules, "size": given.pair("pad_size")}


def _vilt(given: Attributes) -> Keywords:
    side = given.sides()["shortest_edge"]
    rules = [
        rule("cover", size=side, rounding="none", formula="pinned"),
        rule("within", size=int(1333 / 800 * side), rounding="none", formula="factor", enlarge=False),
        rule("multiple", of=1, rounding="half_up"),
        *to_multiple(given.size_divisor, "floor"),
    ]
    crop = given.sides("crop_size").get("shortest_edge") if given.do_center_crop else None
    if crop is None:
        return _detr(given) | {"scaling": rules}
    mask = with_inputs(pixel_mask="ones") if given.do_pad else {}  # the crop's own padding is not masked
    return mask | {"scaling": rules, "size": [crop, crop]}


def _sam(given: Attributes) -> Keywords:
    longest = rule("within", size=given.sides()["longest_edge"], rounding="half_up", formula="factor")
    return with_inputs(original_sizes="frame_sizes", reshaped_input_sizes="scaled_sizes") | {
        "scaling": [longest]
    }


def _dpt(given: Attributes) -> Keywords:
    first = rule("fixed", size=given.pair())
    if given.keep_aspect_ratio:
        first = rule("closest", size=given.pair(), rounding="none", formula="factor")
    options: Keywords = {"scaling": [first, *to_multiple(given.ensure_multiple_of, "half_even")]}
    if given.do_pad and given.size_divisor:
        options |= {"multiple": given.size_divisor, "anchor": "center"}
    return options


def _sapiens(given: Attributes) -> Keywords:
    within = rule("within", size=given.pair(), rounding="floor", formula="factor")
    return centred(given.pair(), scaling=[within]) if given.do_pad else {}


def _text_detector(given: Attributes) -> Keywords:
    name, limit = ("cover" if given.limit_type == "min" else "within"), given.limit_type
    scale = partial(rule, rounding="floor", formula="factor")
    rules = [
        scale(name, size=given.limit_side_len, enlarge=limit != "max", shrink=limit != "min"),
        scale("within", size=given.max_side_limit, enlarge=False),
        *to_multiple(32, "half_even"),
        rule("at_least", size=32),
    ]
    sizes = with_inputs(target_sizes={"of": "frame_sizes", "dtype": "float32"})
    return _as_bgr(given) | sizes | {"scaling": rules}


def _table_reader(given: Attributes) -> Keywords:
    """Its own bilinear filter has the 11-bit weights of XNNPACK's."""
    within = rule("within", size=max(given.sides().values()), formula="factor")
    return {"scaling": [within], "like": "tflite", "sampling": "center"}


# Video


def _tvp(given: Attributes) -> Keywords:
    options = as_clip(given) | (_as_bgr(given) if given.do_flip_channel_order else {})
    if longest := given.sides().get("longest_edge"):
        options["scaling"] = [rule("within", size=longest, rounding="floor", formula="share")]
    return options


READERS: dict[str, Reader] = {
    "ConvNext": _convnext,
    "PoolFormer": _poolformer,
    "Levit": _levit,
    "EfficientNet": lambda given: _rescale_offset(given, given.rescale_offset, 2 if given.include_top else 1),
    "MobileViT": lambda given: _as_bgr(given) if given.do_flip_channel_order else {},
    "LayoutLMv2": _as_bgr,
    "Perceiver": _perceiver,
    "PPLCNet": _pp_lcnet,
    "Detr ConditionalDetr DeformableDetr GroundingDino RfDetr RTDetr": _detr,
    "Yolos": _yolos,
    "MaskFormer Mask2Former": _maskformer,
    "OneFormer": lambda given: with_inputs(
        pixel_mask="pixel_mask", task_inputs={"of": "literal", "value": ["the task is panoptic"]}
    ),
    "Eomt": lambda given: with_inputs(patch_offsets={"of": "literal", "value": []}),
    "Vilt BridgeTower": _vilt,
    "Sam": _sam,
    "Sam2 Sam3": lambda given: with_inputs(original_sizes="frame_sizes"),
    "DPT CHMv2 PromptDepthAnything": _dpt,
    "GLPN": lambda given: {"scaling": to_multiple(given.size_divisor, "floor")},
    "Sapiens2": _sapiens,
    "TextNet": lambda given: {
        "scaling": [*(standard_scaling(given) or []), *to_multiple(given.size_divisor, "ceil")]
    },
    "PPOCRV5ServerDet": _text_detector,
    "SLANeXt": _table_reader,
    "VideoMAE": as_clip,
    "Vivit": lambda given: as_clip(given) | _rescale_offset(given, given.offset),
    "Tvp": _tvp,
}
