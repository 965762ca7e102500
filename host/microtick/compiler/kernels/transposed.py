"""A transposed convolution as a few ordinary ones, with no product wasted on inserted zeros.

Outputs that lie a stride apart, a *phase*, meet the same taps, and those slide over the input as
an ordinary filter does. Neighbouring phases that read the same pixels become one convolution
with more channels. So a 2x2 filter with a stride of 2 is a single pointwise layer.

With few channels, all phases of an axis are better *merged*, so that they share a patch and fill
the kernel's blocks. That may take weights of zero, and outputs beyond the borders.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product

import numpy as np

from microtick.compiler.builder import Buffer, KernelBuilder
from microtick.compiler.cost import phase_costs, reads_in_tiles
from microtick.compiler.graph import Node
from microtick.compiler.kernels import products
from microtick.compiler.kernels.matrix import MatrixKernel
from microtick.compiler.kernels.patches import each_region, unravelled
from microtick.compiler.kernels.portable.arithmetic import Arithmetic
from microtick.compiler.kernels.products import matrix_kernels, twin_of
from microtick.compiler.kernels.schedule import Schedule
from microtick.compiler.operators.conv import Conv2D, TransposedConv2D
from microtick.compiler.operators.view import View, copy_view
from microtick.compiler.operators.window import Axis, Window
from microtick.model import Array, Target

# Each is a kernel's worth of code. Only dilated filters come to more.
_MOST_CONVOLUTIONS = 16
_MOST_SHARES = 0.88, 1  # of the time and the flash, for merging
_LOOP_SHARE = 5 / 8  # where borders or single loads take more of an instruction cache


@dataclass(frozen=True, eq=False)
class _Phases:
    """Neighbouring phases of one axis."""

    places: Axis
    """Over the layer's output, with a tap for each phase."""
    axis: Axis
    taps: Array
    """(phase, tap of `axis`): the layer's tap. One past its last stands for a weight of zero."""


_Part = tuple[_Phases, _Phases]
_Parts = dict[_Part, Conv2D]


def offer(core: Target, node: Node, lavish: bool = False) -> Iterator[Schedule]:
    op = node.op
    if not isinstance(op, TransposedConv2D):
        return
    ways = product(_ways(op.window.rows), _ways(op.window.columns))
    plain, *merged = ({part: _conv(op, *part) for part in product(*way)} for way in ways)
    if len(plain) > _MOST_CONVOLUTIONS:
        return

    def costs(parts: _Parts) -> Array:
        each = [phase_costs(core.isa, conv, node.inputs[0].dtype) for conv in parts.values()]
        return np.asarray(np.sum(each, axis=0))

    merged = merged if op.rescale and core.has_dsp else []
    gaining = (parts for parts in merged if all(costs(parts) <= costs(plain) * _MOST_SHARES))
    if best := min(gaining, key=lambda parts: costs(parts)[0], default=None):
        if lavish:  # its few channels would not repay a lavish kernel
            return
        yield from _offer(core, node, op, best, lavish, "-merged")
    yield from _offer(core, node, op, plain, lavish)


def _offer(
    core: Target, node: Node, op: TransposedConv2D, parts: _Parts, lavish: bool, suffix: str = ""
) -> Iterator[Schedule]:
    (rows, columns), conv = max(parts.items(), key=lambda item: item[1].macs)
    is_output = rows.places.is_unit and not columns.places.is_padded and op.groups == 1
    # Beside Helium's products the copy is free, so there only a twin gains.
    pays = core.has_dsp and op.rescale and (core.isa == "dsp" or twin_of(conv))
    if len(parts) == 1 and is_output and pays:
        found = products.offer(core, replace(node, op=conv), lavish)
        yield from (replace(each, name=each.name + suffix) for each in found)
        return
    inner = {each: Arithmetic.of(replace(node, op=each)) for each in parts.values()}
    usual = {each: matrix_kernels(core, inner[each]) for each in inner}
    own = {each: matrix_kernels(core, inner[each], lavish) for each in inner} if lavish else usual
    for lead in own[conv] if all(usual.values()) else ():
        chosen = [next((k for k in own[c] if k.name == lead.name), usual[c][0]) for c in inner]
        for kernel in chosen if suffix or (lavish and not conv.window.is_pointwise) else ():
            kernel.loop_share = _LOOP_SHARE
        write = partial(_write, op, list(zip(parts, chosen, strict=True)))
        cycles, reads = sum(k.cycles or 0 for k in chosen), reads_in_tiles(conv, lead.pixels)
        yield Schedule(lead.name + suffix, write, cycles, reads)


