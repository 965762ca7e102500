"""What to do about a missed budget: where the cost is, and how to find what would meet it."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from microtick.compiler import RelaxModule
from microtick.errors import CheckError, MicrotickError
from microtick.jobs.settings import OPTIONS, Settings
from microtick.results.result import LayerResult, Result
from microtick.results.text import layer_name

_LAYERS_NAMED = 3
# By a budget's name: the figures of a layer that may explain it, the best first.
_TIME = {"estimated_cycles": "estimated cycles", "median": "time", "macs": "MACs"}
_COSTS = {"latency": _TIME, "longest_path": _TIME}
_COSTS |= {"ram": {"live_bytes": "arena"}, "flash": {"weight_bytes": "weights"}}
# Without these it would be another model.
_SHAPING = ("frontend", "stream", "stream_axis", "input_shapes", "fixed_inputs", "io_sizes")


def with_advice(
    error: MicrotickError,
    result: Result,
    model: Path | RelaxModule | None,
    settings: Settings,
    layers: Sequence[LayerResult] = (),
) -> MicrotickError:
    """Without a `model` there is no command to name. `layers` are for a result that has none."""
    missed = [each for each in result.budgets if not each.passed and each.name in _COSTS]
    advice = []
    for budget in missed:
        costs = dict(_COSTS[budget.name])
        if "estimated" not in budget.unit:
            costs.pop("estimated_cycles", None)
        advice += list(_costliest(result.layers or layers, costs))[:1]
    if missed and model is not None:
        is_slow = any(_COSTS[budget.name] is _TIME for budget in missed)
        advice.append(_command(result, model, settings, is_slow))
    return CheckError(str(error), fix="; ".join(advice), kind="budget") if advice else error


def _costliest(layers: Sequence[LayerResult], costs: dict[str, str]) -> Iterator[str]:
    for key, what in costs.items():
        each = [getattr(layer, key) or 0 for layer in layers]
        ranked = sorted(filter(each.__getitem__, range(len(each))), key=lambda i: -each[i])
        named = (
            f"{i} {layer_name(layers[i].name)} ({layers[i].op}, "
            + (f"{each[i]:,} bytes)" if "bytes" in key else f"{each[i] / sum(each):.0%})")
            for i in ranked[:_LAYERS_NAMED]
        )
        if ranked:
            yield f"the layers with the most {what} are {', '.join(named)}"


def _command(result: Result, model: Path | RelaxModule, settings: Settings, is_slow: bool) -> str:
    def word(value: object) -> str:
        if isinstance(value, tuple):
            return ",".join(map(str, value))
        return str(value) if isinstance(value, str | int | Path) else "MODEL"

    words = ["microtick", "analyze", word(model)]
    for name in _SHAPING:
        row, given = OPTIONS[name], getattr(settings, name)
        for value in given if row.repeats else [given] * (given is not None):
            words += [row.flag, word(value)]
    words += ["--feed-rows"] * settings.feed_rows
    limit, board = settings.max_latency, settings.estimate if is_slow else None
    plans = shlex.join(["--board", str(board or settings.board)])
    if not (is_slow and limit) or limit.unit == "instructions":
        return f"`{shlex.join(words)} {plans}` shows what the other plans take"
    words += ["--max-latency", f"{limit.value:.12g}{limit.unit}"]
    boards = f"`{shlex.join(words)}` shows which board would meet it"
    is_real = result.estimate and not result.plans
    return f"{boards}, and with `{plans}`, which plan" if is_real else boards
