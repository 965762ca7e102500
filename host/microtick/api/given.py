"""What Python callers hold in memory, as the files that the jobs read."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from microtick.api.shown import Quantized, Result
from microtick.errors import MicrotickError, UsageError
from microtick.jobs.paths import NamedPath, clash
from microtick.jobs.settings import OPTIONS
from microtick.results.result import to_document
from microtick.system.files import json_text

File = str | os.PathLike[str]


@contextmanager
def scratch() -> Iterator[Path]:
    """Errors name its files without it."""
    with tempfile.TemporaryDirectory(prefix="microtick-") as folder:
        try:
            yield Path(folder)
        except MicrotickError as error:
            error.args = (str(error).replace(folder + os.sep, ""),)
            raise


def data_file(data: Any, path: Path) -> Path:
    """Arrays are written to `path`, an .npz."""
    if isinstance(data, str | os.PathLike):
        return Path(data)
    if isinstance(data, tuple) and len(data) == 2:
        data = {**(data[0] if isinstance(data[0], Mapping) else {"x": data[0]}), "y": data[1]}
    arrays: dict[str, Any] = {}
    for key, values in (data if isinstance(data, Mapping) else {"x": data}).items():
        try:
            array = np.asarray(values)
            arrays[key] = np.array(array.tolist()) if array.dtype.hasobject else array  # of pandas
            if arrays[key].dtype.hasobject:
                raise TypeError(f"it is a {type(values).__name__}")
        except (ValueError, TypeError, RuntimeError) as error:
            fix = "give a path, an array of samples, (samples, labels), or a dict of arrays"
            problem = f"{path.stem}[{key!r}] is no array ({error})"
            raise UsageError(problem, fix=fix, kind="input") from error
    np.savez(path, **arrays)
    return path


def result_file(results: object, path: Path) -> Path:
    if isinstance(results, Result | Quantized):
        results.save(path)
    elif isinstance(results, str | os.PathLike):
        return Path(results)
    elif isinstance(results, list | tuple) and all(isinstance(each, Result) for each in results):
        path.write_text(json_text(to_document(results)), encoding="utf-8")
    else:
        problem = f"give a result, a list of them or a file, and not {type(results).__name__}"
        raise UsageError(problem)
    return path


def refuse_clash(output: Path, read: Mapping[str, object]) -> None:
    """As on the command line, no output replaces a file that the call reads."""
    named = [
        NamedPath(name, name, os.fspath(each), is_output=False)
        for name, given in read.items()
        if name not in OPTIONS or any(word in str(OPTIONS[name].type) for word in ("Path", "Any"))
        for each in (given if isinstance(given, list | tuple) else [given])
        if isinstance(each, str | os.PathLike)
    ]
    if problem := clash(output, named):
        raise UsageError(problem, kind="overwrite")
