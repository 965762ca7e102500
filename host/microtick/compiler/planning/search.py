"""Splits one order of a graph's layers into single layers and chains, for a budget of RAM.

Each segment needs some bytes while it runs, and some cycles. The fastest split within a
budget is then a shortest path. The bytes are what is alive at once: only placing the tensors
shows whether the arena can really be that small.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from microtick.compiler.backend.storage import ARENA_ALIGNMENT
from microtick.compiler.builder import ceil_to
from microtick.compiler.chains.bands import Band, cut
from microtick.compiler.chains.stage import Stage
from microtick.compiler.chains.timetable import Timetable
from microtick.compiler.graph import Graph, Node
from microtick.compiler.kernels.schedule import Candidate
from microtick.compiler.lives import Lives, is_view
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.planning.fusion import possible_fusions
from microtick.compiler.planning.plan import Plan
from microtick.compiler.planning.waits import Wait, by_worth, waits_of
from microtick.compiler.tensor import Tensor

# More rows to a band save little more time.
_BAND_ROWS = (4, 2, 1)
# Keeps the search in proportion to the model.
_LONGEST_CHAIN = 32
WHOLE_FEED_CYCLES = 1e12
"""Counts against a split that gathers a fed input whole, which is then the last resort."""


class Segment(NamedTuple):
    """Layers from `start` up to `stop`: a chain of bands of `rows`, or one step's `kernel`."""

    cycles: float
    """The fewest that it can take."""
    start: int
    stop: int
    rows: int = 0
    kernel: Candidate | None = None
    scratch_bytes: int = 0
    """A chain's layers take lavish kernels that need no more."""


class Split(NamedTuple):
    search: "Search"
    segments: tuple[Segment, ...]
    cycles: float = 0
    peak_bytes: int = 0
    copied: frozenset[Node] | None = None


class _Way(NamedTuple):
    """To run a segment, with the weights of some layers copied."""

    cycles: float
    nbytes: int
    copied: tuple[Node, ...]


