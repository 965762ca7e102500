"""Numbers in text files, as programs, spreadsheets and people write them.

The separator and the decimal mark are not sniffed. Every usual pair is tried, and a reading counts
only if it gives just the number of values that the tensor takes.
"""

import csv
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np

from microtick.files import read_bytes
from microtick.inputs.convert import Array, describe, input_error
from microtick.model import TensorInfo

SEPARATORS = (",", ";", "\t", "|", " ")

_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A)")  # and not a spreadsheet's #DIV/0!
_WHOLE = re.compile(r"[+-]?\d{1,18}", re.ASCII)
_REAL = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class _Reading:
    """The rows of numbers under one separator and decimal mark, up to the first fault."""

    rows: list[list[str]]
    fault: str | None = None
    doubt: str | None = None
    """What may be the cause, if there are too few or too many values."""

    @property
    def count(self) -> int:
        return sum(map(len, self.rows))


def read_text(path: Path) -> str:
    match = charset_normalizer.from_bytes(read_bytes(path), cp_isolation=_ENCODINGS).best()
    if match is None:
        raise input_error(f"{path} is not a text file; save it as CSV, or name raw data *.bin")
    return str(match)


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that hold something, without comments and empty cells at their ends."""
    for number, line in enumerate(text.splitlines(), 1):
        if _COMMENT.match(line):
            continue
        try:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:  # one enormous field: this is not the separator
            fields = [line]
        cells = [field.strip() for field in fields]
        if filled := [index for index, cell in enumerate(cells) if cell]:
            yield Row(number, tuple(cells[filled[0] : filled[-1] + 1]))


def read_table(path: Path, tensor: TensorInfo) -> Array:
    """The values in the tensor's shape: int64 if all are written as whole numbers, else float64."""
    text = read_text(path).replace("\N{MINUS SIGN}", "-")
    readings = [
        _read(text, separator, decimal_mark)
        for decimal_mark in (".", ",")
        for separator in SEPARATORS
    ]
    size = math.prod(tensor.shape)
    tables = (_without_numbering(each.rows, size) for each in readings if each.fault is None)
    fitting = [rows for rows in tables if sum(map(len, rows)) == size]
    if not fitting:
        raise input_error(f"{path} {_why_none_fits(readings, tensor)}")
    values = _to_array(fitting[0])
    if any(not np.array_equal(_to_array(rows), values, equal_nan=True) for rows in fitting[1:]):
        raise input_error(f"{path} can be read in two ways; use commas and decimal points")
    _check_layout(fitting[0], tensor, path)
    return values.reshape(tensor.shape)


def _read(text: str, separator: str, decimal_mark: str) -> _Reading:
    rows: list[list[str]] = []
    ragged = header = None
    marks = str.maketrans(",.", ".,") if decimal_mark == "," else {}
    for row in split_rows(text, separator):
        cells = [cell.translate(marks) for cell in row.cells]
        bad = next((i for i, cell in enumerate(cells) if not _REAL.fullmatch(cell)), None)
        if bad is None:
            if rows and len(cells) != len(rows[-1]):
                ragged = ragged or f"line {row.line} has {len(cells)}, after {len(rows[-1])} above"
            rows.append(cells)
            continue
        found = repr(row.cells[bad][:40]) if row.cells[bad] else "an empty cell"
        fault = f"line {row.line} has {found} where a number belongs"
        if rows:
            return _Reading([*rows, cells[:bad]], fault)
        header = f"line {row.line} was taken for a header, as it has {found}"
    return _Reading(rows, None, ragged or header)


def _without_numbering(rows: list[list[str]], size: int) -> list[list[str]]:
    """Drops the column and row numbers that pandas and R add, if that leaves `size` values."""
    if sum(map(len, rows)) <= size:
        return rows
    body = rows[1:] if _counts_up(rows[0]) and len(rows[-1]) > 1 else rows
    for candidate in (body, rows):
        if sum(map(len, candidate)) == size:
            return candidate
        unnumbered = [row[1:] for row in candidate]
        if sum(map(len, unnumbered)) == size and _counts_up([row[0] for row in candidate]):
            # A lone row that begins with 0 or 1 is numbered only if the columns are too.
            return unnumbered if len(candidate) > 1 or candidate is not rows else rows
    return rows


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _to_array(rows: list[list[str]]) -> Array:
    cells = list(itertools.chain.from_iterable(rows))
    if all(_WHOLE.fullmatch(cell) for cell in cells):
        return np.array([int(cell) for cell in cells], np.int64)
    return np.array([float(cell) for cell in cells], np.float64)


def _check_layout(rows: list[list[str]], tensor: TensorInfo, path: Path) -> None:
    """A grid whose rows are not the tensor's may be transposed. Wrapped flat data is fine."""
    widths = {len(row) for row in rows}
    is_flat = sum(length > 1 for length in tensor.shape) <= 1
    row_counts = {1, *itertools.accumulate(tensor.shape, lambda a, b: a * b)}
    if len(widths) == 1 and not is_flat and len(rows) not in row_counts:
        raise input_error(
            f"{path} has {len(rows)} rows of {widths.pop()} values, which are not the rows of "
            f"{describe(tensor)}; transpose it, or write all values in one row or column"
        )


def _why_none_fits(readings: list[_Reading], tensor: TensorInfo) -> str:
    likeliest = max(readings, key=lambda reading: reading.count)
    doubt = f" ({likeliest.doubt})" if likeliest.doubt else ""
    return likeliest.fault or (
        f"has {likeliest.count} values in {len(likeliest.rows)} rows{doubt}, but "
        f"{describe(tensor)} takes {math.prod(tensor.shape)}; give one sample, with only its values"
    )
