"""How each of transformers' models departs from the standard steps, as arguments of `Preprocess`.

A model is named by its class, less `ImageProcessor`. One that is not listed is read as standard. Nothing
here is trusted: every reading is run beside the processor before it is used.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gcscale.preprocess.processors.options import rule, short_side
from gcscale.preprocess.processors.proof import Options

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


def scaling(given: Attributes) -> Rules | None:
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


def _inputs(**others: Any) -> Options:
    return {"inputs": {"pixel_values": "pixels", **others}}


def _constant(value: Any) -> dict[str, Any]:
    return {"of": "constant", "value": value}


def _centre(size: Any, **others: Any) -> Options:
    """Cropped or padded about the centre, before normalising."""
    return {"size": size, "anchor": "center", "crop_rounding": "floor", "pad_normalized": False, **others}


def _multiple(of: int | None, rounding: str) -> Rules:
    return [rule("multiple", of=of, rounding=rounding)] if of and of > 1 else []


def _as_bgr(given: Attributes) -> Options:
    """Channels that are reversed after normalising take their mean and deviation with them."""
    if not given.do_normalize:
        return {"order": "bgr"}
    mean, std = (np.atleast_1d(each)[::-1].tolist() for each in (given.image_mean, given.image_std))
    return {"order": "bgr", "mean": mean, "std": std}


# Classifiers


def _convnext(given: Attributes) -> Options:
    side = given.sides()["shortest_edge"]
    if side >= 384:
        return {"scaling": [rule("fixed", size=[side, side])]}
    return _centre([side, side], scaling=[short_side(int(side / given.crop_pct))])


def _poolformer(given: Attributes) -> Options:
    size, fraction = given.sides(), given.crop_pct
    if not fraction:
        return {}
    sides = [int(size.get(key, size.get("shortest_edge", 0)) / fraction) for key in ("height", "width")]
    return {"scaling": [short_side(sides[0]) if sides[0] == sides[1] else rule("fixed", size=sides)]}


def _levit(given: Attributes) -> Options:
    side = given.sides().get("shortest_edge")
    return {"scaling": [short_side(int(256 / 224 * side))]} if side else {}


def _rescale_offset(given: Attributes, offset: bool, divisions: int = 1) -> Options:
    """One is subtracted after rescaling, or the deviation divides more than once."""
    mean, std = (given.image_mean, given.image_std) if given.do_normalize else (0, 1)
    std = np.multiply(std, np.power(given.image_std, divisions - 1))
    return {"mean": np.add(mean, 1 if offset else 0).tolist(), "std": std.tolist()}


def _perceiver(given: Attributes) -> Options:
    if not given.do_center_crop:
        return {}
    fraction = given.sides()["height"] / given.sides("crop_size")["height"]
    precrop = [rule("square", side="short", fraction=fraction)]
    return {"size": given.pair(), "precrop": precrop}


def _llava(given: Attributes) -> Options:
    if not given.do_pad:
        return {}
    return {
        "precrop": [rule("square", side="long")],
        "pad_value": [int(255 * each) for each in given.image_mean],
        "pad_rounding": "floor",
    }


def _pp_lcnet(given: Attributes) -> Options:
    if not given.resize_short:
        return _as_bgr(given)
    first = rule("cover", size=given.resize_short, formula="factor")
    return _as_bgr(given) | {"scaling": [first, *_multiple(given.size_divisor, "ceil")]}


# Detection, segmentation and depth


def _detr(given: Attributes) -> Options:
    return _inputs(pixel_mask="pixel_mask") if given.do_pad else {}


def _yolos(given: Attributes) -> Options:
    (first,) = scaling(given) or [{}]
    if first.get("rule") != "capped":
        return _detr(given)
    return _detr(given) | {"scaling": [first | {"keep_portrait": False}, *_multiple(16, "floor")]}


def _maskformer(given: Attributes) -> Options:
    rules = [*(scaling(given) or []), *_multiple(given.size_divisor, "ceil")]
    return _inputs(pixel_mask="pixel_mask") | {"scaling": rules, "size": given.pair("pad_size")}


def _vilt(given: Attributes) -> Options:
    side = given.sides()["shortest_edge"]
    rules = [
        rule("cover", size=side, rounding="none", formula="pinned"),
        rule("within", size=int(1333 / 800 * side), rounding="none", formula="factor", enlarge=False),
        rule("multiple", of=1, rounding="half_up"),
        *_multiple(given.size_divisor, "floor"),
    ]
    crop = given.sides("crop_size").get("shortest_edge") if given.do_center_crop else None
    if crop is None:
        return _detr(given) | {"scaling": rules}
    mask = _inputs(pixel_mask="ones") if given.do_pad else {}  # the crop's own padding is not masked
    return mask | {"scaling": rules, "size": [crop, crop]}


def _sam(given: Attributes) -> Options:
    longest = rule("within", size=given.sides()["longest_edge"], rounding="half_up", formula="factor")
    return _inputs(original_sizes="frame_sizes", reshaped_input_sizes="scaled_sizes") | {"scaling": [longest]}


def _dpt(given: Attributes) -> Options:
    first = rule("fixed", size=given.pair())
    if given.keep_aspect_ratio:
        first = rule("closest", size=given.pair(), rounding="none", formula="factor")
    options: Options = {"scaling": [first, *_multiple(given.ensure_multiple_of, "half_even")]}
    if given.do_pad and given.size_divisor:
        options |= {"multiple": given.size_divisor, "anchor": "center"}
    return options


def _sapiens(given: Attributes) -> Options:
    within = rule("within", size=given.pair(), rounding="floor", formula="factor")
    return _centre(given.pair(), scaling=[within]) if given.do_pad else {}


def _text_detector(given: Attributes) -> Options:
    name, limit = ("cover" if given.limit_type == "min" else "within"), given.limit_type
    scale = partial(rule, rounding="floor", formula="factor")
    rules = [
        scale(name, size=given.limit_side_len, enlarge=limit != "max", shrink=limit != "min"),
        scale("within", size=given.max_side_limit, enlarge=False),
        *_multiple(32, "half_even"),
        rule("at_least", size=32),
    ]
    sizes = _inputs(target_sizes={"of": "frame_sizes", "dtype": "float32"})
    return _as_bgr(given) | sizes | {"scaling": rules}


def _table_reader(given: Attributes) -> Options:
    """Its own bilinear filter has the 11-bit weights of XNNPACK's."""
    within = rule("within", size=max(given.sides().values()), formula="factor")
    return {"scaling": [within], "like": "tflite", "sampling": "center"}


