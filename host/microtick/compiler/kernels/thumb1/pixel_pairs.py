"""Integer convolution on six pixels at once, two of which share each multiplication.

A word holds one pixel's value plus 65,536 times another's. The products of two taps fit those
halves, so they are added and then parted: ASRS gives the upper half, less a borrow that ADCS puts
back. What is left of the whole words' sum is the lower halves'. That is 1.5 operations a MAC, for
12 bytes of scratch a tap.
"""

from collections.abc import Iterator

import numpy as np

from microtick.compiler.builder import KernelBuilder
from microtick.compiler.cost import PAIRED_MAC_CYCLES, reads_in_tiles
from microtick.compiler.graph import Node
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.matrix import ComputedFilters, Multiplier, Product
from microtick.compiler.kernels.packing import stored_arguments
from microtick.compiler.kernels.schedule import Schedule
from microtick.compiler.kernels.thumb1.assembly import SPARE, NarrowRoutine
from microtick.compiler.kernels.thumb1.gather import NarrowKernel
from microtick.compiler.kernels.thumb1.requantize import (
    FACTOR_BYTES,
    FILTERS,
    OUTPUT,
    SUM,
    Requantizer,
)
from microtick.model import Array

_PAIRED, _WEIGHTS, _VALUES = OUTPUT, ("r4", "r5"), ("r6", SPARE)
_UPPER_SUMS, _WHOLE_SUMS = ("r0", FILTERS, SUM), ("r8", "r9", "r10")
_FILTERS_ASIDE, _WORD = "r11", "r12"
# Where the upper sums wait while the outputs are made.
_UPPER_ASIDE = ("r0", _WORD, "lr")
# Two pixels would load a weight for too few products.
_FEWEST_PIXELS = 3
_WORDS_PER_TURN = 16
_TAPS_PER_PAIRING_TURN = 8


def offer(node: Node) -> Iterator[Schedule]:
    requantizer = Requantizer.of(IntegerConv.of(node))
    if not requantizer or requantizer.conv.op.is_depthwise or requantizer.conv.has_offsets:
        return
    conv = requantizer.conv
    # Two of the lowest weights, times the lowest value, are one too many for a half.
    lowest = conv.weights == -128
    fits_halves = not np.any(lowest[:, :-1:2] & lowest[:, 1::2])
    pixels = min(conv.op.window.output_pixels, 2 * len(_UPPER_SUMS))
    if fits_halves and pixels >= _FEWEST_PIXELS:
        kernel = _PairsKernel("thumb1-pixel-pairs", requantizer, pixels)
        cycles = conv.op.macs * PAIRED_MAC_CYCLES
        yield Schedule(kernel.name, kernel.write, cycles, reads_in_tiles(conv.op, pixels))


