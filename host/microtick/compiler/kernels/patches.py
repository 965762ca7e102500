"""Convolution as a matrix product: gather a few pixels' patches, then multiply by all filters.

Only one tile of patches exists at a time. Once it is gathered its input is no longer needed,
which lets the output follow the input through the same memory.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.window import Axis, Window

# A patch of up to this many values is gathered without a loop over its rows.
_UNROLLED_PATCH = 48
# The same for a whole tile of a pointwise layer.
_UNROLLED_TILE = 64


@dataclass(frozen=True)
class Patch:
    """A patch is a series of runs, each of which is contiguous in the input."""

    window: Window
    channels: int
    groups: int = 1
    """A pixel of the input has so many times those channels."""

    @classmethod
    def of(cls, op: Conv2D) -> "Patch":
        return cls(op.window, op.input_channels // op.groups, op.groups)

    @property
    def pitch(self) -> int:
        """From one pixel of the input to the next."""
        return self.channels * self.groups

    @property
    def runs_per_row(self) -> int:
        columns = self.window.columns
        return 1 if columns.dilation == self.groups == 1 else columns.taps

    @property
    def runs(self) -> int:
        return self.window.rows.taps * self.runs_per_row

    @property
    def size(self) -> int:
        return self.window.taps * self.channels

    @property
    def run_length(self) -> int:
        return self.size // self.runs


class RunCopier(Protocol):
    """Stores runs in scratch memory, in the form that one instruction set multiplies best."""

    def __call__(self, slot: Expr, run: Expr, start: Expr, inside: range) -> None:
        """Store run `run` of the tile's patch `slot`, from the input at `start`.

        Values outside `inside` are padding. Runs of a patch are stored in rising order.
        """


Multiply = Callable[[int, Expr], None]
"""Computes that many output pixels from the tile, starting at that pixel."""


def gather_and_multiply(
    k: KernelBuilder, patch: Patch, tile: int, copy: RunCopier, multiply: Multiply
) -> None:
    window = patch.window
    if window.is_pointwise:
        each_tile(k, window, tile, partial(_pointwise_tile, k, patch, copy, multiply))
        return
    filled, done = k.variable("filled", 0), k.variable("done", 0)
    with k.loops(window.output_shape, "n oy ox") as (n, oy, ox):
        gather_patch(k, patch, copy, k.let("slot", filled.value), (n, oy, ox))
        filled.value += 1
        with k.when(filled.value == tile):
            multiply(tile, done.value)
            filled.value = 0
            done.value += tile
    if rest := window.output_pixels % tile:
        multiply(rest, window.output_pixels - rest)


def each_tile(k: KernelBuilder, window: Window, tile: int, compute: Multiply) -> None:
    whole, rest = divmod(window.output_pixels, tile)
    with k.loop("tile", whole) as index:
        compute(tile, index * tile)
    if rest:
        compute(rest, whole * tile)


def _pointwise_tile(
    k: KernelBuilder, patch: Patch, copy: RunCopier, multiply: Multiply, pixels: int, first: Expr
) -> None:
    def copy_pixel(slot: Expr) -> None:
        gather_pixel(k, patch, copy, slot, first + slot)

    k.repeat("slot", pixels, copy_pixel, unrolled=pixels * patch.size <= _UNROLLED_TILE)
    multiply(pixels, first)


def gather_pixel(k: KernelBuilder, patch: Patch, copy: RunCopier, slot: Expr, pixel: Expr) -> None:
    """By the output pixel's number."""
    if patch.window.is_pointwise:
        copy(slot, 0, pixel * patch.pitch, range(patch.channels))
    else:
        batch, row, column = unravelled(k, pixel, patch.window.output_shape)
        gather_patch(k, patch, copy, slot, (batch, row, column))


