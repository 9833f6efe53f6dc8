"""Other libraries' resizes, as weight tables and rounding rules. `resolve` turns `like=` into one."""

from functools import cache
from importlib import import_module
from typing import Any

from gcscale.conventions.exact import Exact
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError

# Module, class and fields. A module is imported when it is first asked for, to keep start-up quick.
_CONVENTIONS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "armnn": ("conventions.arm", "ArmNN", {}),
    "acl": ("conventions.arm", "ACL", {}),
    "opencv": ("conventions.opencv", "OpenCV", {}),
    "opencv-exact": ("conventions.opencv", "OpenCV", {"exact": True}),
    "opencv-4": ("conventions.opencv", "OpenCV", {"release": 4}),
    "opencv-4-exact": ("conventions.opencv", "OpenCV", {"release": 4, "exact": True}),
    "pillow": ("conventions.pillow", "Pillow", {}),
    "pillow-12": ("conventions.pillow", "Pillow", {"release": 12}),
    "pillow-10": ("conventions.pillow", "Pillow", {"release": 10}),
    "torch": ("conventions.torch", "Torch", {}),
    "torch-exact": ("conventions.torch", "Torch", {"exact": True}),
    "torchvision": ("conventions.torchvision", "Torchvision", {}),
    "torchvision-v1": ("conventions.torchvision", "Torchvision", {"in_floats": True}),
    "torchvision-cuda": ("conventions.torchvision", "Torchvision", {"in_floats": True, "on_cuda": True}),
    "tflite": ("conventions.tflite", "TFLite", {}),
    "tflite-builtin": ("conventions.tflite", "TFLite", {"builtin": True}),
    "onnx": ("conventions.onnx", "Onnx", {}),
    "onnx-reference": ("conventions.onnx", "Onnx", {"reference": True}),
}
NAMES = tuple(_CONVENTIONS)
_DEFAULT = Exact()


def resolve(like: str | Convention | None) -> Convention:
    """The convention that `like` names. None is gcscale's own."""
    if like is None:
        return _DEFAULT
    if isinstance(like, str):
        return _named(like)
    if isinstance(like, Convention):
        return like
    raise ArgumentTypeError(f"like={like!r} is not a name; use None or one of {', '.join(NAMES)}")


@cache
def _named(name: str) -> Convention:
    if name not in _CONVENTIONS:
        raise ArgumentError(f"like={name!r} is unknown; use None or one of {', '.join(NAMES)}")
    module, kind, fields = _CONVENTIONS[name]
    convention: Convention = getattr(import_module(f"gcscale.{module}"), kind)(**fields)
    return convention
