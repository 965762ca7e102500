"""Copies of the weights in the arena, where reading them waits for no flash."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from microtick.compiler.backend.arena import first_gap
from microtick.compiler.backend.storage import ARENA_ALIGNMENT, WeightCopy
from microtick.compiler.builder import ceil_to
from microtick.compiler.graph import Node
from microtick.compiler.kernels.schedule import Candidate, Content, content_of
from microtick.compiler.options import SlowFlash
from microtick.compiler.planning.plan import Plan
from microtick.compiler.planning.waits import buffers_of, by_worth, layers_of, waits_of
from microtick.model import Allocation

# All weights together are counted in at most so many units, which bounds the knapsack.
_UNITS = 1 << 15


class Residents(NamedTuple):
    sizes: Mapping[Content, int]
    waiting_cycles: float
    """For the weights that are left."""


def residents(
    steps: Sequence[Candidate], copied: Collection[Node], flash: SlowFlash, room_bytes: int
) -> Residents:
    """The weights that save most by staying in that room. The layers `copied` copy the others."""
    sizes, saved = Counter[Content](), dict[Content, float]()
    for wait in (wait for step in steps for wait in waits_of(flash, layers_of(step))):
        cycles = wait.copy_cycles if wait.layer.node in copied else wait.flash_cycles
        for content, nbytes in wait.layer.constants.items() if cycles else ():
            sizes[content] = max(ceil_to(nbytes, ARENA_ALIGNMENT), sizes[content])
            saved[content] = saved.get(content, 0) + cycles * len(content[1]) / wait.nbytes
    if sizes.total() <= room_bytes:
        return Residents(sizes, 0)
    unit = ceil_to(sizes.total() // _UNITS + 1, ARENA_ALIGNMENT)
    left, kept, choices = max(room_bytes, 0) // unit, {}, []
    best = np.zeros(left + 1)
    for content, nbytes in sizes.items():
        if (units := -(-nbytes // unit)) <= left:
            with_it = best[: len(best) - units] + saved[content]
            choices.append((content, units, with_it > best[units:]))
            best[units:] = np.maximum(best[units:], with_it)
    for content, units, is_taken in reversed(choices):
        if units <= left and is_taken[left - units]:
            kept[content], left = sizes[content], left - units
    return Residents(kept, sum(cycles for content, cycles in saved.items() if content not in kept))


def with_residents(plan: Plan, flash: SlowFlash, limit_bytes: int) -> Plan:
    """They lie above everything else."""
    start = end = plan.arena_bytes
    places = {}
    kept = residents(plan.steps, plan.copied or (), flash, limit_bytes - start)
    for content, nbytes in kept.sizes.items():
        places[content], end = WeightCopy(end, is_resident=True), end + nbytes
    copies, allocations = dict(plan.storage.copies), [*plan.storage.allocations]
    for layer, step in enumerate(plan.steps):
        for buffer in (each for each in step.kernel.buffers if each.role == "constant"):
            if place := places.get(content_of(buffer.tensor)):
                copies[buffer] = place
            elif buffer in copies:
                span = copies[buffer].offset, buffer.tensor.nbytes
                allocations.append(Allocation("weights", "scratch", *span, layer, layer))
    if places:
        allocations.append(Allocation("weights", "state", start, end - start, 0, layer))
    storage = replace(plan.storage, allocations=tuple(allocations), arena_bytes=end, copies=copies)
    return replace(plan, storage=storage)


def with_idle_room_used(plan: Plan, flash: SlowFlash) -> Plan:
    """A layer copies its weights to a part of the arena that is idle while it runs, if that pays.

    It is for a plan whose arena was placed without any copy.
    """
    if plan.copied is not None:
        return plan
    live: list[list[tuple[int, int]]] = [[] for _ in plan.steps]
    for each in plan.storage.allocations:
        for taken in live[each.first_layer : each.last_layer + 1]:
            taken.append((each.offset, each.nbytes))
    copies, copied = {}, set()
    for step, taken in zip(plan.steps, live, strict=True):
        for wait in by_worth(waits_of(flash, layers_of(step))):
            buffers = buffers_of(step, [wait.layer])
            for buffer in (each for each in buffers if each not in copies):
                size = buffer.tensor.nbytes + step.kernel.overread_bytes.get(buffer, 0)
                if (start := first_gap(taken, size, ARENA_ALIGNMENT)) + size <= plan.arena_bytes:
                    taken.append((start, size))
                    copies[buffer] = WeightCopy(start, is_resident=False)
            if all(buffer in copies for buffer in buffers):
                copied.add(wait.layer.node)
    return replace(plan, storage=replace(plan.storage, copies=copies), copied=copied)
