"""int8 convolution with three products from each multiplication, for twice the weights' bytes.

A word holds two pixels' values, or two channels' weights, 21 bits apart. SMLAL of the two adds to
three fields of a 64-bit sum. Pixels p, q, r and channels a, b give

    (p, q) x (a, b) = pa, pb + qa, qb        (q, r) x (a, b) = qa, qb + ra, rb

Each sum has an outer field that the other needs to part its middle one. So two multiplications
serve six outputs, provided that no output's sum can outgrow its field.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from microtick.compiler.builder import Expr, KernelBuilder, cast
from microtick.compiler.cost import smlal_cycles
from microtick.compiler.kernels.assembly import REGISTERS, Cursor
from microtick.compiler.kernels.dsp.matmul import PATCHES, WEIGHTS, FilterBlocks, Matmul, Tile
from microtick.compiler.kernels.dsp.requantize import Operands, Requantizer
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.matrix import ComputedFilters, MatrixKernel, Multiplier, Product
from microtick.compiler.kernels.packing import stored_arguments
from microtick.compiler.kernels.portable.arithmetic import Arithmetic
from microtick.compiler.kernels.portable.conv import PortableKernel
from microtick.model import Array, Pipeline

_PIXELS, _CHANNELS, _BITS = 3, 4, 21
_HALF = 1 << (_BITS - 1)
# The top field is parted by the high word alone, which sees the middle one in steps of this.
_MARGIN = 1 << (32 - _BITS)
_MOST_CACHED_WEIGHTS = 8192  # more would outgrow an M7's usual data cache, and so lose time


def kernels(conv: IntegerConv, pipeline: Pipeline) -> Iterator[MatrixKernel]:
    is_int8 = conv.dtype == conv.output_dtype == "int8"
    is_wide = np.any(conv.highest_sum - conv.lowest_sum >= 2 * _HALF)
    misses = pipeline == "dual" and conv.weights.size > _MOST_CACHED_WEIGHTS
    if not is_int8 or conv.op.shares_weights or is_wide or misses:
        return
    forms = Requantizer.with_one_shift(conv, has_addend=True), Requantizer(conv, "signed")
    options = (_Filters(form, conv.weights, _CHANNELS, is_folded=False) for form in forms if form)
    if filters := next((each for each in options if each.fit_their_fields), None):
        # The M33 fetches code over the bus that brings weights from flash, so it needs short LDMs.
        yield _TripleKernel(filters, overlaps_loads=pipeline != "delayed")


class _Filters(FilterBlocks):
    """Their `weights` are (output channels, taps), whole: a step is one tap."""

    needs_totals = False

    @property
    def fit_their_fields(self) -> bool:
        ends = np.array([self.conv.lowest_sum, self.conv.highest_sum])
        offsets = np.array([line.offset for line in self.requantizer.lines] or 0)
        return bool(self.constants and np.abs(ends + offsets).max() < _HALF - _MARGIN)

    def packed(self) -> Array:
        """Per block: each pair's starting sum, twice; its weights by tap; its factors."""
        constants, weights = np.array(self.constants, np.int64), self.weights[self.blocks]
        a, b = constants[:, 0::2, 0], constants[:, 1::2, 0]
        # The lowest field is never negative, so that it borrows nothing.
        starts = np.repeat(_HALF + a + ((a + b) << _BITS) + (b << 2 * _BITS), 2, axis=1)
        words = (weights[:, 0::2] + (weights[:, 1::2].astype(np.int64) << _BITS)).swapaxes(1, 2)
        factors = constants[:, :, 1 : 1 + max(self.stored_factors, 2)]
        parts = np.stack([starts, starts >> 32], axis=-1), words, factors
        return np.hstack([part.reshape(len(a), -1) for part in parts]).astype(np.uint32)


