"""TFLite to TFLite, with ai-edge-quantizer."""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ai_edge_quantizer
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils
from ai_edge_quantizer import qtyping
from ai_edge_quantizer.algorithm_manager import AlgorithmName
from ai_edge_quantizer.calibrator import Calibrator
from ai_edge_quantizer.recipe_manager import RecipeManager
from ai_edge_quantizer.utils.qsv_utils import min_max_update

from microtick.model import Array
from microtick.sources.quantizers.losses import Trace, layer_losses
from microtick.sources.quantizers.request import (
    PERCENTILE,
    Mix,
    Node,
    NotFloatError,
    Quantized,
    Request,
    Tensors,
)

# Among a trace's tensors, which all have names, this stands for the first output.
_OUTPUT = ""


class Quantizer:
    def __init__(self, request: Request, base: Mix, _folder: Path) -> None:
        model = flatbuffer_utils.read_model_from_bytearray(bytearray(request.model))
        graph = model.subgraphs[0]
        if any(map(_is_reduced, graph.tensors)):
            raise NotFloatError
        _name_uniquely(model)
        _record(model, request.metadata)
        signature = _signature(model)
        self._request, self._base, self.nodes = request, base, _nodes(model)
        self._model = bytes(flatbuffer_utils.convert_object_to_bytearray(model))
        self._inputs, self._outputs = (
            [_text(graph.tensors[index].name) for index in edge]
            for edge in (graph.inputs, graph.outputs)
        )
        keys = {entry.tensorIndex: _text(entry.name) for entry in signature.inputs}
        feeds = [dict(zip(map(keys.get, graph.inputs), e, strict=True)) for e in request.samples]
        # By default it takes a moving average, in which the last class of a sorted set counts most.
        calibrator = Calibrator(self._model, num_threads=1, qsv_update_func=min_max_update)
        calibrator.calibrate({_text(signature.signatureKey): feeds}, self._recipe({}))
        self._ranges, self._in_float = calibrator.get_model_qsvs(), _trace(self._model)
        is_cut = base.calibration == "percentile"
        spans = _percentiles(self._in_float, request.samples) if is_cut else {}
        spans |= {self._inputs[0]: request.input_span} if request.input_span else {}
        for name in spans.keys() & self._ranges.keys():
            for end, value in zip(("min", "max"), spans[name], strict=True):
                self._ranges[name][end] = np.full_like(self._ranges[name][end], value)

    def quantize(self, types: Mapping[str, str]) -> Quantized:
        recipe, request = self._recipe(types).get_quantization_recipe(), self._request
        quantizer = ai_edge_quantizer.Quantizer(bytearray(self._model), recipe)
        made = quantizer.quantize(copy.deepcopy(self._ranges), enable_progress_report=False)
        trace = _trace(model := bytes(made.quantized_model))
        losses = layer_losses(self.nodes, self._in_float, trace, request.samples)
        return Quantized(model, losses, [trace(each)[_OUTPUT] for each in request.searched])

    def _recipe(self, types: Mapping[str, str]) -> Any:
        """The last rule that fits a layer's outputs holds."""
        recipe, ops, kinds = RecipeManager(), qtyping.TFLOperationName, qtyping.QuantGranularity
        request, usual = self._request, self._base.activations
        granularity = kinds.CHANNELWISE if request.per_channel else kinds.TENSORWISE

        def add(scope: str, op: Any, dtype: str) -> None:
            if dtype == "float32":
                recipe.add_quantization_config(scope, op, algorithm_key=AlgorithmName.NO_QUANTIZE)
            else:
                recipe.add_static_config(scope, op, np.iinfo(dtype).bits, 8, granularity)

        scopes = {node.name: ";".join(node.outputs) for node in self.nodes}
        add(".*", ops.ALL_SUPPORTED, usual)
        for name, dtype in types.items():
            add(f"^{re.escape(scopes[name])};$", ops.ALL_SUPPORTED, dtype)
        for op, edge in ((ops.INPUT, self._inputs), (ops.OUTPUT, self._outputs)):
            beside = {types.get(each.name, usual) for each in self.nodes if each.tensors & {*edge}}
            is_pinned = op == ops.INPUT and request.input_span
            dtype = "int16" if beside - {"int8"} and not is_pinned else usual
            add("^", op, "float32" if request.float_io or beside == {"float32"} else dtype)
        return recipe


