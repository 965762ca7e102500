"""Where every layer gets its candidates: a whole one, a fused one, or one in a chain or a body."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

from microtick.compiler import cost
from microtick.compiler.builder import Kernel
from microtick.compiler.chains.bands import Band
from microtick.compiler.chains.chain import Chain, chain_node
from microtick.compiler.chains.fusion import Fused, offer
from microtick.compiler.chains.stage import Stage
from microtick.compiler.graph import Node
from microtick.compiler.kernels import lavish_schedules, schedules
from microtick.compiler.kernels.schedule import Candidate, Schedule
from microtick.compiler.lives import Lives
from microtick.compiler.operators.control import Control
from microtick.compiler.options import SlowFlash
from microtick.compiler.planning import bodies
from microtick.compiler.tensor import Tensor
from microtick.model import Target

Changes = Mapping[Candidate, Sequence[Candidate]]
"""What takes each one's place: another, or the two parts of a fused layer."""


class Chooser:
    """Lists are in the order of their cycles. Lavish kernels are offered only `for_speed`."""

    def __init__(
        self, core: Target, flash: SlowFlash | None = None, *, for_speed: bool = False
    ) -> None:
        self.core, self.flash, self._for_speed = core, flash or cost.USUAL_FLASH, for_speed
        self.granted: dict[Node, Candidate] = {}
        """Each layer's fastest lavish kernel that there is flash for."""
        self._whole: dict[Node, list[Candidate]] = {}
        self._banded: dict[tuple[Band, ...], list[Stage]] = {}

    def candidates(self, node: Node) -> list[Candidate]:
        if node not in self._whole:
            self._whole[node] = list(self._offered(node))
        return self._whole[node]

    def default(self, node: Node) -> Candidate:
        return next(each for each in self.candidates(node) if not each.is_lavish)

    def weight_bytes(self, layer: Candidate) -> int:
        """Roughly, so that few kernels are built."""
        like = layer.usual if isinstance(layer, Stage) else layer
        return (like if layer.is_lavish else self.default(layer.node)).flash_bytes

    def affords(self, layer: Candidate) -> bool:
        most = self.granted.get(layer.node) or self.default(layer.node)
        return not layer.is_lavish or self.weight_bytes(layer) <= most.flash_bytes

    def lavish_changes(self, steps: Sequence[Candidate]) -> Changes:
        """To the fastest kernels that it affords. A fused layer is parted for them."""
        changes = {}
        for old, _ in (each for step in steps for each in step.within()):
            rivals, rest = self.rivals(old), []
            if isinstance(op := old.node.op, Fused):
                rivals, rest = self.candidates(op.conv), [self.default(op.follower)]
            new = [next(filter(self.affords, rivals)), *rest]
            if new[0].is_lavish and sum(each.cycles for each in new) < old.cycles:
                changes[old] = new
        return changes

    def stages(self, node: Node, bands: tuple[Band, ...]) -> list[Stage]:
        """Those of the commonest band. The others follow it if they can, and share its weights."""

        def build(like: Candidate, band: Node) -> Kernel:
            alike = (each for each in self.candidates(band) if each.name == like.name)
            return next(alike, self.default(band)).kernel

        def stage(like: Candidate) -> Stage:
            scale = self.default(node).cycles / self.default(like.node).cycles
            cycles = like.cycles * (len(bands) if like.is_lavish else scale) + added
            reads = (like.reads or getattr(node.op, "is_depthwise", False)) * len(bands)
            given = like.name, cycles, partial(build, like), like.is_lavish, reads
            return Stage(node, *given, bands=bands, usual=like)

        if bands not in self._banded:
            [(usual, _)] = Counter(band.node for band in bands).most_common(1)
            added = self.banding_cycles(node, bands)
            self._banded[bands] = [*map(stage, self.candidates(usual))]
        return self._banded[bands]

    def banding_cycles(self, node: Node, bands: Sequence[Band]) -> float:
        reads = pairwise(band.spans[0] for band in bands)
        slid = sum(a.stop - b.start for a, b in reads if a.start < b.start < a.stop)
        return cost.banding_cycles(self.core, node, [band.node for band in bands], slid)

    def chain(self, name: str, stages: Sequence[Stage], outputs: Sequence[Tensor]) -> Candidate:
        node = chain_node(stages, outputs)
        self._whole[node] = [_holder(node, Schedule(name), stages)]
        return self.default(node)

    def rivals(self, chosen: Candidate) -> Sequence[Candidate]:
        """All that could run its layer where it stands, itself too."""
        if isinstance(chosen, Stage):
            return self.stages(chosen.node, chosen.bands)
        return self.candidates(chosen.node)

    def changed(self, chosen: Candidate, changes: Changes) -> Sequence[Candidate]:
        """With those made in it, however deep."""
        holds = tuple(new for held in chosen.holds for new in self.changed(held, changes))
        if holds == chosen.holds:
            return changes.get(chosen, [chosen])
        if isinstance(chosen.node.op, Chain):
            stages = [each for each in holds if isinstance(each, Stage)]
            return [self.chain(chosen.name, stages, chosen.node.outputs)]
        return [self._control(chosen.node, {each.node: each for each in holds})]

    def _offered(self, node: Node) -> Iterator[Candidate]:
        if isinstance(op := node.op, Control):
            layers = (layer for body in op.bodies for layer in Lives(body).layers)
            yield self._control(node, {layer: self.default(layer) for layer in layers})
            return
        usual = [*offer(self.core, op)] if isinstance(op, Fused) else schedules(node, self.core)
        first = cycles = (usual[0].cycles if usual else None) or cost.layer_cycles(self.core, node)
        for each in lavish_schedules(node, self.core) if self._for_speed else ():
            if each.cycles and each.cycles < first:
                yield Candidate(node, each.name, each.cycles, each.build, True, each.reads)
        share, after = 1.0, 0.0
        if isinstance(op, Fused):
            share, after = op.computed_share, self.default(op.follower).cycles
        for rank, each in enumerate(usual):
            if rank:
                cycles = max(cycles + 1, each.cycles or cycles + cost.LATER_KERNEL_SHARE * first)
            yield Candidate(node, each.name, cycles * share + after, each.build, False, each.reads)

    def _control(self, node: Node, held: Mapping[Node, Candidate]) -> Candidate:
        def kernel_of(layer: Node) -> Kernel:
            return (held.get(layer) or self.default(layer)).kernel

        assert isinstance(node.op, Control)
        schedule = Schedule("calls", partial(bodies.write, node.op, kernel_of))
        return _holder(node, schedule, [*held.values()])


def _holder(node: Node, schedule: Schedule, holds: Sequence[Candidate]) -> Candidate:
    cycles = sum(each.cycles for each in holds) * (getattr(node.op, "turns", None) or 1)
    return Candidate(node, schedule.name, cycles, schedule.build, holds=tuple(holds))
