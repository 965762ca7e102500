"""ONNX's arithmetic and activations. They keep whatever layout their operands have."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from microtick.compiler.builder import Operator
from microtick.compiler.frontends.common import int16, tables
from microtick.compiler.frontends.common.arithmetic import binary, lookup
from microtick.compiler.frontends.common.assembler import shaped
from microtick.compiler.frontends.common.refusal import require, supported
from microtick.compiler.frontends.common.registry import ALL_NUMBERS, FLOAT, NUMBERS, WITH_INT16
from microtick.compiler.frontends.onnx.constants import known
from microtick.compiler.frontends.onnx.layer import OnnxLayer, converts
from microtick.compiler.frontends.onnx.value import Value
from microtick.compiler.operators import elementwise as ops
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.function import Function
from microtick.compiler.operators.logic import IntegerDivide
from microtick.compiler.operators.precise import Interpolated
from microtick.compiler.operators.real_math import NUMPY
from microtick.compiler.tensor import Tensor
from microtick.model import Array

MakeBinary = Callable[[Clamp], ops.Binary]

_BINARY: dict[str, MakeBinary] = {
    "Add": ops.Add,
    "Sum": ops.Add,
    "Sub": ops.Subtract,
    "Mul": ops.Multiply,
    "Div": ops.Divide,
    "Pow": ops.Power,
    "PRelu": ops.Prelu,
    "Min": partial(ops.Extreme, kind="min"),
    "Max": partial(ops.Extreme, kind="max"),
}
_DIRECT = ("Add", "Sub", "Mul")
"""Those that are computed in int16, and need no table."""
_NAMESAKES = "Abs Ceil Cos Erf Exp Floor Log Round Reciprocal Sin Softplus Softsign Sqrt Tanh"
# Each function, with its attributes and their defaults.
_FUNCTIONS: dict[str, tuple[str, dict[str, float]]] = {
    **{op: (op.lower(), {}) for op in _NAMESAKES.split()},
    "Elu": ("elu", {"alpha": 1.0, "gamma": 1.0}),
    "HardSigmoid": ("hard_sigmoid", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("hard_swish", {}),
    "LeakyRelu": ("leaky_relu", {"alpha": 0.01}),
    "Neg": ("negate", {}),
    "Selu": ("elu", {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805}),
    "Sign": ("sign", {}),
    "Sigmoid": ("logistic", {}),
}
# By function and from its parameters. The others are interpolated.
_IN_INT16: dict[str, Callable[..., int16.Formula]] = {
    "abs": lambda: int16.absolute,
    "clip": int16.clip,
    "leaky_relu": int16.leaky_relu,
}


def combine(layer: OnnxLayer, op: ops.Binary, a: Value, b: Value, like: Tensor) -> Value:
    """In the layout of the larger operand."""
    (a, b), order = aligned(layer, a, b)
    first, second = (layer.scope.arranged(value, order) for value in (a, b))
    return Value.of(binary(layer.graph, op, first, second, like), order)


def mapped(layer: OnnxLayer, function: str, source: Value) -> Value:
    """A step within a node that runs in float."""
    like = replace(source.tensor, source=None)
    return source.holding(layer.graph.add(Function(function), [source.tensor], like))


def aligned(layer: OnnxLayer, *values: Value) -> tuple[list[Value], tuple[int, ...]]:
    """With one rank, and the order of the largest."""
    rank = max(value.rank for value in values)
    ranked = [
        value
        if value.rank == rank
        else layer.scope.reshaped(value, (1,) * (rank - value.rank) + value.shape)
        for value in values
    ]
    return ranked, max(ranked, key=lambda value: (not value.is_constant, value.tensor.size)).order


@converts("Add Sub Mul", ALL_NUMBERS, "Broadcasts.")
@converts("Div", NUMBERS, "Broadcasts.")
@converts("Sum PRelu", note="Broadcasts.")
@converts("Pow Min Max", FLOAT, "Broadcasts. Quantised too where one operand is one constant.")
def _binary(layer: OnnxLayer) -> Value:
    make = _BINARY[layer.op]
    *earlier, b = layer.inputs()
    if not earlier:
        return b
    a = earlier[0]
    for term in earlier[1:]:
        (a, term), like = layer.computing(a, term, has_integer_form=False)
        a = combine(layer, make(Clamp()), a, term, like)
    opset = layer.scope.stored.opset
    if opset < 7 and b.rank and (layer.op == "PRelu" or "axis" in layer.node.attributes):
        trailing = a.rank - layer.attribute("axis", 1) - b.rank
        b = layer.scope.reshaped(b, b.shape + (1,) * trailing)
    if layer.op == "Pow" and b.is_constant:
        b = known(layer, layer.numbers(1).astype(np.float32))
    supported(layer.op != "Pow" or a.dtype == b.dtype, "its base and exponent differ in type")
    if result := _with_one_number(layer, make(Clamp()), a, b):
        return result
    has_integer_form = isinstance(make(Clamp()), ops.Rescaling)
    (a, b), like = layer.computing(
        a, b, has_integer_form=has_integer_form, in_int16=layer.op in _DIRECT
    )
    like, clamp = layer.activated(like, aligned(layer, a, b)[1])
    return combine(layer, make(clamp), a, b, like)


@converts("Mod", ("int32", "int64"), "Broadcasts.")
def _remainder(layer: OnnxLayer) -> Value:
    (a, b), like = layer.computing(*layer.inputs(), has_integer_form=False)
    rounds_down = not layer.attribute("fmod", 0)
    if a.dtype == "float32":
        reason = "it computes in float32"
        return known(layer, np.asarray(np.fmod(layer.numbers(0, reason), layer.numbers(1, reason))))
    return combine(layer, IntegerDivide(Clamp(), rounds_down, gives_remainder=True), a, b, like)


def _with_one_number(layer: OnnxLayer, op: ops.Binary, a: Value, b: Value) -> Value | None:
    """A table, where one operand is quantised and the other is a single constant."""
    source, number = (b, a) if a.is_constant else (a, b)
    if not (number.is_constant and number.tensor.size == 1 and number.rank <= source.rank):
        return None
    value = layer.scope.numbers(number).astype(np.float32).ravel()

    def apply(x: Array) -> Array:
        return np.asarray(op.plain(NUMPY, *((x, value) if source is a else (value, x))))

    is_direct = source.tensor.dtype == "int16" and number.is_quantized and layer.op in _DIRECT
    like = layer.quantized_result() if source.is_quantized and not is_direct else None
    if like and (result := _tabulated(layer, apply, source, like)):
        return result
    is_square = isinstance(op, ops.Power) and source is a and value[0] == 2
    return _apply(layer, Function("square")) if is_square else None


@converts(" ".join(_FUNCTIONS), WITH_INT16)
def _function(layer: OnnxLayer) -> Value:
    name, defaults = _FUNCTIONS[layer.op]
    if layer.op in ("Neg", "Abs", "Sign") and layer.input().dtype in ("int32", "int64"):
        return mapped(layer, name, layer.input())
    parameters = tuple(layer.attribute(*entry) for entry in defaults.items())
    require(all(map(math.isfinite, parameters)), "a parameter is not finite")
    return _apply(layer, Function(name, parameters))


@converts("Gelu", WITH_INT16)
def _gelu(layer: OnnxLayer) -> Value:
    is_approximate = layer.attribute("approximate", "none") == "tanh"
    return _apply(layer, Function("gelu_tanh" if is_approximate else "gelu"))


@converts("Relu Clip", WITH_INT16, "Becomes part of the layer before it.")
def _clip(layer: OnnxLayer) -> Value:
    source, like = layer.input(), layer.quantized_result()
    if source.is_quantized and layer.op == "Relu" and not like:
        # Real zero is a stored value, so the input's own form loses nothing.
        like = replace(source.tensor, name=layer.outputs[0], source=None)
    return _apply(layer, Function("clip", layer.clip_range()), like)


def _apply(layer: OnnxLayer, function: Function, like: Tensor | None = None) -> Value:
    source, like = layer.input(), like or layer.quantized_result()
    if like and source.is_quantized:
        if source.tensor.dtype == "int16" and function.name in _IN_INT16:
            op = _IN_INT16[function.name](*function.parameters)(source.tensor, like)
            return _mapped_to(layer, op, source, like)
        if result := _tabulated(layer, function.apply, source, like):
            return result
    return _mapped_to(layer, function, *layer.real_input(has_integer_form=False))


def _tabulated(
    layer: OnnxLayer, function: Callable[[Array], Array], source: Value, like: Tensor
) -> Value | None:
    """None for an int16 function that is too steep, or that jumps."""
    if source.tensor.dtype == "int8":
        table = tables.of_real(function, ties_to_even=True)
        return source.holding(lookup(layer.graph, source.tensor, table, like))
    op = Interpolated.of(function, source.tensor, like)
    return _mapped_to(layer, op, source, like) if op else None


def _mapped_to(layer: OnnxLayer, op: Operator, source: Value, like: Tensor) -> Value:
    return source.holding(layer.graph.add(op, [source.tensor], shaped(like, source.tensor.shape)))
