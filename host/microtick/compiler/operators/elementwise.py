"""Operators that compute each element on its own."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Operator, cast
from microtick.compiler.fixed_point import Rescale, emit_q31_product, emit_rescale, emit_round_shift
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.real_math import NUMPY, TIR, Math
from microtick.compiler.operators.softmax import reciprocal
from microtick.compiler.operators.view import View, walk
from microtick.compiler.tensor import Tensor
from microtick.model import Array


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

    def fold(self, values: Sequence[Array]) -> Sequence[Array]:
        return [self.table[values[0].astype(np.int32) - np.iinfo(values[0].dtype).min]]


@dataclass(frozen=True)
class Binary(Operator):
    """A function of two tensors, which broadcast."""

    clamp: Clamp

    @abstractmethod
    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        """The result where nothing is quantised."""

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (target,) = outputs
        for source in inputs:
            if source.size == target.size:
                k.may_overwrite(source)
        views = [View.of(buffer.shape).broadcast(target.shape) for buffer in (*inputs, target)]
        with walk(k, *views) as (first, second, index):
            a, b = k.let("a", inputs[0][first]), k.let("b", inputs[1][second])
            result = self._element(k, a, b, [x.tensor for x in inputs], target.tensor)
            target[index] = self.clamp.emit(result)

    def _element(
        self, k: KernelBuilder, a: Expr, b: Expr, inputs: Sequence[Tensor], output: Tensor
    ) -> Expr:
        return self.plain(TIR, a, b)

    def fold(self, values: Sequence[Array]) -> Sequence[Array] | None:
        if values[0].itemsize == 1:
            return None
        result = self.plain(NUMPY, *values)
        is_clamped = self.clamp != Clamp()
        return [np.clip(result, self.clamp.low, self.clamp.high) if is_clamped else result]


@dataclass(frozen=True)
class Rescaling(Binary):
    """A binary function whose inputs and output each have a quantisation of their own."""

    _FRACTION_BITS: ClassVar[dict[str, int]] = {}

    def fraction_bits(self, dtype: str) -> int:
        """By how many bits the inputs are moved up before they are rescaled."""
        return self._FRACTION_BITS.get(dtype, 0)

    @abstractmethod
    def real_factors(self, a: float, b: float, result: float) -> Sequence[float]:
        """What `steps` multiplies by. The inputs' scales are those with `fraction_bits`."""

    @abstractmethod
    def steps(self, k: KernelBuilder, a: Expr, b: Expr, factors: Sequence[Rescale]) -> Expr:
        """The result, with it and both inputs counted from their zero points."""

    def factors(self, inputs: Sequence[Tensor], output: Tensor) -> list[Rescale]:
        a, b, result = (t.quantization.scale for t in (*inputs, output) if t.quantization)
        unit = 2 ** self.fraction_bits(output.dtype)
        return [Rescale.of(factor) for factor in self.real_factors(a / unit, b / unit, result)]

    def _element(
        self, k: KernelBuilder, a: Expr, b: Expr, inputs: Sequence[Tensor], output: Tensor
    ) -> Expr:
        if output.quantization is None:
            return self.plain(TIR, a, b)
        a, b = (cast(v, "int32") - x.zero_point for v, x in zip((a, b), inputs, strict=True))
        unit = 2 ** self.fraction_bits(output.dtype)
        return self.steps(k, a * unit, b * unit, self.factors(inputs, output)) + output.zero_point


@dataclass(frozen=True)
class _Aligned(Rescaling):
    """Both inputs are brought to one scale, and then meet."""

    _FRACTION_BITS: ClassVar = {"int8": 20, "int16": 15}

    def real_factors(self, a: float, b: float, result: float) -> Sequence[float]:
        common = 2 * max(a, b)
        return a / common, b / common, common / result

    def steps(self, k: KernelBuilder, a: Expr, b: Expr, factors: Sequence[Rescale]) -> Expr:
        a, b = factors[0].emit(k, a), factors[1].emit(k, b)
        return factors[2].emit(k, self.plain(TIR, a, b))

    def table(self, inputs: Sequence[Tensor], output: Tensor) -> Array:
        """The result for every pair of int8 inputs, at [a + 128, b + 128]."""
        *to_common, to_output = self.factors(inputs, output)
        a, b = (
            factor.apply((np.arange(-128, 128) - x.zero_point) << self.fraction_bits("int8"))
            for x, factor in zip(inputs, to_common, strict=True)
        )
        total = to_output.apply(self.plain(NUMPY, a[:, None], b)) + output.zero_point
        clamped: Array = np.clip(total, int(self.clamp.low), int(self.clamp.high))
        return clamped


