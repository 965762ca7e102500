"""The runners of `west flash`: where each one's program is, and how it is told the probe."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

from microtick.errors import ToolError, UsageError
from microtick.system.tools import Tool
from microtick.targets.boards import Board
from microtick.targets.boards.schema import Make
from microtick.targets.devices import pyocd
from microtick.targets.devices.device import DeviceOptions
from microtick.targets.devices.probes import choose_serial, find_probe, list_probes, not_its_own
from microtick.targets.firmware import Image
from microtick.targets.firmware.workspace import may_find_more_tools

_CUBE = "STMicroelectronics/STM32Cube/STM32CubeProgrammer"
_CUBE_CLI = "STM32_Programmer_CLI"
_GET_CUBE = "get STM32CubeProgrammer from st.com"
_GET_NRFUTIL = "get nRF Util from nordicsemi.com, and run: nrfutil install device"
_GET_JLINK = "get the J-Link software from segger.com"
# The runners that talk to a boot loader over a serial port, and the option that names it.
PORT_OPTIONS = {
    "bflb_mcu_tool": "--dev-id",
    "bossac": "--bossac-port",
    "esp32": "--esp-device",
    "gd32isp": "--port",
    "sftool": "--port",
    "stm32flash": "--device",
    "sy1xx": "--dev-id",
}


@dataclass(frozen=True)
class Runner:
    name: str
    tool: Tool
    program_option: str | None
    select_probe: Callable[[str], list[str]]
    drives: tuple[Make, ...] = get_args(Make)
    amend: Callable[[Path, Sequence[str]], list[str]] = lambda program, of_board: []
    """Takes the program and the arguments that Zephyr's board has for it, and gives more."""


@dataclass(frozen=True)
class Route:
    """The way to a board, as far as the user and the probes that are plugged in decide it."""

    board: Board
    runner: str | None = None
    serial: str | None = None
    is_named: bool = False
    """Whether the user named that probe. If not, it may do no more than carry the console."""
    port: str | None = None

    @classmethod
    def to(cls, board: Board, options: DeviceOptions) -> Self:
        serial = choose_serial(options.probe, board.flash.probe if board.flash else None)
        return cls(board, options.runner, serial, options.probe is not None, options.port)

    @property
    def runners(self) -> tuple[str, ...]:
        assert self.board.flash
        return (self.runner,) if self.runner else self.board.flash.runners


@dataclass(frozen=True)
class Call:
    """What `west flash` is told."""

    runner: str
    serial: str | None
    arguments: tuple[str, ...]


_flasher = partial(Tool, "a flash runner")


def _by_id(serial: str) -> list[str]:
    return ["--dev-id", serial]


def _by_usb_id(serial: str) -> list[str]:
    if probe := find_probe(serial):
        return _by_id(f"{probe.usb_id}:{probe.serial}")
    if re.fullmatch(r"[0-9a-fA-F]{4}:[0-9a-fA-F]{4}:.+", serial):
        return _by_id(serial)
    fix = "give --probe as VID:PID:SERIAL, from `probe-rs list`"
    raise UsageError(f"probe-rs cannot find a probe by {serial} alone", fix=fix, kind="probe")


RUNNERS = {
    runner.name: runner
    for runner in (
        Runner(
            "stm32cubeprogrammer",
            _flasher(
                (
                    _CUBE_CLI,
                    os.path.expanduser(f"~/{_CUBE}/bin/{_CUBE_CLI}"),  # noqa: PTH111 (never raises)
                    f"/Applications/{_CUBE}/STM32CubeProgrammer.app/Contents/MacOs/bin/{_CUBE_CLI}",
                    f"C:/Program Files/{_CUBE}/bin/{_CUBE_CLI}.exe",
                    f"C:/Program Files (x86)/{_CUBE}/bin/{_CUBE_CLI}.exe",
                ),
                _GET_CUBE,
            ),
            "--cli",
            lambda serial: ["--conn-modifiers", f"sn={serial}"],
            ("ST-LINK",),
        ),
        Runner(
            "openocd",
            _flasher(
                ("openocd",),
                "sudo apt install openocd",
                "brew install open-ocd",
                "get OpenOCD from openocd.org",
            ),
            "--openocd",
            # west's --serial only sets a variable, which the Nucleos' scripts never read.
            # `adapter serial` came between 0.11 and 0.12, so a version number cannot tell.
            lambda serial: [
                "--cmd-pre-init",
                f"if {{[catch {{adapter serial {serial}}}]}} {{hla_serial {serial}}}",
            ],
        ),
        Runner(
            "pyocd",
            _flasher(("pyocd",), "pip install pyocd"),
            "--pyocd",
            _by_id,
            amend=pyocd.arguments,
        ),
        Runner(
            "jlink",
            _flasher(("JLinkExe", "C:/Program Files/SEGGER/JLink/JLink.exe"), _GET_JLINK),
            "--commander",
            _by_id,
            ("J-Link",),
        ),
        Runner("nrfutil", _flasher(("nrfutil",), _GET_NRFUTIL), None, _by_id, ("J-Link",)),
        Runner("nrfjprog", _flasher(("nrfjprog",), _GET_NRFUTIL), None, _by_id, ("J-Link",)),
        Runner(
            "linkserver",
            _flasher(("LinkServer",), "get LinkServer from nxp.com"),
            "--linkserver",
            # It takes --dev-id too, and ignores it.
            lambda serial: ["--probe", serial],
            ("CMSIS-DAP",),
        ),
        Runner(
            "probe-rs", _flasher(("probe-rs",), "get it from probe.rs"), "--probe-rs", _by_usb_id
        ),
        Runner(
            "silabs_commander",
            _flasher(("commander",), "get Simplicity Commander from silabs.com"),
            "--commander",
            _by_id,
            ("J-Link",),
        ),
        Runner(
            "ezflashcli",
            _flasher(("ezFlashCLI",), "pip install ezFlashCLI"),
            "--tool",
            _by_id,
            ("J-Link",),
        ),
    )
}


