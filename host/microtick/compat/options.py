"""microTVM's platforms and project options, as microtick's settings."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from microtick.compiler import RelaxModule
from microtick.errors import UsageError
from microtick.jobs.settings import Settings
from microtick.jobs.stages.deployment import Deployment, deploy
from microtick.sources.archive import is_archive
from microtick.targets.boards import Board, find_board
from microtick.targets.zephyr_boards import resolve_board

BoardName = str | os.PathLike[str]

_PLATFORMS = ("zephyr", "crt", "baremetal")
_OLD_NAMES = {
    "zephyr_board": "board",
    "openocd_serial": "serial_number",
    "heap_size_bytes": "workspace_size_bytes",
}
_SETTINGS = {
    "config_main_stack_size": "stack_size",
    "serial_number": "probe",
    "zephyr_base": "zephyr_base",
    "cmsis_path": "cmsis_path",
    # microtick's own
    "emulate": "emulate",
    "io_sizes": "io_sizes",
    "port": "port",
    "runner": "runner",
}
_WITHOUT_EFFECT = {
    "west_cmd": "microtick runs the west that was installed with it",
    "workspace_size_bytes": "there is no heap, and the arena is sized at compile time",
}
_OTHERS = ("board", "compile_definitions", "project_type", "verbose")
_MODES = {"host_driven": "rpc", "aot_standalone_demo": "standalone"}


@dataclass(frozen=True)
class Target:
    """It only names the board, whose file says how to compile for it."""

    platform: str
    board: str


@dataclass(frozen=True)
class ProjectOptions:
    settings: Settings
    definitions: tuple[str, ...]
    verbose: bool
    wants_zephyr: bool

    def deploy(self, source: Path | RelaxModule) -> Deployment:
        settings = self.settings
        if settings.cmsis_path and not (isinstance(source, Path) and is_archive(source)):
            warn("the project option cmsis_path has no effect: microtick has its own kernels")
            settings = replace(settings, cmsis_path=None)
        deployment = deploy(source, settings).with_firmware(definitions=self.definitions)
        if self.wants_zephyr and deployment.firmware.platform == "baremetal":
            warn(
                f"no Zephyr workspace was found, so {deployment.board.name} runs the same model "
                "code on bare metal; run `microtick setup` to get one"
            )
        return deployment


def get_target(platform: str, board: BoardName | None = None) -> Target:
    """The platform "crt" is this computer, and needs no board."""
    return Target(platform, _board_for(platform, board).name)


def warn(message: str) -> None:
    warnings.warn(f"microtick: {message}", stacklevel=2)


def read_options(
    platform: str, board: BoardName | None, target: object, given: Mapping[str, Any] | None
) -> ProjectOptions:
    options = _under_new_names(given or {})
    names = [name for name in (board, options.get("board")) if name is not None]
    boards = [_board_for(platform, name) for name in names or [None]]
    chosen = boards[0]
    named = {each.name for each in boards} | (
        {target.board} if isinstance(target, Target) else set()
    )
    if len(named) > 1:
        raise UsageError(f"the arguments name different boards: {' and '.join(sorted(named))}")
    if target is not None and not isinstance(target, Target):
        warn(f"the target {target} is not used: the code is compiled for {chosen.name}")
    project_type = options.get("project_type", "host_driven")
    if project_type not in _MODES:
        raise UsageError(f"there is no project_type {project_type!r}; use {' or '.join(_MODES)}")
    for name, reason in _without_effect(chosen, platform, options).items():
        if options.pop(name, None) is not None:
            warn(f"the project option {name} has no effect: {reason}")
    fields = {field: options[name] for name, field in _SETTINGS.items() if name in options}
    fields["board"] = "host" if chosen.kind == "host" else os.fspath(names[0])
    fields["mode"] = _MODES[project_type]
    fields["platform"] = platform if platform == "baremetal" and chosen.kind != "host" else None
    definitions = options.get("compile_definitions", ())
    listed = definitions.split() if isinstance(definitions, str) else definitions
    return ProjectOptions(
        Settings.of(fields),
        tuple(str(each).removeprefix("-D") for each in listed),
        bool(options.get("verbose")),
        platform == "zephyr",
    )


def _board_for(platform: str, name: BoardName | None) -> Board:
    if platform not in _PLATFORMS:
        raise UsageError(f"there is no platform {platform!r}; use {', '.join(_PLATFORMS)}")
    if platform == "crt":
        host = find_board("host")
        if name is not None and resolve_board(os.fspath(name)).kind != "host":
            warn(f'the board {name} is not used: the platform "crt" is this computer')
        return host
    if name is None:
        raise UsageError(f"the platform {platform!r} needs a board; see `microtick boards`")
    return resolve_board(os.fspath(name))


def _under_new_names(given: Mapping[str, Any]) -> dict[str, Any]:
    valid = sorted([*_OLD_NAMES, *_SETTINGS, *_WITHOUT_EFFECT, *_OTHERS])
    options: dict[str, Any] = {}
    for key, value in given.items():
        if key not in valid:
            raise UsageError(f"there is no project option {key!r}; use {', '.join(valid)}")
        name = _OLD_NAMES.get(key, key)
        if value is not None and options.setdefault(name, value) != value:
            raise UsageError(f"the project option {name} and its old name have different values")
    return options


def _without_effect(board: Board, platform: str, options: Mapping[str, Any]) -> dict[str, str]:
    """A script that was written for a board should run on an emulator with a warning at most."""
    reasons = dict(_WITHOUT_EFFECT)
    if board.kind != "hardware" or options.get("emulate"):
        reasons["serial_number"] = "no physical board is used"
    if board.kind == "host":
        reasons["config_main_stack_size"] = "this computer runs the model on the system's stack"
    if board.kind == "host" or platform != "zephyr":
        reasons["zephyr_base"] = "Zephyr is not used"
    return reasons
