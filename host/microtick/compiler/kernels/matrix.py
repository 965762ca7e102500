"""What the matrix kernels of all instruction sets share: everything but the innermost product.

A `MatrixKernel` multiplies a tile of patches by one group's filters. The loops over groups and
tiles are here, in the two forms that layers need: into a tensor, or pixel by pixel.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, cast
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.patches import (
    Multiply,
    Patch,
    RunCopier,
    each_tile,
    gather_and_multiply,
    gather_pixel,
    let_output_trail,
)
from microtick.compiler.operators.conv import Conv2D

_ADDITIONS_PER_TURN = 16


@dataclass(frozen=True)
class Place:
    """A buffer from one of its elements on."""

    buffer: Buffer
    start: Expr = 0

    def __add__(self, elements: Expr) -> "Place":
        return Place(self.buffer, self.start + elements)

    def __getitem__(self, index: Expr) -> Expr:
        return self.buffer[self.start + index]

    def __setitem__(self, index: Expr, value: Expr) -> None:
        self.buffer[self.start + index] = value

    def address(self) -> Expr:
        return self.buffer.address(self.start)


class ComputedFilters(NamedTuple):
    """Weights that only exist at run time."""

    first: Place
    channel_stride: int
    tap_stride: int

    def at(self, channel: Expr, tap: Expr) -> Expr:
        return self.first[channel * self.channel_stride + tap * self.tap_stride]


class Gatherer(NamedTuple):
    patches: Buffer
    copy: RunCopier


class Product(NamedTuple):
    """One tile's. The output's pixels are all groups' channels apart."""

    pixels: int
    patches: Place
    group: Expr
    output: Place
    totals: Buffer | None
    """The sum of each patch's values, where the weights have offsets."""
    tiles: int = 1


Multiplier = Callable[[Product], None]


