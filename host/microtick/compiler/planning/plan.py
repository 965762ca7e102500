"""One way to run a graph, complete with its kernels and its arena."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from microtick.compiler.backend.storage import Storage, assign_storage
from microtick.compiler.graph import Graph, Node
from microtick.compiler.kernels.schedule import Candidate
from microtick.compiler.lives import is_view
from microtick.compiler.planning.chooser import Changes, Chooser
from microtick.compiler.planning.waits import buffers_of, layers_of


@dataclass(frozen=True)
class Plan:
    graph: Graph
    steps: Sequence[Candidate]
    """For the nodes that are not views, in order."""
    storage: Storage
    chooser: Chooser
    copied: Collection[Node] | None = None
    """The layers that copy their weights to the arena in each run, once that is settled."""

    @classmethod
    def of(
        cls,
        graph: Graph,
        chooser: Chooser,
        chosen: Mapping[Node, Sequence[Candidate]],
        copied: Collection[Node] | None = None,
    ) -> "Plan":
        """A node gives way to the layers `chosen` for it, if any, and else takes its default."""
        nodes, steps = list[Node](), list[Candidate]()
        for node in graph.nodes:
            if node in chosen or not is_view(node, graph):
                layers = chosen[node] if node in chosen else [chooser.default(node)]
                steps += layers
                nodes += (layer.node for layer in layers)
            else:
                nodes.append(node)
        graph = replace(graph, nodes=_with_views_after_sources(nodes, graph))
        copying = ((s, [e for e in layers_of(s) if e.node in (copied or ())]) for s in steps)
        buffers = {buffer for each in copying for buffer in buffers_of(*each)}
        storage = assign_storage(graph, [step.kernel for step in steps], copied=buffers)
        return cls(graph, steps, storage, chooser, copied)

    @property
    def arena_bytes(self) -> int:
        return self.storage.arena_bytes

    def changed(self, changes: Changes) -> "Plan":
        chosen = {step.node: self.chooser.changed(step, changes) for step in self.steps}
        return Plan.of(self.graph, self.chooser, chosen, self.copied)


def _with_views_after_sources(nodes: Sequence[Node], graph: Graph) -> tuple[Node, ...]:
    """A chain stands where its last layer stood, which may be behind a view of an earlier one."""
    places = {tensor: index for index, node in enumerate(nodes) for tensor in node.outputs}
    order = {node: (index, False) for index, node in enumerate(nodes)}
    for view in (node for node in nodes if is_view(node, graph)):
        places[view.outputs[0]] = place = max(order[view][0], places.get(view.inputs[0], 0))
        order[view] = place, True
    return tuple(sorted(nodes, key=order.__getitem__))
