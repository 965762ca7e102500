"""Sizes, times and counts as people type them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from microtick.errors import UsageError

_QUANTITY = re.compile(r"(\d[\d_]{0,24}(?<!_)\.?\d*|\.\d+)(e[+-]?\d\d?)?\s*(.*)")
_BYTES = {"": 1, "b": 1, "bytes": 1} | {
    prefix + suffix: factor
    for prefix, factor in (("k", 1024), ("m", 1024**2))
    for suffix in ("", "b", "ib")
}
_MILLISECONDS = {
    "s": Fraction(1000),
    "ms": Fraction(1),
    "us": Fraction(1, 1000),
    "\N{MICRO SIGN}s": Fraction(1, 1000),
    "\N{GREEK SMALL LETTER MU}s": Fraction(1, 1000),
    "ns": Fraction(1, 1000_000),
}
_MICROS = {unit.removesuffix("s"): 1000 * factor for unit, factor in _MILLISECONDS.items()}
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_TRUTHS = {"false": 0, "true": 1}
# A week. The system's timers overflow not far above it.
LONGEST_WAIT_S = 7 * 24 * 3600


@dataclass(frozen=True)
class LatencyLimit:
    value: int | float
    unit: Literal["ms", "cycles", "instructions"]
    region: str | None = None


def _parse(text: str, units: Mapping[str, int | Fraction]) -> Fraction | None:
    match = _QUANTITY.fullmatch(text.strip().lower())
    if not match or (factor := units.get(match[3].replace(" ", ""))) is None:
        return None
    return Fraction(match[1].replace("_", "") + (match[2] or "")) * factor


def _parse_count(text: str, units: Mapping[str, int]) -> int:
    """0 for what is none. Nobody means 65 bytes by 65.536."""
    match = _QUANTITY.fullmatch(text.strip().lower())
    if match and not match[2] and units.get(match[3]) == 1 and re.search(r"\.\d{3}$", match[1]):
        return 0
    return int(_parse(text, units) or 0)


def _refusal(text: str, expected: str) -> UsageError:
    return UsageError(f"{text!r} is not {expected}")


def parse_bytes(text: str) -> int:
    is_hex = re.fullmatch(r"0x[0-9a-f]+", text, re.IGNORECASE)
    size = int(text, 16) if is_hex else _parse_count(text, _BYTES)
    if not size:
        raise _refusal(text, "a size in bytes, such as 4096, 64K or 1M")
    return size


def parse_stack_size(text: str) -> int | None:
    return None if text.lower() == "auto" else parse_bytes(text)


def parse_percent(text: str) -> float:
    if (value := _parse(text, {"": 1, "%": 1})) is None:
        raise _refusal(text, "a percentage, such as 2 or 0.5%")
    return float(value)


def parse_seconds(text: str) -> float:
    value = _parse(text, {"": 1, "s": 1, "ms": Fraction(1, 1000), "min": 60})
    if not value or value > LONGEST_WAIT_S:
        raise _refusal(text, "a number of seconds, above 0 and at most a week")
    return float(value)


def parse_latency(text: str) -> LatencyLimit:
    """LIMIT, or for a region NAME=LIMIT."""
    name, has_name, amount = text.rpartition("=")
    if has_name and not name:
        raise _refusal(text, "a region's name and its limit, such as inference=50ms")
    if time := _parse(amount, _MILLISECONDS):
        return LatencyLimit(float(time), "ms", name or None)
    for unit in ("cycles", "instructions"):
        if count := _parse_count(amount, {prefix + unit: n for prefix, n in _MULTIPLES.items()}):
            return LatencyLimit(count, unit, name or None)
    raise _refusal(text, "a latency with its unit, such as 50ms, 6Mcycles or 4Minstructions")


def _parse_micros(text: str, unit: str, expected: str) -> float:
    if not (value := _parse(text, {prefix + unit: factor for prefix, factor in _MICROS.items()})):
        raise _refusal(text, expected)
    return float(value)


def parse_microjoules(text: str) -> float:
    return _parse_micros(text, "j", "an energy with its unit, such as 500uJ or 2mJ")


def parse_microamps(text: str) -> float:
    return _parse_micros(text, "a", "a current with its unit, such as 3uA or 1.5mA")


def parse_milliamp_hours(text: str) -> float:
    return _parse_micros(text, "ah", "a capacity with its unit, such as 220mAh or 2.4Ah") / 1000


def parse_period(text: str) -> float:
    """In seconds."""
    if not (value := _parse(text, _MILLISECONDS | {"min": 60_000, "h": 3600_000})):
        raise _refusal(text, "a time with its unit, such as 100ms, 1s, 5min or 1h")
    return float(value / 1000)


def parse_count(text: str) -> int:
    if not (count := _parse_count(text, {"": 1})) or count != _parse(text, {"": 1}):
        raise _refusal(text, "a whole number above 0")
    return count


def parse_hertz(text: str) -> int:
    if not (rate := _parse_count(text, {"": 1, "hz": 1, "k": 1000, "khz": 1000})):
        raise _refusal(text, "a rate, such as 16000 or 44.1kHz")
    return rate


def parse_numbers(text: str) -> list[float]:
    words = re.split(r"\s*,\s*|\s+", text.strip("()[] ,").replace("\N{MINUS SIGN}", "-"))
    if any(_parse(word.removeprefix("-"), {"": 1}) is None for word in words):
        raise _refusal(text, "numbers with commas between, such as 0.5 or -1,1")
    return list(map(float, words))


def parse_shape(text: str) -> tuple[int, ...]:
    lengths = re.split(r"\s*[,x]\s*", text.strip("()[] ,").lower())
    if not all(re.fullmatch(r"[1-9][0-9]{0,9}", length) for length in lengths):
        raise _refusal(text, "a shape, such as 1,3,96,96")
    return tuple(map(int, lengths))


def parse_named_numbers(text: str) -> tuple[str, tuple[float, ...]]:
    """Whole numbers stay ints, since a float does not hold every int64."""
    name, _, values = text.rpartition("=")

    def number(word: str) -> float:
        if word in _TRUTHS:
            return _TRUTHS[word]
        return int(word) if re.fullmatch(r"[+-]?[\d_]+", word) else float(word)

    with suppress(ValueError):
        if name.strip():
            words = values.strip("()[] ,").lower().split(",")
            return name.strip(), tuple(number(word.strip()) for word in words)
    raise _refusal(text, "a name and its values, such as sr=16000 or mask=1,0,1")
