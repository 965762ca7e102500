"""The geometry of a window that slides over NHWC images."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

from microtick.compiler.builder import Expr, KernelBuilder


@dataclass(frozen=True)
class Axis:
    """Tap `t` of output `o` reads input `o * stride + t * dilation - padding`, if there is one."""

    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0

    @classmethod
    def unit(cls, size: int) -> "Axis":
        return cls(size, size)

    @classmethod
    def same(cls, size: int, taps: int, stride: int = 1, dilation: int = 1) -> "Axis":
        outputs = -(-size // stride)
        missing = (outputs - 1) * stride + (taps - 1) * dilation + 1 - size
        return cls(size, outputs, taps, stride, dilation, max(missing, 0) // 2)

    @classmethod
    def valid(cls, size: int, taps: int, stride: int = 1, dilation: int = 1) -> "Axis":
        outputs = (size - (taps - 1) * dilation - 1) // stride + 1
        return cls(size, outputs, taps, stride, dilation)

    @property
    def span(self) -> int:
        """How many positions all windows cover, padding included."""
        return (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def is_padded(self) -> bool:
        return self.padding > 0 or self.span - self.padding > self.size

    @property
    def is_unit(self) -> bool:
        return self.taps == 1 and self.span == self.outputs == self.size and not self.padding

    def position(self, output: Expr, tap: Expr = 0) -> Expr:
        return output * self.stride + tap * self.dilation - self.padding

    def bounds(self, position: Expr) -> list[Expr]:
        """The conditions for `position` to be inside, less those that always hold."""
        low = [position >= 0] if self.padding > 0 else []
        return low + ([position < self.size] if self.span - self.padding > self.size else [])

    def taps_inside(self, output: int) -> range:
        first = self.position(output)
        start = max(0, -(first // self.dilation))
        stop = min(self.taps, (self.size - 1 - first) // self.dilation + 1)
        return range(start, stop) if start < stop else range(0)

    def regions(self) -> list[tuple[range, range]]:
        """(outputs, taps inside) for each run of outputs that meets the borders alike."""
        runs = [(taps, list(run)) for taps, run in groupby(range(self.outputs), self.taps_inside)]
        return [(range(run[0], run[-1] + 1), taps) for taps, run in runs]


@dataclass(frozen=True)
class Window:
    batches: int
    rows: Axis
    columns: Axis

    @classmethod
    def pointwise(cls, pixels: int) -> "Window":
        return cls(1, Axis.unit(1), Axis.unit(pixels))

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return self.batches, self.rows.outputs, self.columns.outputs

    @property
    def output_pixels(self) -> int:
        return self.batches * self.rows.outputs * self.columns.outputs

    @property
    def input_pixels(self) -> int:
        return self.batches * self.rows.size * self.columns.size

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps

    @property
    def is_padded(self) -> bool:
        return self.rows.is_padded or self.columns.is_padded

    @property
    def is_pointwise(self) -> bool:
        return self.rows.is_unit and self.columns.is_unit

    def input_pixel(self, batch: Expr, row: Expr, column: Expr) -> Expr:
        return (batch * self.rows.size + row) * self.columns.size + column

    def output_pixel(self, batch: Expr, row: Expr, column: Expr) -> Expr:
        return (batch * self.rows.outputs + row) * self.columns.outputs + column

    @contextmanager
    def each_tap(
        self, k: KernelBuilder, batch: Expr, row: Expr, column: Expr
    ) -> Iterator[tuple[Expr, Expr, Expr]]:
        """Loop over one output's taps inside the image: (tap row, tap column, input pixel)."""
        with k.loops((self.rows.taps, self.columns.taps), "ky kx") as (ky, kx):
            y = k.let("iy", self.rows.position(row, ky))
            x = k.let("ix", self.columns.position(column, kx))
            with k.when(*self.rows.bounds(y), *self.columns.bounds(x)):
                yield ky, kx, self.input_pixel(batch, y, x)
