"""Comparisons, logic, and the choice between two tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Operator, cast
from microtick.compiler.fixed_point import Rescale
from microtick.compiler.operators.elementwise import Binary
from microtick.compiler.operators.real_math import NUMPY, TIR, Math
from microtick.compiler.operators.view import View, walk
from microtick.compiler.tensor import Tensor
from microtick.model import Array

Relation = Literal["==", "!=", "<", "<=", ">", ">=", "and", "or"]

_RELATIONS: dict[Relation, tuple[Callable[..., Array], Callable[..., Expr]]] = {
    "==": (np.equal, tirx.EQ),
    # On the VM, TIR's own is false for a NaN.
    "!=": (np.not_equal, lambda a, b: tirx.Not(tirx.EQ(a, b))),
    "<": (np.less, tirx.LT),
    "<=": (np.less_equal, tirx.LE),
    ">": (np.greater, tirx.GT),
    ">=": (np.greater_equal, tirx.GE),
    "and": (np.logical_and, tirx.And),
    "or": (np.logical_or, tirx.Or),
}
# TensorFlow Lite Micro compares real values in fixed point, with this many bits of fraction.
_FRACTION_BITS = 8
# It has no result for int16, which is compared in the coarser operand's steps, with these.
_INT16_FRACTION_BITS = 13


@dataclass(frozen=True)
class Compare(Binary):
    """Gives bool. Quantised operands are compared by their real values."""

    relation: Relation

    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        on_host, on_device = _RELATIONS[self.relation]
        return on_host(a, b) if m is NUMPY else on_device(a, b)

    def _element(
        self, k: KernelBuilder, a: Expr, b: Expr, inputs: Sequence[Tensor], output: Tensor
    ) -> Expr:
        if inputs[0].dtype == "bool" and self.relation in ("==", "!="):
            return self.plain(TIR, cast(a, "int32"), cast(b, "int32"))  # the VM equates no bools
        unit = max(t.scale if t.quantization else 0 for t in inputs)
        return self.plain(TIR, _real(k, a, inputs[0], unit), _real(k, b, inputs[1], unit))

    def fold(self, values: Sequence[Array]) -> Sequence[Array] | None:
        may_be_quantized = values[0].dtype in (np.int8, np.int16)
        return None if may_be_quantized else [self.plain(NUMPY, *values)]


def _real(k: KernelBuilder, value: Expr, tensor: Tensor, coarsest: float) -> Expr:
    if tensor.quantization is None:
        return value
    bits, unit = (
        (_INT16_FRACTION_BITS, coarsest) if tensor.dtype == "int16" else (_FRACTION_BITS, 1)
    )
    steps = (cast(value, "int32") - tensor.zero_point) * 2**bits
    return k.let("real", Rescale.of(tensor.scale / unit).emit(k, steps))


@dataclass(frozen=True)
class Select(Operator):
    """Maps (condition, where it holds, elsewhere), which broadcast, to stored values."""

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (target,) = outputs
        for source in inputs:
            if source.tensor.nbytes == target.tensor.nbytes and source.size == target.size:
                k.may_overwrite(source)
        views = [View.of(buffer.shape).broadcast(target.shape) for buffer in (*inputs, target)]
        with walk(k, *views) as (*places, index):
            target[index] = tirx.Select(*(x[at] for x, at in zip(inputs, places, strict=True)))

    def fold(self, values: Sequence[Array]) -> Sequence[Array]:
        condition, chosen, otherwise = values
        return [np.where(condition, chosen, otherwise)]


@dataclass(frozen=True)
class IntegerDivide(Binary):
    """Of plain integers. Dividing by zero gives what dividing by one does."""

    rounds_down: bool
    """If not, the quotient is rounded towards zero."""
    gives_remainder: bool

    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        b = m.select(b == 0, b + 1, b)
        rest = np.fmod(a, b) if m is NUMPY else tirx.truncmod(a, b)
        quotient = (a - rest) // b if m is NUMPY else tirx.truncdiv(a, b)
        result, correction = (rest, b) if self.gives_remainder else (quotient, -1)
        if not self.rounds_down:
            return result
        return m.select(m.select(b < 0, -rest, rest) < 0, result + correction, result)
