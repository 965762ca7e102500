"""Faster schedules than the operators' own definitions. `planning/chooser.py` ranks them.

To add one, write a function that yields a `Schedule` for each node that it can compute, best
first, and list it below. The first that is offered is the default, and tuning tries the rest.
"""

from collections.abc import Callable, Iterable

from microtick.compiler.graph import Node
from microtick.compiler.kernels import (
    add,
    batch_matmul,
    elementwise,
    forest,
    in_place,
    pool,
    products,
    real,
    recurrent,
    spectra,
    transposed,
    winograd,
)
from microtick.compiler.kernels.dsp import depthwise_planes, depthwise_sliding, signal
from microtick.compiler.kernels.fpu import depthwise as fpu_depthwise
from microtick.compiler.kernels.helium import depthwise as helium_depthwise
from microtick.compiler.kernels.helium import elementwise as helium_elementwise
from microtick.compiler.kernels.portable import depthwise as portable_depthwise
from microtick.compiler.kernels.schedule import REFERENCE, Schedule
from microtick.compiler.kernels.thumb1 import depthwise as thumb1_depthwise
from microtick.compiler.kernels.thumb1 import pixel_pairs
from microtick.model import Isa, Target

Offer = Callable[[Node], Iterable[Schedule]]

_OFFERS: dict[Isa, tuple[Offer, ...]] = {
    "helium": (helium_depthwise.offer,),
    "dsp": (depthwise_sliding.offer, depthwise_planes.offer, fpu_depthwise.offer),
    "thumb1": (thumb1_depthwise.offer,),
}
# These serve every instruction set, through its matrix kernel or the C helpers that it defines.
_SHARED_OFFERS = (
    add.offer,
    helium_elementwise.offer,
    elementwise.offer,
    batch_matmul.offer,
    forest.offer,
    in_place.offer,
    pool.offer,
    portable_depthwise.offer,
    spectra.offer,
    products.offer,
    real.offer,
    recurrent.offer,
    signal.offer,
    transposed.offer,
)


def lavish_schedules(node: Node, core: Target) -> list[Schedule]:
    """These spend memory to save time. The fastest comes first."""
    found = [*(pixel_pairs.offer(node) if core.isa == "thumb1" else winograd.offer(core, node))]
    found += [*products.offer(core, node, lavish=True), *transposed.offer(core, node, lavish=True)]
    return sorted(found, key=lambda schedule: schedule.cycles or 0)


def schedules(node: Node, core: Target) -> list[Schedule]:
    """Those of the most capable instruction set that has any, else the reference."""
    for level in core.kernel_sets:
        if found := [schedule for offer in _OFFERS.get(level, ()) for schedule in offer(node)]:
            return found
    return [schedule for offer in _SHARED_OFFERS for schedule in offer(core, node)] or [REFERENCE]
