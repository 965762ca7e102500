"""One sample in a text file. A reading counts only if it has just the input's number of values."""

import itertools
import math
import re
from pathlib import Path
from typing import NamedTuple

from microtick.errors import UsageError
from microtick.model import TensorInfo
from microtick.sources.inputs.convert import Converted, describe, input_error
from microtick.sources.inputs.preparation import Preparation
from microtick.sources.inputs.sheet import Row, Sheet, counts_up, is_number

# 100,200,300 or 100 200, which is one number only where quotes or another separator set it apart.
_SEVERAL = re.compile(r".* |.*,.*[,.]")


class _Reading(NamedTuple):
    """The rows of numbers under one separator, up to the first fault."""

    sheet: Sheet
    rows: list[Row]
    fault: UsageError | None = None
    doubt: str | None = None
    """What may be the cause, if there are too few or too many values."""


def read_table(path: Path, tensor: TensorInfo, how: Preparation) -> Converted:
    """In the tensor's shape, and not yet in its type. For a stream, each row is a step."""
    readings, size = list(map(_read, Sheet.readings(path))), math.prod(tensor.shape)
    if how.time_axis is not None and all(_count(each.rows) != size for each in readings):
        steps = max(len(each.rows) for each in readings)
        tensor = how.stretched(tensor, steps * size // tensor.shape[how.time_axis])
        size = math.prod(tensor.shape)
    tables = ((e.sheet, _without_numbering(e.rows, size)) for e in readings if not e.fault)
    fitting = [(sheet, rows) for sheet, rows in tables if _count(rows) == size]
    if not fitting:
        raise _why_none_fits(readings, tensor)
    cells = {tuple(cell.rstrip(",") for row in rows for cell in row.cells) for _, rows in fitting}
    if len(cells) > 1:
        raise input_error(f"{path} can be read in two ways; use commas and decimal points")
    sheet, rows = fitting[0]
    values, warning = sheet.numbers(rows, separated=size > len(rows))
    _check_layout(rows, tensor, path)
    return Converted(values.reshape(tensor.shape), warning=warning)


def _count(rows: list[Row]) -> int:
    return sum(len(row.cells) for row in rows)


def _read(sheet: Sheet) -> _Reading:
    rows: list[Row] = []
    ragged = header = None
    nearest = _Reading(sheet, [])
    for row in (row for row in sheet.rows() if not row.is_comment):
        cells = tuple(itertools.dropwhile(lambda cell: not cell, row.cells))
        is_set_apart = row.has_quotes or (len(row.cells) > 1 and sheet.separator not in ", ")
        good = tuple(c for c in cells if is_number(c) and (is_set_apart or not _SEVERAL.match(c)))
        if len(good) == len(cells):
            if rows and len(cells) != (above := len(rows[-1].cells)):
                ragged = ragged or f"line {row.line} has {len(cells)}, after {above} above"
            rows.append(Row(row.line, cells))
            continue
        bad = next(itertools.filterfalse(set(good).__contains__, cells))
        faulty = _Reading(sheet, [*rows, Row(row.line, good)], sheet.fault(row.line, bad))
        if rows:
            return faulty
        nearest = max(nearest, faulty, key=lambda each: _count(each.rows))
        header = f"line {row.line} was taken for a header, as it has {bad[:40]!r}"
    return _Reading(sheet, rows, None, ragged or header) if rows else nearest


def _without_numbering(rows: list[Row], size: int) -> list[Row]:
    """Drops the column and row numbers that pandas and R add, if that leaves `size` values."""
    if _count(rows) <= size:
        return rows
    body = rows[1:] if counts_up(rows[0].cells) and len(rows[-1].cells) > 1 else rows
    for candidate in (body, rows):
        if _count(candidate) == size:
            return candidate
        unnumbered = [Row(row.line, row.cells[1:]) for row in candidate]
        if _count(unnumbered) == size and counts_up([row.cells[0] for row in candidate]):
            # A lone row that begins with 0 or 1 is numbered only if the columns are too.
            return unnumbered if len(candidate) > 1 or candidate is not rows else rows
    return rows


def _check_layout(rows: list[Row], tensor: TensorInfo, path: Path) -> None:
    """A grid whose rows are not the tensor's may be transposed. Wrapped flat data is fine."""
    widths = {len(row.cells) for row in rows}
    is_flat = sum(length > 1 for length in tensor.shape) <= 1
    row_counts = {1, *itertools.accumulate(tensor.shape, lambda a, b: a * b)}
    if len(widths) == 1 and not is_flat and len(rows) not in row_counts:
        raise input_error(
            f"{path} has {len(rows)} rows of {widths.pop()} values, which are not the rows of "
            f"{describe(tensor)}; transpose it, or write all values in one row or column"
        )


def _why_none_fits(readings: list[_Reading], tensor: TensorInfo) -> UsageError:
    sheet, rows, fault, doubt = max(readings, key=lambda reading: _count(reading.rows))
    if any("\0" in line for line in sheet.lines):
        return input_error(f"{sheet.path} is not a text file; save it as CSV, or name it *.bin")
    found = f"{_count(rows)} values in {len(rows)} rows{f' ({doubt})' if doubt else ''}"
    wrong = f"{sheet.path} has {found}, but {describe(tensor)} takes {math.prod(tensor.shape)}"
    hint = ", or a sensor's log to --data with --columns" if len(sheet.lines) > 2 else ""
    return input_error(f"{fault or wrong}; give one sample, with only its values{hint}")
