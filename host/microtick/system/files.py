"""Reading and writing the user's files."""

import json
import logging
import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from microtick.errors import UsageError

SCHEMA = 1
"""The version of every JSON document that a command writes."""

# It complains of an empty file, on standard error.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", kind="file") from error


def to_text(data: bytes) -> str:
    """The one way from a user's bytes to text. ASCII survives in any code page."""
    from bs4 import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def read_text(path: Path) -> str:
    """With plain line ends, wherever it was saved."""
    return to_text(read_bytes(path)).replace("\r\n", "\n")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Leaves either the old file or the whole new one, whenever the process is stopped."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe, which cannot be replaced
            path.write_bytes(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".microtick-{secrets.token_hex(4)}.partial")
        try:
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}", kind="file") from error


def json_text(document: Mapping[str, object]) -> str:
    return json.dumps({"schema": SCHEMA, **document}, indent=2, default=str) + "\n"


def check_writable(path: Path) -> None:
    """Refuses a destination now, so that a long measurement is not lost at its end."""
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder; name a file", kind="file")
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if nearest != path and not nearest.is_dir():
        raise UsageError(f"cannot write {path}: {nearest} is not a folder", kind="file")
    if not os.access(nearest, os.W_OK):
        raise UsageError(f"cannot write {path}: permission denied", kind="file")