# Vision and language


def _janus(given: Attributes) -> Options:
    rules = [rule("within", size=given.pair(), formula="factor"), rule("at_least", size=given.min_size)]
    padded = _centre(given.pair(), pad_value=given.background_color) if given.do_pad else {}
    return padded | {"scaling": rules}


def _aria(given: Attributes) -> Options:
    side = given.max_image_size
    rules = [
        rule("within", size=side, rounding="floor", formula="pinned"),
        rule("at_least", size=given.min_image_size),
    ]
    others = _inputs(
        pixel_mask={"of": "pixel_mask", "dtype": "bool"}, num_crops={"of": "literal", "value": 1}
    )
    return others | {"scaling": rules, "size": [side, side], "pad_normalized": False}


def _pixtral(given: Attributes) -> Options:
    size = given.sides().get("longest_edge") or given.pair()
    within = rule("within", size=size, rounding="floor", formula="divisor", enlarge=False)
    patch = given.sides("patch_size")["height"]
    return _inputs(image_sizes="scaled_sizes") | {"scaling": [within, *_multiple(patch, "ceil")]}


def _idefics2(given: Attributes) -> Options:
    size, options = given.sides(), _clip(given)
    if given.do_pad:
        options["inputs"]["pixel_attention_mask"] = {"of": "pixel_mask", "new_axis": 0}
    if "longest_edge" in size:
        within = rule("within", size=size["longest_edge"], rounding="floor", formula="aspect", enlarge=False)
        options["scaling"] = [within, rule("at_least", size=size["shortest_edge"])]
    return options


def _fuyu(given: Attributes) -> Options:
    inputs = {
        "images": {"of": "pixels", "new_axis": 1},
        "image_unpadded_heights": {"of": "scaled_heights", "new_axis": 1},
        "image_unpadded_widths": {"of": "scaled_widths", "new_axis": 1},
        "image_scale_factors": {"of": "scale_factors", "new_axis": 1, "dtype": "float32"},
        "image_sizes": "frame_sizes",
    }
    return {
        "scaling": [rule("within", size=given.pair(), rounding="floor", formula="factor", enlarge=False)],
        "size": given.pair() if given.do_pad else None,
        "pad_value": given.padding_value,
        "pad_normalized": False,
        "inputs": inputs,
    }


