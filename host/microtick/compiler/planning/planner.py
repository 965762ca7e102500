"""The default plan, and the splits that the search finds for other budgets."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from microtick.compiler.backend.storage import ARENA_ALIGNMENT
from microtick.compiler.chains.feed import feed_first
from microtick.compiler.graph import Graph
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.planning.fusion import with_fusions
from microtick.compiler.planning.order import leaner_order
from microtick.compiler.planning.plan import Plan
from microtick.compiler.planning.search import WHOLE_FEED_CYCLES, Search, Split

# Budgets that are tried between the least and the default's, and below one that the user gives.
_RUNGS = 12
_TRIES_BELOW_LIMIT = 4
# Under `speed`, the budgets are the powers of this.
_BUDGET_RATIO = 1.01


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

    def spending_splits(self, limit_bytes: int) -> Iterator[Split]:
        """The fastest for each budget, from just above the limit downwards."""
        for search in self._searches:
            power = math.ceil(math.log(limit_bytes, _BUDGET_RATIO))
            while power > 0 and (split := search.fastest(int(_BUDGET_RATIO**power), spends=True)):
                yield split
                power = min(power - 1, int(math.log(max(split.peak_bytes, 1), _BUDGET_RATIO)))

    def _by_rows(self) -> Plan:
        """The fastest that never holds the fed input whole, unless that takes more arena."""
        limit = self.default.arena_bytes
        near = (split for search in self._searches for split in _below(search, limit))
        splits = [s for s in (*near, *self._ladder) if s.cycles < WHOLE_FEED_CYCLES / 2]
        return self._first_within(splits, limit) or self.default

    def _first_within(self, splits: Sequence[Split], limit_bytes: int) -> Plan | None:
        hopeful = (split for split in splits if split.peak_bytes <= limit_bytes)
        plans = map(self._placed, sorted(hopeful, key=lambda split: split.cycles))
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
