"""A graph to a `CompiledModel`: optimise, plan the kernels and the arena, write the C."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from microtick.compiler.backend.c_files import render
from microtick.compiler.backend.storage import ARENA_ALIGNMENT
from microtick.compiler.chains.chain import pieces_of
from microtick.compiler.chains.feed import with_feed
from microtick.compiler.chains.fusion import Fused
from microtick.compiler.chains.stage import Stage
from microtick.compiler.graph import FED_BYTES, Graph, Node
from microtick.compiler.index_inputs import index_counts
from microtick.compiler.kernels.forest import on_longest_paths
from microtick.compiler.kernels.schedule import Candidate
from microtick.compiler.lives import Lives
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.spectrum import Fourier, Spectrum
from microtick.compiler.options import CompileOptions
from microtick.compiler.passes import optimize
from microtick.compiler.planning.choice import choose_plan
from microtick.compiler.planning.plan import Plan
from microtick.compiler.tensor import Tensor
from microtick.compiler.usual_ranges import usual_ranges
from microtick.model import CompiledModel, Layer, Target, TensorInfo
from microtick.model.c_api import with_header


def compile_graph(graph: Graph, name: str, sha256: str, options: CompileOptions) -> CompiledModel:
    graph = with_feed(optimize(graph)) if options.feeds_rows else optimize(graph)
    return compile_first_within([graph], name, sha256, options)


def compile_first_within(
    graphs: Iterable[Graph], name: str, sha256: str, options: CompileOptions
) -> CompiledModel:
    """Of graphs that give the same: the first that meets the arena's limit, or else the least."""
    tuned, plans = dict(options.kernels), []
    for graph in graphs:
        if unit := options.longest_paths_in:
            graph = on_longest_paths(graph, options.target, in_cycles=unit != "instructions")
        plans.append(choose_plan(graph, options, lambda layer: tuned.get(signature(layer))))
        if options.optimize != "ram" and plans[-1].arena_bytes <= (options.max_arena or math.inf):
            break
    return compile_plan(min(plans, key=lambda plan: plan.arena_bytes), name, sha256, options.target)


def compile_plan(plan: Plan, name: str, sha256: str, core: Target) -> CompiledModel:
    graph, storage, kernels = plan.graph, plan.storage, [step.kernel for step in plan.steps]
    shown = {FED_BYTES: graph.inputs[graph.feed.input]} if graph.feed else {}

    def located(tensor: Tensor) -> TensorInfo:
        offset = storage.offsets.get(tensor, -1)
        return TensorInfo(tensor.name, tensor.shape, tensor.dtype, offset, tensor.quantization)

    def described(node: Node, kernel: str) -> Layer:
        return Layer(
            name=node.name,
            op=node.label,
            macs=node.macs,
            input_shapes=tuple(shown.get(tensor, tensor).shape for tensor in node.inputs),
            output=located(node.outputs[0]),
            source_tensor=node.outputs[0].source,
            kept_channels=node.outputs[0].kept_channels,
            kernel=kernel,
            is_spectrum=isinstance(node.op, Spectrum | Fourier),
        )

    def chosen(step: Candidate) -> Layer:
        holds = tuple(map(chosen, step.holds))
        if isinstance(op := step.node.op, Fused):
            holds = described(op.conv, step.name), described(op.follower, "fused")
        names = tuple(each.name for each in plan.chooser.rivals(step))
        layer = described(step.node, step.name)
        return replace(layer, signature=signature(step), candidates=names, holds=holds)

    layers = tuple(map(chosen, plan.steps))
    counts, ranges = index_counts(graph), usual_ranges(graph)
    takes_nan = any(node.label.startswith(("Imputer", "TreeEnsemble")) for node in graph.nodes)
    inputs = (
        replace(
            located(t),
            index_count=counts.get(t),
            usual_ranges=ranges.get(t, ()),
            takes_nan=takes_nan,
        )
        for t in graph.inputs
    )
    model = CompiledModel(
        name=name,
        sha256=sha256,
        isa=core.isa,
        files={},
        inputs=tuple(inputs),
        outputs=tuple(map(located, graph.outputs)),
        arena_bytes=storage.arena_bytes,
        arena_alignment=ARENA_ALIGNMENT,
        layers=layers,
        allocations=storage.allocations,
        macs=sum(layer.macs for layer in layers),
        stateful=bool(graph.state),
        notes=(*graph.notes, *_why_whole(plan)),
        resident_weight_bytes=storage.copied_bytes(is_resident=True),
        staged_weight_bytes=storage.copied_bytes(is_resident=False),
        fixed_inputs=graph.fixed_inputs,
        frontend=graph.frontend,
        recorded=graph.recorded,
        classes=graph.classes,
        rounding=max(getattr(node.op, "rounding", 0.0) for node in graph.nodes),
        ties_to_even=graph.ties_to_even,
        stream=graph.stream,
        feed=graph.feed,
    )
    pieces = pieces_of(plan.steps[0], storage.offsets) if graph.feed else None
    return with_header(render(model, graph, kernels, storage, core, pieces))


def _why_whole(plan: Plan) -> Iterator[str]:
    if not plan.graph.feed:
        return
    first, lives = plan.steps[0], Lives(plan.graph)
    if last := lives.last_layer.get((first.holds or [first])[0].node.outputs[0]):
        reader = (
            f"layer {last} ({lives.layers[last].label})" if lives.layers[last:] else "an output"
        )
        yield (
            f"the input is fed by rows, and yet whole in the arena: {reader} needs it, and no "
            "chain from the first layer gets there, or only with more arena"
        )


def signature(layer: Candidate) -> str:
    """What decides a kernel's speed. Tuning logs store it, so its form must stay."""
    node = layer.node.op.conv if isinstance(layer.node.op, Fused) else layer.node

    def typed(tensors: tuple[Tensor, ...]) -> str:
        return ",".join(f"{t.dtype}[{'x'.join(map(str, t.shape))}]" for t in tensors)

    text = f"{node.label} {typed(node.inputs)} -> {typed(node.outputs)}"
    if isinstance(node.op, Conv2D):
        rows, columns = node.op.window.rows, node.op.window.columns
        for field in ("taps", "stride", "dilation", "padding"):
            text += f" {field}={getattr(rows, field)}x{getattr(columns, field)}"
        text += f" groups={node.op.groups}"
    return f"{text} bands={len(layer.bands)}" if isinstance(layer, Stage) else text
