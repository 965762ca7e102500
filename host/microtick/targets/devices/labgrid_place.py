"""A board on another computer. labgrid does the locking, the export and the transfer."""

import argparse
import importlib.util
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from microtick.errors import DeviceError, UsageError
from microtick.system import progress, worker
from microtick.system.extras import missing_extra
from microtick.system.locks import exclusive
from microtick.targets.devices.any_port import AnyPort
from microtick.targets.devices.device import Device, DeviceOptions
from microtick.targets.devices.flash import flash_failure, limit_s
from microtick.targets.devices.hardware import SettlingStream
from microtick.targets.devices.protocols import Console, Loader
from microtick.targets.devices.runners import file_to_flash, zephyrs_settings
from microtick.targets.firmware import Image
from microtick.targets.link.deadline import Deadline

_MISTAKES = {"UserError", "InvalidConfigError", "NoConfigFoundError", "YAMLError"}
_ANSWER_LIMIT_S = 120.0
_BUSY_LIMIT_S = 1800.0
_BUSY_POLL_S = 2.0
_RELEASE_LIMIT_S = 60.0
# The network, and a serial server's buffers.
_SLACK_S = 10.0

_workers: set[worker.Worker] = set()


def release_all() -> None:
    """For the places that other threads hold, as Ctrl-C reaches only the main one."""
    for each in list(_workers):
        each.close()


class LabgridPlace(Loader, Console):
    def __init__(self, board: str, options: DeviceOptions, baud: int) -> None:
        self._where = board, options.labgrid, options.place
        self._baud = baud
        self._is_checked = self._is_claimed = False

    def check(self) -> None:
        """Finds the place, and leaves it free for others during the build."""
        if not self._is_checked:
            self._is_checked = True
            with ExitStack() as held:
                self._connect(held)

    def claim(self, held: ExitStack) -> None:
        if self._is_claimed:
            return
        self._is_claimed = True
        name = self._connect(held)
        # To labgrid, all the jobs of one user on one computer are the same holder.
        held.enter_context(exclusive(f"the place {name}"))
        held.callback(self._worker.close)  # before that lock ends
        if not (holder := self._ask("acquire")):
            return
        deadline = Deadline(_BUSY_LIMIT_S)
        with progress.step(f"Waiting for {holder} to release the place {name}"):
            while holder := self._ask("acquire"):
                if deadline.expired:
                    cause = f"{holder} has held the place {name} for over {_BUSY_LIMIT_S:.0f} s"
                    raise DeviceError(cause, fix="ask for it, or try later", kind="port_busy")
                time.sleep(_BUSY_POLL_S)

    def load(self, image: Image, held: ExitStack) -> None:
        # The hex file has no gaps within a word of the flash.
        file = next(filter(Path.is_file, (file_to_flash(image, "hex"), image.elf)))
        with progress.step(f"Loading {image.board.name} through labgrid"):
            self._ask("load", str(file), *_for_openocd(image), wait_s=limit_s(image))

    def open(self, image: Image, held: ExitStack) -> Device:
        where = self._ask("consoles"), self._baud, image.build_id
        stream = SettlingStream(lambda: held.enter_context(closing(AnyPort(*where))))
        return Device(stream, slack_s=_SLACK_S, baud=self._baud)

    def _connect(self, held: ExitStack) -> str:
        if not importlib.util.find_spec("labgrid"):
            raise missing_extra("labgrid", "labgrid", "a board on another computer")
        served = f"{__package__}.labgrid_worker:PLACE"
        self._worker = held.enter_context(worker.started(served, _RELEASE_LIMIT_S))
        _workers.add(self._worker)
        held.callback(_workers.discard, self._worker)
        return str(self._ask("find", *self._where))

    def _ask(self, request: str, *arguments: object, wait_s: float = 0) -> Any:
        try:
            return self._worker.call(request, *arguments, timeout_s=_ANSWER_LIMIT_S + wait_s)
        except worker.WorkerError as error:
            if _MISTAKES.intersection(error.raised):
                raise UsageError(f"labgrid: {error}", kind="labgrid") from error
            if error.raised and request == "load":
                said = f"{error.output}\n{error}"
                raise flash_failure("labgrid could not load the image", said) from error
            raise DeviceError(f"labgrid failed at '{request}': {error}", kind="labgrid") from error


def _for_openocd(image: Image) -> tuple[list[str], list[str]]:
    """The scripts and commands that west would use, for a place that has no driver."""
    settings = zephyrs_settings(image)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in "config", "cmd-pre-init", "cmd-pre-load", "cmd-post-verify":
        parser.add_argument(f"--{name}", action="append", default=[])
    given = parser.parse_known_args(settings.get("args", {}).get("openocd", []))[0]
    usual = Path(settings.get("config", {}).get("board_dir", ""), "support", "openocd.cfg")
    scripts = given.config or ([str(usual)] if settings and usual.is_file() else [])
    if not (scripts or given.cmd_pre_init):
        return [], []

    def escaped(*commands: str) -> list[str]:
        """labgrid takes each as a format string."""
        return [each.replace("{", "{{").replace("}", "}}") for each in commands]

    before = escaped(*given.cmd_pre_init, "init", *given.cmd_pre_load)
    program = "program {{{filename}}} verify"
    if after := escaped(*given.cmd_post_verify):
        return scripts, [*before, program, *after, "reset run", "shutdown"]
    return scripts, [*before, f"{program} reset exit"]
