"""Layers on floats, in forms that take fewer instructions than their definitions."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import add

from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, dtype_of
from microtick.compiler.graph import Node
from microtick.compiler.kernels.helium.floats import Floats, lanes_for
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.rescale import clamped, in_register
from microtick.compiler.kernels.schedule import Schedule
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.convert import Quantize, let_output_follow
from microtick.compiler.operators.function import Function
from microtick.compiler.operators.softmax import Softmax
from microtick.model import Target

# Turns that are written out in a loop. One with an exponential is long already.
_SHORT_TURNS = 8
_LONG_TURNS = 2
_GELU_CUBIC = 0.044715
_GELUS = {"gelu", "gelu_tanh"}
_PIECEWISE = {"clip", "hard_sigmoid", "hard_swish", "leaky_relu"}
_ACTIVATIONS = {*_GELUS, *_PIECEWISE, "elu", "erf", "exp", "logistic", "tanh"}


def offer(core: Target, node: Node) -> Iterator[Schedule]:
    op, output = node.op, node.outputs[0]
    count = output.shape[-1] if isinstance(op, Softmax) else output.size
    if isinstance(op, Quantize):
        yield Schedule("unrolled", partial(_quantize, op))
    for lanes in dict.fromkeys((lanes_for(core, output, count), 1)):
        name, functions = ("helium-floats", _ACTIVATIONS) if lanes > 1 else ("unrolled", _GELUS)
        if isinstance(op, Softmax) and output.dtype == "float32" and (op.beta > 0 or lanes == 1):
            yield Schedule(name, partial(_softmax, op.beta, lanes))
        elif isinstance(op, Function) and op.name in functions:
            yield Schedule(name, partial(_function, op, lanes))


def _quantize(
    op: Quantize, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]
) -> None:
    (source,), (target,) = inputs, outputs
    assert target.tensor.quantization
    scale, zero_point = target.tensor.quantization.scale, target.tensor.zero_point

    def whole(i: Expr, unit: float) -> Expr:
        return tirx.call_pure_extern("int32", "mt_whole", source[i] / unit, int(op.ties_to_even))

    def element(i: Expr) -> None:
        if op.ties_to_even:
            steps = whole(i, scale) + zero_point
        else:
            halves = k.let("halves", whole(i, scale / 2))
            steps = (halves + ((halves >> 31) + in_register(k, 2 * zero_point + 1))) >> 1
        target[i] = clamped(k, steps, Clamp.of(target.tensor), target.tensor)

    for helper in ("rescale.h", "quantize.h"):
        k.require(c_helpers(helper))
    let_output_follow(k, source, target)
    k.repeat_in_groups("i", source.size, element, group=_SHORT_TURNS)


def _function(
    op: Function, lanes: int, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]
) -> None:
    floats = Floats(k, lanes)
    source, target = map(floats.view, (*inputs, *outputs))

    def element(i: Expr) -> None:
        x = k.let("x", source[i])
        if lanes > 1:
            target[i] = op.emit(k, x)
        elif op.name == "gelu":
            target[i] = tirx.call_pure_extern("float32", "geluf", x)
        else:  # (1 + tanh(u)) / 2 is the logistic function of 2 * u
            gain = -2 * math.sqrt(2 / math.pi)
            target[i] = x / (tirx.exp(x * (x * x * (gain * _GELU_CUBIC) + gain)) + 1.0)

    k.may_overwrite(inputs[0])
    floats.repeat("i", source.size, element, _LONG_TURNS)


def _softmax(
    beta: float, lanes: int, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]
) -> None:
    floats, depth = Floats(k, lanes), inputs[0].shape[-1]
    source, target = map(floats.view, (*inputs, *outputs))

    def compare(i: Expr) -> None:
        peak.value = tirx.max(peak.value, k.let("x", source[first + 1 + i]))

    def exponentiate(i: Expr) -> None:
        power = k.let("power", tirx.exp((source[first + i] - top) * beta))
        target[first + i] = power
        total.value += power

    def normalise(i: Expr) -> None:
        target[first + i] *= share

    def across(combine: Callable[..., Expr], values: Expr) -> Expr:
        each = (tirx.call_pure_extern("float32", "mt_lane", values, n) for n in range(lanes))
        return reduce(combine, each) if lanes > 1 else values

    k.may_overwrite(inputs[0])
    with k.loop("row", source.size // depth) as row:
        first = k.let("first", row * depth)
        peak = k.variable("peak", source[first])
        total = k.variable("sum", 0, dtype_of(peak.value))
        floats.repeat("i", depth - 1, compare, _SHORT_TURNS)
        top = k.let("top", across(tirx.max, peak.value))
        floats.repeat("i", depth, exponentiate, _LONG_TURNS)
        share = k.let("share", 1.0 / across(add, total.value))
        floats.repeat("i", depth, normalise, _SHORT_TURNS)
