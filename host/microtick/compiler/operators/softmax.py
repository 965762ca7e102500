"""Softmax over the last axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, cast
from microtick.compiler.fixed_point import (
    INT32_MAX,
    Rescale,
    emit_q31_product,
    emit_round_shift,
    q31_product,
    round_shift,
)
from microtick.compiler.graph import Array, Operator
from microtick.compiler.operators.clamp import Clamp

# TensorFlow Lite Micro holds exponents in Q5.26 and the sum of exponentials in Q12.19.
_EXPONENT_FRACTION_BITS = 26
_SUM_INTEGER_BITS = 12


@dataclass(frozen=True)
class Softmax(Operator):
    """An integer output spans [0, 1) over its whole range."""

    beta: float = 1.0

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        depth = source.shape[-1]
        if source.dtype == target.dtype:
            k.may_overwrite(source)
        with k.loop("row", source.size // depth) as row:
            first = k.let("first", row * depth)
            peak = k.variable("peak", source[first])
            with k.loop("i", 1, depth) as i:
                peak.value = tirx.max(peak.value, source[first + i])
            finish = self._integer_row if source.tensor.quantization else self._float_row
            finish(k, source, target, first, peak.value)

    def _float_row(
        self, k: KernelBuilder, source: Buffer, target: Buffer, first: Expr, peak: Expr
    ) -> None:
        total = k.variable("sum", 0, "float32")
        with k.loop("i", source.shape[-1]) as i:
            target[first + i] = tirx.exp((source[first + i] - peak) * self.beta)
            total.value += target[first + i]
        with k.loop("i", source.shape[-1]) as i:
            target[first + i] /= total.value

    def _integer_row(
        self, k: KernelBuilder, source: Buffer, target: Buffer, first: Expr, peak: Expr
    ) -> None:
        assert source.tensor.quantization
        table = k.constant("exp", exp_table(self.beta * source.tensor.quantization.scale))

        def exponential(i: Expr) -> Expr:
            distance = cast(peak, "int32") - cast(source[first + i], "int32")
            return k.let("power", table[tirx.min(distance, table.size - 1)])

        total = k.variable("sum", 0, "int32")
        with k.loop("i", source.shape[-1]) as i:
            total.value += emit_round_shift(k, exponential(i), _SUM_INTEGER_BITS)
        # Normalise the sum to [1, 2), which leaves a power of two to divide by.
        normal = k.variable("normal", total.value, "uint32")
        limits = np.iinfo(target.dtype)
        bits = k.variable("bits", _SUM_INTEGER_BITS + 31 - limits.bits)
        with k.loop("i", _SUM_INTEGER_BITS), k.when(normal.value >> 31 == 0):
            normal.value <<= 1
            bits.value -= 1
        reciprocal = _reciprocal(k, normal.value)
        with k.loop("i", source.shape[-1]) as i:
            share = cast(emit_q31_product(k, reciprocal, exponential(i)), "int64")
            steps = cast(((share >> cast(bits.value - 1, "int64")) + 1) >> 1, "int32")
            target[first + i] = Clamp(high=limits.max).emit(steps + limits.min)


def _reciprocal(k: KernelBuilder, normal: Expr) -> Expr:
    """1 / x in Q31 for an unsigned Q1.31 in [1, 2): three Newton steps in Q2.29 on x / 2."""
    half = k.let("half", cast(normal >> 1, "int32"))
    start = round(48 / 17 * 2**29) + emit_q31_product(k, half, round(-32 / 17 * 2**29))
    estimate = k.variable("estimate", start)
    with k.loop("step", 3):
        error = 2**29 - emit_q31_product(k, half, estimate.value)
        estimate.value += emit_q31_product(k, estimate.value, error) * 4
    return k.let(
        "reciprocal", cast(tirx.min(cast(estimate.value, "int64") * 2, INT32_MAX), "int32")
    )


def exp_table(step: float) -> Array:
    """exp(-step * distance) in Q31 for distances from 0. The last entry serves all beyond it."""
    rescale = Rescale.of(min(step * 2**_EXPONENT_FRACTION_BITS, INT32_MAX))
    radius = math.floor(31 * 2.0 ** (_EXPONENT_FRACTION_BITS - int(rescale.shift[0])))
    powers = exp_of_negative(rescale.apply(-np.arange(min(radius, 255) + 1)))
    return np.append(np.trim_zeros(powers, "b"), 0)[:256].astype(np.int32)


def exp_of_negative(exponent: Array, fraction_bits: int = _EXPONENT_FRACTION_BITS) -> Array:
    """exp in Q31, as gemmlowp rounds it: a quartic around -1/8, times a factor per higher bit."""
    quarter = 1 << (fraction_bits - 2)
    remainder = (exponent & (quarter - 1)) - quarter
    x = (remainder << (31 - fraction_bits)) + 2**28
    x2 = q31_product(x, x)
    higher = round_shift(q31_product(x2, x2), 2) + q31_product(x2, x)
    series = x + round_shift(q31_product(higher, round(2**31 / 3)) + x2, 1)
    centre = round(math.exp(-1 / 8) * 2**31)
    result = centre + q31_product(centre, series)
    for power in range(-2, 31 - fraction_bits):
        is_set = (remainder - exponent) >> (fraction_bits + power) & 1
        factor = round(math.exp(-(2.0**power)) * 2**31)
        result = np.where(is_set, q31_product(result, factor), result)
    return np.where(exponent == 0, INT32_MAX, result)
