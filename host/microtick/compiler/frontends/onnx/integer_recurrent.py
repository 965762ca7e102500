"""The integer form of an LSTM or a GRU whose input, weights and results are quantised.

The file says nothing of the gates or the state, so their scales come from bounds that hold for
every input. Unlike TFLite's, they never saturate where that would change a result.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from microtick.compiler.frontends.common.linear import sum_rescale
from microtick.compiler.frontends.common.weights import Weights
from microtick.compiler.frontends.onnx.layer import MAX_BIAS, OnnxLayer
from microtick.compiler.frontends.onnx.value import Value
from microtick.compiler.operators.matmul import SUM_TYPES
from microtick.compiler.operators.recurrent import GATE_SCALE, UNIT_SCALE, GateWeights, Recurrent
from microtick.compiler.tensor import Tensor
from microtick.model import Quantization

Op = TypeVar("Op", bound=Recurrent)

# Beyond this, the logistic function is 0 or 1 in 15 bits.
_SATURATING_SUM = 12
_COARSEST_GATE = 2.0**-7
# In Q15, and three times over on its way into tanh, a cell of this size fits an int32.
_LARGEST_CELL = 2**14


class Forms(NamedTuple):
    """How a layer's values are stored."""

    source: Tensor
    states: Sequence[Tensor]
    results: Sequence[Tensor]
    """Each step's output, and then the last states."""


def integer_forms(layer: OnnxLayer, initial: Sequence[Value]) -> Forms | None:
    """None unless all that the layer takes and gives is quantised, or a constant state."""
    source, scope = layer.input(), layer.scope
    if not source.is_quantized or not all(v.is_quantized or v.is_constant for v in initial):
        return None
    sizes = [np.abs(scope.numbers(v)).max() if v.is_constant else _reach(v.tensor) for v in initial]
    if not np.max(sizes) + source.shape[0] * (len(initial) > 1) < _LARGEST_CELL:
        return None
    name, span = next(filter(None, layer.outputs)), 2 ** math.ceil(math.log2(max(sizes[0], 1)))
    hidden = Tensor(name, (), "int16", Quantization(span * UNIT_SCALE, 0))
    states = [hidden, Tensor(name, (), "int32", Quantization(UNIT_SCALE, 0))][: len(initial)]
    # Every step's output is written, even where only the last state is read.
    results = [Tensor(name, (), "int8", Quantization(span / 128, 0)), *states]
    for position, each in _used_results(layer).items():
        if not (form := each.quantized_result()):
            return None
        results[position] = replace(form, source=None)
    return Forms(source.tensor, states, results)


def in_integers(layer: OnnxLayer, op: Op, weights: Sequence[Weights], forms: Forms) -> Op | None:
    """`op` is in float, and `weights` are its input's and its state's, with a row for each gate.

    None unless these have 8 bits, and a gate's step is finer than one of an 8-bit result.
    """
    sides, vectors = (op.from_input, op.from_hidden), (forms.source, forms.states[0])
    reaches = [
        np.abs(s.values).sum(axis=2) * _reach(v) for s, v in zip(sides, vectors, strict=True)
    ]
    fresh, recalled = (r + np.abs(s.bias) for r, s in zip(reaches, sides, strict=True))
    spans = (recalled + np.minimum(fresh, _SATURATING_SUM)).max(axis=1)
    scales = np.maximum(np.ceil(spans / (GATE_SCALE * 2**15)), 1).astype(np.float64) * GATE_SCALE
    used = [forms.results[position] for position in _used_results(layer)]
    finest = min((t.scale * 2 ** (np.iinfo(t.dtype).bits - 8) for t in used), default=0)
    if not (scales.max() <= min(finest, _COARSEST_GATE) and fresh.max() < GATE_SCALE * 2**30):
        return None
    gates = np.repeat(scales, len(fresh[0]))
    made = []
    for side, rows, vector, reach in zip(sides, weights, vectors, reaches, strict=True):
        if not rows.is_per_channel:
            return None
        # A row that moves nothing may have any scale, in which its bias would be lost.
        is_dead = reach.ravel() < GATE_SCALE / 2
        row_scales = np.where(is_dead, gates / 8 / vector.scale, rows.channel_scales())
        bias = np.rint(side.bias / (row_scales * vector.scale).reshape(side.bias.shape))
        if not np.abs(bias).max() < MAX_BIAS[vector.dtype]:
            return None
        rescale = sum_rescale(vector, row_scales / gates, 1)
        values = (rows.values * ~is_dead[:, None]).reshape(side.values.shape)
        made.append(GateWeights(values, bias.astype(SUM_TYPES[vector.dtype]), rescale))
    return replace(
        op,
        from_input=made[0],
        from_hidden=made[1],
        gate_scales=tuple(scales.tolist()),
        output_factor=forms.states[0].scale / forms.results[0].scale,
    )


def _used_results(layer: OnnxLayer) -> dict[int, OnnxLayer]:
    """By position, each as if it were the layer's only one."""
    return {
        position: replace(layer, outputs=(name,))
        for position, name in enumerate(layer.outputs)
        if name and (layer.scope.readers[name] or name in layer.scope.stored.outputs)
    }


def _reach(tensor: Tensor) -> float:
    """The largest real magnitude that it can hold."""
    limits = np.iinfo(tensor.dtype)
    return max(tensor.zero_point - limits.min, limits.max - tensor.zero_point) * tensor.scale
