"""Splits one order of a graph's layers into single layers and chains, for a budget of RAM.

Each segment needs some bytes while it runs, and adds some cycles. The fastest split within a
budget is then a shortest path. The bytes are what is alive at once: only placing the tensors
shows whether the arena can really be that small.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from microtick.compiler.chains.bands import Band, cut
from microtick.compiler.chains.stage import Stage
from microtick.compiler.chains.timetable import Timetable
from microtick.compiler.graph import Graph, Node
from microtick.compiler.kernels.schedule import Candidate
from microtick.compiler.lives import Lives, is_view
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.planning.plan import Plan
from microtick.compiler.tensor import Tensor

# More rows to a band save little more time.
_BAND_ROWS = (4, 2, 1)
# Keeps the search in proportion to the model.
_LONGEST_CHAIN = 32
WHOLE_FEED_CYCLES = 1e12
"""Counts against a split that gathers a fed input whole, which is then the last resort."""


class Segment(NamedTuple):
    """Layers from `start` up to `stop`: a chain of bands of `rows`, or one layer's `kernel`."""

    cycles: float
    start: int
    stop: int
    rows: int = 0
    kernel: Candidate | None = None


class Split(NamedTuple):
    search: "Search"
    segments: tuple[Segment, ...]

    @property
    def added_cycles(self) -> float:
        return sum(segment.cycles for segment in self.segments)

    @property
    def peak_bytes(self) -> int:
        return max(map(self.search.needed_bytes, self.segments), default=0)


class Search:
    def __init__(self, graph: Graph, chooser: Chooser) -> None:
        self._graph, self._chooser, self._lives = graph, chooser, Lives(graph)
        self.needed_bytes = functools.cache(self._needed_bytes)
        # Of the chains measured so far, by their start and rows, and then their stop.
        self._workspaces: defaultdict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        self._first_of_form: dict[Hashable, Stage] = {}
        self._cut = functools.cache(self._make_bands)
        self._stage = functools.cache(self._default_stage)
        self._chain_step = functools.cache(self._make_chain_step)

    def fastest(self, budget_bytes: int) -> Split | None:
        count = len(self._lives.layers)
        # For each place between layers that can be reached: the cycles, and the last segment.
        reached: dict[int, tuple[float, Segment]] = {0: (0, Segment(0, 0, 0))}
        furthest = 0
        for stop in range(1, count + 1):
            if stop - furthest > _LONGEST_CHAIN:
                return None
            if self._lives.live_bytes[stop] > budget_bytes:
                continue
            segments = [*self._chains(stop)]
            if stop - 1 in reached:
                segments += self._singles(stop - 1)
            if (
                self._graph.feed
                and stop <= self._lives.last_layer[self._lives.layers[0].outputs[0]]
            ):
                segments = [
                    s._replace(cycles=s.cycles + WHOLE_FEED_CYCLES * (not s.start))
                    for s in segments
                ]
            paths = ((reached[s.start][0] + s.cycles, s) for s in segments if s.start in reached)
            # Bytes take long to work out, so only those that could win are asked.
            for path in sorted(paths, key=lambda path: path[0]):
                if self._fits(path[1], budget_bytes):
                    reached[stop], furthest = path, stop
                    break
        if count not in reached:
            return None
        chosen = []
        while count:
            chosen.append(reached[count][1])
            count = chosen[-1].start
        return Split(self, tuple(reversed(chosen)))

    def plan(self, split: Split) -> Plan:
        graph, lives = self._graph, self._lives
        chosen: dict[Node, Sequence[Candidate]] = {}
        unstored: set[Tensor] = set()
        for segment in split.segments:
            nodes = lives.layers[segment.start : segment.stop]
            step = segment.kernel or self._chain_step(segment)
            chosen |= {**dict.fromkeys(nodes, ()), nodes[-1]: [step]}
            unstored |= {node.outputs[0] for node in nodes} - {*step.node.outputs}
        views = (node for node in graph.nodes if is_view(node, graph))
        chosen |= {node: () for node in views if lives.owner(node.outputs[0]) in unstored}
        return Plan.of(graph, self._chooser, chosen)

    def _singles(self, index: int) -> Iterator[Segment]:
        node = self._lives.layers[index]
        least = self._chooser.default(node).cycles
        for each in self._chooser.candidates(node):
            if not each.is_lavish:
                yield Segment(each.cycles - least, index, index + 1, kernel=each)

    def _chains(self, stop: int) -> Iterator[Segment]:
        for rows in _BAND_ROWS:
            cycles = 0.0
            for start in reversed(range(max(stop - _LONGEST_CHAIN, 0), stop)):
                bands, added_cycles = self._cut(start, rows)
                if not bands:
                    break
                cycles += added_cycles
                if start + 1 < stop:
                    yield Segment(cycles, start, stop, rows)

    def _fits(self, segment: Segment, budget_bytes: int) -> bool:
        """A chain is taken to need the workspace of any within it, which rules most out unseen."""
        _, start, stop, rows, _ = segment
        room = budget_bytes - max(self._lives.live_bytes[start], self._lives.live_bytes[stop])
        within = (self._workspaces[first, rows] for first in range(start, stop))
        sizes = (size for each in within for end, size in each.items() if end <= stop)
        return max(sizes, default=0) <= room and self.needed_bytes(segment) <= budget_bytes

    def _make_bands(self, index: int, rows: int) -> tuple[tuple[Band, ...], float]:
        """With the cycles that they add. A layer that cannot be in a chain has none."""
        node = self._lives.layers[index]
        if any(tensor in self._graph.state for tensor in node.inputs + node.outputs):
            return (), 0
        bands = cut(node, rows, self._chooser.core, self._lives.owners)
        return bands, self._chooser.banding_cycles(node, bands)

    def _default_stage(self, index: int, rows: int) -> Stage:
        stages = self._chooser.stages(self._lives.layers[index], self._cut(index, rows)[0])
        return next(stage for stage in stages if not stage.is_lavish)

    def _parts(self, segment: Segment) -> tuple[list[Stage], list[Tensor]]:
        """A chain's stages, and its outputs from the last to the first."""
        stages = [self._stage(index, segment.rows) for index in range(segment.start, segment.stop)]
        written = (stage.node.outputs[0] for stage in reversed(stages))
        return stages, [t for t in written if self._lives.last_layer[t] >= segment.stop]

    def _make_chain_step(self, segment: Segment) -> Candidate:
        return self._chooser.chain(f"rows-{segment.rows}", *self._parts(segment))

    def _needed_bytes(self, segment: Segment) -> int:
        lives = self._lives
        nodes = lives.layers[segment.start : segment.stop]
        if single := segment.kernel:
            leads = {lives.owner(b.tensor): o.lead_bytes for b, o in single.kernel.overlaps.items()}
            return single.arena_bytes + self._tensor_bytes(segment, nodes[0].outputs, leads)
        stages, outputs = self._parts(segment)
        alike = [self._first_of_form.setdefault(stage.form, stage) for stage in stages]
        timetable = Timetable(stages, outputs, alike)
        self._workspaces[segment.start, segment.rows][segment.stop] = timetable.workspace_bytes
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
