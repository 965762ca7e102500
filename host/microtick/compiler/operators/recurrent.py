"""What the LSTM and the GRU share: their weights, and the arithmetic of their gates."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Operator, cast, dtype_of
from microtick.compiler.fixed_point import Rescale, RescaleTables
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.function import Function
from microtick.compiler.operators.matmul import SUM_TYPES, centred
from microtick.compiler.operators.sigmoid import Q12, Sigmoids
from microtick.compiler.tensor import Tensor
from microtick.model import Array

GATE_SCALE = Q12
"""The finest of an int16 that goes into a gate's activation, and the only one in TFLite."""
UNIT_SCALE = 2.0**-15
"""Of what comes out of it."""
INT16 = Tensor("", (), "int16")


class CellMath:
    """The steps of a cell. A kernel may take the integer ones in fewer instructions."""

    def __init__(self, k: KernelBuilder) -> None:
        self.k = k

    @cached_property
    def _curves(self) -> Sigmoids:
        return Sigmoids(self.k)

    def curve(self, name: str, value: Expr, scale: float) -> Expr:
        """The logistic function or tanh, of a float, or of an integer with that scale."""
        if "float" in dtype_of(value):
            return Function(name).emit(self.k, value)
        return (self._curves.tanh if name == "tanh" else self._curves.logistic)(value, scale)

    def saturated(self, value: Expr, like: Tensor = INT16) -> Expr:
        return Clamp.of(like).emit(value)

    def rescaled(self, factor: float, value: Expr, largest: int) -> Expr:
        """Of a value of up to that magnitude."""
        return Rescale.of(factor).emit(self.k, value)

    def scaled_product(self, factor: float, gate: Expr, value: Expr) -> Expr:
        """Of a gate from 0 to 2**15 - 1, and an int16."""
        return self.rescaled(factor, gate * value, (2**15 - 1) * 2**15)


@dataclass(frozen=True, eq=False)
class GateWeights:
    values: Array
    """(gate, unit, depth)"""
    bias: Array
    """(gate, unit), of the sums' type"""
    rescale: Rescale | None = None
    """For each gate's units in turn, from the sum to the gate's scale. None for float."""

    def part(self, gates: slice) -> "GateWeights":
        channels = np.arange(self.bias.size).reshape(self.bias.shape)[gates].ravel()
        rescale = self.rescale and self.rescale.select(channels)
        return replace(self, values=self.values[gates], bias=self.bias[gates], rescale=rescale)

    def products(self, k: KernelBuilder, vector: Buffer, first: Expr, unit: Expr) -> list[Expr]:
        """One unit's dot products. The gates' weights are interleaved, to be read in order."""
        weights = k.constant("weights", np.ascontiguousarray(self.values.transpose(1, 2, 0)))
        wide, bias = SUM_TYPES[vector.dtype], k.constant("bias", self.bias)
        totals = [k.variable("sum", 0, wide) for _ in self.values]
        with k.loop("d", weights.shape[1]) as d:
            value = k.let("value", centred(vector, first + d))
            for gate, total in enumerate(totals):
                total.value += value * cast(weights[unit, d, gate], wide)
        sums = [total.value + bias[gate, unit] for gate, total in enumerate(totals)]
        if self.rescale is None:
            return sums
        # In memory, or TVM's analysis follows each shift into the index of a curve's table.
        tables, scaled = RescaleTables(k, self.rescale), k.local("scaled", (len(sums),), "int32")
        for gate, value in enumerate(sums):
            factor = tables.load(gate * bias.shape[1] + unit)
            scaled[gate] = Clamp.of(INT16).emit(factor.emit(k, value))
        return [scaled[gate] for gate in range(len(sums))]


@dataclass(frozen=True, eq=False)
class Recurrent(Operator):
    from_input: GateWeights
    from_hidden: GateWeights
    batches: int
    steps: int
    _: KW_ONLY
    gate_scales: tuple[float, ...] = (GATE_SCALE,) * 4
    output_factor: float | None = None
    """From the hidden state's steps to the output's, where that is not a copy of it."""

    @property
    def macs(self) -> int:
        weights = self.from_input.values.size + self.from_hidden.values.size
        return self.batches * self.steps * weights

    def gate(self, m: CellMath, which: int, total: Expr, curve: str = "logistic") -> Expr:
        return m.curve(curve, total, self.gate_scales[which])

    def output(self, m: CellMath, hidden: Expr, target: Buffer) -> Expr:
        if self.output_factor is None:
            return hidden
        steps = m.rescaled(self.output_factor, cast(hidden, "int32"), 2**15)
        return m.saturated(steps + target.tensor.zero_point, target.tensor)
