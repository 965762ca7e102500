"""float32 convolution and fully-connected layers, on a routine in the form that suits the core."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass

import numpy as np

from microtick.compiler.builder import KernelBuilder
from microtick.compiler.kernels.assembly import Heading
from microtick.compiler.kernels.fpu.product import (
    FLOAT_BYTES,
    MOST_PIXELS,
    PARAMETERS,
    FloatProduct,
    ProductWriter,
)
from microtick.compiler.kernels.fpu.scalar import ScalarWriter
from microtick.compiler.kernels.fpu.vector import LANES, VectorWriter
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.matrix import (
    ComputedFilters,
    MatrixKernel,
    Multiplier,
    Place,
    Product,
)
from microtick.compiler.kernels.ordering import ordered
from microtick.compiler.kernels.portable.arithmetic import Arithmetic
from microtick.compiler.kernels.portable.conv import PortableKernel
from microtick.model import Pipeline
from microtick.model.c_api import c_float

# (pixels, channels) of at most 16 sums.
_BLOCKS = (MOST_PIXELS, 4), (2, 8), (1, 8)


def kernels(arithmetic: Arithmetic, *, has_vectors: bool) -> Iterator[MatrixKernel]:
    for pixels, channels in _BLOCKS:
        if pixels <= arithmetic.op.window.output_pixels:
            yield _FloatKernel(arithmetic, pixels, channels, has_vectors=has_vectors)


class _FloatKernel(PortableKernel):
    """It gathers patches and lays out weights as the portable one does."""

    def __init__(
        self, arithmetic: Arithmetic, pixels: int, channels: int, *, has_vectors: bool
    ) -> None:
        super().__init__(arithmetic, pixels, channels)
        self.name = f"{'helium-float' if has_vectors else 'fpu'}-{pixels}x{channels}"
        self._has_vectors = has_vectors

    def multiplier(self, k: KernelBuilder, computed: ComputedFilters | None) -> Multiplier:
        op, taps = self.op, self.patch.size
        # A last vector of fewer channels reads on.
        spare = -op.group_channels % LANES if self._has_vectors else 0
        bias = k.constant("bias", np.pad(op.bias, (0, spare)))
        if computed:
            weights, strides = computed.first, (computed.tap_stride, computed.channel_stride)
            k.overreads(weights.buffer, spare * FLOAT_BYTES)
        else:
            weights = Place(k.constant("weights", np.pad(self.blocked_weights, (0, spare))))
            strides = None

        def multiply(product: Product) -> None:
            sizes = product.pixels, taps, op.group_channels, self.channels
            shape = FloatProduct(*sizes, self.patch_pitch, op.output_channels, op.clamp, strides)
            routine, first = _Listing(shape, self._has_vectors), product.group * op.group_channels
            for helper in (c_helpers("routine.h"), c_helpers("fpu/soft.h"), routine):
                k.require(helper)
            places = product.patches, weights + first * taps, product.output, Place(bias, first)
            k.call(routine.heading.name, *(place.address() for place in places))

        return multiply


@dataclass(frozen=True)
class _Listing:
    product: FloatProduct
    has_vectors: bool

    @property
    def heading(self) -> Heading:
        p = self.product
        summary = f"{p.pixels} x {p.taps} floats times {p.channels} filters, {p.block} at a time"
        return Heading.of(f"matmul_{p.pixels}x{p.block}", summary, PARAMETERS, repr(self))

    def text(self, pipeline: Pipeline) -> str:
        writer = self._writer(pipeline)
        order = pipeline if isinstance(writer, VectorWriter) else "single"
        routine = self.heading.above(ordered(writer.routine().lines, order, ()))
        return f"#if {writer.condition}\n{routine}\n#else\n{self._in_c()}\n#endif"

    def _writer(self, pipeline: Pipeline) -> ProductWriter:
        if self.has_vectors and self.product.strides_in(LANES)[1] == 1:
            return VectorWriter(self.product)
        # Cores with Helium are as quick with VFMA as the M7 is.
        return ScalarWriter(self.product, "dual" if self.has_vectors else pipeline)

    def _in_c(self) -> str:
        p, (tap_stride, channel_stride) = self.product, self.product.strides or (0, 1)
        counts = p.pixels, p.taps, p.channels, p.block
        distances = p.patch_pitch, p.output_pitch, tap_stride, channel_stride, p.block_stride
        fields = ", ".join(map(str, (*counts, *distances, *map(c_float, astuple(p.clamp)))))
        return (
            f"MT_FUNCTION void {self.heading.name}(\n    {', '.join(PARAMETERS)})\n{{\n"
            f"  static const struct mt_float_product shape = {{{fields}}};\n"
            "  mt_float_product(&shape, patches, weights, output, bias);\n}"
        )
