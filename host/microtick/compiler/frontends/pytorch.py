"""A program of `torch.export` to a Relax module, through TVM's importer."""

import io
import logging
import warnings
from typing import Any

from microtick.compiler.file_errors import bad_model
from microtick.compiler.frontends.pytorch_calls import Calls
from microtick.compiler.source import ModelFile
from microtick.errors import UsageError
from microtick.system.extras import missing_extra


def to_relax_module(file: ModelFile) -> Any:
    try:
        import torch
        import torch.ao.quantization.fx._decomposed  # PT2E's operators, which no file loads without
    except ImportError as error:
        raise missing_extra("torch", "torch", f"reading {file.path}") from error
    from tvm.relax.frontend.torch import from_exported_program

    logging.getLogger("torch.export").setLevel(logging.ERROR)  # it logs a traceback, and raises
    with warnings.catch_warnings(action="ignore"):
        try:
            program = torch.export.load(io.BytesIO(file.data))
        except Exception as error:
            problem = f"cannot be loaded by PyTorch {torch.__version__} ({_first_line(error)})"
            raise bad_model(file.path, f"{problem}; export it again with that version") from error
        table = torch.export.default_decompositions()
        for operator in Calls(program).kept_whole():
            del table[operator]
        decomposed = program.run_decompositions(table)
        _check_for_inference(file, program, decomposed.graph_signature.buffers_to_mutate)
        converters = Calls(decomposed).converters
        try:
            return from_exported_program(
                decomposed,
                custom_convert_map=converters,
                run_ep_decomposition=False,
            )
        except Exception as error:  # TVM's importer refuses by assertions, among others
            raise UsageError(
                f"TVM cannot import {file.path}: {_first_line(error)}",
                fix="try it as ONNX, from torch.onnx.export",
                kind="unsupported",
            ) from error


def _check_for_inference(file: ModelFile, program: Any, written_buffers: object) -> None:
    if program.range_constraints:
        problem, fix = "has dynamic shapes", "export it without dynamic_shapes"
    elif any(map(_is_training, program.graph.nodes)):
        problem, fix = "was exported in training mode", "call model.eval() before exporting it"
    elif any("choose_qparams" in str(node.target) for node in program.graph.nodes):
        problem, fix = "is quantised dynamically", "calibrate it with a static configuration"
    elif written_buffers:
        problem, fix = "writes to its buffers", "make that state an input and an output"
    else:
        return
    raise UsageError(f"{file.path} {problem}", fix=fix, kind="unsupported")


def _is_training(node: Any) -> bool:
    arguments = getattr(getattr(node.target, "_schema", None), "arguments", ())
    given = dict(zip((each.name for each in arguments), node.args, strict=False)) | node.kwargs
    is_inert = given.get("p") == 0 or given.get("dropout") == 0
    has_statistics = given.get("running_mean", True) is not None
    return bool((given.get("training") or given.get("train")) and has_statistics and not is_inert)


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]
