"""Gathers patches as they are, a vector at a time."""

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, cast, ceil_to
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.patches import Patch
from microtick.compiler.operators.view import copy_run
from microtick.model import DTYPE_BYTES

VECTOR_BYTES = 16
_VECTORS_PER_TURN = 8


class VectorCopier:
    """A `RunCopier`. Each part of a run spills over its end, where the next part then goes.

    One channel's runs of a word are stored exactly, which leaves room for pairs of pixels.
    """

    def __init__(
        self, k: KernelBuilder, patch: Patch, source: Buffer, pixels: int, padding: int
    ) -> None:
        self._k, self._patch, self._source, self._padding = k, patch, source, padding
        self._lanes = VECTOR_BYTES // DTYPE_BYTES[source.dtype]
        self._in_words = patch.run_length * DTYPE_BYTES[source.dtype] == 4 and patch.channels == 1
        spare = -patch.size % self._lanes + 1 if self._in_words else self._lanes
        self.patches = k.scratch("patches", (pixels * patch.size + spare,), source.dtype)
        k.require(c_helpers("helium/intrinsics.h"))
        k.overreads(source, VECTOR_BYTES - 1)

    def __call__(self, slot: Expr, run: Expr, start: Expr, inside: range) -> None:
        k, length = self._k, self._patch.run_length
        first = k.let("first", slot * self._patch.size + run * length)

        def store(part: range, *, is_padding: bool) -> None:
            def vector(index: Expr) -> None:
                offset = part.start + index * self._lanes
                target = self.patches.address(first + offset)
                if is_padding:
                    k.call(f"mt_fill_{self.patches.dtype}", target, self._padding)
                else:
                    k.call("mt_copy_vector", target, self._source.address(start + offset))

            k.repeat_in_groups("i", len(part[:: self._lanes]), vector, group=_VECTORS_PER_TURN)

        if self._in_words:
            for index in (index for index in range(length) if index not in inside):
                self.patches[first + index] = self._padding
            skip = inside.start
            copy_run(k, self.patches, first + skip, self._source, start + skip, len(inside))
            return
        store(range(inside.start), is_padding=True)
        store(inside, is_padding=False)
        store(range(inside.stop, length), is_padding=True)


class TapTable:
    """A `RunCopier` that stores only the address of each tap's pixel, or that of the padding."""

    def __init__(
        self, k: KernelBuilder, patch: Patch, source: Buffer, pixels: int, padding: int
    ) -> None:
        self._depth, taps = patch.channels, patch.run_length // patch.channels
        self.patches = k.scratch("taps", (pixels, patch.runs, taps), "uint32")
        self._image, self._padding = addresses(k, source, padding, ceil_to(self._depth, 16))
        k.overreads(source, VECTOR_BYTES - 1)

    def __call__(self, slot: Expr, run: Expr, start: Expr, inside: range) -> None:
        for tap in range(self.patches.shape[2]):
            pixel = self._image + cast(start + tap * self._depth, "uint32")
            self.patches[slot, run, tap] = pixel if tap * self._depth in inside else self._padding


def addresses(k: KernelBuilder, image: Buffer, padding: int, depth: int) -> list[Expr]:
    """As numbers: the image's, and that of a pixel of padding."""
    both = image, k.constant("padding", np.full(depth, padding, np.int8))
    return [k.let("at", tirx.call_pure_extern("uint32", "(uintptr_t)", b.address())) for b in both]
