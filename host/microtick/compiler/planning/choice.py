"""The plan that the options ask for."""

import functools
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from microtick.compiler import cost
from microtick.compiler.backend.storage import ARENA_ALIGNMENT
from microtick.compiler.chains.feed import feed_first
from microtick.compiler.graph import Graph
from microtick.compiler.options import CompileOptions
from microtick.compiler.planning.changes import Tuned, with_lavish_kernels, with_tuned_kernels
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.planning.copies import (
    constant_bytes,
    with_copied_weights,
    with_idle_room_used,
)
from microtick.compiler.planning.fusion import with_fusions
from microtick.compiler.planning.order import leaner_order
from microtick.compiler.planning.plan import Plan
from microtick.compiler.planning.search import WHOLE_FEED_CYCLES, Search, Split

# Budgets that are tried between the least and the default's, and below one that the user gives.
_RUNGS = 12
_TRIES_BELOW_LIMIT = 4


def choose_plan(graph: Graph, options: CompileOptions, tuned: Tuned) -> Plan:
    """The least plan stands in where none is within `max_arena`.

    Tuned kernels go into a plan that is already chosen, so that tuning compares like with like.
    """
    is_for_speed, limit = options.optimize == "speed", _bound(options.max_arena)
    planner = Planner(graph, Chooser(options.target, for_speed=is_for_speed))
    if options.optimize == "ram":
        plan = planner.least()
        limit = plan.arena_bytes
    else:
        plan = planner.fastest_within(limit)
    # Kernels that spend memory come first, and copies of the weights take what they leave.
    ample, flash = min(limit, _bound(options.ample_arena)), _bound(options.ample_weights)
    serial = options.slow_flash if options.slow_flash and options.slow_flash.is_serial else None
    if serial:  # larger constants pay only if they can all stay in the arena
        flash = min(flash, max(ample - plan.arena_bytes, constant_bytes(plan)))
    if is_for_speed:
        plan = with_lavish_kernels(plan, max(ample, plan.arena_bytes), flash)
    plan = with_tuned_kernels(plan, tuned, limit)
    if is_for_speed:
        plan = with_copied_weights(plan, _room_for_copies(plan, options, ample), serial)
    return with_idle_room_used(plan, options.slow_flash) if options.slow_flash else plan


def _room_for_copies(plan: Plan, options: CompileOptions, ample: int) -> int:
    """One bank, unless the weights that it has no room for would cost more than leaving it."""
    if options.bank_bytes is None or not options.slow_flash:
        return ample
    bank = options.bank_bytes - sum(tensor.nbytes for tensor in plan.graph.inputs)
    left_out = min(plan.arena_bytes + constant_bytes(plan), ample) - bank
    pays = cost.one_bank_pays(options.slow_flash, sum(s.cycles for s in plan.steps), left_out)
    return min(bank, ample) if pays and plan.arena_bytes <= bank else ample


def _bound(limit_bytes: int | None) -> int:
    return sys.maxsize if limit_bytes is None else limit_bytes


class Planner:
    def __init__(self, graph: Graph, chooser: Chooser) -> None:
        self._orders = [feed_first(each) for each in (graph, leaner_order(graph)) if each]
        plain = (Plan.of(order, chooser, {}) for order in self._orders)
        self.default = with_fusions(min(plain, key=lambda plan: plan.arena_bytes))
        self._placed = functools.cache(lambda split: split.search.plan(split))

    def least(self) -> Plan:
        """Of those that are as small, the fastest."""
        least = self.default
        for split in sorted(self._ladder, key=lambda split: split.peak_bytes):
            if split.peak_bytes < least.arena_bytes:
                least = min(least, self._placed(split), key=lambda plan: plan.arena_bytes)
        if least is self.default:
            return self.fastest_within(least.arena_bytes)
        return self._first_within(self._ladder, least.arena_bytes) or least

    def fastest_within(self, limit_bytes: int) -> Plan:
        if self.default.arena_bytes <= limit_bytes:
            return self._by_rows() if self.default.graph.feed else self.default
        near = [split for search in self._searches for split in _below(search, limit_bytes)]
        return self._first_within([*near, *self._ladder], limit_bytes) or self.least()

    def _by_rows(self) -> Plan:
        """The fastest that never holds the fed input whole, unless that takes more arena."""
        limit = self.default.arena_bytes
        near = (split for search in self._searches for split in _below(search, limit))
        splits = [s for s in (*near, *self._ladder) if s.added_cycles < WHOLE_FEED_CYCLES / 2]
        return self._first_within(splits, limit) or self.default

    def _first_within(self, splits: Sequence[Split], limit_bytes: int) -> Plan | None:
        hopeful = (split for split in splits if split.peak_bytes <= limit_bytes)
        plans = map(self._placed, sorted(hopeful, key=lambda split: split.added_cycles))
        return next((plan for plan in plans if plan.arena_bytes <= limit_bytes), None)

    @functools.cached_property
    def _searches(self) -> list[Search]:
        return [Search(order, self.default.chooser) for order in self._orders]

    @functools.cached_property
    def _ladder(self) -> list[Split]:
        """The fastest splits for budgets from the least that any meets up to the default's."""
        top, splits = self.default.arena_bytes, []
        for search in self._searches:
            if lowest := _lowest(search, top):
                budgets = np.geomspace(max(lowest.peak_bytes, 1), top, _RUNGS)[1:]
                splits += [lowest, *filter(None, map(search.fastest, budgets.astype(int).tolist()))]
        return list(dict.fromkeys(splits))


def _lowest(search: Search, budget_bytes: int) -> Split | None:
    best, too_few = search.fastest(budget_bytes), 0
    while best and best.peak_bytes - too_few > ARENA_ALIGNMENT:
        middle = (best.peak_bytes + too_few) // 2
        if found := search.fastest(middle):
            best = found
        else:
            too_few = middle
    return best


def _below(search: Search, budget_bytes: int) -> Iterator[Split]:
    """The fastest within the budget, and the next smaller ones in case placing it takes more."""
    for _ in range(_TRIES_BELOW_LIMIT):
        split = search.fastest(budget_bytes)
        if not split:
            return
        yield split
        budget_bytes = split.peak_bytes - 1
