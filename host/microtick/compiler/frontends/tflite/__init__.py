"""TFLite flatbuffers to a graph."""

import struct
from typing import Any

import numpy as np
import tflite

from microtick.compiler.fixed_point import Rescale
from microtick.compiler.graph import Array, Graph, Node, Operator, Tensor
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.elementwise import Add
from microtick.compiler.operators.layout import Reshape
from microtick.compiler.operators.pool import Pool2D
from microtick.compiler.operators.softmax import Softmax
from microtick.compiler.operators.window import Axis, Window
from microtick.compiler.source import ModelFile
from microtick.errors import UsageError
from microtick.model import Quantization

_DTYPES = {0: "float32", 2: "int32", 9: "int8"}
_ACTIVATIONS = {0: (), 1: (0.0,), 2: (-1.0, 1.0), 3: (0.0, 6.0)}
_OPTIONS = {
    "CONV_2D": tflite.Conv2DOptions,
    "DEPTHWISE_CONV_2D": tflite.DepthwiseConv2DOptions,
    "FULLY_CONNECTED": tflite.FullyConnectedOptions,
    "AVERAGE_POOL_2D": tflite.Pool2DOptions,
    "MAX_POOL_2D": tflite.Pool2DOptions,
    "ADD": tflite.AddOptions,
    "SOFTMAX": tflite.SoftmaxOptions,
    "RESHAPE": None,
}


def import_tflite(file: ModelFile) -> Graph:
    try:
        return _import(tflite.Model.GetRootAs(file.data, 0))
    except (struct.error, ValueError, IndexError, TypeError, KeyError) as error:
        raise UsageError(
            f"{file.path} is truncated or damaged; export or download it again", kind="bad_model"
        ) from error


def _import(model: Any) -> Graph:
    main = model.Subgraphs(0)
    operators = [main.Operators(i) for i in range(main.OperatorsLength())]
    codes = [model.OperatorCodes(operator.OpcodeIndex()) for operator in operators]
    labels = [tflite.opcode2name(max(c.BuiltinCode(), c.DeprecatedBuiltinCode())) for c in codes]
    if unsupported := sorted(set(labels) - set(_OPTIONS)):
        raise UsageError(f"unsupported operators: {', '.join(unsupported)}", kind="unsupported")
    tensors = [_tensor(model, index) for index in range(main.TensorsLength())]
    nodes = []
    for label, operator in zip(labels, operators, strict=True):
        inputs = [tensors[i] for i in operator.InputsAsNumpy() if i >= 0]
        output = tensors[operator.Outputs(0)]
        options = None
        if table := _OPTIONS[label]:
            options = table()
            options.Init(operator.BuiltinOptions().Bytes, operator.BuiltinOptions().Pos)
        op = _convert(label, options, inputs, output, main)
        operands = inputs if label == "ADD" else inputs[:1]
        nodes.append(Node(output.name, label, op, tuple(operands), (output,)))
    return Graph(
        tuple(tensors[i] for i in main.InputsAsNumpy()),
        tuple(tensors[i] for i in main.OutputsAsNumpy()),
        tuple(nodes),
    )


def _tensor(model: Any, index: int) -> Tensor:
    tensor = model.Subgraphs(0).Tensors(index)
    shape = tuple(tensor.Shape(axis) for axis in range(tensor.ShapeLength()))
    dtype, stored = _DTYPES[tensor.Type()], tensor.Quantization()
    quantization = None
    if dtype == "int8":
        quantization = Quantization(stored.Scale(0), stored.ZeroPoint(0))
    buffer = model.Buffers(tensor.Buffer())
    data = buffer.DataAsNumpy().view(dtype).reshape(shape) if buffer.DataLength() else None
    name = (tensor.Name() or b"").decode(errors="replace")
    return Tensor(name, shape, dtype, quantization, data, index)


def _convert(label: str, options: Any, inputs: list[Tensor], output: Tensor, main: Any) -> Operator:
    if label == "RESHAPE":
        return Reshape()
    if label == "SOFTMAX":
        return Softmax(options.Beta())
    clamp = Clamp.of(output, *_ACTIVATIONS[options.FusedActivationFunction()])
    if label == "ADD":
        return Add(clamp)
    source = inputs[0]
    if label.endswith("POOL_2D"):
        window = _window(source, options, (options.FilterHeight(), options.FilterWidth()), (1, 1))
        return Pool2D("max" if label == "MAX_POOL_2D" else "average", window, clamp)
    weights, groups = _data(inputs[1]), 1
    if label == "FULLY_CONNECTED":
        window = Window.pointwise(source.size // weights.shape[1])
        weights = weights[:, None, None, :]
    else:
        if label == "DEPTHWISE_CONV_2D":
            weights = weights.transpose(3, 1, 2, 0)
        groups = source.shape[3] // weights.shape[3]
        dilation = options.DilationHFactor(), options.DilationWFactor()
        window = _window(source, options, weights.shape[1:3], dilation)
    wide = "int32" if output.quantization else "float32"
    bias = _data(inputs[2]) if len(inputs) > 2 else np.zeros(len(weights), wide)
    rescale = None
    if source.quantization and output.quantization:
        scales = main.Tensors(inputs[1].source).Quantization().ScaleAsNumpy()
        # TensorFlow Lite Micro multiplies in float32 for this one case.
        precision = np.float32 if label == "FULLY_CONNECTED" and len(scales) == 1 else np.float64
        product = scales.astype(precision) * precision(source.quantization.scale)
        rescale = Rescale.of(product.astype(np.float64) / output.quantization.scale)
    return Conv2D(window, weights, bias, clamp, rescale, groups)


def _data(tensor: Tensor) -> Array:
    if tensor.data is None:
        raise ValueError("weights are not constant")
    return tensor.data


def _window(source: Tensor, options: Any, taps: Any, dilation: tuple[int, int]) -> Window:
    axis = Axis.same if options.Padding() == tflite.Padding.SAME else Axis.valid
    batches, height, width, _ = source.shape
    rows = axis(height, taps[0], options.StrideH(), dilation[0])
    return Window(batches, rows, axis(width, taps[1], options.StrideW(), dilation[1]))
