"""Rewrites of the graph. Each keeps every output bit for bit."""

from microtick.compiler.graph import Graph
from microtick.compiler.passes.dead_code import remove_dead_nodes


def optimize(graph: Graph) -> Graph:
    return remove_dead_nodes(graph)
