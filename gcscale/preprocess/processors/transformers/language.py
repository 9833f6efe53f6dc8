"""The models that take pictures and text. Most take any size, as patches."""

from functools import partial
from typing import Any

from gcscale.preprocess.processors.keywords import Keywords, rule
from gcscale.preprocess.processors.transformers.attributes import (
    Attributes,
    Reader,
    Rules,
    as_clip,
    centred,
    to_multiple,
    with_inputs,
)


def _constant(value: Any) -> dict[str, Any]:
    return {"of": "constant", "value": value}


def _llava(given: Attributes) -> Keywords:
    if not given.do_pad:
        return {}
    return {
        "precrop": [rule("square", side="long")],
        "pad_value": [int(255 * each) for each in given.image_mean],
        "pad_rounding": "floor",
    }


def _janus(given: Attributes) -> Keywords:
    rules = [rule("within", size=given.pair(), formula="factor"), rule("at_least", size=given.min_size)]
    padded = centred(given.pair(), pad_value=given.background_color) if given.do_pad else {}
    return padded | {"scaling": rules}


def _aria(given: Attributes) -> Keywords:
    side = given.max_image_size
    rules = [
        rule("within", size=side, rounding="floor", formula="pinned"),
        rule("at_least", size=given.min_image_size),
    ]
    others = with_inputs(
        pixel_mask={"of": "pixel_mask", "dtype": "bool"}, num_crops={"of": "literal", "value": 1}
    )
    return others | {"scaling": rules, "size": [side, side], "pad_normalized": False}


def _pixtral(given: Attributes) -> Keywords:
    size = given.sides().get("longest_edge") or given.pair()
    within = rule("within", size=size, rounding="floor", formula="divisor", enlarge=False)
    patch = given.sides("patch_size")["height"]
    return with_inputs(image_sizes="scaled_sizes") | {"scaling": [within, *to_multiple(patch, "ceil")]}


def _idefics2(given: Attributes) -> Keywords:
    size, options = given.sides(), as_clip(given)
    if given.do_pad:
        options["inputs"]["pixel_attention_mask"] = {"of": "pixel_mask", "new_axis": 0}
    if "longest_edge" in size:
        within = rule("within", size=size["longest_edge"], rounding="floor", formula="aspect", enlarge=False)
        options["scaling"] = [within, rule("at_least", size=size["shortest_edge"])]
    return options


def _fuyu(given: Attributes) -> Keywords:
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


def _emu3(given: Attributes) -> Keywords:
    return with_inputs(image_sizes="scaled_sizes") | {"scaling": _pixel_range(given, given.spatial_factor)}


def _qwen(given: Attributes, grow: Keywords | None = None, frames: int = 1, **layout: Any) -> Keywords:
    """`grow` says how a picture that is under one merged patch is first enlarged."""
    multiple = given.patch_size * given.merge_size * (given.patch_expand_factor or 1)
    rules = [] if grow is None else [rule("cover", size=multiple, shrink=False, **grow)]
    patches = {"size": given.patch_size, "merge": given.merge_size, "repeat": given.temporal_patch_size}
    return with_inputs(image_grid_thw="grid_thw") | {
        "scaling": rules + _pixel_range(given, multiple, frames),
        "patches": patches | layout,
    }


def _glm(given: Attributes, **layout: Any) -> Keywords:
    return _qwen(given, {"rounding": "floor", "formula": "factor"}, given.temporal_patch_size, **layout)


def _video_llama(given: Attributes) -> Keywords:
    return _qwen(given) | with_inputs(
        image_grid_thw="grid_thw", image_merge_sizes=_constant(given.merge_size)
    )


def _kimi(given: Attributes) -> Keywords:
    patch = given.patch_size
    limit = rule(
        "limit_patches", patch=patch, count=given.max_patches, long=given.sides()["max_height"] * patch
    )
    return with_inputs(image_grid_thw="grid_thw") | {
        "scaling": [limit],
        "multiple": patch * given.merge_size,
        "pad_normalized": False,
        "patches": {"size": patch, "flat": False},
    }


def _nemotron(given: Attributes) -> Keywords:
    patch, merge = given.patch_size, round(1 / given.downsample_ratio)
    most = min((given.max_model_len - 4) * merge**2, given.max_num_patches)
    grid = rule("patch_range", patch=patch, least=given.min_num_patches, most=most, multiple=merge)
    return with_inputs(image_grid_hw="grid_hw") | {
        "scaling": [grid],
        "as_float": True,
        "patches": {"size": patch},
    }


def _siglip2(given: Attributes) -> Keywords:
    patch, count = given.patch_size, given.max_num_patches
    others = with_inputs(
        pixel_attention_mask={"of": "patch_mask", "dtype": "int32"}, spatial_shapes="grid_hw"
    )
    return others | {
        "scaling": [rule("fill_patches", patch=patch, count=count)],
        "patches": {"size": patch, "order": "yxct", "count": count},
    }


def _gemma4(given: Attributes, pooled: bool = False) -> Keywords:
    """A token is a square of patches. `pooled` says that each is stored as one large patch."""
    tokens, side = given.max_soft_tokens, given.pooling_kernel_size * given.patch_size
    per_token = 1 if pooled else given.pooling_kernel_size**2
    others = with_inputs(
        image_position_ids="patch_positions",
        num_soft_tokens_per_image={"of": "patch_counts", "per": per_token},
    )
    rules = [
        rule("aspect_limit", most=tokens),
        rule("area", pixels=tokens * side**2),
        *to_multiple(side, "floor"),
    ]
    patches = {"size": side if pooled else given.patch_size, "order": "yxct", "count": tokens * per_token}
    return others | {"scaling": rules, "patches": patches}


def _neomme(given: Attributes) -> Keywords:
    """Only at each picture's own size."""
    return with_inputs(image_grid_hw="grid_hw") | {
        "scaling": None if given.max_side or given.sides() else [],
        "pad_normalized": False,
        "patches": {"size": given.patch_size, "order": "yxct"},
    }


READERS: dict[str, Reader] = {
    "Llava": _llava,
    "Janus DeepseekVL": _janus,
    "Aria": _aria,
    "Pixtral": _pixtral,
    "Idefics": lambda given: {"scaling": [rule("fixed", size=given.pair("image_size"))]},
    "Idefics2": _idefics2,
    "Gemma3": lambda given: with_inputs(num_crops=_constant(0)),
    "GotOcr2": lambda given: with_inputs(num_patches=_constant(1)),
    "Ovis2": lambda given: with_inputs(grids=_constant([1, 1])),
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
}
