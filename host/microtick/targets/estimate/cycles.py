"""What an estimate says."""

from collections.abc import Sequence
from dataclasses import dataclass

from microtick.targets.estimate.chip import Chip
from microtick.targets.profile.stacks import Stacks

# The builds that the model was validated on spend no more than this waiting for instructions.
_VALIDATED_FETCH_SHARE = 0.05


@dataclass(frozen=True)
class Cycles:
    """The cost of a stretch of code, by where the cycles go."""

    instructions: int
    execution: int
    """What the core would take from memory without wait states."""
    fetch_stalls: int
    data_stalls: int
    """Waiting for constants in flash, and for RAM behind a cache."""

    @property
    def total(self) -> int:
        return self.execution + self.fetch_stalls + self.data_stalls


@dataclass(frozen=True)
class InferenceCost:
    """One inference on a board, as modelled. None of it was measured on silicon."""

    chip: Chip
    cycles: Cycles
    outputs: tuple[bytes, ...]
    """What the costed code computed, so that it can be verified."""
    layers: tuple[Cycles, ...] = ()
    """One for each of the model's layers, from a second run, if they were asked for."""
    layer_outputs: tuple[bytes, ...] = ()
    stacks: Stacks | None = None
    earlier_outputs: tuple[tuple[bytes, ...], ...] = ()
    """Of a stream's hops before the last."""
    watched: Sequence[Sequence[bytes]] = ()
    """For each run: the outputs of the layers that were asked for, and then the model's."""
    linked_bytes: tuple[int, int] | None = None
    """The flash and the static RAM of the model, linked by itself."""

    @property
    def milliseconds(self) -> float:
        return self.cycles.total * 1000 / self.chip.hz

    @property
    def notes(self) -> tuple[str, ...]:
        if self.chip.memory_is_assumed:
            return (
                f"the board file of {self.chip.name} has no [memory_system], so its estimate is a "
                f"range: from {self.cycles.execution:,} cycles with no wait states, to "
                f"{self.cycles.total:,} with a slow on-chip flash",
            )
        share = self.cycles.fetch_stalls / self.cycles.total
        if share <= _VALIDATED_FETCH_SHARE:
            return ()
        return (
            f"{share:.0%} of the estimate is code waiting for flash; "
            f"in networks, no more than {_VALIDATED_FETCH_SHARE:.0%} was checked against silicon",
        )
