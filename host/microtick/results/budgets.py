"""Limits on figures, and how a result stands against them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from microtick.errors import CheckError, UsageError
from microtick.results.figures import FIGURES, Figure
from microtick.results.record import Count
from microtick.results.result import Budget, Estimate, Result
from microtick.results.times import Unit
from microtick.system.quantities import LatencyLimit


def check_latency_applies(
    limit: LatencyLimit, unit: Unit, estimated: bool | None, board: str
) -> None:
    """Refuses a limit that neither a clock of this unit nor the estimate can answer.

    `estimated` is None where there can be no estimate.
    """
    if _is_measured(limit, unit) or (estimated and limit.unit != "instructions"):
        return
    estimating = "" if estimated is None else "add --estimate BOARD, or "
    fix = {
        "instructions": f"{estimating}give the limit in instructions",
        "cycles": "give the limit as a time or in cycles",
        "nanoseconds": "give the limit as a time",
    }[unit]
    raise UsageError(f"--max-latency is in {limit.unit}, but {board} counts {unit}; {fix}")


def _is_measured(limit: LatencyLimit, unit: str) -> bool:
    return limit.unit == unit or (limit.unit == "ms" and unit != "instructions")


def judge(result: Result, limits: Mapping[str, Any]) -> tuple[Budget, ...]:
    """`limits` are by the name of their option."""
    return tuple(
        _judged(result, figure, part, limit)
        for figure in sorted(FIGURES, key=lambda figure: figure.kind == "score")
        if (given := limits.get(figure.option))
        for part, limit in (given if figure.has_parts else [(None, given)])
    )


def _judged(result: Result, figure: Figure, part: str | None, limit: Any) -> Budget:
    name, flag = f"{figure.name} {part}" if part else figure.name, figure.flag
    found = next((each for each in figure.of(result) if each.part == part), None)
    if found is None:
        raise UsageError(f"{flag} cannot be judged: the result has no {name}")
    latency = result.latency if figure.name == "latency" else None
    if latency and (result.stream or latency.longest_path) and result.clock:
        name, slowest = "longest_path" if latency.longest_path else name, latency.slowest
        found = replace(found, value=slowest, milliseconds=result.clock.milliseconds(slowest))
    if not isinstance(limit, LatencyLimit):
        return held_to(name, found.value, limit, found.unit, figure.worse == "less")
    # Neither an emulator nor this computer says how long the estimate's board takes.
    is_unknown = found.unit != "cycles" and limit.unit != "instructions"
    if figure.name == "latency" and result.estimate and is_unknown:
        return judge_estimate(result.estimate, limit)
    if not _is_measured(limit, found.unit):
        raise UsageError(f"{flag} is in {limit.unit}, but {name} in {found.unit}")
    measured = found.milliseconds if limit.unit == "ms" else found.value
    if measured is None:
        raise CheckError(
            f"{flag} of {limit.value:g} ms is not met: the board's clock is wrong or unknown, so "
            "its cycles give no time",
            fix="correct the clock, or give the limit in cycles",
            kind="wrong_clock",
        )
    return held_to(name, measured, limit.value, limit.unit)


def accuracy_fall(before: float, after: float, most_points: float) -> str | None:
    """Of percentages. In words, if it is beyond the limit."""
    if (drop := round(before - after, 6)) <= most_points:
        return None
    fall = f"accuracy fell from {before:.5g}% to {after:.5g}%"
    return f"{fall}, by {drop:.4g} points, more than {most_points:g}"


def check_accuracy_limit(percent: float) -> None:
    """A share given for a percentage would make a gate that every model passes."""
    if not 1 < percent <= 100:
        problem = f"--min-accuracy {percent:g} is not a percentage above 1 and up to 100"
        raise UsageError(problem, fix="for nine in ten, give 90")


def judge_estimate(estimate: Estimate, limit: LatencyLimit) -> Budget:
    """A range is judged by its slow end, and trees by their longest path."""
    longest = estimate.longest_path_cycles
    value = estimate.slowest_milliseconds if limit.unit == "ms" else longest or estimate.cycles
    return held_to(
        "longest_path" if longest else "latency", value, limit.value, f"estimated {limit.unit}"
    )


def held_to(name: str, value: Count, limit: Count, unit: str, is_floor: bool = False) -> Budget:
    passed = value >= limit if is_floor else value <= limit
    return Budget(name=name, value=value, limit=limit, unit=unit, passed=passed)


def budget_text(budget: Budget) -> str:
    key, _, part = budget.name.partition(" ")
    # A later release may have stored a figure that this one does not know.
    figure = next((each for each in FIGURES if each.name == key), None)
    name = figure.label.replace("{name}", part) if figure else budget.name
    places = 3 if budget.unit in ("%", "uJ") else 6
    value, limit = (f"{each:,.10g}" for each in (round(budget.value, places), budget.limit))
    unit, sign = ("%", "%") if budget.unit == "%" else (f" {budget.unit}", "")
    verdict = f"is {'within' if budget.passed else 'OVER'} the limit"
    if figure and figure.worse == "less":
        verdict = f"{'reaches' if budget.passed else 'is BELOW'} the minimum"
    cause = ": an inference takes longer than --every" * (key == "duty_cycle" and not budget.passed)
    return f"{name} of {value}{unit} {verdict} of {limit}{sign}{cause}"
