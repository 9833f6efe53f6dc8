"""torchvision's presets and transforms, v1 and v2, and timm's, which are built from them."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from gcscale.core.types import Array
from gcscale.preprocess.processors import proof
from gcscale.preprocess.processors.keywords import (
    Keywords,
    filter_name,
    plainest,
    rule,
    short_side,
    with_tensors,
)
from gcscale.preprocess.processors.proof import Constructor, ModelInputs, Original, refusal

_DIVIDE_BY_255 = ("ToTensor", "MaybeToTensor", "ConvertImageDtype", "ObjectDetection")
_KEEP_VALUES = ("PILToTensor", "MaybePILToTensor", "ToImage", "ToPILImage", "ToPureTensor", "Identity", "RGB")


class _StepReader:
    """The arguments that the steps so far add up to."""

    def __init__(self, name: str, float_frames: bool) -> None:
        self._name, self._floats = name, float_frames
        self._resized = self._normalized = False
        self.options: Keywords = {
            "size": None,
            "scaling": [],
            "anchor": "center",
            "pad_value": 0,
            "rescale": 1,
            "mean": 0,
            "std": 1,
            "frame_dtype": "float32" if float_frames else "uint8",
            "dtype": "float32" if float_frames else "uint8",
        }

    def add(self, step: Any) -> None:
        kind = type(step).__name__
        if kind in ("ImageClassification", "SemanticSegmentation"):
            if step.resize_size:
                self._resize(step, _resize_rules(step.resize_size, None))
            if kind == "ImageClassification":
                self._crop(step.crop_size * 2, 0)
            self._to_floats(1 / 255)
            self._normalize(step)
        elif kind == "Resize":
            self._resize(step, _resize_rules(step.size, step.max_size))
        elif kind == "ResizeKeepRatio" and step.longest in (0, 1) and not _is_random(step):
            name = "within" if step.longest else "cover"
            self._resize(step, [rule(name, size=list(step.size), formula="divisor")])
        elif kind == "CenterCrop" or (kind == "CenterCropOrPad" and step.padding_mode == "constant"):
            self._crop(step.size, getattr(step, "fill", 0))
        elif kind == "TrimBorder" and not self._resized and self.options["size"] is None:
            self.options["precrop"] = [rule("trim", border=step.border_size)]
        elif kind in _DIVIDE_BY_255:
            self._to_floats(1 / 255)
        elif kind == "ToDtype":
            self._to_floats(1 / 255 if step.scale else 1, step.dtype)
        elif kind == "Normalize":
            self._normalize(step)
        # A function is most often `image.convert("RGB")`. If it does more, the proof fails.
        elif kind not in (*_KEEP_VALUES, "Lambda", "function"):
            reason = "is random" if "Rand" in kind or _is_random(step) else "has no counterpart"
            raise refusal(self._name, f"its step {kind} {reason}")

    def _resize(self, step: Any, rules: list[dict[str, Any]]) -> None:
        if self._resized:
            raise refusal(self._name, "it resizes twice")
        if self.options["size"] is not None:
            crop = rule("fixed", size=self.options["size"])
            self.options |= {"size": None, "precrop": [*self.options.get("precrop", []), crop]}
        self.options |= {
            "scaling": rules,
            "filter": filter_name(step.interpolation),
            "as_float": self._floats,
        }
        self._resized = True

    def _crop(self, size: Any, fill: Any) -> None:
        if self.options["size"] is not None:
            raise refusal(self._name, "it crops twice")
        self.options |= {"size": list(size[:2]), "pad_value": fill, "pad_normalized": self._normalized}

    def _to_floats(self, factor: float, dtype: Any = "float32") -> None:
        if isinstance(dtype, dict):  # by the class of the input
            dtype = next((each for key, each in dtype.items() if "Image" in str(key)), dtype.get("others"))
        name = str(dtype).removeprefix("torch.")
        if name == "float32" and not self._floats:
            self.options |= {"rescale": factor, "dtype": name}
            self._floats = True
        elif name != self.options["dtype"]:
            raise refusal(self._name, f"it converts to {name}; convert to float32, and override dtype=")

    def _normalize(self, step: Any) -> None:
        mean, std = (np.asarray(each, np.float64).ravel() for each in (step.mean, step.std))
        before = self.options["std"]
        self.options |= {
            "mean": (self.options["mean"] + mean * before).tolist(),
            "std": (std * before).tolist(),
        }
        self._normalized = True


def read(transform: Any, build: Constructor) -> Keywords:
    """The same transform filters a Pillow image with Pillow and a tensor with torch, so each is proved."""
    name = type(transform).__name__
    on_pillow, on_bytes, on_floats = (
        Original(name, lambda images: _run(transform, images), convert)
        for convert in (proof.as_pillow_image, _as_tensor, lambda pixels: _as_tensor(pixels) / 255)
    )
    options = _read_steps(transform, float_frames=False)
    if on_pillow.takes_images():
        options = proof.prove(on_pillow, _arithmetics(options, proof.installed_pillow()), build)
    if on_bytes.takes_images():
        on_tensors = proof.prove(on_bytes, _arithmetics(options), build)
        return with_tensors(options if "like" in options else on_tensors, on_tensors)
    if "like" in options:
        return options
    return proof.prove(on_floats, _arithmetics(_read_steps(transform, float_frames=True)), build)


def _read_steps(transform: Any, float_frames: bool) -> Keywords:
    reader = _StepReader(type(transform).__name__, float_frames)
    for step in _steps(transform):
        reader.add(step)
    return plainest(reader.options)


def _steps(transform: Any) -> Iterator[Any]:
    kind = type(transform).__name__
    if kind in ("Compose", "Sequential"):
        for step in transform.transforms if kind == "Compose" else transform:
            yield from _steps(step)
    else:
        yield transform


def _is_random(step: Any) -> bool:
    chances = (getattr(step, name, 0) for name in ("random_scale_prob", "random_aspect_prob", "p"))
    return any(chances) or isinstance(getattr(step, "interpolation", None), (tuple, list))


def _resize_rules(size: Any, max_size: int | None) -> list[dict[str, Any]]:
    sides = [] if size is None else np.atleast_1d(size).tolist()
    if len(sides) == 2:
        return [rule("fixed", size=sides)]
    cap = [rule("within", size=max_size, rounding="floor", enlarge=not sides)] if max_size else []
    return [*map(short_side, sides), *cap]


def _arithmetics(options: Keywords, *pillow: str) -> list[Keywords]:
    """Pillow's if it may be the one that filters, then torchvision's two."""
    if options.get("filter") == "nearest":
        choices: list[Keywords] = [{"sampling": "top_left"}, {"sampling": "center"}]
    else:
        choices = [{}, {"antialias": False}]
    on_torch = [each | {"like": like} for each in choices for like in ("torchvision", "torchvision-v1")]
    plain = options | {"antialias": None, "sampling": None}
    return [plain | each for each in [*({"like": like} for like in pillow), *on_torch]]


def _as_tensor(pixels: Array) -> Any:
    return sys.modules["torch"].from_numpy(pixels).permute(2, 0, 1).contiguous()


def _run(transform: Any, images: list[Any]) -> ModelInputs:
    results = [transform(image) for image in images]
    arrays = [
        np.asarray(each) if hasattr(each, "shape") else np.asarray(each).transpose(2, 0, 1)
        for each in results
    ]
    return {"pixel_values": np.stack(arrays)}
