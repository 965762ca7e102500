"""int8 depthwise convolution for filters that fit in registers, such as 3x3.

One channel at a time, the filter slides along each row. Every input column is loaded once, with
two rows packed for SMLAD, and added to each output that it belongs to. Rows of padding are
added once, to the channel's starting sum.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from microtick.compiler.builder import Buffer, KernelBuilder
from microtick.compiler.graph import Node
from microtick.compiler.kernels.assembly import REGISTERS, Cursor, Routine
from microtick.compiler.kernels.dsp.requantize import Operands, Requantizer
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.patches import trailing_lead
from microtick.compiler.kernels.schedule import Schedule
from microtick.model import Array

_INPUT, _OUTPUT = "r0", "r2"
_BYTE_REACH = range(4096)
# Instructions for one row, which keeps a routine within the 1 KB instruction cache of an STM32L4.
_ROW_INSTRUCTIONS = 200


def offer(node: Node) -> Iterator[Schedule]:
    conv = IntegerConv.of(node)
    if not conv or not conv.op.is_depthwise or conv.op.groups != conv.channels:
        return
    if not _allocate(conv, has_addend=True) or conv.op.window.columns.dilation > 1:
        return
    # The general form needs a register more.
    if (requantizer := Requantizer.cheapest(conv)) and requantizer.form != "general":
        yield Schedule("smlad-sliding", partial(_write, requantizer))


@dataclass(frozen=True)
class _Registers:
    values: Sequence[str]
    """A column of input. With one for each row, its loads are neighbours and so overlap."""
    sums: Sequence[str]
    weights: Sequence[str]
    """By pair of rows and then column. After them come the odd row's, and half a register
    for the shift. Lines need none, and count a loop there."""
    constants: Sequence[str]
    """Start, multiplier and any addend."""
    spare: str


def _allocate(conv: IntegerConv, *, has_addend: bool) -> _Registers | None:
    rows, columns = conv.op.window.rows, conv.op.window.columns
    counts = [
        rows.taps // 2 + 1,
        max(-(-(columns.taps - 1) // columns.stride), 1),
        rows.taps // 2 * columns.taps + (rows.taps % 2 * columns.taps + 2) // 2,
        2 + has_addend,
    ]
    free = [register for register in REGISTERS if register not in (_INPUT, _OUTPUT)]
    if sum(counts) > len(free):
        return None
    if sum(counts[1:]) + rows.taps <= len(free):
        counts[0] = max(counts[0], rows.taps)
    values, sums, weights, constants = ([free.pop(0) for _ in range(count)] for count in counts)
    return _Registers(values, sums, weights, constants, next(iter(free), ""))


def _pack(requantizer: Requantizer) -> Array:
    """Per channel, the words of `_Registers.weights` and `.constants`."""
    conv = requantizer.conv
    filters = conv.weights.reshape(conv.op.weights.shape[:3]).astype(np.int64)
    if requantizer.lines:
        filters *= np.array([line.gain for line in requantizer.lines])[:, None, None]
    constants = np.array([requantizer.constants(channel) for channel in range(conv.channels)])
    paired = conv.op.window.rows.taps // 2 * 2
    pairs = np.stack([filters[:, 0:paired:2], filters[:, 1:paired:2]], axis=-1)
    odd_row = filters[:, paired:].reshape(conv.channels, -1)
    whole = odd_row.shape[1] // 2 * 2
    # A shift by a register reads only its low byte, so the last weight can share it.
    last = odd_row[:, whole:] if whole < odd_row.shape[1] else constants[:, 3:]
    shared = [last, constants[:, 3:]] if requantizer.lines else [constants[:, 3:], last]
    halves = np.hstack([pairs.reshape(conv.channels, -1), odd_row[:, :whole], *shared])
    words = halves[:, 0::2] & 0xFFFF | halves[:, 1::2] << 16
    return np.hstack([words, constants[:, : 2 if requantizer.lines else 3]]).astype(np.uint32)


def _write(
    usual: Requantizer, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]
) -> None:
    (source,), (target,), conv = inputs, outputs, usual.conv
    requantizer = Requantizer.with_one_shift(conv, has_addend=False) or usual
    window, channels = conv.op.window, conv.channels
    filters = k.constant("filters", _pack(requantizer))
    with k.loop("n", window.batches) as n:
        for rows, taps in window.rows.regions():
            top = window.rows.position(rows.start, taps.start) if taps else 0
            k.call(
                _Rows(requantizer, taps).define(k, len(rows)),
                source.address(window.input_pixel(n, top, 0) * channels),
                filters.address(),
                target.address(window.output_pixel(n, rows.start, 0) * channels),
            )
    lead = trailing_lead(window, channels, channels, tile=1, gathered=False)
    k.may_overwrite(source, lead, step_bytes=channels)


class _Rows:
    """Writes the routine for output rows that have the same filter rows inside the image."""

    def __init__(self, requantizer: Requantizer, taps: range) -> None:
        self._requantizer, self._conv, self._taps = requantizer, requantizer.conv, taps
        registers = _allocate(self._conv, has_addend=not requantizer.lines)
        assert registers
        self._registers = registers
        self._rows, self._columns = self._conv.op.window.rows, self._conv.op.window.columns
        self._code = Routine()
        self._input = Cursor(self._code, _INPUT, _BYTE_REACH)
        self._output = Cursor(self._code, _OUTPUT, _BYTE_REACH)
        self._passed = 0
        """Outputs of the row that the two pointers have been moved past."""

    def define(self, k: KernelBuilder, rows: int) -> str:
        code, registers, channels = self._code, self._registers, self._conv.channels
        temporary = registers.values[0]
        input_pitch = self._rows.stride * self._columns.size * channels
        output_pitch = self._columns.outputs * channels
        filters_slot = code.new_slot()
        code("str", "r1", filters_slot)
        with code.loop(channels, temporary, is_spare=False):
            code("ldr", temporary, filters_slot)
            code.load(temporary, [*registers.weights, *registers.constants])
            code("str", temporary, filters_slot)
            if padded := [ky for ky in range(self._rows.taps) if ky not in self._taps]:
                start, values = registers.constants[0], self._padding(padded)
                for tap in range(self._columns.taps):
                    self._multiply(start, values, tap, start)
            with self._loop(rows, is_innermost=not self._looped()[0]):
                self._row()
                passed = self._passed * channels
                if rows == 1:
                    input_pitch = output_pitch = 1
                self._input.advance_origin(input_pitch - passed * self._columns.stride)
                self._output.advance_origin(output_pitch - passed)
            code.add(_INPUT, _INPUT, 1 - rows * input_pitch)
            code.add(_OUTPUT, _OUTPUT, 1 - rows * output_pitch)
        shape = f"{self._rows.taps}x{self._columns.taps}"
        summary = f"{rows} x {self._columns.outputs} x {channels} outputs of {shape} filters"
        parameters = "const int8_t *input", "const uint32_t *filters", "int8_t *output"
        return code.define(k, f"depthwise_{shape}", summary, parameters)

    @contextmanager
    def _loop(self, count: int, *, is_innermost: bool) -> Iterator[None]:
        code, registers = self._code, self._registers
        if is_innermost and self._requantizer.lines and 1 < count <= 2**16:
            code("movt", registers.weights[-1], count - 1)
            code.place(turn := code.new_label())
            yield
            code("subs", registers.weights[-1], registers.weights[-1], 2**16)
            code("bcs", f"{turn}b")
            return
        spare = registers.spare if is_innermost or self._requantizer.lines else ""
        with code.loop(count, spare or registers.values[0], is_spare=bool(spare)):
            yield

    def _looped(self) -> tuple[range, int]:
        """The outputs of a row that a loop computes, and how many in a turn."""
        columns = self._columns
        # Where a step meets no border and no end of the row, it is like the next.
        regular = [
            output
            for output in range(1, columns.outputs - (columns.taps - 1) // columns.stride)
            if all(0 <= x - columns.padding < columns.size for x in self._new_columns(output))
        ]
        length = self._loop_length(len(regular))
        turns = len(regular) // length if length else 0
        return range(regular[0], regular[0] + turns * length) if turns > 1 else range(0), length

    def _row(self) -> None:
        columns, (looped, length) = self._columns, self._looped()
        for output in range(looped.start):
            self._step(output)
        if looped:
            self._input.move_to(0)
            self._output.move_to(0)
            with self._loop(len(looped) // length, is_innermost=True):
                for output in looped[:length]:
                    self._step(output)
                self._input.advance_origin(length * columns.stride * self._conv.channels)
                self._output.advance_origin(length * self._conv.channels)
            self._passed = len(looped)
        for output in range(looped.stop, columns.outputs):
            self._step(output)

    def _loop_length(self, regular: int) -> int:
        """The longest that keeps the row short enough, or 0 if it needs no loop."""
        rows, columns, period = self._rows, self._columns, len(self._registers.sums)
        loads = min(columns.stride, columns.taps) * (rows.taps + rows.taps // 2)
        budget = _ROW_INSTRUCTIONS // (loads + columns.taps * -(-rows.taps // 2) + 4)
        if columns.outputs <= budget:
            return 0
        lengths = range(period, regular // 2 + 1, period)
        fitting = [n for n in lengths if columns.outputs - regular + n + regular % n <= budget]
        return max(fitting, default=period)

    def _new_columns(self, output: int) -> range:
        """The padded columns that this output needs and the one before it did not."""
        taps, stride = self._columns.taps, self._columns.stride
        end = output * stride + taps
        return range(end - (min(stride, taps) if output else taps), end)

    def _step(self, finished: int) -> None:
        """Everything after the previous output's last column, up to this one's."""
        columns, registers = self._columns, self._registers
        (start, multiplier, *addend), lines = registers.constants, self._requantizer.lines
        shift = lines[0].shift if lines else registers.weights[-1]
        operands = Operands(multiplier, "".join(addend), shift)
        for x in self._new_columns(finished):
            values = self._load_column(x - columns.padding)
            for output in range(finished, min(x // columns.stride + 1, columns.outputs)):
                total, tap = (
                    registers.sums[output % len(registers.sums)],
                    x - output * columns.stride,
                )
                self._multiply(total, values, tap, total if tap else start)
                if tap == columns.taps - 1:
                    self._requantizer.emit(self._code, total, operands)
                    offset = (output - self._passed) * self._conv.channels
                    self._code("strb", total, self._output.at(offset))

    def _padding(self, rows: Sequence[int]) -> dict[int, str]:
        register = self._registers.values[0]
        self._code.constant(register, (self._conv.input_zero & 0xFFFF) * 0x10001)
        return dict.fromkeys(rows, register)

    def _load_column(self, x: int) -> dict[int, str]:
        """By filter row. Where both rows of a pair are there, the first one's register has both."""
        code, columns, taps, free = self._code, self._columns, self._taps, [*self._registers.values]
        if not 0 <= x < columns.size:
            return self._padding(taps)
        values: dict[int, str] = {}
        unpacked: list[tuple[str, str]] = []
        for ky in taps:
            y = (ky - taps.start) * self._rows.dilation
            pixel = y * columns.size + x - self._passed * columns.stride
            values[ky] = free.pop(0)
            code("ldrsb", values[ky], self._input.at(pixel * self._conv.channels))
            if ky % 2 and ky - 1 in taps:
                unpacked.append((values[ky - 1], values[ky]))
            while unpacked and (not free or ky == taps[-1]):
                low, high = unpacked.pop()
                code("pkhbt", low, low, high, "lsl #16")
                free.append(high)
        return values

    def _multiply(self, total: str, values: Mapping[int, str], tap: int, start: str) -> None:
        taps, weights = self._columns.taps, self._registers.weights
        for ky, value in values.items():
            weight, operation = weights[ky // 2 * taps + tap // 2], "smlad"
            if ky ^ 1 == self._rows.taps:  # the odd row
                is_high = tap % 2 or (tap == taps - 1 and not self._requantizer.lines)
                operation = "smlabt" if is_high else "smlabb"
            else:
                weight = weights[ky // 2 * taps + tap]
                if ky ^ 1 not in values:
                    operation = "smlabt" if ky % 2 else "smlabb"
                elif ky % 2:
                    continue
            self._code(operation, total, value, weight, start)
            start = total
        if start != total:
            self._code("mov", total, start)
