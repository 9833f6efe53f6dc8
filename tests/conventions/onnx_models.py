"""One-node ONNX models, and the two runtimes that run them."""

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

_INPUTS = {"roi": np.float32, "scales": np.float32, "sizes": np.int64}


def resize_model(X, opset=19, **arguments):
    """A Resize node with these inputs and attributes, and what to feed it."""
    feeds = {"X": X} | {
        name: np.array(arguments.pop(name), _INPUTS[name]) for name in _INPUTS if name in arguments
    }
    names = [name if name in feeds else "" for name in ("X", *_INPUTS)]
    node = helper.make_node("Resize", names if names[-1] else names[:-1], ["Y"], **arguments)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feeds.items()
    ]
    output = helper.make_tensor_value_info("Y", helper.np_dtype_to_tensor_dtype(X.dtype), None)
    graph = helper.make_graph([node], "resize", inputs, [output])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9), feeds


def run_onnxruntime(X, **arguments):
    import onnxruntime  # the node tests run without it

    model, feeds = resize_model(X, **arguments)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, feeds)[0]


def run_reference(X, new_ops=None, **arguments):
    model, feeds = resize_model(X, **arguments)
    return ReferenceEvaluator(model, new_ops=new_ops).run(None, feeds)[0]
