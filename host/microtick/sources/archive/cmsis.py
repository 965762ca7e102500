"""The part of the user's CMSIS-NN that a module needs."""

import re
from collections.abc import Iterable
from pathlib import Path

from microtick.errors import UsageError
from microtick.sources.archive.c_text import file_name, includes, without_comments
from microtick.system.files import read_text

_MAIN_HEADER = "Include/arm_nnfunctions.h"
# A function or a table that is defined at the start of a line, and not static.
_DEFINITION = re.compile(
    r"^(?!static)(?:\w+[ *]+)*(\w+)\s*(?:\([^;{}]*\)\s*\{|\[\w*\]\s*=)", re.MULTILINE
)
_WORD = re.compile(r"\b[a-z]\w+")


def is_cmsis_header(include: str) -> bool:
    return file_name(include).startswith(("arm_nn", "arm_math", "cmsis_"))


def needed_files(folder: Path, code: str) -> dict[str, str]:
    """Text by file name: what the code includes or calls, and what that does in turn."""
    library = _library_in(folder.expanduser())
    beside = (library.parent, folder.expanduser() / "CMSIS")
    places = [library, *(top / part for top in beside for part in ("Core", "DSP"))]
    headers = _by_name(path for place in places for path in (place / "Include").rglob("*.h"))
    sources = {
        name: read_text(path) for name, path in _by_name(library.glob("Source/**/*.c")).items()
    }
    defined_in = {
        symbol: name
        for name, text in sources.items()
        for symbol in _DEFINITION.findall(without_comments(text))
    }
    wanted = {file_name(each) for each in includes(code) if is_cmsis_header(each)}
    called = set(re.findall(r"\b(arm_\w+_[sq]\d+\w*)\s*\(", code))
    found: dict[str, str] = {}
    pending = [(code, True)]
    while pending:
        text, is_source = pending.pop()
        names = {file_name(each) for each in includes(text)} & headers.keys()
        if is_source:
            names |= {defined_in[word] for word in set(_WORD.findall(text)) & defined_in.keys()}
        for name in names - found.keys():
            found[name] = sources[name] if name in sources else read_text(headers[name])
            pending.append((without_comments(found[name]), name in sources))
    declared = {word for text in found.values() for word in _WORD.findall(text)}
    if missing := sorted((wanted - found.keys()) | (called - declared)):
        raise UsageError(
            f"the CMSIS-NN in {folder} has no {', '.join(missing)}; "
            "give --cmsis-path the version that the model was exported for",
            kind="cmsis",
        )
    return dict(sorted(found.items()))


def _library_in(folder: Path) -> Path:
    for place in (folder / "CMSIS-NN", folder, folder / "CMSIS" / "NN", folder / "NN"):
        if (place / _MAIN_HEADER).is_file():
            return place
    raise UsageError(
        f"--cmsis-path {folder} has no {_MAIN_HEADER}; give a checkout of CMSIS_5 or CMSIS-NN",
        kind="cmsis",
    )


def _by_name(paths: Iterable[Path]) -> dict[str, Path]:
    """The first of each name."""
    return {path.name: path for path in reversed(list(paths))}
