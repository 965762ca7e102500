"""ONNX's changes of type."""

from dataclasses import replace

import numpy as np

from microtick.compiler.frontends.common import logic, tables
from microtick.compiler.frontends.common.arithmetic import lookup, signed, stored_like, with_type
from microtick.compiler.frontends.common.assembler import constant, shaped
from microtick.compiler.frontends.common.movement import reshape, resolve_axis
from microtick.compiler.frontends.common.refusal import require, supported
from microtick.compiler.frontends.common.registry import ANY
from microtick.compiler.frontends.common.weights import FROM_HALF_PRECISION, Weights
from microtick.compiler.frontends.onnx.layer import ACTIVATION_TYPES, OnnxLayer, converts
from microtick.compiler.frontends.onnx.reader import type_name, widened
from microtick.compiler.frontends.onnx.value import Value
from microtick.compiler.operators.convert import Quantize
from microtick.model import DTYPE_BYTES, Array

_FORMS = "Activations of 8 or 16 bits; weights per tensor or per channel."


@converts("QuantizeLinear", ANY, _FORMS)
def _quantize(layer: OnnxLayer) -> Value:
    value = layer.input()
    supported(value.dtype == "float32", f"it quantises {value.dtype}")
    if value.is_constant:
        return _quantized_constant(layer)
    form, source = layer.stored_form(), value.tensor
    like = replace(signed(form), shape=source.shape, source=layer.outputs[0])
    if not value.is_quantized:
        source = layer.graph.add(Quantize(ties_to_even=True), [source], like)
    elif source.dtype == "int16":
        source = stored_like(layer.graph, source, like)
    elif (source.dtype, source.quantization) != (like.dtype, like.quantization):
        source = lookup(layer.graph, source, tables.of_real(np.asarray, ties_to_even=True), like)
    return value.holding(source, form.dtype)


def _quantized_constant(layer: OnnxLayer) -> Value:
    real, dtype = layer.numbers(0), layer.quantized_type()
    supported(dtype in (*ACTIVATION_TYPES, "int32"), f"it quantises weights to {dtype}")
    scales, zero_points, axis = _parameters(layer, real.ndim)
    shape = [-1 if a == axis else 1 for a in range(real.ndim)]
    steps = np.rint(real / scales.reshape(shape)).astype(np.float64) + zero_points.reshape(shape)
    require(steps.shape == real.shape, "its scales do not match its weights")
    layer.graph.store(real.nbytes)
    limits = np.iinfo(dtype)
    stored = np.asarray(np.clip(steps, limits.min, limits.max).astype(dtype))
    return Value.of(constant(layer.outputs[0], stored))


def _parameters(layer: OnnxLayer, rank: int) -> tuple[Array, Array, int]:
    """A constant's scales and zero points, and the axis that they run along."""
    supported(not layer.attribute("block_size", 0), "weights quantised in blocks are not supported")
    scales = layer.numbers(1, "its scale is computed at run time").ravel()
    zero_points = layer.numbers(2).ravel() if layer.has(2) else np.zeros(1, np.int64)
    is_per_channel = scales.size > 1 and rank > 1
    axis = resolve_axis(layer.attribute("axis", 1), rank) if is_per_channel else 0
    return scales, zero_points, axis


@converts("DequantizeLinear", ANY, _FORMS)
def _dequantize(layer: OnnxLayer) -> Value:
    value = layer.input()
    if value.is_constant:
        return _dequantized_constant(layer)
    source, form = value.tensor, layer.stored_form(value.dtype)
    form = shaped(with_type(form, source.dtype), source.shape)
    if source.quantization != form.quantization:
        source = reshape(layer.graph, source, source.shape, form)
    return value.holding(stored_like(layer.graph, source, signed(form)), "float32")


def _dequantized_constant(layer: OnnxLayer) -> Value:
    stored = layer.numbers(0)
    require(stored.dtype.kind in "iu", "its input is not an integer")
    scales, zero_points, axis = _parameters(layer, stored.ndim)
    layer.graph.store(6 * stored.size)
    weights = Weights.quantized(stored, scales, zero_points, axis)
    # So that it can serve as an activation too.
    if scales.size == 1 and stored.dtype.name in ACTIVATION_TYPES:
        form = shaped(signed(layer.stored_form(str(stored.dtype))), stored.shape)
        tensor = replace(
            form, data=np.asarray(weights.values.astype(np.int32) + form.zero_point, form.dtype)
        )
    else:
        tensor = constant(layer.outputs[0], weights.real())
    return replace(Value.of(tensor), weights=weights)


@converts("Cast CastLike", ANY, "Between float32, bool and the integer types.")
def _cast(layer: OnnxLayer) -> Value:
    value = layer.input()
    wanted = layer.input(1).dtype if layer.op == "CastLike" else type_name(layer.attribute("to", 0))
    dtype = widened(wanted)
    if wanted.endswith("float16"):
        layer.graph.note(FROM_HALF_PRECISION)
    if dtype == value.dtype:
        return value
    supported(dtype in DTYPE_BYTES, f"it casts to {dtype}")
    source = layer.scope.real(value).tensor
    source = stored_like(layer.graph, source, with_type(source, value.dtype))
    like = replace(layer.like(source), dtype=dtype, quantization=None)
    return value.holding(logic.cast(layer.graph, source, like), dtype)