class _PairsKernel(NarrowKernel):
    def multiplier(self, k: KernelBuilder, computed: ComputedFilters | None) -> Multiplier:
        arguments = stored_arguments(k, self.op, self._packed())
        paired = k.scratch("paired", (-(-self.patch.size // 2), -(-self.pixels // 2), 2), "int32")

        def multiply(product: Product) -> None:
            k.call(self._routine(k, product.pixels), *arguments(product), paired.address())

        return multiply

    def _packed(self) -> Array:
        """Per channel: its starting sum, its weights, and its factors."""
        conv = self.conv
        padded = np.pad(conv.weights, ((0, 0), (0, -self.patch.size % 4)))
        # A word's outer bytes are the cheapest to take, and REV16 makes outer ones of the rest.
        words = padded.reshape(conv.channels, -1, 4)[:, :, [0, 2, 3, 1]].reshape(padded.shape)
        parts = conv.bias[:, None], words.copy().view("<u4"), self.requantizer.factors()
        return np.hstack(parts).astype(np.uint32)

    def _routine(self, k: KernelBuilder, pixels: int) -> str:
        code, channels, pairs = NarrowRoutine(), self.op.group_channels, -(-pixels // 2)
        output, paired = code.new_slot(), code.new_slot()
        code.move(_FILTERS_ASIDE, FILTERS)
        code("str", "r2", output)
        code("str", "r3", paired)
        self._pair_patches(code, pixels, paired)
        code.move(FILTERS, _FILTERS_ASIDE)
        with code.repeated(channels):
            self._start_sums(code, pairs)
            code("ldr", _PAIRED, paired)
            self._accumulate(code, pairs, is_rest=pixels < self.pixels)
            self._store(code, pixels, output)
        summary = f"{pixels} x {self.patch.size} values times {channels} filters"
        parameters = "const void *patches", "const void *filters", "void *output", "void *paired"
        return code.define(k, f"matmul_{pixels}x1", summary, parameters)

    def _pair_patches(self, code: NarrowRoutine, pixels: int, paired: str) -> None:
        """In the order (two taps, pair of pixels, tap)."""
        lower, upper, index, (value, other) = "r0", "r1", "r3", _WEIGHTS
        pairs, size = -(-pixels // 2), self.patch.size

        def place(tap: int) -> int:
            return 4 * (tap // 2 * 2 * pairs + tap % 2)

        def pair_tap(tap: int, has_upper: bool) -> None:
            code("ldrsb", value, f"[{lower}, {index}]")
            if has_upper:
                code("ldrsb", other, f"[{upper}, {index}]")
                code("lsls", other, other, 16)
                code("adds", value, value, other)
            code("str", value, f"[{_PAIRED}, #{place(tap)}]")
            code("adds", index, 1)

        for pair in range(pairs):
            code.add(lower, upper if pair else lower, self.patch_pitch if pair else 0)
            code.add(upper, lower, self.patch_pitch)
            code("ldr", _PAIRED, paired)
            code.add(_PAIRED, _PAIRED, 8 * pair)
            code("movs", index, 0)
            for steps in code.turns(size // 2, _TAPS_PER_PAIRING_TURN // 2):
                for tap in range(2 * steps):
                    pair_tap(tap, 2 * pair + 1 < pixels)
                code("adds", _PAIRED, place(2 * steps))
            if size % 2:
                pair_tap(0, 2 * pair + 1 < pixels)

    def _start_sums(self, code: NarrowRoutine, pairs: int) -> None:
        start, whole = _WEIGHTS
        code.load(FILTERS, [start])
        code.move(_FILTERS_ASIDE, FILTERS)
        code("lsls", whole, start, 16)
        code("adds", whole, whole, start)
        for pair in range(pairs):
            code.move(_UPPER_SUMS[pair], start)
            code.move(_WHOLE_SUMS[pair], whole)

    def _accumulate(self, code: NarrowRoutine, pairs: int, *, is_rest: bool) -> None:
        whole, rest = divmod(self.patch.size, 4)
        for words in code.turns(whole, _WORDS_PER_TURN // (4 if is_rest else 1)):
            _multiply_run(code, pairs, 4 * words)
        if rest:
            _multiply_run(code, pairs, rest)

    def _store(self, code: NarrowRoutine, pixels: int, slot: str) -> None:
        for upper, aside in list(zip(_UPPER_SUMS, _UPPER_ASIDE, strict=True))[: -(-pixels // 2)]:
            code.move(aside, upper)
        code.move(FILTERS, _FILTERS_ASIDE)
        code("ldr", OUTPUT, slot)
        code("adds", SPARE, OUTPUT, 1)
        code("str", SPARE, slot)
        output = self.requantizer.output(code)
        for pixel in range(pixels):
            pair, is_upper = divmod(pixel, 2)
            code.move(SUM, _UPPER_ASIDE[pair])
            if not is_upper:
                code("lsls", SUM, SUM, 16)
                code.move(SPARE, _WHOLE_SUMS[pair])
                code("subs", SUM, SPARE, SUM)
            self.requantizer.store(code, 0, output, pixel * self.conv.channels)
        code("adds", FILTERS, FACTOR_BYTES)


def _multiply_run(code: NarrowRoutine, pairs: int, taps: int) -> None:
    """An odd last tap's partner is whatever the scratch holds, and has a weight of zero."""
    for tap in range(0, taps, 2):
        first, second = _WEIGHTS
        if tap % 4:
            code.move(second, _WORD)
            code("rev16", second, second)
        else:
            code.move(second, _FILTERS_ASIDE)
            code("ldr", second, f"[{second}, #{tap}]")
            code.move(_WORD, second)
        code("sxtb", first, second)
        code("asrs", second, second, 24)
        for upper, whole in list(zip(_UPPER_SUMS, _WHOLE_SUMS, strict=True))[:pairs]:
            code.load(_PAIRED, _VALUES)
            for value, weight in zip(_VALUES, _WEIGHTS, strict=True):
                code("muls", value, weight)
            code("adds", SPARE, *_VALUES)
            code("add", whole, SPARE)
            code("asrs", SPARE, SPARE, 16)
            code("adcs", upper, SPARE)
    code("movs", SPARE, taps + -taps % 4)
    code("add", _FILTERS_ASIDE, SPARE)
