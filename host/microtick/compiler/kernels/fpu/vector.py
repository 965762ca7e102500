"""A float32 product with Helium: four channels to a vector, times one value in a core register."""

from itertools import cycle

from microtick.compiler.kernels.fpu.product import BIAS, FLOAT_BYTES, SPARE, WEIGHTS, ProductWriter

LANES = 4
# Pairs of values take these in turn, so that their loads can go between the products.
_VALUES, _WEIGHTS = (("r10", "r11"), (SPARE, "lr")), ("q4", "q5", "q6", "q7")
_BOUND = _WEIGHTS[0]
_MOST_POST_INDEX = 508


class VectorWriter(ProductWriter):
    """The weights of a tap must be neighbours. A last vector may read past them, and the biases."""

    condition = "defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)"
    macs_per_turn = 128

    def start(self, channels: int) -> None:
        for sums in self._sums(channels):
            for index, total in enumerate(sums):
                self.code("vldrw.32", total, f"[{BIAS}, #{index * LANES * FLOAT_BYTES}]")
        self.code.add(BIAS, BIAS, channels * FLOAT_BYTES)

    def accumulate(self, channels: int, taps: int) -> None:
        code, vectors = self.code, -(-channels // LANES)
        weights = _WEIGHTS[:vectors], _WEIGHTS[vectors : 2 * vectors]
        pairs = cycle(_VALUES)
        for tap in range(0, taps, 2):
            for registers in weights[: taps - tap]:
                self._load_weights(registers, channels)
            for pointer, sums in zip(self.pointers, self._sums(channels), strict=True):
                values = next(pairs)[: taps - tap]
                load = "ldrd" if len(values) == 2 else "ldr"
                code(load, *values, f"[{pointer}]", len(values) * FLOAT_BYTES)
                for value, registers in zip(values, weights, strict=False):
                    for total, weight in zip(sums, registers, strict=True):
                        code("vfma.f32", total, weight, value)

    def store(self, channels: int) -> None:
        """A NaN passes the clamp, as it does in TensorFlow Lite Micro."""
        code, rows = self.code, self._sums(channels)
        for is_low, bits in self.product.bounds:
            code.constant(SPARE, bits)
            code("vdup.32", _BOUND, SPARE)
            for total in (total for sums in rows for total in sums):
                code("vpt.f32", "gt", *((_BOUND, total) if is_low else (total, _BOUND)))
                code("vorrt", total, _BOUND, _BOUND)
        if channels % LANES:
            code.constant(SPARE, channels % LANES)
            code("vctp.32", SPARE)
        for pointer, sums in zip(self.outputs(), rows, strict=True):
            for index, total in enumerate(sums):
                is_partial = (index + 1) * LANES > channels
                if is_partial:
                    code("vpst")
                address = f"[{pointer}, #{index * LANES * FLOAT_BYTES}]"
                code("vstrwt.32" if is_partial else "vstrw.32", total, address)

    def _sums(self, channels: int) -> list[list[str]]:
        vectors = -(-channels // LANES)
        return [[f"q{p * vectors + v}" for v in range(vectors)] for p in range(self.product.pixels)]

    def _load_weights(self, registers: tuple[str, ...], channels: int) -> None:
        code, step = self.code, self.product.strides_in(channels)[0] * FLOAT_BYTES
        for index, register in enumerate(registers[1:], 1):
            code("vldrw.32", register, f"[{WEIGHTS}, #{index * LANES * FLOAT_BYTES}]")
        code("vldrw.32", registers[0], f"[{WEIGHTS}]", min(step, _MOST_POST_INDEX))
        code.add(WEIGHTS, WEIGHTS, max(step - _MOST_POST_INDEX, 0))
