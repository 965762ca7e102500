"""ONNX's operators that move values. Quantised values stay in 8 bits through all of them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from microtick.compiler.frontends.common import movement as move
from microtick.compiler.frontends.common.arithmetic import stored_like
from microtick.compiler.frontends.common.refusal import require, supported
from microtick.compiler.frontends.common.registry import ANY
from microtick.compiler.frontends.onnx.layer import OnnxLayer, converts
from microtick.compiler.frontends.onnx.value import Operand, Value
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.view import View
from microtick.compiler.tensor import Tensor

_FREE = "Moves nothing until a later layer needs another order."


def in_own_layout(
    layer: OnnxLayer, source: Value, change: Callable[[Tensor, Tensor], Tensor]
) -> Value:
    """`change` takes the source's tensor, with axes in `source.order`, and the result's form."""
    tensor = layer.scope.arranged(source, source.order)
    return Value.of(change(tensor, layer.like(tensor)), source.order, source.dtype)


def _per_axis(source: Value, settings: Sequence[int]) -> list[int]:
    require(len(settings) == source.rank, "its settings do not match its input's axes")
    return [settings[axis] for axis in source.order]


@converts("Identity Dropout", ANY, "Takes no time or memory.")
def _identity(layer: OnnxLayer) -> Operand:
    return layer.scope.operand(layer.node.inputs[0])


@converts("Transpose", ANY, _FREE)
def _transpose(layer: OnnxLayer) -> Value:
    source = layer.input()
    order = layer.integers("perm", default=range(source.rank)[::-1])
    return source.transposed(move.checked_order(order, source.rank))


@converts("Reshape Flatten Squeeze Unsqueeze", ANY, _FREE)
def _reshape(layer: OnnxLayer) -> Value:
    old = layer.input().shape
    match layer.op:
        case "Reshape":
            wanted, keeps_zeros = layer.integers("shape", 1), layer.attribute("allowzero", 0)
            shape = [n if n or keeps_zeros else old[axis] for axis, n in enumerate(wanted)]
        case "Flatten":
            axis = layer.attribute("axis", 1)
            shape = [math.prod(old[:axis]), math.prod(old[axis:])]
        case "Squeeze":
            shape = move.without_unit_axes(old, layer.integers("axes", 1, []))
        case _:
            shape = move.with_unit_axes(old, layer.integers("axes", 1))
    return layer.scope.reshaped(layer.input(), shape)


@converts("DepthToSpace SpaceToDepth", ANY, _FREE)
def _depth_and_space(layer: OnnxLayer) -> Value:
    source, block = layer.input(), layer.attribute("blocksize", 0)
    n, depth, height, width = source.shape
    if layer.op == "SpaceToDepth":
        parts, order = (n, depth, height // block, block, -1, block), (0, 3, 5, 1, 2, 4)
        shape = n, -1, height // block, width // block
    else:
        parts, order = (n, block, block, -1, height, width), (0, 3, 4, 1, 5, 2)
        if layer.attribute("mode", "DCR") == "CRD":
            parts, order = (n, -1, block, block, height, width), (0, 1, 4, 2, 5, 3)
        shape = n, -1, height * block, width * block
    return layer.scope.reshaped(layer.scope.reshaped(source, parts).transposed(order), shape)


@converts("Slice", ANY, "With any steps.")
def _slice(layer: OnnxLayer) -> Value:
    source, starts, ends = layer.input(), layer.integers("starts", 1), layer.integers("ends", 2)
    axes = layer.integers("axes", 3, range(len(starts)))
    steps = layer.integers("steps", 4, [1] * len(starts))
    view = View.of(_per_axis(source, source.shape))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        place = source.order.index(move.resolve_axis(axis, source.rank))
        extent = view.shape[place]
        view = view.sliced(place, range(extent)[max(start, -extent) : end : step])
    return in_own_layout(layer, source, lambda x, like: move.rearrange(layer.graph, x, view, like))


@converts("Split", ANY)
def _split(layer: OnnxLayer) -> list[Value]:
    source, count = layer.input(), len(layer.outputs)
    axis = move.resolve_axis(layer.attribute("axis", 0), source.rank)
    share = -(-source.shape[axis] // count)
    equal = [share] * (count - 1) + [source.shape[axis] - share * (count - 1)]
    return split(layer, source, axis, layer.integers("split", 1, equal))


def split(layer: OnnxLayer, source: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    tensor = layer.scope.arranged(source, source.order)
    likes = [layer.like(tensor, n % len(layer.outputs)) for n in range(len(sizes))]
    parts = move.split(layer.graph, tensor, source.order.index(axis), sizes, likes)
    return [Value.of(part, source.order, source.dtype) for part in parts]


@converts("Concat", ANY)
def _concatenate(layer: OnnxLayer) -> Value:
    parts = layer.inputs()
    parts = [part for part in parts if part.tensor.size] or parts
    largest = max(parts, key=lambda part: (not part.is_constant, part.tensor.size))
    require(
        all(p.rank == largest.rank and p.dtype == largest.dtype for p in parts), "its inputs differ"
    )
    like = layer.like(largest.tensor)
    if (
        largest.dtype == "float32"
        and len({(p.tensor.dtype, p.tensor.quantization) for p in parts}) > 1
    ):
        parts, like = layer.computing(*parts, in_int16=True)
    tensors = [layer.scope.arranged(part, largest.order) for part in parts]
    if largest.dtype == "float32":
        tensors = [stored_like(layer.graph, tensor, like) for tensor in tensors]
    place = largest.order.index(move.resolve_axis(layer.attribute("axis", 1), largest.rank))
    result = move.concatenate(layer.graph, tensors, place, like)
    return Value.of(result, largest.order, largest.dtype)


@converts("Expand", ANY)
def _expand(layer: OnnxLayer) -> Value:
    source = layer.input()
    shape = np.broadcast_shapes(source.shape, tuple(layer.integers("shape", 1)))
    if len(shape) > source.rank:
        source = layer.scope.reshaped(source, (1,) * (len(shape) - source.rank) + source.shape)
    extents = _per_axis(source, shape)
    return in_own_layout(
        layer, source, lambda x, like: move.broadcast(layer.graph, x, extents, like)
    )


@converts("Tile", ANY)
def _tile(layer: OnnxLayer) -> Value:
    repeats = _per_axis(layer.input(), layer.integers("repeats", 1))
    return in_own_layout(
        layer, layer.input(), lambda x, like: move.tile(layer.graph, x, repeats, like)
    )


@converts("Pad", ANY, "With a constant, by reflection, from the edge, or wrapping around.")
def _pad(layer: OnnxLayer) -> Value:
    source, mode = layer.input(), layer.attribute("mode", "constant")
    supported(mode in ("constant", "reflect", "edge", "wrap"), "its mode is not supported")
    pads = layer.integers("paddings" if layer.scope.stored.opset < 2 else "pads", 1)
    axes = [
        move.resolve_axis(a, source.rank) for a in layer.integers("axes", 3, range(source.rank))
    ]
    pairs = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    amounts = [pairs.get(axis, (0, 0)) for axis in source.order]
    (value,) = layer.setting("value", 2, 0) or [0]
    if value and source.is_quantized:
        source = layer.scope.real(source)

    def padded(tensor: Tensor, like: Tensor) -> Tensor:
        if min(pads, default=0) < 0:
            view = View.of(tensor.shape)
            for axis, (before, after) in enumerate(amounts):
                view = view.sliced(axis, range(max(-before, 0), tensor.shape[axis] + min(after, 0)))
            tensor = move.rearrange(layer.graph, tensor, view, like)
        added = [(max(before, 0), max(after, 0)) for before, after in amounts]
        if mode != "constant":
            return move.pad_from_edges(layer.graph, tensor, added, mode, like)
        return move.pad(layer.graph, tensor, added, _as_stored(source, value), like)

    return in_own_layout(layer, source, padded)


def _as_stored(source: Value, value: float) -> float:
    if source.dtype == "float32":
        return source.tensor.zero_point if source.is_quantized else float(value)
    stored = int(value) - 128 * (source.dtype != source.tensor.dtype)
    limits = Clamp.of(source.tensor)
    require(limits.low <= stored <= limits.high, "its padding value is out of range")
    return stored
