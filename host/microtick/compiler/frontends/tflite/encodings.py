"""Constants that a TFLite file stores sparse or compressed. All are restored when compiling."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from microtick.compiler.frontends.common.refusal import intact, supported
from microtick.compiler.operators.view import View
from microtick.model import Array

_VECTORS = {1: tflite.Int32Vector, 2: tflite.Uint16Vector, 3: tflite.Uint8Vector}
_TABLE, _HUFFMAN, _PRUNED = range(3)
_HEADER_BYTES = 16


def densified(values: Array, shape: Sequence[int], sparsity: Any) -> Array:
    """Each level of the file's tree runs along an axis, or along one of a block's axes."""
    order = np.ravel(sparsity.TraversalOrderAsNumpy()).tolist()
    blocked = sparsity.BlockMapAsNumpy().tolist() if sparsity.BlockMapLength() else []
    intact(sorted(order) == [*range(len(shape) + len(blocked))], "its sparse axes are malformed")
    intact(sparsity.DimMetadataLength() == len(order), "its sparse axes are malformed")
    levels = {axis: sparsity.DimMetadata(level) for level, axis in enumerate(order)}
    extents, strides = [*shape], [*View.of(shape).strides]
    for axis in blocked:
        size = levels[len(extents)].DenseSize()
        intact(size > 0 and extents[axis] % size == 0, "its sparse blocks do not fit")
        extents.append(size)
        strides.append(strides[axis])
        extents[axis], strides[axis] = extents[axis] // size, strides[axis] * size
    places = np.zeros(1, np.int64)
    for axis, level in levels.items():
        if level.Format() == tflite.DimensionType.DENSE:
            places = np.add.outer(places, np.arange(extents[axis]) * strides[axis]).ravel()
            continue
        counts = np.diff(_vector(level.ArraySegmentsType(), level.ArraySegments()))
        indices = _vector(level.ArrayIndicesType(), level.ArrayIndices())
        is_inside = np.all(
            (indices >= 0) & (indices < extents[axis]) & (counts.sum() == len(indices))
        )
        intact(is_inside and counts.max() <= extents[axis], "a sparse index is out of range")
        places = np.repeat(places, counts) + indices * strides[axis]
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[places] = values[: len(places)]
    return dense


def _vector(kind: int, table: Any) -> Array:
    intact(table is not None, "its sparse indices are missing")
    vector = _VECTORS[kind]()
    vector.Init(table.Bytes, table.Pos)
    return np.array(vector.ValuesAsNumpy() if vector.ValuesLength() else [], np.int64)


def looked_up(raw: Array, bits: int, tables: Array, channels: Array) -> Array:
    """`raw` has an index of so many bits for each value, into the table of its channel."""
    intact(0 < bits < 8 and 8 * len(raw) >= bits * channels.size, "its indices are malformed")
    digits = np.unpackbits(raw, count=bits * channels.size).reshape(-1, bits)
    return np.asarray(tables[channels.ravel(), np.packbits(digits, axis=1).ravel() >> (8 - bits)])


def decoded(raw: Array, ancillary: Array, dtype: str, channels: Array, zeros: Array) -> Array:
    """The operands of TFLM_DECODE. `channels` has each value's, and `zeros` each channel's."""
    kind, version, _, _, own_version, form, stride = ancillary[:7].tolist()
    rest = ancillary[_HEADER_BYTES:]
    is_known = kind in (_TABLE, _HUFFMAN, _PRUNED) and version == own_version == 1
    supported(is_known, f"its kind of compression is not known (type {kind}, version {version})")
    if kind == _HUFFMAN:
        codes = rest.view("<u4" if form & 1 else "<u2")
        return _huffman(raw, codes, (form >> 4) + 1, channels.size).astype(dtype)
    values = rest[: len(rest) - len(rest) % np.dtype(dtype).itemsize].view(dtype)
    if kind == _TABLE:
        count = int(channels.max()) + 1
        tables = values[: count * stride].reshape(count, -1) if count > 1 else values[None]
        return looked_up(raw, form & 7, tables, channels)
    intact(8 * len(raw) >= channels.size, "its mask is too short")
    is_kept = np.unpackbits(raw, count=channels.size).astype(bool)
    result = np.resize(zeros.astype(dtype), int(channels.max()) + 1)[channels.ravel()]
    result[is_kept] = values[: is_kept.sum()]
    return np.asarray(result)


def _huffman(raw: Array, tables: Array, first_bits: int, count: int) -> Array:
    """From the top, an entry has whether it is a symbol, four bits of a length, and a value.

    A symbol's length is how many of the latest bits it took. Otherwise it is one less than the
    bits of the next index, and the value is how far on the next table lies.
    """
    shift, data, entries = 8 * tables.itemsize - 5, raw.tobytes(), tables.tolist()
    symbols, position = np.zeros(count, np.int64), 0
    for n in range(count):
        at, bits = 0, first_bits
        while True:
            intact(position < 8 * len(data), "its codes end too early")
            window = int.from_bytes(data[position // 8 : position // 8 + 3].ljust(3, b"\0"), "big")
            at += window >> (24 - position % 8 - bits) & (2**bits - 1)
            head, value = divmod(entries[at], 1 << shift)
            if head >= 16:
                break
            at, position, bits = at + value, position + bits, head + 1
        symbols[n], position = value, position + min(head - 16, bits)
    return symbols
