"""Our figures beside the peer's and the targets, as Markdown."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.figures import FOLDER, M4, M7, M55, Figures, Record
from benchmarks.turnaround import TARGETS_S

PAGE = FOLDER.parent / "docs" / "performance.md"
# Not an int8 model, so it has a target of its own and is left out of the means.
FLOAT_MODEL, FLOAT_TARGET = "resnet_f32", 3

_GENERATED = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


@dataclass(frozen=True)
class Column:
    title: str
    figure: Callable[[Figures], float | None]
    mean_target: float
    worst_target: float
    is_speedup: bool = False
    """The ratio is the peer's figure over ours, and not ours over the peer's."""
    form: str = ","

    def ratio(self, ours: Figures, peer: Figures) -> float | None:
        own, other = self.figure(ours), self.figure(peer)
        if own is None or other is None:
            return None
        return other / own if self.is_speedup else own / other

    def cell(self, ours: Figures, peer: Figures) -> str:
        own, ratio = self.figure(ours), self.ratio(ours, peer)
        if own is None:
            return ""
        if ratio is None:
            return format(own, self.form)
        return f"{own:{self.form}} / {self.figure(peer):{self.form}} ({self.show(ratio)})"

    def show(self, ratio: float) -> str:
        return f"{ratio:.2f}x" if self.is_speedup else f"{ratio:.2f}"

    def verdict(self, ratio: float, target: float) -> str:
        met = ratio >= target if self.is_speedup else ratio <= target
        return f"{self.show(ratio)}: {'meets' if met else 'MISSES'} {self.show(target)}"


COLUMNS = (
    Column("M4 instructions", lambda f: f.instructions.get(M4), 2.1, 1.5, is_speedup=True),
    Column("M7 instructions", lambda f: f.instructions.get(M7), 2.1, 1.5, is_speedup=True),
    Column("M55 instructions", lambda f: f.instructions.get(M55), 2.0, 1.3, is_speedup=True),
    Column("Arena bytes", lambda f: f.arena_bytes, 0.55, 1),
    Column("Flash bytes", lambda f: f.flash_bytes, 0.7, 1),
    Column("L4R5 ms, estimated / record", lambda f: f.l4r5zi_ms, 1.15, 1.35, form=".2f"),
)


def render(record: Record, peers: dict[str, Figures]) -> str:
    parts = [f"Built with {record.compiler}.\n", _markdown(_model_rows(record.models, peers))]
    if record.turnaround_s:
        rows = [[f"Turnaround on {record.machine}", "Seconds", "Target"]]
        for name, seconds in record.turnaround_s.items():
            verdict = "meets" if seconds <= TARGETS_S[name] else "MISSES"
            rows.append([name, f"{seconds:.2f}", f"{verdict} {TARGETS_S[name]}"])
        parts.append(_markdown(rows))
    return "\n".join(parts)


def page_with(figures: str) -> str:
    """The docs page, with these in place of its generated part."""
    page, found = _GENERATED.subn(lambda _: figures, PAGE.read_text(encoding="utf-8"))
    if not found:
        raise ValueError(f"{PAGE} has lost the comments that mark its figures")
    return page


def _model_rows(models: dict[str, Figures], peers: dict[str, Figures]) -> list[list[str]]:
    def row(name: str) -> list[str]:
        return [name, *(column.cell(models[name], peers[name]) for column in COLUMNS)]

    int8 = [name for name in peers if name in models and name != FLOAT_MODEL]
    rows = [["Ours / peer", *(column.title for column in COLUMNS)], *map(row, int8)]
    means, worsts = ["Geometric mean"], ["Worst model"]
    for column in COLUMNS:
        ratios = [ratio for name in int8 if (ratio := column.ratio(models[name], peers[name]))]
        worst = (min if column.is_speedup else max)(ratios, default=0)
        means.append(column.verdict(geometric_mean(ratios), column.mean_target) if ratios else "")
        worsts.append(column.verdict(worst, column.worst_target) if ratios else "")
    if int8:
        rows += [means, worsts]
    if FLOAT_MODEL in models:
        m4 = COLUMNS[0]
        verdict = m4.verdict(m4.ratio(models[FLOAT_MODEL], peers[FLOAT_MODEL]), FLOAT_TARGET)
        rows += [row(FLOAT_MODEL), ["Float target", verdict, *[""] * (len(COLUMNS) - 1)]]
    return rows


def _markdown(rows: list[list[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    return "".join(
        f"| {' | '.join([name.ljust(first), *map(str.rjust, cells, widths)])} |\n"
        for name, *cells in (rows[0], rule, *rows[1:])
    )
