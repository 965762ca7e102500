"""A long short-term memory layer over a whole sequence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, cast
from microtick.compiler.fixed_point import emit_q31_product
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.recurrent import UNIT_SCALE, CellMath, Recurrent


@dataclass(frozen=True, eq=False)
class Lstm(Recurrent):
    """Maps (sequence, hidden, cell) to (each step's hidden, the last hidden, the last cell).

    Its gates are input, forget, cell and output. An integer cell's scale is a power of two. It is
    an int16 that saturates, or an int32 that has room for all the steps.
    """

    time_major: bool = False
    cell_clip: float = math.inf

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source, *initial), (target, hidden, cell) = inputs, outputs
        _, units, depth = self.from_input.values.shape
        m, following = CellMath(k), k.scratch("following", (units,), hidden.dtype)
        with k.loop("i", hidden.size) as i:
            hidden[i], cell[i] = (state[i] for state in initial)
        with k.loops((self.batches, self.steps), "n t") as (n, t):
            row = t * self.batches + n if self.time_major else n * self.steps + t
            with k.loop("unit", units) as unit:
                fresh = self.from_input.products(k, source, row * depth, unit)
                recalled = self.from_hidden.products(k, hidden, n * units, unit)
                gates = [a + b for a, b in zip(fresh, recalled, strict=True)]
                following[unit] = self.update(m, gates, hidden, cell, n * units + unit)
            with k.loop("unit", units) as unit:
                hidden[n * units + unit] = following[unit]
                target[row * units + unit] = self.output(m, following[unit], target)

    def update(
        self, m: CellMath, gates: Sequence[Expr], hidden: Buffer, cell: Buffer, at: Expr
    ) -> Expr:
        """From the sums of a unit's gates: store its cell, and give its hidden state."""
        if hidden.dtype == "float32":
            return self._float_update(m, gates, cell, at)
        return self._integer_update(m, gates, hidden, cell, at)

    def _float_update(self, m: CellMath, gates: Sequence[Expr], cell: Buffer, at: Expr) -> Expr:
        admit, keep, show = (self.gate(m, gate, gates[gate]) for gate in (0, 1, 3))
        memory = m.k.let("memory", keep * cell[at] + admit * self.gate(m, 2, gates[2], "tanh"))
        cell[at] = Clamp(-self.cell_clip, self.cell_clip).emit(memory)
        return m.curve("tanh", cell[at], 1) * show

    def _integer_update(
        self, m: CellMath, gates: Sequence[Expr], hidden: Buffer, cell: Buffer, at: Expr
    ) -> Expr:
        k, cell_scale = m.k, cell.tensor.scale
        gates = [k.let("gate", m.saturated(gate)) for gate in gates]
        admit, keep, show = (self.gate(m, gate, gates[gate]) for gate in (0, 1, 3))
        candidate = self.gate(m, 2, gates[2], "tanh")
        if cell.dtype == "int32":
            kept = emit_q31_product(k, keep << 16, cell[at])
        else:
            kept = m.scaled_product(UNIT_SCALE, keep, cast(cell[at], "int32"))
        admitted = m.scaled_product(UNIT_SCALE**2 / cell_scale, admit, candidate)
        memory = kept + admitted
        if cell.dtype == "int16":
            bound = int(min(self.cell_clip / cell_scale, 2**15 - 1))
            clip = Clamp(-bound, bound).emit if math.isfinite(self.cell_clip) else m.saturated
            memory = clip(m.saturated(kept) + m.saturated(admitted))
        cell[at] = memory = k.let("memory", memory)
        to_hidden = UNIT_SCALE**2 / hidden.tensor.scale
        squashed = m.curve("tanh", memory, 2.0 ** round(math.log2(cell_scale)))
        shown = m.scaled_product(to_hidden, show, squashed)
        return Clamp.of(hidden.tensor).emit(shown + hidden.tensor.zero_point)
