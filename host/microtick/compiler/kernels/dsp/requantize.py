"""From a sum to a stored value in as few as three instructions, with each rounding exact.

With multiplier M and right shift s, the two roundings of a sum x >= 0 collapse into one floor:

    output = (x * M + 2**30 + C * 2**31) >> (31 + s),  where C = 2**(s - 1) + (zero point << s)

SMMLA gives only the top word of x * M plus a 32-bit addend, so the 2**30 has to get in another
way. A sum that is already scaled by 256 leaves room for it in the addend. Any other sum starts
from an offset e with e * M = 2**30 + C * 2**31 (mod 2**32). For x < 0, C is one less.

The sums of int16 inputs mostly round once, which the top word and an addend give as they are.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from microtick.compiler.kernels.assembly import Routine
from microtick.compiler.kernels.dsp.staircase import Line, lines
from microtick.compiler.kernels.integer_conv import IntegerConv

Form = Literal["rectified", "signed", "general", "full", "single"]
"""Negative sums are all clamped; they are not; some factors are also 1/2 or more; sums have no
bit to spare; or there is only one rounding."""

_HEADROOM = 2**30
SCALED_SUM_BITS = 8


class Constants(NamedTuple):
    start: int
    """The sum's initial value."""
    multiplier: int
    addend: int
    shift: int


class Operands(NamedTuple):
    """Registers that hold a channel's `Constants`. The shift may be a number."""

    multiplier: str
    addend: str
    """Empty for lines that have none."""
    shift: str | int
    spare: str = ""
    """Needed by the general form, and for a 64-bit sum."""