def check_runner(route: Route) -> None:
    """For before the build. Only the build can tell whether Zephyr has an OpenOCD of its own."""
    openocd = RUNNERS["openocd"]
    for runner in _to_try(route):
        if runner.tool.find() or (runner is openocd and may_find_more_tools()):
            if serial := _serial_for(runner, route):
                runner.select_probe(serial)  # which may refuse it
            return
    _left_to_west(route)


def choose_call(image: Image, route: Route) -> Call:
    """With the wanted runner, or the first of the board's that is installed and suits the probe."""
    settings = zephyrs_settings(image)
    for runner in _to_try(route):
        if program := runner.tool.find() or _found_by_zephyr(settings, runner.name):
            serial = _serial_for(runner, route)
            arguments: tuple[str, ...] = (
                *("--runner", runner.name),
                *((runner.program_option, str(program)) if runner.program_option else ()),
                *(runner.select_probe(serial) if serial else ()),
                *runner.amend(program, settings.get("args", {}).get(runner.name, ())),
            )
            # It would leave the core halted. Earlier versions always reset, and lack the option.
            if runner.name == "probe-rs" and image.workspace and image.workspace.is_at_least(4, 3):
                arguments += ("--reset",)
            return Call(runner.name, serial, arguments)
    return _left_to_west(route)


def candidates(route: Route) -> list[Runner]:
    runners = [RUNNERS[name] for name in route.runners if name in RUNNERS]
    suited = [runner for runner in runners if _suits(runner, route.serial)]
    # A board's OpenOCD script is seldom for a J-Link.
    if (probe := find_probe(route.serial)) and probe.make == "J-Link":
        suited.sort(key=lambda runner: runner.name == "openocd")
    return suited if suited or route.is_named else runners


def _to_try(route: Route) -> list[Runner]:
    """Without a probe, a board that usually takes its image from a boot loader does so."""
    return candidates(route) if route.serial or route.runners[0] in RUNNERS else []


def _suits(runner: Runner, serial: str | None) -> bool:
    probe = find_probe(serial)
    return probe is None or probe.make in runner.drives


def _serial_for(runner: Runner, route: Route) -> str | None:
    """None leaves the choice to the runner, which then must see no probe of another board."""
    if route.serial and _suits(runner, route.serial):
        return route.serial
    assert route.board.flash
    makes = set(runner.drives) - {route.board.flash.probe}
    if others := [probe for probe in list_probes() if probe.make in makes]:
        raise not_its_own(route.board, others)
    return None


def _left_to_west(route: Route) -> Call:
    """When no runner of the table will do. Others, such as dfu-util or uf2, take no probe."""
    name, runners = route.runners[0], candidates(route)
    if route.is_named and not runners:
        raise UsageError(
            f"--probe {route.serial} cannot be given to {' or '.join(route.runners)}",
            fix="choose another --runner; or leave it out, and name the console with --port",
            kind="probe",
        )
    if route.is_named or name in RUNNERS:
        raise _none_installed(route, [runner.name for runner in runners])
    if name in PORT_OPTIONS and route.port and "://" not in route.port:
        return Call(name, None, ("--runner", name, PORT_OPTIONS[name], route.port))
    return Call(name, None, ("--runner", name))


def _none_installed(route: Route, names: Sequence[str]) -> ToolError:
    fix = RUNNERS["openocd" if "openocd" in names else names[0]].tool.fix
    message = f"no flash runner is installed (looked for {', '.join(names)}); install one: {fix}"
    probe = find_probe(route.serial)
    for name in route.runners:
        if probe and name not in names and name in RUNNERS and RUNNERS[name].tool.find():
            message += f". {name} cannot drive this {probe.make}; "
            message += f"with its own probe, pass --runner {name}"
    return ToolError(message, kind="missing_tool")


def zephyrs_settings(image: Image) -> Mapping[str, Any]:
    """west reads the same file, and says what is wrong if it cannot."""
    import yaml

    try:
        return yaml.safe_load(image.elf.with_name("runners.yaml").read_bytes()) or {}
    except (OSError, yaml.YAMLError):
        return {}


def file_to_flash(image: Image, kind: str) -> Path:
    """Zephyr may name one that is signed, or merged with the secure firmware."""
    named = zephyrs_settings(image).get("config", {}).get(f"{kind}_file")
    return image.elf.parent / named if named else image.elf.with_suffix(f".{kind}")


def _found_by_zephyr(settings: Mapping[str, Any], name: str) -> Path | None:
    """Zephyr's SDK brings an OpenOCD that is not on PATH."""
    found = settings.get("config", {}).get(name)
    return Path(found) if found and Path(found).is_file() else None
