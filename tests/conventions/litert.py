"""Runs one resize operator in LiteRT's interpreter, from a model built in memory."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

_OPERATORS = {
    "bilinear": ("RESIZE_BILINEAR", "ResizeBilinearOptions"),
    "nearest": ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions"),
}


def _made(kind, **fields):
    value = getattr(schema, kind + "T")()
    vars(value).update(fields)
    return value


def _tensor(shape, dtype, buffer=0):
    quantized = dtype.kind != "f" and not buffer
    return _made(
        "Tensor",
        shape=list(shape),
        type=getattr(schema.TensorType, dtype.name.upper()),
        buffer=buffer,
        quantization=_made("QuantizationParameters", scale=[1.0], zeroPoint=[0]) if quantized else None,
    )


def litert_resize(image, size, filter, sampling, builtin=False):
    """`image` is (height, width, channels)."""
    code, options = _OPERATORS[filter]
    code = getattr(schema.BuiltinOperator, code)
    operator = _made(
        "Operator",
        inputs=[0, 1],
        outputs=[2],
        builtinOptionsType=getattr(schema.BuiltinOptions, options),
        builtinOptions=_made(
            options, alignCorners=sampling == "align_corners", halfPixelCenters=sampling == "center"
        ),
    )
    size = np.array(size, np.int32)
    tensors = [
        _tensor((1, *image.shape), image.dtype),
        _tensor((2,), size.dtype, buffer=1),
        _tensor((1, *size, image.shape[2]), image.dtype),
    ]
    model = _made(
        "Model",
        version=3,
        operatorCodes=[_made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code, version=3)],
        subgraphs=[_made("SubGraph", tensors=tensors, inputs=[0], outputs=[2], operators=[operator])],
        buffers=[_made("Buffer"), _made("Buffer", data=size.view(np.uint8))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if builtin else OpResolverType.AUTO
    interpreter = Interpreter(model_content=bytes(builder.Output()), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, image[None])
    interpreter.invoke()
    return interpreter.get_tensor(2)[0]
