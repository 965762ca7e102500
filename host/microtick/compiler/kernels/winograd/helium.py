"""The routine's steps on Helium. A vector holds eight input channels, or the sums of four tiles."""

from collections.abc import Sequence

import numpy as np

from microtick.compiler.kernels.assembly import REGISTERS
from microtick.compiler.kernels.helium.requantize import VectorRequantizer
from microtick.compiler.kernels.winograd.routine import FILTERS, LOW, SOURCE, WinogradRoutine
from microtick.model import Array


class HeliumRoutine(WinogradRoutine):
    prefix, forms, lanes, channel_order = "helium", ((6, 6, 4),), 4, range(8)
    values, sums = tuple(f"q{n}" for n in range(8)), (*REGISTERS[:13:2], "lr")
    load, store, reach = "vldrw.32", "vstrw.32", range(509)

    def constants(self) -> Array:
        channels = np.arange(self.conv.channels).repeat(4).reshape(-1, 4)
        factors = VectorRequantizer(self.conv, "", "").factors(channels)
        return np.hstack([self.conv.bias[:, None], factors.view("<i4")])

    def combine(self, bits: int, result: str, first: str, factor: int, second: str) -> None:
        if abs(factor) > 1:
            self.code.constant("r10", factor)
            if result == first:
                return self.code(f"vmla.s{bits}", result, second, "r10")
            self.code(f"vmul.i{bits}", self.values[-1], second, "r10")
            factor, second = 1, self.values[-1]
        return self.code(f"{'vadd' if factor > 0 else 'vsub'}.i{bits}", result, first, second)

    def start_line(self) -> None:
        for index, pointer in enumerate(LOW[: self.tiling.axes[0].points]):
            self.code("ldr", pointer, f"[{SOURCE}, #{4 * index}]")

    def widen(self, values: Sequence[str], part: int) -> None:
        for value, pointer in zip(values, LOW, strict=False):
            self.code("vldrb.s16", value, f"[{pointer}]", 8)

    def multiply(self, *, is_first: bool) -> None:
        for vector, pointer in zip(self.values, [FILTERS] * 2 + [SOURCE] * 4, strict=False):
            self.code(self.load, vector, f"[{pointer}]", self.size)
        for index, total in enumerate(self.sums):
            operands = self.values[index // 4], self.values[2 + index % 4]
            self.code("vmladav.s16" if is_first else "vmladava.s16", total, *operands)

    def start_channel(self) -> None:
        self.code.load(FILTERS, ["r11"])
        self.code("mov", "r8", FILTERS)
        self.code.add(FILTERS, FILTERS, self.constants().shape[1] * 4 - 4)

    def store_row(self, results: Sequence[str]) -> None:
        code, requantizer = self.code, VectorRequantizer(self.conv, "r9", "r0")
        first, second, offsets, *_ = (each for each in self.values if each not in results)
        code("mov", "r9", "r8")
        code("ldr", "r2", self.output)
        code(self.load, offsets, "[lr]", self.size)
        for total in results:
            code("vmul.i32", total, total, "r12")
            code("vshr.s32", total, total, self.tiling.shift)
            code("vadd.i32", total, total, "r11")
        requantizer.scale(code, results, first, second)
        for total in results:
            requantizer.halve(code, total)
        requantizer.finish(code, results, first)
        for total in results:
            code("vstrb.32", total, f"[r2, {offsets}]")
            code.add("r2", "r2", self.conv.channels)
