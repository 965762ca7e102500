"""The table of figures. Every report, `compare`, and the budgets and their flags follow from it.

Every pytest run imports this file, so it imports nothing heavy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from microtick.results import text
from microtick.system.quantities import parse_bytes, parse_latency, parse_microjoules, parse_percent

if TYPE_CHECKING:
    from microtick.results.result import Result

CLOCK = "whatever the result's clock counts"
REGION_LIMITS = "max_region_max"
"""Among a job's limits, those of --max-latency that name a region."""


@dataclass(frozen=True)
class Limit:
    """Gives --max-NAME, or --min-NAME where less is worse."""

    parse: Callable[[str], object]
    """For a figure of several parts it gives a part's name and its limit, and the flag repeats."""
    help: str
    jobs: tuple[Any, ...] = ("run", "validate")
    repeats: bool = False


@dataclass(frozen=True)
class Figure:
    name: str
    label: str
    """It may quote the keys beside the value. With {name}, it is of each part in a list."""
    unit: str
    """A share is stored from 0 to 1, and has the unit %."""
    path: str
    """The keys that lead to it in a result."""
    kind: Literal["score", "time", "energy", "size"]
    """A score is of a data set, and a size can be limited only where there is firmware."""
    worse: Literal["more", "less"] | None = "more"
    """None if it only informs, and so is neither gated nor drawn."""
    limit: Limit | None = None
    axis: str | None = None
    """The label of the figure in whose chart it is drawn, if not in its own."""
    limited_by: str | None = None
    """Another figure's flag, which names this one's parts."""

    @property
    def option(self) -> str:
        return f"{'min' if self.worse == 'less' else 'max'}_{self.name}"

    @property
    def flag(self) -> str:
        return self.limited_by or "--" + self.option.replace("_", "-")

    @property
    def has_parts(self) -> bool:
        return "{name}" in self.label

    def of(self, result: "Result") -> list["Reading"]:
        clock = result.clock if self.unit == CLOCK else None
        found = []
        for record, stored in found_at(result, self.path):
            value = text.in_percent(stored) if self.unit == "%" else stored
            unit, time, words = self.unit, None, text.amount(value, self.unit)
            if clock:
                unit = clock.unit
                time = clock.milliseconds(value)
                words = text.duration(value, clock)
            elif unit == "cycles":  # of an estimate, which has its own clock
                time = getattr(record, "milliseconds", None)
                time = time and time * (value / record.cycles)
            label, part = self.label.format_map(vars(record)), self.has_parts and record.name
            found.append(Reading(self, label, part or None, stored, value, unit, time, words))
        return found if clock or self.unit != CLOCK else []


@dataclass(frozen=True)
class Reading:
    figure: Figure
    label: str
    part: str | None
    stored: int | float
    value: int | float
    unit: str
    milliseconds: float | None
    words: str


def found_at(result: "Result", path: str) -> list[tuple[Any, Any]]:
    """Each known value, after the record that holds it. A path leads through all of a list."""
    found: list[tuple[Any, Any]] = [(None, result)]
    for key in path.split("."):
        records = [r for _, some in found for r in (some if isinstance(some, tuple) else [some])]
        found = [(r, value) for r in records if (value := getattr(r, key)) is not None]
    return found


def readings(result: "Result") -> list[Reading]:
    return [each for figure in FIGURES for each in figure.of(result)]


# fmt: off
FIGURES = [
    Figure("nan", "NaN outputs", "", "validation.nan_samples", "score", None),
    Figure("accuracy", "accuracy", "%", "validation.accuracy", "score", "less",
           Limit(parse_percent, "Fail below this, such as 92.5.", ("validate",))),
    Figure("error", "error against targets", "RMS", "validation.target_error.root_mean_square",
           "score"),
    Figure("misses", "misses", "", "validation.keyword.misses", "score"),
    Figure("false_accepts", "false accepts", "per hour",
           "validation.keyword.false_accepts_per_hour", "score"),
    Figure("latency", "latency", CLOCK, "latency.median", "time", "more",
           Limit(parse_latency, "Such as 50ms or 6Mcycles; with --app, NAME=LIMIT for a region.",
                 ("run", "validate", "analyze"), repeats=True)),
    Figure("region_count", "passes through {name}", "", "regions.count", "time", None),
    Figure("region_min", "min of {name}", CLOCK, "regions.min", "time", None),
    Figure("region_median", "median of {name}", CLOCK, "regions.median", "time"),
    Figure("region_max", "max of {name}", CLOCK, "regions.max", "time", axis="median of {name}",
           limited_by="--max-latency"),
    Figure("longest_path", "longest path", CLOCK, "latency.longest_path", "time", axis="latency"),
    Figure("estimate", "estimate for {board}", "cycles", "estimate.cycles", "time", axis="latency"),
    Figure("estimated_longest_path", "longest path on {board}", "cycles",
           "estimate.longest_path_cycles", "time", axis="latency"),
    Figure("core_share", "share of the core", "%", "stream.core_share", "time", None),
    Figure("energy", "energy", "uJ", "estimate.microjoules", "energy", "more",
           Limit(parse_microjoules, "Of one inference, as estimated, such as 500uJ.",
                 ("run", "validate", "analyze"))),
    Figure("duty_cycle", "duty cycle", "%", "estimate.duty_cycle", "energy", None),
    Figure("average_current", "average current", "uA", "estimate.average_microamps", "energy",
           None),
    Figure("battery", "battery life", "days", "estimate.battery_days", "energy", None),
    Figure("macs", "MACs", "", "model.macs", "size", None),
    Figure("weights", "weights", "bytes", "memory.weight_bytes", "size", None),
    Figure("arena", "arena", "bytes", "memory.arena_bytes", "size", axis="RAM"),
    Figure("stack", "stack", "bytes", "memory.stack_used_bytes", "size", None),
    Figure("ram", "RAM", "bytes", "memory.ram_bytes", "size", "more",
           Limit(parse_bytes, "For the whole image, such as 64K.")),
    Figure("flash", "flash", "bytes", "memory.flash_bytes", "size", "more",
           Limit(parse_bytes, "For the whole image, such as 1M.")),
    Figure("memory", "memory {name}", "bytes", "memory.regions.used_bytes", "size"),
    Figure("code_ram", "code's RAM", "bytes", "code.ram_bytes", "size", axis="RAM"),
    Figure("code_flash", "code's flash", "bytes", "code.flash_bytes", "size", axis="flash"),
]
# fmt: on
