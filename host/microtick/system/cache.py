"""Folders cached by content. Runs may overlap, and may be killed at any point."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from microtick.errors import UsageError

# Short enough for Windows' path limit under a Zephyr build, and far from any collision.
_KEY_DIGITS = 20
_COMPLETE = ".complete"
_OF_ONE_MODEL = ("programs", "models", "references", "estimates")
_passing: ContextVar[Path | None] = ContextVar("passing", default=None)


def cache_root() -> Path:
    chosen = os.environ.get("MICROTICK_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("microtick")


@contextmanager
def forgetting_models() -> Iterator[None]:
    """What is cached of a model lasts only this long, so that a search cannot fill the disk."""
    with tempfile.TemporaryDirectory(prefix="microtick-", ignore_cleanup_errors=True) as folder:
        token = _passing.set(Path(folder))
        try:
            yield
        finally:
            _passing.reset(token)


def content_key(*parts: str | bytes) -> str:
    """A digest of the parts, in which their boundaries count."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:_KEY_DIGITS]


def cached_texts(
    kind: str, files: Mapping[str, str], *more_key: str, then: Callable[[Path], None] | None = None
) -> Path:
    """A folder of these files, and of what is `then` made of them, which `more_key` also shapes."""

    def fill(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
        if then:
            then(folder)

    return cached_folder(kind, content_key(*more_key, *chain(*sorted(files.items()))), fill)


def expire(folder: Path) -> None:
    """The next call fills it again."""
    (folder / _COMPLETE).unlink(missing_ok=True)


def cached_folder(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The folder for `key`, which `fill` is given empty unless an earlier call completed it.

    It is filled in place, not renamed afterwards, because build folders hold absolute paths.
    """
    folder = ((kind in _OF_ONE_MODEL and _passing.get()) or cache_root()) / kind / key
    if (folder / _COMPLETE).exists():
        return folder
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise UsageError(
            f"cannot write to the cache in {cache_root()}: {error.strerror}; "
            "set MICROTICK_CACHE_DIR to a writable folder",
            kind="cache",
        ) from error
    try:
        if not (folder / _COMPLETE).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            fill(folder)
            (folder / _COMPLETE).touch()
    finally:
        lock.release()
    return folder
