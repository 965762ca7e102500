"""Operators that move values without changing them."""

from collections.abc import Sequence
from dataclasses import dataclass

from microtick.compiler.builder import Buffer, KernelBuilder
from microtick.compiler.graph import Operator


@dataclass(frozen=True)
class Copy(Operator):
    """The same values in memory of their own, as reading or writing state needs."""

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        k.may_overwrite(source)
        with k.loop("i", source.size) as i:
            target[i] = source[i]


@dataclass(frozen=True)
class Reshape(Copy):
    """Another view of the same memory. It is copied only from a constant, or from or to state."""


@dataclass(frozen=True)
class Pad(Operator):
    before: tuple[int, ...]
    """Per axis. The output's shape gives what comes after."""
    value: float
    """As stored."""

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        with k.loop("i", target.size) as i:
            target[i] = self.value
        with k.loops(source.shape) as index:
            target[[i + n for i, n in zip(index, self.before, strict=True)]] = source[index]
