"""List scheduling of a straight run: each cycle takes the most urgent of what can issue.

Vectors have too few registers for that to go well, and their order is searched for.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from microtick.compiler.kernels.ordering.instruction import FLAGS, Instruction
from microtick.compiler.kernels.ordering.pipelines import MULTIPLIER, TRANSFERS, Description

Edges = dict[Instruction, dict[Instruction, int]]
"""For each instruction: those that must come before it, and by how many cycles."""
_BEAM_WIDTH = 6


def scheduled(run: Sequence[Instruction], pipeline: Description) -> list[Instruction]:
    before = _dependencies(run, pipeline)
    after: Edges = {each: {} for each in run}
    for each, earlier in before.items():
        for other, cycles in earlier.items():
            after[other][each] = cycles
    urgency: dict[Instruction, float] = {}
    for each in reversed(run):
        paths = (urgency[later] + cycles for later, cycles in after[each].items())
        urgency[each] = max(paths, default=0)
    if any(pipeline.issues[each.kind].keeps for each in run):
        return _searched(pipeline, before, after, urgency)

    waiting = {each: len(before[each]) for each in run}
    earliest = dict.fromkeys(run, 0)
    free, order, cycle = [each for each in run if not before[each]], [], 0

    def choices() -> Iterator[tuple[Instruction, ...]]:
        ready = [each for each in free if earliest[each] <= cycle]
        for first in ready:
            yield (first,)
            if pipeline.has_two_slots:
                freed = (
                    later
                    for later, cycles in after[first].items()
                    if not cycles and waiting[later] == 1 and earliest[later] <= cycle
                )
                others = (each for each in (*ready, *freed) if each is not first)
                yield from ((first, second) for second in others if pipeline.pairs(first, second))

    def merit(choice: tuple[Instruction, ...]) -> tuple[bool, int, float]:
        multiplies = any(MULTIPLIER in pipeline.issues[each.kind].units for each in choice)
        return multiplies, len(choice), sum(urgency[each] for each in choice)

    while free:
        choice = max(choices(), key=merit, default=())
        for each in choice:
            free.remove(each)
            order.append(each)
            for later, cycles in after[each].items():
                earliest[later] = max(earliest[later], cycle + cycles)
                waiting[later] -= 1
                if not waiting[later]:
                    free.append(later)
        cycle += 1
    return order


class _Beginning(NamedTuple):
    cost: float
    """Its cycles, less the worth of what it has done."""
    cycles: int
    kept: str
    issued: dict[Instruction, int]
    free: dict[Instruction, int]
    """What may come next, and from which cycle."""


def _searched(
    pipeline: Description, before: Edges, after: Edges, urgency: dict[Instruction, float]
) -> list[Instruction]:
    """A beam search. Scalar instructions have least worth, since they can fill any gap later."""
    beam = [_Beginning(0, 0, "", {}, {each: 0 for each in before if not before[each]})]
    for _ in before:
        steps: dict[object, tuple[float, int, _Beginning, Instruction]] = {}
        for start in beam:
            for each, earliest in start.free.items():
                issue = pipeline.issues[each.kind]
                cycles = max(earliest, start.cycles + (start.kept in issue.units)) + 1
                worth = (bool(issue.keeps) + (issue.keeps == MULTIPLIER)) / 4 + urgency[each] / 1024
                step = start.cost + cycles - start.cycles - worth, cycles, start, each
                steps.setdefault((frozenset(start.free), each, cycles), step)
        beam = []
        for cost, cycles, start, each in sorted(steps.values(), key=itemgetter(0))[:_BEAM_WIDTH]:
            issued, free = start.issued | {each: cycles - 1}, start.free.copy()
            del free[each]
            for later in (later for later in after[each] if before[later].keys() <= issued.keys()):
                free[later] = max(issued[other] + wait for other, wait in before[later].items())
            beam.append(_Beginning(cost, cycles, pipeline.issues[each.kind].keeps, issued, free))
    # The next run most likely starts with a load.
    return list(min(beam, key=lambda end: end.cycles + (end.kept == TRANSFERS)).issued)


def _dependencies(run: Sequence[Instruction], pipeline: Description) -> Edges:
    before: Edges = {each: {} for each in run}
    writers: dict[str, list[Instruction]] = defaultdict(list)
    readers: dict[str, list[Instruction]] = defaultdict(list)
    accesses: list[Instruction] = []
    needed = _setting_needed_flags(run)
    for each in run:
        edges = before[each]
        for register in each.writes:
            # Flags that nothing reads may be set in any order.
            is_idle = register == FLAGS and each not in needed
            edges |= dict.fromkeys(readers[register] + writers[register] * (not is_idle), 0)
        if each.base and each.kind != "preload":
            edges |= {other: 0 for other in accesses if _must_follow(each, other)}
            accesses.append(each)
        for register in each.reads:
            for writer in writers[register][-1:]:
                cycles = pipeline.latency(writer, each, register)
                edges[writer] = max(edges.get(writer, 0), cycles)
            readers[register].append(each)
        for register in each.writes:
            if register != FLAGS or each in needed:
                writers[register], readers[register] = [], []
            writers[register].append(each)
    return before


def _setting_needed_flags(run: Sequence[Instruction]) -> set[Instruction]:
    """A branch may follow the run, so the last one counts."""
    needed, is_read = set(), True
    for each in reversed(run):
        if FLAGS in each.writes and is_read:
            needed.add(each)
        is_read = FLAGS in each.reads or (is_read and FLAGS not in each.writes)
    return needed


def _must_follow(access: Instruction, earlier: Instruction) -> bool:
    """An output may lie over an input, so a store never passes a load."""
    if "vector store" in (access.kind, earlier.kind):
        return True
    if access.base == "sp" or earlier.base == "sp":
        same_slot = access.lines[0].partition("[")[2] == earlier.lines[0].partition("[")[2]
        return same_slot and "store" in (access.kind, earlier.kind)
    return access.kind == "store" or (earlier.kind == "store" and access.base == earlier.base)
