"""What the caller may choose about a compilation."""

from dataclasses import dataclass
from typing import Any, Literal

from microtick.model import Target
from microtick.model.cores import NATIVE

FixedValues = tuple[tuple[str, tuple[float, ...]], ...]


@dataclass(frozen=True)
class SlowFlash:
    """How much longer constants take to read than the arena."""

    wait_cycles_per_byte: float
    cached_bytes: int
    code_bytes: int = 0
    """What each layer's code takes of that cache."""


NO_WAIT = SlowFlash(0, 0)


@dataclass(frozen=True)
class CompileOptions:
    target: Target = NATIVE
    name: str | None = None
    """The prefix of every C symbol and file. By default it comes from the file's name."""
    input_shapes: tuple[tuple[int, ...], ...] = ()
    """For a model that leaves dimensions open: one for each input that is no scalar or fixed."""
    kernels: tuple[tuple[str, str], ...] = ()
    """(layer signature, kernel) pairs that replace the default choice."""
    optimize: Literal["balanced", "ram", "speed"] = "balanced"
    keeps_dead_channels: bool = False
    max_arena: int | None = None
    """In bytes. If no plan is within it, the model gets the least arena, and the caller decides."""
    fixed_inputs: FixedValues = ()
    """(name, values) of the inputs that become constants."""
    ample_arena: int | None = None
    ample_weights: int | None = None
    """The bytes of arena and of constants up to which `speed` spends. None is no limit."""
    shares_ram: bool = False
    """Whether the constants count against `ample_arena` too."""
    bank_bytes: int | None = None
    """What the largest bank of RAM has for the arena and a copy of the inputs."""
    slow_flash: SlowFlash | None = None
    longest_paths_in: str | None = None
    """A clock's unit. Trees then take their slowest paths by it, whatever the input."""
    frontend: Any = None
    """The file or Relax module of a model whose outputs are this one's inputs."""
    stream: int | None = None
    """The new steps that each run takes, in place of a whole window."""
    stream_axis: int | None = None
    feeds_rows: bool = False
