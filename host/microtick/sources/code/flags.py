"""The compiler flags that the user gives."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from microtick.errors import UsageError

_DEFINITION = re.compile(r"[A-Za-z_]\w*(\([\w ,.]*\))?(=.*)?", re.ASCII)
_WITH_A_PATH = re.compile(r"(-I|-isystem|-iquote|-idirafter|-include|-imacros)(.+)")
# Joined to their values, as CMake drops a word that it has seen before.
_JOINERS = dict.fromkeys(("-D", "-U", "-I", "-isystem", "-iquote", "-idirafter"), "")
_JOINERS |= {"-include": "", "-imacros": "", "--param": "=", "-x": ""}


def compiler_flags(definitions: Sequence[str], lines: Sequence[str]) -> tuple[str, ...]:
    """One word each, with paths that hold in any folder."""
    for definition in definitions:
        if not _DEFINITION.fullmatch(definition):
            raise UsageError(f"--define {definition!r} is not NAME or NAME=VALUE")
    flags = [f"-D{definition}" for definition in definitions]
    words = (word for line in lines for word in _split(line))
    for word in words:
        flag = word + _JOINERS[word] + next(words, "") if word in _JOINERS else word
        if not flag.startswith("-") or flag in _JOINERS:
            raise UsageError(f"--cflags has {flag!r}, which is no whole flag")
        if flag.startswith("-flto"):
            raise UsageError(
                f"{flag} could inline the function into the timed window; leave it out, and "
                "#include the sources in one file to optimise across them"
            )
        if found := _WITH_A_PATH.fullmatch(flag):
            path = Path(found[2]).expanduser()
            flag = found[1] + path.absolute().as_posix() if path.exists() else flag
        flags.append(flag)
    for flag in flags:
        if ";" in flag or not flag.isprintable():
            raise UsageError(f"CMake cannot pass {flag!r} to the compiler; define it in a header")
    return tuple(flags)


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise UsageError(f"--cflags {line!r} cannot be read: {str(error).lower()}") from error