def unravelled(k: KernelBuilder, index: Expr, shape: Sequence[int]) -> list[Expr]:
    """The position that a flat index stands for."""
    if isinstance(index, int):
        return [int(i) for i in np.unravel_index(index, shape)]
    position: list[Expr] = [0] * len(shape)
    outermost, *inner = [axis for axis, extent in enumerate(shape) if extent > 1]
    for axis in reversed(inner):
        position[axis] = k.let("at", tirx.truncmod(index, shape[axis]))
        index = tirx.truncdiv(index, shape[axis])
    position[outermost] = k.let("at", index)
    return position


def gather_patch(
    k: KernelBuilder, patch: Patch, copy: RunCopier, slot: Expr, pixel: tuple[Expr, Expr, Expr]
) -> None:
    for taps in each_region(k, patch.window.columns, pixel[2]):
        _gather_rows(k, patch, copy, slot, pixel, taps)


def each_region(k: KernelBuilder, axis: Axis, output: Expr) -> Iterator[range]:
    """Each way of meeting the borders gets code of its own. Gives the taps that are inside."""
    with ExitStack() as further:
        for outputs, taps in axis.regions():
            if isinstance(output, int):
                if output in outputs:
                    yield taps
            elif outputs.stop == axis.outputs:
                yield taps
            else:
                with k.when(output < outputs.stop):
                    yield taps
                further.enter_context(k.otherwise())


def _gather_rows(
    k: KernelBuilder,
    patch: Patch,
    copy: RunCopier,
    slot: Expr,
    pixel: tuple[Expr, Expr, Expr],
    taps: range,
) -> None:
    window, channels = patch.window, patch.channels
    rows, (batch, row, column) = window.rows, pixel

    def copy_row(ky: Expr, y: Expr, taps: range) -> None:
        for kx in range(patch.runs_per_row):
            start = window.input_pixel(batch, y, window.columns.position(column, kx)) * patch.pitch
            if patch.runs_per_row == 1:
                inside = range(taps.start * channels, taps.stop * channels)
            else:
                inside = range(channels if kx in taps else 0)
            copy(slot, ky * patch.runs_per_row + kx, k.let("start", start), inside)

    def gather_row(ky: Expr) -> None:
        y = k.let("iy", rows.position(row, ky))
        is_safe = isinstance(ky, int) and all(ky in inside for _, inside in rows.regions())
        bounds = [] if is_safe else rows.bounds(y)
        with k.when(*bounds):
            copy_row(ky, y, taps)
        if bounds:
            with k.otherwise():
                copy_row(ky, y, range(0))

    k.repeat("ky", rows.taps, gather_row, unrolled=patch.size <= _UNROLLED_PATCH)


def let_output_trail(
    k: KernelBuilder, window: Window, source: Buffer, target: Buffer, tile: int, *, gathered: bool
) -> None:
    input_bytes = source.tensor.nbytes // window.input_pixels
    output_bytes = target.tensor.nbytes // window.output_pixels
    k.may_overwrite(source, trailing_lead(window, input_bytes, output_bytes, tile, gathered))


def trailing_lead(
    window: Window, input_bytes: int, output_bytes: int, tile: int, gathered: bool
) -> int:
    """How far below the input the output must start, given the bytes of a pixel of each.

    The kernel writes `tile` pixels at a time, in order. Unless they were `gathered`, it is still
    reading those pixels' inputs meanwhile.
    """
    batch, row, column = np.indices(window.output_shape).reshape(3, -1)
    corners = window.input_pixel(
        batch,
        np.maximum(window.rows.position(row), 0),
        np.maximum(window.columns.position(column), 0),
    )
    still_needed = np.minimum.accumulate(corners[::-1])[::-1]
    starts = np.arange(0, window.output_pixels, tile)
    ends = np.minimum(starts + tile, window.output_pixels)
    if gathered:
        starts, ends = starts[1:], ends[:-1]
    return int(np.max(ends * output_bytes - still_needed[starts] * input_bytes, initial=0))
