"""The labels file of a folder of samples."""

import re
from dataclasses import dataclass
from pathlib import Path

from microtick.inputs.convert import input_error
from microtick.inputs.formats import SUFFIXES
from microtick.inputs.table import SEPARATORS, Row, read_text, split_rows

# What the columns are where no header says so, by their number. Two are MLPerf Tiny's.
_LAYOUTS = {
    2: ("file", "label"),
    3: ("file", "classes", "label"),
    5: ("file", "classes", "label", "window", "stride"),
}
_HEADINGS = {
    "label": ("label", "labels", "class", "class_id", "target", "y"),
    "classes": ("classes", "num_classes"),
    "window": ("window",),
    "stride": ("stride",),
}
_WHOLE = re.compile(r"(\d{1,9})([.,]0*)?", re.ASCII)


@dataclass(frozen=True)
class Entry:
    file: str
    label: int
    classes: int | None = None
    window: int | None = None
    stride: int | None = None
    """Both in bytes."""


def is_sample(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES and not file.name.startswith(".")


def find_labels(folder: Path) -> Path | None:
    tables = sorted(f for f in folder.iterdir() if is_sample(f) and f.suffix.lower() == ".csv")
    labelled = [file for file in tables if "label" in file.name.lower()]
    if (standard := folder / "y_labels.csv") in labelled:
        return standard
    found = labelled or (tables if len(tables) == 1 else [])
    if len(found) > 1:
        raise input_error(f"{folder} has several label files; give one, such as {found[0]}")
    return next(iter(found), None)


def read_labels(path: Path) -> list[Entry]:
    text = read_text(path)
    readings = [list(split_rows(text, separator)) for separator in SEPARATORS]
    rows = max(readings, key=lambda rows: sum(_file_column(row) is not None for row in rows))
    # A title or a header comes before the first row that names a sample.
    first = next((i for i, row in enumerate(rows) if _file_column(row) is not None), None)
    if first is None:
        raise input_error(f"{path} names no samples; give rows such as '0.bin,10,3' or '0.npy,3'")
    columns = _columns(rows[first - 1] if first else None, rows[first], path)
    return [_entry(row, columns, path) for row in rows[first:]]


def _file_column(row: Row) -> int | None:
    found = (index for index, cell in enumerate(row.cells) if is_sample(Path(cell)))
    return next(found, None) if len(row.cells) > 1 else None


def _columns(above: Row | None, first: Row, path: Path) -> dict[str, int]:
    headings = [cell.lower() for cell in above.cells] if above else []
    named = {
        role: headings.index(spelling)
        for role, spellings in _HEADINGS.items()
        for spelling in reversed(spellings)  # so that the first one wins
        if spelling in headings
    }
    # pandas gives its column of row numbers no heading.
    shift = int(len(first.cells) == len(headings) + 1 and first.cells[0] == "0")
    columns = {role: index + shift for role, index in named.items()}
    columns["file"] = _file_column(first) or 0
    if not named and columns["file"] == 0:
        columns = {role: i for i, role in enumerate(_LAYOUTS.get(len(first.cells), ()))}
    if "label" not in columns:
        raise input_error(
            f"cannot tell which column of {path} has the labels; head it 'label', or give rows of "
            "'file,label' or 'file,classes,label'"
        )
    return columns


def _entry(row: Row, columns: dict[str, int], path: Path) -> Entry:
    cells = {role: row.cells[i] if i < len(row.cells) else "" for role, i in columns.items()}
    file, numbers = cells.pop("file"), {}
    for role, cell in cells.items():
        if not (match := _WHOLE.fullmatch(cell)):
            raise input_error(
                f"{path} line {row.line} has {cell!r} for its {role}; give a whole number from 0"
            )
        numbers[role] = int(match[1])
    return Entry(file, **numbers)
