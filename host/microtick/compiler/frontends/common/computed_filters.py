"""A convolution whose weights or bias are computed, as a product of its patches and its filters."""

from dataclasses import dataclass

from microtick.compiler.frontends.common import linear
from microtick.compiler.frontends.common.arithmetic import binary
from microtick.compiler.frontends.common.assembler import Assembler, interim
from microtick.compiler.frontends.common.movement import pad, rearrange, reshape
from microtick.compiler.frontends.common.refusal import require, supported
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.elementwise import Add
from microtick.compiler.operators.view import View
from microtick.compiler.operators.window import Window
from microtick.compiler.tensor import Tensor

COMPUTED = "In float32, weights may be [computed](models.md#computed-filters)."


@dataclass(frozen=True)
class ComputedFilters:
    weights: Tensor
    """(output channels, rows, columns, input channels of a group)"""
    bias: Tensor | None
    groups: int = 1
    is_transposed: bool = False


def convolve_computed(
    graph: Assembler,
    source: Tensor,
    window: Window,
    filters: ComputedFilters,
    clamp: Clamp,
    target: Tensor,
) -> Tensor:
    """As `linear.convolve`."""
    weights, bias, groups = filters.weights, filters.bias, filters.groups
    is_float = all(each.dtype == "float32" for each in (source, weights, bias, target) if each)
    supported(is_float, "its weights or bias are computed at run time, and not in float32")
    linear.check_window(window)
    channels, depth = weights.shape[0], weights.shape[-1]
    pixels = window.output_pixels if filters.is_transposed else window.input_pixels
    is_matched = source.size == pixels * depth * groups and channels % groups == 0
    require(is_matched, "its weights do not match its input")
    require(bias is None or bias.shape == (channels,), "its bias does not match its weights")
    patches = _patches(graph, source, window, filters)
    count, length = target.size // channels, window.taps * depth
    rows = View.of((count, groups, 1, length) if groups > 1 else (count, length))
    views = rows, View.of((groups, channels // groups, length))
    is_last = bias is None
    total = linear.matmul(
        graph, [patches, weights], views, clamp if is_last else Clamp(), interim(target)
    )
    total = reshape(graph, total, target.shape, target if is_last else interim(target))
    return total if bias is None else binary(graph, Add(clamp), total, bias, target)


def _patches(graph: Assembler, source: Tensor, window: Window, filters: ComputedFilters) -> Tensor:
    """For each output pixel and group, the values that its filters are multiplied by."""
    axes, like, depth = (window.rows, window.columns), interim(source), filters.weights.shape[-1]
    channels = filters.groups * depth
    if filters.is_transposed:  # its taps run backwards over inputs that are a stride apart
        shape = window.batches, window.rows.outputs, 1, window.columns.outputs, 1, channels
        gaps = [(0, n - 1) for n in (1, 1, window.rows.stride, 1, window.columns.stride, 1)]
        source = pad(graph, reshape(graph, source, shape, like), gaps, 0, like)
        walks = [(a.outputs * a.stride, a.size, 1, -a.dilation, a.padding) for a in axes]
    else:
        walks = [(a.size, a.outputs, a.stride, a.dilation, -a.padding) for a in axes]
    sizes, outputs, steps, tap_steps, starts = zip(*walks, strict=True)
    borders = []
    for axis, (size, count, step, tap_step, start) in zip(axes, walks, strict=True):
        lowest, highest = sorted((start, start + (axis.taps - 1) * tap_step))
        borders.append((max(-lowest, 0), max(highest + (count - 1) * step + 1 - size, 0)))
    image = reshape(graph, source, (window.batches, *sizes, channels), like)
    image = pad(graph, image, [(0, 0), *borders, (0, 0)], 0, like)
    batch, row, column, _ = View.of(image.shape).strides
    pixel, tap = ((down * row, across * column) for down, across in (steps, tap_steps))
    view = View(
        (window.batches, *outputs, filters.groups, *(axis.taps for axis in axes), depth),
        (batch, *pixel, depth, *tap, 1),
        (starts[0] + borders[0][0]) * row + (starts[1] + borders[1][0]) * column,
    )
    return rearrange(graph, image, view, like)
