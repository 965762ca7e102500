"""Softmax over the last axis."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Operator, cast
from microtick.compiler.fixed_point import (
    INT32_MAX,
    Rescale,
    emit_q31_product,
    emit_round_shift,
    q31_product,
    round_shift,
)
from microtick.compiler.operators.clamp import Clamp
from microtick.model import Array

# TensorFlow Lite Micro holds exponents in Q5.26 and the sum of exponentials in Q12.19.
EXPONENT_FRACTION_BITS = 26
SUM_INTEGER_BITS = 12


@dataclass(frozen=True)
class Softmax(Operator):
    """An integer output spans [0, 1) over its whole range."""

    beta: float = 1.0

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        if source.dtype == target.dtype:
            k.may_overwrite(source)
        with each_row(k, source) as (first, peak):
            finish = self._integer_row if source.tensor.quantization else self._float_row
            finish(k, source, target, first, peak)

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
        powers = Exponentials(k, source, first, peak, self.beta)
        # Normalising the sum to [1, 2) leaves a power of two to divide by.
        normal, zeros = emit_normalised(k, powers.total())
        limits = np.iinfo(target.dtype)
        bits = k.let("bits", Clamp(0, 31).emit(SUM_INTEGER_BITS + 30 - limits.bits - zeros))
        inverse = emit_reciprocal(k, normal)
        with k.loop("i", source.shape[-1]) as i:
            steps = ((emit_q31_product(k, inverse, powers.at(i)) >> bits) + 1) >> 1
            target[first + i] = Clamp(high=limits.max).emit(steps + limits.min)


@contextmanager
def each_row(k: KernelBuilder, source: Buffer) -> Iterator[tuple[Expr, Expr]]:
    """Loop over rows of the last axis, with each one's first index and largest value."""
    depth = source.shape[-1]
    with k.loop("row", source.size // depth) as row:
        first = k.let("first", row * depth)
        peak = k.variable("peak", source[first])
        with k.loop("i", 1, depth) as i:
            peak.value = tirx.max(peak.value, source[first + i])
        yield first, peak.value


class Exponentials:
    """exp(beta * (value - peak)) for one row of an 8-bit tensor."""

    def __init__(
        self, k: KernelBuilder, source: Buffer, first: Expr, peak: Expr, beta: float = 1.0
    ) -> None:
        self._table = k.constant("exp", exp_table(beta * source.tensor.scale))
        self._k, self._source, self._first, self._peak = k, source, first, peak

    def at(self, i: Expr) -> Expr:
        """In Q31."""
        distance = cast(self._peak, "int32") - cast(self._source[self._first + i], "int32")
        return self._k.let("power", self._table[tirx.min(distance, self._table.size - 1)])

    def total(self) -> Expr:
        """In Q12.19. It saturates, which takes a row of thousands of nearly equal values."""
        k, depth = self._k, self._source.shape[-1]
        total = k.variable("sum", 0, "uint32")
        with k.loop("i", depth) as i:
            total.value += cast(emit_round_shift(k, self.at(i), SUM_INTEGER_BITS), "uint32")
            if depth >= 2**SUM_INTEGER_BITS:
                total.value = tirx.min(total.value, cast(INT32_MAX, "uint32"))
        return cast(total.value, "int32")


def emit_normalised(k: KernelBuilder, total: Expr) -> tuple[Expr, Expr]:
    """A Q12.19 of a half or more, shifted left until its top bit is set, and that shift."""
    normal, zeros = k.variable("normal", total, "uint32"), k.variable("zeros", 0, "int32")
    with k.loop("i", SUM_INTEGER_BITS + 1), k.when(normal.value >> 31 == 0):
        normal.value <<= 1
        zeros.value += 1
    return normal.value, zeros.value


def emit_reciprocal(k: KernelBuilder, normal: Expr) -> Expr:
    """1 / x in Q31 for an unsigned Q1.31 in [1, 2): three Newton steps in Q2.29 on x / 2."""
    half = k.let("half", cast(normal >> 1, "int32"))
    start = round(48 / 17 * 2**29) + emit_q31_product(k, half, round(-32 / 17 * 2**29))
    estimate = k.variable("estimate", start)
    with k.loop("step", 3):
        error = 2**29 - emit_q31_product(k, half, estimate.value)
        estimate.value += emit_q31_product(k, estimate.value, error) * 4
    # Saturated in 64 bits, it crashes GCC 12 in the next product, on RISC-V with Zbs.
    return k.let("reciprocal", tirx.Select(estimate.value < 2**30, estimate.value * 2, INT32_MAX))


def reciprocal(x: Array) -> Array:
    """1 / (1 + x) in Q31: `emit_reciprocal` on values known at compile time."""
    return np.asarray(np.minimum(half_reciprocal(x) * 2, INT32_MAX))


def half_reciprocal(x: Array) -> Array:
    """The reciprocal of (1 + x) / 2, from Q31 to Q2.29."""
    half = (x + 2**31) >> 1
    estimate = round(48 / 17 * 2**29) + q31_product(half, round(-32 / 17 * 2**29))
    for _ in range(3):
        estimate = estimate + q31_product(estimate, 2**29 - q31_product(half, estimate)) * 4
    return estimate


def exponent_scaling(step: float) -> tuple[Rescale, int]:
    """From a distance in steps to a Q5.26 exponent, and the largest distance that is counted."""
    rescale = Rescale.of(min(step * 2**EXPONENT_FRACTION_BITS, INT32_MAX))
    radius = math.floor(31 * 2.0 ** (EXPONENT_FRACTION_BITS - int(rescale.shift[0])))
    return rescale, min(radius, 255)


def exp_table(step: float) -> Array:
    """exp(-step * distance) in Q31 for distances from 0. The last entry serves all beyond it."""
    rescale, radius = exponent_scaling(step)
    powers = exp_of_negative(rescale.apply(-np.arange(radius + 1)))
    return np.append(np.trim_zeros(powers, "b"), 0)[:256].astype(np.int32)


def exp_of_negative(exponent: Array, fraction_bits: int = EXPONENT_FRACTION_BITS) -> Array:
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
