"""int8 convolution by Winograd's minimal filtering: 4x4 outputs take 36 products, not 144.

Smaller tiles, and fewer at once, take less flash and scratch. Those of one row suit any band.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
from tvm import tirx

from microtick.compiler.builder import Buffer, KernelBuilder
from microtick.compiler.fixed_point import INT32_MAX
from microtick.compiler.graph import Node
from microtick.compiler.kernels.dsp.requantize import Requantizer
from microtick.compiler.kernels.dsp.winograd_products import WinogradProducts
from microtick.compiler.kernels.dsp.winograd_tiles import SUMS, Tiling, Transform
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.patches import unravelled
from microtick.compiler.kernels.schedule import Schedule
from microtick.model import Array

# Along the rows and the columns.
_POINTS = (6, 6), (4, 6), (1, 6), (4, 4), (1, 4)


def offer(node: Node) -> Iterator[Schedule]:
    conv = IntegerConv.of(node)
    if not conv or conv.op.groups > 1:
        return
    found = [(tiling.cycles(conv.channels), tiling) for tiling in _tilings(conv)]
    if found and (requantizer := Requantizer.cheapest(conv)):
        for cycles, tiling in sorted(found, key=lambda each: each[0]):
            yield Schedule(
                _name(tiling), partial(_write, requantizer, tiling), cycles, tiling.groups
            )


def _tilings(conv: IntegerConv) -> Iterator[Tiling]:
    """Those that are exact for every input."""
    window = conv.op.window
    largest = 128 * int(np.abs(conv.weights.astype(np.int64)).sum(axis=1).max())
    for points, tiles in product(_POINTS, (4, 2)):
        rows, columns = map(Transform, (window.rows, window.columns), points)
        tiling = Tiling(rows, columns, window.batches, conv.op.input_channels, tiles)
        suits = rows.is_possible and columns.is_possible and conv.channels >= tiling.block
        if suits and largest << tiling.shift <= INT32_MAX and _weights_fit(conv, tiling):
            yield tiling


def _name(tiling: Tiling) -> str:
    size = f"-{tiling.rows.outputs}x{tiling.columns.outputs}{'-lean' * (tiling.tiles == 2)}"
    return "smlad-winograd" + size * (size != "-2x2")


def _weights_fit(conv: IntegerConv, tiling: Tiling) -> bool:
    gains = (np.abs(each.of_filter).sum(axis=1).max() for each in (tiling.rows, tiling.columns))
    bound = np.prod([*gains]) * np.abs(conv.weights.astype(np.int64)).max()
    return bool(bound < 2**15 or np.abs(_transformed(conv, tiling)).max() < 2**15)


def _transformed(conv: IntegerConv, tiling: Tiling) -> Array:
    """(filters, positions and the taps that they add up, input channels)"""
    filters = conv.weights.reshape(conv.op.weights.shape).astype(np.int64)
    order = "kjic" if tiling.rows.points == 1 else "kijc"
    operands = tiling.rows.of_filter, filters, tiling.columns.of_filter
    return np.asarray(np.einsum(f"iy,kyxc,jx->{order}", *operands, optimize=True))


def _packed(requantizer: Requantizer, tiling: Tiling) -> Array:
    """Per block: its weights by position, step and channel, and each channel's constants."""
    conv = requantizer.conv
    padded = np.pad(_transformed(conv, tiling), [(0, 0)] * 3 + [(0, -tiling.depth % 4)])
    # SXTB16 pairs bytes 0 and 2, then 1 and 3.
    pairs = padded.reshape(conv.channels, -1, 2, 2).swapaxes(2, 3).reshape(conv.channels, -1, 2)
    words = pairs[..., 0] & 0xFFFF | pairs[..., 1] << 16
    constants = np.array([requantizer.constants(channel) for channel in range(conv.channels)])
    blocks = conv.blocks(tiling.block, moves_back=True)
    parts = words[blocks].swapaxes(1, 2), constants[blocks]
    return np.hstack([part.reshape(len(blocks), -1) for part in parts]).astype(np.uint32)


def _write(
    requantizer: Requantizer,
    tiling: Tiling,
    k: KernelBuilder,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> None:
    (source,), (target,), conv = inputs, outputs, requantizer.conv
    window, rows, columns, depth = conv.op.window, tiling.rows, tiling.columns, tiling.depth
    count, pixel = int(np.prod(tiling.shape)), tiling.pixel_steps * tiling.tiles
    k.require(c_helpers("dsp/intrinsics.h"))
    k.require(c_helpers("dsp/winograd.h"))
    routine = WinogradProducts(requantizer, tiling).define(k)
    filters = k.constant("filters", _packed(requantizer, tiling))
    padding = k.constant("padding", np.full(columns.inputs * depth + 3, conv.input_zero, np.int8))
    tiles = k.scratch("tiles", (rows.inputs, columns.inputs, pixel), "int32")
    sums = SUMS * tiling.positions
    work = k.scratch("work", (sums + tiling.tiles * rows.outputs,), "int32")
    # Rows that are not transformed lie side by side, as one sum's steps.
    pitches = (pixel, rows.inputs * pixel) if rows.points == 1 else (columns.inputs * pixel, pixel)
    read = columns.axis.position(columns.starts[:, None], np.arange(columns.inputs))
    edges = ((read < 0) | (read >= columns.axis.size)).any(axis=0) @ 2 ** np.arange(columns.inputs)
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
                first = window.output_pixel(n, y + row, x) * conv.channels
                work[sums + slot * rows.outputs + row] = first
            with k.loop("row", rows.inputs) as row:
                iy, ix = k.let("iy", rows.axis.position(y, row)), columns.axis.position(x)
                image = source.address(window.input_pixel(n, 0, 0) * depth)
                addresses = image, padding.address(), tiles.address(row * pitches[0] + slot)
                numbers = iy, ix, rows.axis.size, columns.axis.size, depth, int(edges)
                k.call(
                    "mt_winograd_row",
                    *addresses,
                    *numbers,
                    columns.points,
                    tiling.tiles,
                    pitches[1],
                )
        if rows.points > 1:
            k.call("mt_winograd_columns", tiles.address(), rows.points, pitches[0])
        k.call(routine, *(buffer.address() for buffer in (tiles, filters, work, target)))
    k.overreads(source, -depth % 4)
    k.may_overwrite(source, _lead(conv, tiling))


def _lead(conv: IntegerConv, tiling: Tiling) -> int:
    """No group of tiles may write over what a later one has yet to read."""
    window, rows, columns, tiles = conv.op.window, tiling.rows, tiling.columns, tiling.tiles
    n, y, x = np.indices(tiling.shape).reshape(3, -1)
    y, x = rows.starts[y], columns.starts[x]
    corner = np.maximum(rows.axis.position(y), 0), np.maximum(columns.axis.position(x), 0)
    starts = window.input_pixel(n, *corner) * tiling.depth
    ends = window.output_pixel(n, y + rows.outputs - 1, x + columns.outputs) * conv.channels
    written = np.maximum.accumulate(ends)[tiles - 1 : -1 : tiles]
    needed = np.minimum.accumulate(starts[::-1])[::-1][tiles::tiles]
    return int(np.max(written - needed, initial=0))
