"""Adds convolutions, matrix products and pools."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from microtick.compiler.fixed_point import WIDE_BITS, Rescale
from microtick.compiler.frontends.common.arithmetic import quantization_of
from microtick.compiler.frontends.common.assembler import Assembler, shaped
from microtick.compiler.frontends.common.refusal import (
    NO_ELEMENTS,
    require,
    supported,
    within_limit,
)
from microtick.compiler.frontends.common.tables import checked
from microtick.compiler.frontends.common.weights import RUN_IN_FLOAT, Weights
from microtick.compiler.limits import MAX_WINDOW
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.conv import Conv2D, Convolution
from microtick.compiler.operators.matmul import SUM_TYPES, MatMul
from microtick.compiler.operators.pool import Pool2D
from microtick.compiler.operators.view import View
from microtick.compiler.operators.window import Window
from microtick.compiler.tensor import Tensor
from microtick.model import Array

# A sum and its short multiplier then fit an int64.
_MAX_BIAS = 2**47


@dataclass(frozen=True, eq=False)
class Filters:
    weights: Weights
    """(output channels, rows, columns, input channels of a group)"""
    bias: Array | None = None
    """float32, or an integer in steps of the input's scale times the weights'."""
    groups: int = 1
    wide_bits: int = WIDE_BITS
    """For int16 inputs: see `Rescale`. With 0, the sums are rounded as those of int8 are."""
    mixes_widths: bool = False
    """Whether an int8 input may have an int16 output, and the reverse."""


def sum_rescale(
    source: Tensor, scales: Array, target_scale: float, wide_bits: int = WIDE_BITS
) -> Rescale:
    """From a sum of products to the output's steps, given the second operand's scales."""
    product = scales.astype(np.float64) * quantization_of(source).scale
    rescale = Rescale.of(product / target_scale)
    return checked(rescale.widened(wide_bits) if source.dtype == "int16" and wide_bits else rescale)


def convolve(
    graph: Assembler,
    source: Tensor,
    window: Window,
    filters: Filters,
    clamp: Clamp,
    target: Tensor,
    kind: type[Convolution] = Conv2D,
) -> Tensor:
    weights, groups = filters.weights, filters.groups
    channels, rows, columns, depth = weights.shape
    pixels = window.input_pixels if kind is Conv2D else window.output_pixels
    check_window(window)
    require(
        weights.values.size
        and groups > 0
        and channels % groups == 0
        and (rows, columns) == (window.rows.taps, window.columns.taps)
        and source.size == pixels * depth * groups,
        "its weights do not match its input",
    )
    is_matched = source.dtype == target.dtype or filters.mixes_widths
    require(is_matched, "its input and output differ in type")
    rescale = None
    if source.dtype == "float32":
        if weights.scales is not None:
            graph.note(RUN_IN_FLOAT)
        values = weights.real()
    else:
        values = weights.values
        scales, target_scale = weights.channel_scales(), quantization_of(target).scale
        rescale = sum_rescale(source, scales, target_scale, filters.wide_bits)
    graph.store(values.nbytes)
    bias = checked_bias(filters.bias, channels, source)
    op = kind(window, np.ascontiguousarray(values), bias, clamp, rescale, groups)
    return graph.add(op, [source], target)


def checked_bias(bias: Array | None, channels: int, source: Tensor) -> Array:
    wide = SUM_TYPES[source.dtype]
    if bias is None:
        return np.zeros(channels, wide)
    require(bias.size == channels, "its bias does not match its weights")
    if wide == "int64" and bias.dtype.kind == "i":
        bias = bias.astype(wide)
        supported(bias.min() > -_MAX_BIAS and bias.max() < _MAX_BIAS, "its bias is absurdly large")
    supported(bias.dtype == wide, f"its bias is {bias.dtype}, and not {wide}")
    return np.ravel(bias)


def dense(
    graph: Assembler, source: Tensor, filters: Filters, clamp: Clamp, target: Tensor
) -> Tensor:
    """`filters` are 1x1, and `source` is read as rows of their depth."""
    window = Window.pointwise(source.size // filters.weights.shape[3])
    return convolve(graph, source, window, filters, clamp, target)


def matmul(
    graph: Assembler,
    operands: Sequence[Tensor],
    views: Sequence[View],
    clamp: Clamp,
    like: Tensor,
    bias: Array | None = None,
    wide_bits: int = WIDE_BITS,
) -> Tensor:
    """The views are (batches..., rows, depth) and (batches..., columns, depth)."""
    (left, right), (a, b) = operands, views
    require(a.shape[-1] == b.shape[-1], "its operands' shapes do not match")
    is_matched = left.dtype == right.dtype or (left.dtype, right.dtype) == ("int16", "int8")
    supported(is_matched and left.dtype == like.dtype, "its operands differ in type")
    shape = *np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-2]
    spread = [
        View(
            (*view.shape[:axis], 1, *view.shape[axis:]),
            (*view.strides[:axis], 0, *view.strides[axis:]),
            view.offset,
        ).broadcast((*shape, a.shape[-1]))
        for view, axis in ((a, -1), (b, -2))
    ]
    rescale = None
    if like.dtype != "float32":
        scale = np.array([quantization_of(right).scale])
        rescale = sum_rescale(left, scale, quantization_of(like).scale, wide_bits)
    if bias is not None:
        bias = checked_bias(bias, shape[-1], left)
    op = MatMul(spread[0], spread[1], clamp, rescale, bias)
    return graph.add(op, operands, shaped(like, shape))


def pool(
    graph: Assembler,
    kind: Literal["average", "max"],
    source: Tensor,
    window: Window,
    clamp: Clamp,
    target: Tensor,
) -> Tensor:
    check_window(window)
    graph.work(target.size * window.taps)
    for axis in (window.rows, window.columns):
        at_borders = *range(min(axis.padding + 1, axis.outputs)), axis.outputs - 1
        supported(all(map(axis.taps_inside, at_borders)), "a window covers nothing but padding")
    return graph.add(Pool2D(kind, window, clamp), [source], target)


def check_steps(*steps: int) -> None:
    """Kernel extents, strides and dilations."""
    require(min(steps) > 0, "a kernel extent, stride or dilation is not positive")
    within_limit(max(steps), MAX_WINDOW, "steps in a kernel extent, stride or dilation")


def check_window(window: Window) -> None:
    for axis in (window.rows, window.columns):
        supported(axis.outputs > 0, f"its kernel is larger than its input, so {NO_ELEMENTS}")
        supported(axis.padding >= 0, "its padding is negative")
        within_limit(max(axis.padding, axis.span - axis.size), MAX_WINDOW, "pixels of padding")
    supported(math.prod(window.output_shape) > 0, NO_ELEMENTS)
