"""One way to compute a node, and what it costs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from microtick.compiler.builder import Buffer, Kernel, KernelBuilder
from microtick.compiler.graph import Node
from microtick.compiler.tensor import Tensor

Content = tuple[str, bytes]
"""Constants of the same are stored once."""
Writer = Callable[[KernelBuilder, Sequence[Buffer], Sequence[Buffer]], None]


@dataclass(frozen=True)
class Schedule:
    name: str
    """Stored in tuning logs, so it keeps its meaning."""
    write: Writer | None = None
    """None stands for the operator's own definition."""
    cycles: float | None = None
    """Where `cost.py` has a formula for this very kernel."""
    reads: int | None = None
    """How often it reads each weight."""

    def build(self, node: Node) -> Kernel:
        k = KernelBuilder()
        write = self.write or node.op.define
        write(k, k.operands(node.inputs, "input"), k.operands(node.outputs, "output"))
        return k.finish()


REFERENCE = Schedule("reference")


def content_of(constant: Tensor) -> Content:
    assert constant.data is not None
    return constant.dtype, constant.data.tobytes()


@dataclass(frozen=True, eq=False)
class Candidate:
    """A schedule for one layer, with its costs. Its code is built when first needed, and once."""

    node: Node
    name: str
    cycles: float
    build: Callable[[Node], Kernel]
    is_lavish: bool = False
    reads: int | None = None
    holds: tuple["Candidate", ...] = ()
    """What the layers of a chain, a loop or a branch run on."""

    @cached_property
    def kernel(self) -> Kernel:
        return self.build(self.node)

    @property
    def kernels(self) -> Mapping[Node, Kernel]:
        return {self.node: self.kernel}

    @property
    def arena_bytes(self) -> int:
        """Beside its operands."""
        each = (kernel.buffers for kernel in self.kernels.values())
        return max(sum(b.tensor.nbytes for b in own if b.role == "scratch") for own in each)

    @cached_property
    def constants(self) -> Mapping[Content, int]:
        """With the bytes that may be read of each."""
        sizes = dict[Content, int]()
        for tensor, overread in self._constants():
            content = content_of(tensor)
            sizes[content] = max(tensor.nbytes + overread, sizes.get(content, 0))
        return sizes

    @property
    def flash_bytes(self) -> int:
        return sum(len(raw) for _, raw in self.constants)

    def _constants(self) -> Iterator[tuple[Tensor, int]]:
        for kernel in self.kernels.values():
            for buffer in (each for each in kernel.buffers if each.role == "constant"):
                yield buffer.tensor, kernel.overread_bytes.get(buffer, 0)

    def within(self, runs: int = 1) -> Iterator[tuple["Candidate", int]]:
        """Itself and all that it holds, each with how often it runs."""
        yield self, runs
        for held in self.holds:
            yield from held.within(runs * (getattr(self.node.op, "turns", None) or 1))
