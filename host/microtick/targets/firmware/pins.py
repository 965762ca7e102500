"""A GPIO as its vendor spells it, in the devicetree's terms."""

import re
from dataclasses import dataclass

from microtick.errors import UsageError

# A pattern with the port and the number, the port's label, and the numbers that it has.
_SPELLINGS = (
    (r"p([a-z])(\d+)", "gpio{}", range(16)),
    (r"p(\d+)[._](\d+)", "gpio{}", range(32)),
    (r"gp(?:io)?()(\d+)", "gpio0", range(32)),
    (r"a()(\d+)", "arduino_header", range(6)),
    (r"d()(\d+)", "arduino_header", range(6, 22)),
    (r"([a-z_]\w*)[.:](\d+)", "{}", range(32)),
)


@dataclass(frozen=True)
class Pin:
    port: str
    number: int


def pin_named(name: str) -> Pin:
    for pattern, port, numbers in _SPELLINGS:
        if found := re.fullmatch(pattern, name.strip().lower(), re.ASCII):
            if len(found[2]) < 4 and int(found[2]) < len(numbers):
                return Pin(port.format(found[1]), numbers[int(found[2])])
            break
    raise UsageError(
        f"--marker-pin {name!r} names no pin",
        fix="write it like PA5, P0.13, GP15 or Arduino's D7, or by its port's label: gpio2.3",
    )
