"""Functions of one 8-bit value, for every input at once, rounded as TensorFlow Lite Micro does.

Each takes the input's and the output's quantisation, and gives the results in steps from the
output's zero point, before clamping.
"""

import math
from collections.abc import Callable

import numpy as np

from microtick.compiler.fixed_point import INT32_MAX, Rescale, q31_product, round_shift
from microtick.compiler.frontends.common.refusal import supported
from microtick.compiler.operators.softmax import exp_of_negative, half_reciprocal, reciprocal
from microtick.model import Array, Quantization

Table = Callable[[Array, Quantization, Quantization], Array]
"""The first argument is each input, in steps from its zero point."""

_SIGMOID_FRACTION_BITS = 27
_BEYOND = 2**20
"""More steps than any output has."""


def checked(rescale: Rescale) -> Rescale:
    is_sane = rescale.shift.max() < (rescale.wide_bits or 31)
    supported(is_sane, "its output's scale is absurdly small for its input's")
    return rescale


def float32_ratio(numerator: float, denominator: float) -> Rescale:
    return checked(Rescale.of(np.float32(numerator) / np.float32(denominator)))


def requantize(x: Array, source: Quantization, target: Quantization) -> Array:
    return checked(Rescale.of(source.scale / target.scale)).apply(x)


def relu(x: Array, source: Quantization, target: Quantization) -> Array:
    return float32_ratio(source.scale, target.scale).apply(np.maximum(x, 0))


def relu6(x: Array, source: Quantization, target: Quantization) -> Array:
    """The stored values are clamped and not rescaled."""
    six = _rounded(np.asarray(6 / np.float32(source.scale)))
    clamped: Array = np.clip(x, 0, six) + (source.zero_point - target.zero_point)
    return clamped


def absolute(x: Array, source: Quantization, target: Quantization) -> Array:
    return float32_ratio(source.scale, target.scale).apply(np.abs(x))


def leaky_relu(slope: float) -> Table:
    def table(x: Array, source: Quantization, target: Quantization) -> Array:
        negative = float32_ratio(source.scale * abs(slope), target.scale).apply(x)
        return np.where(x >= 0, relu(x, source, target), negative if slope >= 0 else -negative)

    return table


def logistic(x: Array, source: Quantization, target: Quantization) -> Array:
    """Always in steps of 1/256."""
    exponent, is_inside = _sigmoid_argument(x, source)
    power = exp_of_negative(exponent, _SIGMOID_FRACTION_BITS)
    upper = reciprocal(power)
    result = np.where(x > 0, upper, np.where(x < 0, INT32_MAX - upper, 2**30))
    return np.where(is_inside, round_shift(result, 23), np.where(x > 0, _BEYOND, -_BEYOND))


def tanh(x: Array, source: Quantization, target: Quantization) -> Array:
    """Always in steps of 1/128, from a stored 0."""
    exponent, is_inside = _sigmoid_argument(x, source)
    ratio = half_reciprocal(exp_of_negative(exponent, _SIGMOID_FRACTION_BITS - 1)) - 2**29
    result = np.sign(x) * round_shift(np.minimum(ratio * 4, INT32_MAX), 24)
    return np.where(is_inside, result, np.where(x > 0, _BEYOND, -_BEYOND)) - target.zero_point


def _sigmoid_argument(x: Array, source: Quantization) -> tuple[Array, Array]:
    """-|x| in Q4.27, and where that can be represented."""
    rescale = Rescale.of(source.scale * 2**_SIGMOID_FRACTION_BITS)
    radius = math.floor(15 * 2.0 ** (_SIGMOID_FRACTION_BITS - int(rescale.shift[0])))
    is_inside = np.abs(x) < radius
    return -np.abs(rescale.apply(x * is_inside)), is_inside


def hard_swish(x: Array, source: Quantization, target: Quantization) -> Array:
    """In 16 bits: x on the output's scale, times a gate that rises from 0 at -3 to 1 at 3."""

    def scaled(values: Array, factor: Rescale) -> Array:
        multiplier = min((int(factor.multiplier[0]) + 2**15) >> 16, 2**15 - 1)
        return np.asarray((values * multiplier + 2**14) >> 15)

    def doubled(values: Array, times: int) -> Array:
        return np.asarray(np.clip(values << times, -(2**15), 2**15 - 1))

    fine, fine_scale = x << 7, source.scale / 2**7
    to_output = float32_ratio(fine_scale, target.scale)
    to_gate = float32_ratio(fine_scale, 3 / 2**15)
    supported(to_output.shift[0] <= 0, "its output's scale is far smaller than its input's")
    shift = int(to_gate.shift[0])
    if shift > 0:
        gate = doubled(scaled(doubled(fine, shift - 1), to_gate), 1)
    else:
        gate = round_shift(scaled(fine, to_gate), -shift)
    product = ((gate + 2**15) >> 1) * scaled(fine, to_output)
    return round_shift(np.sign(product) * (np.abs(product) >> 15), -to_output.shift)


def rsqrt(x: Array, source: Quantization, target: Quantization) -> Array:
    """Zero gives the largest output, and so do negative inputs, which have no result."""
    fraction_bits = 20
    factor = Rescale.of(1 / float(np.sqrt(np.float32(source.scale)) * np.float32(target.scale)))
    to_output = checked(Rescale(factor.multiplier, factor.shift - fraction_bits))
    root = _inverse_root(np.maximum(x, 1))
    fixed = Rescale(root.multiplier, root.shift + fraction_bits).apply(1)
    return np.where(x > 0, to_output.apply(fixed), _BEYOND)


def _inverse_root(x: Array) -> Rescale:
    """1 / sqrt(x) for whole numbers below 2**27, by five Newton steps in Q3.28."""
    pairs = (31 - np.frexp(x)[1].astype(np.int64)) // 2 - 1
    half = round_shift(x << (2 * pairs) >> 1, 1)
    root = np.full_like(x, 2**28)
    for _ in range(5):
        cube = np.minimum(q31_product(q31_product(root, root), root) << 6, INT32_MAX)
        root = (q31_product(3 * 2**27, root) - q31_product(half, cube)) << 3
    multiplier = q31_product(root, round(math.sqrt(0.5) * 2**31)) << np.maximum(pairs - 11, 0)
    return Rescale(np.where(x > 1, multiplier, INT32_MAX), np.minimum(pairs - 11, 0))


def of_real(function: Callable[[Array], Array], *, ties_to_even: bool = False) -> Table:
    """Dequantise, apply the function in float32, and quantise."""

    def table(x: Array, source: Quantization, target: Quantization) -> Array:
        real = function(x.astype(np.float32) * np.float32(source.scale))
        if ties_to_even:
            return _rounded(np.rint(real / np.float32(target.scale)))
        return _rounded(real * (1 / np.float32(target.scale)))

    return table


def _rounded(steps: Array) -> Array:
    bounded = np.clip(np.nan_to_num(steps), -_BEYOND, _BEYOND).astype(np.float64)
    rounded: Array = np.trunc(bounded + np.copysign(0.5, bounded)).astype(np.int64)
    return rounded
