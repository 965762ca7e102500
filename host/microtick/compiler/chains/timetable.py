"""When each band of a chain runs, and where the rows between its layers are kept.

A band runs only when a later one needs its rows. Kernels want their rows side by side, so a
tensor's buffer is no ring: rows that are still needed slide down before new ones are added. That
leaves the top of each buffer free for much of the time, and short-lived rows and scratch go there.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from microtick.compiler.builder import ceil_to
from microtick.compiler.chains.bands import Band
from microtick.compiler.chains.compaction import Layout, Slide, compacted
from microtick.compiler.chains.feed import Feed
from microtick.compiler.chains.stage import WORD_BYTES, Stage
from microtick.compiler.tensor import Tensor
from microtick.model import Array


class Turn(NamedTuple):
    stage: Stage
    band: Band


class _Use(NamedTuple):
    turn: int
    start: int
    stop: int
    is_write: bool


@dataclass(frozen=True)
class _Buffer:
    heights: Array
    """For each turn, the bytes in use, which are the lowest ones."""
    bases: Array
    """For each turn, which of the tensor's bytes is the buffer's first."""
    slides: Mapping[int, tuple[int, int]]
    """After those turns: how far, and how many bytes."""


class Timetable:
    def __init__(
        self, stages: Sequence[Stage], outputs: Sequence[Tensor], alike: Sequence[Stage] = ()
    ) -> None:
        """`outputs` are kept whole. So is whatever the stages read and do not write.

        For a mere estimate, stages that are `alike` say what each needs, so that it is not built.
        """
        self.feeder = stages[0] if isinstance(stages[0].node.op, Feed) else None
        self.turns = _take_turns(stages, outputs)
        if feeder := self.feeder:  # rows that nothing reads still arrive
            taken = sum(turn.stage is feeder for turn in self.turns)
            self.turns += (Turn(feeder, band) for band in feeder.bands[taken:])
        self.alignment = max(stage.alignment for stage in alike or stages)
        self._uses: defaultdict[Tensor, list[_Use]] = defaultdict(list)
        needs = {s: like.scratch[1] for s, like in zip(stages, alike or stages, strict=True)}
        scratch = {stage: np.zeros(len(self.turns), int) for stage in stages if needs[stage]}
        for index, (stage, band) in enumerate(self.turns):
            for span in band.spans:
                use = _Use(index, span.start, span.stop, span is band.spans[-1])
                self._uses[span.tensor].append(use)
            if stage in scratch:
                scratch[stage][index] = needs[stage]
        self._buffers = {
            tensor: _sliding_buffer(uses, len(self.turns))
            for tensor, uses in self._uses.items()
            if uses[0].is_write and tensor not in outputs
        }
        heights: dict[Tensor | Stage, Array] = {t: b.heights for t, b in self._buffers.items()}
        heights.update(scratch.items())
        self.is_compact = bool(feeder and self._buffers and self.alignment == WORD_BYTES)
        """Where the input is not whole, the workspace is most of the arena, and worth more time."""
        if self.is_compact:
            self.workspace_bytes = int(np.sum([*heights.values()], axis=0).max())
            self._offsets: dict[Tensor | Stage, int] = {
                stage: self.workspace_bytes - needs[stage] for stage in stages
            }
        else:
            offsets, self.workspace_bytes = _stack(list(heights.values()), self.alignment)
            self._offsets = dict(zip(heights, offsets, strict=True))

    @cached_property
    def _compacted(self) -> list[Layout]:
        """Scratch lies above the buffers."""
        bases, heights = np.transpose(
            [(b.bases, b.heights) for b in self._buffers.values()], (1, 2, 0)
        )
        return compacted(bases, heights, [self._offsets[turn.stage] for turn in self.turns])

    def is_buffered(self, tensor: Tensor) -> bool:
        return tensor in self._buffers

    def offsets(self, turn: int) -> list[int]:
        """Of each span: in the workspace if its tensor is buffered, and else in that tensor."""
        starts = self._offsets
        if self.is_compact:
            starts = dict(zip(self._buffers, self._compacted[turn][0], strict=True))
        return [
            span.start + starts[span.tensor] - int(self._buffers[span.tensor].bases[turn])
            if self.is_buffered(span.tensor)
            else span.start
            for span in self.turns[turn].band.spans
        ]

    def scratch_offset(self, stage: Stage) -> int:
        return self._offsets[stage]

    def slides_after(self, turn: int) -> list[Slide]:
        if self.is_compact:
            return self._compacted[turn + 1][1] if self.turns[turn + 1 :] else []
        tensors = dict.fromkeys(span.tensor for span in self.turns[turn].band.spans)
        return [
            Slide(self._offsets[tensor], self._offsets[tensor] + slide[0], slide[1])
            for tensor in tensors
            if self.is_buffered(tensor) and (slide := self._buffers[tensor].slides.get(turn))
        ]

    def lead(self, output: Tensor, source: Tensor) -> int:
        """How far below an input an output must start, to overwrite only what has been read."""
        if self.feeder:  # a frame may start again, on the same other inputs
            return output.nbytes
        reads, writes = self._uses[source], self._uses[output]
        needed = np.full(len(self.turns), np.inf)
        np.minimum.at(needed, [use.turn for use in reads], [use.start for use in reads])
        needed = np.minimum.accumulate(needed[::-1])[::-1]
        return int(max(0, *(use.stop - needed[use.turn] for use in writes)))


def _take_turns(stages: Sequence[Stage], outputs: Sequence[Tensor]) -> list[Turn]:
    writers = {stage.node.outputs[0]: stage for stage in stages}
    done = dict.fromkeys(stages, 0)
    written = dict.fromkeys(writers, 0)
    turns = []

    def advance(stage: Stage) -> None:
        band = stage.bands[done[stage]]
        for span in band.spans[:-1]:
            while written.get(span.tensor, span.stop) < span.stop:
                advance(writers[span.tensor])
        turns.append(Turn(stage, band))
        done[stage] += 1
        written[band.spans[-1].tensor] = band.spans[-1].stop

    last = [writers[tensor] for tensor in outputs]
    while unfinished := [stage for stage in last if done[stage] < len(stage.bands)]:
        advance(min(unfinished, key=lambda stage: done[stage] / len(stage.bands)))
    return turns


def _sliding_buffer(uses: Sequence[_Use], turns: int) -> _Buffer:
    """Rows slide once for each write at most, and as soon as the reads before it allow."""
    needed = [*accumulate((use.start for use in reversed(uses)), min)][::-1]
    (heights, bases), slides = np.zeros((2, turns), int), {}
    base = end = 0
    previous = uses[0].turn
    for use, first in zip(uses, needed, strict=True):
        # Whole words, so that every value stays aligned as it is in the whole tensor.
        if use.is_write and (distance := (first - base) // WORD_BYTES * WORD_BYTES):
            base += distance
            if end > base:
                slides[previous] = distance, end - base
        heights[previous + 1 : use.turn], bases[previous + 1 : use.turn] = end - base, base
        end = max(end, ceil_to(use.stop, WORD_BYTES))
        heights[use.turn], bases[use.turn] = end - base, base
        previous = use.turn
    return _Buffer(heights, bases, slides)


def _stack(heights: Sequence[Array], alignment: int) -> tuple[list[int], int]:
    """An offset for each buffer, and the bytes of all. Each goes as low as larger ones allow."""
    if not heights:
        return [], 0
    table = -(-np.array(heights) // alignment) * alignment
    # reach[a][b]: how much of b is in use at most while any of a is.
    reach = [table[:, row > 0].max(axis=1, initial=0).tolist() for row in table]
    offsets: dict[int, int] = {}
    for new in np.argsort(-table.sum(axis=1), kind="stable").tolist():
        closed = [(at - reach[old][new], at + reach[new][old]) for old, at in offsets.items()]
        offset = 0
        for low, high in sorted(closed):
            if low < offset < high:
                offset = high
        offsets[new] = offset
    nbytes = max(offset + reach[index][index] for index, offset in offsets.items())
    return [offsets[index] for index in range(len(table))], nbytes
