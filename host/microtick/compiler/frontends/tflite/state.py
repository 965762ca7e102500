"""TFLite's operators with memory: resource variables, the fused LSTM and SVDF."""

import math

import numpy as np
import tflite

from microtick.compiler.frontends.common.arithmetic import quantization_of
from microtick.compiler.frontends.common.assembler import shaped
from microtick.compiler.frontends.common.linear import checked_bias, sum_rescale
from microtick.compiler.frontends.common.refusal import require, supported
from microtick.compiler.frontends.common.registry import ANY, WITH_INT16
from microtick.compiler.frontends.common.tables import float32_ratio
from microtick.compiler.frontends.common.weights import RUN_IN_FLOAT
from microtick.compiler.frontends.tflite.layer import LiteLayer, converts
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.layout import Copy
from microtick.compiler.operators.lstm import Lstm
from microtick.compiler.operators.recurrent import GATE_SCALE, GateWeights
from microtick.compiler.operators.svdf import Svdf
from microtick.compiler.tensor import Tensor
from microtick.model import Array

_VARIABLES = "State lives in the arena from one inference to the next, until a reset."
# Positions among the LSTM's inputs.
_FROM_INPUT, _FROM_HIDDEN, _BIASES = range(1, 5), range(5, 9), range(12, 16)
_HIDDEN, _CELL = 18, 19
_VARIANTS = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer norm": (20, 21, 22, 23)}


@converts("CALL_ONCE", ANY, "Must set variables to constants, which become their initial state.")
def _call_once(layer: LiteLayer) -> list[Tensor]:
    layer.scope.model.initialise(layer.options("CallOnce").InitSubgraphIndex())
    return []


@converts("VAR_HANDLE", ANY, _VARIABLES)
def _handle(layer: LiteLayer) -> list[bytes]:
    options = layer.options("VarHandle")
    return [repr((options.Container() or b"", options.SharedName())).encode()]


def _variable(layer: LiteLayer, like: Tensor) -> Tensor:
    variables, name = layer.scope.model.variables, layer.scope.handles[layer.index(0)]
    if name not in variables:
        variables[name] = layer.graph.add_state(like)
    variable = variables[name]
    require((variable.size, variable.dtype) == (like.size, like.dtype), "a variable changes shape")
    return variable


@converts("READ_VARIABLE", ANY, _VARIABLES)
def _read(layer: LiteLayer) -> Tensor:
    supported(not layer.scope.model.is_initialising, "the initialiser reads a variable")
    like = layer.declared()
    return layer.graph.add(Copy(), [_variable(layer, like)], like)


@converts("ASSIGN_VARIABLE", ANY, _VARIABLES)
def _assign(layer: LiteLayer) -> list[Tensor]:
    value = layer.operand(1)
    variable = _variable(layer, value)
    if not layer.scope.model.is_initialising:
        layer.graph.add(Copy(), [value], variable)
    else:
        supported(value.data is not None, "a variable's first value is not a constant")
        layer.graph.state[variable] = np.reshape(np.asarray(value.data), variable.shape)
    return []


@converts(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    WITH_INT16,
    "Four gates with tanh, and no peepholes, projection or layer norm. Its state lives on.",
)
def _lstm(layer: LiteLayer) -> Tensor:
    source, options = layer.input(), layer.options("UnidirectionalSequenceLSTM")
    for variant, positions in _VARIANTS.items():
        supported(not any(map(layer.has, positions)), f"an LSTM with {variant} is not supported")
    supported(layer.has(_FROM_INPUT[0]), "an LSTM with no input gate is not supported")
    supported(not options.DiagonalRecurrentTensors(), "its recurrent weights are diagonal")
    is_tanh = options.FusedActivationFunction() == tflite.ActivationFunctionType.TANH
    supported(is_tanh, "its activation is not tanh")
    hidden, cell = layer.operand(_HIDDEN), layer.operand(_CELL)
    require(hidden is not cell and {hidden, cell} <= layer.graph.state.keys(), "it has no state")
    *outer, depth = source.shape
    batches, steps = reversed(outer) if options.TimeMajor() else outer
    units = hidden.shape[-1]
    require(hidden.size == cell.size == batches * units, "its state does not match its input")
    cell_type = "float32" if source.dtype == "float32" else "int16"
    require((hidden.dtype, cell.dtype) == (source.dtype, cell_type), "its state has another type")
    if source.dtype != "float32":
        supported(
            quantization_of(hidden).scale > 2.0**-24 and 2.0**-24 < quantization_of(cell).scale < 1,
            "its state has a scale that is out of range",
        )
    bias = np.stack([checked_bias(layer.bias(n, source), units, source) for n in _BIASES])
    op = Lstm(
        _gates(layer, _FROM_INPUT, source, (units, depth), bias),
        _gates(layer, _FROM_HIDDEN, hidden, (units, units), np.zeros_like(bias)),
        batches,
        steps,
        options.TimeMajor(),
        options.CellClip() if options.CellClip() > 0 else math.inf,
    )
    target = shaped(layer.like(source), (*outer, units))
    return layer.graph.add_many(op, [source, hidden, cell], [target, hidden, cell])[0]


def _gates(
    layer: LiteLayer, positions: range, vector: Tensor, shape: tuple[int, int], bias: Array
) -> GateWeights:
    gates = [layer.weights(position) for position in positions]
    require(all(gate.shape == shape for gate in gates), "its weights do not match its state")
    layer.graph.store(len(gates) * math.prod(shape) * (4 if vector.dtype == "float32" else 1))
    if vector.dtype == "float32":
        if any(gate.scales is not None for gate in gates):
            layer.graph.note(RUN_IN_FLOAT)
        return GateWeights(np.stack([gate.real() for gate in gates]), bias)
    scales = np.stack([gate.channel_scales() for gate in gates])
    supported(not np.ptp(scales, axis=1).any(), "its weights are quantised per channel")
    rescale = sum_rescale(vector, scales.ravel(), GATE_SCALE)
    return GateWeights(np.stack([gate.values for gate in gates]), bias, rescale)


@converts("SVDF", note="Its state lives on. In int8, as in TensorFlow Lite Micro, it has no ReLU.")
def _svdf(layer: LiteLayer) -> Tensor:
    source, memory, options = layer.input(), layer.operand(4), layer.options("SVDF")
    features, times = layer.weights(1), layer.weights(2)
    (batches, depth), (filters, ages) = source.shape, times.shape
    require(options.Rank() > 0 and filters % options.Rank() == 0, "its rank does not fit")
    require(features.shape == (filters, depth), "its weights do not match its input")
    require(memory in layer.graph.state and memory.size == batches * filters * ages, "no state")
    units = filters // options.Rank()
    bias = checked_bias(layer.bias(3, source), units, source)
    target = shaped(layer.like(source), (batches, units))
    layer.graph.store(4 * filters * (depth + ages))
    if source.dtype == "float32":
        require(memory.dtype == "float32", "its state has another type")
        if features.scales is not None:
            layer.graph.note(RUN_IN_FLOAT)
        op = Svdf(features.real(), times.real(), bias, batches, layer.clamp(options, target))
    else:
        require(memory.dtype in ("int8", "int16"), "its state has another type")
        given, kept, result = (quantization_of(t).scale for t in (source, memory, target))
        first, second = (quantization_of(layer.operand(position)).scale for position in (1, 2))
        rescales = float32_ratio(given * first, kept), float32_ratio(kept * second, result)
        op = Svdf(features.values, times.values, bias, batches, Clamp.of(target), rescales)
    return layer.graph.add_many(op, [source, memory], [target, memory])[0]
