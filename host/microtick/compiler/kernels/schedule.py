"""One way to compute a node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from microtick.compiler.builder import Buffer, Kernel, KernelBuilder
from microtick.compiler.graph import Node

Writer = Callable[[KernelBuilder, Sequence[Buffer], Sequence[Buffer]], None]


@dataclass(frozen=True)
class Schedule:
    name: str
    """Stored in tuning logs, so it keeps its meaning."""
    write: Writer | None = None
    """None stands for the operator's own definition."""

    def build(self, node: Node) -> Kernel:
        k = KernelBuilder()
        write = self.write or node.op.define
        write(k, k.operands(node.inputs, "input"), k.operands(node.outputs, "output"))
        return k.finish()


REFERENCE = Schedule("reference")
