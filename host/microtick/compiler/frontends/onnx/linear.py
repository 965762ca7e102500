"""ONNX's convolutions and matrix products."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from microtick.compiler.frontends.common import linear
from microtick.compiler.frontends.common.assembler import shaped
from microtick.compiler.frontends.common.computed_filters import (
    COMPUTED,
    ComputedFilters,
    convolve_computed,
)
from microtick.compiler.frontends.common.refusal import NO_ELEMENTS, require, supported
from microtick.compiler.frontends.common.registry import WITH_INT16
from microtick.compiler.frontends.common.weights import Weights
from microtick.compiler.frontends.onnx.constants import known
from microtick.compiler.frontends.onnx.elementwise import combine
from microtick.compiler.frontends.onnx.layer import MAX_BIAS, WIDE_BITS, OnnxLayer, converts
from microtick.compiler.frontends.onnx.nodes import apply
from microtick.compiler.frontends.onnx.normalization import batch_norm_factors
from microtick.compiler.frontends.onnx.value import Value, channels_last
from microtick.compiler.frontends.onnx.window import image_value, sliding_window, transposed_window
from microtick.compiler.operators.bands import bands_in
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.conv import Conv2D, TransposedConv2D
from microtick.compiler.operators.elementwise import Add, Multiply
from microtick.compiler.operators.matmul import SUM_TYPES
from microtick.compiler.operators.view import View
from microtick.compiler.operators.window import Window
from microtick.compiler.tensor import Tensor
from microtick.model import Array

# A sum of products of two int16, times its multiplier, then fits an int64.
_DEEPEST_IN_INT16 = 2 ** (63 - 32 - WIDE_BITS)


@converts(
    "Conv ConvTranspose",
    WITH_INT16,
    f"1-D or 2-D, with any kernel, stride, dilation, padding and groups. {COMPUTED}",
)
def _convolution(layer: OnnxLayer) -> Value:
    source, given, groups = layer.input(), layer.input(1), layer.attribute("group", 1)
    supported(source.tensor.size and given.tensor.size, NO_ELEMENTS)
    supported(source.rank in (3, 4), "only 1-D and 2-D convolutions are supported")
    require(given.rank == source.rank and groups > 0, "its weights do not match its input")
    first, second, *taps = given.shape
    window = (sliding_window if layer.op == "Conv" else transposed_window)(
        layer, source.shape, taps
    )
    area, is_forward = (window.rows.taps, window.columns.taps), layer.op == "Conv"
    space = window.output_shape[1:] if is_forward else (window.rows.size, window.columns.size)
    shape = window.batches, *space, first if is_forward else groups * second
    if not given.is_constant or (layer.has(2) and not layer.input(2).is_constant):
        return image_value(_with_computed_filters(layer, window, groups, shape), source.rank)
    weights = layer.weights(1)
    if is_forward:
        weights = weights.mapped(lambda w: w.reshape(first, second, *area).transpose(0, 2, 3, 1))
    else:
        grouped, flat = (groups, -1, second, *area), (groups * second, *area, -1)
        weights = weights.mapped(
            lambda w: w.reshape(grouped).transpose(0, 2, 3, 4, 1).reshape(flat)
        )
    order = channels_last(source.rank)
    source, filters, like = _prepared(layer, source, weights, _bias(layer), source.rank - 2)
    like, clamp = layer.activated(like, order)
    result = linear.convolve(
        layer.graph,
        layer.scope.arranged(source, order),
        window,
        replace(filters, groups=groups),
        clamp,
        shaped(like, shape),
        Conv2D if is_forward else TransposedConv2D,
    )
    return image_value(result, source.rank)


def _with_computed_filters(
    layer: OnnxLayer, window: Window, groups: int, shape: Sequence[int]
) -> Tensor:
    supported(not layer.attribute("only_constant_filters", 0), "its weights are computed")
    scope, is_transposed = layer.scope, layer.op == "ConvTranspose"
    given = (layer.input(position) for position in range(2 + layer.has(2)))
    (source, weights, *bias), like = layer.computing(*given, has_integer_form=False)
    order, area = channels_last(source.rank), (window.rows.taps, window.columns.taps)
    if is_transposed:
        grouped = scope.reshaped(weights, (groups, -1, weights.shape[1], *area))
        weights = scope.reshaped(grouped.transposed((0, 2, 1, 3, 4)), (shape[3], -1, *area))
    stored = scope.arranged(weights, channels_last(weights.rank))
    filters = ComputedFilters(
        stored, scope.arranged(bias[0]) if bias else None, groups, is_transposed
    )
    like, clamp = layer.activated(like, order)
    image = scope.arranged(source, order)
    return convolve_computed(layer.graph, image, window, filters, clamp, shaped(like, shape))


def _bias(layer: OnnxLayer) -> Array | None:
    """Real, or as the int32 of a QLinear operator."""
    if not layer.has(2):
        return None
    bias = layer.weights(2)
    return bias.values if bias.scales is None else bias.values * bias.scales.astype(np.float64)


def _prepared(
    layer: OnnxLayer, source: Value, weights: Weights, bias: Array | None, later_axes: int
) -> tuple[Value, linear.Filters, Tensor]:
    """The input, filters and result's form. `later_axes` of the result come after its channels."""
    supported(source.dtype == "float32", f"it computes in {source.dtype}")
    channels = weights.shape[0]
    bias = np.broadcast_to(np.zeros(1) if bias is None else np.ravel(bias), channels)
    is_stored = bias.dtype.kind == "i"
    if (add := layer.follower("Add")) and not is_stored and layer.scope.stored.opset >= 7:
        term = add.input(int(add.node.inputs[0] == layer.outputs[0]))
        per_channel = (channels, *[1] * later_axes)
        is_bias = term.shape[-len(per_channel) :] == per_channel and term.tensor.size == channels
        if is_bias and term.rank <= source.rank:
            bias = bias + layer.scope.numbers(term).ravel()
            layer.absorb(add)
    norm = layer.follower("BatchNormalization")
    if norm and not is_stored and later_axes == source.rank - 2:
        gain, offset = batch_norm_factors(norm)
        weights, bias = weights.times(gain.reshape(channels, 1, 1, 1)), bias * gain + offset
        layer.absorb(norm)
    is_plain = layer.op != "ConvTranspose" and layer.attribute("group", 1) == 1
    (source,), like = layer.computing(
        source, has_integer_form=weights.is_per_channel, in_int16=True, mixes_widths=is_plain
    )
    supported(source.is_quantized or not is_stored, "its weights are not 8-bit")
    if source.tensor.quantization and not is_stored:
        step = weights.channel_scales().astype(np.float64) * source.tensor.quantization.scale
        steps = np.rint(np.nan_to_num(bias / step))
        # A channel whose weights are nearly zero can have a bias that no sum holds.
        if np.abs(steps).max() < MAX_BIAS[source.tensor.dtype]:
            stored = steps.astype(SUM_TYPES[source.tensor.dtype])
            filters = linear.Filters(weights, stored, wide_bits=WIDE_BITS, mixes_widths=True)
            return source, filters, like
        (source,), like = layer.computing(source, has_integer_form=False)
    return source, linear.Filters(weights, bias if is_stored else bias.astype(np.float32)), like


