from pathlib import Path

import click

from microtick.cli import options
from microtick.cli.common import FILE, emit, json_option, show_error, write_output
from microtick.errors import CheckError
from microtick.system.quantities import parse_percent


@click.command("compare")
@click.argument("old", type=FILE, metavar="OLD.json")
@click.argument("new", type=FILE, metavar="NEW.json")
@click.option(
    "--max-regression",
    type=options.Quantity(parse_percent),
    help="Fail if latency, an estimate, memory or the RMS error grew by more than this.",
)
@options.max_accuracy_drop()
@click.option(
    "--ignore-names", is_flag=True, help="Compare two single results, whatever their models."
)
@options.markdown
@json_option
def command(
    old: Path,
    new: Path,
    max_regression: float | None,
    max_accuracy_drop: float | None,
    ignore_names: bool,
    markdown: Path | None,
) -> int:
    """Compare two result files, matching their entries by model and board."""
    from microtick.reporting import ci, terminal
    from microtick.reporting.compare import (
        compare,
        comparison_document,
        comparison_tables,
        problems_of,
    )
    from microtick.results.result import load_results
    from microtick.results.text import printable

    limits = (max_regression, max_accuracy_drop)
    comparisons = compare(load_results(old), load_results(new), *limits, ignore_names=ignore_names)
    tables = [table for each in comparisons for table in comparison_tables(each)]
    problems = problems_of(comparisons)
    if markdown:
        write_output(markdown, ci.markdown_tables(tables))
    emit(comparison_document(comparisons), *terminal.view(tables))
    for problem in problems:
        show_error(printable(problem))
    return CheckError.exit_status if problems else 0
