"""Gives each tensor its place in the arena."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from microtick.compiler.backend.arena import Block, plan
from microtick.compiler.builder import Buffer, Kernel, Overlap, ceil_to
from microtick.compiler.graph import Graph
from microtick.compiler.lives import Lives
from microtick.compiler.tensor import Tensor
from microtick.model import DTYPE_BYTES, Allocation

ARENA_ALIGNMENT = 8
_WORD_BYTES = 4

_Kind = Literal["input", "output", "activation", "scratch", "state"]


@dataclass(frozen=True)
class WeightCopy:
    offset: int
    is_resident: bool
    """`reset` makes it. If not, its layer does, each time that it runs."""


@dataclass(frozen=True)
class Storage:
    offsets: Mapping[Tensor, int]
    allocations: tuple[Allocation, ...]
    arena_bytes: int
    copies: Mapping[Buffer, WeightCopy] = field(default_factory=dict)
    """The constants that are read from the arena."""

    def copied_bytes(self, *, is_resident: bool) -> int:
        """By `reset`, or else in each run."""
        sizes = [
            (c, b.tensor.nbytes) for b, c in self.copies.items() if c.is_resident == is_resident
        ]
        return sum(nbytes for _, nbytes in (set(sizes) if is_resident else sizes))


def assign_storage(
    graph: Graph,
    kernels: Sequence[Kernel],
    outside: Collection[Tensor] = (),
    copied: Collection[Buffer] = (),
) -> Storage:
    """`kernels` are those of the nodes that are not views, in order.

    The tensors `outside` have their memory elsewhere, and get none. The constants `copied` get a
    place while their layer runs.
    """
    lives = Lives(graph, kernels, _updates_in_place(graph, kernels, outside))
    kinds: dict[Tensor, _Kind] = {lives.owner(tensor): "output" for tensor in graph.outputs}
    kinds.update(dict.fromkeys(graph.lasting, "state"))
    kinds.update(dict.fromkeys(graph.inputs, "input"))
    overreads: dict[Tensor, int] = {}
    for kernel in kernels:
        kinds |= {buffer.tensor: "scratch" for buffer in kernel.buffers if buffer.role == "scratch"}
        for buffer in kernel.buffers:
            owner = lives.owner(buffer.tensor)
            overreads[owner] = max(kernel.overread_bytes.get(buffer, 0), overreads.get(owner, 0))
    blocks: dict[Tensor, Block] = {}
    for tensor, born in lives.first_layer.items():
        if tensor not in outside:
            overlaps = overlaps_of(kernels[born], tensor, lives) if born >= 0 else {}
            blocks[tensor] = Block(
                tensor.nbytes,
                born,
                lives.last_layer[tensor],
                max(_WORD_BYTES, DTYPE_BYTES[tensor.dtype]),
                overreads.get(tensor, 0),
                {blocks[t]: each for t, each in overlaps.items() if t in blocks},
            )
    staged = {
        b: Block(b.tensor.nbytes, layer, layer, ARENA_ALIGNMENT, kernel.overread_bytes.get(b, 0))
        for layer, kernel in enumerate(kernels)
        for b in kernel.buffers
        if b in copied
    }
    layout = plan([*blocks.values(), *staged.values()])
    copies = {
        b: WeightCopy(layout.offsets[block], is_resident=False) for b, block in staged.items()
    }
    offsets = {tensor: layout.offsets[block] for tensor, block in blocks.items()}
    final = max(len(kernels) - 1, 0)
    allocations = tuple(
        Allocation(
            tensor.name,
            kinds.get(tensor, "activation"),
            offsets[tensor],
            tensor.nbytes,
            max(block.first_layer, 0),
            min(max(block.last_layer, 0), final),
        )
        for tensor, block in blocks.items()
    )
    offsets |= {view: offsets[owner] for view, owner in lives.owners.items() if owner in offsets}
    return Storage(offsets, allocations, ceil_to(max(layout.nbytes, 1), ARENA_ALIGNMENT), copies)


def _updates_in_place(
    graph: Graph, kernels: Sequence[Kernel], outside: Collection[Tensor]
) -> dict[Tensor, Tensor]:
    """An update is the memory of what it updates, unless something still needs the old values."""
    lives, updates = Lives(graph, kernels), dict[Tensor, Tensor]()
    for kernel in kernels:
        output = next(b.tensor for b in kernel.buffers if b.role == "output")
        for source, overlap in overlaps_of(kernel, output, lives).items():
            is_free = not any(t in outside or t in graph.state for t in (source, output))
            if overlap.is_update and is_free:
                updates[output] = updates.get(source, source)
    return updates


def overlaps_of(kernel: Kernel, output: Tensor, lives: Lives) -> dict[Tensor, Overlap]:
    """The inputs that end where `output` is made, and that it may trail.

    One that is read in two roles needs both to agree.
    """
    if next(b.tensor for b in kernel.buffers if b.role == "output") is not output:
        return {}
    allowed: dict[Tensor, set[Overlap | None]] = {}
    for buffer in kernel.buffers:
        if buffer.role == "input":
            allowed.setdefault(lives.owner(buffer.tensor), set()).add(kernel.overlaps.get(buffer))
    return {
        tensor: replace(overlap, lead_bytes=max(overlap.lead_bytes, 0))
        for tensor, (overlap, *others) in allowed.items()
        if overlap and not others and lives.last_layer[tensor] == lives.first_layer[output]
    }
