"""Several models on several boards. One failure does not lose the other results."""

from collections.abc import Sequence
from pathlib import Path

from microtick import progress
from microtick.compiler.options import symbol_prefix
from microtick.pipeline.job import Job
from microtick.pipeline.run import run
from microtick.pipeline.settings import Settings
from microtick.unexpected import InterruptionError


def run_each(models: Sequence[Path], each_board: Sequence[Settings]) -> list[Job]:
    if len(models) == len(each_board) == 1:
        return [run(models[0], each_board[0])]
    names = _distinct_names(models)
    if len(names) > 1:
        each_board[0].refuse(("name",), "to several models")
    pairs = [
        (model, settings.but(name=settings.name or name))
        for model, name in names.items()
        for settings in each_board
    ]
    jobs: list[Job] = []
    try:
        with progress.step(f"Measuring {len(pairs)} results", len(pairs)) as advance:
            for pair in pairs:
                jobs.append(run(*pair))
                advance(len(jobs))
    except KeyboardInterrupt:
        jobs += [Job.on(*pair).fail(InterruptionError()) for pair in pairs[len(jobs) :]]
    return jobs


def _distinct_names(models: Sequence[Path]) -> dict[Path, str | None]:
    """Results are told apart by name, so v1/model.tflite and v2/model.tflite need their own."""
    plain = {path: symbol_prefix(None, path.stem) for path in models}
    names: dict[Path, str | None] = {}
    for path, name in plain.items():
        namesakes = [other for other in plain if plain[other] == name and other != path]
        beside = any(other.parent == path.parent for other in namesakes)
        longer = path.name if beside else f"{path.absolute().parent.name}_{path.stem}"
        names[path] = symbol_prefix(None, longer) if namesakes else None
    return names
