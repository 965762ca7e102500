"""Integer layers that stay within one step of the real result, as QDQ ONNX asks.

Each takes and gives int8 or int16 of any scale. `of` gives None where its bits would not suffice.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Operator, cast
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.convert import Conversion
from microtick.compiler.operators.matmul import SUM_TYPES
from microtick.compiler.operators.softmax import each_row
from microtick.compiler.tensor import Tensor
from microtick.model import Array

# Of the fraction that a result has before it is rounded. Each truncation costs one of its units.
_LEAST_BITS, _MOST_BITS = 4, 14
_TURNS = 4
# A table's entries are so many bits apart: 17 of them at the least, and 2,049 at the most.
_SPACINGS = range(12, 4, -1)
# Leaves the rest of a step to the reference's own float32.
_TABLE_ERROR_STEPS = 0.9


@dataclass(frozen=True, eq=False)
class LayerNorm(Operator):
    """Over rows of as many values as it has gains. Their mean and variance are exact."""

    gains: Array
    offsets: Array
    """With the zero point and half a step."""
    bits: int
    """Of the fraction of both, once a gain has met its value."""
    epsilon: float
    """In the input's steps, squared, times the depth squared."""
    clamp: Clamp

    @classmethod
    def of(
        cls, gains: Array, offsets: Array, epsilon: float, source: Tensor, target: Tensor
    ) -> Self | None:
        depth, unit = gains.size, target.scale
        epsilon *= (depth / source.scale) ** 2
        gains = gains.astype(np.float64) / unit * 2.0 ** (4 + _root_bits(depth))
        offsets = offsets.astype(np.float64) / unit + target.zero_point + 0.5
        bits = _fraction_bits(np.max([np.abs(gains), 2 * np.abs(offsets)]))
        if bits < _LEAST_BITS or epsilon < 0:
            return None
        stored = (np.rint(values * 2**bits).astype(np.int32) for values in (gains, offsets))
        op = cls(next(stored), next(stored), bits, epsilon, Clamp.of(target))
        return op if op._spare_pairs(source.dtype) >= _root_bits(depth) else None

    def _spare_pairs(self, dtype: str) -> int:
        """Of bits, that the largest variance times the depth squared leaves of 62."""
        largest = (self.gains.size * np.iinfo(dtype).min) ** 2 + math.ceil(self.epsilon)
        return int(62 - largest.bit_length()) // 2

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,), depth = inputs, outputs, self.gains.size
        gains, offsets = k.constant("gains", self.gains), k.constant("offsets", self.offsets)
        wide, spare = SUM_TYPES[source.dtype], self._spare_pairs(source.dtype)
        floor = max(round(self.epsilon * 4**spare), 1)

        def add_up(i: Expr) -> None:
            x = k.let("x", cast(source[first + i], "int32"))
            total.value += x
            squares.value += cast(x, wide) * cast(x, wide)

        def normalise(i: Expr) -> None:
            distance = (cast(source[first + i], "int32") * depth - total.value) * unit
            steps = _top_word(_top_word(distance, root), gains[i]) + offsets[i]
            target[first + i] = self.clamp.emit(k.let("steps", steps >> self.bits))

        if source.dtype == target.dtype:
            k.may_overwrite(source)
        with k.loop("row", source.size // depth) as row:
            first = k.let("first", row * depth)
            total, squares = k.variable("sum", 0, "int32"), k.variable("squares", 0, wide)
            k.repeat_in_groups("i", depth, add_up, group=_TURNS)
            spread = cast(squares.value, "int64") * depth - _product(total.value, total.value)
            # A row of equal values has no distances, so it need not be moved all the way.
            value = (spread << cast(2 * spare, "int64")) + cast(floor, "int64")
            root, pairs = _inverse_root(k, value, 30 - spare)
            headroom = Clamp(high=30).emit(pairs + (spare - _root_bits(depth)))
            unit = k.let("unit", cast(1, "int32") << headroom)
            k.repeat_in_groups("i", depth, normalise, group=_TURNS)


@dataclass(frozen=True)
class PreciseSoftmax(Operator):
    """Over the last axis. An exponential is the product of one factor for each byte."""

    bits: int

    @classmethod
    def of(cls, target: Tensor) -> Self | None:
        bits = _fraction_bits(16 / target.scale)
        return cls(bits) if bits >= _LEAST_BITS else None

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,), depth = inputs, outputs, inputs[0].shape[-1]
        given, wanted = source.tensor, target.tensor
        powers = (np.exp(-given.scale * unit * np.arange(256)) for unit in (1, 256))
        low, high = (k.constant("exp", np.rint(each * 2**30).astype(np.int32)) for each in powers)
        most_pairs = _root_bits(depth)

        def power(i: Expr) -> Expr:
            """In Q30."""
            distance = k.let("distance", top - cast(source[first + i], "int32"))
            if source.dtype == "int8":
                return low[distance]
            return cast(_product(low[distance & 255], high[distance >> 8]) >> 30, "int32")

        def add_up(i: Expr) -> None:
            total.value += cast(cast(power(i), "uint32"), "int64")

        def normalise(i: Expr) -> None:
            steps = _top_word(power(i), share) + (2 * wanted.zero_point + 1) * 2 ** (self.bits - 1)
            clamp = Clamp(high=np.iinfo(target.dtype).max)
            target[first + i] = clamp.emit(k.let("steps", steps >> self.bits))

        if source.dtype == target.dtype:
            k.may_overwrite(source)
        with each_row(k, source) as (first, peak):
            top, total = k.let("top", cast(peak, "int32")), k.variable("sum", 0, "int64")
            k.repeat_in_groups("i", depth, add_up, group=_TURNS)
            value = total.value << cast(30 - 2 * most_pairs, "int64")
            root, pairs = _inverse_root(k, value, most_pairs)
            factor = round(2 ** (self.bits + 4) / wanted.scale)
            whole = _top_word(_top_word(root, root) << 2, factor)
            share = k.let("share", whole >> 2 * (most_pairs - pairs))
            k.repeat_in_groups("i", depth, normalise, group=_TURNS)


