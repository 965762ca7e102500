"""LSTM, GRU and SVDF, with their products on the matrix kernels.

The input's products do not depend on the state, so several steps share each load of a weight.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, cast
from microtick.compiler.fixed_point import Rescale
from microtick.compiler.graph import Node
from microtick.compiler.kernels.helium.floats import Floats, lanes_for
from microtick.compiler.kernels.matrix import MatrixKernel, Place
from microtick.compiler.kernels.patches import unravelled
from microtick.compiler.kernels.products import dense_kernels
from microtick.compiler.kernels.rescale import BoundedRescale, clamped
from microtick.compiler.kernels.schedule import Schedule
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.gru import Gru
from microtick.compiler.operators.lstm import Lstm
from microtick.compiler.operators.matmul import centred
from microtick.compiler.operators.recurrent import INT16, CellMath, GateWeights, Recurrent
from microtick.compiler.operators.svdf import Svdf
from microtick.compiler.operators.view import copy_run
from microtick.compiler.tensor import Tensor
from microtick.model import Array, Target

_AGES_PER_TURN = 16


def offer(core: Target, node: Node) -> Iterator[Schedule]:
    """Schedules differ in the kernel for the input's products, and take its name."""
    if isinstance(node.op, Lstm):
        yield from _offer_cell(core, node, partial(_write_lstm, node.op), [node.op.from_hidden])
    elif isinstance(node.op, Gru):
        yield from _offer_cell(core, node, partial(_write_gru, node.op), node.op.recalls)
    elif isinstance(node.op, Svdf):
        yield from _offer_svdf(core, node.op, *node.inputs)


def _offer_cell(
    core: Target, node: Node, write: Callable[..., None], recalls: Sequence[GateWeights]
) -> Iterator[Schedule]:
    def as_channels(values: Array) -> Array:
        """From (gate, unit, ...). A unit's gates are neighbours, unless vectors take the units."""
        return values.swapaxes(0, int(lanes == 1)).reshape(-1, *values.shape[2:])

    def kernels(gates: GateWeights, vector: Tensor, rows: int) -> list[MatrixKernel]:
        channels = as_channels(np.arange(gates.bias.size).reshape(gates.bias.shape))
        rescale = gates.rescale and gates.rescale.select(channels)
        weights, bias = as_channels(gates.values), as_channels(gates.bias)
        dtype = "int16" if rescale else "float32"
        return dense_kernels(core, vector, rows, weights, bias, rescale, dtype)

    op, (source, hidden, *_) = node.op, node.inputs
    assert isinstance(op, Recurrent)
    lanes = lanes_for(core, hidden, op.from_input.bias.shape[1])
    offered = [kernels(gates, hidden, 1) for gates in recalls]
    if all(offered):
        for read in kernels(op.from_input, source, op.batches * op.steps):
            yield Schedule(read.name, partial(write, read, [each[0] for each in offered], lanes))


def _products(k: KernelBuilder, kernel: MatrixKernel, vector: Place) -> Place:
    whole, units = vector.buffer, kernel.patch.size
    if whole.size > units and whole.dtype == "int16" and units % 2:
        # A kernel may load an int16 vector by whole words.
        aligned = k.scratch("state", (units,), whole.dtype)
        copy_run(k, aligned, 0, whole, vector.start, units)
        vector = Place(aligned)
    results = Place(k.scratch("recalled", (kernel.op.output_channels,), kernel.output_dtype))
    kernel.compute(k, vector, results)
    return results


def _sums(floats: Floats, channels: Place, unit: Expr, units: int) -> list[Expr]:
    gates = channels.buffer.shape[-1] // units
    places = (n * units + unit if floats.lanes > 1 else unit * gates + n for n in range(gates))
    return [centred(floats.view(channels.buffer), channels.start + at) for at in places]


class _QuickMath(CellMath):
    def saturated(self, value: Expr, like: Tensor = INT16) -> Expr:
        return clamped(self.k, value, Clamp.of(like), like)

    def rescaled(self, factor: float, value: Expr, largest: int) -> Expr:
        if bounded := BoundedRescale.of(Rescale.of(factor), largest):
            return self.k.let("scaled", bounded.emit(self.k, value * bounded.gain))
        return super().rescaled(factor, value, largest)