def _percentiles(
    trace: Trace, samples: Sequence[Sequence[Array]]
) -> dict[str, tuple[float, float]]:
    """The quantiser knows only minima and maxima. Just each tensor's two tails are kept."""
    tails: dict[str, Array] = {}
    for sample in samples:
        for name, values in trace(sample).items():
            kept = int(values.size * len(samples) * (100 - PERCENTILE) / 200) + 1
            ranked = np.sort(np.append(tails.get(name, []), values[np.isfinite(values)]))
            tails[name] = np.delete(ranked, slice(kept, -kept))
    return {name: (e[(e.size - 1) // 2], e[e.size // 2]) for name, e in tails.items() if e.size}


def _record(model: Any, metadata: Mapping[str, str]) -> None:
    model.metadata = [each for each in model.metadata or () if _text(each.name) not in metadata]
    for name, text in metadata.items():
        model.metadata.append(schema.MetadataT(name.encode(), len(model.buffers)))
        model.buffers.append(schema.BufferT(np.frombuffer(text.encode(), np.uint8)))


def _is_reduced(tensor: Any) -> bool:
    has_scale = tensor.quantization is not None and tensor.quantization.scale is not None
    return tensor.type == schema.TensorType.FLOAT16 or (
        has_scale and len(tensor.quantization.scale) > 0
    )


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _name_uniquely(model: Any) -> None:
    """The quantiser knows tensors by name, and a file need not give them any."""
    taken = {""}
    for number, tensor in enumerate(each for graph in model.subgraphs for each in graph.tensors):
        name = _text(tensor.name)
        while name in taken:
            name = f"{name or 'tensor'}_{number}"
        taken.add(name)
        tensor.name = name.encode()


def _signature(model: Any) -> Any:
    """That of the first graph. The quantiser runs a model through one, and older files lack it."""
    graph, known = model.subgraphs[0], model.signatureDefs or []
    if own := next((each for each in known if each.subgraphIndex == 0), None):
        return own

    def entries(indexes: Sequence[int]) -> list[Any]:
        return [schema.TensorMapT(name=graph.tensors[i].name, tensorIndex=i) for i in indexes]

    made = schema.SignatureDefT(entries(graph.inputs), entries(graph.outputs), b"serving_default")
    model.signatureDefs = [made, *known]
    return made


def _nodes(model: Any) -> list[Node]:
    graph, nodes = model.subgraphs[0], []
    computed = {*graph.inputs, *(index for each in graph.operators for index in each.outputs)}
    real = {index for index in computed if graph.tensors[index].type == schema.TensorType.FLOAT32}
    shapes = [[1, *map(int, () if each.shape is None else each.shape)] for each in graph.tensors]
    for operator in graph.operators:
        inputs, outputs = (
            [_text(graph.tensors[index].name) for index in side if index in real]
            for side in (operator.inputs, operator.outputs)
        )
        if outputs:
            shape, constants = shapes[operator.outputs[0]], {*operator.inputs} - computed - {-1}
            weights = max([shape[-1], *(math.prod(shapes[index]) for index in constants)])
            op = flatbuffer_utils.opcode_to_name(model, operator.opcodeIndex)
            nodes.append(Node(outputs[0], op, inputs, outputs, math.prod(shape[:-1]) * weights))
    return nodes


def _trace(model: bytes) -> Trace:
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    graph = flatbuffer_utils.read_model_from_bytearray(bytearray(model)).subgraphs[0]
    computed = {*graph.inputs, *(index for each in graph.operators for index in each.outputs)}
    tensors = [
        each
        for each in interpreter.get_tensor_details()
        if each["index"] in computed and (each["dtype"] == np.float32 or each["quantization"][0])
    ]

    def real(tensor: dict[str, Any]) -> Array:
        values = interpreter.get_tensor(tensor["index"])
        scale, zero_point = tensor["quantization"]
        return np.asarray(scale * (values.astype(np.float32) - zero_point) if scale else values)

    def run(sample: Sequence[Array]) -> Tensors:
        for tensor, values in zip(interpreter.get_input_details(), sample, strict=True):
            scale, zero_point = tensor["quantization"]
            if scale:
                limits = np.iinfo(tensor["dtype"])
                values = np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max)
            interpreter.set_tensor(tensor["index"], values.astype(tensor["dtype"]))
        interpreter.invoke()
        found = {tensor["name"]: real(tensor) for tensor in tensors}
        return found | {_OUTPUT: real(interpreter.get_output_details()[0])}

    return run