@converts(
    "MatMul Gemm", WITH_INT16, "Batches broadcast. Constant weights use the convolution kernels."
)
def _product(layer: OnnxLayer) -> Value:
    a, b = layer.input(0), layer.input(1)
    require(a.rank and b.rank, "an operand is a scalar")
    supported(a.tensor.size and b.tensor.size, NO_ELEMENTS)
    if layer.attribute("transA", 0) and a.rank > 1:
        a = a.transposed((*range(a.rank - 2), a.rank - 1, a.rank - 2))
    b = b.transposed((1, 0)) if layer.attribute("transB", 0) else b
    alpha, beta = layer.attribute("alpha", 1.0), layer.attribute("beta", 1.0)
    # The oldest opsets flatten it. From opset 29, its leading axes are kept.
    if layer.op == "Gemm" and a.rank > 2 and layer.scope.stored.opset < 29:
        a = layer.scope.reshaped(a, (a.shape[0], -1))
    has_plain_bias = not layer.has(2) or (
        layer.input(2).is_constant and set(layer.input(2).shape[:-1]) <= {1}
    )
    if b.is_constant and b.rank == 2 and has_plain_bias:
        weights = layer.scope.weights(b.transposed((1, 0))).times(np.array(alpha))
        bias = _bias(layer)
        if bias is not None and bias.dtype.kind == "i" and alpha < 0:
            bias = -bias  # QGemm's bias is in steps of the product's scale, alpha and its sign too
        return _dense(layer, a, weights, bias if bias is None or beta == 1 else bias * beta)
    is_filter = layer.op == "MatMul" and a.is_constant and a.rank == 2 <= b.rank
    if is_filter and not b.is_quantized and bands_in(layer.scope.numbers(a)):
        swap = *range(b.rank - 2), b.rank - 1, b.rank - 2  # as only weights on the right are banded
        return apply(layer, "MatMul", b.transposed(swap), a.transposed((1, 0))).transposed(swap)
    result = _matmul(layer, a, b, is_last=alpha == 1 and not layer.has(2))
    like = replace(result.tensor, source=None)

    def scaled(value: Value, factor: float) -> Value:
        number = known(layer, np.array(factor, np.float32))
        return value if factor == 1 else combine(layer, Multiply(Clamp()), value, number, like)

    result = scaled(result, alpha)
    if layer.has(2):
        term = scaled(layer.scope.real(layer.input(2)), beta)
        result = combine(layer, Add(Clamp()), result, term, like)
    return result