@dataclass(frozen=True)
class Add(_Aligned):
    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        return a + b


@dataclass(frozen=True)
class Subtract(_Aligned):
    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        return a - b


@dataclass(frozen=True)
class Multiply(Rescaling):
    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        return a * b

    def real_factors(self, a: float, b: float, result: float) -> Sequence[float]:
        return [a * b / result]

    def factors(self, inputs: Sequence[Tensor], output: Tensor) -> list[Rescale]:
        """Only ONNX has int16 with zero points, and their products outgrow an int32."""
        is_wide = output.dtype == "int16" and any(x.zero_point for x in inputs)
        return [f.widened(30) if is_wide else f for f in super().factors(inputs, output)]

    def steps(self, k: KernelBuilder, a: Expr, b: Expr, factors: Sequence[Rescale]) -> Expr:
        return factors[0].emit(k, cast(a, "int64") * b if factors[0].wide_bits else a * b)


@dataclass(frozen=True)
class SquaredDifference(_Aligned):
    _FRACTION_BITS: ClassVar = {"int8": 7}

    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        return (a - b) * (a - b)

    def real_factors(self, a: float, b: float, result: float) -> Sequence[float]:
        common = 2 * max(a, b)
        return a / common, b / common, common**2 / result


@dataclass(frozen=True)
class Prelu(Rescaling):
    """The second input is the slope for negative values of the first."""

    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        return m.select(a >= 0, a, a * b)

    def real_factors(self, a: float, b: float, result: float) -> Sequence[float]:
        return a / result, a * b / result

    def steps(self, k: KernelBuilder, a: Expr, b: Expr, factors: Sequence[Rescale]) -> Expr:
        result = k.variable("result", 0, "int32")
        with k.when(a >= 0):
            result.value = factors[0].emit(k, a)
        with k.otherwise():
            result.value = factors[1].emit(k, a * b)
        return result.value


@dataclass(frozen=True)
class Extreme(Binary):
    """The smaller or larger stored value, so inputs and output share their quantisation."""

    kind: Literal["min", "max"]

    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        return (m.min if self.kind == "min" else m.max)(a, b)


@dataclass(frozen=True)
class Divide(Rescaling):
    """Plain integers are divided at compile time only, and round towards zero.

    In int8, dividing by zero gives the result of dividing by one step.
    """

    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        return a / b

    def real_factors(self, a: float, b: float, result: float) -> Sequence[float]:
        return [float(np.float32(a) / np.float32(b * result))]

    def steps(self, k: KernelBuilder, a: Expr, b: Expr, factors: Sequence[Rescale]) -> Expr:
        # As TensorFlow Lite Micro does, scale both to the top of an int32 and use a reciprocal.
        magnitudes = np.maximum(np.arange(256), 1)
        lengths = np.frexp(magnitudes)[1].astype(np.int64)
        reciprocals = reciprocal((magnitudes << (32 - lengths)) - 2**31).astype(np.int32)
        bit_length = k.constant("bit_lengths", (lengths * (np.arange(256) > 0)).astype(np.int8))
        dividend = k.let("dividend", TIR.select(b < 0, -a, a))
        divisor = k.let("divisor", TIR.max(b, -b))
        significant = TIR.select(dividend < 0, -1 - dividend, dividend)
        headroom = k.let("headroom", 31 - cast(bit_length[significant], "int32"))
        inverse = k.constant("reciprocals", reciprocals)[divisor]
        quotient = emit_rescale(k, dividend, inverse, headroom, 0)
        exponent = headroom + TIR.max(cast(bit_length[divisor], "int32"), 1) - 1
        bits = k.let("bits", exponent - int(factors[0].shift[0]))
        product = emit_q31_product(k, quotient, int(factors[0].multiplier[0]))
        rounded = emit_round_shift(k, product, k.let("shift", Clamp(1, 31).emit(bits)))
        return TIR.select(bits <= 31, rounded, 0)


@dataclass(frozen=True)
class FloorDivide(Binary):
    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        return m.floor(a / b)


@dataclass(frozen=True)
class FloorModulo(Binary):
    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        return a - m.floor(a / b) * b


@dataclass(frozen=True)
class Power(Binary):
    def plain(self, m: Math, a: Expr, b: Expr) -> Expr:
        return m.power(a, b)
