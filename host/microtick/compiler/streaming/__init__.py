"""Turns a network of whole windows into one that takes a hop, and keeps what it has computed.

docs/internals/streaming.md has the method.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from microtick.compiler.chains.sweeps import with_extent
from microtick.compiler.frontends import import_model, import_parts
from microtick.compiler.graph import Graph
from microtick.compiler.joining import frames_taken, join
from microtick.compiler.options import CompileOptions
from microtick.compiler.passes import optimize
from microtick.compiler.streaming.sliding import doubts, motions_of, streamed, time_axis
from microtick.errors import UsageError
from microtick.model import FRONTEND

# From the least work to the least memory. Each phase keeps rows of its own.
_MOST_PHASES = (8, 1, 0)


def hop_graphs(model: Any, options: CompileOptions, steps: int) -> Iterator[Graph]:
    """Optimised. The first computes least, and each later one keeps less."""
    graphs, kept_bytes = map(_streamer(model, options, steps), _MOST_PHASES), math.inf
    first = next(graphs)
    notes = doubts(first) if options.stream_axis is None else ()
    for graph in chain([first], graphs):
        if (nbytes := sum(tensor.nbytes for tensor in graph.state)) < kept_bytes:
            kept_bytes = nbytes
            yield replace(graph, notes=graph.notes + notes)


def _streamer(model: Any, options: CompileOptions, steps: int) -> Callable[[int], Graph]:
    if options.frontend is None:
        whole = network = import_model(model, options)
        _check(network, len(whole.inputs))
    else:
        front, network = import_parts(model, options)
        _check(network, len(front.inputs) + len(network.inputs[len(front.outputs) :]))
        if front.state or frames_taken(front.outputs[0], network.inputs[0]) > 1:
            if front.outputs[1:]:
                cause = f"a frame is one tensor, and the front end gives {len(front.outputs)}"
                raise UsageError(cause, fix="export it with the features alone")
            return partial(_framed, optimize(front), optimize(network), steps, options.stream_axis)
        whole = join(front, network)
    whole = optimize(whole)
    _check_hop(whole, steps, options.stream_axis)
    return partial(streamed, whole, steps, options.stream_axis)


def _framed(front: Graph, network: Graph, steps: int, axis: int | None, most_phases: int) -> Graph:
    """The front end runs once on the latest samples, and its frame is the network's hop."""
    (window,) = network.inputs
    frames = frames_taken(front.outputs[0], window)
    frame_steps = window.shape[time_axis(window, None)] // frames
    first = streamed(front, steps, axis, 0)
    second = streamed(network, frame_steps, None, most_phases)
    assert first.stream and second.stream
    stream = replace(
        first.stream,
        window_shape=with_extent(first.stream.window_shape, first.stream.axis, frames * steps),
        filling_hops=frames,
        window_macs=frames * first.stream.window_macs + second.stream.window_macs,
        recomputed=second.stream.recomputed,
        is_framed=True,
    )
    return replace(join(first, second), stream=stream)


def _check(network: Graph, input_count: int) -> None:
    if network.state:
        raise UsageError(
            "the model keeps state of its own, so it has no window for --stream to slide",
            fix="leave it out, as each run already carries on from the last",
        )
    if input_count != 1:
        raise UsageError(
            f"--stream takes one input, and the model has {input_count}",
            fix="join them into one, or make the others constant with --fix-input",
        )


def _check_hop(joined: Graph, steps: int, axis: int | None) -> None:
    """A front end's hop is the number of single steps after which its rows come back."""
    motions = motions_of(joined, 1, axis, 0)
    of_frontend = (node for node in motions.sweeps if node.name.startswith(FRONTEND))
    hop = math.lcm(*(motions.of[node.outputs[0]].phases for node in of_frontend))
    if steps % hop:
        raise UsageError(
            f"--stream {steps} is no multiple of the front end's hop of {hop:,}",
            fix=f"give --stream {max(round(steps / hop), 1) * hop}",
        )
