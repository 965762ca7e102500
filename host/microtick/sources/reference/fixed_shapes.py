"""Gets a runtime's answers as the tensors that microtick gives: no maps, text or missing rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from microtick.compiler.onnx_file import all_nodes, parse
from microtick.compiler.source import ModelFile
from microtick.model import Array, CompiledModel
from microtick.sources.reference_worker import packed, unpacked

_POST_PROCESS = b"TFLite_Detection_PostProcess"


class Asking(NamedTuple):
    data: bytes
    tensors: Sequence[int | str]
    """Those to ask for, or none for the outputs."""
    mend: Callable[[list[Array]], list[Array]] = list
    obstacle: str = ""
    """What the runtime would get wrong."""


def in_fixed_shapes(file: ModelFile, model: CompiledModel, tensors: Sequence[int | str]) -> Asking:
    if file.format == "onnx":
        return _of_onnx(file, model, tensors)
    if any(_POST_PROCESS.decode() == layer.op for layer in model.layers):
        return _of_detector(file.data, [int(index) for index in tensors])
    return Asking(file.data, tensors)


def _of_onnx(file: ModelFile, model: CompiledModel, tensors: Sequence[int | str]) -> Asking:
    data = file.data
    if b"ZipMap" in data:
        proto = parse(file.path, data)
        for node in (node for node in all_nodes(proto.graph) if node.op_type == "ZipMap"):
            node.op_type, node.domain = "Identity", ""
            del node.attribute[:]
        for info in (*proto.graph.output, *proto.graph.value_info):
            if info.type.HasField("sequence_type"):
                info.ClearField("type")
        if not any(each.domain in ("", "ai.onnx") for each in proto.opset_import):
            proto.opset_import.add(version=13)
        data = proto.SerializeToString()
    is_padded = any(layer.op == "NonMaxSuppression" for layer in model.layers)

    def mended(values: Array, shape: tuple[int, ...]) -> Array:
        if values.dtype.kind in "OU":
            return np.array([model.classes.index(text) for text in values.flat], np.int64)
        if not is_padded or values.ndim != len(shape) or np.greater(values.shape, shape).any():
            return values
        missing = [(0, most - n) for n, most in zip(values.shape, shape, strict=True)]
        blank = -(values.dtype.kind == "i")
        return np.pad(values, missing, constant_values=blank) if shape else values

    def mend(found: list[Array]) -> list[Array]:
        """The outputs come first, and with cuts once more at the end."""
        found = list(found)
        for place, output in enumerate(() if tensors else model.outputs):
            for at in {place, len(found) - len(model.outputs) + place}:
                found[at] = mended(found[at], output.shape)
        return found

    return Asking(data, tensors, mend)


def _of_detector(data: bytes, tensors: Sequence[int]) -> Asking:
    """tflite-micro needs the outputs' shapes in the file, and leaves unused rows as they were."""
    from flatbuffers import flexbuffers
    from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

    root = unpacked(data, schema)
    graph, is_shaped = root.subgraphs[0], True
    counters: dict[int, tuple[int, int]] = {}  # the tensor that counts its rows, and their number
    for operator in graph.operators:
        code, made = root.operatorCodes[operator.opcodeIndex], list(map(int, operator.outputs))
        if code.customCode == _POST_PROCESS:
            options = flexbuffers.Loads(bytes(operator.customOptions))
            if options["max_classes_per_detection"] > 1 and not options.get("use_regular_nms"):
                return Asking(data, tensors, obstacle="misplaces a detection's further classes")
            rows = int(options["max_detections"] * options["max_classes_per_detection"])
            counters |= dict.fromkeys(made[:3], (made[3], rows))
            for index, shape in zip(made, ([1, rows, 4], [1, rows], [1, rows], [1]), strict=True):
                if graph.tensors[index].shape is None or not len(graph.tensors[index].shape):
                    graph.tensors[index].shape, is_shaped = shape, False
        elif code.builtinCode == schema.BuiltinOperator.QUANTIZE and operator.inputs[0] in counters:
            counters[made[0]] = counters[operator.inputs[0]]
    if not is_shaped:
        data = packed(root)
    wanted: list[int] = [*tensors] or list(map(int, graph.outputs))
    asked = wanted + [count for count, _ in counters.values()]

    def mend(found: list[Array]) -> list[Array]:
        known: dict[int, Any] = dict(zip(asked, found, strict=True))
        for index in counters.keys() & wanted:
            (count, rows), values = counters[index], known[index]
            zero = 0 if values.dtype.kind == "f" else graph.tensors[index].quantization.zeroPoint[0]
            known[index] = values = values.copy()
            values.reshape(rows, -1)[int(known[count].item()) :] = zero
        return [known[index] for index in wanted]

    return Asking(data, asked, mend)
