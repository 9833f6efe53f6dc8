"""Drop-in calls: other libraries' signatures, results and numbers, plus a keyword `backend`."""

from gcscale.compat.onnx import onnx_operator, onnx_resize
from gcscale.compat.opencv import cv2_resize
from gcscale.compat.pillow import pil_resize
from gcscale.compat.torch import replace_interpolate, torch_interpolate

__all__ = [
    "cv2_resize",
    "onnx_operator",
    "onnx_resize",
    "pil_resize",
    "replace_interpolate",
    "torch_interpolate",
]
