"""Model formats to the one vocabulary of `operators/`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from microtick.compiler import metadata
from microtick.compiler.graph import Graph
from microtick.compiler.joining import join
from microtick.compiler.onnx_file import parse
from microtick.compiler.options import CompileOptions
from microtick.compiler.source import ModelFile, opened, sha256_of
from microtick.compiler.tensor import Tensor
from microtick.errors import UsageError
from microtick.model import Frontend, TensorInfo


def import_model(model: ModelFile | Any, options: CompileOptions, *, traced: bool = False) -> Graph:
    """`model` is a file's content, or a Relax IRModule. For `traced`, see `import_onnx`."""
    if options.frontend is not None:
        return join(*import_parts(model, options))
    # A model's own numbers may overflow; the results are checked where it matters.
    with np.errstate(all="ignore"):
        graph = _import(model, options, traced)
    if len(graph.fixed_inputs) < len(options.fixed_inputs):
        raise UsageError(
            "--fix-input applies only to TFLite and ONNX files; make the value a constant of the "
            "module instead"
        )
    shapes = [tensor.shape for tensor in graph.inputs if tensor.shape]
    if options.input_shapes and [*filter(None, options.input_shapes)] != shapes:
        raise UsageError(
            f"--input-shape does not apply: the model fixes its inputs at {shapes}",
            kind="input_shape",
        )
    return replace(graph, keeps_dead_channels=options.keeps_dead_channels)


def import_parts(model: ModelFile | Any, options: CompileOptions) -> tuple[Graph, Graph]:
    """The front end and the network. --input-shape goes to the first that takes it.

    A network that leaves dimensions open otherwise gets the shapes of the front end's outputs.
    """
    file, alone = opened(options.frontend), replace(options, frontend=None)
    front = _if_shapes_suit(file, replace(alone, fixed_inputs=()))
    if front is None:
        front = import_model(file, replace(alone, fixed_inputs=(), input_shapes=()))
        network = import_model(model, alone)
    else:
        shapes = tuple(tensor.shape for tensor in front.outputs)
        network = (
            _if_shapes_suit(model, replace(alone, input_shapes=()))
            or _if_shapes_suit(model, replace(alone, input_shapes=shapes))
            or import_model(model, replace(alone, input_shapes=()))  # which says what is open
        )
    name = file.path.name if isinstance(file, ModelFile) else "a Relax module"
    ends = map(_described, (front.inputs, front.outputs, network.inputs))
    return front, replace(network, frontend=Frontend(name, sha256_of(file), *ends))


def _if_shapes_suit(model: ModelFile | Any, options: CompileOptions) -> Graph | None:
    try:
        return import_model(model, options)
    except UsageError as error:
        if error.kind != "input_shape":
            raise
        return None


def _described(tensors: Sequence[Tensor]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(t.name, t.shape, t.dtype, -1, t.quantization) for t in tensors)


def _import(model: ModelFile | Any, options: CompileOptions, traced: bool) -> Graph:
    if not isinstance(model, ModelFile):
        from microtick.compiler.frontends.relax import import_relax

        return import_relax(model, traced=traced)
    if model.format == "pytorch":
        from microtick.compiler.frontends.pytorch import to_relax_module
        from microtick.compiler.frontends.relax import import_relax

        return import_relax(to_relax_module(model), str(model.path), traced=traced)
    if model.format == "onnx":
        parsed = parse(model.path, model.data)  # first, since it says how to install onnx
        from microtick.compiler.frontends.onnx import import_onnx

        graph = import_onnx(model.path, parsed, options, traced=traced)
        entries = {each.key: each.value for each in parsed.metadata_props}
        return metadata.described(graph, model, entries)
    from microtick.compiler.frontends.tflite import import_tflite

    return replace(import_tflite(model, options.fixed_inputs), ties_to_even=False)
