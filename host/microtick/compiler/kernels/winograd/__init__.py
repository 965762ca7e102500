"""int8 convolution by Winograd's minimal filtering: 4x4 outputs take 36 products, not 144.

Smaller tiles, and fewer at once, take less flash and scratch. Those of one row suit any band.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, KernelBuilder, cast, ceil_to
from microtick.compiler.cost import winograd_cycles
from microtick.compiler.fixed_point import INT32_MAX
from microtick.compiler.graph import Node
from microtick.compiler.kernels.dsp.requantize import Requantizer
from microtick.compiler.kernels.helium.gather import addresses
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.patches import unravelled
from microtick.compiler.kernels.schedule import Schedule
from microtick.compiler.kernels.winograd.helium import HeliumRoutine
from microtick.compiler.kernels.winograd.routine import WinogradRoutine
from microtick.compiler.kernels.winograd.tiles import Tiling
from microtick.model import Array, Target

_New = Callable[[], WinogradRoutine]
_ROUTINES = {"dsp": WinogradRoutine, "helium": HeliumRoutine}


def offer(core: Target, node: Node) -> list[Schedule]:
    kind = _ROUTINES.get(core.isa)
    if not kind or not (conv := IntegerConv.of(node)) or conv.op.groups > 1:
        return []
    steps = ceil_to(conv.op.input_channels, len(kind.channel_order)) // (2 * kind.lanes)
    found, plain = list[Schedule](), None
    for *points, tiles in kind.forms:
        t = Tiling(conv.op.window, points, tiles, steps)
        if _fits(conv, t) and (plain := plain or Requantizer.cheapest(conv)):
            size, axes = (t.rows.outputs, t.columns.outputs), 2 - points.count(1)
            counts = ceil_to(conv.channels, t.block), axes, t.positions, t.steps, math.prod(size)
            cycles = t.groups * tiles * winograd_cycles(core, *counts)
            name = "{}-winograd-{}x{}{}".format(kind.prefix, *size, "-lean" * (tiles == 2))
            write = partial(_write, partial(kind, plain, t))
            found.append(Schedule(name.removesuffix("-2x2"), write, cycles, t.groups))
    return sorted(found, key=lambda each: each.cycles or 0)


def _fits(conv: IntegerConv, tiling: Tiling) -> bool:
    """Whether the shapes suit, the weights fit 16 bits, and the results 32 for every input."""
    if conv.channels < tiling.block or not all(each.is_possible for each in tiling.axes):
        return False
    sizes = np.abs(conv.weights.astype(np.int64))
    gain = math.prod(np.abs(each.of_filter).sum(axis=1).max() for each in tiling.axes)
    fits = gain * sizes.max() < 2**15 or np.abs(_transformed(conv, tiling)).max() < 2**15
    return bool(fits and 128 * sizes.sum(axis=1).max() << tiling.shift <= INT32_MAX)


def _transformed(conv: IntegerConv, tiling: Tiling) -> Array:
    """(filters, first axis, other axis, input channels)"""
    filters = conv.weights.reshape(conv.op.weights.shape).astype(np.int64)
    order = "kjic" if tiling.rows.points == 1 else "kijc"
    operands = tiling.rows.of_filter, filters, tiling.columns.of_filter
    return np.asarray(np.einsum(f"iy,kyxc,jx->{order}", *operands, optimize=True))


def _packed(routine: WinogradRoutine) -> Array:
    """Per block: its weights by position, step and channel, and each channel's constants."""
    conv, order = routine.conv, routine.channel_order
    spare = -conv.op.input_channels % len(order)
    padded = np.pad(_transformed(conv, routine.tiling), [(0, 0)] * 3 + [(0, spare)])
    pairs = padded.reshape(-1, len(order))[:, order].reshape(conv.channels, -1, routine.lanes, 2)
    words = pairs[..., 0] & 0xFFFF | pairs[..., 1] << 16
    blocks = conv.blocks(routine.tiling.block, moves_back=True)
    parts = words[blocks].swapaxes(1, 2), routine.constants()[blocks]
    return np.hstack([part.reshape(len(blocks), -1) for part in parts]).astype(np.uint32)


def _write(
    new: _New, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]
) -> None:
    """The routine is given each pixel's address, or the padding's, and each output row's offset."""
    (source,), (target,), routine = inputs, outputs, new()
    conv, tiling, lanes = routine.conv, routine.tiling, routine.lanes
    window, depth = conv.op.window, conv.op.input_channels
    rows, columns, (first, other) = tiling.rows, tiling.columns, tiling.axes
    count, width = math.prod(tiling.shape), 2 * lanes * tiling.pixel_steps
    filters = k.constant("filters", _packed(routine))
    tiles = k.scratch("tiles", (tiling.tiles * tiling.pixels * width // 2,), "int32")
    work = k.scratch("work", (tiling.work_words + tiling.tiles * rows.outputs,), "uint32")
    image, zeros = addresses(k, source, conv.input_zero, width)
    with k.loop("group", tiling.groups) as group:
        with k.loop("slot", tiling.tiles) as slot:
            # The last group is filled up with its last tile.
            tile = k.let("tile", tirx.min(group * tiling.tiles + slot, count - 1))
            n, *place = unravelled(k, tile, tiling.shape) if count > 1 else (0, 0, 0)
            y, x = (
                k.let(name, tirx.min(index * each.outputs, int(each.starts[-1])))
                for name, index, each in zip(("oy", "ox"), place, (rows, columns), strict=True)
            )
            for row in range(rows.outputs):
                index = row * lanes + slot if lanes > 1 else slot * rows.outputs + row
                work[tiling.work_words + index] = window.output_pixel(n, y + row, x) * conv.channels
            with k.loop("line", other.inputs) as line:
                for tap in range(first.inputs):
                    ky, kx = (tap, line) if first is rows else (line, tap)
                    iy, ix = rows.axis.position(y, ky), columns.axis.position(x, kx)
                    pixel = image + cast(window.input_pixel(n, iy, ix) * depth, "uint32")
                    if inside := rows.axis.bounds(iy) + columns.axis.bounds(ix):
                        pixel = tirx.Select(tirx.all(*inside), pixel, zeros)
                    work[slot * tiling.pixels + line * first.inputs + tap] = pixel
        k.call(routine.define(k), *(buffer.address() for buffer in (tiles, filters, work, target)))
    k.overreads(source, width - depth)
    k.may_overwrite(source, _lead(conv, tiling))


def _lead(conv: IntegerConv, tiling: Tiling) -> int:
    """No group of tiles may write over what a later one has yet to read."""
    window, rows, columns, tiles = conv.op.window, tiling.rows, tiling.columns, tiling.tiles
    n, y, x = np.indices(tiling.shape).reshape(3, -1)
    y, x = rows.starts[y], columns.starts[x]
    corner = np.maximum(rows.axis.position(y), 0), np.maximum(columns.axis.position(x), 0)
    starts = window.input_pixel(n, *corner) * conv.op.input_channels
    ends = window.output_pixel(n, y + rows.outputs - 1, x + columns.outputs) * conv.channels
    written = np.maximum.accumulate(ends)[tiles - 1 : -1 : tiles]
    needed = np.minimum.accumulate(starts[::-1])[::-1][tiles::tiles]
    return int(np.max(written - needed, initial=0))
