"""ONNX's Resize operator, as a call and as an operator for `onnx.reference.ReferenceEvaluator`."""

import math
from typing import Any

import numpy as np

from gcscale.api import resize
from gcscale.compat.arguments import as_signed
from gcscale.compat.onnx_node import Node, parse_node
from gcscale.core.errors import ArgumentError
from gcscale.core.types import Array
from gcscale.operands.device import is_device_tensor

_DIRECT_LAYOUTS = {(2, 3): "NCHW", (1, 2): "NHWC"}


def onnx_resize(
    X: Any,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    backend: str = "auto",
    **attributes: Any,
) -> Any:
    """Resize 19 with every attribute, over any one or two axes of an array of any rank.

    Coordinates are float32, as in ONNX Runtime. A 4-D tensor or GCTensor that is resized over its
    height and width comes back in kind; any other input comes back as an array.
    """
    return _run(X, roi, scales, sizes, attributes, False, backend)


def onnx_operator(backend: str = "auto") -> type:
    """A class for `ReferenceEvaluator(model, new_ops=[...])` that runs the model's Resize nodes.

    Its coordinates are float64, like those of the operator that it replaces. Needs the onnx package.
    """
    from onnx.reference.op_run import OpRun

    class Resize(OpRun):
        op_domain = ""

        def _run(
            self, X: Any, roi: Any = None, scales: Any = None, sizes: Any = None, **attributes: Any
        ) -> Any:
            if (opset := self.run_params["opsets"].get("", 19)) < 11:
                raise ArgumentError(f"the model has opset {opset}; convert it to 11 or later")
            return (_run(X, roi, scales, sizes, attributes, True, backend),)

    return Resize


def _run(
    X: Any, roi: Any, scales: Any, sizes: Any, attributes: dict[str, Any], reference: bool, backend: str
) -> Any:
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    node = parse_node(tuple(X.shape), roi, scales, sizes, attributes, reference)
    layout = _DIRECT_LAYOUTS.get(node.axes) if len(node.shape) == 4 and all(node.shape) else None
    if not isinstance(X, np.ndarray):
        if layout:
            return resize(X, node.size, layout=layout, backend=backend, **node.options)
        X = X.numpy() if is_device_tensor(X) else np.asarray(X)
    if not all(node.shape):
        return np.empty(node.shape, X.dtype)

    dtype = X.dtype
    if dtype.kind not in "iu" or dtype.itemsize <= 2:
        return _resize_axes(X, node, layout, backend)
    if node.options["filter"] == "nearest":
        return _resize_axes(as_signed(X), node, layout, backend).view(dtype.newbyteorder("="))
    # Wide integers are filtered in float64, which cannot hold the greatest 64-bit ones.
    limits = np.iinfo(dtype)
    most = limits.max if dtype.itemsize == 4 else math.nextafter(limits.max, 0)
    result = np.rint(_resize_axes(X.astype(np.float64), node, layout, backend))
    return np.clip(result, float(limits.min), most).astype(dtype)


def _resize_axes(X: Array, node: Node, layout: str | None, backend: str) -> Array:
    """Bring the two axes side by side, so that those before are a batch and those after are channels."""
    if layout:
        return np.ascontiguousarray(resize(X, node.size, layout=layout, backend=backend, **node.options))
    first, second = node.axes
    moved = np.moveaxis(np.atleast_2d(X), first, second - 1)
    before, sides, after = (
        moved.shape[: second - 1],
        moved.shape[second - 1 : second + 1],
        moved.shape[second + 1 :],
    )
    images = moved.reshape(math.prod(before), *sides, math.prod(after))
    result = resize(images, node.size, layout="NHWC", backend=backend, **node.options)
    result = np.moveaxis(result.reshape(*before, *node.size, *after), second - 1, first)
    return np.ascontiguousarray(result).reshape(node.shape)