class MatrixKernel(ABC):
    """One way to compute a convolution on one instruction set."""

    cycles: float | None = None
    loop_share = 1.0
    """Of its inner loop's length. Less leaves more of an instruction cache to the code around."""
    takes_many_tiles = False
    """Whether one product can cover all the whole tiles, which then need no gathering."""

    def __init__(self, name: str, op: Conv2D, integer: IntegerConv | None, pixels: int) -> None:
        self.name = f"{name}-int4" if integer and integer.is_int4 else name
        self.op, self.integer = op, integer
        self.pixels = pixels
        """In a tile."""
        self.patch = Patch.of(op)

    @property
    def output_dtype(self) -> str:
        return self.integer.output_dtype if self.integer else "float32"

    @property
    def is_direct(self) -> bool:
        """Whether it reads patches where they lie in the input."""
        return self.op.window.is_pointwise

    @property
    def patch_pitch(self) -> int:
        """From one patch of a tile to the next, unless they are interleaved."""
        return self.patch.pitch if self.is_direct else self.patch.size

    @property
    def needs_totals(self) -> bool:
        """Whether it must be given the sum of each patch's values."""
        return bool(self.integer and self.integer.has_offsets)

    def in_pairs(self) -> "MatrixKernel":
        """The kernel that makes two neighbouring pixels from each patch, if it has one."""
        return self

    @abstractmethod
    def gatherer(self, k: KernelBuilder, source: Buffer) -> Gatherer:
        """For a kernel that is not direct."""

    @abstractmethod
    def multiplier(self, k: KernelBuilder, computed: ComputedFilters | None) -> Multiplier:
        """Store the filters, or get ready for those that are `computed`."""

    @property
    def overread_bytes(self) -> int:
        return 0

    def add_up(self, k: KernelBuilder, values: Place, count: int) -> Expr:
        return added_up(k, values.__getitem__, count)

    def write(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        """As a layer of its own."""
        (source,), (target,) = inputs, outputs
        self.compute(k, Place(source), Place(target))
        if self.op.groups == 1:
            window, gathered = self.op.window, not self.is_direct
            let_output_trail(k, window, source, target, self.pixels, gathered=gathered)

    def compute(
        self,
        k: KernelBuilder,
        source: Place,
        target: Place,
        computed: ComputedFilters | None = None,
    ) -> None:
        tiles = self.tiles(k, source, computed)
        with k.loop("group", self.op.groups) as group:

            def multiply(pixels: int, first: Expr, count: int = 1) -> None:
                first = k.let("pixel", first)
                output = target + first * self.op.output_channels
                tiles.multiply(group, pixels, first, output, count)

            if not self.takes_many_tiles:
                tiles.each(group, multiply)
                return
            whole, rest = divmod(self.op.window.output_pixels, self.pixels)
            multiply(self.pixels, 0, whole)
            if rest:
                multiply(rest, whole * self.pixels)

    def tiles(
        self, k: KernelBuilder, source: Place, computed: ComputedFilters | None = None
    ) -> "Tiles":
        return Tiles(k, self, source, computed)

    @contextmanager
    def each_pixel(self, k: KernelBuilder, source: Buffer) -> Iterator[tuple[Expr, Place]]:
        """Loop over the output: (pixel, its channels). Only a tile of it exists at a time."""
        tile, total, channels = self.pixels, self.op.window.output_pixels, self.op.output_channels
        tiles, rest = self.tiles(k, Place(source)), total % tile
        results = Place(k.scratch("results", (tile, channels), self.output_dtype))
        with k.loop("tile", -(-total // tile)) as index:
            first = k.let("pixel", index * tile)
            count = k.let("pixels", tirx.min(total - first, tile)) if rest else tile
            with k.loop("group", self.op.groups) as group:
                if not self.is_direct:
                    with k.loop("slot", count) as slot:
                        gather_pixel(k, self.patch, partial(tiles.copy, group), slot, first + slot)
                with k.when(*([count == tile] if rest else [])):
                    tiles.multiply(group, tile, first, results)
                if rest:
                    with k.otherwise():
                        tiles.multiply(group, rest, first, results)
            with k.loop("slot", count) as slot:
                yield first + slot, results + slot * channels


def added_up(k: KernelBuilder, value: Callable[[Expr], Expr], count: int) -> Expr:
    total = k.variable("total", 0, "int32")

    def add(index: Expr) -> None:
        total.value += cast(value(index), "int32")

    k.repeat_in_groups("i", count, add, group=_ADDITIONS_PER_TURN)
    return total.value


class Tiles:
    """A kernel at work on one input. It keeps the patches' totals, where they are needed."""

    def __init__(
        self,
        k: KernelBuilder,
        kernel: MatrixKernel,
        source: Place,
        computed: ComputedFilters | None,
    ) -> None:
        self._k, self._kernel, self._source = k, kernel, source
        self._multiplier = kernel.multiplier(k, computed)
        self._gatherer = None if kernel.is_direct else kernel.gatherer(k, source.buffer)
        k.overreads(source.buffer, kernel.overread_bytes)
        self._totals = None
        if kernel.needs_totals:
            self._totals = k.scratch("totals", (kernel.pixels,), "int32")
            self._clear_totals()

    def each(self, group: Expr, compute: Multiply) -> None:
        """Go through the output's tiles in order, with each one's patches at hand."""
        k, kernel = self._k, self._kernel
        if kernel.is_direct:
            each_tile(k, kernel.op.window, kernel.pixels, compute)
        else:
            gather_and_multiply(k, kernel.patch, kernel.pixels, partial(self.copy, group), compute)

    def copy(self, group: Expr, slot: Expr, run: Expr, start: Expr, inside: range) -> None:
        """A `RunCopier`, given the group."""
        k, kernel = self._k, self._kernel
        assert self._gatherer
        values = self._source + (start + group * kernel.patch.channels)
        self._gatherer.copy(slot, run, values.start, inside)
        if self._totals and kernel.integer:
            padding = (kernel.patch.run_length - len(inside)) * kernel.integer.input_zero
            total = kernel.add_up(k, values + inside.start, len(inside)) if inside else 0
            self._totals[slot] += total + padding

    def multiply(
        self, group: Expr, pixels: int, first: Expr, output: Place, tiles: int = 1
    ) -> None:
        k, kernel, patch = self._k, self._kernel, self._kernel.patch
        if self._gatherer:
            patches = Place(self._gatherer.patches)
        else:
            patches = self._source + (first * patch.pitch + group * patch.channels)
            if self._totals:
                with k.loop("slot", pixels) as slot:
                    self._totals[slot] = kernel.add_up(k, patches + slot * patch.pitch, patch.size)
        output += group * kernel.op.group_channels
        self._multiplier(Product(pixels, patches, group, output, self._totals, tiles))
        self._clear_totals()

    def _clear_totals(self) -> None:
        """Gathering adds to them."""
        if self._totals and self._gatherer:
            for slot in range(self._totals.size):
                self._totals[slot] = 0
