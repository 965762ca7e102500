from pathlib import Path

import click

from microtick.cli import options
from microtick.cli.common import FILE, STDOUT, emit, json_option
from microtick.errors import UsageError


@click.command("tune")
@click.argument("model", type=FILE)
@options.product(help="The tuning log. One that exists is resumed.")
@options.of("tune")
@click.option(
    "--trials",
    type=click.IntRange(min=1),
    metavar="N",
    help="Candidates to try for each layer.  [default: all]",
)
@click.option("--force", is_flag=True, help="Start afresh, and replace the log.")
@json_option
def command(model: Path, output: Path, trials: int | None, force: bool, **given: object) -> None:
    """Find the fastest kernel for each layer of MODEL.

    Candidates are judged by measured cycles on a real board, by estimated cycles on an emulated
    core that has a model, and by instructions on others. Apply the log with --tune-log.
    """
    from microtick.jobs.stages.deployment import deploy
    from microtick.jobs.tuning.job import tune
    from microtick.reporting.terminal import view
    from microtick.reporting.tuning import summary_tables

    if output == STDOUT:
        raise UsageError("-o needs a file; --json - prints the log")
    log = tune(deploy(model, options.settings(given)), output, trials=trials, restart=force)
    emit(log.to_dict(), *view(summary_tables(log)), "", f"Apply it with --tune-log {output}")