def _write_lstm(
    op: Lstm,
    read: MatrixKernel,
    recalls: Sequence[MatrixKernel],
    lanes: int,
    k: KernelBuilder,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> None:
    (source, *initial), (target, hidden, cell) = inputs, outputs
    m, floats, units = _QuickMath(k), Floats(k, lanes), op.from_input.bias.shape[1]
    with k.loop("i", hidden.size) as i:
        hidden[i], cell[i] = (state[i] for state in initial)
    with read.each_pixel(k, source) as (row, fresh):
        if op.time_major:
            _, batch = unravelled(k, row, (op.steps, op.batches))
        else:
            batch, _ = unravelled(k, row, (op.batches, op.steps))
        recalled = _products(k, recalls[0], Place(hidden, batch * units))
        target, hidden, cell = map(floats.view, outputs)
        with floats.loop("unit", units) as unit:
            pairs = zip(*(_sums(floats, p, unit, units) for p in (fresh, recalled)), strict=True)
            at, gates = batch * units + unit, [a + b for a, b in pairs]
            hidden[at] = shown = k.let("shown", op.update(m, gates, hidden, cell, at))
            target[row * units + unit] = op.output(m, shown, target)


def _write_gru(
    op: Gru,
    read: MatrixKernel,
    recalls: Sequence[MatrixKernel],
    lanes: int,
    k: KernelBuilder,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> None:
    (source, initial), (target, hidden) = inputs, outputs
    m, floats, units = _QuickMath(k), Floats(k, lanes), op.from_input.bias.shape[1]
    copy_run(k, hidden, 0, initial, 0, hidden.size)
    with read.each_pixel(k, source) as (row, fresh):
        first = unravelled(k, row, (op.steps, op.batches))[1] * units
        stages = [_products(k, recalls[0], Place(hidden, first))]

        def sums(unit: Expr) -> tuple[list[Expr], list[Expr]]:
            recalled = [total for p in stages for total in _sums(floats, p, unit, units)]
            return _sums(floats, fresh, unit, units), recalled

        target, hidden = map(floats.view, outputs)
        if not op.resets_late:
            reset = k.scratch("reset", (units,), hidden.dtype)
            with floats.loop("unit", units) as unit:
                floats.view(reset)[unit] = op.reset(m, *sums(unit), centred(hidden, first + unit))
            stages.append(_products(k, recalls[1], Place(reset)))
        with floats.loop("unit", units) as unit:
            shown = k.let("shown", op.update(m, *sums(unit), hidden, first + unit))
            hidden[first + unit], target[row * units + unit] = shown, op.output(m, shown, target)


def _offer_svdf(core: Target, op: Svdf, source: Tensor, memory: Tensor) -> Iterator[Schedule]:
    rescale = op.rescales[0] if op.rescales else None
    for read in dense_kernels(core, source, op.batches, op.features, None, rescale, memory.dtype):
        yield Schedule(read.name, partial(_write_svdf, op, read))


def _write_svdf(
    op: Svdf,
    read: MatrixKernel,
    k: KernelBuilder,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> None:
    """Each remembered value is loaded once, to be both moved and weighed."""
    (source, before), (target, memory), (filters, ages) = inputs, outputs, op.times.shape
    units, wide, zero = op.bias.size, str(op.bias.dtype), memory.tensor.zero_point
    starts = op.bias - zero * op.times.reshape(units, -1).sum(axis=1) if zero else op.bias
    times, bias = k.constant("times", op.times), k.constant("bias", starts.astype(wide))

    def remember(first: Expr, row: Expr, age: Expr, value: Expr = None) -> None:
        value = k.let("value", before[first + age + 1] if value is None else value)
        memory[first + age] = value
        total.value += cast(value, wide) * cast(times[row, age], wide)

    with read.each_pixel(k, source) as (batch, features), k.loop("unit", units) as unit:
        total = k.variable("sum", bias[unit])
        with k.loop("r", filters // units) as r:
            row = unit * (filters // units) + r
            first = k.let("first", (batch * filters + row) * ages)
            k.repeat_in_groups("age", ages - 1, partial(remember, first, row), group=_AGES_PER_TURN)
            newest = cast(features[row], wide) + zero if zero else features[row]
            remember(first, row, ages - 1, cast(newest, memory.dtype))
        target[batch * units + unit] = op.finish(k, total.value, target)
