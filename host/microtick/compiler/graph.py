"""A model as every frontend hands it over: operators on tensors of static shape, in run order."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from microtick.compiler.builder import Operator
from microtick.compiler.tensor import Tensor
from microtick.model import Array, FixedInput, Frontend, Recorded, RowFeed, Stream

FED_BYTES = Tensor("bytes fed", (1,), "uint32")
"""How far the frame has come, of an input that arrives by rows."""


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    label: str
    """The operator as the model's format calls it, such as CONV_2D."""
    op: Operator
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    source_macs: int | None = None
    """The work that the model defines, where a pass has since removed some."""

    @property
    def macs(self) -> int:
        return self.op.macs if self.source_macs is None else self.source_macs


@dataclass(frozen=True)
class Graph:
    """Each tensor is written by one node, except state.

    State keeps its value from one inference to the next, and any node may write it. A node that
    both reads and writes a state tensor gets two buffers, which are the same memory on the device
    and separate on the VM.
    """

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    nodes: tuple[Node, ...]
    state: Mapping[Tensor, Array] = field(default_factory=dict)
    """Each state tensor's initial value."""
    notes: tuple[str, ...] = ()
    fixed_inputs: tuple[FixedInput, ...] = ()
    frontend: Frontend | None = None
    recorded: Recorded = field(default_factory=Recorded)
    classes: tuple[str, ...] = ()
    ties_to_even: bool = True
    keeps_dead_channels: bool = False
    stream: Stream | None = None
    feed: RowFeed | None = None
    """Set where the first node writes an input, as its rows arrive."""

    @property
    def lasting(self) -> tuple[Tensor, ...]:
        """What keeps its place in the arena between runs."""
        return (*self.state, FED_BYTES) if self.feed else (*self.state,)

    @property
    def whole_inputs(self) -> list[Tensor]:
        return [t for n, t in enumerate(self.inputs) if not self.feed or n != self.feed.input]

    def readers(self) -> defaultdict[Tensor, list[int]]:
        """For each tensor, the indices of the nodes that read it."""
        found: defaultdict[Tensor, list[int]] = defaultdict(list)
        for index, node in enumerate(self.nodes):
            for tensor in dict.fromkeys(node.inputs):
                found[tensor].append(index)
        return found
