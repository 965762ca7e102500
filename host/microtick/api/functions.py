"""Each takes its command's options, with underscores: `runs=20`, `max_ram="64K"`.

What would give the command a status other than 0 raises a MicrotickError, whose `details` hold the
JSON of the result so far.
"""

import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, Unpack, get_args

from microtick.api import keywords
from microtick.api.given import File, data_file, refuse_clash, result_file, scratch
from microtick.api.shown import Compared, Quantized, Result
from microtick.errors import CheckError, UsageError
from microtick.jobs.paths import LIBRARY_TREES
from microtick.jobs.settings import DEFAULT_BOARD, OPTIONS
from microtick.jobs.stages.source import from_python
from microtick.reporting import compare as comparing
from microtick.results.result import load_results
from microtick.system.cache import forgetting_models
from microtick.system.files import check_writable, write_atomically
from microtick.system.quantities import parse_percent
from microtick.system.unexpected import InterruptionError

Stored = File | Result | Quantized | Sequence[Result]
_F = TypeVar("_F", bound=Callable[..., object])


def _spelt_out(function: _F) -> _F:
    """Notebooks complete from the signature, and do not look into `Unpack`."""
    *own, options = (signature := inspect.signature(function)).parameters.values()
    own += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=OPTIONS[name].default)
        for name in get_args(options.annotation)[0].__annotations__
        if name in OPTIONS
    ]
    vars(function)["__signature__"] = signature.replace(parameters=own)
    return function


@_spelt_out
def benchmark(
    model: Any = None, board: File = DEFAULT_BOARD, **options: Unpack[keywords.Run]
) -> Result:
    """Times a model on a board, as `microtick run` does.

    The model is a file or its bytes, an ONNX ModelProto, an ExportedProgram or a Relax module. With
    `function="NAME"` it is your own code: a source file, a library, a CMake folder, or a list of
    them. In place of a model, `app=DIR` is a Zephyr application whose regions are timed.

    `inputs` takes files or NumPy arrays, one for each of the model's inputs.
    """
    from microtick.jobs.run.job import run

    return Result.of(run(*from_python("run", model, board, options)).finished())


@_spelt_out
def validate(
    model: Any, data: Any, board: File = DEFAULT_BOARD, **options: Unpack[keywords.Validate]
) -> Result:
    """Runs a data set through a model on a board, as `microtick validate` does.

    The data is a path, an array of samples, `(samples, labels)`, or a dict like an .npz.
    `preprocess` may be the function itself, and `classes` a list.
    """
    from microtick.jobs.validate.job import run_data_set

    source, settings = from_python("validate", model, board, options)
    with scratch() as folder:
        job = run_data_set(source, data_file(data, folder / "data.npz"), settings)
        if isinstance(job.error, InterruptionError):
            raise KeyboardInterrupt
        return Result.of(job.finished())


@_spelt_out
def analyze(model: Any, board: File | None = None, **options: Unpack[keywords.Analyze]) -> Result:
    """Which boards a model fits, and its estimated time on each, as `microtick analyze` shows."""
    from microtick.jobs.analyze import job

    given = from_python("analyze", model, DEFAULT_BOARD if board is None else board, options)
    return Result.of((job.survey if board is None else job.analyze)(*given).finished())


@_spelt_out
def estimate(
    model: Any, boards: Sequence[File] | File | None = None, **options: Unpack[keywords.Analyze]
) -> list[Result]:
    """For a search: a result for each of `boards`, by default all the real ones that are built in.

    See its `estimate`, `memory.arena_bytes`, `memory.weight_bytes` and `fit.fits`. No firmware is
    built and nothing stays in the cache. A model that is too large or too slow raises nothing.
    """
    from microtick.jobs.analyze.job import estimates

    if "board" in options:
        raise UsageError("estimate takes boards=[...], and not board")
    listed = [boards] if isinstance(boards, str | os.PathLike) else boards
    names = None if listed is None else [os.fspath(each) for each in listed]
    with forgetting_models():
        found = estimates(*from_python("analyze", model, DEFAULT_BOARD, options), names)
    return list(map(Result.of, found))


@_spelt_out
def quantize(
    model: Any,
    data: Any,
    output: File,
    board: File = DEFAULT_BOARD,
    *,
    test_data: Any = None,
    max_accuracy_drop: float | str | None = None,
    **options: Unpack[keywords.Quantize],
) -> Quantized:
    """Writes a float model's quantised form, as `microtick quantize` does."""
    from microtick.jobs.quantize import job

    source, settings = from_python("quantize", model, board, options)
    if not isinstance(source, Path):
        raise UsageError("a Relax module has no quantiser; give its source", kind="bad_model")
    check_writable(path := Path(output))
    refuse_clash(path, {"model": model, "data": data, "test_data": test_data, **options})
    with scratch() as folder:
        samples = data_file(data, folder / "data.npz")
        others = None if test_data is None else data_file(test_data, folder / "test_data.npz")
        tradeoff, parent, child = job.quantize(
            source, samples, others, path, settings, _percent(max_accuracy_drop)
        )
        made = Quantized(tradeoff, Result.of(parent.result), Result.of(child.result))
        is_wrong = parent.error and parent.error.kind == "wrong_output"
        if error := child.error or (parent.error if is_wrong else None):
            error.details = made.to_dict()
            error.add_note(f"{path} was written all the same")
            raise error
    return made


@_spelt_out
def generate(
    model: Any,
    output: File,
    board: File | None = None,
    *,
    model_only: bool = False,
    force: bool = False,
    **options: Unpack[keywords.Generate],
) -> Result:
    """Writes a firmware project, or only the model's C, as `microtick generate` does."""
    from microtick.jobs.projects import model_folder, project
    from microtick.targets.firmware import write_folder

    board = board or ("host" if options.get("layout") == "arduino" else DEFAULT_BOARD)
    result, files = (model_folder if model_only else project)(
        *from_python("generate", model, board, options)
    )
    read = {"model": model, "board": board, **options, **dict.fromkeys(LIBRARY_TREES)}
    write_folder(files, Path(output), force=force, check=lambda path: refuse_clash(path, read))
    written = {"folder": str(Path(output).absolute()), "files": sorted(files)}
    return Result.of(result.model_copy(update=written))


def compare(
    old: Stored,
    new: Stored,
    *,
    max_regression: float | str | None = None,
    max_accuracy_drop: float | str | None = None,
    ignore_names: bool = False,
) -> Compared:
    """Compares results, lists of them or their files, as `microtick compare` does."""
    limits = _percent(max_regression), _percent(max_accuracy_drop)
    with scratch() as folder:
        before, after = (load_results(result_file(each, folder / "results")) for each in (old, new))
    found = Compared(tuple(comparing.compare(before, after, *limits, ignore_names=ignore_names)))
    if error := (document := found.to_dict()).get("error"):
        raise CheckError(error["message"], kind="regression", details=document)
    return found


def report(results: Stored | Sequence[Stored], output: File) -> Path:
    """Writes results or their files as one HTML page, as `microtick report` does."""
    from microtick.reporting.html import page_of

    listed = results if isinstance(results, list | tuple) else [results]
    check_writable(path := Path(output))
    refuse_clash(path, {"results": listed})
    with scratch() as folder:
        files = [result_file(each, folder / f"result {n}") for n, each in enumerate(listed, 1)]
        write_atomically(path, page_of(files, path))
    return path


def _percent(given: float | str | None) -> float | None:
    return None if given is None else parse_percent(str(given))
