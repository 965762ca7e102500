"""python -m benchmarks"""

import os
import platform
from pathlib import Path

import click

from benchmarks import figures, plan_tables, plans, table
from benchmarks.kinds import KINDS
from benchmarks.turnaround import measure_turnaround
from microtick import MicrotickError

PEERS = figures.load_baselines()
NAMES = [*dict.fromkeys([*PEERS, *KINDS, *(case.model for case in plans.CASES)])]
BOARDS = [*dict.fromkeys(case.board for case in plans.CASES)]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES), metavar="[MODEL]...")
@click.option(
    "--models",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="MICROTICK_TEST_MODELS",
    default=figures.FOLDER.parents[1] / "shared" / "models",
    show_envvar=True,
    help="The folder that holds the models.",
)
@click.option(
    "--turnaround/--no-turnaround",
    default=None,
    help="Time the command line too. By default only when no model is named.",
)
@click.option(
    "--only",
    type=click.Choice(["default", "plans"]),
    help="Just the default plan on QEMU, or just the estimates of the plans.",
)
@click.option("--board", type=click.Choice(BOARDS), help="Just its plans.")
@click.option("--record", is_flag=True, help="Store the figures for CI and the performance page.")
def main(
    names: tuple[str, ...],
    folder: Path,
    turnaround: bool | None,
    only: str | None,
    board: str | None,
    record: bool,
) -> None:
    """Measures the benchmark models, or the named ones, and prints them beside the peer."""
    if only != "plans" and not board:
        _default_plan(names, folder, turnaround, record)
    if only != "default":
        cases = (case for case in plans.CASES if case.model in (names or NAMES))
        _other_plans([case for case in cases if board in (None, case.board)], folder, record)


def _other_plans(cases: list[plans.Case], folder: Path, record: bool) -> None:
    recorded, measured = plans.load_record(), {}
    for case in cases:
        click.echo(f"measuring {case}", err=True)
        try:
            measured[case] = plans.measure(case, folder)
        except MicrotickError as error:
            raise click.ClickException(f"{case}: {error}") from error
        for regression in plans.regressions(recorded.get(case, measured[case]), measured[case]):
            click.echo(f"{case}: {regression}", err=True)
    if measured:
        click.echo("\n" + "\n".join(plan_tables.render(measured).values()), nl=False)
    if measured and record:
        page = table.page_with(plan_tables.render(recorded | measured))
        plans.save(recorded | measured)
        table.PAGE.write_text(page, encoding="utf-8")


def _default_plan(
    names: tuple[str, ...], folder: Path, turnaround: bool | None, record: bool
) -> None:
    recorded, measured = figures.load_record(), figures.Record()
    for name in (name for name in names or NAMES if name in PEERS or name in KINDS):
        click.echo(f"measuring {name}", err=True)
        try:
            if name in KINDS:
                ours, measured.compiler = figures.measure_kind(name)
            else:
                boards = list(PEERS[name].instructions)
                ours, measured.compiler = figures.measure(folder / f"{name}.tflite", boards)
        except MicrotickError as error:
            raise click.ClickException(f"{name}: {error}") from error
        measured.models[name] = ours
        if name in recorded.models:
            for regression in figures.regressions(recorded.models[name], ours):
                click.echo(f"{name}: {regression}", err=True)
    if not names if turnaround is None else turnaround:
        measured.turnaround_s = measure_turnaround(folder / "kws.tflite")
        measured.machine = f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}"
    if not measured.models:
        return
    click.echo(table.render(measured, PEERS), nl=False)
    if record:
        _store(measured, recorded)


def _store(measured: figures.Record, recorded: figures.Record) -> None:
    """What was not measured this time stays as it was recorded."""
    if measured.compiler != recorded.compiler and recorded.models.keys() - measured.models.keys():
        raise click.ClickException(
            f"the other figures on record are from {recorded.compiler}; record all the models"
        )
    timed = measured if measured.turnaround_s else recorded
    merged = figures.Record(
        measured.compiler, recorded.models | measured.models, timed.turnaround_s, timed.machine
    )
    page = table.page_with({"figures": table.render(merged, PEERS)})
    merged.save()
    table.PAGE.write_text(page, encoding="utf-8")


main(prog_name="python -m benchmarks")
