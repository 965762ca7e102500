"""The plan that the options ask for."""

import math
import sys
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import NamedTuple

from microtick.compiler import cost
from microtick.compiler.chains.feed import Feed
from microtick.compiler.graph import Graph, Node
from microtick.compiler.kernels.schedule import Candidate
from microtick.compiler.options import NO_WAIT, CompileOptions
from microtick.compiler.planning.changes import (
    Tuned,
    constant_bytes,
    share_out_flash,
    with_tuned_kernels,
)
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.planning.copies import residents, with_idle_room_used, with_residents
from microtick.compiler.planning.plan import Plan
from microtick.compiler.planning.planner import Planner
from microtick.compiler.planning.waits import layers_of


class _Score(NamedTuple):
    gathers_fed_input: bool
    cycles: float
    limit_bytes: int


def choose_plan(graph: Graph, options: CompileOptions, tuned: Tuned) -> Plan:
    """The least plan stands in where none is within `max_arena`.

    Tuned kernels go into a plan that is already chosen, so that tuning compares like with like.
    """
    is_for_speed, limit = options.optimize == "speed", _bound(options.max_arena)
    chooser = Chooser(options.target, options.slow_flash, for_speed=is_for_speed)
    planner = Planner(graph, chooser)
    if is_for_speed:
        plan, limit = fastest_plan(planner, options)
    elif options.optimize == "ram":
        plan = planner.least()
        limit = plan.arena_bytes
    else:
        plan = planner.fastest_within(limit)
    plan = with_tuned_kernels(plan, tuned, limit)
    if is_for_speed or options.slow_flash:
        plan = with_idle_room_used(plan, chooser.flash)
    return with_residents(plan, chooser.flash, limit) if is_for_speed else plan


def fastest_plan(planner: Planner, options: CompileOptions) -> tuple[Plan, int]:
    """Under `speed`, with the arena that it may fill.

    The plans that compete are the same under every limit, and each takes the residents that save
    most. So more arena never gives a plan that the cost model thinks slower.
    """
    usual = planner.fastest_within(sys.maxsize)
    ample, weights = _bound(options.ample_arena), _bound(options.ample_weights)
    if options.shares_ram:
        weights = min(weights, ample - usual.arena_bytes)
    share_out_flash(usual, weights)
    changes, flash = usual.chooser.lavish_changes(usual.steps), usual.chooser.flash
    lavish = usual.changed(changes) if changes else usual
    if not flash.code_bytes and constant_bytes(lavish) + lavish.arena_bytes <= flash.cached_bytes:
        flash = usual.chooser.flash = NO_WAIT  # a data cache keeps all from run to run
    ample -= constant_bytes(lavish) * options.shares_ram
    limit = min(_bound(options.max_arena), max(ample, usual.arena_bytes))
    bank = _bound(options.bank_bytes) - sum(tensor.nbytes for tensor in usual.graph.inputs)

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


def _bound(limit_bytes: int | None) -> int:
    return sys.maxsize if limit_bytes is None else limit_bytes
