"""ONNX's gathers and scatters, and TopK."""

from microtick.compiler.frontends.common import indexing
from microtick.compiler.frontends.common.movement import resolve_axis
from microtick.compiler.frontends.common.refusal import supported
from microtick.compiler.frontends.common.registry import ANY
from microtick.compiler.frontends.onnx.layer import OnnxLayer, converts
from microtick.compiler.frontends.onnx.value import Value
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.elementwise import Add, Binary, Extreme, Multiply
from microtick.compiler.tensor import Tensor

_INDICES = "Indices may be computed; one out of range takes the nearest entry."
_REDUCTIONS: dict[str, Binary | None] = {
    "none": None,
    "add": Add(Clamp()),
    "mul": Multiply(Clamp()),
    "min": Extreme(Clamp(), "min"),
    "max": Extreme(Clamp(), "max"),
}
_NAMES = " or ".join(_REDUCTIONS)


def _picks(layer: OnnxLayer, source: Tensor) -> indexing.Picks:
    indices = layer.scope.arranged(layer.input(1))
    if layer.op.endswith("ND"):
        return indexing.coordinates(source, indices, layer.attribute("batch_dims", 0))
    choose = indexing.slices if layer.op == "Gather" else indexing.elements
    return choose(source, indices, layer.attribute("axis", 0))


@converts("Gather GatherElements GatherND", ANY, _INDICES)
def _gather(layer: OnnxLayer) -> Value:
    source = layer.scope.arranged(layer.input())
    result = indexing.gather(layer.graph, source, _picks(layer, source), layer.like(source))
    return Value.of(result, dtype=layer.input().dtype)


@converts(
    "Scatter ScatterElements ScatterND",
    ANY,
    f"In place, with any reduction that ONNX defines. {_INDICES}",
)
def _scatter(layer: OnnxLayer) -> Value:
    kind, values = layer.attribute("reduction", "none"), (layer.input(0), layer.input(2))
    supported(kind in _REDUCTIONS, f"its reduction is {kind!r:.40}, and not {_NAMES}")
    reduction = _REDUCTIONS[kind]
    supported(not reduction or values[0].dtype != "bool", "it reduces bool values")
    forms = {(value.tensor.dtype, value.tensor.quantization) for value in values}
    is_moved = not reduction and len(forms) == 1
    source, updates = map(layer.scope.arranged if is_moved else layer.scope.unquantized, values)
    picks, like = _picks(layer, source), layer.like(source)
    result = indexing.scatter(layer.graph, source, picks, updates, like, reduction)
    return Value.of(result, dtype=values[0].dtype)


@converts("TopK", note="Always sorted. Equal values keep their order.")
def _top_k(layer: OnnxLayer) -> list[Value]:
    value, (count,) = layer.input(), layer.integers("k", 1)
    source = layer.scope.arranged(value, value.order)
    axis = value.order.index(resolve_axis(layer.attribute("axis", -1), value.rank))
    kind = layer.attribute("largest", 1)
    likes = layer.like(source), Tensor(layer.outputs[-1], (), "int64")
    best, places = indexing.top_k(layer.graph, source, count, axis, "max" if kind else "min", likes)
    return [Value.of(best, value.order, value.dtype), Value.of(places, value.order)]