@dataclass(frozen=True, eq=False)
class Interpolated(Conversion):
    """Any function of an int16, as straight lines between the entries of a table."""

    table: Array
    """With `_LEAST_BITS` of fraction, the zero point and half a step."""

    @classmethod
    def of(cls, function: Callable[[Array], Array], source: Tensor, target: Tensor) -> Self | None:
        """With the shortest table that is right for every input."""
        places, limits = np.arange(2**16 + 1), np.iinfo(target.dtype)
        real = (places - 2**15 - source.zero_point) * source.scale
        exact = function(real.astype(np.float32)).astype(np.float64) / target.scale
        # Bounded, so that no rise between two entries overflows when it is multiplied.
        exact = np.clip(np.nan_to_num(exact) + target.zero_point, -(2**17), 2**17)
        for bits in _SPACINGS:
            table = np.rint((exact[:: 2**bits] + 0.5) * 2**_LEAST_BITS).astype(np.int64)
            entry, rest = np.divmod(places[:-1], 2**bits)
            rises = np.diff(table)[entry] * rest
            found = (table[entry] + (rises >> bits)) / 2**_LEAST_BITS - 0.5
            ours, theirs = (np.clip(x, limits.min, limits.max) for x in (found, exact[:-1]))
            if np.abs(ours - theirs).max() < _TABLE_ERROR_STEPS and np.abs(rises).max() < 2**31:
                return cls(table.astype(np.int32))
        return None

    def _element(self, k: KernelBuilder, value: Expr, source: Tensor, target: Tensor) -> Expr:
        table, bits = k.constant("table", self.table), 17 - self.table.size.bit_length()
        place = k.let("place", cast(value, "int32") + 2**15)
        entry = k.let("entry", place >> bits)
        rise = (table[entry + 1] - table[entry]) * (place & (2**bits - 1))
        return Clamp.of(target).emit(k.let("steps", (table[entry] + (rise >> bits)) >> _LEAST_BITS))


def _root_bits(count: int) -> int:
    """Two to this power is at least its square root."""
    return ((count - 1).bit_length() + 1) // 2


def _fraction_bits(largest: float) -> int:
    """As many as an int32 has room for."""
    return min(31 - math.frexp(largest + 1)[1], _MOST_BITS) if math.isfinite(largest) else 0


def _product(a: Expr, b: Expr) -> Expr:
    return cast(a, "int64") * cast(b, "int64")


def _top_word(a: Expr, b: Expr) -> Expr:
    return cast(_product(a, b) >> 32, "int32")


def _inverse_root(k: KernelBuilder, value: Expr, most_pairs: int) -> tuple[Expr, Expr]:
    """Moves a Q62 up by pairs of bits until it is 1/4 or more: its 1 / sqrt in Q29, and the pairs.

    A line starts within 9% of the root, and each of Newton's steps doubles the digits.
    """
    normal, pairs = k.variable("normal", value), k.variable("pairs", 0, "int32")
    for count in (2**n for n in reversed(range(most_pairs.bit_length()))):
        with k.when(normal.value < cast(2 ** (62 - 2 * count), "int64")):
            normal.value <<= cast(2 * count, "int64")
            pairs.value += count
    x = k.let("x", Clamp(low=2**29).emit(cast(normal.value >> 31, "int32")))
    root = k.let("root", round(2.13 * 2**29) - _top_word(x, round(1.21 * 2**30)))
    for _ in range(3):
        error = 3 * 2**25 - _top_word(_top_word(root, root), x)
        root = k.let("root", _top_word(root, error << 4) << 2)
    return root, pairs.value
