"""Whether results got worse."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from microtick.errors import UsageError
from microtick.results import text
from microtick.results.budgets import accuracy_fall
from microtick.results.figures import Figure, readings
from microtick.results.record import Count
from microtick.results.result import Result, title
from microtick.results.text import Table

_LAYERS_SHOWN = 5
# A board's clock is read on the device, and may be off by as much as its oscillator.
_SAME_CLOCK_SHARE = 0.02


@dataclass(frozen=True)
class Change:
    name: str
    unit: str
    old: Count
    new: Count

    @property
    def percent(self) -> float | None:
        return 100 * (self.new - self.old) / self.old if self.old else None

    @property
    def words(self) -> str:
        if self.old == self.new:
            return "same"
        if self.unit == "%":
            return f"{self.new - self.old:+.2f} points"
        return "new" if self.percent is None else f"{self.percent:+.2f}%"


@dataclass(frozen=True)
class Comparison:
    """One entry of either file. It passes if it has no problems."""

    result: Result
    figures: tuple[Change, ...] = ()
    layers: tuple[Change, ...] = ()
    """Those that moved most, the largest move first."""
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()


def compare(
    old: Sequence[Result],
    new: Sequence[Result],
    max_regression_percent: float | None,
    max_accuracy_drop: float | None = None,
    *,
    ignore_names: bool = False,
) -> list[Comparison]:
    before, after = _by_identity(old, "old"), _by_identity(new, "new")
    if ignore_names:
        if not len(old) == len(new) == 1:
            raise _refusal("--ignore-names takes two files of one result each")
        after = {title(new[0].model_copy(update={"model": old[0].model})): new[0]}
    if len(old) == len(new) == 1 and old[0].clock and new[0].clock:
        _check_clocks(old[0], new[0])  # of two boards, this says more than that one is missing
    comparisons = [
        _compare_pair(result, after[key], max_regression_percent, max_accuracy_drop)
        if key in after
        else Comparison(result, problems=(_missing(old, new),))
        for key, result in before.items()
    ]
    added = (result for key, result in after.items() if key not in before)
    return comparisons + [
        Comparison(result, notes=("it has no old result",), problems=_failure(result))
        for result in added
    ]


def _missing(old: Sequence[Result], new: Sequence[Result]) -> str:
    is_renamed = len(old) == len(new) == 1 and old[0].board == new[0].board
    hint = "; to compare two models, add --ignore-names" if is_renamed else ""
    return f"it is missing from the new results{hint}"


def _by_identity(results: Sequence[Result], age: str) -> dict[str, Result]:
    found: dict[str, Result] = {}
    for result in results:
        if age == "old" and not result.model:
            raise _refusal("the old file holds only an error; measure the baseline again")
        if found.setdefault(title(result), result) is not result:
            raise _refusal(f"the {age} file has {title(result)} twice; rename one of the models")
    return found


def _refusal(message: str) -> UsageError:
    return UsageError(message, kind="not_comparable")


def _failure(result: Result) -> tuple[str, ...]:
    if result.error:
        return (f"the new run failed: {result.error.message}",)
    return ("the new run's output was wrong",) if result.verified is False else ()


def _compare_pair(
    old: Result, new: Result, limit_percent: float | None, most_points: float | None
) -> Comparison:
    limits = {
        each: most_points if each.figure.name == "accuracy" else limit_percent
        for each in readings(old)
        if each.figure.worse
    }
    if any(each.figure.kind == "score" and limit is not None for each, limit in limits.items()):
        _check_data(old, new)
    if old.verified is False or (old.error and not old.is_timed):
        raise _refusal(f"the old run of {title(old)} failed; measure the baseline again")
    problems = list(_failure(new))
    if problems and (new.verified is False or not new.is_timed):
        return Comparison(new, problems=tuple(problems))
    _check_clocks(old, new)
    if most_points is not None and not any(each.figure.name == "accuracy" for each in limits):
        raise _refusal(
            f"the old result of {title(old)} has no accuracy; "
            "make it with 'microtick validate' and labelled data"
        )
    figures, notes, now = [], _differences(old, new), {each.label: each for each in readings(new)}
    for before, limit in limits.items():
        if not (after := now.get(before.label)):
            (notes if limit is None else problems).append(f"the new result has no {before.label}")
            continue
        figures.append(change := Change(before.label, before.unit, before.value, after.value))
        if limit is not None and (problem := _beyond(change, before.figure, limit)):
            problems.append(problem)
    if old.validation and new.validation and not old.validation.nan_samples:
        nans = new.validation.nan_samples
        problems += [f"{text.counted(nans, 'sample')} now gave NaN"] if nans else []
    if old.verified and not new.verified:
        is_gated = limit_percent is not None or most_points is not None
        (problems if is_gated else notes).append("the new run's output was not verified")
    if not figures:
        raise _refusal(f"the results of {title(old)} have no figure in common")
    return Comparison(new, tuple(figures), _moved_layers(old, new), tuple(notes), tuple(problems))


def _beyond(change: Change, figure: Figure, limit: float) -> str | None:
    if figure.name == "accuracy":
        return accuracy_fall(change.old, change.new, limit)
    sign, moved = (1, "grew") if figure.worse == "more" else (-1, "fell")
    if sign * 100 * (change.new - change.old) <= limit * change.old:
        return None
    return (
        f"{change.name} {moved} from {change.old:,.10g} to {change.new:,.10g} {change.unit} "
        f"({change.words}), more than {limit:g}%"
    )


def _check_data(old: Result, new: Result) -> None:
    """A score is gated only against one of the same samples, and of all of them."""
    for age, result in (("old", old), ("new", new)):
        found = result.validation
        has_failed = age == "new" and result.error and result.error.kind != "interrupted"
        if found and found.samples < found.total and not has_failed:
            raise _refusal(
                f"the {age} run of {title(result)} stopped after {found.samples:,} of "
                f"{found.total:,} samples; validate it again"
            )
    before, after = old.validation, new.validation
    if not before or not after or after.samples < after.total:
        return
    for key, what in (("total", "number"), ("labels_sha256", "labels"), ("data_sha256", "values")):
        if len({getattr(before, key), getattr(after, key)} - {None}) > 1:
            raise _refusal(
                f"the results of {title(old)} are of different data sets, as the samples differ "
                f"in their {what}; validate both with the same --data, --classes and --limit"
            )


def _check_clocks(old: Result, new: Result) -> None:
    before, after = old.clock, new.clock
    if before is None and after is None:
        return
    if before and after and (before.unit, before.emulated) == (after.unit, after.emulated):
        rates = (before.hz or 0, after.hz or 0)
        if max(rates) - min(rates) <= _SAME_CLOCK_SHARE * max(rates):
            return
    raise _refusal(
        f"the clocks of {title(old)} cannot be compared: the old result {_counts(old)}, and the "
        f"new one {_counts(new)}; measure both in the same way"
    )


def _counts(result: Result) -> str:
    clock = result.clock
    if clock is None:
        return "has no timing"
    rate = f" at {clock.hz / 1e6:g} MHz" if clock.hz and clock.unit == "cycles" else ""
    return f"counts {clock.unit}{rate}" + (" on an emulator" if clock.emulated else "")


def _conditions(result: Result) -> dict[str, object]:
    provenance, model = result.provenance, result.model
    caches = sorted((provenance.caches or {}).items())
    labels = result.validation and result.validation.labels_sha256
    return {
        "model": model and model.name,
        "model file": model and model.sha256 and model.sha256[:12],
        "input": provenance.input_sha256 and provenance.input_sha256[:12],
        "data set": labels and labels[:12],
        "preparation of the samples": ", ".join(provenance.preparation),
        "platform": result.platform,
        "mode": result.mode,
        "--feed-rows option": result.feed and "given",
        # The firmware's RAM and flash grow with these two.
        "number of runs": result.latency and len(result.latency.samples),
        "number of passes": result.regions and max(each.count for each in result.regions),
        "--layers option": "given" if result.latency and result.layers else None,
        "clock source": result.clock and result.clock.source,
        "compiler": provenance.compiler,
        "set of compiler flags": provenance.compiler_flags,
        "Zephyr version": provenance.zephyr,
        "cache state": " and ".join(f"{name} {'on' if on else 'off'}" for name, on in caches),
        "microtick version": provenance.microtick,
        "TVM version": provenance.tvm,
    }


def _differences(old: Result, new: Result) -> list[str]:
    now = _conditions(new)
    return [
        f"the {name} differs: {before or 'none'} before, {now[name] or 'none'} now"
        for name, before in _conditions(old).items()
        if before != now[name]
    ]


def _moved_layers(old: Result, new: Result) -> tuple[Change, ...]:
    before, after = _layer_times(old), _layer_times(new)
    if not before or not after or not new.clock:
        return ()
    changes = [
        Change(key[0], new.clock.unit, before.get(key, 0), after.get(key, 0))
        for key in before | after
        if before.get(key) != after.get(key)
    ]
    return tuple(sorted(changes, key=lambda change: -abs(change.new - change.old))[:_LAYERS_SHOWN])


def _layer_times(result: Result) -> dict[tuple[str, int], Count]:
    """By name, and by position among the layers of that name."""
    seen: Counter[str] = Counter()
    times = {}
    for layer in result.layers or ():
        seen[layer.name] += 1
        if layer.median is not None:
            times[layer.name, seen[layer.name]] = layer.median
    return times


def comparison_tables(comparison: Comparison) -> list[Table]:
    def row(label: str, change: Change) -> list[str]:
        return [label, change.unit, text.digits(change.old), text.digits(change.new), change.words]

    rows = [row(change.name, change) for change in comparison.figures]
    rows += [row(f"layer {text.layer_name(change.name)}", change) for change in comparison.layers]
    remarks = [("Note", note) for note in comparison.notes]
    remarks += [("FAILED", problem) for problem in comparison.problems]
    heading = title(comparison.result)
    if not rows:
        return [text.facts(remarks, heading)]
    figures = text.table(("Figure", "Unit", "Old", "New", "Change"), rows, 2, heading)
    return [figures, text.facts(remarks)] if remarks else [figures]


def problems_of(comparisons: Sequence[Comparison]) -> list[str]:
    return [f"{title(each.result)}: {said}" for each in comparisons for said in each.problems]


def comparison_document(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    problems = problems_of(comparisons)
    error = {"error": {"kind": "regression", "message": "; ".join(problems)}} if problems else {}
    return {"passed": not problems, "comparisons": list(map(comparison_json, comparisons)), **error}


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    def changes(some: Sequence[Change]) -> list[dict[str, Any]]:
        return [{**asdict(change), "percent": change.percent} for change in some]

    result = comparison.result
    return {
        "model": result.model and result.model.name,
        "board": result.board,
        "passed": not comparison.problems,
        "figures": changes(comparison.figures),
        "layers": changes(comparison.layers),
        "notes": comparison.notes,
        "problems": comparison.problems,
    }
