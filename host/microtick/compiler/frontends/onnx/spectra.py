"""ONNX's Fourier transforms, windows and mel matrix."""

import math
from dataclasses import replace

import numpy as np

from microtick.compiler.frontends.common import movement as move
from microtick.compiler.frontends.common import spectra
from microtick.compiler.frontends.common.assembler import check_size, interim, shaped
from microtick.compiler.frontends.common.refusal import require, supported
from microtick.compiler.frontends.common.registry import FLOAT
from microtick.compiler.frontends.onnx.constants import known
from microtick.compiler.frontends.onnx.layer import OnnxLayer, converts
from microtick.compiler.frontends.onnx.reader import type_name, widened
from microtick.compiler.frontends.onnx.value import Value
from microtick.compiler.operators.view import View
from microtick.compiler.operators.window import Axis
from microtick.compiler.tensor import Tensor
from microtick.model import Array

_FOLDED = "At compile time only."
# The weights of the cosines of each multiple of the angle.
_WINDOWS = {
    "HannWindow": (0.5, -0.5),
    "HammingWindow": (25 / 46, -21 / 46),
    "BlackmanWindow": (0.42, -0.5, 0.08),
}


@converts("STFT", FLOAT, "Any length. A one-sided, even transform of real values is the fastest.")
def _short_time(layer: OnnxLayer) -> Value:
    value, like = layer.real_input(has_integer_form=False)
    require(value.rank in (2, 3), "its signal is not (batch, samples, 1 or 2)")
    batches, size, parts = (*value.shape, 1)[:3]
    taper = layer.numbers(2, "its window is computed at run time") if layer.has(2) else None
    (hop,) = layer.integers("frame_step", 1)
    (length,) = layer.integers("frame_length", 3, 0 if taper is None else taper.size)
    require(layer.has(3) or taper is not None, "it has neither a window nor a frame length")
    require(taper is None or taper.shape == (length,), "its window is not as long as a frame")
    require(taper is None or taper.dtype == "float32", "its window is not of its signal's type")
    require(hop > 0 and 0 < length <= size, "its frames do not fit its signal")
    graph, source, frames = layer.graph, layer.scope.arranged(value), Axis.valid(size, length, hop)
    one_sided = bool(layer.attribute("onesided", 1))
    if one_sided and (parts, length % 2) == (1, 0):
        like = replace(
            shaped(like, (batches, frames.outputs, length // 2 + 1, 2)), source=like.name
        )
        return Value.of(spectra.spectrum(graph, source, frames, length, taper, like))
    view = View((batches, frames.outputs, length, parts), (size * parts, hop * parts, parts, 1))
    source = move.rearrange(graph, source, view, interim(like))
    source = source if taper is None else spectra.scaled(graph, source, taper[:, None])
    return Value.of(spectra.transform(graph, source, length, one_sided=one_sided))


@converts("DFT", FLOAT, "Forward or inverse, of any length, along any axis.")
def _transform(layer: OnnxLayer) -> Value:
    value, like = layer.real_input(has_integer_form=False)
    (axis,) = layer.integers("axis", 2, 1 if layer.scope.stored.opset < 20 else -2)
    axis, last = move.resolve_axis(axis, value.rank), value.rank - 1
    require(axis < last, "it transforms the axis of real and imaginary parts")
    inverse, one_sided = (bool(layer.attribute(name, 0)) for name in ("inverse", "onesided"))
    size = value.shape[axis]
    (length,) = layer.integers("dft_length", 1, 2 * (size - 1) if inverse and one_sided else size)
    order = [*(other for other in range(last) if other != axis), axis, last]
    source = layer.scope.arranged(value, order)
    result = spectra.transform(layer.graph, source, length, one_sided=one_sided, inverse=inverse)
    return Value.of(move.reshape(layer.graph, result, result.shape, like), order)


@converts(" ".join(_WINDOWS), FLOAT, _FOLDED)
def _window(layer: OnnxLayer) -> Value:
    (size,) = layer.integers("size", 0)
    check_size(Tensor("", (size,), "float32"))
    angles = np.arange(size) * 2 * math.pi / max(size - 1 + layer.attribute("periodic", 1), 1)
    return _constant(
        layer, np.cos(angles[:, None] * np.arange(len(_WINDOWS[layer.op]))) @ _WINDOWS[layer.op]
    )


@converts("MelWeightMatrix", FLOAT, _FOLDED)
def _mel_weights(layer: OnnxLayer) -> Value:
    """ONNX puts each triangle's corners on whole bins, which no audio library does."""
    mels, length, rate, *edges = (layer.numbers(position).item() for position in range(5))
    require(min(mels, length, rate) > 0 and 0 <= edges[0] < edges[1], "its settings are malformed")
    check_size(Tensor("", (length // 2 + 1, mels), "float32"))
    lowest, highest = np.log1p(np.array(edges) / 700)
    pitches = np.linspace(lowest, highest, mels + 2, endpoint=False)
    corners = (length + 1) * 700 * np.expm1(pitches) // rate
    low, centre, high = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(length // 2 + 1)[:, None]
    slopes = (bins - centre) / np.maximum(np.where(bins < centre, centre - low, high - centre), 1)
    return _constant(layer, np.maximum(1 - np.abs(slopes), 0))


def _constant(layer: OnnxLayer, values: Array) -> Value:
    dtype = widened(type_name(layer.attribute("output_datatype", 1)))
    supported(dtype == "float32", f"it gives {dtype} values")
    return known(layer, values.astype(np.float32))
