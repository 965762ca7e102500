"""The flags of a command, from the table of options."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from microtick.cli.common import FILE, json_option, writable
from microtick.errors import UsageError
from microtick.jobs.option import JobName, Option
from microtick.jobs.settings import DEFAULT_BOARD, OPTIONS, Settings
from microtick.system.quantities import parse_percent

Decorator = Callable[[Any], Any]

EACH_BOARD = f"{OPTIONS['board'].help}  [default: {DEFAULT_BOARD}]"


class Quantity(click.ParamType[Any]):
    """A value that has a unit."""

    def __init__(self, parse: Callable[[str], object]) -> None:
        self.name = parse.__name__.removeprefix("parse_")
        self._parse = parse

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> object:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except UsageError as error:
            self.fail(str(error), param, ctx)


def of(job: JobName, boards: str | None = None) -> Decorator:
    """With `boards`, which is then its help, --board may be repeated."""

    def apply(command: Any) -> Any:
        for name, row in reversed(OPTIONS.items()):
            if name == "board" and boards:
                flag = click.option(
                    "--board", "boards", metavar="BOARD", multiple=True, help=boards
                )
                command = flag(command)
            elif job in row.jobs:
                flags = filter(None, (row.short_flag, row.flag))
                command = click.option(*flags, name, **_described(row))(command)
        return command

    return apply


def _described(row: Option) -> dict[str, Any]:
    if row.type is bool:
        return {"is_flag": True, "help": row.help}
    types = (row.type, *get_args(row.type))
    choices = next((get_args(each) for each in types if get_origin(each) is Literal), None)
    kind: object = str
    metavar = None
    if row.parse:
        kind = Quantity(row.parse)
    elif choices:
        kind = click.Choice(choices, case_sensitive=False)
    elif int in types:
        kind, metavar = int, "N"
    elif str not in types and {Path, Any} & set(types):
        kind, metavar = FILE, "FILE"
    help = f"{row.help}  [default: {row.default}]" if row.default else row.help
    return {"type": kind, "metavar": row.metavar or metavar, "multiple": row.repeats, "help": help}


def settings(given: Mapping[str, object]) -> Settings:
    return Settings.of({name: value for name, value in given.items() if value is not None})


def output(*names: str, help: str, metavar: str = "FILE", **more: Any) -> Decorator:
    more.setdefault("callback", writable)
    return click.option(*names, type=FILE, metavar=metavar, help=help, **more)


product = partial(output, "-o", "--output", required=True)
"""The file that a command is there to write."""


markdown = output("--markdown", help="Write a CI summary.")
save_outputs = output(
    "--save-outputs", metavar="FILE.npz", help="Store what the device computed, as output_0, ..."
)


def data(flag: str, *, help: str, required: bool = False) -> Decorator:
    return click.option(flag, type=FILE, metavar="DIR|FILE", required=required, help=help)


def max_accuracy_drop(default: str = "") -> Decorator:
    help = f"Fail if accuracy fell by more percentage points than this.{default}"
    kind = Quantity(parse_percent)
    return click.option("--max-accuracy-drop", type=kind, metavar="POINTS", help=help)


def result_files(command: Any) -> Any:
    """Those that `outcome.measure_each` writes."""
    csv = output("--csv", help="Write a CSV row for each result.")
    junit = output("--junit", help="Write JUnit XML.")
    for flag in (markdown, csv, junit, json_option, save_outputs):
        command = flag(command)
    return command
