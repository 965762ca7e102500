"""The logistic function and tanh from int16 to Q15, as TensorFlow Lite Micro interpolates them."""

import math
from dataclasses import dataclass

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Expr, KernelBuilder, cast
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.convert import Conversion
from microtick.compiler.tensor import Tensor

Q12 = 2.0**-12
LARGEST_SCALE = 1e5
"""Of an input. Beyond it, the factor to the table's steps is no int32."""

# The table holds sigmoid(i / 24) in Q16, where these entries are rounded up.
_RAISED_ENTRIES = (
    *(4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39),
    *(40, 41, 43, 44, 45, 46, 49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255),
)
# A scale whose logarithm is this near to a whole number counts as a power of two.
_POWER_TOLERANCE = 1e-3
_BEYOND_TABLE = 2**20


@dataclass(frozen=True)
class Sigmoid16(Conversion):
    """Both zero points are 0."""

    is_tanh: bool

    def _element(self, k: KernelBuilder, value: Expr, source: Tensor, target: Tensor) -> Expr:
        scale, curves = source.scale, Sigmoids(k)
        for power in (Q12, 2 * Q12) if self.is_tanh else (Q12,):
            if abs(math.log2(scale / power)) < _POWER_TOLERANCE:
                scale = power
        return (curves.tanh if self.is_tanh else curves.logistic)(cast(value, "int32"), scale)


class Sigmoids:
    """The two functions in one kernel. They take an int16's value, and its scale."""

    def __init__(self, k: KernelBuilder) -> None:
        table = np.rint(2**16 / (1 + np.exp(-np.arange(256) / 24))).astype(np.uint16)
        table[list(_RAISED_ENTRIES)] += 1
        self._k, self._table = k, k.constant("sigmoid", table)

    def logistic(self, value: Expr, scale: float = Q12) -> Expr:
        x = self._tripled(value, scale)
        curve = self._interpolated(x, 9, 2**16 - 2)
        return self._k.let("sigmoid", (tirx.Select(x >= 0, curve, 2**25 - 1 - curve) + 2**9) >> 10)

    def tanh(self, value: Expr, scale: float = Q12) -> Expr:
        """As 2 * sigmoid(2 * x) - 1."""
        x = self._tripled(value, scale)
        curve = self._interpolated(x, 8, 2**16 - 1) - 2**23
        return self._k.let("tangent", (tirx.Select(x >= 0, curve, -1 - curve) + 2**7) >> 8)

    def _tripled(self, value: Expr, scale: float) -> Expr:
        """Three times the real value in Q12, by a multiplier of 15 bits or fewer if it can be."""
        factor, shift = 3 * scale / Q12, 0
        while factor % 1 and factor <= (2**15 - 1) / 2 and shift <= 30:
            factor, shift = 2 * factor, shift + 1
        product = value * int(factor)
        if factor >= 2**16:  # it wraps, as in TensorFlow Lite Micro
            product = cast(cast(value, "uint32") * cast(int(factor), "uint32"), "int32")
            product = Clamp(-_BEYOND_TABLE, _BEYOND_TABLE).emit(self._k.let("wrapped", product))
        return self._k.let("x", (product + 2 ** (shift - 1)) >> shift if shift else product)

    def _interpolated(self, x: Expr, bits: int, beyond: int) -> Expr:
        """The table at |x| / 2**bits, with `bits` more bits of fraction."""
        k, table = self._k, self._table
        magnitude = k.let("magnitude", tirx.max(x, -x))
        entry = k.let("entry", magnitude >> bits)
        result = k.variable("curve", beyond << bits, "int32")
        with k.when(entry < table.size - 1):
            low, high = cast(table[entry], "int32"), cast(table[entry + 1], "int32")
            result.value = (low << bits) + (magnitude & (2**bits - 1)) * (high - low)
        return result.value
