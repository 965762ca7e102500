"""The choice of a matrix kernel, for a convolution and for the products inside other layers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from microtick.compiler.cost import reads_in_tiles
from microtick.compiler.fixed_point import Rescale
from microtick.compiler.graph import Node
from microtick.compiler.kernels.dsp import conv as dsp
from microtick.compiler.kernels.dsp import triples
from microtick.compiler.kernels.fpu import conv as fpu
from microtick.compiler.kernels.helium import conv as helium
from microtick.compiler.kernels.matrix import MatrixKernel
from microtick.compiler.kernels.portable import conv as portable
from microtick.compiler.kernels.portable import routine
from microtick.compiler.kernels.portable.arithmetic import Arithmetic
from microtick.compiler.kernels.schedule import Schedule
from microtick.compiler.kernels.thumb1 import conv as thumb1
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.matmul import SUM_TYPES
from microtick.compiler.operators.window import Axis, Window
from microtick.compiler.tensor import Tensor
from microtick.model import Array, Target

_INTEGER_KERNELS = {"helium": helium.kernels, "dsp": dsp.kernels, "thumb1": thumb1.kernels}


def offer(core: Target, node: Node, lavish: bool = False) -> Iterator[Schedule]:
    kernels = matrix_kernels(core, Arithmetic.of(node), lavish)
    if kernels and not lavish and (twin := twin_of(kernels[0].op)):
        room = kernels[0].pixels * kernels[0].patch.size  # so that it takes no more scratch
        twins = matrix_kernels(core, Arithmetic.of(replace(node, op=twin)))
        fitting = (t for t in twins if t.pixels > 1 and t.pixels * t.patch.size <= room)
        if first := next(fitting, None):
            first.name, kernels = f"{first.name}-twin", [first, *kernels]
    for kernel in kernels:
        reads = reads_in_tiles(kernel.op, kernel.pixels)
        yield Schedule(kernel.name, kernel.write, kernel.cycles, reads)


def twin_of(op: Conv2D) -> Conv2D | None:
    """A single filter as two, a stride apart in a wider patch. The output's bytes are the same."""
    columns, stride = op.window.columns, op.window.columns.stride
    overlap = columns.taps >= 3 * stride and columns.dilation == 1
    if op.output_channels > 1 or not op.rescale or columns.outputs % 2 or not overlap:
        return None
    shifted = [np.pad(op.weights, ((0, 0), (0, 0), (n, stride - n), (0, 0))) for n in (0, stride)]
    wider = Axis(
        columns.size, columns.outputs // 2, columns.taps + stride, 2 * stride, 1, columns.padding
    )
    window = replace(op.window, columns=wider)
    return replace(op, window=window, weights=np.vstack(shifted), bias=np.tile(op.bias, 2))


def matrix_kernels(
    core: Target, arithmetic: Arithmetic | None, lavish: bool = False
) -> list[MatrixKernel]:
    """Those of the most capable instruction set that has any, best first. Or the lavish ones."""
    if not arithmetic or arithmetic.op.is_depthwise:
        return []
    if lavish:
        if core.isa != "dsp" or not (conv := arithmetic.integer):
            return []
        overlapped = dsp.overlapped(conv.in_fewest_bits()) if core.pipeline == "single" else ()
        return [*overlapped, *triples.kernels(conv, core.pipeline)]
    if arithmetic.integer:
        conv = arithmetic.integer.in_fewest_bits()
        arithmetic = replace(arithmetic, integer=conv)
        for kernels in filter(None, map(_INTEGER_KERNELS.get, core.kernel_sets)):
            if found := list(kernels(conv)):
                return found
    elif core.has_dsp:
        routines = fpu.kernels(arithmetic, has_vectors=bool(core.vector_bytes))
        return [*routines, *portable.kernels(arithmetic)]
    return routine.kernels(arithmetic.on(core))


def inner_conv(op: Conv2D, source: Tensor, target: Tensor) -> Arithmetic | None:
    """A convolution within a layer. Of the tensors, only the types and zero points count."""
    return Arithmetic.of(Node("", "", op, (source,), (target,)))


def dense_kernels(
    core: Target,
    source: Tensor,
    rows: int,
    weights: Array,
    bias: Array | None = None,
    rescale: Rescale | None = None,
    dtype: str = "float32",
) -> list[MatrixKernel]:
    """For weights of (unit, depth). Results saturate to `dtype`, with a zero point of 0."""
    bias = np.zeros(len(weights), SUM_TYPES[source.dtype]) if bias is None else bias
    op = Conv2D(Window.pointwise(rows), weights[:, None, None, :], bias, Clamp(), rescale)
    return matrix_kernels(core, inner_conv(op, source, Tensor("", (), dtype)))
