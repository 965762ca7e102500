"""The routine that transforms a group of tiles, multiplies it by all filters, and transforms back.

A block's sums lie as (channel, tile, row, column), but a vector's tiles lie together.
"""

import re
from collections.abc import Sequence

import numpy as np

from microtick.compiler.builder import KernelBuilder
from microtick.compiler.kernels.assembly import REGISTERS, Cursor, Routine
from microtick.compiler.kernels.dsp.requantize import Operands, Requantizer
from microtick.compiler.kernels.winograd.tiles import BACK, FORWARD, SUMS, Tiling
from microtick.model import Array

FILTERS, SOURCE, TARGET, OFFSETS = "r1", "r3", "r11", "lr"
LOW = "r0", "r2", "r4", "r5", "r6", "r7"
# Steps that are written out, at most. It keeps the loop over blocks within a cache of 1 KB.
_MOST_STEPS = 13
_POINTS = (6, 6), (4, 6), (1, 6), (4, 4), (1, 4)  # along the rows and the columns


class WinogradRoutine:
    """For the DSP. Another instruction set replaces these attributes and its steps."""

    prefix, lanes = "smlad", 1  # of its names, and the words of a register
    forms: Sequence[Sequence[int]] = tuple((*each, tiles) for each in _POINTS for tiles in (4, 2))
    channel_order: Sequence[int] = 0, 2, 1, 3  # of those that are widened together
    values: Sequence[str] = *LOW, "r8", "r9"  # the last is borrowed
    sums: Sequence[str] = "r4", "r6", *REGISTERS[8:]
    load, store, reach = "ldr", "str", range(4096)

    def __init__(self, plain: Requantizer, tiling: Tiling) -> None:
        self.conv, self.tiling, self.size = plain.conv, tiling, 4 * self.lanes
        self.requantizer = Requantizer.with_one_shift(plain.conv, has_addend=True) or plain
        self.code = code = Routine(keeps_vectors=self.lanes > 1, streams=(FILTERS,))
        self._tiles, self._filters, self._work, self.output = (code.new_slot() for _ in range(4))

    def define(self, k: KernelBuilder) -> str:
        code, tiling, channels = self.code, self.tiling, self.conv.channels
        end, next_block = code.new_slot(), code.new_label()
        for number, slot in enumerate((self._tiles, self._filters, self._work, self.output)):
            code("str", f"r{number}", slot)
        code.add("r3", "r3", channels)
        code("str", "r3", end)
        self._transform_inputs()
        code("ldr", FILTERS, self._filters)
        code.place(next_block)
        self._accumulate()
        if (rows := tiling.rows).points > 1:
            steps, shape = BACK[rows.points, rows.outputs], (rows.points, tiling.columns.points)
            self._transform_all(32, steps, self._work, SUMS // self.lanes, *shape)
        self._finish()
        code("ldr", "r4", end)
        if channels % tiling.block:  # the last block moves back
            code("sub", "r0", "r4", channels % tiling.block)
            code("cmp", "r0", "r2")
            code("itt", "eq")
            code("subeq", "r2", "r4", tiling.block)
            code("streq", "r2", self.output)
        code("cmp", "r2", "r4")
        code("bne", f"{next_block}b")
        summary = f"{tiling.tiles} tiles of {tiling.pixels} pixels times {channels} filters"
        parameters = "int32_t *tiles", "const uint32_t *filters", "uint32_t *work", "int8_t *output"
        return code.define(k, "winograd", summary, parameters)

    def constants(self) -> Array:
        """Each channel's words."""
        return np.array([*map(self.requantizer.constants, range(self.conv.channels))])

    def combine(self, bits: int, result: str, first: str, factor: int, second: str) -> None:
        """In lanes of so many bits, first + factor * second."""
        operation, shift = "add" if factor > 0 else "sub", abs(factor).bit_length() - 1
        if bits == 16 and shift:
            self.code("and", self.values[-1], "r10", second, f"lsl #{shift}")
            second, shift = self.values[-1], 0
        shifted = [f"lsl #{shift}"] if shift else []
        self.code(f"s{operation}16" if bits == 16 else operation, result, first, second, *shifted)

    def start_line(self) -> None:
        """SOURCE points at the addresses of the pixels that are transformed together."""
        self.code("mvn", "r10", 0x30000)  # without the bits that a low half times four spills
        self.code("movs", FILTERS, 0)

    def widen(self, values: Sequence[str], part: int) -> None:
        for index, value in enumerate(values):
            self.code("ldr", value, f"[{SOURCE}, #{4 * index}]")
        for value in values:
            self.code("ldr", value, f"[{value}, {FILTERS}]")
        for value in values:
            self.code("sxtb16", value, value, *["ror #8"] * part)
        self.code.add(FILTERS, FILTERS, 4 * part)

    def multiply(self, *, is_first: bool) -> None:
        """Two words of one operand are held, and four of the other pass through two registers."""
        code, held, passing, has_four = self.code, ("r5", "r7"), LOW[:2], self.tiling.tiles == 4
        pointers = (FILTERS, SOURCE) if has_four else (SOURCE, FILTERS)
        # Single loads overlap, as LDMs do not: these four take five cycles.
        for pointer, (first, second) in zip(pointers, (held, passing), strict=True):
            code("ldr", second, f"[{pointer}, #4]")
            code("ldr", first, f"[{pointer}]", 8)
        for i in range(4):
            if i == 2:
                code.load(pointers[1], passing)
            for j, other in enumerate(held):
                total = self.sums[4 * j + i if has_four else 2 * i + j]
                addend = [] if is_first else [total]
                code("smlad" if addend else "smuad", total, passing[i % 2], other, *addend)

    def start_channel(self) -> None:
        self.code.load(FILTERS, REGISTERS[8:12])

    def store_row(self, results: Sequence[str]) -> None:
        """At the next OFFSETS from the channel's first output."""
        code, tiling, lines = self.code, self.tiling, self.requantizer.lines
        output, spare, *_ = (each for each in LOW if each not in results)
        code("ldr", output, self.output)
        code.load(OFFSETS, [spare])
        code("add", output, output, spare)
        cursor = Cursor(code, output, self.reach)
        operands = Operands("r9", "r10", lines[0].shift if lines else "r11", spare)
        for index, total in enumerate(results):
            if tiling.inverse > 1:
                code("mul", total, total, "r12")
            code("add", total, "r8", total, f"asr #{tiling.shift}")
            self.requantizer.emit(code, total, operands)
            code("strb", total, cursor.at(index * self.conv.channels))

    def _transform_inputs(self) -> None:
        code, tiling, (first, other) = self.code, self.tiling, self.tiling.axes
        step, parts = tiling.tiles * self.size, len(self.channel_order) // (2 * self.lanes)
        pitch = other.inputs * tiling.pixel_steps * step
        code("mov", TARGET, "r0")
        code("mov", SOURCE, "r2")
        with code.loop(tiling.tiles, "lr", is_spare=False):
            with code.loop(other.inputs, "lr", is_spare=True):
                self.start_line()
                with code.loop(tiling.pixel_steps // parts, "r12", is_spare=True):
                    for part in range(parts):
                        self.widen(self.values[: first.points], part)
                        results = self._transform(16, FORWARD[first.points])
                        self._transfer(self.store, TARGET, results, pitch, step)
                code.add(SOURCE, SOURCE, 4 * first.points)
            code.add(TARGET, TARGET, self.size - pitch)
        if other.points > 1:
            shape = first.points, other.points, tiling.pixel_steps * tiling.tiles
            self._transform_all(16, FORWARD[other.points], self._tiles, *shape)

    def _accumulate(self) -> None:
        code, tiling, pointer, end = self.code, self.tiling, "r5", "r7"
        is_spare, position = pointer not in self.values, code.new_label()
        slots = {} if is_spare else {end: code.new_slot(), pointer: code.new_slot()}
        code("ldr", SOURCE, self._tiles)
        code("ldr", pointer, self._work)
        code.add(end, pointer, self.size * tiling.positions)
        if slots:
            code("str", end, slots[end])
        code.place(position)
        if slots:
            code("str", pointer, slots[pointer])
        splits = (((tiling.steps - 1) % n + 1, n) for n in range(_MOST_STEPS, 0, -1))
        head, length = next(each for each in splits if min(sum(each), tiling.steps) <= _MOST_STEPS)
        for step in range(head):
            self.multiply(is_first=not step)
        if turns := (tiling.steps - head) // length:
            with code.loop(turns, TARGET if is_spare else pointer, is_spare=is_spare):
                for _ in range(length):
                    self.multiply(is_first=False)
        for register, slot in slots.items():
            code("ldr", register, slot)
        for index, total in enumerate(self.sums):
            offset = index // self.lanes * tiling.positions * self.size + index % self.lanes * 4
            code("str", total, f"[{pointer}, #{offset}]")
        code("adds", pointer, pointer, self.size)
        code("cmp", pointer, end)
        code("bne", f"{position}b")

    def _finish(self) -> None:
        """Stores a block's outputs, and leaves the next one's address in r2."""
        code, tiling, columns, end = self.code, self.tiling, self.tiling.columns, FILTERS
        code.constant("r12", tiling.inverse)
        code("ldr", SOURCE, self._work)
        with code.loop(tiling.block, "r4", is_spare=False):
            code("ldr", OFFSETS, self._work)
            self.start_channel()
            code("str", FILTERS, self._filters)
            code.add(OFFSETS, OFFSETS, 4 * tiling.work_words)
            code.add(end, OFFSETS, 4 * tiling.tiles * tiling.rows.outputs)
            code.place(row := code.new_label())
            values, steps = self.values[: columns.points], BACK[columns.points, columns.outputs]
            self._transfer(self.load, SOURCE, values, self.size, self.size * len(values))
            self.store_row(self._transform(32, steps))
            code("cmp", OFFSETS, end)
            code("bne", f"{row}b")
            code("ldr", FILTERS, self._filters)
            code("ldr", "r2", self.output)
            code("adds", "r2", "r2", 1)
            code("str", "r2", self.output)

    def _transform_all(
        self, bits: int, steps: str, slot: str, outer: int, points: int, inner: int
    ) -> None:
        """In place, along the middle axis of (outer, points, inner). The results leave no gaps."""
        code, pitch = self.code, inner * self.size
        code("ldr", SOURCE, slot)
        code("mov", TARGET, SOURCE)
        with code.loop(outer, "lr", is_spare=True):
            with code.loop(inner, "r12", is_spare=True):
                self._transfer(self.load, SOURCE, self.values[:points], pitch, self.size)
                results = self._transform(bits, steps)
                self._transfer(self.store, TARGET, results, pitch, self.size)
            code.add(SOURCE, SOURCE, pitch * (points - 1))
            code.add(TARGET, TARGET, pitch * (len(results) - 1))

    def _transform(self, bits: int, steps: str) -> list[str]:
        at = dict(zip("abcdefg", self.values, strict=False))
        for result, first, sign, factor, second in re.findall(r"(.)=(.)(.)(\d?)(.)", steps):
            self.combine(bits, at[result], at[first], int(sign + (factor or "1")), at[second])
        return [at[name] for name in steps.split()[-1]]

    def _transfer(
        self, operation: str, pointer: str, values: Sequence[str], pitch: int, step: int
    ) -> None:
        cursor = Cursor(self.code, pointer, self.reach)
        for index, register in enumerate(values[1:], 1):
            self.code(operation, register, cursor.at(index * pitch))
        cursor.move_to(0)
        self.code(operation, values[0], f"[{pointer}]", step)
