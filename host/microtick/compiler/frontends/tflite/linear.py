"""TFLite's convolutions, matrix products and pools."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import tflite

from microtick.compiler.fixed_point import WIDE_BITS
from microtick.compiler.frontends.common import linear
from microtick.compiler.frontends.common.assembler import interim, shaped
from microtick.compiler.frontends.common.computed_filters import (
    COMPUTED,
    ComputedFilters,
    convolve_computed,
)
from microtick.compiler.frontends.common.linear import Filters
from microtick.compiler.frontends.common.movement import completed_shape, rearrange
from microtick.compiler.frontends.common.refusal import require, supported
from microtick.compiler.frontends.common.registry import WITH_INT16
from microtick.compiler.frontends.common.weights import Weights
from microtick.compiler.frontends.tflite.layer import LiteLayer, converts
from microtick.compiler.frontends.tflite.reader import QUANT_SPEC, raw_field
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.conv import TransposedConv2D
from microtick.compiler.operators.view import View
from microtick.compiler.operators.window import Axis, Window
from microtick.compiler.tensor import Tensor

_WEIGHTS = "Weights per tensor or per channel, with or without bias."
_FILTERS = f"{_WEIGHTS} {COMPUTED}"


@converts("CONV_2D", WITH_INT16, f"Any kernel, stride, dilation, padding and groups. {_FILTERS}")
@converts(
    "DEPTHWISE_CONV_2D",
    WITH_INT16,
    f"Any kernel, stride, dilation, padding and multiplier. {_FILTERS}",
)
def _convolution(layer: LiteLayer) -> Tensor:
    source, weights = layer.input(), _filter_weights(layer, bias=2)
    options = layer.options("Conv2D" if layer.label == "CONV_2D" else "DepthwiseConv2D")
    dilation = options.DilationHFactor(), options.DilationWFactor()
    window = _window(source.shape, options, weights.shape[1:3], dilation)
    groups = source.shape[3] // weights.shape[3]
    target = shaped(layer.like(source), (*window.output_shape, weights.shape[0]))
    clamp = layer.clamp(options, target)
    if isinstance(weights, Tensor):
        computed = ComputedFilters(weights, layer.input(2) if layer.has(2) else None, groups)
        return convolve_computed(layer.graph, source, window, computed, clamp, target)
    filters = Filters(weights, layer.bias(2, source), groups, wide_bits=_wide_bits(layer, options))
    return linear.convolve(layer.graph, source, window, filters, clamp, target)


def _filter_weights(layer: LiteLayer, bias: int) -> Weights | Tensor:
    """With output channels first. A tensor if they, or the input at `bias`, are computed."""
    is_known = layer.is_constant(1) and (not layer.has(bias) or layer.is_constant(bias))
    weights = layer.weights(1) if is_known else layer.operand(1)
    require(len(weights.shape) == 4, "its weights do not have four dimensions")
    if layer.label != "DEPTHWISE_CONV_2D":
        return weights
    if isinstance(weights, Weights):
        return weights.mapped(lambda values: values.transpose(3, 1, 2, 0))
    view = View.of(weights.shape).transposed((3, 1, 2, 0))
    return rearrange(layer.graph, weights, view, interim(weights))


@converts("TRANSPOSE_CONV", WITH_INT16, f"Any kernel, stride and padding. {_FILTERS}")
def _transposed_convolution(layer: LiteLayer) -> Tensor:
    source, weights = layer.input(2), _filter_weights(layer, bias=3)
    options = layer.options("TransposeConv")
    batches, height, width, _ = source.shape
    target = shaped(layer.like(source), (batches, *_output_size(layer), weights.shape[0]))
    forward = _window(target.shape, options, weights.shape[1:3], (1, 1))
    rows, columns = (
        Axis(axis.size, inputs, axis.taps, axis.stride, 1, axis.padding)
        for axis, inputs in ((forward.rows, height), (forward.columns, width))
    )
    window, clamp = Window(batches, rows, columns), layer.clamp(options, target)
    if isinstance(weights, Tensor):
        bias = layer.input(3) if layer.has(3) else None
        computed = ComputedFilters(weights, bias, is_transposed=True)
        return convolve_computed(layer.graph, source, window, computed, clamp, target)
    filters = Filters(weights, layer.bias(3, source))
    return linear.convolve(layer.graph, source, window, filters, clamp, target, TransposedConv2D)


def _output_size(layer: LiteLayer) -> Sequence[int]:
    """Where a computed one is also declared, TensorFlow Lite Micro goes by that alone."""
    stored = layer.scope.subgraph.tensors[layer.operator.outputs[0]]
    is_declared = len(stored.shape) == 4 and set(stored.open_axes) <= {0}
    return (stored.shape if is_declared and not layer.is_constant(0) else layer.integers(0))[1:3]


@converts("FULLY_CONNECTED", WITH_INT16, f"{_WEIGHTS} Weights may be computed.")
def _fully_connected(layer: LiteLayer) -> Tensor:
    source, options = layer.input(), layer.options("FullyConnected")
    supported(not options.WeightsFormat(), "its weights are shuffled for another processor")
    supported(not raw_field(options, QUANT_SPEC), "it has its own kind of quantisation")
    like, bias = layer.like(source), layer.bias(2, source)
    clamp, wide_bits = layer.clamp(options, like), _wide_bits(layer, options)
    units, depth = (layer.weights(1) if layer.is_constant(1) else layer.input(1)).shape
    rows, _ = completed_shape((-1, depth), source.size)
    leading = completed_shape(source.shape[:-1], rows) if options.KeepNumDims() else (rows,)
    if not layer.is_constant(1):
        views = View.of((*leading, depth)), View.of((units, depth))
        operands = [source, layer.input(1)]
        return linear.matmul(layer.graph, operands, views, clamp, like, bias, wide_bits)
    weights = layer.weights(1).mapped(lambda values: values[:, None, None, :])
    filters = Filters(weights, bias, wide_bits=wide_bits)
    return linear.dense(layer.graph, source, filters, clamp, shaped(like, (*leading, units)))


@converts("BATCH_MATMUL", WITH_INT16, "Batches broadcast, and either operand may be transposed.")
def _batch_matmul(layer: LiteLayer) -> Tensor:
    left, options = layer.input(), layer.options("BatchMatMul")
    like = layer.like(left)
    a = _matrices(left.shape, swap=options.AdjX())
    right_shape = (layer.weights(1) if layer.is_constant(1) else layer.input(1)).shape
    b = _matrices(right_shape, swap=not options.AdjY())
    if not layer.is_constant(1) or set(b.shape[:-2]) - {1} or layer.stored(1).dtype == "int16":
        return linear.matmul(layer.graph, [left, layer.input(1)], [a, b], Clamp.of(like), like)
    require(a.shape[-1] == b.shape[-1], "its operands' shapes do not match")
    units, depth = b.shape[-2:]
    weights = layer.weights(1).mapped(lambda values: b.read(values).reshape(units, 1, 1, depth))
    shape = *np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], units
    rows = rearrange(layer.graph, left, a, interim(left)) if options.AdjX() else left
    return linear.dense(layer.graph, rows, Filters(weights), Clamp.of(like), shaped(like, shape))


@converts("AVERAGE_POOL_2D MAX_POOL_2D", WITH_INT16, "Any window, stride and padding.")
def _pool(layer: LiteLayer) -> Tensor:
    source, options = layer.input(), layer.options("Pool2D")
    window = _window(source.shape, options, (options.FilterHeight(), options.FilterWidth()), (1, 1))
    target = shaped(layer.like(source), (*window.output_shape, source.shape[3]))
    kind: Literal["average", "max"] = "max" if layer.label == "MAX_POOL_2D" else "average"
    return linear.pool(layer.graph, kind, source, window, layer.clamp(options, target), target)


def _wide_bits(layer: LiteLayer, options: Any) -> int:
    """The type of the bias chooses how sums of int16 values are rounded, even if there is none."""
    if layer.has(2):
        return 0 if layer.stored(2).dtype == "int32" else WIDE_BITS
    is_named = layer.label != "DEPTHWISE_CONV_2D"
    return 0 if is_named and options.QuantizedBiasType() == tflite.TensorType.INT32 else WIDE_BITS


def _matrices(shape: Sequence[int], *, swap: bool) -> View:
    require(len(shape) >= 2, "an operand is not a matrix")
    *batches, rows, columns = range(len(shape))
    return View.of(shape).transposed([*batches, *((columns, rows) if swap else (rows, columns))])


def _window(
    shape: Sequence[int], options: Any, taps: Sequence[int], dilation: Sequence[int]
) -> Window:
    require(len(shape) == 4, "its image does not have four dimensions")
    require(options.Padding() in (tflite.Padding.SAME, tflite.Padding.VALID), "unknown padding")
    linear.check_steps(*taps, *dilation, options.StrideH(), options.StrideW())
    axis = Axis.same if options.Padding() == tflite.Padding.SAME else Axis.valid
    rows = axis(shape[1], taps[0], options.StrideH(), dilation[0])
    return Window(shape[0], rows, axis(shape[2], taps[1], options.StrideW(), dilation[1]))