@dataclass(frozen=True)
class Requantizer:
    conv: IntegerConv
    form: Form
    lines: tuple[Line, ...] = ()
    """They stand in for the rectified form's own constants."""

    @classmethod
    def with_one_shift(cls, conv: IntegerConv, *, has_addend: bool) -> "Requantizer | None":
        """Without an addend, the weights must be multiplied by the lines' gains."""
        found = cls(conv, "rectified", lines(conv, has_addend=has_addend))
        return found if found.lines and all(map(found.constants, range(conv.channels))) else None

    @classmethod
    def forms(cls, conv: IntegerConv) -> list["Requantizer"]:
        """The cheapest first. Ask `constants` whether one suits a channel."""
        if conv.rescale.wide_bits:
            return [cls(conv, "single")] if conv.top_word_factors else []
        forms: list[Form] = ["rectified", "signed", "general", "full"]
        return [cls(conv, form) for form in forms[not conv.is_rectified :]]

    @classmethod
    def cheapest(cls, conv: IntegerConv) -> "Requantizer | None":
        """For sums that are not scaled."""
        exact = (r for r in cls.forms(conv) if all(map(r.constants, range(conv.channels))))
        return next(exact, None)

    def constants(self, channel: int, *, is_scaled: bool = False) -> Constants | None:
        """None if some input could overflow. `is_scaled`: the sum arrives multiplied by 256."""
        conv = self.conv
        bias, largest = int(conv.bias[channel]), int(conv.largest_sum[channel])
        multiplier, shift = int(conv.rescale.multiplier[channel]), int(conv.rescale.shift[channel])
        left, right = max(shift, 0), max(-shift, 0)
        if conv.top_word_factors:
            multiplier, right = (int(column[channel]) for column in conv.top_word_factors)
        addend = ((1 << right) >> 1) + ((conv.output_zero + self._top_gap) << right)
        if self.lines:
            line, bits = self.lines[channel], SCALED_SUM_BITS * is_scaled
            start = (bias * line.gain + line.offset) << bits
            found = Constants(start, line.multiplier, line.addend << bits, line.shift + bits)
            ends = conv.lowest_sum[channel], conv.highest_sum[channel]
            fits = all(abs(int(end) * line.gain + line.offset) << bits < 2**31 for end in ends)
        elif self.form == "single":
            found, fits = Constants(bias, multiplier, addend, right), not is_scaled
        elif self.form == "full":
            # x + x * (2M - 2**32) / 2**32 is x * M / 2**31, with no doubling of x.
            found = Constants(bias, 2 * multiplier - 2**32, addend, right)
            fits = not is_scaled and 0 < right <= 32 - self._limits.bits and multiplier >= 2**30
        elif self.form == "general":
            # Byte 0 is the right shift, byte 1 the left shift, and the sign says "rounds twice".
            shifts = right | (left + 1) << 8 | (right > 0) << 31
            found = Constants(bias, multiplier, addend, shifts)
            fits = not is_scaled and largest << left < _HEADROOM
        elif is_scaled:
            found = Constants(bias << SCALED_SUM_BITS, multiplier, 64 + (addend << 7), right + 7)
            fits = right > 0 and largest << SCALED_SUM_BITS < 2**31
        elif self.form == "signed" or not right:
            found = Constants(bias, multiplier, addend, right)
            fits = right > 0 and largest < _HEADROOM
        else:
            wanted = 2**30 + (addend << 31)
            offset = 2**30 // (multiplier & -multiplier)
            offset = offset if (wanted - offset * multiplier) % 2**32 == 0 else -offset
            rest = (wanted - offset * multiplier) >> 32
            found = Constants(bias + offset, multiplier, rest, right - 1)
            fits = largest < _HEADROOM
        return found if fits and abs(found.addend) < _HEADROOM else None

    @property
    def store(self) -> str:
        """The instruction for an output."""
        return "strb" if self.conv.output_bytes == 1 else "strh"

    def emit(
        self, code: Routine, total: str, operands: Operands, minus: str | None = None, top: str = ""
    ) -> None:
        """Leave the output in `total`.

        A scaled sum arrives as `total` less register `minus`, and a long one goes on in `top`.
        """
        multiplier, addend, shift, spare = operands
        if top:
            code("umull", spare, total, total, multiplier)
            code("mla", top, top, multiplier, addend)
            code("add", total, total, top)
        elif not addend:
            code("smmul", total, total, multiplier)
        elif self.form == "full":
            code("smmlar", total, total, multiplier, total)
            code("add", total, total, total, "asr #31")
            code("qadd", total, total, addend)
        elif self.form == "general":
            code("lsr", spare, shift, 8)
            code("lsl", total, total, spare)
            code("and", spare, total, shift)
            code("smmlar", total, total, multiplier, addend)
            code("sub", total, total, spare, "lsr #31")
        else:
            is_signed = self.form == "signed"
            if minus:
                code("subs", total, total, minus)
            elif is_signed:
                code("lsls", total, total, 1)
            code("smmlar" if is_signed and not minus else "smmla", total, total, multiplier, addend)
            if is_signed:
                code("it", "mi")
                code("submi", total, total, 128 if minus else 1)
        self._shift_and_clamp(code, total, shift)

    @property
    def _limits(self) -> "np.iinfo[np.integer]":
        return np.iinfo(self.conv.output_dtype)

    @property
    def _top_gap(self) -> int:
        return self._limits.max - self.conv.high

    def _shift_and_clamp(self, code: Routine, value: str, shift: str | int) -> None:
        """SSAT clamps to a whole type, so a narrower range is slid to one end, then the other."""
        bits, bottom_gap = self._limits.bits, self.conv.low - self._limits.min
        if isinstance(shift, str):
            code("asrs", value, value, shift)
        shifted = [value, f"asr #{shift}"] if isinstance(shift, int) and shift else [value]
        if not self.conv.low and not self._top_gap:
            code("usat", value, bits - 1, *shifted)
            return
        code("ssat", value, bits, *shifted)
        if gaps := self._top_gap + bottom_gap:
            if gaps < 256:  # this form is two bytes shorter
                code("subs", value, value, gaps)
            else:
                code.add(value, value, -gaps)
            code("ssat", value, bits, value)
            code.add(value, value, bottom_gap)
