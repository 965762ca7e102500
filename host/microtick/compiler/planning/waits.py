"""What each layer waits for its weights, in flash or copying them to the arena as it starts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from microtick.compiler import cost
from microtick.compiler.builder import Buffer
from microtick.compiler.chains.chain import Chain
from microtick.compiler.chains.stage import Stage
from microtick.compiler.kernels.schedule import Candidate, content_of
from microtick.compiler.options import SlowFlash


class Wait(NamedTuple):
    layer: Candidate
    nbytes: int
    flash_cycles: float
    copy_cycles: float

    @property
    def saved_cycles(self) -> float:
        """By a copy, if that surely pays."""
        pays = self.flash_cycles >= cost.COPY_SAFETY * self.copy_cycles
        return pays * (self.flash_cycles - self.copy_cycles)


def layers_of(step: Candidate) -> Sequence[Candidate]:
    """Those whose weights have a place of their own: a chain's, and else the step itself."""
    return step.holds if isinstance(step.node.op, Chain) else [step]


def buffers_of(step: Candidate, layers: Iterable[Candidate]) -> list[Buffer]:
    """Those of the step's kernel that hold these layers' weights."""
    wanted = {content for layer in layers for content in layer.constants}
    constants = (each for each in step.kernel.buffers if wanted and each.role == "constant")
    return [each for each in constants if content_of(each.tensor) in wanted]


def waits_of(
    flash: SlowFlash, layers: Sequence[Candidate], sizes: Sequence[int] = ()
) -> list[Wait]:
    """For the layers of one step. With rough `sizes` of their weights, no kernel is built."""
    sizes = sizes or [layer.flash_bytes for layer in layers]
    together, waits = sum(sizes) + flash.code_bytes * len(layers), []
    for layer, nbytes in zip(layers, sizes, strict=True):
        reads = layer.reads or cost.reads_of_weights(layer.node, nbytes)
        bands = len(layer.bands) if isinstance(layer, Stage) else 1
        in_flash = cost.flash_cycles(flash, nbytes, reads, bands, together)
        waits.append(Wait(layer, nbytes, in_flash, cost.copy_cycles(flash, nbytes)))
    return waits


def by_worth(waits: Iterable[Wait]) -> list[Wait]:
    """Those that a copy pays for, from the most saved by each byte."""
    return sorted((w for w in waits if w.saved_cycles), key=lambda w: -w.saved_cycles / w.nbytes)
