"""Integer depthwise convolution of any shape: SMLAD on neighbouring values of an int16 plane.

Words of the plane start at even columns. An output whose window starts at an odd one takes the
same words with the weights paired the other way, so a filter row is stored in both pairings.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from microtick.compiler.builder import Buffer, KernelBuilder
from microtick.compiler.graph import Node
from microtick.compiler.kernels.assembly import REGISTERS, Cursor, Routine
from microtick.compiler.kernels.dsp.requantize import Operands, Requantizer
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.planes import each_plane, plane_pitch
from microtick.compiler.kernels.schedule import Schedule
from microtick.compiler.operators.window import Axis
from microtick.model import Array

_PLANE, _FILTER = "r0", "r1"
_LDRD_REACH = range(1021)
_STORE_REACH = range(4096)
_WIDEST_TILE = 6
# Beyond this many SMLADs the filter's rows are a loop, to stay in a 1 KB instruction cache.
_UNROLLED_PRODUCTS = 110


def offer(node: Node) -> Iterator[Schedule]:
    conv = IntegerConv.of(node, or_int16=True)
    if not conv or not conv.op.is_depthwise or conv.has_long_sums:
        return
    if requantizer := Requantizer.cheapest(conv):
        for tile in _tiles(conv.op.window.columns):
            yield Schedule(f"smlad-plane-{tile}", partial(_write, requantizer, tile))


def _tiles(columns: Axis) -> list[int]:
    """Outputs at a time, those that cover a row in the fewest tiles first. Each starts a word."""
    widest = _WIDEST_TILE if columns.stride == 1 else _WIDEST_TILE - 1
    tiles = [
        tile
        for tile in range(1, min(widest, columns.outputs) + 1)
        if tile * columns.stride % 2 == 0 or tile == columns.outputs
    ]
    return sorted(tiles, key=lambda tile: (-(-columns.outputs // tile), tile))[:2]


def _write(
    usual: Requantizer,
    tile: int,
    k: KernelBuilder,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> None:
    (source,), (target,), conv = inputs, outputs, usual.conv
    writer = _PlaneRoutine(Requantizer.with_one_shift(conv, has_addend=True) or usual, tile)
    filters, routine = k.constant("filters", writer.packed()), writer.define(k)
    with each_plane(k, conv.op, source, target, "int16", conv.input_zero) as each:
        plane, channel, first = each
        k.call(routine, plane.address(), filters.address((channel, 0)), target.address(first))


class _PlaneRoutine:
    """Writes the routine that computes one channel's outputs from its plane."""

    def __init__(self, requantizer: Requantizer, tile: int) -> None:
        self._requantizer, self._tile, self._conv = requantizer, tile, requantizer.conv
        self._rows, self._columns = self._conv.op.window.rows, self._conv.op.window.columns
        self._row_bytes = 2 * plane_pitch(self._conv.op)
        columns = self._columns
        parities = {x * columns.stride % 2 for x in range(tile)}
        positions = range(0, columns.taps * columns.dilation, columns.dilation)
        self._starts = sorted({p - (p + parity) % 2 for p in positions for parity in parities})
        """Where in the dilated filter row each stored pair of weights begins."""
        self._factor_offset = 4 * (1 + self._rows.taps * len(self._starts))
        self._constants = np.array([requantizer.constants(c) for c in range(self._conv.channels)])
        self._code = Routine()
        self._plane = Cursor(self._code, _PLANE, _LDRD_REACH)

    def packed(self) -> Array:
        """Per channel: its starting sum, its pairs of weights by row, and its factor."""
        conv, columns = self._conv, self._columns
        rows = conv.weights.reshape(-1, columns.taps)
        dilated = np.zeros((len(rows), columns.taps * columns.dilation + 2), "<i2")
        dilated[:, 1 : -1 : columns.dilation] = rows
        pairs = np.hstack([dilated[:, start + 1 : start + 3] for start in self._starts])
        words = pairs.view("<u4").reshape(conv.channels, -1)
        return np.hstack([self._constants[:, :1], words, self._constants[:, 1:]]).astype(np.uint32)

    def define(self, k: KernelBuilder) -> str:
        code, columns, tile = self._code, self._columns, self._tile
        self._output_slot, self._end_slot = code.new_slot(), code.new_slot()
        code("str", "r2", self._output_slot)
        code.add("r2", _FILTER, self._factor_offset)
        code("str", "r2", self._end_slot)
        whole, rest = divmod(columns.outputs, tile)
        tile_bytes = 2 * tile * columns.stride
        with code.loop(self._rows.outputs, "r2", is_spare=False):
            with code.loop(whole, "r2", is_spare=False):
                self._compute(tile, tile_bytes)
            if rest:
                self._compute(rest, 0)
            self._plane.advance_origin(self._rows.stride * self._row_bytes - whole * tile_bytes)
        shape = f"{self._rows.taps}x{columns.taps}"
        summary = f"{self._rows.outputs} x {columns.outputs} outputs of one {shape} filter"
        output = f"{self._conv.dtype}_t *output"
        parameters = "const int16_t *plane", "const uint32_t *filter", output
        return code.define(k, f"plane_{shape}", summary, parameters)

    def _compute(self, width: int, advance_bytes: int) -> None:
        code, rows, columns = self._code, self._rows, self._columns
        free = list(REGISTERS[2:])
        sums = [free.pop() for _ in range(width)]
        weights = [free.pop() for _ in range(min(len(free) // 2 - 1, len(self._starts)))][::-1]
        span = self._tile + columns.outputs % self._tile
        is_unrolled = span * rows.taps * (columns.taps // 2 + 1) <= _UNROLLED_PRODUCTS
        pitch = rows.dilation * self._row_bytes
        code.load(_FILTER, sums[:1])
        # Until a sum's first product, its value is the one in the first register.
        unstarted = dict.fromkeys(sums[1:], sums[0])
        if is_unrolled:
            for ky in range(rows.taps):
                self._add_row(ky * pitch, sums, weights, free, unstarted)
        else:
            for total in sums[1:]:
                code("mov", total, sums[0])
            code.place(next_row := code.new_label())
            self._add_row(0, sums, weights, free, {})
            self._plane.advance_origin(pitch)
            code("ldr", free[0], self._end_slot)
            code("cmp", free[0], _FILTER)
            code("bne", f"{next_row}b")
        self._plane.advance_origin(advance_bytes - (0 if is_unrolled else rows.taps * pitch))
        self._store(sums)

    def _add_row(
        self,
        offset: int,
        sums: Sequence[str],
        weights: Sequence[str],
        values: Sequence[str],
        unstarted: dict[str, str],
    ) -> None:
        code, stride = self._code, self._columns.stride
        # The first sum comes last, since the others start from it.
        products = [
            [
                (total, (x * stride + start) // 2)
                for x, total in enumerate(sums)
                if (x * stride + start) % 2 == 0
            ][::-1]
            for start in self._starts
        ]
        upcoming = [word for group in products for _, word in group]
        held: dict[int, str] = {}
        stream = code.stream(_FILTER, weights, len(products))
        for weight, group in zip(stream, products, strict=True):
            for total, word in group:
                if word not in held:
                    self._load_words(offset, upcoming, held, values)
                if total == sums[0]:
                    for other in list(unstarted):
                        code("mov", other, unstarted.pop(other))
                code("smlad", total, held[word], weight, unstarted.pop(total, total))
                upcoming.pop(0)

    def _load_words(
        self, offset: int, upcoming: Sequence[int], held: dict[int, str], values: Sequence[str]
    ) -> None:
        """Load the next word, and a neighbour that is due if a register is free for it."""
        for word in [word for word in held if word not in upcoming]:
            del held[word]
        if len(held) == len(values):
            del held[max(held, key=upcoming.index)]
        free = [register for register in values if register not in held.values()]
        due = [w for w in (upcoming[0] - 1, upcoming[0] + 1) if w in upcoming and w not in held]
        words = sorted([upcoming[0], *due][: min(len(free), 2)])
        held.update(zip(words, free, strict=False))
        address = self._plane.at(offset + 4 * words[0])
        self._code("ldrd" if words[1:] else "ldr", *free[: len(words)], address)

    def _store(self, sums: Sequence[str]) -> None:
        code, pitch = self._code, self._conv.channels * self._conv.value_bytes
        pointer, multiplier, addend, shift, spare = REGISTERS[2:7]
        code("ldmia", _FILTER, f"{{{multiplier}, {addend}, {shift}}}")
        code.add(_FILTER, _FILTER, -self._factor_offset)
        code("ldr", pointer, self._output_slot)
        output = Cursor(code, pointer, _STORE_REACH)
        operands, shifts = Operands(multiplier, addend, shift, spare), self._constants[:, 3]
        if not np.ptp(shifts) and self._requantizer.form != "general":
            operands = operands._replace(shift=int(shifts[0]))
        for x, total in enumerate(sums):
            self._requantizer.emit(code, total, operands)
            code(self._requantizer.store, total, output.at(x * pitch))
        output.move_to(len(sums) * pitch)
        code("str", pointer, self._output_slot)
