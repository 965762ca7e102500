"""Lets a formula on floats take four at a time. `floats.h` has the steps that are not C's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.tensor import Tensor
from microtick.model import Target

BUILT_LANES = tirx.call_pure_extern("int32", "mt_lanes")
"""Four, or one where the firmware's flags leave Helium without floats."""


def lanes_for(core: Target, tensor: Tensor, count: int) -> int:
    has_vectors = core.vector_bytes and core.fpu != "none"
    return 4 if has_vectors and tensor.dtype == "float32" and count >= 4 else 1


class Floats:
    """An index into one of its views gives `lanes` values, or those that a loop has left."""

    def __init__(self, k: KernelBuilder, lanes: int) -> None:
        self.k, self.lanes = k, lanes
        self.left: list[Expr] = []

    def view(self, buffer: Buffer) -> Buffer:
        return _Vectors(self, buffer) if self.lanes > 1 else buffer

    @contextmanager
    def loop(self, name: str, count: int) -> Iterator[Expr]:
        if self.lanes > 1:
            self.k.require(c_helpers("helium/floats.h"))
        step = BUILT_LANES if self.lanes > 1 else 1
        turns = tirx.truncdiv(count - 1, step) + 1 if self.lanes > 1 else count
        with self.k.loop(name, turns) as turn:
            self.left = [count - turn * step] if count % self.lanes else []
            yield turn * step
        self.left = []

    def repeat(self, name: str, count: int, body: Callable[[Expr], None], group: int) -> None:
        """Single floats are written out in groups."""
        if self.lanes == 1:
            return self.k.repeat_in_groups(name, count, body, group=group)
        with self.loop(name, count) as first:
            return body(first)


class _Vectors(Buffer):
    def __init__(self, floats: Floats, buffer: Buffer) -> None:
        vars(self).update(vars(buffer))
        self._floats, self._values = floats, buffer

    def __getitem__(self, index: Expr) -> Expr:
        left, place = self._floats.left, self._values.address(index)
        return tirx.call_pure_extern("float32x4", f"mt_load{'_some' * len(left)}", place, *left)

    def __setitem__(self, index: Expr, value: Expr) -> None:
        left, place = self._floats.left, self._values.address(index)
        self._builder.call(f"mt_store{'_some' * len(left)}", place, value, *left)
