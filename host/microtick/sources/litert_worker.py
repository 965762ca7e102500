"""Runs a TFLite model on LiteRT's reference kernels, in a process apart as `reference_worker`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from microtick.sources.reference_worker import packed, unpacked


def run(model: bytes, job: dict[str, Any], samples: list[list[Any]]) -> list[list[NDArray[Any]]]:
    """A cut's name starts with its tensor's index."""
    from ai_edge_litert import schema_py_generated as schema

    root = unpacked(model, schema)
    _refuse_other_arithmetic(root, schema)
    graph, cuts = root.subgraphs[0], [int(name.split(":")[0]) for name in job["cuts"] or ()]
    count, outputs = len(graph.inputs), list(graph.outputs)
    for tensor in graph.tensors:
        # Old converters gave a bias the axis of its weights, which only tflite-micro lets pass.
        if tensor.quantization and np.size(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0
    graph.outputs = job["tensors"] or outputs
    found = _run(root, [sample[:count] for sample in samples], job["stateful"])
    if not cuts:
        return found
    # Whatever reads a cut gets a new input of the graph in its place.
    fed = {index: len(graph.tensors) + place for place, index in enumerate(cuts)}
    graph.tensors += [copy.copy(graph.tensors[index]) for index in cuts]
    for operator in graph.operators:
        operator.inputs = [fed.get(index, index) for index in operator.inputs]
    graph.inputs, graph.outputs = [*graph.inputs, *fed.values()], cuts + outputs
    pieces = _run(root, samples, job["stateful"])
    return [whole + each for whole, each in zip(found, pieces, strict=True)]


def _run(root: Any, samples: Sequence[Sequence[Any]], stateful: bool) -> list[list[NDArray[Any]]]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    graph, root.signatureDefs = root.subgraphs[0], None
    wanted = list(map(int, graph.outputs))
    graph.outputs = list(dict.fromkeys(wanted))
    content, interpreter, found = packed(root), None, []
    for sample in samples:
        if interpreter is None or stateful:
            interpreter = Interpreter(
                model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
            )
            interpreter.allocate_tensors()
        for details, values in zip(interpreter.get_input_details(), sample, strict=True):
            interpreter.set_tensor(details["index"], np.array(values).reshape(details["shape"]))
        interpreter.invoke()
        found.append(list(map(interpreter.get_tensor, wanted)))
    return found


def _refuse_other_arithmetic(root: Any, schema: Any) -> None:
    """Where LiteRT would differ by more than a layer's rounding, though neither is wrong."""
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    kinds = schema.TensorType
    if any(len(set(graph.outputs)) < len(graph.outputs) for graph in root.subgraphs[1:]):
        raise ValueError("it fills only one output where a branch gives a tensor twice")
    for graph, operator in ((g, each) for g in root.subgraphs for each in g.operators or ()):
        code = root.operatorCodes[operator.opcodeIndex]
        name = names.get(max(code.builtinCode, code.deprecatedBuiltinCode), "CUSTOM")
        if name == "CUSTOM":
            raise ValueError("its custom operators are not those of tflite-micro")
        used = [graph.tensors[i] for i in (*operator.inputs, *operator.outputs) if i >= 0]
        stated = [t.quantization for t in used if t.quantization]
        scales = {(q.scale[0], q.zeroPoint[0]) for q in stated if np.ndim(q.scale) and len(q.scale)}
        if not scales or name in ("QUANTIZE", "DEQUANTIZE", "ASSIGN_VARIABLE"):
            continue
        if graph is not root.subgraphs[0]:
            raise ValueError("it does not show the activations within a loop or a branch")
        types = {each.type for each in used}
        if (
            types & {kinds.UINT8, kinds.FLOAT32}  # uint8 layers, or float ones with int8 weights
            or name == "SUM"
            or (name == "RSQRT" and kinds.INT16 in types)
            or (name == "RELU6" and len(scales) > 1)
        ):
            raise ValueError(f"it computes such a {name} otherwise than tflite-micro")
