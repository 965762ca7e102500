"""int8 depthwise convolution of any shape, 16 or 8 values at a time.

Helium cannot add a product of two vectors to a third. So neighbouring taps' products are added up
as halfwords, as many as cannot overflow, and only then widened.

Pixels whose window lies inside the image are read in place. The others' taps are found through a
table of addresses, or gathered first if they have few channels.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, ceil_to
from microtick.compiler.graph import Node
from microtick.compiler.kernels.assembly import Cursor
from microtick.compiler.kernels.helium.gather import VECTOR_BYTES, TapTable, VectorCopier
from microtick.compiler.kernels.helium.requantize import VectorRequantizer, store
from microtick.compiler.kernels.helium.routine import VECTORS, VectorRoutine
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.kernels.patches import Patch, gather_patch, let_output_trail
from microtick.compiler.kernels.schedule import Schedule
from microtick.compiler.operators.window import Axis
from microtick.model import Array

# Widening loads and narrowing stores take only r0 to r7 as their address.
_INPUT, _FILTERS, _OUTPUT, _VALUES_LEFT = "r0", "r1", "r2", "r3"
_ZERO, _PIXELS_LEFT, _SCALAR, _HALF = "r4", "r5", "r6", "r12"
_PASSED, _TAPS = "r7", (_PIXELS_LEFT, _SCALAR)  # with a table
_LOAD_REACH = range(-127, 128)
_MOST_TAPS_IN_LR, _MOST_TAPS_IN_A_TABLE = 64, 1024  # as far as LE and LDR reach
_WIDE_VECTOR_TIME = 1.65  # of one with 8 values


def offer(node: Node) -> Iterator[Schedule]:
    conv = IntegerConv.of(node)
    if conv and conv.op.is_depthwise and conv.op.groups == conv.channels:
        yield Schedule("helium-depthwise", partial(_write, conv))


def _write(
    conv: IntegerConv, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]
) -> None:
    (source,), (target,), window, channels = inputs, outputs, conv.op.window, conv.channels
    rows, columns = window.rows, window.columns
    filters = k.constant("filters", _packed(conv))
    gathers = channels <= VECTOR_BYTES or window.taps > _MOST_TAPS_IN_A_TABLE
    patch, copier = Patch(window, channels), VectorCopier if gathers else TapTable
    copy = copier(k, patch, source, 1, conv.input_zero) if window.is_padded else None
    inner_rows, inner_columns = _inner(rows), _inner(columns)

    def compute(start: Expr, pixel: Expr, count: int, pitches: Sequence[int]) -> None:
        offsets = pitches and np.dot(pitches, np.indices((rows.taps, columns.taps)).reshape(2, -1))
        routine = _routine(k, conv, [int(each) * channels for each in offsets], count)
        k.call(routine, start, filters.address(), target.address(pixel * channels))

    with k.loops(window.output_shape[:2], "n oy") as (n, oy):
        ox = k.variable("ox", 0)
        with k.loop_while(ox.value < columns.outputs):
            pixel = k.let("pixel", window.output_pixel(n, oy, ox.value))
            has_inner = bool(inner_rows and inner_columns)
            is_inner = oy >= inner_rows.start, oy < inner_rows.stop, ox.value == inner_columns.start
            if has_inner:
                with k.when(*is_inner):
                    left = columns.position(inner_columns.start)
                    start = source.address(
                        window.input_pixel(n, rows.position(oy), left) * channels
                    )
                    pitches = rows.dilation * columns.size, columns.dilation
                    compute(start, pixel, len(inner_columns), pitches)
                    ox.value = inner_columns.stop
            if copy:
                with k.otherwise() if has_inner else k.when():
                    gather_patch(k, patch, copy, 0, (n, oy, ox.value))
                    compute(copy.patches.address(), pixel, 1, (columns.taps, 1) * gathers)
                    ox.value += 1
    k.overreads(source, -channels % 8)
    let_output_trail(k, window, source, target, 1, gathered=False)


def _inner(axis: Axis) -> range:
    return next((outputs for outputs, taps in axis.regions() if len(taps) == axis.taps), range(0))


def _is_flat(conv: IntegerConv) -> bool:
    """Whether a vector holds several pixels. Those at the borders then fill only a part of one."""
    rows, columns = conv.op.window.rows, conv.op.window.columns
    pixels, run = rows.outputs * columns.outputs, len(_inner(columns))
    saved = len(_inner(rows)) * (run - ceil_to(run * conv.channels, 16) // 16)
    suits = 8 % conv.channels == 0 and columns.stride == 1
    return suits and (pixels - saved) * _WIDE_VECTOR_TIME < pixels


def _lanes(conv: IntegerConv) -> int:
    """To spare the arena, wide vectors read no further past an unpadded input than narrow ones."""
    window, (wide, narrow) = conv.op.window, (-(-conv.channels // lanes) for lanes in (16, 8))
    may_end = narrow % 2 == 0 or window.is_padded or window.taps <= _MOST_TAPS_IN_LR
    pays = _is_flat(conv) or wide * _WIDE_VECTOR_TIME < narrow
    return 16 if pays and may_end and conv.weights.dtype == "int8" else 8


def _batches(conv: IntegerConv) -> list[range]:
    """Runs of taps whose products add up within a halfword, whatever the input."""
    reach, starts = 128 * np.abs(conv.weights.astype(np.int32)), [0]
    for tap in range(taps := reach.shape[1]):
        if reach[:, starts[-1] : tap + 1].sum(axis=1).max() >= 2**15:
            starts.append(tap)
    return list(map(range, starts, [*starts[1:], taps]))


def _packed(conv: IntegerConv) -> Array:
    """Per vector of channels: weights by tap, with the biases after the first batch, and factors.

    A vector of words has every second lane of the halfwords, and those every second of the bytes.
    """
    lanes, first = _lanes(conv), len(_batches(conv)[0])
    groups = (np.arange(ceil_to(conv.channels, lanes)) % conv.channels).reshape(-1, lanes)
    words = [groups[:, lane :: lanes // 4] for lane in ((0, 2, 1, 3) if lanes > 8 else (0, 1))]
    weights = [conv.weights[groups, tap].copy().view(np.int8) for tap in range(conv.op.window.taps)]
    biases = [conv.bias[each].astype("<i4", order="C").view(np.int8) for each in words]
    factors = map(VectorRequantizer(conv, _FILTERS, _SCALAR).factors, words)
    return np.hstack([*weights[:first], *biases, *weights[first:], *factors])


def _routine(k: KernelBuilder, conv: IntegerConv, tap_offsets: Sequence[int], pixels: int) -> str:
    """Without offsets, it is given a table of the taps' addresses."""
    code, channels, lanes, count = VectorRoutine(), conv.channels, _lanes(conv), conv.op.window.taps
    summary = f"{pixels} x {channels} channels, each from {count} taps"
    requantizer = VectorRequantizer(conv, _FILTERS, _SCALAR, _ZERO)
    taps, sums = Cursor(code, _INPUT, _LOAD_REACH), VECTORS[4 : 4 + lanes // 4]
    is_flat = _is_flat(conv) and lanes == 16
    runs, values = (1, pixels * channels) if is_flat else (pixels, channels)
    rewind, passed = -_packed(conv).size * (pixels > 1), ceil_to(channels, lanes)
    can_use_lr = count <= _MOST_TAPS_IN_LR
    in_lr = can_use_lr and (runs == 1 or values > 2 * lanes)
    masks = in_lr and lanes == 16 and -values % lanes >= 4 and values > min(lanes, channels)

    def looked_up(tap: int) -> str:
        code("ldr", pointer := _TAPS[tap % 2], f"[{_INPUT}, #{4 * tap}]")
        code("add", pointer, pointer, _PASSED)
        return f"[{pointer}]"

    if not tap_offsets:
        code.constant(_PASSED, 0)
    code.constant(_ZERO, conv.output_zero)
    code.constant(_HALF, 2**15)
    with code.vectors(runs, 1, _PIXELS_LEFT, in_lr=can_use_lr and not in_lr):
        with code.vectors(values, lanes, _VALUES_LEFT, in_lr=in_lr, masks=masks) as ragged:
            places = map(taps.at, tap_offsets) if tap_offsets else map(looked_up, range(count))
            _accumulate(code, conv, sums, places)
            for total, borrowed in zip(sums, [VECTORS[:2], VECTORS[2:4]] * 2, strict=False):
                requantizer.scale(code, [total], *borrowed)
            for even, odd in zip(sums[::2], sums[1::2], strict=True):
                requantizer.halve(code, even, odd)
            requantizer.finish(code, sums[:1], VECTORS[0], *sums[2:3])
            store(code, f"vstrb.{128 // lanes}", sums[0], f"[{_OUTPUT}]", lanes, lanes=ragged)
            taps.advance_origin(lanes * bool(tap_offsets))
            code.add(_PASSED, _PASSED, lanes * (not tap_offsets))
            code.add(_FILTERS, _FILTERS, rewind * is_flat)
        if runs > 1:
            code.add(_FILTERS, _FILTERS, rewind)
            code.add(_INPUT, _INPUT, conv.op.window.columns.stride * channels - passed)
            code.add(_OUTPUT, _OUTPUT, channels - passed)
    parameters = "const void *input", "const int8_t *filters", "int8_t *output"
    return code.define(k, "depthwise", summary, parameters)


def _accumulate(
    code: VectorRoutine, conv: IntegerConv, sums: Sequence[str], places: Iterator[str]
) -> None:
    is_wide, step = len(sums) > 2, _lanes(conv) * conv.weights.itemsize
    load, multiply = ("vldrb.8", "vmullb.s8") if is_wide else ("vldrb.s16", "vmul.i16")
    load_weights = load if conv.weights.dtype == "int8" else "vldrh.16"
    even, values, odd, weights = VECTORS[:4]
    for batch in _batches(conv):
        code(load, odd, next(places))
        code(load_weights, weights, f"[{_FILTERS}]", step)
        code(multiply, even, odd, weights)
        if is_wide:
            code("vmullt.s8", odd, odd, weights)
        for _ in batch[1:]:
            code(load, values, next(places))
            code(load_weights, weights, f"[{_FILTERS}]", step)
            code(multiply, weights, values, weights)
            code("vadd.i16", even, even, weights)
            if is_wide:  # for want of a register, the weights are loaded again
                code(load, weights, f"[{_FILTERS}, #{-step}]")
                code("vmullt.s8", values, values, weights)
                code("vadd.i16", odd, odd, values)
        for total in () if batch.start else sums:
            code("vldrw.32", total, f"[{_FILTERS}]", 16)
        for halves, low, high in zip((even, odd), sums[::2], sums[1::2], strict=False):
            code("vqdmlah.s32", high, halves, _HALF)
            code("vmovlb.s16", halves, halves)
            code("vadd.i32", low, low, halves)
        values, odd, weights = odd, weights, values
