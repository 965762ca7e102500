"""From vectors of sums to stored outputs.

VQRDMULH is the first rounding exactly; for sums that round only once, VMULH truncates. VQRDMLASH
by a power of two then shifts, rounds halves up and adds the zero point. Unless all negative values
are clamped anyway, halves must go away from zero, and one more in that factor tips them so. Where
it would tip other values too, a negative value has one taken off before a VRSHL.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from microtick.compiler.fixed_point import INT32_MAX
from microtick.compiler.kernels.assembly import Routine
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.model import Array


@dataclass(frozen=True)
class VectorRequantizer:
    conv: IntegerConv
    constants: str
    """The register that points at the next stored factors."""
    scalar: str
    """A register to borrow."""
    zero: str = ""
    """One that holds the output's zero point, if any does."""

    def factors(self, channels: Array) -> Array:
        """The bytes that `scale` loads, for each row of four channel numbers."""
        stored = [values[channels] for values in self._columns if np.ptp(values)]
        return np.hstack([np.zeros((len(channels), 0), int), *stored]).astype("<i4").view(np.int8)

    def scale(
        self, code: Routine, sums: Sequence[str], factor: str, spare: str, top: str = ""
    ) -> None:
        """From sums of the same four channels to outputs that are not yet clamped.

        `factor` and `spare` are borrowed. Long sums come one vector at a time, and go on in `top`.
        """
        left, multiplier, right = self._columns
        rounds_twice = not self.conv.rescale.wide_bits
        if left.any():
            self._load(code, factor, left)
            for total in sums:
                code("vshl.s32", total, total, factor)
        # In the other register, so that neither load has to wait for the work before it.
        self._load(code, spare, multiplier)
        for total in sums:
            if top:
                code("vmulh.u32", total, total, spare)
                code("vmul.i32", top, top, spare)
                code("vadd.i32", total, total, top)
            else:
                code("vqrdmulh.s32" if rounds_twice else "vmulh.s32", total, total, spare)
        self._load(code, factor, right)
        zero = self.zero or self._scalar(code, self.conv.output_zero)
        for total in sums:
            if right.min() > 0:
                code("vqrdmlash.s32", total, factor, zero)
                continue
            if not right.all():
                code("vand", spare, total, factor)
            code("vshr.s32", spare, total if right.all() else spare, 31)
            code("vqadd.s32", total, total, spare)
            code("vrshl.s32", total, total, factor)
            code("vqadd.s32", total, total, zero)

    def halve(self, code: Routine, even: str, odd: str = "") -> None:
        """From scaled words to halfwords in `even`, for 8-bit outputs."""
        conv = self.conv
        reach = np.abs(conv.rescale.apply([conv.lowest_sum, conv.highest_sum])).max()
        if reach + abs(conv.output_zero) >= 2**15 - 1:  # far out, tipping may add one
            code("vqmovnb.s32", even, even)
        if odd:
            code("vqmovnt.s32", even, odd)

    def finish(self, code: Routine, vectors: Sequence[str], spare: str, odd: str = "") -> None:
        """From lanes of twice an output's width to the output, which is then their low half.

        The lanes of `odd` become the high halves of a single vector.
        """
        conv, limits = self.conv, np.iinfo(self.conv.output_dtype)
        for vector in vectors:
            code(f"vqmovnb.s{2 * limits.bits}", vector, vector)
            if odd:
                code(f"vqmovnt.s{2 * limits.bits}", vector, odd)
        for choose, bound, limit in (
            ("vmax", conv.low, limits.min),
            ("vmin", conv.high, limits.max),
        ):
            if bound == limit:
                continue
            if limits.bits == 8 or not bound:
                code("vmov.i8", spare, bound & 0xFF)
            else:
                code("vdup.16", spare, self._scalar(code, bound))
            for vector in vectors:
                code(f"{choose}.s{limits.bits}", vector, vector, spare)

    @cached_property
    def _columns(self) -> tuple[Array, Array, Array]:
        """Left shifts, multipliers, and VQRDMLASH's factors or else VRSHL's negative counts."""
        conv, rescale = self.conv, self.conv.rescale
        if factors := conv.top_word_factors:
            return np.zeros_like(factors[1]), factors[0], 2**31 >> factors[1]
        left, right = np.maximum(rescale.shift, 0), np.maximum(-rescale.shift, 0)
        steps = max(conv.high - conv.output_zero, conv.output_zero - conv.low) + 1
        if conv.is_rectified or steps << 2 * int(right.max()) < 2**31:
            powers = (2**31 >> right) + (not conv.is_rectified)
            return left, rescale.multiplier, np.minimum(powers, INT32_MAX)
        return left, rescale.multiplier, -right

    def _load(self, code: Routine, vector: str, values: Array) -> None:
        if np.ptp(values):
            code("vldrw.32", vector, f"[{self.constants}]", 16)
        else:
            code("vdup.32", vector, self._scalar(code, values[0]))

    def _scalar(self, code: Routine, value: int) -> str:
        code.constant(self.scalar, int(value))
        return self.scalar


def store(code: Routine, operation: str, vector: str, *address: str | int, lanes: str = "") -> None:
    """A narrowing store, of only as many lanes as register `lanes` says, if one is given."""
    if lanes:
        name, width = operation.split(".")
        code(f"vctp.{width}", lanes)
        code("vpst")
        operation = f"{name}t.{width}"
    code(operation, vector, *address)
