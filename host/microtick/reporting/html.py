"""Results as one HTML page, which has no scripts and loads nothing."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC
from pathlib import Path

from microtick.errors import UsageError
from microtick.reporting import charts, history, overview_charts, tables
from microtick.reporting.html_table import table_html
from microtick.reporting.quantization import tradeoff_tables
from microtick.results import text
from microtick.results.quantization import Tradeoff
from microtick.results.result import Result, load_part, load_results, title
from microtick.results.text import Table
from microtick.system.templates import fill

# A chart takes a tenth of a second, and nobody reads hundreds.
_MOST_SECTIONS = 8
_MOST_HISTORIES = 12
_MOST_BARS = 40
_MOST_FAILURES_NAMED = 10


def page_of(files: Sequence[Path], output: Path) -> str:
    if not files:
        raise UsageError("there are no results to report")
    if output.suffix.lower() == ".json":
        raise UsageError(f"the page would replace {output}; name it *.html")
    names = {path.name for path in files}
    results, origins, tradeoffs = [], [], []
    for path in files:
        results += (found := load_results(path))
        origins += [path.name if len(names) == len(files) else str(path)] * len(found)
        if len(found) == 2 and (tradeoff := load_part(path, "quantization", Tradeoff)):
            tradeoffs.append(tradeoff_tables(tradeoff, *found))
    return to_html(results, origins, tradeoffs)


def to_html(
    results: Sequence[Result], origins: Sequence[str], tradeoffs: Sequence[Sequence[Table]] = ()
) -> str:
    """`origins` name each result's file, to tell apart results of one model and board."""
    old = history.superseded(results)
    latest = [result for index, result in enumerate(results) if index not in old]
    labels = _labels(latest, [name for index, name in enumerate(origins) if index not in old])
    failed = [index for index, result in enumerate(latest) if _has_failed(result)]
    # Failures come first, but leave room for others.
    detailed = [*dict.fromkeys([*failed[: _MOST_SECTIONS // 2], *range(len(latest))])]
    series = history.over_commits(results)
    earlier = [results[index] for index in sorted(old)]
    context = {
        "show": table_html,
        "count": len(latest),
        "verified": sum(bool(result.verified) and not result.error for result in latest),
        "failed": len(failed),
        "failures": [
            (text.printable(labels[index]), _failure(latest[index]))
            for index in failed[:_MOST_FAILURES_NAMED]
        ],
        "overview": _overview(latest, labels),
        "tradeoffs": tradeoffs,
        "earlier": _overview(earlier, list(map(title, earlier))) if earlier else None,
        "side_by_side": overview_charts.side_by_side(latest[:_MOST_BARS], labels[:_MOST_BARS]),
        "bars": min(len(latest), _MOST_BARS),
        "emulated": any(result.clock and result.clock.emulated for result in results),
        "modified": any(result.provenance.modified for result in results),
        "histories": [
            (text.printable(each.title), overview_charts.history(each))
            for each in series[:_MOST_HISTORIES]
        ],
        "history_count": len(series),
        "sections": [_section(latest[i], labels[i]) for i in sorted(detailed[:_MOST_SECTIONS])],
    }
    return fill(Path(__file__).with_name("page.html.j2"), context)


def _labels(results: Sequence[Result], origins: Sequence[str]) -> list[str]:
    titles = Counter(map(title, results))
    return [
        title(result) + (f" ({origin})" if titles[title(result)] > 1 else "")
        for result, origin in zip(results, origins, strict=True)
    ]


def _has_failed(result: Result) -> bool:
    return bool(result.error) or result.verified is False


def _failure(result: Result) -> str:
    said = result.error.message if result.error else "its output differs from the reference's"
    return text.printable(said.partition("\n")[0])


def _overview(results: Sequence[Result], labels: Sequence[str]) -> dict[str, object]:
    times = [result.provenance.time for result in results]
    more: dict[str, list[str | None]] = {
        "Date (UTC)": [f"{t.astimezone(UTC):%Y-%m-%d %H:%M}" if t else None for t in times],
        "Commit": list(map(history.commit_label, results)),
    }
    failed = [_has_failed(result) for result in results]
    return {"table": tables.overview(results, labels, more), "failed": failed}


def _section(result: Result, label: str) -> dict[str, object]:
    summary, *details = tables.result_tables(result)
    timed = any(layer.median is not None for layer in result.layers or ())
    drawn = {
        "Time per layer" if timed else "Work per layer": charts.layer_times(result),
        "Arena": charts.arena_map(result),
        "Arena against estimated time": charts.arena_against_time(result),
        "Spread of samples": charts.sample_spread(result),
    }
    provenance = [("model sha256", result.model.sha256 if result.model else None)]
    provenance += [("platform", result.platform), ("mode", result.mode)]
    provenance += [(key.replace("_", " "), str(value)) for key, value in result.provenance if value]
    return {
        "label": text.printable(label),
        "error": result.error and result.error.message,
        "summary": summary,
        "charts": {heading: svg for heading, svg in drawn.items() if svg},
        "details": details,
        "provenance": text.facts(provenance),
    }
