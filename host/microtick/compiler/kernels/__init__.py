"""Faster schedules than the operators' own definitions, and the choice between them.

To add one, write a function that yields a `Schedule` for each node that it can compute, best
first, and list it below. The first that is offered is the default, and tuning tries the rest.
"""

from collections.abc import Callable, Iterable

from microtick.compiler.graph import Node
from microtick.compiler.kernels.schedule import REFERENCE, Schedule
from microtick.model import Isa

__all__ = ["REFERENCE", "Schedule", "schedules"]

Offer = Callable[[Node], Iterable[Schedule]]

_OFFERS: dict[Isa, tuple[Offer, ...]] = {"helium": (), "dsp": (), "portable": ()}


def schedules(node: Node, isa: Isa) -> list[Schedule]:
    """Those of the most capable instruction set that has any, else the reference."""
    levels = list(_OFFERS)
    for level in levels[levels.index(isa) :]:
        if found := [schedule for offer in _OFFERS[level] for schedule in offer(node)]:
            return found
    return [REFERENCE]
