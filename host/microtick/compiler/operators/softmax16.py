"""Softmax from int16 to Q15, which TensorFlow Lite Micro interpolates in two tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Operator, cast
from microtick.compiler.fixed_point import Rescale
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.softmax import each_row
from microtick.model import Array

MAX_DEPTH = 2**16
"""Of a row, for its exponentials to add up within an int32."""

_EXPONENT_SPAN = 10
_LAST = 2**16 - 1
"""Of the positions in a table. An entry stands at every 128th."""
_FRACTION_BITS = 7


@dataclass(frozen=True)
class Softmax16(Operator):
    beta: float

    def rescale(self, scale: float) -> Rescale:
        """From a distance in the input's steps to one in the table of exponentials."""
        return Rescale.of(scale * self.beta / (_EXPONENT_SPAN / _LAST))

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        rescale, depth = self.rescale(source.tensor.scale), source.shape[-1]
        powers = k.constant("exp", _table(_exp, _EXPONENT_SPAN, -_LAST))
        reciprocals = k.constant("reciprocals", _table(lambda x: 1 / (1 + x), 1, 0))
        k.may_overwrite(source)
        with each_row(k, source) as (first, peak):
            total = k.variable("sum", 0, "int32")
            with k.loop("i", depth) as i:
                distance = cast(source[first + i], "int32") - cast(peak, "int32")
                power = _interpolated(k, powers, rescale.emit(k, distance) + _LAST)
                target[first + i] = power
                total.value += power
            # The sum is moved up to [1, 2) in Q30, and the products then down by its length.
            bits = k.variable("bits", 30, "int32")
            with k.loop_while(total.value < 2**30):
                total.value <<= 1
                bits.value -= 1
            inverse = _interpolated(k, reciprocals, (total.value - 2**30 + 2**13) >> 14)
            with k.loop("i", depth) as i:
                halves = (cast(target[first + i], "int32") * inverse) >> (bits.value - 1)
                target[first + i] = tirx.min((halves + 1) >> 1, 2**15 - 1)


def _interpolated(k: KernelBuilder, table: Buffer, position: Expr) -> Expr:
    position = k.let("position", Clamp(0, _LAST).emit(position))
    entry, unit = k.let("entry", position >> _FRACTION_BITS), 2**_FRACTION_BITS
    low, high = cast(table[entry], "int32"), cast(table[entry + 1], "int32")
    rise = ((high - low) * (position & (unit - 1)) + unit // 2) >> _FRACTION_BITS
    return k.let("value", low + rise)


def _exp(x: Array) -> Array:
    """Correctly rounded, which NumPy's float32 version is not."""
    return np.asarray(np.exp(x.astype(np.float64)), np.float32)


def _table(function: Callable[[Array], Array], span: int, first: int) -> Array:
    """In Q15, from position `first`. Each entry takes up half the error at the next midpoint."""
    scale, unit = np.float32(span) / _LAST, np.float32(2) / _LAST
    low, high = scale * first, scale * (first + _LAST)
    count = (_LAST + 1) >> _FRACTION_BITS
    step = (high - low) / count
    places = low + np.arange(count + 1, dtype=np.float32) * step
    gain = np.float32(2**16) / (unit * (2**15 - 1) + unit * 2**15)
    values, middles = function(places) * gain, function(places[:-1] + step / 2) * gain
    errors = _rounded((values[1:] + _rounded(values[:-1])) / 2) - _rounded(middles)
    entries = _rounded(values) - np.append(_rounded(errors / 2), 0)
    return np.asarray(np.minimum(entries, 2**15 - 1), np.int16)


def _rounded(values: Array) -> Array:
    """Half away from zero."""
    return np.asarray(np.trunc(values.astype(np.float64) + np.copysign(0.5, values)), np.float32)
