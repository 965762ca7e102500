"""Depthwise convolution of any shape, one channel at a time.

The channel is first copied into a padded plane. The products then need no border tests and read
neighbouring values, and the output can take the input's place.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Variable, ceil_to
from microtick.compiler.kernels.finish import Finish
from microtick.compiler.operators.conv import Conv2D

_COPIES_PER_TURN = 8
# Up to this many products, a tile's filter rows are written out.
_UNROLLED_PRODUCTS = 60

RowProducts = Callable[[Buffer, Expr, Expr, Sequence[Variable]], None]
"""(plane, index in it, filter row, sums): add one filter row to a tile of neighbouring outputs.

Filter rows are counted over all output channels. The index is even if the tile's width is.
"""


@dataclass(frozen=True)
class PlaneKernel:
    op: Conv2D
    tile: int
    plane_dtype: str
    sum_dtype: str
    padding: int
    products: RowProducts
    finish: Finish

    def write(self, k: KernelBuilder, source: Buffer, target: Buffer) -> None:
        window, channels = self.op.window, self.op.input_channels
        multiplier = self.op.output_channels // channels
        plane = k.scratch("plane", (window.rows.span, self._pitch), self.plane_dtype)
        if window.is_padded:
            with k.loop("i", plane.size) as i:
                plane[i] = self.padding
        with k.loops((window.batches, channels), "n c") as (n, c):
            self._copy_channel(k, source, plane, n, c)
            with k.loop("m", multiplier) as m:
                self._convolve(k, plane, target, n, k.let("oc", c * multiplier + m))
        if multiplier == 1 and (window.batches == 1 or target.size <= source.size):
            k.may_overwrite(source, step_bytes=source.tensor.nbytes // window.input_pixels)

    @property
    def _pitch(self) -> int:
        return ceil_to(self.op.window.columns.span, 2)

    def _copy_channel(
        self, k: KernelBuilder, source: Buffer, plane: Buffer, batch: Expr, channel: Expr
    ) -> None:
        window, channels = self.op.window, self.op.input_channels
        rows, columns = window.rows, window.columns
        height, width = (min(axis.size, axis.span - axis.padding) for axis in (rows, columns))
        with k.loop("iy", height) as y:
            start = k.let("start", window.input_pixel(batch, y, 0) * channels + channel)
            first = k.let("first", (y + rows.padding) * self._pitch + columns.padding)

            def copy(x: Expr) -> None:
                plane[first + x] = source[start + x * channels]

            k.repeat_in_groups("ix", max(width, 0), copy, group=_COPIES_PER_TURN)

    def _convolve(
        self, k: KernelBuilder, plane: Buffer, target: Buffer, batch: Expr, channel: Expr
    ) -> None:
        window = self.op.window
        rows, columns = window.rows, window.columns
        output = self.finish(channel)

        def tile(oy: Expr, ox: Expr, width: int) -> None:
            sums = [k.variable("sum", 0, self.sum_dtype) for _ in range(width)]
            corner = k.let("corner", oy * rows.stride * self._pitch + ox * columns.stride)

            def add_row(ky: Expr) -> None:
                index = corner + ky * rows.dilation * self._pitch
                self.products(plane, index, channel * rows.taps + ky, sums)

            k.repeat("ky", rows.taps, add_row, unrolled=width * window.taps <= _UNROLLED_PRODUCTS)
            for x, total in enumerate(sums):
                pixel = window.output_pixel(batch, oy, ox + x)
                target[pixel * self.op.output_channels + channel] = output(total.value)

        whole, rest = divmod(columns.outputs, self.tile)
        with k.loop("oy", rows.outputs) as oy:
            with k.loop("tile", whole) as index:
                tile(oy, index * self.tile, self.tile)
            if rest:
                tile(oy, whole * self.tile, rest)
