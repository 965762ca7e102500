"""Operators that change how values are stored."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Operator, cast
from microtick.compiler.fixed_point import Rescale
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.tensor import Tensor
from microtick.model import Array

# The largest float32 values that an int32 or a wider type can hold.
_FLOAT_FITS = 2.0**31 - 128


def let_output_follow(k: KernelBuilder, source: Buffer, target: Buffer) -> None:
    """For elements that are mapped in rising order. Only bytes may lie over another type."""
    if source.dtype == target.dtype or source.size in (source.tensor.nbytes, target.tensor.nbytes):
        k.may_overwrite(source, lead_bytes=target.tensor.nbytes - source.tensor.nbytes)


class Conversion(Operator):
    """Maps each stored value on its own."""

    @abstractmethod
    def _element(self, k: KernelBuilder, value: Expr, source: Tensor, target: Tensor) -> Expr: ...

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (source,), (target,) = inputs, outputs
        let_output_follow(k, source, target)
        with k.loop("i", source.size) as i:
            target[i] = self._element(k, source[i], source.tensor, target.tensor)


@dataclass(frozen=True)
class Quantize(Conversion):
    """From float. TFLite rounds a tie away from zero, and ONNX to the even step."""

    ties_to_even: bool = False

    def _element(self, k: KernelBuilder, value: Expr, source: Tensor, target: Tensor) -> Expr:
        scale, zero_point = target.scale, target.zero_point
        limits = np.iinfo(target.dtype)
        low, high = limits.min - zero_point, limits.max - zero_point
        # Clamping comes first, since a float that is out of range has no integer in C.
        if self.ties_to_even:
            steps = Clamp(low, high).emit(k.let("steps", value / scale))
            return cast(tirx.nearbyint(steps), "int32") + zero_point
        # Counting half steps rounds exactly, and needs no call to the C library.
        real = Clamp(2 * low, 2 * high).emit(k.let("real", value / (scale / 2)))
        halves = k.let("halves", cast(real, "int32"))
        return (halves + (halves >> 31) + (2 * zero_point + 1)) >> 1


@dataclass(frozen=True)
class Dequantize(Conversion):
    def _element(self, k: KernelBuilder, value: Expr, source: Tensor, target: Tensor) -> Expr:
        return cast(cast(value, "int32") - source.zero_point, "float32") * source.scale


@dataclass(frozen=True, eq=False)
class Requantize(Conversion):
    """To or from more than 8 bits, where a `Lookup` would be too large."""

    rescale: Rescale
    clamp: Clamp

    def _element(self, k: KernelBuilder, value: Expr, source: Tensor, target: Tensor) -> Expr:
        steps = self._steps(k, k.let("x", cast(value, "int32") - source.zero_point))
        return self.clamp.emit(steps + target.zero_point)

    def _steps(self, k: KernelBuilder, x: Expr) -> Expr:
        return self.rescale.emit(k, x)


@dataclass(frozen=True, eq=False)
class BentRequantize(Requantize):
    """With another factor for negative values, as a leaky ReLU and the absolute value have."""

    below_zero: Rescale
    is_negated: bool = False
    """Whether those values change sign after they are rounded."""

    def _steps(self, k: KernelBuilder, x: Expr) -> Expr:
        result = k.variable("result", 0, "int32")
        with k.when(x >= 0):
            result.value = self.rescale.emit(k, x)
        with k.otherwise():
            steps = self.below_zero.emit(k, x)
            result.value = -steps if self.is_negated else steps
        return result.value


@dataclass(frozen=True)
class Cast(Conversion):
    """As C converts the stored values, whatever their quantisation."""

    def _element(self, k: KernelBuilder, value: Expr, source: Tensor, target: Tensor) -> Expr:
        if source.dtype == "float32" and target.dtype != "float32":
            return cast(Clamp(-_FLOAT_FITS, _FLOAT_FITS).emit(value), "int32")
        return value

    def fold(self, values: Sequence[Array]) -> Sequence[Array]:
        return values
