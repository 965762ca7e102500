"""Operators that compute each element on its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, cast
from microtick.compiler.fixed_point import Rescale
from microtick.compiler.graph import Array, Operator, Tensor
from microtick.compiler.operators.clamp import Clamp

# Inputs are moved to a common scale with this many bits of fraction.
_ADD_FRACTION_BITS = 20


@dataclass(frozen=True, eq=False)
class Lookup(Operator):
    """Any function of one 8-bit value. `table[0]` is the result for the lowest input."""

    table: Array

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        table = k.constant("table", self.table)
        k.may_overwrite(source, lead_bytes=target.tensor.nbytes - source.tensor.nbytes)
        with k.loop("i", source.size) as i:
            target[i] = table[cast(source[i], "int32") - int(np.iinfo(source.dtype).min)]


@dataclass(frozen=True)
class Add(Operator):
    """The sum of two tensors, which broadcast."""

    clamp: Clamp

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (target,) = outputs
        for source in inputs:
            if source.size == target.size:
                k.may_overwrite(source)
        with k.loops(target.shape) as index:
            a, b = (source[_broadcast(index, source.shape)] for source in inputs)
            if target.tensor.quantization is None:
                target[index] = self.clamp.emit(a + b)
                return
            *to_common, to_output = _add_factors([x.tensor for x in inputs], target.tensor)
            a, b = (
                factor.emit(k, (cast(v, "int32") - x.tensor.zero_point) * 2**_ADD_FRACTION_BITS)
                for v, x, factor in zip((a, b), inputs, to_common, strict=True)
            )
            target[index] = self.clamp.emit(to_output.emit(k, a + b) + target.tensor.zero_point)

    def table(self, inputs: Sequence[Tensor], output: Tensor) -> Array:
        """The result for every pair of int8 inputs, at [a + 128, b + 128]."""
        *to_common, to_output = _add_factors(inputs, output)
        a, b = (
            factor.apply((np.arange(-128, 128) - x.zero_point) << _ADD_FRACTION_BITS)
            for x, factor in zip(inputs, to_common, strict=True)
        )
        total = to_output.apply(a[:, None] + b) + output.zero_point
        clamped: Array = np.clip(total, int(self.clamp.low), int(self.clamp.high))
        return clamped


def _add_factors(inputs: Sequence[Tensor], output: Tensor) -> list[Rescale]:
    a, b, result = (t.quantization.scale for t in (*inputs, output) if t.quantization)
    common = 2 * max(a, b)
    factors = a / common, b / common, common / (2**_ADD_FRACTION_BITS * result)
    return [Rescale.of(factor) for factor in factors]


def _broadcast(index: Sequence[Expr], shape: tuple[int, ...]) -> list[Expr]:
    trailing = index[len(index) - len(shape) :]
    return [i if extent > 1 else 0 for i, extent in zip(trailing, shape, strict=True)]
