"""Progress and logs, which go to standard error."""

import io
import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

import click

from microtick.system.progress import Advance, logged_by

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

# Without a terminal there is no width to fit, and a cut table would lose figures.
_PIPE_COLUMNS = 240
# In a log, only a step that takes long earns a line, and then one now and again.
_QUIET_S = 1.0
_REMINDER_S = 15.0

_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows cannot hold every name
        stream.reconfigure(errors="backslashreplace")
    width = None if stream.isatty() else _PIPE_COLUMNS
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        if bars := _bars.get():
            bars.console.print(prefix + self.format(record), soft_wrap=True)
        else:
            click.echo(prefix + self.format(record), err=True)


def showing_logs() -> AbstractContextManager[None]:
    """Shows warnings. -v lowers the level."""
    return logged_by(_LogHandler(), logging.WARNING)


def show_step(title: str, total: int | None) -> AbstractContextManager[Advance]:
    return (_show_as_bar if sys.stderr.isatty() else _show_as_lines)(title, total)


@contextmanager
def _show_as_bar(title: str, total: int | None) -> Iterator[Advance]:
    with _live_bars() as bars:
        task = bars.add_task(title, total=total)
        try:
            yield lambda done: bars.update(task, completed=done)
        finally:
            bars.remove_task(task)


@contextmanager
def _live_bars() -> Iterator["Progress"]:
    """The display of the enclosing step, if there is one: a terminal can have only one."""
    if bars := _bars.get():
        yield bars
        return
    from rich import progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bars:
        token = _bars.set(bars)
        try:
            yield bars
        finally:
            _bars.reset(token)


@contextmanager
def _show_as_lines(title: str, total: int | None) -> Iterator[Advance]:
    started = time.monotonic()
    finished = threading.Event()
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done = count

    def remind() -> None:
        if finished.wait(_QUIET_S):
            return
        click.echo(f"{title}...", err=True)
        while not finished.wait(_REMINDER_S):
            count = f"{done} of {total}, " if total else ""
            click.echo(f"{title}... {count}{time.monotonic() - started:.0f} s", err=True)

    reminder = threading.Thread(target=remind, daemon=True)
    reminder.start()
    try:
        yield advance
    finally:
        finished.set()
        reminder.join()
