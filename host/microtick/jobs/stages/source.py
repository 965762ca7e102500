"""Which kind of source a job was given."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from microtick.compiler import RelaxModule
from microtick.compiler.source import as_source, holds_model_array
from microtick.errors import UsageError
from microtick.jobs.option import JobName
from microtick.jobs.settings import Settings
from microtick.model.code import Calls, Function, UserCode
from microtick.model.names import symbol_prefix
from microtick.sources.archive import is_archive
from microtick.sources.code import compiler_flags, is_code, read_code
from microtick.sources.source import Archive, Code, Network, Source


def from_python(
    job: JobName, model: Any, board: str | os.PathLike[str], options: Mapping[str, Any]
) -> tuple[Path | RelaxModule, Settings]:
    settings = Settings.of({"board": os.fspath(board), **options}).for_job(job)
    if model is None or settings.app:
        [app] = subjects([] if model is None else [model], settings.app)
        return app, settings
    if isinstance(model, list | tuple):
        return as_one(model, settings)
    return as_source(model), settings


def subjects(models: Sequence[Path], app: Path | None) -> Sequence[Path]:
    """An application stands in for the model."""
    if bool(models) == bool(app):
        raise UsageError(f"give a MODEL, or --app DIR{', not both' * bool(app)}")
    return [app] if app else models


def as_one(paths: Sequence[str | os.PathLike[str]], settings: Settings) -> tuple[Path, Settings]:
    """Code may be many files. The first stands for the model, and the settings hold the rest."""
    if not paths:
        raise UsageError("the list of sources is empty")
    first, *others = map(Path, paths)
    if others and settings.function is None:
        _refuse_code(first, *others)
        raise UsageError("give one model; only code, with --function, is many files")
    return first, replace(settings, sources=(*others, *settings.sources))


def source_of(model: Path | RelaxModule, settings: Settings) -> Source:
    if not isinstance(model, Path):
        if settings.function is not None:
            raise UsageError("--function needs source files, not a model")
        return Network(model)
    if settings.function is not None:
        return Code(_user_code(model, settings.function, settings), _held_to(settings.reference))
    if is_archive(model):
        return Archive(model, settings.io_sizes, settings.cmsis_path)
    _refuse_code(model)
    return Network(model)


def _is_only_code(path: Path) -> bool:
    return is_code(path) and not holds_model_array(path)


def _refuse_code(*paths: Path) -> None:
    if path := next(filter(_is_only_code, paths), None):
        problem = f"{path} is code, and not a model: it has no array of a model's bytes"
        fix = "give --function NAME to `microtick run`, `generate` or `validate`"
        raise UsageError(problem, fix=fix)


def _user_code(first: Path, function: str, settings: Settings) -> UserCode:
    calls = Calls(
        title=symbol_prefix(settings.name, function) if settings.name else function,
        timed=Function(function, takes_tensors=settings.reference is not None),
        setup=None if settings.setup is None else Function(settings.setup),
    )
    code = UserCode(
        calls,
        include_dirs=settings.include,
        flags=compiler_flags(settings.define, settings.cflags),
        libraries=settings.library,
        interrupts=settings.interrupts,
    )
    return read_code(code, (first, *settings.sources), settings.cmake_set)


def _held_to(reference: Path | None) -> Network | None:
    if reference and (is_archive(reference) or _is_only_code(reference)):
        raise UsageError(
            f"--reference {reference} gives no expected output",
            fix="name the model that it was made from",
        )
    return Network(reference) if reference else None
