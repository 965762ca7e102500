"""Convolution and fully-connected layers, integer or float, on a block of sums in registers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, cast
from microtick.compiler.kernels.matrix import (
    ComputedFilters,
    Gatherer,
    MatrixKernel,
    Multiplier,
    Product,
    added_up,
)
from microtick.compiler.kernels.packing import in_nibbles
from microtick.compiler.kernels.portable.arithmetic import Arithmetic
from microtick.compiler.kernels.portable.finish import column
from microtick.compiler.operators.view import copy_run
from microtick.model import Array

# (pixels, channels) that fit the 14 core registers, or the FPU's 32, by the sums' type.
_BLOCKS = {
    "int32": ((2, 3), (2, 2), (1, 4)),
    "int64": ((2, 2), (1, 3)),
    "float32": ((4, 4), (2, 8), (1, 8)),
}
_TAPS_PER_TURN = 4


_Weight = Callable[[Expr, int, int, Expr, int], Expr]
"""(a block's first channel, its channels, one of those, turn, tap of that turn) -> the weight"""


def kernels(arithmetic: Arithmetic) -> Iterator[MatrixKernel]:
    for pixels, channels in _BLOCKS[arithmetic.sum_dtype]:
        if pixels <= arithmetic.op.window.output_pixels:
            yield PortableKernel(arithmetic, pixels, channels)
            if not arithmetic.integer:
                yield PortableKernel(replace(arithmetic, is_fused=False), pixels, channels)


class PortableKernel(MatrixKernel):
    copies_words = False
    """Whether the core can do so at any address."""

    def __init__(self, arithmetic: Arithmetic, pixels: int, channels: int) -> None:
        name = f"portable-{pixels}x{channels}{'' if arithmetic.is_fused else '-unfused'}"
        super().__init__(name, arithmetic.op, arithmetic.integer, pixels)
        self.arithmetic, self.channels = arithmetic, channels

    def gatherer(self, k: KernelBuilder, source: Buffer) -> Gatherer:
        patch = self.patch
        patches = k.scratch("patches", (self.pixels, patch.size), source.dtype)

        def copy(slot: Expr, run: Expr, start: Expr, inside: range) -> None:
            first = k.let("first", slot * patch.size + run * patch.run_length)
            for padded in (range(inside.start), range(inside.stop, patch.run_length)):
                with k.loop("i", padded.start, padded.stop) as i:
                    patches[first + i] = self.arithmetic.padding
            if self.integer and not self.copies_words:
                with k.loop("i", inside.start, inside.stop) as i:
                    patches[first + i] = source[start + i]
            else:
                skip = inside.start
                copy_run(k, patches, first + skip, source, start + skip, len(inside))

        return Gatherer(patches, copy)

    def multiplier(self, k: KernelBuilder, computed: ComputedFilters | None) -> Multiplier:
        op, weight = self.op, self._weights(k, computed)
        finish, start = self.arithmetic.finish(k), self._starts(k, computed)

        def block(product: Product, channels: int, own: Expr) -> None:
            first = product.group * op.group_channels + own
            starts = [
                [start(product, p, first + c) for c in range(channels)]
                for p in range(product.pixels)
            ]
            sums = self._sums(k, product, starts, partial(weight, first, channels))
            for c in range(channels):
                output = finish(first + c)
                for p, row in enumerate(sums):
                    product.output[p * op.output_channels + own + c] = output(row[c])

        def multiply(product: Product) -> None:
            whole, rest = divmod(op.group_channels, self.channels)
            with k.loop("block", whole) as index:
                block(product, self.channels, index * self.channels)
            if rest:
                block(product, rest, whole * self.channels)

        return multiply

    @property
    def blocked_weights(self) -> Array:
        """By block, then tap."""
        filters = self.integer.stored_weights if self.integer else self.arithmetic.weights
        if self.integer and self.integer.is_int4:  # so that every block starts a byte
            filters = np.pad(filters, ((0, 0), (0, self.patch.size % 2)))
        blocks = (
            group[c : c + self.channels].T.ravel()
            for group in np.split(filters, self.op.groups)
            for c in range(0, self.op.group_channels, self.channels)
        )
        return np.concatenate(list(blocks))

    def _weights(self, k: KernelBuilder, computed: ComputedFilters | None) -> _Weight:
        """Computed ones are read where they are."""
        flat, taps = self.blocked_weights, self.patch.size
        is_int4 = self.integer and self.integer.is_int4
        weights = k.constant("weights", in_nibbles(flat[0::2], flat[1::2]) if is_int4 else flat)

        def whole(first: Expr, channels: int, c: int, turn: Expr, tap: int) -> Expr:
            at = turn * _TAPS_PER_TURN + tap
            return (
                computed.at(first + c, at)
                if computed
                else weights[first * taps + at * channels + c]
            )

        def nibble(first: Expr, channels: int, c: int, turn: Expr, tap: int) -> Expr:
            byte, is_high = divmod(tap * channels + c, 2)
            start = first * -(-taps // 2) + turn * (_TAPS_PER_TURN * channels // 2)
            both = cast(weights[start + byte], "int32")
            return (both if is_high else cast(cast(both * 16, "int8"), "int32")) >> 4

        return nibble if is_int4 else whole

    def _starts(
        self, k: KernelBuilder, computed: ComputedFilters | None
    ) -> Callable[[Product, int, Expr], Expr]:
        """For a pixel and a channel, the zero points' terms that the bias cannot hold."""
        conv, shares = self.integer, None
        if conv and computed and conv.input_zero:
            shares = k.scratch("shares", (conv.channels,), "int32")
            with k.loop("channel", conv.channels) as channel:
                total = added_up(k, partial(computed.at, channel), self.patch.size)
                shares[channel] = total * -conv.input_zero
        offsets = column(k, "offset", conv.offsets) if conv else None

        def start(product: Product, pixel: int, channel: Expr) -> Expr:
            share = shares[channel] if shares else 0
            return (
                share + offsets(channel) * product.totals[pixel]
                if offsets and product.totals
                else share
            )

        return start

    def _sums(
        self,
        k: KernelBuilder,
        product: Product,
        starts: list[list[Expr]],
        weight_at: Callable[[int, Expr, int], Expr],
    ) -> list[list[Expr]]:
        dtype = self.arithmetic.sum_dtype
        sums = [[k.variable("sum", start, dtype) for start in row] for row in starts]

        def accumulate(turn: Expr, tap: int) -> None:
            at = turn * _TAPS_PER_TURN + tap
            values = [
                k.let("x", cast(product.patches[p * self.patch_pitch + at], dtype))
                for p in range(product.pixels)
            ]
            for c in range(len(sums[0])):
                weight = k.let("w", cast(weight_at(c, turn, tap), dtype))
                for value, row in zip(values, sums, strict=True):
                    row[c].value = self.arithmetic.multiply_add(k, value, weight, row[c].value)

        turns, rest = divmod(self.patch.size, _TAPS_PER_TURN)
        with k.loop("tap", turns) as turn:
            for tap in range(_TAPS_PER_TURN):
                accumulate(turn, tap)
        for tap in range(rest):
            accumulate(turns, tap)
        return [[total.value for total in row] for row in sums]
