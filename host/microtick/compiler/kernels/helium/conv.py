"""Integer convolution and fully-connected layers: one VMLADAV does 16 int8 or 8 int16 products.

Its sums live in even core registers, six at a time. Four channels' sums then move into one vector
per pixel, to be requantised together. A long sum takes an odd register too, which leaves room for
one pixel.

An int4 vector holds two channels. One shift gives the first, and one 16 times the second.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, ceil_to
from microtick.compiler.kernels.helium.gather import VECTOR_BYTES, VectorCopier
from microtick.compiler.kernels.helium.requantize import VectorRequantizer, store
from microtick.compiler.kernels.helium.routine import VECTORS, VectorRoutine
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.matrix import (
    ComputedFilters,
    Gatherer,
    MatrixKernel,
    Multiplier,
    Place,
)
from microtick.compiler.kernels.packing import (
    Layout,
    in_nibbles,
    routine_arguments,
    routine_parameters,
)
from microtick.compiler.kernels.shared_weights import WeightStream, set_apart
from microtick.compiler.operators.conv import Conv2D
from microtick.model import Array

_FILTERS, _OUTPUT, _CHANNELS_LEFT, _SCALAR = "r1", "r9", "r11", "r12"
_PATCHES = ("r3", "r5", "r7")
_SUMS = ("r0", "r2", "r4", "r6", "r8", "r10")
# Channels take two registers of weights in turn, so that a load can go between their products.
_WEIGHTS, _RESULTS = ("q0", "q1"), ("q2", "q3", "q4")
# The high words of long sums are where other pixels would be.
_TOPS, _TOP_RESULT = _PATCHES[1:], _RESULTS[1]
_LANES = 4
# Up to so many steps have no loop: in a whole tile, and in the pixels that are left over.
_UNROLLED_STEPS, _UNROLLED_REST_STEPS = 9, 4
_STEPS_PER_TURN = 2


def kernels(conv: IntegerConv) -> Iterator[MatrixKernel]:
    if conv.rescale.wide_bits and not conv.top_word_factors:
        return
    most = 1 if conv.has_long_sums else len(_PATCHES)
    for pixels in range(min(most, conv.op.window.output_pixels), 0, -1):
        yield _HeliumKernel(conv, pixels)


class _HeliumKernel(MatrixKernel):
    def __init__(self, conv: IntegerConv, pixels: int, pairs: Conv2D | None = None) -> None:
        super().__init__(f"helium-{pixels}", pairs or conv.op, conv, pixels)
        self.conv = conv
        # A routine has one argument to spare.
        self._is_spare = not (conv.has_offsets or conv.op.shares_weights)
        self.takes_many_tiles = self.is_direct and self._is_spare and pixels > 1

    def in_pairs(self) -> MatrixKernel:
        """Where rows of three bytes become words. The second pixel reads their patch a byte on."""
        conv, op, columns = self.conv, self.op, self.op.window.columns
        shape = columns.taps, op.input_channels, conv.value_bytes, columns.stride, columns.dilation
        suits = (
            shape == (3, 1, 1, 1, 1) and self._size <= 12 and self.pixels == 3 and self._is_spare
        )
        if not suits or columns.outputs % 2 or columns.outputs < 6:
            return self
        wider = replace(columns, outputs=columns.outputs // 2, taps=4, stride=2)
        weights = np.pad(conv.weights.reshape(op.weights.shape), [(0, 0), (0, 0), (0, 1), (0, 0)])
        pairs = replace(op, window=replace(op.window, columns=wider), weights=weights.repeat(2, 0))
        return _HeliumKernel(replace(conv, weights=weights.reshape(len(weights), -1)), 3, pairs)

    def write(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        MatrixKernel.write(self.in_pairs(), k, inputs, outputs)

    @property
    def _size(self) -> int:
        return int(self.conv.weights.shape[1])

    @property
    def _steps(self) -> int:
        return -(-self._size // self._step_values)

    @property
    def _step_values(self) -> int:
        return VECTOR_BYTES // self.conv.value_bytes

    @property
    def _passes(self) -> list[list[int]]:
        """The lanes of each pass, there and back. VMOV fills lanes 0 and 2, or 1 and 3."""
        is_one_pass = self.pixels == 1 and not self.conv.has_long_sums
        return [[0, 2, 1, 3]] if is_one_pass else [[0, 2], [1, 3]]

    @property
    def _requantizer(self) -> VectorRequantizer:
        return VectorRequantizer(self.conv, _FILTERS, _SCALAR)

    @property
    def overread_bytes(self) -> int:
        return -self._size * self.conv.value_bytes % VECTOR_BYTES

    def gatherer(self, k: KernelBuilder, source: Buffer) -> Gatherer:
        copy = VectorCopier(k, self.patch, source, self.pixels, self.conv.input_zero)
        return Gatherer(copy.patches, copy)

    def multiplier(self, k: KernelBuilder, computed: ComputedFilters | None) -> Multiplier:
        packed = self._packed()
        is_weight = np.arange(packed.shape[1]) < _LANES * self._steps * self._step_values
        packed, weights = set_apart(k, self.conv, packed, is_weight)
        arguments = routine_arguments(k, self.conv, packed, computed, self._layout)
        return lambda product: k.call(
            self._routine(k, product.pixels),
            *(*arguments(product), *weights(product)),
            *[product.tiles] * (self.takes_many_tiles and product.pixels == self.pixels),
        )

    def add_up(self, k: KernelBuilder, values: Place, count: int) -> Expr:
        k.require(c_helpers("helium/intrinsics.h"))
        return tirx.call_pure_extern("int32", "mt_add_up", values.address(), count)

    def _packed(self) -> Array:
        """Per four channels: weights by pass and step, biases, any offsets, and factors."""
        conv = self.conv
        groups = conv.blocks(_LANES, moves_back=False)
        weights = self._interleaved(conv.stored_weights, groups)
        if conv.is_int4:
            high, low = np.moveaxis(weights.reshape(len(groups), -1, 2, VECTOR_BYTES), 2, 0)
            weights = in_nibbles(low, high).reshape(len(groups), -1)
        words = [conv.bias[groups] >> shift for shift in (0, 32)[: 1 + conv.has_long_sums]]
        biases = (
            np.hstack(words + [conv.offsets[groups]] * conv.has_offsets).astype("<i4").view(np.int8)
        )
        return np.hstack([weights, biases, self._requantizer.factors(groups)])

    def _interleaved(self, weights: Array, groups: Array) -> Array:
        padded = np.pad(weights, ((0, 0), (0, -self._size % self._step_values)))
        vectors = padded.reshape(len(weights), self._steps, self._step_values)
        passes = vectors[groups[:, self._passes]].swapaxes(2, 3)
        return np.hstack([passes[:, :1], passes[:, 1:, ::-1]]).reshape(len(groups), -1)

    def _layout(self) -> Layout:
        # Counted from 1, the weights sort after the zeros that fill up the vectors.
        numbers, lanes = np.arange(1, _LANES * self._size + 1), np.arange(_LANES)
        (placed,) = self._interleaved(numbers.reshape(_LANES, -1), lanes[None])
        weights = np.argsort(placed)[-numbers.size :].reshape(_LANES, -1)
        return Layout(self.conv.blocks(_LANES, moves_back=False), weights, placed.size + 4 * lanes)

    def _is_looped(self, pixels: int) -> bool:
        return self._steps > (_UNROLLED_STEPS if pixels == self.pixels else _UNROLLED_REST_STEPS)

    def _routine(self, k: KernelBuilder, pixels: int) -> str:
        code, conv, is_looped = VectorRoutine(), self.conv, self._is_looped(pixels)
        channels, width = conv.op.group_channels, conv.output_bytes
        results, pitch = _RESULTS[:pixels], self.patch_pitch * conv.value_bytes
        counts_tiles = self.takes_many_tiles and pixels == self.pixels
        if is_paired := self.op is not conv.op:
            code("mov", "r3", 2)
        if fourth := code.new_slot() if conv.has_offsets or counts_tiles or is_paired else "":
            code("str", "r3", fourth)
        weights = WeightStream(code, conv, _FILTERS)
        for pixel in range(pixels):
            code.add(_PATCHES[pixel], "r0", pixel * pitch + VECTOR_BYTES * (not is_looped))
        code("mov", _OUTPUT, "r2")
        if counts_tiles or is_paired:
            code("str", _FILTERS, code.new_slot())
            code.place(next_tile := code.new_label())
        free, held = self._hold_values(code, pixels)
        in_lr = not is_looped and channels > 2 * _LANES
        with code.vectors(channels, _LANES, _CHANNELS_LEFT, in_lr=in_lr) as ragged:
            with weights.reading():
                for lanes in self._passes:
                    self._accumulate(code, pixels, lanes, free, held)
            self._add_biases(code, results, free[0] if free else _WEIGHTS[0])
            if conv.has_offsets:
                self._add_offsets(code, results, fourth)
            self._requantizer.scale(code, results, *_WEIGHTS, top=_TOP_RESULT * conv.has_long_sums)
            for result in results if width == 1 else ():
                self._requantizer.halve(code, result)
            self._requantizer.finish(code, results, _WEIGHTS[1])
            base = None
            for pixel, result in enumerate(results):
                # A narrowing store needs a low register, and reaches 127 bytes from it.
                offset = pixel * self.op.output_channels * width
                if base is None or offset - base > 127:
                    base = offset
                    code.add("r0", _OUTPUT, base)
                operation = "vstrb.32" if width == 1 else "vstrh.32"
                store(code, operation, result, f"[r0, #{offset - base}]", lanes=ragged)
            code.add(_OUTPUT, _OUTPUT, _LANES * width)
        if counts_tiles or is_paired:
            advance, done = (1, 1) if is_paired else (pixels * pitch, pixels)
            code("ldrd", "r0", _FILTERS, fourth)
            for pointer in _PATCHES[:pixels]:
                code.add(pointer, pointer, advance)
            code.add(_OUTPUT, _OUTPUT, (done * conv.channels - ceil_to(channels, _LANES)) * width)
            code("subs", "r0", "r0", 1)
            code("str", "r0", fourth)
            code("bne", f"{next_tile}b")
        summary = f"{pixels} x {self._size} values times {channels} filters"
        parameters = routine_parameters(conv, has_totals=conv.has_offsets) + weights.parameters
        parameters += ["int32_t tiles"] * counts_tiles
        return code.define(k, f"matmul_{pixels}", summary, parameters)

    def _hold_values(
        self, code: VectorRoutine, pixels: int
    ) -> tuple[Sequence[str], dict[str, str]]:
        """The registers for values and nibbles, and those that keep the values at an address.

        Keeping them pays where loads take longer than products: with one pixel, or one step.
        """
        conv = self.conv
        rest = VECTORS[len(_WEIGHTS) + pixels + conv.has_long_sums :]
        places = [_place(pixel, step) for step in range(self._steps) for pixel in range(pixels)]
        needed = conv.is_int4 + (len(places) + conv.is_int4 > len(rest))
        if self._is_looped(pixels) or (pixels > 1 and self._steps > 1):
            return rest[: 1 + conv.is_int4], {}
        held = dict(zip(places, rest[needed:], strict=False))
        for place, vector in held.items():
            code("vldrb.8", vector, place)
        return rest[:needed], held

    def _add_biases(self, code: VectorRoutine, results: Sequence[str], bias: str) -> None:
        code("vldrw.32", bias, f"[{_FILTERS}]", VECTOR_BYTES)
        for result in results:
            code("vadd.i32", result, result, bias)
        if self.conv.has_long_sums:
            code.constant(_SCALAR, 1)
            code("vpt.u32", "hi", bias, results[0])  # the lanes that carry
            code("vaddt.i32", _TOP_RESULT, _TOP_RESULT, _SCALAR)
            code("vldrw.32", bias, f"[{_FILTERS}]", VECTOR_BYTES)
            code("vadd.i32", _TOP_RESULT, _TOP_RESULT, bias)

    def _add_offsets(self, code: VectorRoutine, results: Sequence[str], totals: str) -> None:
        code("ldr", "r0", totals)
        code("vldrw.32", _WEIGHTS[0], f"[{_FILTERS}]", VECTOR_BYTES)
        for result in results:
            code.load("r0", [_SCALAR])
            code("vmla.s32", result, _WEIGHTS[0], _SCALAR)

    def _accumulate(
        self,
        code: VectorRoutine,
        pixels: int,
        lanes: Sequence[int],
        free: Sequence[str],
        held: dict[str, str],
    ) -> None:
        """Each step loads the next one's first weights, so that a loop has no gap at its seam."""
        sums = [_SUMS[pixel * len(lanes) :][: len(lanes)] for pixel in range(pixels)]
        bits, is_long, steps = 8 * self.conv.value_bytes, self.conv.has_long_sums, self._steps
        is_looped, is_back = self._is_looped(pixels), lanes != self._passes[0]

        def load_weights(position: int) -> None:
            load, weights = "vldrb.8" if bits == 8 else "vldrb.s16", _WEIGHTS[position % 2]
            if not self.conv.is_int4:
                code(load, weights, f"[{_FILTERS}]", self._step_values)
            elif position % 2:
                code("vshl.i8", weights, free[-1], 4)
            else:
                code(load, free[-1], f"[{_FILTERS}]", VECTOR_BYTES)
                code("vshr.s8", weights, free[-1], 4)

        def multiply(done: int) -> None:
            operation = f"{'vmlaldav' if is_long else 'vmladav'}{'a' * bool(done)}.s{bits}"
            for pixel, row in enumerate(sums):
                place = _place(pixel, steps - 1 - done if is_back else done)
                if is_looped:
                    place = f"[{_PATCHES[pixel]}{', #-16]!' if is_back else '], #16'}"
                if not (values := held.get(place)):
                    code("vldrb.8", values := free[0], place)
                for position, total in enumerate(row):
                    if position and not pixel:
                        load_weights(position)
                    top = [_TOPS[position]] if is_long else []
                    code(operation, total, *top, values, _WEIGHTS[position % 2])
            if done < steps - 1:
                load_weights(0)

        load_weights(0)
        multiply(0)
        looped = (steps - 2) // _STEPS_PER_TURN * _STEPS_PER_TURN * is_looped
        with code.vectors(looped, _STEPS_PER_TURN, "", in_lr=True):
            for _ in range(_STEPS_PER_TURN * is_looped):
                multiply(1)
        for done in range(1 + looped, steps):
            multiply(done)
        if is_looped and len(self._passes) == 1:
            code.add(_PATCHES[0], _PATCHES[0], -steps * VECTOR_BYTES)
        for result, row in zip(_RESULTS, [*sums, _TOPS] if is_long else sums, strict=False):
            for n in range(0, len(lanes), 2):
                if self.conv.is_int4:
                    code("asr", row[n + 1], row[n + 1], 4)
                code("vmov", f"{result}[{lanes[n + 1]}]", f"{result}[{lanes[n]}]", *row[n : n + 2])


def _place(pixel: int, step: int) -> str:
    """Without a loop, a pointer stays at its second step, from where it reaches the most."""
    return f"[{_PATCHES[pixel]}, #{(step - 1) * VECTOR_BYTES}]"
