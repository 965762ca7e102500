"""An ONNX graph as plain values, with its nodes in an order that can run.

The onnx package is imported late, as Relax modules use these values too, and do not need it.
"""

from __future__ import annotations

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from microtick.compiler import limits
from microtick.compiler.frontends.common.refusal import SPARSE, intact, supported, within_limit
from microtick.compiler.frontends.onnx.functions import inlined
from microtick.model import Array
from microtick.system.files import to_text

if TYPE_CHECKING:
    import onnx

# Microsoft's domain has the quantised operators that onnxruntime's quantiser writes.
_KNOWN_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
_WIDENED = {"int4": "int8", "uint4": "uint8"} | dict.fromkeys(
    ("float16", "bfloat16", "float64"), "float32"
)


@dataclass(frozen=True, eq=False)
class StoredNode:
    index: int
    name: str
    op: str
    inputs: tuple[str, ...]
    """Empty for one that is left out."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    label: str
    """The operator in the file, of which this node may be one step."""
    convert: Callable[[Any], Any] | None = None
    """Its own converter, for a node of another format that ONNX has no operator for."""

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """Its inputs, and what its bodies read from around them."""
        bodies = (each for each in self.attributes.values() if isinstance(each, StoredGraph))
        return (*filter(None, self.inputs), *(name for body in bodies for name in body.outer_names))


@dataclass(frozen=True)
class StoredInput:
    name: str
    dtype: str
    shape: tuple[int | str, ...] | None
    """An open dimension is its name."""


@dataclass(frozen=True)
class StoredGraph:
    opset: int
    inputs: tuple[StoredInput, ...]
    outputs: tuple[str, ...]
    constants: Mapping[str, onnx.TensorProto]
    nodes: tuple[StoredNode, ...]

    @property
    def outer_names(self) -> list[str]:
        own = {*self.constants, *(given.name for given in self.inputs)}
        own.update(name for node in self.nodes for name in node.outputs)
        read = (*(name for node in self.nodes for name in node.reads), *self.outputs)
        return [name for name in dict.fromkeys(read) if name not in own]


def read_graph(model: onnx.ModelProto) -> StoredGraph:
    # The opsets come last in the file, so a truncated one lacks them.
    opsets = [entry.version for entry in model.opset_import if entry.domain in _KNOWN_DOMAINS[:2]]
    intact(
        model.graph.output and (model.opset_import or model.ir_version < 3), "its end is missing"
    )
    return _graph(inlined(model).graph, max(opsets, default=1))


def _graph(graph: onnx.GraphProto, opset: int) -> StoredGraph:
    within_limit(len(graph.node), limits.MAX_TENSORS, "nodes")
    within_limit(len(graph.initializer), limits.MAX_TENSORS, "tensors")
    supported(not graph.sparse_initializer, SPARSE)
    constants = {_text(tensor.name): tensor for tensor in graph.initializer}
    inputs = [_input(info) for info in graph.input[: limits.MAX_TENSORS]]
    inputs = [given for given in inputs if given.name not in constants]
    within_limit(max(len(inputs), len(graph.output)), limits.MAX_OPERANDS, "inputs or outputs")
    intact(len({given.name for given in inputs}) == len(inputs), "an input is listed twice")
    nodes = _in_run_order([_node(index, node, opset) for index, node in enumerate(graph.node)])
    outputs = tuple(_text(info.name) for info in graph.output)
    return StoredGraph(opset, tuple(inputs), outputs, constants, nodes)


def type_name(code: int) -> str:
    from onnx import TensorProto

    name = str(TensorProto.DataType.Name(code)).lower()
    return {"float": "float32", "double": "float64"}.get(name, name)


def widened(dtype: str) -> str:
    """The type that values of `dtype` are computed in."""
    return _WIDENED.get(dtype, dtype)


def tensor_values(tensor: onnx.TensorProto) -> Array:
    from onnx import numpy_helper

    dtype = widened(type_name(tensor.data_type))
    is_usable = re.fullmatch(r"float32|bool|u?int(8|16|32|64)", dtype)
    supported(is_usable, f"it uses {dtype} values")
    intact(tensor.data_location != tensor.EXTERNAL, "its weights are missing")
    within_limit(len(tensor.dims), limits.MAX_RANK, "dimensions in one tensor")
    is_backed = min(tensor.dims, default=0) >= 0 and math.prod(tensor.dims) <= 2 * tensor.ByteSize()
    intact(is_backed, "a constant has fewer values than its shape")
    return np.asarray(numpy_helper.to_array(tensor).astype(dtype, copy=False))


def _text(text: str | bytes) -> str:
    """Protobuf hands over bytes where a string is not valid UTF-8."""
    return to_text(text) if isinstance(text, bytes) else text


def _input(info: onnx.ValueInfoProto) -> StoredInput:
    if kind := {"sequence_type": "sequence", "map_type": "map"}.get(info.type.WhichOneof("value")):
        return StoredInput(_text(info.name), kind, ())
    tensor = info.type.tensor_type
    within_limit(len(tensor.shape.dim), limits.MAX_RANK, "dimensions in one tensor")
    shape = tuple(map(_extent, tensor.shape.dim))
    has_shape = tensor.HasField("shape")
    return StoredInput(_text(info.name), type_name(tensor.elem_type), shape if has_shape else None)


def _extent(dimension: onnx.TensorShapeProto.Dimension) -> int | str:
    """A size of 0 counts as open, since an input with no elements cannot run."""
    if dimension.dim_value > 0:
        return int(dimension.dim_value)
    is_zero = dimension.HasField("dim_value") and not dimension.dim_value
    return "0, taken as open" if is_zero else _text(dimension.dim_param) or "?"


def _node(index: int, node: onnx.NodeProto, opset: int) -> StoredNode:
    from onnx import helper

    longest = max(len(node.input), len(node.output), len(node.attribute))
    within_limit(longest, limits.MAX_OPERANDS, "inputs or outputs in one place")
    intact(node.output, "a node has no output")
    op = _text(node.op_type)
    op = op if node.domain in _KNOWN_DOMAINS else f"{_text(node.domain)}.{op}"
    attributes = {}
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        if attribute.type == attribute.GRAPH:
            value = _graph(value, opset)
        attributes[_text(attribute.name)] = _text(value) if isinstance(value, bytes) else value
    inputs, outputs = tuple(map(_text, node.input)), tuple(map(_text, node.output))
    return StoredNode(index, _text(node.name) or outputs[0], op, inputs, outputs, attributes, op)


def _in_run_order(nodes: Sequence[StoredNode]) -> tuple[StoredNode, ...]:
    """As near to the file's order as may be. Some quantisers leave their nodes unsorted."""
    makers = {name: node.index for node in nodes for name in node.outputs if name}
    awaited = [{makers[name] for name in node.reads if name in makers} for node in nodes]
    followers = defaultdict(list)
    for index, earlier in enumerate(awaited):
        for maker in earlier:
            followers[maker].append(index)
    ready, ordered = [index for index, earlier in enumerate(awaited) if not earlier], []
    while ready:
        ordered.append(nodes[done := heapq.heappop(ready)])
        for index in followers[done]:
            awaited[index].remove(done)
            if not awaited[index]:
                heapq.heappush(ready, index)
    intact(len(ordered) == len(nodes), "its nodes form a cycle")
    return tuple(ordered)