def _ways(axis: Axis) -> list[list[_Phases]]:
    """As they come, and merged. Weights of zero go first where that saves a step of the window."""
    phases, stride = _phases(axis), axis.stride
    if len(phases) == 1 or axis.dilation > 1:
        return [phases]
    taps, zeros = -(-axis.taps // stride), -axis.padding % stride
    zeros *= axis.taps + zeros <= taps * stride
    skipped, before = divmod(axis.padding + zeros, stride)
    places = Axis(axis.size, -(-(axis.size + before) // stride), stride, stride, 1, before)
    met = np.arange(taps * stride).reshape(taps, stride)[::-1].T - zeros
    reads = Axis(axis.outputs, places.outputs, taps, 1, 1, taps - 1 - skipped)
    return [phases, [_Phases(places, reads, np.where(met < 0, axis.taps, met.clip(0, axis.taps)))]]


def _phases(axis: Axis) -> list[_Phases]:
    """Input i adds to output i * stride + tap * dilation - padding."""

    def phase(first: int) -> tuple[Axis, list[int]]:
        reaches = (first + axis.padding - tap * axis.dilation for tap in range(axis.taps))
        met = [(r // axis.stride, tap) for tap, r in enumerate(reaches) if r % axis.stride == 0]
        shifts, taps = zip(*sorted(met) or [(0, axis.taps)], strict=True)
        outputs = len(range(first, axis.size, axis.stride))
        dilation = shifts[1] - shifts[0] if len(taps) > 1 else 1
        return Axis(axis.outputs, outputs, len(taps), 1, dilation, -shifts[0]), list(taps)

    phases = [phase(first) for first in range(min(axis.stride, axis.size))]
    found = []
    for reads, run in groupby(range(len(phases)), lambda n: phases[n][0]):
        firsts = list(run)
        places = Axis(axis.size, reads.outputs, len(firsts), axis.stride, 1, -firsts[0])
        found.append(_Phases(places, reads, np.array([phases[n][1] for n in firsts])))
    return found


def _conv(op: TransposedConv2D, rows: _Phases, columns: _Phases) -> Conv2D:
    """Its channels are (group, row's phase, column's phase, channel of the group)."""
    shape = op.groups, len(rows.taps), len(columns.taps), op.group_channels
    group, y, x, channel = np.indices(shape).reshape(4, -1)
    channels = group * op.group_channels + channel
    padded = np.pad(op.weights, ((0, 0), (0, 1), (0, 1), (0, 0)))
    weights = padded[channels[:, None, None], rows.taps[y, :, None], columns.taps[x, None, :]]
    window = Window(op.window.batches, rows.axis, columns.axis)
    rescale = op.rescale and op.rescale.select(channels)
    return Conv2D(window, weights, op.bias[channels], op.clamp, rescale, op.groups)


def _write(
    op: TransposedConv2D,
    parts: Sequence[tuple[_Part, MatrixKernel]],
    k: KernelBuilder,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> None:
    (source,), (target,), window, channels = inputs, outputs, op.window, op.output_channels
    strides = op.group_channels, window.columns.size * channels, channels, 1
    for part, kernel in parts:
        rows, columns = (phases.places for phases in part)
        shape = op.groups, rows.taps, columns.taps, op.group_channels
        with kernel.each_pixel(k, source) as (pixel, results):
            batch, y, x = unravelled(k, pixel, kernel.op.window.output_shape)
            corner = window.input_pixel(batch, rows.position(y), columns.position(x)) * channels
            into = View(shape, strides, k.let("corner", corner))
            made = View(shape, View.of(shape).strides, results.start)
            for down in each_region(k, rows, y):
                for across in each_region(k, columns, x):
                    inside = [view.sliced(1, down).sliced(2, across) for view in (into, made)]
                    copy_view(k, target, inside[0], results.buffer, inside[1])
