"""Cuts a layer into bands: small layers of the same kind, each of which makes a few rows.

A band is a node like any other, so every kernel serves it unchanged. Its operands are aligned as
those rows are in the whole tensor. An operator that `cut` does not name stays out of chains.
"""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from microtick.compiler.builder import Buffer, KernelBuilder, Operator
from microtick.compiler.chains.feed import Feed
from microtick.compiler.chains.sweeps import resized, sweep_of
from microtick.compiler.chains.totals import Totals, totals_of
from microtick.compiler.cost import TILE_PIXELS
from microtick.compiler.graph import Node
from microtick.compiler.kernels.schedule import Writer
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.convert import Cast, Dequantize, Quantize, Requantize
from microtick.compiler.operators.elementwise import Binary, Lookup
from microtick.compiler.operators.function import Function
from microtick.compiler.operators.layout import Concatenate, Pad
from microtick.compiler.operators.pool import Pool2D
from microtick.compiler.tensor import Tensor
from microtick.model import Target

# Each band is an entry of a table in flash.
_MOST_BANDS = 256

_ELEMENTWISE = (Binary, Cast, Dequantize, Function, Lookup, Quantize, Requantize)


@dataclass(frozen=True)
class Span:
    """Bytes of a tensor."""

    tensor: Tensor
    start: int
    stop: int

    @classmethod
    def of(cls, tensor: Tensor, rows: range = range(1), height: int = 1) -> "Span":
        """Those rows of a tensor that has `height` of them; by default all of it."""
        row_bytes = tensor.nbytes // height
        return cls(tensor, rows.start * row_bytes, rows.stop * row_bytes)


@dataclass(frozen=True)
class Band:
    node: Node
    """Shared by the bands that differ only in where their operands are."""
    spans: tuple[Span, ...]
    """For each of the node's inputs, and then its output."""


def cut(node: Node, rows: int, core: Target, owners: Mapping[Tensor, Tensor]) -> tuple[Band, ...]:
    """The bands in order, or none if the layer cannot run so. `owners` resolves reshaped views."""
    if len(node.outputs) > 1 or not node.inputs:
        return ()
    bands: Iterable[Band] = ()
    if isinstance(node.op, Feed):
        (count,), (fed,), step = node.inputs, node.outputs, node.op.piece_bytes
        pieces = pairwise([*range(0, fed.nbytes, step), fed.nbytes])
        bands = (Band(node, (Span.of(count), Span(fed, *ends))) for ends in pieces)
    elif totals := totals_of(node, core):
        bands = _cut_totals(node, totals, rows, owners.get(node.inputs[0], node.inputs[0]))
    elif isinstance(node.op, (Conv2D, Pool2D, *_ELEMENTWISE, Concatenate, Pad)):
        bands = _cut_sweep(node, rows)

    def stored(span: Span) -> Span:
        return replace(span, tensor=owners[span.tensor]) if span.tensor in owners else span

    found = tuple(Band(band.node, tuple(map(stored, band.spans))) for band in bands)
    return found if len(found) > 1 else ()


def _ranges(height: int, width: int, rows: int) -> list[range]:
    """The rows of each band, which has a tile or more. A smaller rest joins the band before it."""
    least = max(TILE_PIXELS // width, 1)
    step = least * max(rows, -(-height // (least * _MOST_BANDS)))
    starts = range(0, height - least + 1, step)
    return [range(*ends) for ends in pairwise([*starts, height])]


def _first_axis(shape: Sequence[int]) -> tuple[int, int, int]:
    """The outermost axis that has several rows, their number, and the pixels of each."""
    axis = next((axis for axis, extent in enumerate(shape) if extent > 1), len(shape))
    return axis, math.prod(shape[axis : axis + 1]), math.prod(shape[axis + 1 : -1])


def _band_node(node: Node, op: Operator, inputs: Iterable[Tensor], output: Tensor) -> Node:
    return Node(node.name, node.label, op, tuple(inputs), (output,))


def _cut_sweep(node: Node, rows: int) -> list[Band]:
    """An image of a single row, as a one-dimensional layer has, is cut along that row."""
    op, (target,) = node.op, node.outputs
    sweep = sweep_of(node, target, 1)
    if not sweep or max(sweep.outers) > 1:
        return []
    whole, (_, _, width) = sweep.axis, _first_axis(target.shape)
    if isinstance(op, Conv2D | Pool2D):
        width = op.window.output_pixels // whole.outputs
        if op.window.batches > 1:
            return []
    elif not whole.is_unit:
        return []
    bands, node_for = [], functools.cache(sweep.narrowed)
    for outputs in _ranges(whole.outputs, width, rows):
        if not (read := sweep.reads(outputs)):
            return []
        inputs = zip(node.inputs, sweep.outers, strict=False)
        spans = (Span.of(t, read, whole.size) if has_rows else Span.of(t) for t, has_rows in inputs)
        written = Span.of(target, outputs, whole.outputs)
        bands.append(Band(node_for(sweep.part(outputs)), (*spans, written)))
    return bands


def _cut_totals(node: Node, totals: Totals, rows: int, stored: Tensor) -> Iterator[Band]:
    """Every band adds to the same totals, and one more turns those into the output."""
    (source,), (target,) = node.inputs, node.outputs
    _, height, width = _first_axis(stored.shape)
    if source.size // height % totals.depth:
        height, width = source.size // totals.depth, 1
    row_size = source.size // height
    ranges = _ranges(height, width, rows)
    if len(ranges) < 2:
        return
    running = Tensor(f"totals of {target.name}", (target.size,), totals.dtype)
    weights = totals.weights([each.start * row_size for each in ranges[1:]])

    @functools.cache
    def node_for(count: int, is_first: bool) -> Node:
        inputs = [resized(source, (count * row_size // totals.depth, totals.depth))]
        inputs += [resized(t, (t.size // height * count,)) for t in weights]
        return _band_node(node, _Loops(functools.partial(totals.add, is_first)), inputs, running)

    for each in ranges:
        read = (Span.of(tensor, each, height) for tensor in (source, *weights))
        yield Band(node_for(len(each), not each.start), (*read, Span.of(running)))
    last = _band_node(node, _Loops(totals.finish), [running], target)
    yield Band(last, (Span.of(running), Span.of(target)))


@dataclass(frozen=True)
class _Loops(Operator):
    write: Writer

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        self.write(k, inputs, outputs)
