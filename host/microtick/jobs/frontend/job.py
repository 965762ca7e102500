"""A recipe as a plain ONNX model, from int16 samples to float32 features."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from microtick.jobs.frontend import weights
from microtick.jobs.frontend.recipe import Recipe
from microtick.model import Recorded
from microtick.system.extras import import_extra
from microtick.system.files import write_atomically

# The first that has STFT, and the version of the format that came with it.
_OPSET, _IR_VERSION = 17, 8
_FULL_SCALE = 2**15
_PER_NEPER = {"none": 1, "ln": 1, "log10": 1 / math.log(10), "db": 10 / math.log(10)}


class _Chain:
    """Nodes that each take the result of the one before."""

    def __init__(self, onnx: Any, first: str) -> None:
        self._onnx, self.last = onnx, first
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def then(self, name: str, op: str, *operands: Any, **attributes: Any) -> None:
        """Whole numbers are stored as int64, and others as float32."""
        names = [f"{name}_{position}" for position in range(1, len(operands) + 1)]
        for key, values in zip(names, map(np.asarray, operands), strict=True):
            values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
            self.constants.append(self._onnx.numpy_helper.from_array(values, key))
        make = self._onnx.helper.make_node
        self.nodes.append(make(op, [self.last, *names], [name], name, **attributes))
        self.last = name


def write_frontend(recipe: Recipe, path: Path) -> list[str]:
    """Gives notes for the user."""
    onnx = import_extra("onnx", "onnx", f"writing {path}")
    helper, types, chain = onnx.helper, onnx.TensorProto, _Chain(onnx, "pcm")
    chain.then("real", "Cast", to=types.FLOAT)
    _add_spectrum(chain, recipe)
    notes = []
    if recipe.kind != "spectrum":
        filters = weights.mel_filters(recipe)
        chain.then("mel", "MatMul", filters)
        if empty := (~filters.any(axis=0)).sum():
            notes.append(
                f"{empty} of the {recipe.mels} mel bands lie between the bins of the FFT, and are "
                "always empty; give fewer --mels or a longer --fft."
            )
    _add_logarithm(chain, recipe)
    if recipe.kind == "mfcc":
        chain.then("mfcc", "MatMul", weights.cosines(recipe))
    chain.then("features", "Identity")
    graph = helper.make_graph(
        chain.nodes,
        recipe.kind,
        [helper.make_tensor_value_info("pcm", types.INT16, (1, recipe.samples))],
        [
            helper.make_tensor_value_info(
                "features", types.FLOAT, (1, recipe.frames, recipe.features)
            )
        ],
        chain.constants,
        doc_string=json.dumps(asdict(recipe)),
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="microtick"
    )
    helper.set_model_props(model, Recorded(recipe.rate).metadata)
    write_atomically(path, model.SerializeToString())
    return notes


def _add_spectrum(chain: _Chain, recipe: Recipe) -> None:
    chain.then("scaled", "Mul", 1 / _FULL_SCALE)
    if recipe.pre_emphasis:
        chain.then("channel", "Unsqueeze", [1])
        chain.then("emphasised", "Conv", [[[-recipe.pre_emphasis, 1.0]]], pads=[1, 0])
    chain.then("signal", "Reshape", [0, -1, 1])
    if spare := recipe.fft - recipe.window:  # STFT's frames are as long as its transform
        chain.then("padded", "Pad", [0, 0, 0, 0, spare, 0])
    chain.then("stft", "STFT", recipe.hop, weights.window(recipe), recipe.fft)
    reduction = "ReduceL2" if recipe.power == 1 else "ReduceSumSquare"
    chain.then("spectrum", reduction, axes=[-1], keepdims=0)


def _add_logarithm(chain: _Chain, recipe: Recipe) -> None:
    if recipe.log != "none":
        chain.then("floored", recipe.floor_mode.title(), float(recipe.floor))
        chain.then("log", "Log")
    if (gain := recipe.scale * _PER_NEPER[recipe.log]) != 1:
        chain.then("level", "Mul", float(gain))
    if recipe.offset:
        chain.then("offset", "Add", float(recipe.offset))
    if recipe.clip:
        chain.then("clipped", "Clip", *map(float, recipe.clip))
