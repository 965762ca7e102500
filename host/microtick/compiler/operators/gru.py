"""A gated recurrent unit over a whole sequence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, cast, dtype_of
from microtick.compiler.operators.matmul import centred
from microtick.compiler.operators.recurrent import UNIT_SCALE, CellMath, GateWeights, Recurrent

UPDATE, RESET, CANDIDATE = range(3)


@dataclass(frozen=True, eq=False)
class Gru(Recurrent):
    """Maps (sequence, hidden) to (each step's hidden, the last hidden). Time is the first axis.

    An integer state is an int16 whose scale is `UNIT_SCALE` times a power of two.
    """

    resets_late: bool
    """Whether the reset gate applies after the candidate's weights, and not before them."""

    @property
    def recalls(self) -> list[GateWeights]:
        """A reset that comes early stands between the other gates' products and the candidate's."""
        stages = [slice(None)] if self.resets_late else [slice(CANDIDATE), slice(CANDIDATE, None)]
        return list(map(self.from_hidden.part, stages))

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source, initial), (target, hidden) = inputs, outputs
        _, units, depth = self.from_input.values.shape
        m, (recall, *after_reset) = CellMath(k), self.recalls
        reset, following = (k.scratch(n, (units,), hidden.dtype) for n in ("reset", "following"))

        def sums(unit: Expr) -> tuple[list[Expr], list[Expr]]:
            fresh = self.from_input.products(k, source, row * depth, unit)
            return fresh, recall.products(k, hidden, state, unit)

        with k.loop("i", hidden.size) as i:
            hidden[i] = initial[i]
        with k.loops((self.steps, self.batches), "t n") as (t, n):
            row, state = t * self.batches + n, n * units
            if after_reset:
                with k.loop("unit", units) as unit:
                    reset[unit] = self.reset(m, *sums(unit), centred(hidden, state + unit))
            with k.loop("unit", units) as unit:
                fresh, recalled = sums(unit)
                for weights in after_reset:
                    recalled += weights.products(k, reset, 0, unit)
                following[unit] = self.update(m, fresh, recalled, hidden, state + unit)
            with k.loop("unit", units) as unit:
                hidden[state + unit] = following[unit]
                target[row * units + unit] = self.output(m, following[unit], target)

    def reset(
        self, m: CellMath, fresh: Sequence[Expr], recalled: Sequence[Expr], value: Expr
    ) -> Expr:
        """What the reset gate leaves of `value`, given the sums of a unit's gates."""
        return _share(self.gate(m, RESET, fresh[RESET] + recalled[RESET]), value)

    def update(
        self, m: CellMath, fresh: Sequence[Expr], recalled: Sequence[Expr], hidden: Buffer, at: Expr
    ) -> Expr:
        """A unit's next state."""
        past = recalled[CANDIDATE]
        past = self.reset(m, fresh, recalled, past) if self.resets_late else past
        keep = self.gate(m, UPDATE, fresh[UPDATE] + recalled[UPDATE])
        candidate = self.gate(m, CANDIDATE, fresh[CANDIDATE] + past, "tanh")
        if form := hidden.tensor.quantization:
            candidate >>= cast(round(math.log2(form.scale / UNIT_SCALE)), "int32")
        candidate = m.k.let("candidate", candidate)
        return candidate + _share(keep, centred(hidden, at) - candidate)


def _share(gate: Expr, value: Expr) -> Expr:
    """An integer value may be the difference of two int16."""
    return gate * value if "float" in dtype_of(gate) else (gate * value + 2**14) >> 15
