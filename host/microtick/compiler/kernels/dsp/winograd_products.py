"""The routine that multiplies a group of transformed tiles by all filters, and transforms back.

Its work area holds a block's sums, as (channel, tile, row, column). The offset in the output of
each tile's rows follows.
"""

from collections.abc import Sequence

from microtick.compiler.builder import KernelBuilder
from microtick.compiler.kernels.assembly import REGISTERS, Cursor, Routine
from microtick.compiler.kernels.dsp.requantize import Operands, Requantizer
from microtick.compiler.kernels.dsp.winograd_tiles import LAST_SHIFT, SUMS, Tiling, Transform

_TILES, _FILTERS = "r0", "r1"
_STORE_REACH = range(4096)
# Steps that are written out, at most. It keeps the routine within a 1 KB instruction cache.
_MOST_STEPS = 13


class WinogradProducts:
    def __init__(self, requantizer: Requantizer, tiling: Tiling) -> None:
        self._requantizer, self._conv, self._tiling = requantizer, requantizer.conv, tiling
        self._code = code = Routine(streams=(_FILTERS,))
        self._tiles, self._work, self._output, self._end = (code.new_slot() for _ in range(4))

    def define(self, k: KernelBuilder) -> str:
        code, tiling, channels = self._code, self._tiling, self._conv.channels
        for register, slot in ((_TILES, self._tiles), ("r2", self._work), ("r3", self._output)):
            code("str", register, slot)
        code.add("r3", "r3", channels)
        code("str", "r3", self._end)
        next_block = code.new_label()
        code.place(next_block)
        self._accumulate()
        if tiling.rows.points > 1:
            self._restore_columns()
        output, end = self._finish(), "r3"
        code("ldr", end, self._end)
        if channels % tiling.block:  # the last block moves back
            code("sub", _TILES, end, channels % tiling.block)
            code("cmp", _TILES, output)
            code("itt", "eq")
            code("subeq", output, end, tiling.block)
            code("streq", output, self._output)
        code("cmp", output, end)
        code("bne", f"{next_block}b")
        sizes = f"{tiling.positions} x {2 * tiling.steps} values"
        summary = f"{tiling.tiles} tiles of {sizes} times {channels} filters"
        parameters = "const int32_t *tiles", "const uint32_t *filters", "int32_t *work"
        return code.define(k, "winograd", summary, (*parameters, "int8_t *output"))

    def _accumulate(self) -> None:
        code, tiling, (pointer, end) = self._code, self._tiling, REGISTERS[2:4]
        position_slot, end_slot, position = code.new_slot(), code.new_slot(), code.new_label()
        code("ldr", _TILES, self._tiles)
        code("ldr", pointer, self._work)
        code("add", end, pointer, 4 * tiling.positions)
        code("str", end, end_slot)
        code.place(position)
        code("str", pointer, position_slot)
        steps = tiling.steps
        splits = (((steps - 1) % length + 1, length) for length in range(_MOST_STEPS, 0, -1))
        head, length = next(each for each in splits if min(sum(each), steps) <= _MOST_STEPS)
        self._multiply(head, is_first=True)
        if head < steps:
            with code.loop((steps - head) // length, pointer, is_spare=False):
                self._multiply(length)
        code("ldr", pointer, position_slot)
        code("ldr", end, end_slot)
        for index, total in enumerate(REGISTERS[6:]):
            code("str", total, f"[{pointer}, #{4 * tiling.positions * index}]")
        code("adds", pointer, pointer, 4)
        code("cmp", pointer, end)
        code("bne", f"{position}b")

    def _multiply(self, steps: int, *, is_first: bool = False) -> None:
        """Two words of one operand are held, and four of the other pass through two registers."""
        code, tiles = self._code, self._tiling.tiles
        pointers = (_FILTERS, _TILES) if tiles == 4 else (_TILES, _FILTERS)
        passing, held = REGISTERS[2:4], REGISTERS[4:6]
        for step in range(steps):
            # Unlike LDM, single loads overlap: these four take five cycles.
            for pointer, (first, second) in zip(pointers, (held, passing), strict=True):
                code("ldr", second, f"[{pointer}, #4]")
                code("ldr", first, f"[{pointer}]", 8)
            for i in range(4):
                if i == 2:
                    code.load(pointers[1], passing)
                for j, other in enumerate(held):
                    total = REGISTERS[6 + (4 * j + i if tiles == 4 else 2 * i + j)]
                    addend = [] if is_first and not step else [total]
                    code("smlad" if addend else "smuad", total, passing[i % 2], other, *addend)

    def _restore_columns(self) -> None:
        """Leaves each sum's output rows, without gaps."""
        code, rows, columns = self._code, self._tiling.rows, self._tiling.columns.points
        values, (target, outer, inner) = REGISTERS[2 : 2 + rows.points], REGISTERS[8:11]
        code("ldr", _TILES, self._work)
        code("mov", target, _TILES)
        with code.loop(SUMS, outer, is_spare=True):
            with code.loop(columns, inner, is_spare=True):
                self._transfer("ldr", _TILES, values)
                self._transfer("str", target, self._transform_back(rows, values))
            code.add(_TILES, _TILES, 4 * columns * (rows.points - 1))
            code.add(target, target, 4 * columns * (rows.outputs - 1))

    def _transfer(self, operation: str, pointer: str, column: Sequence[str]) -> None:
        for row, register in enumerate(column[1:], 1):
            self._code(
                operation, register, f"[{pointer}, #{4 * self._tiling.columns.points * row}]"
            )
        self._code(operation, column[0], f"[{pointer}]", 4)

    def _finish(self) -> str:
        """Stores the block's outputs, and gives the register that points past them."""
        code, tiling, end = self._code, self._tiling, _FILTERS
        values, filters_slot = REGISTERS[2 : 2 + tiling.columns.points], code.new_slot()
        start, multiplier, addend, shift, inverse, offsets = REGISTERS[8:]
        # Multiplying by this divides by the scale's factors of three.
        code.constant(inverse, factor := pow(tiling.scale >> tiling.shift, -1, 2**32))
        code("ldr", _TILES, self._work)
        with code.loop(tiling.block, "r3", is_spare=False):
            code("ldr", offsets, self._work)
            code.load(_FILTERS, [start, multiplier, addend, shift])
            code("str", _FILTERS, filters_slot)
            code.add(offsets, offsets, 4 * SUMS * tiling.positions)
            code.add(end, offsets, 4 * tiling.tiles * tiling.rows.outputs)
            row = code.new_label()
            code.place(row)
            code.load(_TILES, values)
            results = self._transform_back(tiling.columns, values)
            output, spare, *_ = (each for each in REGISTERS[2:8] if each not in results)
            code("ldr", output, self._output)
            code.load(offsets, [spare])
            code("add", output, output, spare)
            cursor = Cursor(code, output, _STORE_REACH)
            for index, total in enumerate(results):
                if factor > 1:
                    code("mul", total, total, inverse)
                code("add", total, start, total, f"asr #{tiling.shift}")
                self._requantizer.emit(code, total, Operands(multiplier, addend, shift, spare))
                code("strb", total, cursor.at(index * self._conv.channels))
            code("cmp", offsets, end)
            code("bne", f"{row}b")
            code("ldr", _FILTERS, filters_slot)
            code("ldr", "r2", self._output)
            code("adds", "r2", "r2", 1)
            code("str", "r2", self._output)
        return "r2"

    def _transform_back(self, transform: Transform, values: Sequence[str]) -> list[str]:
        """Output n adds up each sum times its point to the nth. The last takes infinity's too."""
        code, (first, *pairs, last) = self._code, values
        for plus, minus in zip(pairs[0::2], pairs[1::2], strict=True):
            code("sub", minus, plus, minus)
            code("rsb", plus, minus, plus, "lsl #1")
        # Even powers take the pairs' sums, and odd ones their differences.
        final = transform.outputs - 1
        code("add", first, first, pairs[0])
        code("add", last, pairs[final % 2], last, *_shifted(LAST_SHIFT[transform.points]))
        results = [first, *(pairs[n % 2] for n in range(1, final)), last]
        for n, result in enumerate(results if transform.points == 6 else ()):
            code("add", result, result, pairs[2 + n % 2], *_shifted(n))
        return results


def _shifted(bits: int) -> list[str]:
    return [f"lsl #{bits}"] * (bits > 0)
