"""Where an operator declares how some rows of its output follow from some rows of its inputs.

A tensor is seen as (outer, rows, the rest), whatever its shape. The part of a layer that makes a
few rows is a node like any other, so every kernel serves it unchanged. Chains and streams use it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from microtick.compiler.builder import Operator
from microtick.compiler.graph import Node
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.convert import Conversion
from microtick.compiler.operators.elementwise import Binary, Lookup
from microtick.compiler.operators.function import Function
from microtick.compiler.operators.l2_norm import L2Normalize
from microtick.compiler.operators.layout import Concatenate, Pad, Rearrange
from microtick.compiler.operators.log_softmax import LogSoftmax
from microtick.compiler.operators.logic import Select
from microtick.compiler.operators.pool import Pool2D
from microtick.compiler.operators.precise import LayerNorm, PreciseSoftmax
from microtick.compiler.operators.reduce import Reduction
from microtick.compiler.operators.softmax import Softmax
from microtick.compiler.operators.softmax16 import Softmax16
from microtick.compiler.operators.spectrum import Fourier, Spectrum
from microtick.compiler.operators.view import View
from microtick.compiler.operators.window import Axis, Window
from microtick.compiler.tensor import Tensor

ELEMENTWISE = (Binary, Conversion, Function, Lookup, Select)
# How many of the last axes each works along.
_OWN_AXES = {Fourier: 2, L2Normalize: 1, LogSoftmax: 1, Softmax: 1, Softmax16: 1}
_OWN_AXES |= {LayerNorm: 1, PreciseSoftmax: 1}


@dataclass(frozen=True)
class Sweep:
    axis: Axis
    outers: tuple[int, ...]
    """For each input, and then the output. An input that lacks the rows has 0."""
    narrowed: Callable[[Axis], Node]
    """The layer on tensors that have only so many rows."""

    def reads(self, rows: range) -> range:
        axis = self.axis
        last = axis.position(rows[-1], axis.taps - 1)
        return range(max(axis.position(rows.start), 0), min(last + 1, axis.size))

    def part(self, rows: range) -> Axis:
        """Of the layer that makes those rows from the ones that it `reads`."""
        read = self.reads(rows)
        padding = read.start - self.axis.position(rows.start)
        return replace(self.axis, size=len(read), outputs=len(rows), padding=padding)


def sweep_of(node: Node, operand: Tensor, outer: int) -> Sweep | None:
    """Along the axis of `operand` that has several rows, and `outer` indices before it."""
    op, axis = node.op, axis_after(operand.shape, outer)
    if len(node.outputs) > 1:
        return None
    if isinstance(op, Conv2D | Pool2D):
        return _of_window(node, op, outer)
    if isinstance(op, Rearrange):
        return _of_view(node, op.views[0], outer)
    if isinstance(op, Spectrum):
        return _of_spectrum(node, op, outer)
    if axis is None:
        return None
    if isinstance(op, Reduction):
        return None if axis in op.axes else _of_reduction(node, op, axis)
    rank = len(operand.shape) - axis
    if isinstance(op, ELEMENTWISE) or rank > _OWN_AXES.get(type(op), rank):
        return _of_alike(node, rank, operand.shape[axis])
    is_of_one_rank = len({len(tensor.shape) for tensor in node.inputs + node.outputs}) == 1
    if isinstance(op, Concatenate | Pad) and is_of_one_rank:
        return _of_alike(node, rank, node.outputs[0].shape[axis])
    return None


def axis_after(shape: Sequence[int], outer: int) -> int | None:
    fitting = (n for n, extent in enumerate(shape) if extent > 1 and math.prod(shape[:n]) == outer)
    return next(fitting, None)


def resized(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    return replace(tensor, shape=tuple(shape), data=None, source=None)


def with_extent(shape: Sequence[int], axis: int, extent: int) -> tuple[int, ...]:
    changed = list(shape)
    changed[axis] = extent
    return tuple(changed)


def _reshaped(node: Node, op: Operator, shapes: Sequence[Sequence[int] | None]) -> Node:
    """Every operand is a tensor of its own, and one without a new shape keeps its value."""
    operands = zip(node.inputs + node.outputs, shapes, strict=True)
    *inputs, output = (resized(t, shape) if shape else replace(t) for t, shape in operands)
    return replace(node, op=op, inputs=tuple(inputs), outputs=(output,), source_macs=None)


def _of_window(node: Node, op: Conv2D | Pool2D, outer: int) -> Sweep | None:
    window, pixels = op.window, op.window.input_pixels
    depth, channels = node.inputs[0].size // pixels, node.outputs[0].size // window.output_pixels
    axes = [Axis.unit(window.batches), window.rows, window.columns]
    index = axis_after([axis.size for axis in axes], outer)
    if index is None and window.is_pointwise and pixels % outer == 0 and pixels > outer:
        axes, index = [Axis.unit(1), Axis.unit(outer), Axis.unit(pixels // outer)], 2
    if index is None:
        return None

    def narrowed(axis: Axis) -> Node:
        batches, rows, columns = (axis if n == index else each for n, each in enumerate(axes))
        part = Window(batches.size, rows, columns)
        shapes = (batches.size, rows.size, columns.size, depth), (*part.output_shape, channels)
        return _reshaped(node, replace(op, window=part), shapes)

    return Sweep(axes[index], (outer, math.prod(each.outputs for each in axes[:index])), narrowed)


def _of_spectrum(node: Node, op: Spectrum, outer: int) -> Sweep | None:
    """Along its frames, or else along batches that were cut into frames before."""
    count, rest = divmod(node.inputs[0].size // op.frames.size, outer)
    if rest:
        return None

    def narrowed(axis: Axis) -> Node:
        batches, frames = (axis.size, op.frames) if count > 1 else (1, axis)
        shapes = (outer * batches, frames.size), (outer * batches, frames.outputs, op.frame_size)
        return _reshaped(node, replace(op, frames=frames), shapes)

    return Sweep(Axis.unit(count) if count > 1 else op.frames, (outer, outer), narrowed)


def _of_view(node: Node, view: View, outer: int) -> Sweep | None:
    """The input's rows are single values, along which the view's longest stride slides."""
    length = node.inputs[0].size // outer
    pairs = enumerate(zip(view.shape, view.strides, strict=True))
    along = {n: stride for n, (extent, stride) in pairs if extent > 1 and stride % length}
    if not along or min(along.values()) < 0:
        return None
    index, start = max(along, key=along.__getitem__), view.offset % length
    taps = 1 + sum((view.shape[n] - 1) * stride for n, stride in along.items() if n != index)
    whole = Axis(length, view.shape[index], taps, along[index], padding=-start)
    if whole.is_padded:  # it runs on into the next outer index
        return None

    def narrowed(axis: Axis) -> Node:
        strides = (along.get(n, step // length * axis.size) for n, step in enumerate(view.strides))
        shape = with_extent(view.shape, index, axis.outputs)
        part = View(shape, tuple(strides), view.offset // length * axis.size)
        return _reshaped(node, Rearrange((part,)), [(outer, axis.size), shape])

    return Sweep(whole, (outer, math.prod(view.shape[:index])), narrowed)


def _of_reduction(node: Node, op: Reduction, index: int) -> Sweep:
    shape = node.inputs[0].shape

    def kept(extents: Sequence[int]) -> list[int]:
        return [extent for n, extent in enumerate(extents) if n not in op.axes]

    def narrowed(axis: Axis) -> Node:
        part = with_extent(shape, index, axis.size)
        return _reshaped(node, op, [part, kept(part)])

    outers = math.prod(shape[:index]), math.prod(kept(shape[:index]))
    return Sweep(Axis.unit(shape[index]), outers, narrowed)


def _of_alike(node: Node, rank: int, height: int) -> Sweep | None:
    """Each row comes from one row of the inputs. Their axis is the last but `rank` - 1."""
    op, shapes = node.op, [tensor.shape for tensor in node.inputs + node.outputs]
    whole = Axis.unit(height)
    if isinstance(op, Pad):
        whole = Axis(shapes[0][-rank], height, padding=op.before[-rank])
    heights = [*[whole.size] * len(node.inputs), height]
    outers = tuple(
        math.prod(shape[:-rank]) if len(shape) >= rank and shape[-rank] == rows else 0
        for shape, rows in zip(shapes, heights, strict=True)
    )
    if not (outers[-1] if isinstance(op, Binary | Select) else all(outers)):  # those broadcast
        return None

    def narrowed(axis: Axis) -> Node:
        own = op
        if isinstance(op, Pad):
            own = replace(op, before=with_extent(op.before, -rank, axis.padding))
        elif isinstance(op, Concatenate) and outers[0] == outers[-1]:
            own = replace(op, rows=op.rows // height * axis.size)
        parts = zip(shapes, outers, [*[axis.size] * len(node.inputs), axis.outputs], strict=True)
        return _reshaped(node, own, [with_extent(s, -rank, n) if o else None for s, o, n in parts])

    return Sweep(whole, outers, narrowed)
