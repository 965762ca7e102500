"""Rewrites of the graph. Each keeps every output bit for bit."""

from microtick.compiler.graph import Graph
from microtick.compiler.passes.channels import remove_dead_channels
from microtick.compiler.passes.dead_code import remove_dead_nodes
from microtick.compiler.passes.fusion import fuse_lookups, fuse_padding
from microtick.compiler.passes.geometry import lay_columns_flat, trim_unused_taps

_PASSES = (
    fuse_padding,
    remove_dead_nodes,
    fuse_lookups,
    trim_unused_taps,
    remove_dead_channels,
    lay_columns_flat,
)


def optimize(graph: Graph) -> Graph:
    for rewrite in _PASSES:
        graph = rewrite(graph)
    return graph
