"""What all commands share: -v, --json, and how a result or a failure leaves the program."""

import logging
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import click

from microtick.errors import MicrotickError
from microtick.files import check_writable, json_text, write_atomically

_log = logging.getLogger(__name__)

# `--json a.tflite b.tflite` is a slip, and must not cost the model.
_NEVER_REPLACED = (".tflite", ".onnx", ".tar", ".npy", ".bin")

STDOUT = Path("-")
FILE = click.Path(path_type=Path)
"""Checked by whatever opens it, which can say more than click."""


@dataclass
class Invocation:
    """The state of one call of `main`."""

    verbosity: int = 0
    json_path: Path | None = None
    json_written: bool = False
    stdout_taken: bool = False
    """Whether an option's file is standard output, which then carries nothing else."""

    def write_json(self, document: Mapping[str, object]) -> None:
        if self.json_path is None or self.json_written:
            return
        self.json_written = True
        write_output(self.json_path, json_text(document))

    def fail(self, error: MicrotickError) -> int:
        """Reports the error, and returns its exit status."""
        show_failure(error)
        try:
            self.write_json({**error.details, "error": {"kind": error.kind, "message": str(error)}})
        except MicrotickError as unwritten:
            show_error(str(unwritten))
        return error.exit_status


def _invocation() -> Invocation:
    return click.get_current_context().ensure_object(Invocation)


def show_error(message: str) -> None:
    click.echo(f"{click.style('error:', fg='red', bold=True)} {message}", err=True)


def show_failure(error: MicrotickError, prefix: str = "") -> None:
    _log.debug("%s", "".join(traceback.format_exception(error)))
    show_error(f"{prefix}{error}")


def emit(document: Mapping[str, object], *view: object) -> None:
    """Gives a command's result: `document` to --json, and `view` (text or rich) to the reader."""
    invocation = _invocation()
    invocation.write_json(document)
    if not invocation.stdout_taken:
        show(*view)


def show(*view: object) -> None:
    """Prints on standard output. Text is never taken for markup."""
    from microtick.cli.display import console

    output = console()
    for part in view:
        output.print(part, soft_wrap=isinstance(part, str))


def write_output(path: Path, text: str | bytes) -> None:
    if path == STDOUT:
        click.echo(text, nl=False)
    else:
        write_atomically(path, text)


def writable(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    """The callback of an option that names a file to write."""
    if path == STDOUT:
        if _invocation().stdout_taken:
            raise click.BadParameter("only one file can be standard output")
        _invocation().stdout_taken = True
    elif path is not None:
        if path.suffix.lower() in _NEVER_REPLACED and path.exists():
            raise click.BadParameter(f"it would replace {path}; name a file to write")
        check_writable(path)
    return path


def _choose_json(context: click.Context, option: click.Parameter, path: Path | None) -> None:
    _invocation().json_path = writable(context, option, path)


def _raise_verbosity(_context: click.Context, _option: click.Parameter, count: int) -> None:
    invocation = _invocation()
    invocation.verbosity += count
    if invocation.verbosity:
        level = logging.INFO if invocation.verbosity == 1 else logging.DEBUG
        logging.getLogger("microtick").setLevel(level)


json_option = click.option(
    "--json",
    type=FILE,
    metavar="FILE",
    expose_value=False,
    is_eager=True,
    callback=_choose_json,
    help="Write the result as JSON; '-' puts it alone on standard output.",
)

verbose_option = click.Option(
    ["-v", "--verbose"],
    count=True,
    expose_value=False,
    is_eager=True,
    callback=_raise_verbosity,
    help="Show each subprocess; twice for details and tracebacks.",
)