def _dense(layer: OnnxLayer, source: Value, weights: Weights, bias: Array | None) -> Value:
    units, depth = weights.shape
    require(source.shape[-1] == depth, "its weights do not match its input")
    row = source.axes[-1]
    order: Sequence[int] = [axis for axis in source.order if axis != source.rank - 1]
    rows = source.view(order)
    starts = View((*rows.shape, depth), (*rows.strides, 1))
    if not starts.is_contiguous:
        order = range(source.rank - 1)
        source = Value.of(layer.scope.arranged(source), dtype=source.dtype)
    elif not row.is_contiguous:
        # A flattened image stays channels-last, and the weights are reordered to suit.
        columns = np.argsort(row.read(np.arange(depth)), axis=None)
        weights = weights.mapped(lambda values: values[:, columns])
    shape = [*(source.shape[axis] for axis in order), units]
    order = [*order, source.rank - 1]
    weights = weights.mapped(lambda values: values[:, None, None, :])
    source, filters, like = _prepared(layer, source, weights, bias, 0)
    like, clamp = layer.activated(like, order)
    result = linear.dense(layer.graph, source.tensor, filters, clamp, shaped(like, shape))
    return Value.of(result, order)


def _matmul(layer: OnnxLayer, a: Value, b: Value, *, is_last: bool) -> Value:
    """Of two computed operands, or of a stack of weights."""
    (left, right), like = layer.computing(
        a, b, has_integer_form=is_last, in_int16=a.shape[-1] <= _DEEPEST_IN_INT16
    )
    supported(left.dtype == "float32", f"it computes in {left.dtype}")
    left = layer.scope.reshaped(left, (1, -1)) if a.rank == 1 else left
    right = layer.scope.reshaped(right, (-1, 1)) if b.rank == 1 else right
    right = right.transposed((*range(right.rank - 2), right.rank - 1, right.rank - 2))
    tensors = [layer.scope.arranged(value, value.order) for value in (left, right)]
    views = [Value.of(t, v.order).view() for t, v in zip(tensors, (left, right), strict=True)]
    clamp = Clamp.of(like)
    result = Value.of(linear.matmul(layer.graph, tensors, views, clamp, like, wide_bits=WIDE_BITS))
    *batches, rows, columns = result.shape
    shape = [*batches, *[rows][: a.rank - 1], *[columns][: b.rank - 1]]
    return layer.scope.reshaped(result, shape)
