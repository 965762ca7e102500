"""int8 depthwise convolution of any shape: SMLAD on neighbouring values of an int16 plane."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Variable
from microtick.compiler.graph import Node
from microtick.compiler.kernels.finish import integer_finish
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.planes import PlaneKernel
from microtick.compiler.kernels.schedule import Schedule

_TILES = (4, 6, 2)


def offer(node: Node) -> Iterator[Schedule]:
    conv = IntegerConv.of(node)
    if conv and conv.op.is_depthwise:
        for tile in _TILES:
            yield Schedule(f"smlad-plane-{tile}", partial(_write, conv, tile))


def _write(
    conv: IntegerConv,
    tile: int,
    k: KernelBuilder,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> None:
    columns = conv.op.window.columns
    # Words of the plane start at even columns. Each needs the two weights that lie over it, which
    # start at an odd place in the filter row when the output's own first column is odd.
    positions = np.arange(columns.taps) * columns.dilation
    parities = {x * columns.stride % 2 for x in range(min(tile, columns.outputs))}
    starts = sorted({int(p - (p + parity) % 2) for p in positions for parity in parities})
    dilated = np.zeros((conv.weights.size // columns.taps, positions[-1] + 3), "<i2")
    dilated[:, positions + 1] = conv.weights.reshape(-1, columns.taps)
    pairs = np.stack([dilated[:, start + 1 : start + 3] for start in starts], axis=1)
    weights = k.constant("weights", pairs.view("<i4"))

    def products(plane: Buffer, index: Expr, row: Expr, sums: Sequence[Variable]) -> None:
        for number, start in enumerate(starts):
            weight = k.let("w", weights[row * len(starts) + number])
            for x, total in enumerate(sums):
                column = x * columns.stride + start
                if column % 2 == 0:
                    word = plane.address(index + column)
                    value = tirx.call_pure_extern("int32", "mt_load_word", word)
                    total.value = tirx.call_pure_extern(
                        "int32", "mt_smlad", value, weight, total.value
                    )

    k.require(c_helpers("dsp/intrinsics.h"))
    finish = integer_finish(k, conv, has_dsp=True)
    kernel = PlaneKernel(conv.op, tile, "int16", "int32", conv.input_zero, products, finish)
    kernel.write(k, inputs[0], outputs[0])
