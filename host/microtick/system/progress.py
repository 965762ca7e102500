"""Long steps announce themselves here. Nothing is shown unless a display is installed."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
"""Takes how many of a step's `total` units are done."""

Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_log = logging.getLogger(__name__)
_display: ContextVar[Display | None] = ContextVar("display", default=None)


def step(title: str, total: int | None = None) -> AbstractContextManager[Advance]:
    _log.debug("%s", title)
    display = _display.get()
    return display(title, total) if display else nullcontext(lambda done: None)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """With None, the steps within are not shown."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def logged_by(handler: logging.Handler, level: int) -> Iterator[None]:
    """Shows microtick's log from that level up."""
    logger = logging.getLogger("microtick")
    before = logger.level
    logger.addHandler(handler)
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before)