class Search:
    def __init__(self, graph: Graph, chooser: Chooser) -> None:
        self._graph, self._chooser, self._lives = graph, chooser, Lives(graph)
        self._needed = functools.cache(self._needed_bytes)
        # Of the chains measured so far, by their start, rows and scratch, and then their stop.
        self._workspaces: defaultdict[tuple[int, ...], dict[int, int]] = defaultdict(dict)
        self._floors: dict[Segment, int] = {}
        self._first_of_form: dict[Hashable, Stage] = {}
        self._cut = functools.cache(self._make_bands)
        self._stage = functools.cache(self._fastest_stage)
        self._ways = functools.cache(self._make_ways)
        self._alone = functools.cache(self._cycles_alone)
        self._ending = functools.cache(self._segments)
        self._chain_step = functools.cache(self._make_chain_step)

    def fastest(self, budget_bytes: int, spends: bool = False) -> Split | None:
        """If it `spends`, bytes also go to lavish kernels and to copies of the weights."""
        count, furthest = len(self._lives.layers), 0
        # For each place between layers that can be reached: the cycles, and how it ends.
        cycles, last = {0: 0.0}, dict[int, tuple[Segment, int, tuple[Node, ...]]]()
        for stop in range(1, count + 1):
            if stop - furthest > _LONGEST_CHAIN:
                return None
            if self._lives.live_bytes[stop] > budget_bytes:
                continue
            segments = (s for s in self._ending(stop, spends) if s.start in cycles)
            for segment in sorted(segments, key=lambda s: cycles[s.start] + s.cycles):
                most = cycles.get(stop, math.inf) - cycles[segment.start]
                if segment.cycles >= most:
                    break
                if way := self._way_within(segment, budget_bytes, most, spends):
                    cycles[stop], furthest = cycles[segment.start] + way.cycles, stop
                    last[stop] = segment, self._needed(segment) + way.nbytes, way.copied
        if count not in last:
            return None
        path = [last[count]]
        while start := path[-1][0].start:
            path.append(last[start])
        chosen, sizes, nodes = zip(*reversed(path), strict=True)
        copied = frozenset(chain(*nodes)) if spends else None
        return Split(self, chosen, cycles[count], max(sizes), copied)

    def steps(self, split: Split) -> list[Candidate]:
        return [segment.kernel or self._chain_step(segment) for segment in split.segments]

    def plan(self, split: Split) -> Plan:
        graph, lives = self._graph, self._lives
        chosen: dict[Node, Sequence[Candidate]] = {}
        unstored: set[Tensor] = set()
        for segment, step in zip(split.segments, self.steps(split), strict=True):
            nodes = lives.layers[segment.start : segment.stop]
            chosen |= {**dict.fromkeys(nodes, ()), nodes[-1]: [step]}
            unstored |= {node.outputs[0] for node in nodes} - {*step.node.outputs}
        views = (node for node in graph.nodes if is_view(node, graph))
        chosen |= {node: () for node in views if lives.owner(node.outputs[0]) in unstored}
        return Plan.of(graph, self._chooser, chosen, split.copied)

    def _segments(self, stop: int, spends: bool) -> list[Segment]:
        """Those that end there."""
        chooser, node = self._chooser, self._lives.layers[stop - 1]
        usual, fused = chooser.default(node), self._fusions.get(node) if spends else None
        offered = (each for each in chooser.candidates(node) if spends or not each.is_lavish)
        singles = [*filter(chooser.affords, offered)]
        if spends and usual.holds:
            singles += chooser.changed(usual, chooser.lavish_changes([usual]))
        found = [each for rows in _BAND_ROWS for each in self._chains(stop, rows, spends)]
        found += (Segment(self._alone(c, spends), stop - 1, stop, 0, c) for c in singles)
        if fused:
            found.append(Segment(self._alone(fused, spends), stop - 2, stop, 0, fused))
        if self._graph.feed and stop <= self._lives.last_layer[self._lives.layers[0].outputs[0]]:
            return [s._replace(cycles=s.cycles + WHOLE_FEED_CYCLES * (not s.start)) for s in found]
        return found

    @functools.cached_property
    def _fusions(self) -> dict[Node, Candidate]:
        fusions = possible_fusions(self._graph, self._chooser)
        return {op.follower: self._chooser.default(node) for node, op in fusions}

    def _chains(self, stop: int, rows: int, spends: bool) -> Iterator[Segment]:
        """On the usual kernels, and for each size of scratch on the fastest that need no more."""
        starts = reversed(range(max(stop - _LONGEST_CHAIN, 0), stop))
        stages = {i: self._stages(i, rows) for i in takewhile(lambda i: self._cut(i, rows), starts)}
        lavish = (s for own in stages.values() for s in own if spends and s.is_lavish)
        for size in sorted({0, *(stage.usual.arena_bytes for stage in lavish)}):
            cycles, is_new = 0.0, not size
            for start in stages:
                stage = self._stage(start, rows, size)
                cycles += self._alone(stage, spends)
                is_new |= stage.is_lavish and stage.usual.arena_bytes == size
                if is_new and start + 1 < stop:
                    yield Segment(cycles, start, stop, rows, None, size)

    def _way_within(
        self, segment: Segment, budget_bytes: int, cycles: float, spends: bool
    ) -> _Way | None:
        """The fastest, if under `cycles`. Bytes take long to work out, so bounds go first."""
        way = None
        for needed in (lambda s: self._floors.get(s, 0), self._floor, self._needed):
            if (room := budget_bytes - needed(segment)) < 0:
                return None
            way = next(way for way in self._ways(segment, spends) if way.nbytes <= room)
            if way.cycles >= cycles:
                return None
        return way

    def _floor(self, segment: Segment) -> int:
        """A chain is taken to need the workspace of any within it, which rules most out unseen."""
        _, start, stop, rows, _, scratch = segment
        within = (self._workspaces[first, rows, scratch] for first in range(start, stop))
        sizes = (size for each in within for end, size in each.items() if end <= stop)
        live = max(self._lives.live_bytes[start], self._lives.live_bytes[stop])
        self._floors[segment] = live + max(sizes, default=0)
        return self._floors[segment]

    def _make_ways(self, segment: Segment, spends: bool) -> list[_Way]:
        """From all copies that pay down to none. Those that save least by each byte go first."""
        layers = [segment.kernel] if segment.kernel else self._parts(segment)[0]
        waits = self._waits(layers)
        lost = (w.layer.cycles + w.flash_cycles - self._alone(w.layer, spends) for w in waits)
        ways = [_Way(segment.cycles + sum(lost), 0, ())]
        for wait in by_worth(waits) if spends else ():
            cycles, nbytes, copied = ways[-1]
            nbytes += ceil_to(wait.nbytes, ARENA_ALIGNMENT)
            ways.append(_Way(cycles - wait.saved_cycles, nbytes, (*copied, wait.layer.node)))
        return ways[::-1]

    def _waits(self, layers: Sequence[Candidate]) -> list[Wait]:
        return waits_of(self._chooser.flash, layers, [*map(self._chooser.weight_bytes, layers)])

    def _cycles_alone(self, layer: Candidate, copies: bool) -> float:
        """With the cache to itself."""
        (wait,) = self._waits([layer])
        return layer.cycles + min(wait.flash_cycles, wait.copy_cycles if copies else math.inf)

    def _make_bands(self, index: int, rows: int) -> tuple[Band, ...]:
        """A layer that cannot be in a chain has none."""
        node = self._lives.layers[index]
        if any(tensor in self._graph.state for tensor in node.inputs + node.outputs):
            return ()
        return cut(node, rows, self._chooser.core, self._lives.owners)

    def _stages(self, index: int, rows: int) -> list[Stage]:
        return self._chooser.stages(self._lives.layers[index], self._cut(index, rows))

    def _fastest_stage(self, index: int, rows: int, scratch_bytes: int) -> Stage:
        stages = self._stages(index, rows)
        lavish = (s for s in stages if scratch_bytes and s.is_lavish and self._chooser.affords(s))
        fitting = (s for s in lavish if s.usual.arena_bytes <= scratch_bytes)
        usual = next(stage for stage in stages if not stage.is_lavish)
        return min([usual, *fitting], key=lambda stage: self._alone(stage, False))

    def _parts(self, segment: Segment) -> tuple[list[Stage], list[Tensor]]:
        """A chain's stages, and its outputs from the last to the first."""
        _, start, stop, rows, _, scratch_bytes = segment
        stages = [self._stage(index, rows, scratch_bytes) for index in range(start, stop)]
        written = (stage.node.outputs[0] for stage in reversed(stages))
        return stages, [t for t in written if self._lives.last_layer[t] >= stop]

    def _make_chain_step(self, segment: Segment) -> Candidate:
        return self._chooser.chain(f"rows-{segment.rows}", *self._parts(segment))

    def _needed_bytes(self, segment: Segment) -> int:
        lives = self._lives
        nodes = lives.layers[segment.start : segment.stop]
        if single := segment.kernel:
            leads = {lives.owner(b.tensor): o.lead_bytes for b, o in single.kernel.overlaps.items()}
            return single.arena_bytes + self._tensor_bytes(segment, single.node.outputs, leads)
        stages, outputs = self._parts(segment)
        alike = [self._first_of_form.setdefault(stage.form, stage) for stage in stages]
        timetable = Timetable(stages, outputs, alike)
        measured = self._workspaces[segment.start, segment.rows, segment.scratch_bytes]
        measured[segment.stop] = timetable.workspace_bytes
        inputs = {t for node in nodes for t in lives.reads(node)} - {n.outputs[0] for n in nodes}
        leads = {source: timetable.lead(outputs[0], source) for source in inputs}
        return timetable.workspace_bytes + self._tensor_bytes(segment, outputs, leads)

    def _tensor_bytes(
        self, segment: Segment, outputs: Sequence[Tensor], leads: Mapping[Tensor, int]
    ) -> int:
        """All whole tensors. Inputs that end here lie side by side under the first output."""
        lives = self._lives
        born = sum(tensor.nbytes for tensor in outputs if tensor not in self._graph.state)
        room = 0 if outputs[0] in self._graph.state else outputs[0].nbytes
        shared = end = 0
        for source in sorted(leads, key=leads.__getitem__):
            if lives.last_layer.get(source, segment.stop) < segment.stop:
                start = max(end, leads[source])
                end = start + source.nbytes
                shared += max(min(end, room) - start, 0)
        return lives.live_bytes[segment.start] + born - shared
