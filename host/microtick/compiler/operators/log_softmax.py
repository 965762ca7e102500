"""The logarithm of softmax, over the last axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Operator, cast
from microtick.compiler.fixed_point import INT32_MAX, emit_q31_product, emit_round_shift
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.softmax import (
    EXPONENT_FRACTION_BITS,
    SUM_INTEGER_BITS,
    Exponentials,
    each_row,
    emit_normalised,
    emit_reciprocal,
    exponent_scaling,
)
from microtick.model import Quantization

OUTPUT_QUANTIZATION = Quantization(1 / 16, 127)
_OUTPUT_FRACTION_BITS = 4
# The logarithm is summed with one more integer bit than its result has.
_LOG_FRACTION_BITS = EXPONENT_FRACTION_BITS - 1


@dataclass(frozen=True)
class LogSoftmax(Operator):
    """An int8 output has `OUTPUT_QUANTIZATION`."""

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        k.may_overwrite(source)
        with each_row(k, source) as (first, peak):
            finish = _integer_row if source.tensor.quantization else _float_row
            finish(k, source, target, first, peak)


def _float_row(k: KernelBuilder, source: Buffer, target: Buffer, first: Expr, peak: Expr) -> None:
    total = k.variable("sum", 0, "float32")
    with k.loop("i", source.shape[-1]) as i:
        total.value += tirx.exp(source[first + i] - peak)
    logarithm = k.let("logarithm", tirx.log(total.value))
    with k.loop("i", source.shape[-1]) as i:
        target[first + i] = source[first + i] - peak - logarithm


def _integer_row(k: KernelBuilder, source: Buffer, target: Buffer, first: Expr, peak: Expr) -> None:
    rescale, radius = exponent_scaling(source.tensor.scale)
    logarithm = _logarithm(k, Exponentials(k, source, first, peak).total())
    with k.loop("i", source.shape[-1]) as i:
        difference = k.let("difference", cast(source[first + i], "int32") - cast(peak, "int32"))
        steps = k.variable("steps", -128, "int32")
        with k.when(difference >= -radius):
            # Whatever lies lower would saturate, and might overflow on the way.
            exponent = tirx.max(rescale.emit(k, difference), -(2**30))
            bits = EXPONENT_FRACTION_BITS - _OUTPUT_FRACTION_BITS
            rounded = emit_round_shift(k, k.let("exponent", exponent - logarithm), bits)
            steps.value = Clamp(-128, 127).emit(rounded + OUTPUT_QUANTIZATION.zero_point)
        target[first + i] = steps.value


def _logarithm(k: KernelBuilder, total: Expr) -> Expr:
    """From Q12.19 to Q5.26, as TensorFlow Lite Micro rounds it.

    The argument is split into a power of sqrt(2) and a rest near 2**-0.25, which goes through a
    rational approximation.
    """

    def times(a: Expr, b: Expr) -> Expr:
        return emit_q31_product(k, a, round(b * 2**31) if isinstance(b, float) else b)

    def shifted(value: Expr, bits: Expr) -> Expr:
        wide = cast(value, "int64") << cast(bits, "int64")
        return k.let("shifted", cast(tirx.min(wide, INT32_MAX), "int32"))

    root, quarter = 2**0.25, 1 << (_LOG_FRACTION_BITS - 2)
    normal, zeros = emit_normalised(k, total)
    _, lower_zeros = emit_normalised(k, times(total, math.sqrt(0.5)))
    rest = k.let(
        "rest",
        tirx.min(
            shifted(times(cast(normal >> 1, "int32"), math.sqrt(0.5)), 1),
            shifted(total, lower_zeros - 1),
        ),
    )
    power = tirx.max(
        (SUM_INTEGER_BITS - zeros) * 4 * quarter + quarter,
        (SUM_INTEGER_BITS + 1 - lower_zeros) * 4 * quarter - quarter,
    )
    centre = round(2**31 / root)
    mean = cast((cast(rest, "int64") + (centre + 1)) >> 1, "int32")
    # Through a variable, or TVM would multiply out the brackets and overflow.
    gap = k.let("gap", k.variable("offset", rest - centre).value * 2)
    square = times(gap, gap)
    numerator = times(gap, rest) + times(times(gap, square), 11 / 240 * root)
    inner = round((2 / root - root) * 2**31) + gap + times(square, root / 20)
    denominator = cast(times(mean, inner) + times(gap, root / 4), "uint32")
    reciprocal = emit_reciprocal(k, denominator + cast(2**31, "uint32"))
    scaled = emit_round_shift(k, k.let("numerator", numerator), 31 - _LOG_FRACTION_BITS)
    return k.let("logarithm", (times(power, math.log(2)) + times(scaled, reciprocal)) * 2)
