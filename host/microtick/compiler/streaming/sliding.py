"""One graph as a stream."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from microtick.compiler.chains.sweeps import resized, with_extent
from microtick.compiler.graph import Graph
from microtick.compiler.limits import MAX_TENSOR_BYTES
from microtick.compiler.lives import Lives
from microtick.compiler.passes.dead_code import remove_dead_nodes
from microtick.compiler.streaming.motion import Motion, Motions
from microtick.compiler.streaming.writer import HopWriter
from microtick.compiler.tensor import Tensor
from microtick.compiler.vm import load_graph
from microtick.errors import UsageError
from microtick.model import Array
from microtick.model.stream import Recomputed, Stream


def streamed(graph: Graph, steps: int, axis: int | None, most_phases: int) -> Graph:
    """`graph` is optimised, and has one input. One with state runs whole, on the latest steps."""
    (source,) = graph.inputs
    axis = time_axis(source, axis)
    hop = resized(source, with_extent(source.shape, axis, steps))
    if hop.nbytes > MAX_TENSOR_BYTES:
        raise UsageError(f"a hop of {steps:,} steps has {hop.nbytes:,} bytes", fix="give fewer")
    motions = motions_of(graph, steps, axis, most_phases)
    stream = Stream(
        steps,
        axis,
        source.shape,
        filling_hops=-(-source.shape[axis] // steps),
        window_macs=sum(node.macs for node in graph.nodes),
        recomputed=tuple(_recomputed(graph, motions)) if hop.size < source.size else (),
    )
    return replace(HopWriter(graph, hop, motions, _at_rest(graph, motions)).graph, stream=stream)


def doubts(graph: Graph) -> tuple[str, ...]:
    """Channels that were taken for time give a right stream, which is of no use."""
    assert graph.stream
    shape, axis = graph.stream.window_shape, graph.stream.axis
    longest = shape.index(max(shape))
    if shape[longest] == shape[axis] or sum(n.macs for n in graph.nodes) < graph.stream.window_macs:
        return ()
    return (
        f"No work is saved along axis {axis} of the input's {list(shape)}. If time is axis "
        f"{longest}, give --stream-axis {longest}.",
    )


def motions_of(graph: Graph, steps: int, axis: int | None, most_phases: int) -> Motions:
    (source,) = graph.inputs
    axis = time_axis(source, axis)
    outer, row = math.prod(source.shape[:axis]), math.prod(source.shape[axis + 1 :])
    length = source.size // outer
    return Motions(graph, Motion(outer, length, row, range(length), steps * row), most_phases)


def time_axis(source: Tensor, named: int | None) -> int:
    shape = source.shape
    if named is None and shape:
        return next((axis for axis, extent in enumerate(shape) if extent > 1), 0)
    if named is None or not -len(shape) <= named < len(shape):
        fix = f"give a --stream-axis from 0 to {len(shape) - 1}" if shape else "leave out --stream"
        raise UsageError(
            f"the input {source.name!r} of shape {list(shape)} has no such axis", fix=fix
        )
    return named % len(shape)


def _at_rest(graph: Graph, motions: Motions) -> dict[Tensor, Array]:
    """What the kept tensors hold for a window of real zeros, by the operators' definitions."""
    (source,) = graph.inputs
    values = {source: np.full(source.shape, source.zero_point, source.dtype)}
    if kept := tuple(t for t, work in motions.work.items() if work.kept and t is not source):
        run = load_graph(remove_dead_nodes(replace(graph, outputs=kept)))
        values |= zip(kept, run([values[source]]), strict=True)
    return values


def _recomputed(graph: Graph, motions: Motions) -> Iterator[Recomputed]:
    for node in Lives(graph).layers:
        if node not in motions.sweeps:
            yield Recomputed(node.name, node.label, "whole window")
            continue
        motion, work = motions.of[node.outputs[0]], motions.work[node.outputs[0]]
        if (count := sum(map(len, work.computed))) > motion.shift:
            rows = count // motion.row, motion.length // motion.row
            yield Recomputed(node.name, node.label, motion.why, *rows)
