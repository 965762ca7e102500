"""Runs a model on its own runtime. It is a process apart, as a runtime may abort on a model.

    worker.py FOLDER

FOLDER holds `model`, `job.json` and `inputs.npz`, and gets `outputs.npz`. The arrays of both are in
the model's order, and their first axis is the sample.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Infer = Callable[[list[NDArray[Any]]], list[NDArray[Any]]]


def _tflite_micro(model: bytes, job: dict[str, Any]) -> Infer:
    from tflite_micro import runtime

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


def _onnxruntime(model: bytes, job: dict[str, Any]) -> Infer:
    import onnxruntime

    if job["tensors"]:
        import onnx

        proto = onnx.load_from_string(model)
        missing = set(job["tensors"]) - {output.name for output in proto.graph.output}
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in missing)
        model = proto.SerializeToString()
    options = onnxruntime.SessionOptions()
    # Its fused integer kernels differ by processor, and saturate on some.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # or a warning would be taken for the reason of a refusal
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [tensor.name for tensor in session.get_inputs()]
    return lambda inputs: list(
        session.run(job["tensors"] or None, dict(zip(names, inputs, strict=True)))
    )


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_bytes())
    start = {"tflite-micro": _tflite_micro, "onnxruntime": _onnxruntime}[job["runtime"]]
    infer = start((folder / "model").read_bytes(), job)
    with np.load(folder / "inputs.npz") as stored:
        inputs = list(stored.values())
    results = [infer([values[i, ...] for values in inputs]) for i in range(job["sample_count"])]
    np.savez(folder / "outputs.npz", *map(np.stack, zip(*results, strict=True)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
