"""Checking and sorting what the user names as their code."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from microtick.errors import UsageError
from microtick.model.code import CXX_SUFFIXES, HEADER_SUFFIXES, SOURCE_SUFFIXES, UserCode
from microtick.system.files import read_bytes

_ARCHIVE_SUFFIXES = (".a", ".o")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_CXX_SYMBOL = re.compile(rb"\0_Z\w")
_CXX_IN_CMAKE = re.compile(rb"CXX|\.(cc|cpp|cxx)\b")


def is_code(path: Path) -> bool:
    if path.is_dir():
        return (path / "CMakeLists.txt").is_file()
    return path.suffix in SOURCE_SUFFIXES + _ARCHIVE_SUFFIXES or path.name == "CMakeLists.txt"


def read_code(code: UserCode, paths: Sequence[Path], cmake_settings: Sequence[str]) -> UserCode:
    """`code`, checked, with the paths in their places. A header only adds its folder."""
    for function in code.calls.functions:
        if not _IDENTIFIER.fullmatch(function.name):
            raise UsageError(
                f"{function.name!r} is not the plain name of a function",
                fix=f"wrap what you want called in `{replace(function, name='NAME').prototype}`",
                kind="function",
            )
    for folder in code.include_dirs:
        if not folder.is_dir():
            raise UsageError(f"--include {folder} is not a folder", kind="file")
    named = list(dict.fromkeys(map(_checked, paths)))
    folders = tuple(path for path in named if path.is_dir())
    files = [path for path in named if path not in folders]
    archives = tuple(path for path in files if path.suffix in _ARCHIVE_SUFFIXES)
    sources = tuple(path for path in files if path.suffix in SOURCE_SUFFIXES)
    for path in files:
        if read_bytes(path).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            message = f"{path} is saved as UTF-16, which the compiler cannot read"
            raise UsageError(message, fix="save it as UTF-8", kind="file")
    if not folders and (code.libraries or cmake_settings):
        flag = "--library" if code.libraries else "--cmake-set"
        raise UsageError(f"{flag} needs a folder with a CMakeLists.txt; leave it out")
    # The assembler does not look beside its source for what that includes.
    beside = (path.parent for path in files if path.suffix in (".s", ".S", *HEADER_SUFFIXES))
    return replace(
        code,
        sources=sources,
        archives=archives,
        folders=folders,
        has_cxx=any(map(_holds_cxx, folders))
        or any(path.suffix in CXX_SUFFIXES for path in sources)
        or any(_CXX_SYMBOL.search(read_bytes(path)) for path in archives),
        include_dirs=tuple(dict.fromkeys([*map(Path.resolve, code.include_dirs), *beside])),
        cmake_variables=tuple(map(_cmake_variable, cmake_settings)),
    )


def _checked(path: Path) -> Path:
    if not path.exists():
        raise UsageError(f"cannot read {path}: No such file or directory", kind="file")
    if path.is_dir() and not is_code(path):
        fix = f"name its sources, as in {path / '*.c'}"
        raise UsageError(f"{path} has no CMakeLists.txt", fix=fix, kind="file")
    if not is_code(path) and path.suffix not in HEADER_SUFFIXES:
        raise UsageError(
            f"{path} is not C, C++, assembly, a static library or a CMake folder",
            fix="give a model as --reference, or leave out --function",
        )
    if path.is_dir():
        return path.resolve()
    # A link keeps its own name, whose suffix tells the language.
    folder = path.parent.resolve()
    return folder if path.name == "CMakeLists.txt" else folder / path.name


def _holds_cxx(folder: Path) -> bool:
    """Zephyr must be told before CMake reads the folder."""
    return bool(_CXX_IN_CMAKE.search(read_bytes(folder / "CMakeLists.txt"))) or any(
        path.suffix in CXX_SUFFIXES for path in folder.rglob("*") if "CMakeFiles" not in path.parts
    )


def _cmake_variable(setting: str) -> tuple[str, str]:
    found = re.fullmatch(r"([A-Za-z_][\w.+-]*)(?::[A-Z]+)?=(.*)", setting, re.ASCII)
    if not found:
        raise UsageError(f"--cmake-set {setting!r} is not NAME=VALUE")
    return found[1], found[2]
