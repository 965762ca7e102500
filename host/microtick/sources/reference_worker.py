"""Runs a model on its own runtime. It is a process apart, as a runtime may abort on a model."""

import copy
import io
from collections.abc import Callable
from typing import Any

import flatbuffers
import numpy as np
from numpy.typing import NDArray

Infer = Callable[[list[NDArray[Any]]], list[NDArray[Any]]]


def unpacked(model: bytes, schema: Any) -> Any:
    """A TFLite model as objects that can be changed, and `packed` again."""
    root = schema.ModelT.InitFromPackedBuf(model, 0)
    for buffer in root.buffers or ():
        if buffer.offset > 1:  # stored after the flatbuffer
            buffer.data = np.frombuffer(model, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    return root


def packed(root: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _tflite_micro(model: bytes, job: dict[str, Any]) -> Infer:
    from tflite_micro import runtime

    _refuse_misread(model)
    model = _with_wide_biases(model)
    configs = runtime.InterpreterConfig
    config = configs.kPreserveAllTensors if job["tensors"] else configs.kAllocationRecording
    interpreter = None

    def infer(inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        nonlocal interpreter
        # reset() zeroes resource variables, whose initial value need not be zero.
        if interpreter is None or job["stateful"]:
            interpreter = runtime.Interpreter(model, [], job["arena_bytes"], config)
        for index, values in enumerate(inputs):
            shape = interpreter.get_input_details(index)["shape"]
            interpreter.set_input(values.reshape(shape), index)
        interpreter.invoke()
        if job["tensors"]:
            return [np.array(interpreter.GetTensor(i, 0)["tensor_data"]) for i in job["tensors"]]
        return [np.array(interpreter.get_output(i)) for i in range(job["output_count"])]

    return infer


def _refuse_misread(model: bytes) -> None:
    """What tflite-micro takes without a word, and gets wrong."""
    import tflite

    root = tflite.Model.GetRootAs(model, 0)
    graphs = [root.Subgraphs(n) for n in range(root.SubgraphsLength())]
    if any(g.Tensors(n).Sparsity() for g in graphs for n in range(g.TensorsLength())):
        raise ValueError("it reads sparse weights as if they were dense")
    for graph, operator in (
        (g, g.Operators(n)) for g in graphs for n in range(g.OperatorsLength())
    ):
        code = root.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
        is_greater = code == tflite.BuiltinOperator.GREATER
        if is_greater and graph.Tensors(operator.Inputs(0)).Type() == tflite.TensorType.INT16:
            raise ValueError("it compares int16 values with factors that it never sets")
        # It would keep one shape for all turns, overrun its tensors, and may never end.
        if operator.BuiltinOptionsType() == tflite.BuiltinOptions.WhileOptions:
            options = tflite.WhileOptions()
            options.Init(model, operator.BuiltinOptions().Pos)
            body = graphs[options.BodySubgraphIndex()]
            tensors = map(body.Tensors, range(body.TensorsLength()))
            if any(np.any(tensor.ShapeSignatureAsNumpy() < 0) for tensor in tensors):
                raise ValueError("it cannot run a loop in which a tensor changes its shape")


def _with_wide_biases(model: bytes) -> bytes:
    """tflite-micro reads the bias of an int16 TRANSPOSE_CONV as int64, even where it is int32."""
    from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

    root, types = unpacked(model, schema), schema.TensorType
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in root.operatorCodes or ()]
    narrow = [
        (graph.tensors, operator)
        for graph in root.subgraphs
        for operator in graph.operators or ()
        if codes[operator.opcodeIndex] == schema.BuiltinOperator.TRANSPOSE_CONV
        and [graph.tensors[i].type for i in operator.inputs[2:4] if i >= 0]
        == [types.INT16, types.INT32]
    ]
    if not narrow:
        return model
    for tensors, operator in narrow:
        bias, buffer = copy.copy(tensors[operator.inputs[3]]), schema.BufferT()  # it may be shared
        if (stored := root.buffers[bias.buffer].data) is None:
            raise ValueError("it misreads an int32 bias of an int16 TRANSPOSE_CONV")
        buffer.data = stored.view("<i4").astype("<i8").view(np.uint8)
        bias.type, bias.buffer = types.INT64, len(root.buffers)
        operator.inputs = [*operator.inputs[:3], len(tensors)]
        root.buffers.append(buffer)
        tensors.append(bias)
    return packed(root)


def _onnxruntime(model: bytes, job: dict[str, Any]) -> Infer:
    import onnx

    proto = onnx.load_from_string(model)
    _avoid_saturation(proto.graph)
    outputs = [output.name for output in proto.graph.output]
    whole = _session(proto, job["tensors"] or outputs)
    cuts = job["cuts"]
    if cuts is None:
        return whole
    in_pieces = None

    def infer(values: list[NDArray[Any]]) -> list[NDArray[Any]]:
        nonlocal in_pieces
        count = len(values) - len(cuts)
        if in_pieces is None:
            _cut(proto.graph, dict(zip(cuts, values[count:], strict=True)))
            in_pieces = _with_exact_spectra(proto, [*cuts, *outputs])
        return whole(values[:count]) + in_pieces(values)

    return infer


def _with_exact_spectra(proto: Any, tensors: list[str]) -> Infer:
    """onnxruntime's Fourier transforms are too coarse to judge by, so float64 ones stand in."""
    exact = {
        node.output[0]: (list(filter(None, node.input)), _in_float64(proto, node))
        for node in proto.graph.node
        if node.op_type in ("STFT", "DFT") and node.output[0] in tensors
    }
    needed = [each for name in tensors for each in (exact[name][0] if name in exact else [name])]
    session = _session(proto, needed)

    def infer(values: list[NDArray[Any]]) -> list[NDArray[Any]]:
        found = dict(zip(needed, session(values), strict=True))
        made = {name: run({k: found[k] for k in read}) for name, (read, run) in exact.items()}
        return [(found | made)[name] for name in tensors]

    return infer


def _in_float64(proto: Any, node: Any) -> Callable[[dict[str, Any]], NDArray[Any]]:
    """It gives the result, stacked on the largest magnitude in each value's frame."""
    from onnx.reference import ReferenceEvaluator

    opset = next(each.version for each in proto.opset_import if each.domain in ("", "ai.onnx"))
    stated = {each.name: each.i for each in node.attribute}
    evaluator: Any = ReferenceEvaluator(node, opsets={"": opset})

    def short_time(signal: Any, hop: Any, window: Any, length: Any) -> NDArray[Any]:
        """ONNX's own evaluator takes a frame at a time, and ten times as long."""
        window = np.ones(length.item()) if window is None else window
        values = np.atleast_3d(signal) @ np.array([1, 1j])[: np.atleast_3d(signal).shape[2]]
        frames = np.lib.stride_tricks.sliding_window_view(values, len(window), 1)[:, :: hop.item()]
        count = len(window) // 2 + 1 if stated.get("onesided", 1) else None
        bins = np.fft.fft(frames * window)[..., :count]
        return np.stack([bins.real, bins.imag], -1)

    def run(given: dict[str, Any]) -> NDArray[Any]:
        wide = {k: v.astype(np.float64) if v.dtype.kind == "f" else v for k, v in given.items()}
        operands: list[Any] = [*map(wide.get, node.input), None, None, None]
        if node.op_type == "STFT":
            result, axis = short_time(*operands[:4]), -2
        else:
            [result] = evaluator.run(None, wide)
            usual = stated.get("axis", -2 if opset >= 20 else 1)
            axis = usual if operands[2] is None else operands[2].item()
        peaks = np.sqrt(np.einsum("...i,...i", result, result))[..., None].max(axis, keepdims=True)
        return np.stack(np.broadcast_arrays(result, peaks))

    return run


def _cut(graph: Any, examples: dict[str, NDArray[Any]]) -> None:
    """Whatever reads one of these tensors gets a new input of the graph in its place."""
    from onnx import helper

    fed = {name: f"microtick/fed/{index}" for index, name in enumerate(examples)}
    pending = list(graph.node)
    while pending:
        node = pending.pop()
        node.input[:] = [fed.get(name, name) for name in node.input]
        inner = [each for attribute in node.attribute for each in attribute.g.node]
        if any(each.op_type == "QuantizeLinear" for each in inner):
            raise ValueError("it does not show the activations within a loop or a branch")
        pending += inner
    for name, values in examples.items():
        code = helper.np_dtype_to_tensor_dtype(values.dtype)
        graph.input.append(helper.make_tensor_value_info(fed[name], code, values.shape))


def _avoid_saturation(graph: Any) -> None:
    """On x86 without VNNI, onnxruntime saturates sums of uint8 times int8, and not of two uint8."""
    from onnx import TensorProto, numpy_helper

    stored = {tensor.name: tensor for tensor in graph.initializer}
    for index, node in enumerate(graph.node):
        if node.op_type not in ("QLinearConv", "QLinearMatMul", "QGemm"):
            continue
        types = [stored[name].data_type for name in node.input[2:6] if name in stored]
        if types == [TensorProto.UINT8, TensorProto.INT8, TensorProto.FLOAT, TensorProto.INT8]:
            for position in (3, 5):  # the weights and their zero points
                values = numpy_helper.to_array(stored[node.input[position]]).astype(np.int16)
                node.input[position] = name = f"microtick/unsigned/{index}/{position}"
                unsigned = np.asarray(values + 128, np.uint8)
                graph.initializer.append(numpy_helper.from_array(unsigned, name))


def _session(proto: Any, tensors: list[str]) -> Infer:
    import onnx
    import onnxruntime

    missing = set(tensors) - {output.name for output in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in missing)
    options = onnxruntime.SessionOptions()
    # Its fused integer kernels differ by processor, and saturate on some.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # or a warning would be taken for the reason of a refusal
    options.intra_op_num_threads = 1
    model = proto.SerializeToString()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [tensor.name for tensor in session.get_inputs()]
    wanted = list(dict.fromkeys(tensors))

    def infer(inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        results = session.run(wanted, dict(zip(names, inputs, strict=True)))
        found = dict(zip(wanted, results, strict=True))
        return [found[name] for name in tensors]

    return infer


def _torch(model: bytes, job: dict[str, Any]) -> Infer:
    import torch
    import torch.ao.quantization.fx._decomposed  # PT2E's operators

    torch.set_num_threads(1)
    module, cuts = torch.export.load(io.BytesIO(model)).module(), job["cuts"] or []
    module.graph.eliminate_dead_code()
    # By the names that the compiler gives them: their place among all that quantise.
    nodes = (node for node in module.graph.nodes if ".quantize_per_" in str(node.target))
    names = {node: f"quantize_{index}" for index, node in enumerate(nodes)}
    fed: dict[str, Any] = {}
    made: dict[str, Any] = {}

    class Cutting(torch.fx.Interpreter):  # type: ignore[misc]
        def run_node(self, node: Any) -> Any:
            made[names.get(node, "")] = result = super().run_node(node)
            return fed.get(names.get(node, ""), result)

    def infer(values: list[NDArray[Any]]) -> list[NDArray[Any]]:
        tensors, count = [torch.tensor(each) for each in values], len(values) - len(cuts)
        fed.clear()
        results = [*Cutting(module).run(*tensors[:count], enable_io_processing=False)]
        if cuts:
            fed.update(zip(cuts, tensors[count:], strict=True))
            last = Cutting(module).run(*tensors[:count], enable_io_processing=False)
            results += [*(made[name] for name in cuts), *last]
        return [result.detach().numpy() for result in results]

    return infer


def run(model: bytes, job: dict[str, Any], samples: list[list[Any]]) -> list[list[NDArray[Any]]]:
    start = {"tflite-micro": _tflite_micro, "onnxruntime": _onnxruntime, "torch": _torch}
    infer = start[job["runtime"]](model, job)

    def copied(arrays: list[Any]) -> list[NDArray[Any]]:
        """A runtime wants its inputs contiguous, and may use an output's memory again."""
        return [np.array(each, order="C") for each in arrays]

    return [copied(infer(copied(sample))) for sample in samples]
