"""The routine that multiplies a tile of patches by all filters of a layer.

One step takes two taps: a word of two int16 per pixel, and a word of four int8 weights per pair
of channels. Unpacking those weights takes two SXTB16, or one if they are *folded*: each half of
the word is then 256 * second + first, so that SMLAD on the raw word sums 256 times the second
channel plus the first, and one subtraction at the end separates the two.

An int4 byte holds both channels' weights plus 8, so a word serves twice. UXTB16 gives 16 * second
+ first, and an AND then the first alone. The patch's total makes up for the 8.

Sums that may outgrow a register take two, and SMLALD.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from microtick.compiler.builder import KernelBuilder
from microtick.compiler.kernels.assembly import REGISTERS, Cursor, Routine
from microtick.compiler.kernels.dsp.requantize import Constants, Operands, Requantizer
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.packing import Layout, in_nibbles, routine_parameters
from microtick.compiler.kernels.shared_weights import WeightStream
from microtick.model import Array

PATCHES, WEIGHTS = "r0", "r1"
_STORE_REACH = range(4096)
# An int4 sum that starts below this can be held times 16.
_MOST_INT4_START = 2**26


@dataclass(frozen=True, eq=False)
class FilterBlocks:
    """A layer's weights and constants, in blocks of channels."""

    requantizer: Requantizer
    weights: Array
    """(output channels, steps, 2), in the order of the patches."""
    block: int
    is_folded: bool

    @property
    def conv(self) -> IntegerConv:
        return self.requantizer.conv

    @property
    def steps(self) -> int:
        return int(self.weights.shape[1])

    @property
    def needs_totals(self) -> bool:
        return self.conv.has_offsets or self.conv.is_int4

    def words(self, steps: int) -> int:
        """That hold a block's weights for so many steps."""
        return -(-steps * self.block * self.conv.weight_bits // 16)

    @cached_property
    def blocks(self) -> Array:
        return self.conv.blocks(self.block, moves_back=True)

    @cached_property
    def constants(self) -> list[list[Constants]] | None:
        """As `blocks`. None if these filters cannot be computed exactly this way."""
        found = [
            [
                constants
                for position, channel in enumerate(block)
                if (constants := self._channel_constants(channel, position))
            ]
            for block in self.blocks.tolist()
        ]
        if self.is_folded and self._halves().min() < -(2**15):
            return None
        return found if all(len(block) == self.block for block in found) else None

    @cached_property
    def stored_factors(self) -> int:
        """How many of multiplier, addend and shift, in that order. The routine holds the rest."""
        factors = np.array(self.constants, np.int64)[:, :, 1:].reshape(-1, 2, 3)
        differ = np.ptp(factors, axis=0).any(axis=0) | (self.requantizer.form == "general")
        differ[0] |= np.ptp(factors[0, :, 0]) > 0
        return len(np.trim_zeros(differ, "b"))

    def packed(self) -> Array:
        """Per block: its starting sums, its weights by step, any offsets, each pair's factors."""
        constants = np.array(self.constants, np.int64)
        starts, offsets = constants[:, :, 0], self.conv.offsets[self.blocks]
        if self.conv.has_long_sums:
            starts = np.hstack([starts, starts >> 32])
        if self.conv.is_int4:
            starts[:, 1::2] = starts[:, 1::2] >> 4 if self.is_folded else starts[:, 1::2] << 4
        if self.is_folded or self.conv.is_int4:
            starts[:, 1::2] += starts[:, 0::2]
        if self.is_folded:
            offsets[:, 1::2] = 256 * offsets[:, 1::2] + offsets[:, 0::2]
        halves = self._halves()
        words = halves[..., 0] & 0xFFFF | halves[..., 1] << 16
        factors = constants[:, np.arange(self.block) ^ 1, 1 : 1 + self.stored_factors]
        parts = [starts, words, *[offsets] * self.conv.has_offsets, factors]
        return np.hstack([part.reshape(len(starts), -1) for part in parts]).astype(np.uint32)

    @property
    def weight_words(self) -> range:
        """Of a packed block."""
        first = self.block * (1 + self.conv.has_long_sums)
        return range(first, first + self.words(self.steps))

    def layout(self, order: Array) -> Layout:
        """Of filters that are not folded. `order` has each tap's place among the steps' values."""
        (step, half), positions = np.divmod(order, 2), np.arange(self.block)
        pair, second = np.divmod(positions[:, None], 2)
        word = self.block + step * (self.block // 2) + pair
        return Layout(self.blocks, 4 * word + 2 * half + second, 4 * positions)

    def _channel_constants(self, channel: int, position: int) -> Constants | None:
        is_second = position % 2 == 1
        found = self.requantizer.constants(channel, is_scaled=self.is_folded and is_second)
        is_shifted = self.conv.is_int4 and is_second and not self.is_folded
        return None if found and is_shifted and abs(found.start) >= _MOST_INT4_START else found

    def _halves(self) -> Array:
        """(block, word, 2)"""
        weights = self.weights[self.blocks].astype(np.int64)
        first, second = (
            weights[:, n::2].swapaxes(1, 2).reshape(len(weights), -1, 2) for n in (0, 1)
        )
        if self.conv.is_int4:
            both = in_nibbles(first, second).astype(np.int64)
            if both.shape[1] % 2:  # the first step then stands alone
                both = np.insert(both, self.block // 2, 0, axis=1)
            first, second = both[:, 0::2], both[:, 1::2]
        is_summed = self.is_folded and not self.conv.is_int4
        return np.asarray(256 * second + (first if is_summed else first & 0xFF))


@dataclass(frozen=True)
class Tile:
    pixels: int
    pitch: int
    """Pixels that the patches are interleaved for: more than `pixels` in a layer's last tile."""
    unroll: int
    """Steps in the inner loop, at most."""
    is_widened: bool = True
    """If not, the one patch is the int8 input itself."""
    overlaps_loads: bool = False


class Matmul:
    """Writes the routine for one group's filters."""

    def __init__(self, filters: FilterBlocks, tile: Tile) -> None:
        self._filters, self._tile, self._code = filters, tile, Routine(streams=(WEIGHTS,))
        self._assign_registers(filters, tile)

    def _assign_registers(self, filters: FilterBlocks, tile: Tile) -> None:
        pixels, pairs = tile.pixels, filters.block // 2
        free = list(REGISTERS[2:])
        # The high words of long sums.
        tops = [free.pop() for _ in range(pixels * filters.block * filters.conv.has_long_sums)]
        self._sums = [[free.pop() for _ in range(filters.block)][::-1] for _ in range(pixels)]
        self._tops = dict(
            zip(sorted(chain(*self._sums), key=REGISTERS.index), tops[::-1], strict=False)
        )
        self._temporaries = list(free)
        unpacks_apart = pixels == 4 or not filters.is_folded or filters.conv.is_int4
        self._unpacked = free.pop() if unpacks_apart else ""
        # Loading two steps at once saves an instruction and a cycle, where registers allow.
        takes_two = len(free) >= 2 * pixels + 2 and tile.pitch == pixels
        values = 2 if pixels == 4 else 2 * pixels if takes_two or not tile.is_widened else pixels
        self._group = 2 if values > pixels or len(free) - values > pairs else 1
        loads = -(-filters.words(self._group) // (len(free) - values))
        words = -(-filters.words(self._group) // loads)
        self._values, self._words = free[:values], free[values : values + words]
        self._limit = next(iter(free[values + words :]), "")
        # With a register of its own for the output, the patches' pointer need not be loaded again.
        needs_all = tops or filters.requantizer.form == "general" or filters.needs_totals
        self._output = PATCHES if needs_all else self._temporaries[3]

    def define(self, k: KernelBuilder) -> str:
        code, filters, tile = self._code, self._filters, self._tile
        self._output_slot, self._last_slot = code.new_slot(), code.new_slot()
        self._end_slot = code.new_slot()
        patch_bytes = filters.steps * (4 * tile.pitch if tile.is_widened else 2)
        code("str", "r2", self._output_slot)
        if filters.needs_totals:
            self._totals_slot = code.new_slot()
            code("str", "r3", self._totals_slot)
        weights = WeightStream(code, filters.conv, WEIGHTS)
        channels = filters.conv.op.group_channels
        if channels > filters.block:
            code.add("r2", "r2", (channels - filters.block) * filters.conv.output_bytes)
            code("str", "r2", self._last_slot)
        code.add("r2", PATCHES, patch_bytes)
        code("str", "r2", self._end_slot)
        next_block = code.new_label()
        code.place(next_block)
        self._load_starts()
        with weights.reading():
            self._accumulate()
        if filters.needs_totals:
            self._add_totals()
        self._advance(next_block, patch_bytes, self._store_outputs())
        if tile.overlaps_loads:
            code.overlap_loads()
        summary = (
            f"{tile.pixels} x {filters.weights[0].size} values times {channels} filters, "
            f"{filters.block} at a time"
        )
        parameters = routine_parameters(filters.conv, has_totals=filters.needs_totals)
        parameters += weights.parameters
        return code.define(k, f"matmul_{tile.pixels}x{filters.block}", summary, parameters)

    def _load_starts(self) -> None:
        *others, starts = ([*row, *filter(None, map(self._tops.get, row))] for row in self._sums)
        self._code.load(WEIGHTS, starts)
        if self._tops:  # SMLALD only adds in place
            for row in others:
                for register, start in zip(row, starts, strict=True):
                    self._code("mov", register, start)

    def _accumulate(self) -> None:
        """The first steps start from the bias. The loop is entered part-way to fit the rest."""
        code, steps, group = self._code, self._filters.steps, self._group
        head = steps % group or group
        self._steps(head, is_first=True)
        groups, longest = (steps - head) // group, max(self._tile.unroll // group, 1)
        if groups <= longest:
            for _ in range(groups):
                self._steps(group)
            return
        turns = -(-groups // longest)
        length = -(-groups // turns)
        skipped = turns * length - groups
        turn, entry = code.new_label(), code.new_label()
        if self._limit:
            code("ldr", self._limit, self._end_slot)
        if skipped:
            code("b", f"{entry}f")
        code.place(turn)
        for index in range(length):
            if skipped and index == skipped:
                code.place(entry)
            self._steps(group)
        if not self._limit:
            code("ldr", self._values[0], self._end_slot)
        code("cmp", PATCHES, self._limit or self._values[0])
        code("bne", f"{turn}b")

    def _steps(self, count: int, *, is_first: bool = False) -> None:
        code, pixels, pairs = self._code, self._tile.pixels, self._filters.block // 2
        values = self._stream_values(count)
        words = code.stream(WEIGHTS, self._words, self._filters.words(count))
        if self._tile.overlaps_loads:  # both streams' first loads must be neighbours
            words, values = (chain([next(each)], each) for each in (words, values))

        def multiply(pixel: int, channel: int, value: str, weights: str) -> None:
            total = self._sums[pixel][channel]
            if self._tops:
                code("smlald", total, self._tops[total], value, weights)
            else:
                code("smlad", total, value, weights, self._sums[-1][channel] if is_first else total)

        for step in range(count):
            # Four pixels' values do not fit beside their sums, and pass through two registers.
            held = [next(values) for _ in range(pixels)] if pixels < 4 else []
            for first in range(0, 2 * pairs, 2):
                is_again = self._filters.conv.is_int4 and (step * pairs + first // 2) % 2
                if not is_again:
                    word = next(words)
                if self._filters.conv.is_int4:
                    both = word if is_again else self._unpacked
                    code("uxtb16", both, word, *["ror #8"] * is_again)
                    for pixel, value in enumerate(held):
                        multiply(pixel, first + 1, value, both)
                    code("and", both, both, 0x000F000F)
                    for pixel, value in enumerate(held):
                        multiply(pixel, first, value, both)
                elif self._unpacked:
                    code("sxtb16", self._unpacked, word)
                    if not self._filters.is_folded:
                        code("sxtb16", word, word, "ror #8")
                    for pixel in range(pixels):
                        value = held[pixel] if held else next(values)
                        multiply(pixel, first, value, self._unpacked)
                        multiply(pixel, first + 1, value, word)
                else:
                    for pixel, value in enumerate(held):
                        multiply(pixel, first + 1, value, word)
                    code("sxtb16", word, word)
                    for pixel, value in enumerate(held):
                        multiply(pixel, first, value, word)
            is_first = False

    def _stream_values(self, steps: int) -> Iterator[str]:
        code, tile = self._code, self._tile
        if not tile.is_widened:
            even, odd = self._values
            code.load(PATCHES, [odd])
            code("sxtb16", even, odd)
            code("sxtb16", odd, odd, "ror #8")
            yield from self._values
        elif tile.pitch == tile.pixels:
            yield from code.stream(PATCHES, self._values, steps * tile.pixels)
        else:
            for _ in range(steps):
                for pixel in range(1, tile.pixels):
                    code("ldr", self._values[pixel], f"[{PATCHES}, #{4 * pixel}]")
                code("ldr", self._values[0], f"[{PATCHES}]", 4 * tile.pitch)
                yield from self._values

    def _add_totals(self) -> None:
        code, totals = self._code, self._temporaries[: self._tile.pixels]
        code("ldr", PATCHES, self._totals_slot)
        code.load(PATCHES, totals)
        if self._filters.conv.is_int4:
            for total, sums in zip(totals, self._sums, strict=True):
                for first, second in zip(sums[0::2], sums[1::2], strict=True):
                    self._part_nibbles(first, second, total)
        for position in range(self._filters.block * self._filters.conv.has_offsets):
            code.load(WEIGHTS, [PATCHES])
            for total, sums in zip(totals, self._sums, strict=True):
                code("mla", sums[position], total, PATCHES, sums[position])

    def _part_nibbles(self, first: str, second: str, total: str) -> None:
        """Leaves a pair's sums as int8 weights would."""
        code = self._code
        code("sub", second, second, first)
        code("sub", second, second, total, "lsl #7")
        code("sub", first, first, total, "lsl #3")
        if self._filters.is_folded:
            code("add", second, first, second, "lsl #4")
        else:
            code("asr", second, second, 4)

    def _store_outputs(self) -> str:
        """Gives the register with the last block's address, if it had one to spare for that."""
        code, filters = self._code, self._filters
        assert filters.constants
        pitch, channels = filters.conv.channels, filters.conv.op.group_channels
        multiplier, addend, third, spare = self._temporaries[:4]
        code("ldr", self._output, self._output_slot)
        output = Cursor(code, self._output, _STORE_REACH)
        stored, (first, second, *_) = filters.stored_factors, filters.constants[0]
        addends = addend, addend if stored > 1 or first.addend == second.addend else third
        last = ""
        if stored < 3 and third not in addends and channels > filters.block:
            code("ldr", last := third, self._last_slot)  # it overlaps with the load before
        if not stored:
            code.constant(multiplier, first.multiplier)
        if stored < 2:
            for register, value in dict(zip(addends, (first, second), strict=True)).items():
                code.constant(register, value.addend)
        # The second of a pair goes first, while the first's sum is still there to subtract.
        for position in (position ^ 1 for position in range(filters.block)):
            if stored:
                code.load(WEIGHTS, [multiplier, addend, third][:stored])
            shift = third if stored == 3 else filters.constants[0][position].shift
            operands = Operands(multiplier, addends[position % 2], shift, spare)
            for pixel, sums in enumerate(self._sums):
                minus = sums[position - 1] if filters.is_folded and position % 2 else None
                total = sums[position]
                filters.requantizer.emit(code, total, operands, minus, self._tops.get(total, ""))
                offset = pixel * pitch + min(position, channels - 1)
                code(
                    filters.requantizer.store, total, output.at(offset * filters.conv.output_bytes)
                )
        output.move_to(0)
        return last

    def _advance(self, next_block: int, patch_bytes: int, last: str) -> None:
        code, filters, output = self._code, self._filters, self._output
        channels = filters.conv.op.group_channels
        if channels <= filters.block:
            return
        block_bytes = filters.block * filters.conv.output_bytes
        if not last:
            code("ldr", last := self._temporaries[0], self._last_slot)
        code("subs", last, last, output)
        if channels % filters.block:
            code("cmp", last, block_bytes)
            code("it", "hi")
            code("movhi", last, block_bytes)
            code("add", output, output, last)
            code("cmp", last, 0)
        else:
            code.add(output, output, block_bytes)
        code("str", output, self._output_slot)
        if output == PATCHES:
            code("ldr", PATCHES, self._end_slot)
        code.add(PATCHES, PATCHES, -patch_bytes)
        code("bne", f"{next_block}b")