def _pixel_range(given: Attributes, multiple: int, frames: int = 1) -> Rules:
    size = given.sides()
    least, most = (
        size.get(key) or size[edge]
        for key, edge in (("min_pixels", "shortest_edge"), ("max_pixels", "longest_edge"))
    )
    budget = rule("pixel_range", least=least / frames, most=most / frames, multiple=multiple)
    return [rule("aspect_limit", most=200), budget]


def _emu3(given: Attributes) -> Options:
    return _inputs(image_sizes="scaled_sizes") | {"scaling": _pixel_range(given, given.spatial_factor)}


def _qwen(given: Attributes, grow: Options | None = None, frames: int = 1, **layout: Any) -> Options:
    """`grow` says how a picture that is under one merged patch is first enlarged."""
    multiple = given.patch_size * given.merge_size * (given.patch_expand_factor or 1)
    rules = [] if grow is None else [rule("cover", size=multiple, shrink=False, **grow)]
    patches = {"size": given.patch_size, "merge": given.merge_size, "repeat": given.temporal_patch_size}
    return _inputs(image_grid_thw="grid_thw") | {
        "scaling": rules + _pixel_range(given, multiple, frames),
        "patches": patches | layout,
    }


def _glm(given: Attributes, **layout: Any) -> Options:
    return _qwen(given, {"rounding": "floor", "formula": "factor"}, given.temporal_patch_size, **layout)


def _video_llama(given: Attributes) -> Options:
    return _qwen(given) | _inputs(image_grid_thw="grid_thw", image_merge_sizes=_constant(given.merge_size))


def _kimi(given: Attributes) -> Options:
    patch = given.patch_size
    limit = rule(
        "limit_patches", patch=patch, count=given.max_patches, long=given.sides()["max_height"] * patch
    )
    return _inputs(image_grid_thw="grid_thw") | {
        "scaling": [limit],
        "multiple": patch * given.merge_size,
        "pad_normalized": False,
        "patches": {"size": patch, "flat": False},
    }


def _nemotron(given: Attributes) -> Options:
    patch, merge = given.patch_size, round(1 / given.downsample_ratio)
    most = min((given.max_model_len - 4) * merge**2, given.max_num_patches)
    grid = rule("patch_range", patch=patch, least=given.min_num_patches, most=most, multiple=merge)
    return _inputs(image_grid_hw="grid_hw") | {
        "scaling": [grid],
        "as_float": True,
        "patches": {"size": patch},
    }


def _siglip2(given: Attributes) -> Options:
    patch, count = given.patch_size, given.max_num_patches
    others = _inputs(pixel_attention_mask={"of": "patch_mask", "dtype": "int32"}, spatial_shapes="grid_hw")
    return others | {
        "scaling": [rule("fill_patches", patch=patch, count=count)],
        "patches": {"size": patch, "order": "yxct", "count": count},
    }


def _gemma4(given: Attributes, pooled: bool = False) -> Options:
    """A token is a square of patches. `pooled` says that each is stored as one large patch."""
    tokens, side = given.max_soft_tokens, given.pooling_kernel_size * given.patch_size
    per_token = 1 if pooled else given.pooling_kernel_size**2
    others = _inputs(
        image_position_ids="patch_positions",
        num_soft_tokens_per_image={"of": "patch_counts", "per": per_token},
    )
    rules = [
        rule("aspect_limit", most=tokens),
        rule("area", pixels=tokens * side**2),
        *_multiple(side, "floor"),
    ]
    patches = {"size": side if pooled else given.patch_size, "order": "yxct", "count": tokens * per_token}
    return others | {"scaling": rules, "patches": patches}


def _neomme(given: Attributes) -> Options:
    """Only at each picture's own size."""
    return _inputs(image_grid_hw="grid_hw") | {
        "scaling": None if given.max_side or given.sides() else [],
        "pad_normalized": False,
        "patches": {"size": given.patch_size, "order": "yxct"},
    }


# Video: a list of frames is one clip


def _clip(given: Attributes) -> Options:
    return {"inputs": {"pixel_values": {"of": "pixels", "new_axis": 0}}}


def _tvp(given: Attributes) -> Options:
    options = _clip(given) | (_as_bgr(given) if given.do_flip_channel_order else {})
    if longest := given.sides().get("longest_edge"):
        options["scaling"] = [rule("within", size=longest, rounding="floor", formula="share")]
    return options


