"""The programs that microtick calls, and how to get each."""

import os
import shutil
import site
import sys
import sysconfig
from dataclasses import dataclass, replace
from pathlib import Path

from microtick.errors import ToolError


@dataclass(frozen=True)
class Tool:
    purpose: str
    programs: tuple[str, ...]
    """Any one will do."""
    linux: str
    macos: str = ""
    windows: str = ""
    """How to get it. These two are given only where they differ from Linux's."""
    variable: str | None = None
    """An environment variable that names the program, and takes precedence."""

    @property
    def fix(self) -> str:
        return {"darwin": self.macos, "win32": self.windows}.get(sys.platform) or self.linux

    def find(self) -> Path | None:
        chosen = os.environ.get(self.variable) if self.variable else None
        # pip puts cmake and ninja beside this Python, which may not be on PATH.
        folders = [os.environ.get("PATH", ""), sysconfig.get_path("scripts")]
        if site.ENABLE_USER_SITE:  # outside a virtual environment
            folders.append(sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")))
        for program in [chosen] if chosen else self.programs:
            if found := shutil.which(program, path=os.pathsep.join(folders)):
                return Path(found).absolute()
        return None

    @property
    def missing(self) -> str:
        if self.variable and os.environ.get(self.variable):
            return f"{self.variable} names {os.environ[self.variable]}, which is not a program"
        return f"{self.programs[0]} ({self.purpose}) was not found; install it: {self.fix}"

    def require(self) -> Path:
        if found := self.find():
            return found
        raise ToolError(self.missing, kind="missing_tool")


def _packaged(purpose: str, program: str, apt: str, brew: str, winget: str) -> Tool:
    return Tool(
        purpose,
        (program,),
        f"sudo apt install {apt}",
        f"brew install {brew}",
        f"winget install {winget}",
    )


ARM_GCC = _packaged(
    "the compiler for Cortex-M",
    "arm-none-eabi-gcc",
    "gcc-arm-none-eabi libnewlib-arm-none-eabi picolibc-arm-none-eabi",
    "--cask gcc-arm-embedded",
    "Arm.GnuArmEmbeddedToolchain",
)
RISCV_GCC = Tool(
    "the compiler for RISC-V",
    ("riscv64-unknown-elf-gcc",),
    "sudo apt install gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf",
    _GET_RISCV_GCC := "get a riscv64-unknown-elf-gcc that has picolibc, or use the Zephyr SDK",
    _GET_RISCV_GCC,
)
CMAKE = _packaged("the build system", "cmake", "cmake", "cmake", "Kitware.CMake")
NINJA = _packaged("the build tool", "ninja", "ninja-build", "ninja", "Ninja-build.Ninja")
GIT = _packaged("to fetch Zephyr", "git", "git", "git", "Git.Git")
ARM_OBJDUMP = replace(ARM_GCC, purpose="the disassembler", programs=("arm-none-eabi-objdump",))
QEMU = _packaged(
    "the emulator", "qemu-system-arm", "qemu-system-arm", "qemu", "SoftwareFreedomConservancy.QEMU"
)
RISCV_QEMU = _packaged(
    "the emulator for RISC-V",
    "qemu-system-riscv32",
    "qemu-system-misc",
    "qemu",
    "SoftwareFreedomConservancy.QEMU",
)
HOST_CC = Tool(
    "this computer's C compiler",
    ("cc", "gcc", "clang"),
    "sudo apt install gcc libc6-dev",
    "xcode-select --install",
    "winget install BrechtSanders.WinLibs.POSIX.UCRT",
    variable="CC",
)
RENODE = Tool(
    "the emulator behind --emulate",
    ("renode", "renode-cli"),
    "conda install -c conda-forge renode-cli",
    variable="MICROTICK_RENODE",
)
