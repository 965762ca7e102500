"""Integer convolution and fully-connected layers: patches gathered as int16 once, then SMLAD."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, islice

import numpy as np
from tvm import tirx

from microtick.compiler import cost
from microtick.compiler.builder import Buffer, Expr, KernelBuilder, cast
from microtick.compiler.kernels.dsp.matmul import FilterBlocks, Matmul, Tile
from microtick.compiler.kernels.dsp.requantize import Requantizer
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.matrix import (
    ComputedFilters,
    Gatherer,
    MatrixKernel,
    Multiplier,
    Product,
)
from microtick.compiler.kernels.packing import Layout, routine_arguments
from microtick.compiler.kernels.patches import Patch
from microtick.compiler.kernels.shared_weights import set_apart
from microtick.model import Array

# So many sums of two registers each leave enough for the operands.
_LONG_SUMS = 4
# SMLADs in the inner loop. The first keeps gathering and multiplying within the 1 KB instruction
# cache of an STM32L4, and the second suits cores with more.
_LOOP_LENGTHS = (64, 128)
# One pixel's patch is widened only up to this size, since it doubles the layer's memory.
_WIDENED_VECTOR = 128
_WORDS_PER_TURN = 8
# More would need high registers, whose instructions take twice the cache.
_LOADS_AT_ONCE = 2
# A shorter run is not worth a pointer of its own.
_POINTED_WORDS = 4
_UNROLLED_WORDS = 12
_UNROLLED_LOADS = 24


def kernels(conv: IntegerConv) -> Iterator["_DspKernel"]:
    patch = Patch.of(conv.op)
    is_vector = patch.window.is_pointwise and patch.window.output_pixels == 1
    if conv.dtype == "int16" and conv.op.groups > 1 and patch.size % 2:
        is_vector = False  # LDM cannot read a group that starts between two words
    is_direct = is_vector and (conv.dtype == "int16" or patch.size > _WIDENED_VECTOR)
    yield from _kernels(conv, patch, "", is_direct=is_direct)
    if is_vector and not is_direct:
        yield from islice(_kernels(conv, patch, "-direct", is_direct=True), 1)


def overlapped(conv: IntegerConv) -> Iterator[MatrixKernel]:
    """With more and longer instructions, which gain only on an M4 that has its weights in RAM."""
    usual = [*kernels(conv)]
    # Fewer pixels gain only where two channels share an unpacking.
    usual = [each for each in usual if each.filters.is_folded or each is usual[0]]
    for kernel in {each.pixels: each for each in reversed(usual)}.values():  # the best of each
        if kernel.cycles:
            # Without a ReLU, requantising a tile takes more of the instruction cache.
            is_tight = kernel.pixels > 1 and not conv.is_rectified
            kernel.loop_share -= (is_tight and kernel.filters.steps > kernel.tile.unroll) / 4
            kernel.tile = replace(kernel.tile, overlaps_loads=True)
            kernel.name += "-overlapped"
            kernel.cycles *= cost.OVERLAPPED_SHARE
            yield kernel


def _kernels(
    conv: IntegerConv, patch: Patch, suffix: str, *, is_direct: bool
) -> Iterator["_DspKernel"]:
    shapes = [shape for shape in cost.SMLAD_STEP_CYCLES if shape[0] <= patch.window.output_pixels]
    if conv.has_long_sums:
        shapes = [shape for shape in shapes if shape[0] * shape[1] <= _LONG_SUMS]
    stored = conv.stored_weights
    if conv.is_int4:  # unsigned, and four pixels leave no register to unpack them in
        stored, shapes = stored + 8, [shape for shape in shapes if shape[0] < 4]
    weights = _in_patch_order(conv, patch, stored, is_direct=is_direct)
    steps, wait = weights.shape[1], cost.USUAL_FLASH.wait_cycles_per_byte
    shapes.sort(key=lambda shape: cost.smlad_cycles(conv.op, steps, shape[0], shape[1], wait))
    forms = Requantizer.forms(conv)
    if not conv.rescale.is_uniform and (lined := Requantizer.with_one_shift(conv, has_addend=True)):
        forms.insert(0, lined)
    for pixels, channels in shapes[:3]:
        if not (filters := _cheapest_filters(forms, weights, channels)):
            continue
        for length in _LOOP_LENGTHS:
            unroll = length // (pixels * channels)
            tile = Tile(pixels, pixels, unroll, conv.dtype == "int16" or not is_direct)
            name = f"smlad-{pixels}x{channels}-loop{length}{suffix}"
            kernel = _DspKernel(name, filters, tile, is_direct=is_direct)
            kernel.cycles = None if suffix else cost.smlad_cycles(conv.op, steps, pixels, channels)
            yield kernel
            if filters.steps <= unroll:
                break


def _cheapest_filters(forms: list[Requantizer], weights: Array, block: int) -> FilterBlocks | None:
    options = (
        FilterBlocks(requantizer, weights, block, is_folded)
        for is_folded in (True, False)
        for requantizer in forms
        if not (is_folded and requantizer.conv.is_computed)
    )
    return next((filters for filters in options if filters.constants), None)


def _run_pairs(
    conv: IntegerConv, length: int, *, whole_words: bool = False
) -> list[tuple[int, int]]:
    """Which two values of a run make each step. SXTB16 pairs bytes 0 and 2, then 1 and 3."""
    if conv.dtype == "int16":
        return [(first, first + 1) for first in range(0, length, 2)]
    pairs = [(first + i, first + i + 2) for first in range(0, length, 4) for i in (0, 1)]
    if whole_words or length % 4 in (0, 3):
        return pairs
    last = length - length % 4
    return [*pairs[:-2], (last, last + 2 if length % 4 == 1 else last + 1)]


def _in_patch_order(conv: IntegerConv, patch: Patch, weights: Array, *, is_direct: bool) -> Array:
    """(channels, steps, 2), with zeros where a step holds a value from beyond its run.

    Gathered runs of odd length each leave one value over. Those share the last steps.
    """
    runs = weights.reshape(len(weights), patch.runs, patch.run_length)
    padded = np.pad(runs, ((0, 0), (0, 0), (0, 3)))
    pairs = np.array(_run_pairs(conv, patch.run_length, whole_words=is_direct))
    if is_direct or patch.run_length % 2 == 0:
        return padded[:, :, pairs].reshape(len(weights), -1, 2)
    left_over = np.pad(runs[:, :, pairs[-1, 0]], ((0, 0), (0, patch.runs % 2)))
    paired = runs[:, :, pairs[:-1]].reshape(len(weights), -1)
    return np.hstack([paired, left_over]).reshape(len(weights), -1, 2)


class _DspKernel(MatrixKernel):
    def __init__(self, name: str, filters: FilterBlocks, tile: Tile, *, is_direct: bool) -> None:
        super().__init__(name, filters.conv.op, filters.conv, tile.pixels)
        self.conv, self.filters = filters.conv, filters
        self.tile, self._is_direct = tile, is_direct

    @property
    def is_direct(self) -> bool:
        """The input is then the one patch."""
        return self._is_direct

    @property
    def needs_totals(self) -> bool:
        return self.filters.needs_totals

    @property
    def overread_bytes(self) -> int:
        return -self.patch.run_length * self.conv.value_bytes % 4

    def gatherer(self, k: KernelBuilder, source: Buffer) -> Gatherer:
        k.require(c_helpers("dsp/intrinsics.h"))
        patches = k.scratch("patches", (self.filters.steps, self.pixels), "int32")
        return Gatherer(patches, partial(self._widen_run, k, source, patches))

    def multiplier(self, k: KernelBuilder, computed: ComputedFilters | None) -> Multiplier:
        filters, unroll = self.filters, int(self.tile.unroll * self.loop_share)
        packed = filters.packed()
        is_weight = np.isin(np.arange(packed.shape[1]), filters.weight_words)
        packed, weights = set_apart(k, self.conv, packed, is_weight)
        arguments = routine_arguments(k, self.conv, packed, computed, self._layout)

        def multiply(product: Product) -> None:
            routine = Matmul(filters, replace(self.tile, pixels=product.pixels, unroll=unroll))
            k.call(routine.define(k), *arguments(product), *weights(product))

        return multiply

    def _layout(self) -> Layout:
        # Counted from 1, the taps sort after the zeros that fill up the steps.
        taps = np.arange(1, self.patch.size + 1)[None]
        placed = _in_patch_order(self.conv, self.patch, taps, is_direct=self.is_direct)
        return self.filters.layout(np.argsort(placed, axis=None)[-self.patch.size :])

    def _widen_run(
        self,
        k: KernelBuilder,
        source: Buffer,
        patches: Buffer,
        slot: Expr,
        run: Expr,
        start: Expr,
        inside: range,
    ) -> None:
        length, pixels, zero = self.patch.run_length, self.pixels, self.conv.input_zero
        pairs, per_word = _run_pairs(self.conv, length), 4 // self.conv.value_bytes
        steps, paired = per_word // 2, length // 2
        padding = int(np.array([zero, zero], "<i2").view("<i4")[0])

        def kind(word: int) -> str:
            present = [i in inside for i in range(length)[per_word * word :][:per_word]]
            if not any(present):
                return "padding"
            # Two last bytes make one step, and not the first halves of two.
            return "word" if all(present) and (len(present), per_word) != (2, 4) else "values"

        def value(index: int) -> Expr:
            return cast(source[start + index], "int32") if index in inside else zero

        def load(word: int, offset: Expr) -> Expr:
            if length < _POINTED_WORDS * per_word:
                return _pure("mt_load_word", source.address(start + per_word * word))
            words = source.address(start + per_word * offset)
            return _pure("mt_word_at", words, cast(word, "int32"))

        def place(*terms: Expr) -> tuple[Expr, Expr]:
            """A pointer, and the index that is known now, so that a patch needs one pointer."""
            known = sum(term for term in terms if isinstance(term, int))
            rest = sum(term for term in terms if not isinstance(term, int))
            return patches.address(rest), cast(known, "int32")

        def store(kind: str, words: range, offset: Expr) -> None:
            """Loads come first, since they overlap with each other and not with stores."""
            own = range(len(pairs))[steps * words.start : steps * words.stop]
            if kind == "word":
                is_lone = per_word * words[-1] == length - 1
                halves = [k.let("word", load(w, offset)) for w in words[: len(words) - is_lone]]
                if steps == 2:
                    parts = ("mt_even_bytes", "mt_odd_bytes")
                    halves = [_pure(part, word) for word in halves for part in parts]
                halves += [k.let("last", value(length - 1))] if is_lone else []
            elif kind == "padding":
                halves = [cast(padding, "int32")] * len(own)
            else:
                halves = [_pure("mt_pair", *map(value, pairs[step])) for step in own]
            for step, half in zip(own, halves, strict=False):
                if step < paired:
                    terms = run * paired * pixels, offset * steps * pixels, step * pixels
                    k.call("mt_store_word", *place(slot, *terms), half)
                else:
                    terms = self.patch.runs * paired * pixels, (run >> 1) * pixels, slot
                    k.call("mt_store_half", *place(*terms), cast(run & 1, "int32"), half)

        def store_all(kind: str, words: range, offset: Expr = 0) -> None:
            at_once = _LOADS_AT_ONCE + (len(words) == _LOADS_AT_ONCE + 1)
            for index in range(0, len(words), at_once):
                store(kind, words[index : index + at_once], offset)

        # A run's ragged last word is kept out of the loops.
        whole = length // per_word
        for name, group in groupby(range(-(-length // per_word)), kind):
            base, *others = group
            words = range(base, base + 1 + len(others))
            has_room = name == "word" and not self.tile.overlaps_loads  # in the cache
            if len(words) > (_UNROLLED_LOADS if has_room else _UNROLLED_WORDS) and name != "values":
                turns = (min(words.stop, whole) - base) // _WORDS_PER_TURN
                with k.loop("i", turns) as turn:
                    store_all(name, words[:_WORDS_PER_TURN], turn * _WORDS_PER_TURN)
                words = words[turns * _WORDS_PER_TURN :]
            store_all(name, words)


def _pure(function: str, *arguments: Expr) -> Expr:
    return tirx.call_pure_extern("int32", function, *arguments)
