"""Layers on floats, in forms that take fewer instructions than their definitions."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import dropwhile
from operator import add

from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, dtype_of
from microtick.compiler.graph import Node
from microtick.compiler.kernels.helium.floats import BUILT_LANES, Floats, lanes_for
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.rescale import clamped, in_register
from microtick.compiler.kernels.schedule import Schedule, Writer
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.convert import Quantize, let_output_follow
from microtick.compiler.operators.elementwise import Prelu
from microtick.compiler.operators.function import Function
from microtick.compiler.operators.log_softmax import LogSoftmax
from microtick.compiler.operators.softmax import Softmax
from microtick.model import Target

# Turns that are written out in a loop. One with an exponential is long already.
_SHORT_TURNS = 8
_LONG_TURNS = 2
_GELU_CUBIC = 0.044715
_GELUS = {"gelu", "gelu_tanh"}
_PIECEWISE = {"clip", "hard_sigmoid", "hard_swish", "leaky_relu"}
_SMOOTH = {*_GELUS, "elu", "erf", "exp", "logistic", "softplus", "softsign", "tanh"}


def offer(core: Target, node: Node) -> Iterator[Schedule]:
    op, output = node.op, node.outputs[0]
    single, vector, count = None, None, output.size
    if isinstance(op, Quantize):
        single = partial(_quantize, op)
    elif isinstance(op, Softmax | LogSoftmax) and output.dtype == "float32":
        vector, count = partial(_softmax, op, 4), output.shape[-1] * (getattr(op, "beta", 1) > 0)
        single = partial(_softmax, op, 1) if isinstance(op, Softmax) else None
    elif isinstance(op, Function) and op.name in _PIECEWISE | _SMOOTH:
        vector = partial(_function, op, 4)
        single = partial(_function, op, 1) if op.name in _GELUS else None
    elif isinstance(op, Prelu) and op.clamp == Clamp() and node.inputs[0].size == count:
        shape = tuple(dropwhile(lambda extent: extent == 1, node.inputs[1].shape))
        count = math.prod(shape) * (output.shape[-len(shape) :] == shape) if shape else count
        vector = partial(_prelu, count)
    if vector and lanes_for(core, output, count) > 1:
        yield Schedule("helium-floats", partial(_as_built, vector, single or op.define))
    if single:
        yield Schedule("unrolled", single)


def _as_built(vector: Writer, single: Writer, k: KernelBuilder, *buffers: Sequence[Buffer]) -> None:
    with k.when(BUILT_LANES > 1):
        vector(k, *buffers)
    with k.otherwise():
        single(k, *buffers)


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
        if op.name == "softsign":  # a vector's quotient needs a reciprocal that is not subnormal
            x = tirx.Select(tirx.abs(x) > 2.0**100, x * 2.0**-64, x)
        if lanes > 1:
            target[i] = op.emit(k, x)
        elif op.name == "gelu":
            target[i] = tirx.call_pure_extern("float32", "geluf", x)
        else:  # (1 + tanh(u)) / 2 is the logistic function of 2 * u
            gain = -2 * math.sqrt(2 / math.pi)
            target[i] = x / (tirx.exp(x * (x * x * (gain * _GELU_CUBIC) + gain)) + 1.0)

    k.may_overwrite(inputs[0])
    floats.repeat("i", source.size, element, _LONG_TURNS)


def _prelu(run: int, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
    floats = Floats(k, 4)
    source, slopes, target = map(floats.view, (*inputs, *outputs))
    k.may_overwrite(inputs[0])
    with k.loop("row", source.size // run) as row, floats.loop("i", run) as i:
        x, slope = k.let("x", source[row * run + i]), slopes[i] if slopes.size > 1 else inputs[1][0]
        target[row * run + i] = tirx.Select(x > 0.0, x, x * slope)


def _softmax(
    op: Softmax | LogSoftmax, lanes: int, k: KernelBuilder, *ends: Sequence[Buffer]
) -> None:
    floats, ((values,), (results,)) = Floats(k, lanes), ends
    source, target, depth = floats.view(values), floats.view(results), values.shape[-1]
    beta, is_log = getattr(op, "beta", 1.0), isinstance(op, LogSoftmax)

    def compare(i: Expr) -> None:
        peak.value = tirx.max(peak.value, k.let("x", source[first + 1 + i]))

    def exponentiate(i: Expr) -> None:
        gap = k.let("gap", source[first + i] - top)
        power = k.let("power", tirx.exp(gap * beta))
        target[first + i] = gap if is_log else power
        total.value += power

    def normalise(i: Expr) -> None:
        target[first + i] = target[first + i] - share if is_log else target[first + i] * share

    def across(combine: Callable[..., Expr], values: Expr) -> Expr:
        each = (tirx.call_pure_extern("float32", "mt_lane", values, n) for n in range(lanes))
        return reduce(combine, each) if lanes > 1 else values

    k.may_overwrite(values)
    with k.loop("row", source.size // depth) as row:
        first = k.let("first", row * depth)
        peak = k.variable("peak", source[first])
        total = k.variable("sum", 0, dtype_of(peak.value))
        floats.repeat("i", depth - 1, compare, _SHORT_TURNS)
        top = k.let("top", across(tirx.max, peak.value))
        floats.repeat("i", depth, exponentiate, _LONG_TURNS)
        whole = across(add, total.value)
        share = k.let("share", tirx.log(whole) if is_log else 1.0 / whole)
        floats.repeat("i", depth, normalise, _SHORT_TURNS)
