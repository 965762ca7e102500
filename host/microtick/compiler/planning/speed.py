"""`--optimize speed`: kernels, chains and the weights' places, chosen together.

The plans that compete are the same under every limit, and each takes the residents that save most.
So more arena never gives a plan that the cost model thinks slower.
"""

import math
import sys
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import NamedTuple

from microtick.compiler import cost
from microtick.compiler.chains.feed import Feed
from microtick.compiler.graph import Node
from microtick.compiler.kernels.schedule import Candidate
from microtick.compiler.options import NO_WAIT, CompileOptions
from microtick.compiler.planning.changes import constant_bytes, share_out_flash, with_lavish_kernels
from microtick.compiler.planning.copies import residents, with_idle_room_used
from microtick.compiler.planning.plan import Plan
from microtick.compiler.planning.planner import Planner
from microtick.compiler.planning.waits import layers_of


class _Score(NamedTuple):
    gathers_fed_input: bool
    cycles: float
    limit_bytes: int


def fastest_plan(planner: Planner, options: CompileOptions) -> tuple[Plan, int]:
    """With the arena that it may fill. The least plan stands in where none is within the limit."""
    usual = planner.fastest_within(sys.maxsize)
    ample, weights = bound(options.ample_arena), bound(options.ample_weights)
    if options.shares_ram:
        weights = min(weights, ample - usual.arena_bytes)
    share_out_flash(usual, weights)
    lavish, flash = with_lavish_kernels(usual), usual.chooser.flash
    if not flash.code_bytes and constant_bytes(lavish) + lavish.arena_bytes <= flash.cached_bytes:
        flash = usual.chooser.flash = NO_WAIT  # a data cache keeps all from run to run
    ample -= constant_bytes(lavish) * options.shares_ram
    limit = min(bound(options.max_arena), max(ample, usual.arena_bytes))
    bank = bound(options.bank_bytes) - sum(tensor.nbytes for tensor in usual.graph.inputs)

    def score(steps: Sequence[Candidate], copied: Collection[Node] | None, nbytes: int) -> _Score:
        """It keeps to one bank, unless leaving that pays."""
        first, found = layers_of(steps[0])[0].node, [_Score(True, math.inf, limit)]
        is_whole = isinstance(first.op, Feed) and first.outputs[0] in steps[0].node.outputs
        for end in (end for end in {min(bank, limit), limit} if nbytes <= end):
            waiting = residents(steps, copied or (), flash, end - nbytes).waiting_cycles
            cycles = (_running(steps) + waiting) * (1 + cost.BANK_CHANGES_SHARE * (end > bank))
            found.append(_Score(is_whole, cycles, end))
        return min(found)

    def scored(plan: Plan, peak_bytes: int = 0) -> tuple[_Score, Plan]:
        copied = with_idle_room_used(plan, flash).copied
        return score(plan.steps, copied, max(plan.arena_bytes, peak_bytes)), plan

    if not usual.steps:
        return usual, limit
    best, plan = scored(lavish)
    if best.cycles > _running(lavish.steps):
        best, plan = min(scored(usual), (best, plan), key=itemgetter(0))
        for split in planner.spending_splits(limit):
            steps = split.search.steps(split)
            if (False, _running(steps)) < best > score(steps, split.copied, split.peak_bytes):
                placed = scored(split.search.plan(split), split.peak_bytes)
                best, plan = min((best, plan), placed, key=itemgetter(0))
    if best.cycles > _running(usual.steps):
        best, plan = min(scored(planner.least()), (best, plan), key=itemgetter(0))
    return plan, best.limit_bytes


def _running(steps: Sequence[Candidate]) -> float:
    return sum(step.cycles for step in steps)


def bound(limit_bytes: int | None) -> int:
    return sys.maxsize if limit_bytes is None else limit_bytes
