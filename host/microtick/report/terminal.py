"""Tables on a terminal."""

from collections.abc import Iterable

import rich.box
import rich.table
from rich.console import RenderableType
from rich.text import Text

from microtick.report.text import Table


def view(tables: Iterable[Table]) -> list[RenderableType]:
    parts: list[RenderableType] = []
    for table in tables:
        if parts:
            parts.append("")
        if table.title:
            parts.append(Text(table.title, style="bold"))
        if table.rows:
            parts.append(_grid(table) if table.header else _facts(table))
    return parts


def _facts(table: Table) -> str:
    width = max(len(label) for label, _ in table.rows)
    return "\n".join(f"  {label:{width}}  {value}" for label, value in table.rows)


def _grid(table: Table) -> rich.table.Table:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    for index, heading in enumerate(table.header):
        # On a narrow terminal text folds, so that no figure is cut.
        is_text = index < table.text_columns
        grid.add_column(
            Text(heading),
            justify="left" if is_text else "right",
            overflow="fold",
            no_wrap=not is_text or heading == "#",
        )
    for row in table.rows:
        grid.add_row(*map(Text, row))
    return grid
