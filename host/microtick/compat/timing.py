"""microTVM's time_evaluator, which gives seconds."""

import math
import statistics
import time
from dataclasses import dataclass

from microtick.errors import CheckError, UsageError
from microtick.targets.measure import ratings
from microtick.targets.measure.session import RpcSession

_MAX_NUMBER = 1 << 24
# Aims beyond min_repeat_ms, so that one more attempt is usually enough.
_OVERSHOOT = 1.1


@dataclass(frozen=True)
class BenchmarkResult:
    results: tuple[float, ...]
    """Seconds for one inference: the mean of each repeat."""
    counts: tuple[float, ...]
    """The same as they were measured, in `unit`."""
    unit: str
    clock: str
    emulated: bool
    note: str | None
    """Set where the seconds are not a time that was measured."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.results)

    @property
    def median(self) -> float:
        return statistics.median(self.results)

    @property
    def min(self) -> float:
        return min(self.results)

    @property
    def max(self) -> float:
        return max(self.results)

    @property
    def std(self) -> float:
        return statistics.pstdev(self.results)

    def __str__(self) -> str:
        names = ("mean", "median", "min", "max", "std")
        figures = ", ".join(f"{name} {getattr(self, name) * 1e3:.6g} ms" for name in names)
        return f"{figures} ({self.note or self.clock})"


@dataclass(frozen=True)
class Repetition:
    number: int
    repeat: int
    min_repeat_ms: float = 0
    cooldown_interval_ms: float = 0
    repeats_to_cooldown: int = 1

    def __post_init__(self) -> None:
        for name in ("number", "repeat", "repeats_to_cooldown"):
            value = getattr(self, name)
            if not (hasattr(value, "__index__") and 1 <= value <= _MAX_NUMBER):
                problem = f"{name} must be a whole number from 1 to {_MAX_NUMBER}, not {value!r}"
                raise UsageError(problem)
        for name in ("min_repeat_ms", "cooldown_interval_ms"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise UsageError(f"{name} must be 0 or more, not {value!r}")


def evaluate(session: RpcSession, schedule: Repetition) -> BenchmarkResult:
    """Runs once, and then `repeat` times `number` times."""
    session.time_groups(1, 1)
    per_second = _per_second(session)
    least = schedule.min_repeat_ms * per_second / 1e3
    number, counts = int(schedule.number), []
    for index in range(schedule.repeat):
        if index and index % schedule.repeats_to_cooldown == 0:
            time.sleep(schedule.cooldown_interval_ms / 1e3)
        while (total := session.time_groups(1, number)[0]) < least and number < _MAX_NUMBER:
            growth = _OVERSHOOT * least / total if total else 10
            number = min(math.ceil(number * growth), _MAX_NUMBER)
        counts.append(total / number)
    clock = session.state().clock
    note = (
        f"emulated: the instruction count at a nominal {per_second / 1e6:g} MHz, not a board's time"
    )
    return BenchmarkResult(
        results=tuple(count / per_second for count in counts),
        counts=tuple(counts),
        unit=clock.unit,
        clock=clock.source,
        emulated=clock.emulated,
        note=note if clock.emulated else None,
    )


def _per_second(session: RpcSession) -> float:
    ratings.require_met(state := session.state())
    if state.clock.unit == "cycles" and not state.clock.hz:
        cause = "the board's clock is wrong or unknown, so its cycles give no seconds"
        raise CheckError("; ".join((cause, *state.warnings)), kind="wrong_clock")
    return state.clock.hz or session.image.hz or 1e9
