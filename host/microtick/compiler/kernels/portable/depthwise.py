"""Depthwise convolution, int8 or float32, on a padded plane per channel."""

from collections.abc import Iterator, Sequence
from functools import partial

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Variable, cast
from microtick.compiler.graph import Node
from microtick.compiler.kernels.planes import PlaneKernel
from microtick.compiler.kernels.portable.arithmetic import Arithmetic
from microtick.compiler.kernels.schedule import Schedule

_TILES = (4, 2)


def offer(node: Node) -> Iterator[Schedule]:
    arithmetic = Arithmetic.of(node)
    if arithmetic and arithmetic.op.is_depthwise:
        for tile in _TILES:
            yield Schedule(f"portable-plane-{tile}", partial(_write, arithmetic, tile))


def _write(
    arithmetic: Arithmetic,
    tile: int,
    k: KernelBuilder,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> None:
    (source,), (target,), op = inputs, outputs, arithmetic.op
    columns, dtype = op.window.columns, arithmetic.sum_dtype
    weights = k.constant("weights", arithmetic.weights)

    def products(plane: Buffer, index: Expr, row: Expr, sums: Sequence[Variable]) -> None:
        for kx in range(columns.taps):
            weight = k.let("w", cast(weights[row * columns.taps + kx], dtype))
            for x, total in enumerate(sums):
                value = cast(plane[index + (x * columns.stride + kx * columns.dilation)], dtype)
                total.value = arithmetic.multiply_add(k, value, weight, total.value)

    finish = arithmetic.finish(k)
    kernel = PlaneKernel(op, tile, source.dtype, dtype, arithmetic.padding, products, finish)
    kernel.write(k, source, target)
