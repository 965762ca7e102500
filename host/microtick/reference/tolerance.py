"""How far a stored value may be from the reference's."""

import math

import numpy as np

from microtick.inputs.convert import Array
from microtick.model import CompiledModel

FLOAT_TOLERANCE = 1e-5
"""Absolute for outputs within -1 to 1, and beyond that a share of the largest magnitude."""

QUANTIZED_ONNX_STEPS = 8
"""onnxruntime works in float between the roundings. Layers differ by a step, and steps add up."""


def tolerance_of(expected: Array) -> float:
    if expected.dtype.kind != "f":
        return 0
    return FLOAT_TOLERANCE * float(np.abs(expected[np.isfinite(expected)]).max(initial=1))


def output_steps(model: CompiledModel) -> list[float]:
    """One step of quantisation in each output's own values. A plain integer has none."""
    quantized = [
        (math.prod(layer.output.shape), layer.output.quantization.scale)
        for layer in model.layers
        if layer.output.quantization
    ]
    # A float output most likely comes from the last quantised tensor of its size.
    last_scale_of_size = dict(quantized)
    coarsest = max(scale for _, scale in quantized[-len(model.outputs) :])
    return [
        last_scale_of_size.get(math.prod(tensor.shape), coarsest)
        if tensor.dtype.startswith("float")
        else int(tensor.quantization is not None)
        for tensor in model.outputs
    ]
