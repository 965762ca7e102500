"""Flashing with west, or with the user's own command."""

import os
import re
import shlex
import shutil
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from microtick.errors import DeviceError, ToolError, UsageError
from microtick.system import process, progress
from microtick.system.locks import exclusive
from microtick.targets.boards import Board
from microtick.targets.devices.device import DeviceOptions
from microtick.targets.devices.probes import list_probes
from microtick.targets.devices.runners import (
    PORT_OPTIONS,
    RUNNERS,
    Route,
    check_runner,
    choose_call,
    file_to_flash,
)
from microtick.targets.firmware import Image
from microtick.targets.firmware.workspace import WEST, Workspace

# An STM32H7 takes up to 4 s to erase 128 KB, and an ST-LINK/V2.1 writes some 20 KB a second.
_BASE_LIMIT_S = 60.0
_SLOWEST_BYTES_PER_S = 5_000
_SHOWN_LINES = 8
_WEST_CHATTER = re.compile(r"^(-- |FATAL ERROR: command exited).*", re.MULTILINE)
_PLACEHOLDER = re.compile(r"\{(elf|hex|bin|serial)\}")
_HINTS = {
    "LIBUSB_ERROR_ACCESS": "no permission for the probe: install its udev rules, and replug it",
    "open failed|No debug probe|No ST-?LINK|No connected debug probe|No target device": (
        "no probe answered: check the cable, and see `microtick probes`"
    ),
    "Target type .* not recognized": "pyOCD lacks this chip: add it with `pyocd pack install`",
}


@dataclass(frozen=True)
class Flashed:
    runner: str
    probe: str | None


def check_flashable(board: Board, options: DeviceOptions) -> None:
    """Flashing needs no console, so a probe that microtick cannot list may do as well."""
    options.check(board)
    route = Route.to(board, options)
    is_passed_on = not options.flash_command and route.runners[0] in PORT_OPTIONS
    if options.port and ("://" in options.port or not is_passed_on):
        cause = f"--port applies to flashing only with a local port and {', '.join(PORT_OPTIONS)}"
        raise UsageError(cause, fix="leave it out")
    if options.flash_command:
        command_words(options.flash_command, route.serial)
        return
    assert board.flash
    own, runner = board.flash.probe, RUNNERS.get(options.runner or "")
    by_its_own = own in runner.drives if runner else not options.runner
    if own and by_its_own and not route.serial and all(p.make != own for p in list_probes()):
        raise DeviceError(
            f"no {own} is plugged in; connect the board, "
            "or name another probe with --probe or --runner",
            kind="probe",
        )
    check_runner(route)


def flash_image(image: Image, options: DeviceOptions, timeout_s: float | None = None) -> Flashed:
    route = Route.to(image.board, options)
    with claimed_probe(route.serial):
        if options.flash_command:
            return command_flash(image, options.flash_command, route.serial, timeout_s)
        return west_flash(image, route, timeout_s)


def claimed_probe(serial: str | None) -> AbstractContextManager[None]:
    return exclusive(f"probe {serial}" if serial else "the probe")


def west_flash(image: Image, route: Route, timeout_s: float | None = None) -> Flashed:
    """The caller has claimed the probe."""
    call = choose_call(image, route)
    command, workspace = west_command("flash", image, *call.arguments)
    with progress.step(f"Flashing {image.board.name} with {call.runner}"):
        _run(f"west flash with {call.runner}", command, timeout_s or limit_s(image), workspace)
    return Flashed(call.runner, call.serial)


def west_command(name: str, image: Image, *arguments: str) -> tuple[process.Command, Workspace]:
    """One of west's commands for a runner, which leaves the build as it is."""
    workspace = image.workspace
    assert workspace
    as_built = "--no-rebuild" if workspace.is_at_least(4, 3) else "--skip-rebuild"
    return [*WEST, name, as_built, "-d", image.elf.parents[1], *arguments], workspace


def command_words(command: str, serial: str | None) -> list[str]:
    """Split as a shell would, but never given to one, so that a file's name stays one word."""
    try:
        words = shlex.split(command.replace("\\", "/") if sys.platform == "win32" else command)
    except ValueError as error:
        raise UsageError(f"--flash-command cannot be read: {error}") from error
    if not any(found[1] != "serial" for found in _PLACEHOLDER.finditer(command)):
        fix = "put {elf}, {hex} or {bin} where it belongs"
        raise UsageError("--flash-command does not name the image", fix=fix)
    if not shutil.which(program := os.path.expanduser(words[0])):  # noqa: PTH111 (keeps "./")
        raise ToolError(f"--flash-command: there is no program {words[0]}", kind="missing_tool")
    if "{serial}" in command and not serial:
        cause = "no probe of the board's own was found for {serial}"
        raise DeviceError(cause, fix="give --probe", kind="probe")
    return [program, *words[1:]]


def command_flash(
    image: Image, command: str, serial: str | None, timeout_s: float | None = None
) -> Flashed:
    def filled(found: re.Match[str]) -> str:
        if found[1] == "serial":
            return str(serial)
        if not (file := file_to_flash(image, found[1])).is_file():
            raise UsageError(f"the build made no {file.name}", fix="use {elf}")
        return str(file)

    words = [_PLACEHOLDER.sub(filled, word) for word in command_words(command, serial)]
    with progress.step(f"Flashing {image.board.name} with {Path(words[0]).name}"):
        _run("--flash-command", words, timeout_s or limit_s(image))
    return Flashed(Path(words[0]).name, serial)


def limit_s(image: Image) -> float:
    return _BASE_LIMIT_S + (image.flash_bytes or 0) / _SLOWEST_BYTES_PER_S


def _run(
    what: str, command: process.Command, timeout_s: float, workspace: Workspace | None = None
) -> None:
    finished = (workspace.run if workspace else process.run)(command, timeout_s=timeout_s)
    if finished.status != 0:
        outcome = "failed" if finished.status else f"did not end within {timeout_s:.0f} s"
        raise flash_failure(f"{what} {outcome}", finished.output)


def flash_failure(cause: str, output: str) -> DeviceError:
    hints = (hint for sign, hint in _HINTS.items() if re.search(sign, output))
    hint = next(hints, "check the board's cable and power, or choose another --runner")
    said = process.last_lines(_WEST_CHATTER.sub("", output), _SHOWN_LINES)
    message = f"{cause}; {hint}" + (f"\n{said}" if said else "")
    return DeviceError(message, kind="flash", details={"flash_log": output})
