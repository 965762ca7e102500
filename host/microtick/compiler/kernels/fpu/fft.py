"""An FFT's passes as routines for the FPU or for Helium. A build without them runs the plain C."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder
from microtick.compiler.kernels.assembly import Heading, Routine
from microtick.compiler.kernels.fpu.butterflies import COMPLEX_BYTES, Scalar, Unit, Vector
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.ordering import ordered
from microtick.compiler.operators.butterflies import butterfly, separation
from microtick.compiler.operators.fft import Pass
from microtick.compiler.operators.spectrum import Analyser

_LEGS = tuple(f"r{number}" for number in range(4, 12))


class OptionalRoutine(Routine):
    """In C it gives whether the build has it, and otherwise does nothing."""

    def __init__(self, unit: type[Unit]) -> None:
        super().__init__(keeps_vectors=True)
        self._unit = unit

    @contextmanager
    def turns(self, count: int) -> Iterator[None]:
        """An innermost loop, which counts in lr."""
        if self._unit is Scalar:
            with self.loop(count, "lr", is_spare=True):
                yield
            return
        self.constant("lr", count)
        self.place(start := self.new_label())
        yield
        self("le", "lr", f"{start}b")

    def call_or(
        self, k: KernelBuilder, summary: str, plain: Callable[[], None], **arrays: Buffer
    ) -> None:
        parameters = [
            f"{'const ' * (array.role in ('input', 'constant'))}void *{name}"
            for name, array in arrays.items()
        ]
        name = self.define(k, "fft", summary, parameters)
        ran = tirx.call_extern("int32", name.upper(), *(b.address() for b in arrays.values()))
        with k.when(ran == 0):
            plain()

    def _listing(self, heading: Heading) -> str:
        macro = f"#define {heading.name.upper()}(...)"
        lines = ordered(self.lines, "single" if self._unit is Scalar else "beats", ())
        return (
            f"#if {self._unit.condition}\n{heading.above(lines)}\n"
            f"{macro} ({heading.name}(__VA_ARGS__), 1)\n#else\n{macro} 0\n#endif"
        )


class FpuAnalyser(Analyser):
    def first_pass(self, shape: Pass, source: Buffer, target: Buffer, places: Buffer) -> None:
        kind = self._unit(shape.blocks, shape.radix)
        code = OptionalRoutine(kind)
        legs = _point(code, shape.radix, shape.blocks)
        unit = kind(code, butterfly(shape.radix, has_twiddles=False))
        start, store = unit.scatter("r1", "r2", shape.radix)
        with code.turns(shape.blocks // kind.lanes):
            start()
            unit.run(load=lambda n, leg: unit.move("ld", n, legs[leg], advances=True), store=store)
        summary = f"{shape.blocks} transforms of {shape.radix} points, each to its place"
        plain = partial(super().first_pass, shape, source, target, places)
        code.call_or(self.k, summary, plain, source=source, target=target, places=places)

    def later_pass(self, shape: Pass, values: Buffer, twiddles: Buffer) -> None:
        kind, radix, span = self._unit(shape.span, shape.radix), shape.radix, shape.span
        code = OptionalRoutine(kind)
        legs = _point(code, radix, span)
        unit = kind(code, butterfly(radix, has_twiddles=True))
        with code.loop(shape.blocks, "r3", is_spare=True):
            code("mov", "r2", "r1")
            with code.turns(span // kind.lanes):
                unit.run(
                    load=lambda n, leg: unit.move("ld", n, legs[leg], advances=False),
                    store=lambda n, leg: unit.move("st", n, legs[leg], advances=True),
                    twiddle=lambda n, _: unit.move("ld", n, "r2", advances=True),
                )
            for leg in legs if shape.blocks > 1 else ():
                code.add(leg, leg, (radix - 1) * span * COMPLEX_BYTES)
        summary = f"{shape.blocks} times, {radix} transforms of {span} points become one"
        plain = partial(super().later_pass, shape, values, twiddles)
        code.call_or(self.k, summary, plain, values=values, twiddles=twiddles)

    def separate(self, points: int, values: Buffer, twiddles: Buffer) -> None:
        kind = self._unit(points // 2, 2)
        code = OptionalRoutine(kind)
        unit = kind(code, separation())
        code.add("r2", "r0", points * COMPLEX_BYTES)
        code.add("r0", "r0", COMPLEX_BYTES)
        load, store = unit.backwards("r2")
        with code.turns(points // 2 // kind.lanes):
            unit.run(
                load=lambda n, leg: (
                    load(n, leg) if leg else unit.move("ld", n, "r0", advances=False)
                ),
                store=lambda n, leg: (
                    store(n, leg) if leg else unit.move("st", n, "r0", advances=True)
                ),
                twiddle=lambda n, _: unit.move("ld", n, "r1", advances=True),
            )
        summary = f"The bins of {2 * points} real samples, from those of their pairs"
        plain = partial(super().separate, points, values, twiddles)
        code.call_or(self.k, summary, plain, values=values, twiddles=twiddles)

    def dot(self, values: Buffer, weights: Buffer, groups: Expr) -> Expr:
        self.k.require(c_helpers("fpu/band.h"))
        return tirx.call_extern(
            "float32", "mt_band_sum", values.address(), weights.address(), groups
        )

    def _unit(self, count: int, radix: int) -> type[Unit]:
        return Vector if self.lanes_for(count, radix) > 1 else Scalar


def _point(code: Routine, radix: int, distance: int) -> Sequence[str]:
    """A pointer for each leg, from r0 on and so many complex numbers apart."""
    for leg in range(radix):
        code.add(_LEGS[leg], "r0", leg * distance * COMPLEX_BYTES)
    return _LEGS[:radix]
