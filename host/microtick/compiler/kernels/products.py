"""The choice of a matrix kernel, for a convolution and for the products inside other layers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from microtick.compiler.cost import reads_in_tiles
from microtick.compiler.fixed_point import Rescale
from microtick.compiler.graph import Node
from microtick.compiler.kernels.dsp import conv as dsp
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
from microtick.compiler.operators.window import Window
from microtick.compiler.tensor import Tensor
from microtick.model import Array, Target

_INTEGER_KERNELS = {"helium": helium.kernels, "dsp": dsp.kernels, "thumb1": thumb1.kernels}


def offer(core: Target, node: Node) -> Iterator[Schedule]:
    for kernel in matrix_kernels(core, Arithmetic.of(node)):
        reads = reads_in_tiles(kernel.op, kernel.pixels)
        yield Schedule(kernel.name, kernel.write, kernel.cycles, reads)


def matrix_kernels(core: Target, arithmetic: Arithmetic | None) -> list[MatrixKernel]:
    """Those of the most capable instruction set that has any, best first."""
    if not arithmetic or arithmetic.op.is_depthwise:
        return []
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
