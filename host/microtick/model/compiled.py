"""A compiled model as plain data, which can be cached and read without tvm."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from microtick.model.code import UserCode
from microtick.model.feed import RowFeed
from microtick.model.recorded import Recorded
from microtick.model.stream import Stream
from microtick.model.target import Isa

Array = NDArray[Any]

VM = "TVM's VM"
"""The reference that runs the compiler's own definitions of the operators, as results name it."""

FRONTEND = "frontend: "
"""Begins the name of each of a front end's layers."""

DTYPE_BYTES = {
    "bool": 1,
    "int8": 1,
    "uint8": 1,
    "int16": 2,
    "uint16": 2,
    "int32": 4,
    "uint32": 4,
    "int64": 8,
    "uint64": 8,
    "float32": 4,
    "float64": 8,
}


@dataclass(frozen=True)
class Quantization:
    """real value = scale * (stored value - zero_point)"""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class TensorInfo:
    """A tensor in the arena, in row-major order."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    offset: int
    quantization: Quantization | None = None
    index_count: int | None = None
    """For an input whose real values are indices: how many entries they choose among."""
    usual_ranges: tuple[tuple[float, float], ...] = ()
    """For an input of features: between which ends the model expects each, where it says."""
    takes_nan: bool = False
    """For an input: whether the model has a rule for missing values."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * DTYPE_BYTES[self.dtype]

    @property
    def is_quantizable(self) -> bool:
        """Whether it is quantised to a type whose every value a float holds."""
        return bool(self.quantization) and self.dtype in ("int8", "uint8", "int16", "uint16")


@dataclass(frozen=True)
class FixedInput:
    """An input of the model's file that was compiled as a constant."""

    position: int
    shape: tuple[int, ...]
    dtype: str
    numbers: tuple[int | float, ...]
    """One for each value, or one for all."""

    def values(self) -> Array:
        return np.resize(np.array(self.numbers, self.dtype), self.shape)


@dataclass(frozen=True)
class Frontend:
    """Where two files were joined. These tensors are as the files have them, with no offsets."""

    name: str
    sha256: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    fed: tuple[TensorInfo, ...]
    """The inputs of the model behind, of which the first take those outputs."""


@dataclass(frozen=True)
class Layer:
    """One step of an inference: `<name>_run_layer(arena, i)` runs `layers[i]`."""

    name: str
    op: str
    macs: int
    """As the model defines the layer, whatever the compiler could leave out."""
    input_shapes: tuple[tuple[int, ...], ...]
    output: TensorInfo
    """The first output. It is intact until the next layer runs."""
    source_tensor: int | str | None = None
    """The tensor of the model file that `output` equals: its TFLite index or ONNX name."""
    kept_channels: tuple[int, ...] | None = None
    """Where channels were removed: those of the source tensor's last axis that `output` holds."""
    signature: str = ""
    """Equal for layers whose kernels perform alike. Tuning logs are keyed by it."""
    kernel: str = ""
    candidates: tuple[str, ...] = ()
    """The kernels worth trying for this layer, the likeliest first."""
    is_spectrum: bool = False
    """Whether it has a Fourier transform in float."""
    holds: tuple["Layer", ...] = ()
    """Those of a chain, fusion, loop or branch. An output that only they know is at -1."""
    weight_bytes: int | None = None
    """Its constants, but for those that an earlier layer has too. None if another holds it."""

    @property
    def in_frontend(self) -> bool:
        return self.name.startswith(FRONTEND)

    @property
    def tunable(self) -> list["Layer"]:
        """Itself, and those within it that have kernels of their own."""
        return [self, *(each for held in self.holds if held.candidates for each in held.tunable)]


@dataclass(frozen=True)
class Allocation:
    """A part of the arena, in use from its first layer to its last, both included."""

    name: str
    kind: Literal["input", "output", "activation", "scratch", "state"]
    offset: int
    nbytes: int
    first_layer: int
    last_layer: int


@dataclass(frozen=True)
class CompiledModel:
    """C sources that follow docs/guides/model-api.md, and what is known about them."""

    name: str
    sha256: str
    isa: Isa
    files: Mapping[str, str]
    """Text by path within the model folder. `<name>.h` is one; every `.c` file is compiled."""
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    arena_bytes: int
    arena_alignment: int
    layers: tuple[Layer, ...] = ()
    allocations: tuple[Allocation, ...] = ()
    macs: int | None = None
    weight_bytes: int | None = None
    stateful: bool = False
    notes: tuple[str, ...] = ()
    """What the user should know about how the model is run."""
    code: UserCode | None = None
    """The user's own code, if the files only call that."""
    fixed_inputs: tuple[FixedInput, ...] = ()
    resident_weight_bytes: int = 0
    """Of `weight_bytes`, those that `reset` copies into the arena."""
    staged_weight_bytes: int = 0
    """Those that each run copies there."""
    frontend: Frontend | None = None
    recorded: Recorded = field(default_factory=Recorded)
    classes: tuple[str, ...] = ()
    """Their names in order, where those are known."""
    rounding: float = 0
    """How far float outputs may lie from another runtime's, where they are sums that cancel."""
    ties_to_even: bool = False
    """How its format quantises a value that lies between two steps; else away from zero."""
    stream: Stream | None = None
    """Set where the input is one hop, and the rest of its window is state."""
    feed: RowFeed | None = None
    """Set where an input arrives by rows. That one has no place in the arena."""

    def as_taken(self, inputs: Sequence[bytes]) -> tuple[bytes, ...]:
        """The inputs of the model's file, each in the order in which the C takes its values."""
        taken = list(inputs)
        if feed := self.feed:
            values = np.frombuffer(taken[feed.input], self.inputs[feed.input].dtype)
            taken[feed.input] = values.reshape(feed.planes, -1).T.tobytes()
        return tuple(taken)

    @property
    def unchained_layers(self) -> list[Layer]:
        """With what each chain or fused layer holds in its place. Loops and branches stay."""
        parts = (
            each.holds if each.holds and each.kernel != "calls" else [each] for each in self.layers
        )
        return [layer for part in parts for layer in part]

    @property
    def has_spectrum(self) -> bool:
        return any(layer.is_spectrum for layer in self.unchained_layers)

    @property
    def sample_rate(self) -> int | None:
        """That of the input's steps in Hz, where a file records it."""
        return None if self.recorded.takes_features else self.recorded.sample_rate

    @property
    def entry(self) -> str:
        """What the firmware calls for one inference. With `_layer` after it, for one layer."""
        return "mt_fed_run" if self.feed else f"{self.name}_run"

    @property
    def title(self) -> str:
        return self.code.calls.title if self.code else self.name
