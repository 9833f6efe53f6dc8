"""ONNX's Resize operator, as a call and as an operator for `onnx.reference.ReferenceEvaluator`."""

import math
from functools import partial
from typing import Any

import numpy as np

from gcscale.api import resize
from gcscale.axes.planner import LAYOUTS
from gcscale.compat.onnx_node import parse_node
from gcscale.core.errors import ArgumentError
from gcscale.operands.device import is_device_tensor


def onnx_resize(
    X: Any,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    backend: str = "auto",
    **attributes: Any,
) -> Any:
    """Resize 19 with every attribute, over one to three axes of an array of any rank.

    Coordinates are float32, as in ONNX Runtime. A tensor comes back in kind, with gradients if it is
    torch's. A GCTensor that is resized over other axes than its height and width comes back as an array.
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
    layout = LAYOUTS.get((4, *node.axes)) if len(node.shape) == 4 and all(node.shape) else None
    where: dict[str, Any] = {"layout": layout} if layout else {"axes": node.axes}
    run: Any = partial(resize, size=node.size, backend=backend, **where, **node.options)
    if not isinstance(X, np.ndarray):
        if layout or (all(node.shape) and hasattr(X, "__dlpack__") and not is_device_tensor(X)):
            return run(X)
        X = X.numpy() if is_device_tensor(X) else np.asarray(X)
    if not all(node.shape):
        return np.empty(node.shape, X.dtype)

    dtype = X.dtype
    if dtype.kind not in "iu" or dtype.itemsize <= 2 or node.options["filter"] == "nearest":
        return np.ascontiguousarray(run(X))
    # Wide integers are filtered in float64, which cannot hold the greatest 64-bit ones.
    limits = np.iinfo(dtype)
    most = limits.max if dtype.itemsize == 4 else math.nextafter(limits.max, 0)
    return np.clip(np.rint(run(X.astype(np.float64))), float(limits.min), most).astype(dtype, order="C")
