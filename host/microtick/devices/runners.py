"""The runners of `west flash`: where each one's program is, and how it is told the probe."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from microtick.errors import ToolError
from microtick.firmware import Image
from microtick.tools import Tool

_CUBE = "STMicroelectronics/STM32Cube/STM32CubeProgrammer"
_CUBE_CLI = "STM32_Programmer_CLI"
_GET_CUBE = "get STM32CubeProgrammer from st.com"
_GET_JLINK = "get the J-Link software from segger.com"


@dataclass(frozen=True)
class Runner:
    name: str
    tool: Tool
    program_option: str | None
    select_probe: Callable[[str], list[str]]

    def arguments(self, program: Path, serial: str | None) -> list[str]:
        named = [self.program_option, str(program)] if self.program_option else []
        return ["--runner", self.name, *named, *(self.select_probe(serial) if serial else [])]


def _flasher(programs: tuple[str, ...], linux: str, macos: str = "", windows: str = "") -> Tool:
    return Tool("a flash runner", programs, linux, macos or linux, windows or linux)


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
            lambda serial: ["--cmd-pre-init", f"adapter serial {serial}"],
        ),
        Runner(
            "pyocd",
            _flasher(("pyocd",), "pip install pyocd"),
            None,
            lambda serial: ["--dev-id", serial],
        ),
        Runner(
            "jlink",
            _flasher(("JLinkExe", "C:/Program Files/SEGGER/JLink/JLink.exe"), _GET_JLINK),
            "--commander",
            lambda serial: ["--dev-id", serial],
        ),
    )
}


def choose_runner(image: Image, wanted: str | None) -> tuple[Runner, Path]:
    """The wanted runner, or the first of the board's that is installed, and its program."""
    assert image.board.flash
    names = [wanted] if wanted else image.board.flash.runners
    for runner in (RUNNERS[name] for name in names):
        if program := runner.tool.find() or _found_by_zephyr(image, runner.name):
            return runner, program
    fix = RUNNERS["openocd" if "openocd" in names else names[0]].tool.fix
    raise ToolError(
        f"no flash runner is installed (looked for {', '.join(names)}); install one: {fix}",
        kind="missing_tool",
    )


def _found_by_zephyr(image: Image, name: str) -> Path | None:
    """Zephyr's SDK brings an OpenOCD that is not on PATH."""
    settings = image.elf.with_name("runners.yaml")
    text = settings.read_text(encoding="utf-8") if settings.exists() else ""
    found = re.search(rf"^  {name}: (\S.*)$", text, re.MULTILINE)
    return Path(found[1]) if found and Path(found[1]).is_file() else None
