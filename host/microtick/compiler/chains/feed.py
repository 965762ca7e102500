"""An input that arrives by rows: a first layer, which a chain can hold, stands for its caller.

That layer has no code. The model's `feed_rows` copies each piece to its place, and then runs the
turns of the chain that come before the next piece.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from microtick.compiler.builder import Buffer, KernelBuilder, Operator
from microtick.compiler.chains.sweeps import ELEMENTWISE, axis_after, resized
from microtick.compiler.graph import FED_BYTES, Graph, Node
from microtick.compiler.operators.layout import Rearrange
from microtick.compiler.operators.view import View, merged
from microtick.compiler.passes.dead_code import remove_dead_nodes
from microtick.compiler.tensor import Tensor
from microtick.errors import UsageError
from microtick.model import RowFeed

# A piece is one row, unless that would make the tables long.
_MOST_PIECES, _LEAST_PIECE_BYTES = 256, 32
_LEAST_ROWS_PER_CALL, _LEAST_BYTES_PER_CALL = 4, 128


@dataclass(frozen=True)
class Feed(Operator):
    piece_bytes: int

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        k.call("(void)", outputs[0].address())


def with_feed(graph: Graph) -> Graph:
    """For the largest input. One that is turned from planes into pixels is taken as pixels."""
    readers = graph.readers()
    given = max((t for t in graph.inputs if readers[t]), key=lambda t: t.size, default=None)
    if not given or (axis := axis_after(given.shape, 1)) is None:
        raise UsageError("--feed-rows needs a model that reads an input of several rows")
    fed = source = replace(given, source=None)  # no layer of the model's file makes it
    graph, planes, nodes = _replaced(graph, {given: source}), 1, list[Node]()
    if path := _to_pixels(graph, source, axis):
        *before, transposition = path
        planes, shape = source.shape[axis], transposition.outputs[0].shape
        turned = {t: resized(t, shape) for t in (source, *(node.outputs[0] for node in before))}
        turned[transposition.inputs[0]] = transposition.outputs[0]
        read = (t for node in before for t in node.inputs)
        turned |= {
            t: replace(t, shape=(t.size,), data=t.data.ravel()) for t in read if t.data is not None
        }
        fed, back = turned[source], View((planes, source.size // planes), (1, planes))
        nodes += _replaced(replace(graph, nodes=tuple(before)), turned).nodes
        nodes.append(Node(source.name, "TRANSPOSE", Rearrange((back,)), (fed,), (source,)))
    nodes += (node for node in graph.nodes if node not in path[-1:])
    rows = fed.shape[axis_after(fed.shape, 1) or 0]
    row_bytes = fed.nbytes // rows
    per_piece = math.ceil(max(rows / _MOST_PIECES, _LEAST_PIECE_BYTES / row_bytes))
    per_call = min(max(_LEAST_ROWS_PER_CALL, _LEAST_BYTES_PER_CALL // row_bytes), rows)
    first = Node(source.name, "FEED", Feed(per_piece * row_bytes), (FED_BYTES,), (fed,))
    feed = RowFeed(graph.inputs.index(source), rows, row_bytes, per_call, planes)
    return remove_dead_nodes(replace(graph, nodes=(first, *nodes), feed=feed))


def feed_first(graph: Graph) -> Graph:
    """What needs nothing but the rows comes first, so that one chain can take it."""
    early, known = [], {FED_BYTES}
    for node in graph.nodes if graph.feed else ():
        needs = {t for t in node.inputs if t.data is None}
        if needs and needs <= known and not any(t in graph.state for t in node.outputs):
            early.append(node)
            known.update(node.outputs)
    return replace(graph, nodes=tuple(dict.fromkeys([*early, *graph.nodes]))) if early else graph


def _replaced(graph: Graph, others: Mapping[Tensor, Tensor]) -> Graph:
    def new(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(others.get(t, t) for t in tensors)

    nodes = tuple(replace(n, inputs=new(n.inputs), outputs=new(n.outputs)) for n in graph.nodes)
    return replace(graph, inputs=new(graph.inputs), outputs=new(graph.outputs), nodes=nodes)


def _to_pixels(graph: Graph, source: Tensor, axis: int) -> list[Node]:
    """Layers that treat all pixels alike, and then the one that moves `axis` last, if any does."""
    planes, paths = source.shape[axis], {source: list[Node]()}
    per_plane = (planes, *[1] * len(source.shape[axis + 1 :]))
    to_pixels = View((source.size // planes, planes), (1, source.size // planes))
    for node in graph.nodes:
        read, shape = [t for t in node.inputs if t.data is None], node.outputs[0].shape
        if len(read) != 1 or read[0] not in paths or node.outputs[0] in graph.state:
            continue
        path, constants = [*paths[read[0]], node], {*node.inputs} - {*read}
        views = node.op.views if isinstance(node.op, Rearrange) else ()
        if len(views) == 1 and merged(views) == [to_pixels] and shape[-1] == planes:
            return path
        is_even = all(t.size == 1 or t.shape[-len(per_plane) :] == per_plane for t in constants)
        if isinstance(node.op, ELEMENTWISE) and shape == source.shape and is_even:
            paths[node.outputs[0]] = path
    return []
