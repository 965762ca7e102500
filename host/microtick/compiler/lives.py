"""Which tensors share memory, and which layers need each, for one order of a graph."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate

from microtick.compiler.builder import Kernel
from microtick.compiler.graph import Graph, Node
from microtick.compiler.operators.layout import Reshape
from microtick.compiler.tensor import Tensor


def is_view(node: Node, graph: Graph) -> bool:
    """Whether the node needs no code, since its output is its input's memory."""
    return isinstance(node.op, Reshape) and not any(
        tensor.data is not None or tensor in graph.state for tensor in node.inputs + node.outputs
    )


class Lives:
    """Inputs are written before layer 0, and outputs and state are read after the last.

    Given the layers' `kernels`, it goes by what they touch, scratch included. `updates` are
    tensors that are the memory of an older one.
    """

    def __init__(
        self, graph: Graph, kernels: Sequence[Kernel] = (), updates: Mapping[Tensor, Tensor] = {}
    ) -> None:
        self.layers: list[Node] = []
        self.owners = dict(updates)
        """For each view or update, the tensor whose memory it is."""
        for node in graph.nodes:
            if is_view(node, graph):
                self.owners[node.outputs[0]] = self.owner(node.inputs[0])
            else:
                self.layers.append(node)
        touched = [tuple(buffer.tensor for buffer in kernel.buffers) for kernel in kernels]
        touched = touched or [node.inputs + node.outputs for node in self.layers]
        self._end = len(touched)
        self.first_layer = dict.fromkeys((*graph.lasting, *graph.whole_inputs), -1)
        self.last_layer = dict(self.first_layer)
        for layer, tensors in enumerate(touched):
            for owner in (self.owner(tensor) for tensor in tensors if tensor.data is None):
                self.first_layer.setdefault(owner, layer)
                self.last_layer[owner] = layer
        kept = *graph.outputs, *graph.lasting
        self.last_layer |= dict.fromkeys(map(self.owner, kept), self._end)

    @cached_property
    def live_bytes(self) -> list[int]:
        """Before each layer, and after the last."""
        changes = [0] * (self._end + 2)
        for tensor, born in self.first_layer.items():
            changes[born + 1] += tensor.nbytes
            changes[self.last_layer[tensor] + 1] -= tensor.nbytes
        return [*accumulate(changes)][:-1]

    def owner(self, tensor: Tensor) -> Tensor:
        return self.owners.get(tensor, tensor)

    def reads(self, node: Node) -> list[Tensor]:
        return [*dict.fromkeys(self.owner(t) for t in node.inputs if t.data is None)]
