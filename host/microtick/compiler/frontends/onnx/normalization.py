"""ONNX's normalisations, made of simpler operators."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from microtick.compiler.frontends.common import linear
from microtick.compiler.frontends.common.assembler import shaped
from microtick.compiler.frontends.common.movement import resolve_axis
from microtick.compiler.frontends.common.refusal import require, supported
from microtick.compiler.frontends.common.registry import FLOAT, WITH_INT16
from microtick.compiler.frontends.common.weights import Weights
from microtick.compiler.frontends.onnx.constants import known
from microtick.compiler.frontends.onnx.elementwise import combine, mapped
from microtick.compiler.frontends.onnx.layer import WIDE_BITS, OnnxLayer, converts
from microtick.compiler.frontends.onnx.reduction import collapsed
from microtick.compiler.frontends.onnx.value import Operand, Value, channels_last
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.elementwise import Add, Multiply, Subtract
from microtick.compiler.operators.matmul import SUM_TYPES
from microtick.compiler.operators.precise import LayerNorm
from microtick.compiler.operators.window import Window
from microtick.compiler.tensor import Tensor
from microtick.model import Array

# The weight that stands for a gain. The larger it is, the finer the steps of the offset.
_GAIN_STEPS = 127


def batch_norm_factors(layer: OnnxLayer) -> tuple[Array, Array]:
    """Each channel's gain and offset."""
    reason = "its statistics are computed at run time"
    scale, bias, mean, variance = (layer.numbers(n, reason).astype(np.float64) for n in range(1, 5))
    supported(not layer.attribute("training_mode", 0), "it was exported for training")
    gain = scale / np.sqrt(variance + layer.attribute("epsilon", 1e-5))
    return gain.ravel(), (bias - mean * gain).ravel()


@converts(
    "BatchNormalization", WITH_INT16, "Becomes part of a convolution or a Gemm just before it."
)
def _batch_norm(layer: OnnxLayer) -> Value:
    gain, offset = batch_norm_factors(layer)
    source, like = layer.real_input(in_int16=True)
    require(source.shape[1:2] == gain.shape, "its statistics do not match its input")
    if source.tensor.quantization is None:
        shape = -1, *[1] * (source.rank - 2)
        factors = [known(layer, f.astype(np.float32).reshape(shape)) for f in (gain, offset)]
        return _affine(layer, source, factors[0], factors[1], like)
    # A depthwise convolution of 1x1. A gain too small to matter becomes a weight of 0.
    source_scale = source.tensor.quantization.scale
    scales = np.maximum(np.abs(gain) / _GAIN_STEPS, np.abs(offset) / source_scale / 2**30)
    require(np.isfinite(scales).all(), "its statistics are not finite")
    values = np.rint(np.nan_to_num(gain / scales)).astype(np.int8)
    bias = np.rint(np.nan_to_num(offset / scales / source_scale)).astype(SUM_TYPES[like.dtype])
    weights = Weights(values, scales).mapped(lambda array: array.reshape(-1, 1, 1, 1))
    order = channels_last(source.rank)
    image, (like, clamp) = layer.scope.arranged(source, order), layer.activated(like, order)
    window = Window.pointwise(image.size // len(gain))
    filters = linear.Filters(weights, bias, len(gain), wide_bits=WIDE_BITS)
    result = linear.convolve(layer.graph, image, window, filters, clamp, shaped(like, image.shape))
    return Value.of(result, order)


@converts("LayerNormalization", WITH_INT16)
def _layer_norm(layer: OnnxLayer) -> Operand | Sequence[Operand]:
    return _integer_layer_norm(layer) or _normalization(layer)


def _integer_layer_norm(layer: OnnxLayer) -> Value | None:
    source, scope, like = layer.input(), layer.scope, layer.quantized_result()
    first = resolve_axis(layer.attribute("axis", -1), source.rank)
    factors = [layer.input(n) for n in (1, 2) if layer.has(n)]
    is_known = all(f.is_constant and f.rank <= source.rank - first for f in factors)
    if not (like and source.is_quantized and is_known and source.tensor.size):
        return None
    gains, offsets, *_ = (
        np.broadcast_to(values, source.shape[first:]).ravel()
        for values in (*map(scope.numbers, factors), np.zeros(1))
    )
    op = LayerNorm.of(gains, offsets, _epsilon(layer), source.tensor, like)
    if not op:
        return None
    flat = scope.reshaped(source, (*source.shape[:first], -1))
    order = [*(axis for axis in flat.order if axis < first), first]
    rows, (like, clamp) = scope.arranged(flat, order), layer.activated(like, order)
    result = layer.graph.add(replace(op, clamp=clamp), [rows], shaped(like, rows.shape))
    return scope.reshaped(Value.of(result, order), source.shape)


def _epsilon(layer: OnnxLayer) -> float:
    epsilon: float = layer.attribute("epsilon", 1e-5)
    require(math.isfinite(epsilon), "its epsilon is not finite")
    return epsilon


@converts("InstanceNormalization", FLOAT)
def _normalization(layer: OnnxLayer) -> Value:
    source, like = layer.real_input(has_integer_form=False)
    factors = [layer.scope.real(layer.input(n)) for n in (1, 2) if layer.has(n)]
    first = 2
    if layer.op == "LayerNormalization":
        first = resolve_axis(layer.attribute("axis", -1), source.rank)
    else:
        factors = [layer.scope.reshaped(f, (-1, *[1] * (source.rank - 2))) for f in factors]
    normal = _standardised(layer, source, first, like)
    if len(factors) == 1:
        return combine(layer, Multiply(Clamp()), normal, factors[0], like)
    return _affine(layer, normal, factors[0], factors[1], like)


@converts("GroupNormalization", FLOAT)
def _group_norm(layer: OnnxLayer) -> Value:
    source, like = layer.real_input(has_integer_form=False)
    scope, (batches, channels, *space) = layer.scope, source.shape
    groups = layer.attribute("num_groups")
    grouped = scope.reshaped(source, (batches, groups, channels // groups, *space))
    # Before opset 21 it has a gain and an offset for each group, and not for each channel.
    shape = groups, -1, *[1] * len(space)
    gain, offset = (scope.reshaped(scope.real(layer.input(n)), shape) for n in (1, 2))
    scaled = combine(layer, Multiply(Clamp()), _standardised(layer, grouped, 2, like), gain, like)
    return scope.reshaped(combine(layer, Add(Clamp()), scaled, offset, like), source.shape)


def _standardised(layer: OnnxLayer, source: Value, first: int, like: Tensor) -> Value:
    """With a mean of 0 and a variance of 1 over the axes from `first`."""
    axes, epsilon = range(first, source.rank), _epsilon(layer)
    mean = collapsed(layer, "mean", source, axes, like)
    centred = combine(layer, Subtract(Clamp()), source, mean, like)
    variance = collapsed(layer, "mean", mapped(layer, "square", centred), axes, like)
    floor = known(layer, np.array(epsilon, np.float32))
    gain = mapped(layer, "rsqrt", combine(layer, Add(Clamp()), variance, floor, like))
    return combine(layer, Multiply(Clamp()), centred, gain, like)


def _affine(layer: OnnxLayer, source: Value, gain: Value, offset: Value, like: Tensor) -> Value:
    scaled = combine(layer, Multiply(Clamp()), source, gain, like)
    like, clamp = layer.activated(like, scaled.order)
    return combine(layer, Add(clamp), scaled, offset, like)
