"""The command line. Each command is a module of this package, imported only when it is used."""

import importlib
import itertools
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import click

from microtick.cli.common import STDOUT, Invocation, note_paths, verbose_option
from microtick.cli.display import show_step, showing_logs
from microtick.errors import UsageError
from microtick.system import progress
from microtick.system.unexpected import InterruptionError, explained

# The summaries stand here so that --help imports no command.
_COMMANDS = {
    "run": "Time a model on a board or an emulator, and check its output.",
    "analyze": "Show a model's work and memory, and which boards it fits.",
    "validate": "Run a data set on the device: agreement, accuracy, latency.",
    "quantize": "Make an integer model from a float one, and show what it loses.",
    "frontend": "Write a front end, from samples to a spectrogram, as a model.",
    "tune": "Measure each layer's kernels, and keep the fastest.",
    "compare": "Compare two result files, and fail on a regression.",
    "report": "Write results as one self-contained HTML page.",
    "generate": "Write a firmware project, or only the model's C code.",
    "build": "Build a generated project.",
    "flash": "Flash a built project to its board.",
    "read": "Read the report of firmware that is already running.",
    "boards": "List the supported boards.",
    "probes": "List the debug probes that are plugged in.",
    "doctor": "Check the tools, and say how to mend each.",
    "setup": "Make or adopt a Zephyr workspace.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        if verbose_option not in command.params:
            command.params.append(verbose_option)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command:
            note_paths(ctx, command, arguments)
        return name, command, arguments

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


def _print_cmake_dir(context: click.Context, _option: click.Parameter, is_given: bool) -> None:
    if is_given:
        from microtick.targets.firmware.package import cmake_package

        click.echo(cmake_package().as_posix())
        context.exit()


@click.group(
    cls=_LazyGroup,
    params=[verbose_option],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="microtick", prog_name="microtick")
@click.option(
    "--cmake-dir",
    is_flag=True,
    expose_value=False,
    callback=_print_cmake_dir,
    help="Show the folder of the CMake package and exit.",
)
def _microtick() -> None:
    """How long a neural network takes on a Cortex-M, where the time goes, and whether it fits."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    invocation = Invocation()
    with showing_logs(), progress.shown_by(show_step), _terminating_like_ctrl_c():
        try:
            status = _microtick.main(
                arguments or ["--help"], "microtick", standalone_mode=False, obj=invocation
            )
            return invocation.finish(int(status or 0))
        except click.UsageError as error:
            if ("--json", "-") in itertools.pairwise(arguments):  # click may not have come to it
                invocation.json_path = STDOUT
            path = error.ctx.command_path if error.ctx else "microtick"
            message = f"{error.format_message().rstrip('.')}; see '{path} --help'"
            return invocation.fail(UsageError(message))
        except (click.Abort, KeyboardInterrupt):
            return invocation.fail(InterruptionError())
        except Exception as error:
            return invocation.fail(explained(error))


@contextmanager
def _terminating_like_ctrl_c() -> Iterator[None]:
    """A cancelled CI job or a closed terminal must also stop the emulator, and tidy up."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    endings = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    with ExitStack() as restoring:
        for ending in endings if on_main_thread else ():
            if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
                before = signal.signal(ending, signal.default_int_handler)
                restoring.callback(signal.signal, ending, before)
        yield
