"""From a sum to a stored int8 in as few as three instructions, with both roundings exact.

With multiplier M and right shift s, the two roundings of a sum x >= 0 collapse into one floor:

    output = (x * M + 2**30 + C * 2**31) >> (31 + s),  where C = 2**(s - 1) + (zero point << s)

SMMLA gives only the top word of x * M plus a 32-bit addend, so the 2**30 has to get in another
way. A sum that is already scaled by 256 leaves room for it in the addend. Any other sum starts
from an offset e with e * M = 2**30 + C * 2**31 (mod 2**32). For x < 0, C is one less.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from microtick.compiler.kernels.assembly import Routine
from microtick.compiler.kernels.integer_conv import IntegerConv

Form = Literal["rectified", "signed", "general"]
"""Negative sums are all clamped; they are not; or some factors are also 1/2 or more."""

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
    shift: str | int
    spare: str = ""
    """Needed by the general form."""


@dataclass(frozen=True)
class Requantizer:
    conv: IntegerConv
    form: Form

    @classmethod
    def forms(cls, conv: IntegerConv) -> list["Requantizer"]:
        """The cheapest first. Ask `constants` whether one suits a channel."""
        forms: list[Form] = ["rectified", "signed", "general"]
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
        addend = ((1 << right) >> 1) + ((conv.output_zero + self._top_gap) << right)
        if self.form == "general":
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

    def emit(self, code: Routine, total: str, operands: Operands, minus: str | None = None) -> None:
        """Leave the output in `total`. A scaled sum arrives as `total` less register `minus`."""
        multiplier, addend, shift, spare = operands
        if self.form == "general":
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
    def _top_gap(self) -> int:
        return 127 - self.conv.high

    def _shift_and_clamp(self, code: Routine, value: str, shift: str | int) -> None:
        """SSAT clamps to int8 only, so a narrower range is slid to one end and then the other."""
        if isinstance(shift, str):
            code("asrs", value, value, shift)
        code(
            "ssat",
            value,
            8,
            value,
            *([f"asr #{shift}"] if isinstance(shift, int) and shift else []),
        )
        bottom_gap = self.conv.low + 128
        if self._top_gap or bottom_gap:
            code("subs", value, value, self._top_gap + bottom_gap)
            code("ssat", value, 8, value)
            code.add(value, value, bottom_gap)
