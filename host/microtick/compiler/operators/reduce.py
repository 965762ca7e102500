"""Operators that collapse axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Operator, cast
from microtick.compiler.fixed_point import Rescale
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.view import View, walk
from microtick.compiler.tensor import Tensor


@dataclass(frozen=True)
class Reduction(Operator):
    axes: tuple[int, ...]
    """Of the input, in rising order. The output holds the other axes, whatever its shape."""

    def views(self, shape: Sequence[int]) -> tuple[View, View]:
        """Where each output's values start, and where they lie from there."""
        whole = View.of(shape)
        kept = [axis for axis in range(len(shape)) if axis not in self.axes]
        return whole.transposed(kept), whole.transposed(self.axes)


@dataclass(frozen=True)
class Sum(Reduction):
    is_mean: bool = False

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        kept, reduced = self.views(source.shape)
        with walk(k, kept, View.of(kept.shape)) as (first, index):
            wide = "int32" if source.tensor.quantization else source.dtype
            total = k.variable("sum", 0, wide)
            with walk(k, reduced, name="r") as (offset,):
                total.value += cast(source[first + offset], wide)
            target[index] = self.finish(k, total.value, source, target)

    def finish(self, k: KernelBuilder, total: Expr, source: Buffer, target: Buffer) -> Expr:
        """The output, from the sum of the values as they are stored."""
        count = source.size // target.size
        if source.tensor.quantization is None:
            return total / float(count) if self.is_mean else total
        steps = self.rescale(source.tensor, target.tensor).emit(
            k, total - source.tensor.zero_point * count
        )
        return Clamp.of(target.tensor).emit(steps + target.tensor.zero_point)

    def rescale(self, source: Tensor, target: Tensor) -> Rescale:
        """TensorFlow Lite Micro divides the multiplier by the count, and rounds that down."""
        rescale = Rescale.of(source.scale / target.scale)
        if not self.is_mean:
            return rescale
        count = math.prod(source.shape[axis] for axis in self.axes)
        bits = np.minimum(count.bit_length() - 1, 31 + rescale.shift)
        return Rescale((rescale.multiplier << bits) // count, rescale.shift - bits)


@dataclass(frozen=True)
class ReduceExtreme(Reduction):
    """Input and output share their quantisation."""

    kind: Literal["min", "max"]

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        kept, reduced = self.views(source.shape)
        lower, higher = (tirx.And, tirx.Or) if source.dtype == "bool" else (tirx.min, tirx.max)
        choose = lower if self.kind == "min" else higher
        with walk(k, kept, View.of(kept.shape)) as (first, index):
            best = k.variable("best", source[first])
            with walk(k, reduced, name="r") as (offset,):
                best.value = choose(best.value, source[first + offset])
            target[index] = best.value


@dataclass(frozen=True)
class ArgExtreme(Reduction):
    """The index of the smallest or largest value along one axis."""

    kind: Literal["min", "max"]
    last_of_equals: bool = False

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        kept, reduced = self.views(source.shape)
        with walk(k, kept, View.of(kept.shape)) as (first, index):
            best, position = k.variable("best", source[first]), k.variable("position", 0, "int32")
            with k.loop("r", reduced.size) as r:
                value = k.let("value", source[first + r * reduced.strides[0]])
                low, high = (value, best.value) if self.kind == "min" else (best.value, value)
                with k.when(low <= high if self.last_of_equals else low < high):
                    best.value = value
                    position.value = r
            target[index] = position.value