_Reader = Callable[[Attributes], Options]
_FAMILIES: dict[str, _Reader] = {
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
    "OneFormer": lambda given: _inputs(
        pixel_mask="pixel_mask", task_inputs={"of": "literal", "value": ["the task is panoptic"]}
    ),
    "Eomt": lambda given: _inputs(patch_offsets={"of": "literal", "value": []}),
    "Vilt BridgeTower": _vilt,
    "Sam": _sam,
    "Sam2 Sam3": lambda given: _inputs(original_sizes="frame_sizes"),
    "DPT CHMv2 PromptDepthAnything": _dpt,
    "GLPN": lambda given: {"scaling": _multiple(given.size_divisor, "floor")},
    "Sapiens2": _sapiens,
    "TextNet": lambda given: {"scaling": [*(scaling(given) or []), *_multiple(given.size_divisor, "ceil")]},
    "PPOCRV5ServerDet": _text_detector,
    "SLANeXt": _table_reader,
    "Llava": _llava,
    "Janus DeepseekVL": _janus,
    "Aria": _aria,
    "Pixtral": _pixtral,
    "Idefics": lambda given: {"scaling": [rule("fixed", size=given.pair("image_size"))]},
    "Idefics2": _idefics2,
    "Gemma3": lambda given: _inputs(num_crops=_constant(0)),
    "GotOcr2": lambda given: _inputs(num_patches=_constant(1)),
    "Ovis2": lambda given: _inputs(grids=_constant([1, 1])),
    "Emu3 Apertus1p5": _emu3,
    "Qwen2VL CohereCompass Ernie4_5_VLMoe MiniMaxM3VL": _qwen,
    "HunYuanVL HYV4VL": lambda given: _qwen(given, merge=1) | {"filter": "bicubic"},
    "PaddleOCRVL": partial(_qwen, grow={}, merge=1, flat=False),
    "Ovis2_5": partial(_qwen, grow={"formula": "factor"}),
    "Glm4v Glm46V Glmga": _glm,
    "Cosmos3Edge": partial(_glm, order="yxct"),
    "VideoLlama3": _video_llama,
    "Kimi_K25": _kimi,
    "Fuyu": _fuyu,
    "NemotronH_Omni_Reasoning_V3": _nemotron,
    "Siglip2": _siglip2,
    "Gemma4": _gemma4,
    "Gemma4Unified": partial(_gemma4, pooled=True),
    "NeoMME": _neomme,
    "VideoLlava": lambda given: {"inputs": {"pixel_values_images": "pixels"}},
    "VideoMAE": _clip,
    "Vivit": lambda given: _clip(given) | _rescale_offset(given, given.offset),
    "Tvp": _tvp,
}
READERS = {model: reader for models, reader in _FAMILIES.items() for model in models.split()}

_REASONS = {
    "it cuts an image into tiles": """
        Cohere2Vision DeepseekOcr2 GraniteDocling Idefics3 Lfm2Vl Llama4 LlavaNext LlavaOnevision MiniCPMOcr
        MiniCPMV4_6 Mllama Molmo2 PerceptionLM Phi4Multimodal SmolVLM Step3p7 UltraVBert UnlimitedOcr""",
    "it resizes twice": "DeepseekVLHybrid Donut",
    "it crops by what the image shows": "Nougat PPFormulaNet",
    "it normalises each image by its own statistics": "Kosmos2_5 Pix2Struct",
    "it takes pairs of images, and turns them gray": "EfficientLoFTR LightGlue SuperGlue",
    "it needs more than images": "VitMatte VitPose",
    "it pads by mirroring": "Swin2SR ZoeDepth",
    "it blurs before it resizes": "Owlv2",
    "it replaces colours by their clusters": "ImageGPT",
    "it returns the images that it was given": "UVDoc",
    "it sizes every image by the widest of the batch": "PPOCRV5ServerRec PPOCRV6SmallRec",
    "no size rule gives its grid of patches": """
        Glm5Next GlmImage Inkling Inkling2 MuseGlimmer""",
}
UNSUPPORTED = {model: reason for reason, models in _REASONS.items() for model in models.split()}

# Attributes that turn on a step which gcscale lacks, perhaps only for images unlike any probe.
SWITCHES = {
    "apply_ocr": "reads text",
    "do_align_long_axis": "turns images",
    "do_grayscale": "turns images gray",
    **dict.fromkeys(
        ("crop_to_patches", "do_image_splitting", "do_pan_and_scan", "do_split_image", "split_image"),
        "cuts an image into tiles",
    ),
}
