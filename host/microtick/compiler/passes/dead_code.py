"""Removes nodes that neither an output nor state depends on."""

from dataclasses import replace

from microtick.compiler.graph import Graph


def remove_dead_nodes(graph: Graph) -> Graph:
    needed = {*graph.outputs, *graph.state}
    kept = []
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)))