class _TripleKernel(PortableKernel):
    """Patches are gathered as bytes, and then spread to two words for each tap."""

    needs_totals, copies_words = False, True

    def __init__(self, filters: _Filters, *, overlaps_loads: bool) -> None:
        super().__init__(Arithmetic(filters.conv.op, filters.conv), _PIXELS, _CHANNELS)
        self.name, self._filters = f"smlal-{_PIXELS}x{_CHANNELS}", filters
        self.cycles = smlal_cycles(self.op, _PIXELS, _CHANNELS)
        # Taps in a turn, so that gathering and multiplying fit a 1 KB instruction cache.
        unroll = 5 + 4 * self.is_direct + 2 * bool(filters.requantizer.lines)
        self._tile = Tile(_PIXELS, pitch=2, unroll=unroll, overlaps_loads=overlaps_loads)

    def multiplier(self, k: KernelBuilder, computed: ComputedFilters | None) -> Multiplier:
        arguments, taps = stored_arguments(k, self.op, self._filters.packed()), self.patch.size
        pairs = k.scratch("pairs", (taps, 2), "int32")

        def multiply(product: Product) -> None:
            def spread(first: Expr, count: int) -> None:
                """Loads come first, since they overlap. A last tile repeats its last pixel."""
                starts = [min(p, product.pixels - 1) * self.patch_pitch for p in range(_PIXELS)]
                bytes_ = [[product.patches[first + i + at] for at in starts] for i in range(count)]
                values = [[k.let("x", cast(x, "int32")) for x in tap] for tap in bytes_]
                for i, (p, q, r) in enumerate(values):
                    pairs[first + i, 0], pairs[first + i, 1] = p + q * 2**_BITS, q + r * 2**_BITS

            k.repeat_in_groups("tap", taps // 2, lambda pair: spread(2 * pair, 2), group=2)
            spread(taps - taps % 2, taps % 2)
            routine = _TripleMatmul(self._filters, replace(self._tile, pixels=product.pixels))
            k.call(routine.define(k), pairs.address(), *arguments(product)[1:])

        return multiply


class _TripleMatmul(Matmul):
    def _assign_registers(self, filters: FilterBlocks, tile: Tile) -> None:
        self._values = self._temporaries = list(REGISTERS[2:6])
        self._group, self._limit, self._output = 1, "", PATCHES
        self._sums = [list(REGISTERS[low : low + 2]) for low in range(6, 14, 2)]

    def _load_starts(self) -> None:
        self._code.load(WEIGHTS, REGISTERS[6:])

    def _steps(self, count: int, *, is_first: bool = False) -> None:
        code, values, words = self._code, self._values[:2], self._values[2:]
        code.load(WEIGHTS, words)
        code.load(PATCHES, values)
        for index, (low, high) in enumerate(self._sums):
            code("smlal", low, high, values[index % 2], words[index // 2])

    def _store_outputs(self) -> str:
        code, filters, (field, *factors) = self._code, self._filters, self._temporaries
        assert filters.constants
        conv, stored = filters.conv, max(filters.stored_factors, 2)
        code("ldr", PATCHES, self._output_slot)
        output, shifts = Cursor(code, PATCHES, range(4096)), filters.constants[0]

        def store(total: str, pixel: int, position: int) -> None:
            if pixel < self._tile.pixels:
                shift = factors[2] if stored == 3 else shifts[position].shift
                filters.requantizer.emit(code, total, Operands(factors[0], factors[1], shift))
                channel = min(position, conv.op.group_channels - 1)
                code("strb", total, output.at(pixel * conv.channels + channel))

        def take_lowest(low: str) -> None:
            code("ubfx", field, low, 0, _BITS)
            code("sub", field, field, _HALF)

        def part(low: str, high: str, known: str) -> None:
            """Leaves the middle field less `known` in `low`, and the top one in `high`."""
            code("lsr", low, low, _BITS)
            code("add", low, low, high, f"lsl #{32 - _BITS}")
            code("sub", low, low, known)
            code("sbfx", low, low, 0, _BITS)
            code("sub", high, high, known, f"asr #{32 - _BITS}")
            code("add", high, high, _HALF // _MARGIN)
            code("asr", high, high, 2 * _BITS - 32)

        for a in 0, 2:
            (pb, qb), (ra, rb) = self._sums[a : a + 2]
            code.load(WEIGHTS, factors[:stored])
            take_lowest(pb)
            store(field, 0, a)
            take_lowest(ra)
            part(pb, qb, field)
            store(field, 1, a)
            part(ra, rb, qb)
            store(ra, 2, a)
            code.load(WEIGHTS, factors[:stored])
            for pixel, total in enumerate((pb, qb, rb)):
                store(total, pixel, a + 1)
        output.move_to(0)
        return ""
