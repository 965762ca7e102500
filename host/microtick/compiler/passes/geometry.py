"""Restates convolutions in the shape that kernels handle best."""

from dataclasses import replace

from microtick.compiler.graph import Graph, Node
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.window import Axis, Window


def lay_columns_flat(graph: Graph) -> Graph:
    """Kernels run along rows, and a single column is the same memory as a single row."""

    def turned(node: Node) -> Node:
        op = node.op
        if (
            not isinstance(op, Conv2D)
            or op.window.columns.size > 1
            or not op.window.columns.is_unit
        ):
            return node
        window = Window(op.window.batches, Axis.unit(1), op.window.rows)
        return replace(node, op=replace(op, window=window, weights=op.weights.swapaxes(1, 2)))

    return replace(graph, nodes=tuple(map(turned, graph.nodes)))
