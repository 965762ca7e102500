"""Buffers without fixed places, so that a chain's workspace is only what is in use at once.

They keep their order. Before each turn as many bytes as can stay do, and the rest go as low as
they can.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from microtick.model import Array


class Slide(NamedTuple):
    """Within the workspace, and in whole words."""

    target: int
    source: int
    nbytes: int


Layout = tuple[list[int], list[Slide]]
"""For one turn: where each buffer starts, and the slides that come before."""


def compacted(bases: Array, heights: Array, ceilings: Sequence[int]) -> list[Layout]:
    """By turn and buffer, `heights` are the bytes in use, from the tensor's byte in `bases` on.

    Of three orders it takes the one that moves least: the last layer's first, the first layer's
    in the middle, and by size.
    """
    back = np.arange(heights.shape[1])[::-1]
    orders = back, np.r_[back[::2], back[1::2][::-1]], np.argsort(-heights.sum(0), kind="stable")
    tried = ([*_in_order(bases, heights, ceilings, order)] for order in orders)
    return min(tried, key=lambda turns: sum(s.nbytes for _, slides in turns for s in slides))


def _in_order(
    bases: Array, heights: Array, ceilings: Sequence[int], order: Array
) -> Iterator[Layout]:
    origins = ends = np.zeros(len(order), int)
    for base, height, ceiling in zip(bases[:, order], heights[:, order], ceilings, strict=True):
        held, old, below = np.clip(ends - base, 0, height), origins + base, height.cumsum() - height
        # Two buffers are apart if the upper has no fewer free bytes below it than the lower.
        free, staying = old - below, [(0, 0, list[int]())]
        can_stay = (held > 0) & (free >= 0) & (free <= ceiling - height.sum())
        for n in np.flatnonzero(can_stay).tolist():
            nbytes, _, lower = max(each for each in staying if each[1] <= free[n])
            staying.append((nbytes + held[n], free[n], [*lower, n]))
        new = below + np.maximum.accumulate(free * np.isin(range(len(order)), max(staying)[2]))
        slides = [Slide(*each) for each in np.stack([new, old, held], 1).tolist() if each[2]]
        falling = [each for each in slides if each.target < each.source]
        rising = [each for each in reversed(slides) if each.target > each.source]
        yield new[np.argsort(order)].tolist(), falling + rising
        origins, ends = new - base, base + height
