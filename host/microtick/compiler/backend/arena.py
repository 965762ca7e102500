"""Places blocks of known lifetime in one arena, as tightly as a bounded search can.

A layer's output may trail its input through the same memory, so a chain of layers drifts
downwards. Blocks are therefore placed in the order of their birth, each as high as it will go,
with backtracking, and the arena's size is found by bisection.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from microtick.compiler.builder import Overlap, ceil_to

# Bounds the search, so that planning takes time in proportion to the model.
_ATTEMPTS_PER_BLOCK = 40


@dataclass(frozen=True, eq=False)
class Block:
    nbytes: int
    first_layer: int
    last_layer: int
    alignment: int = 4
    overread_bytes: int = 0
    """Must exist after the block, and may belong to another."""
    may_overlap: Mapping["Block", Overlap] = field(default_factory=dict)
    """Older blocks that this one may trail."""


@dataclass(frozen=True)
class Layout:
    offsets: Mapping[Block, int]
    nbytes: int


def plan(blocks: Sequence[Block]) -> Layout:
    """Blocks born in the same layer are placed in the order given."""
    ordered = sorted(blocks, key=lambda block: block.first_layer)
    neighbours = _older_neighbours(ordered)
    best = _largest_first(ordered, neighbours)
    too_small = max((block.nbytes for block in blocks), default=0) - 1
    while best.nbytes - too_small > 1:
        capacity = (best.nbytes + too_small) // 2
        if found := _search(ordered, neighbours, capacity):
            best = found
        else:
            too_small = capacity
    return best


def _older_neighbours(ordered: Sequence[Block]) -> dict[Block, list[Block]]:
    neighbours: dict[Block, list[Block]] = {}
    live: list[Block] = []
    for block in ordered:
        neighbours[block] = [other for other in live if other.last_layer >= block.first_layer]
        live = [*neighbours[block], block]
    return neighbours


def _largest_first(ordered: Sequence[Block], older: Mapping[Block, list[Block]]) -> Layout:
    """A layout without overlaps, which always exists and which the search must beat."""
    neighbours = {block: list(others) for block, others in older.items()}
    for block, others in older.items():
        for other in others:
            neighbours[other].append(block)
    offsets: dict[Block, int] = {}
    for block in sorted(ordered, key=lambda block: -block.nbytes):
        offset = 0
        for start, size in sorted(
            (offsets[b], b.nbytes) for b in neighbours[block] if b in offsets
        ):
            if offset + block.nbytes <= start:
                break
            offset = max(offset, ceil_to(start + size, block.alignment))
        offsets[block] = offset
    return _layout(offsets)


def _search(
    ordered: Sequence[Block], neighbours: Mapping[Block, list[Block]], capacity: int
) -> Layout | None:
    offsets: dict[Block, int] = {}
    choices: list[Iterator[int]] = []
    depth = 0
    for _ in range(_ATTEMPTS_PER_BLOCK * len(ordered)):
        block = ordered[depth]
        if depth == len(choices):
            placed = [(other, offsets[other]) for other in neighbours[block]]
            choices.append(iter(_places(block, placed, capacity)))
        offset = next(choices[depth], None)
        if offset is None:
            choices.pop()
            depth -= 1
            if depth < 0:
                return None
        else:
            offsets[block] = offset
            depth += 1
            if depth == len(ordered):
                return _layout(offsets)
    return None


def _places(block: Block, placed: Sequence[tuple[Block, int]], capacity: int) -> list[int]:
    """The two ends of every range of offsets that is open to `block`, highest first."""
    top = capacity - block.nbytes - block.overread_bytes
    closed = []
    for other, start in placed:
        overlap = block.may_overlap.get(other)
        lead = min(overlap.lead_bytes, block.nbytes) if overlap else block.nbytes
        closed.append((start - lead + 1, start + other.nbytes))
    places = set()
    low = 0
    for begin, end in [*sorted(closed), (top + 1, top + 1)]:
        high = min(begin - 1, top)
        for edge, direction in ((high, -1), (low, 1)):
            offset = _in_step(block, placed, edge, direction)
            if offset is not None and low <= offset <= high:
                places.add(offset)
        low = max(low, end)
    return sorted(places, reverse=True)


def _in_step(
    block: Block, placed: Sequence[tuple[Block, int]], offset: int, direction: int
) -> int | None:
    """The nearest offset in that direction that is aligned, and in step with what it overlaps."""
    offset += direction * (-direction * offset % block.alignment)
    stepped = [
        (start, other.nbytes, block.may_overlap[other].step_bytes)
        for other, start in placed
        if other in block.may_overlap
    ]
    for _ in range(math.lcm(*(step for _, _, step in stepped))):
        if all(
            (start - offset) % step == 0 or not start - block.nbytes < offset < start + nbytes
            for start, nbytes, step in stepped
        ):
            return offset
        offset += direction * block.alignment
    return None


def _layout(offsets: Mapping[Block, int]) -> Layout:
    ends = (offset + block.nbytes + block.overread_bytes for block, offset in offsets.items())
    return Layout(dict(offsets), max(ends, default=0))
