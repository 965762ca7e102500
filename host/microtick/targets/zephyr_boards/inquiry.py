"""Asking Zephyr about a board, with a build that only configures."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from microtick.errors import ToolError, UsageError
from microtick.system import process, progress, tools
from microtick.system.cache import cached_texts
from microtick.system.files import write_atomically
from microtick.system.locks import exclusive
from microtick.targets.boards.schema import Zephyr
from microtick.targets.firmware import paths, reads
from microtick.targets.firmware.complaint import first_complaint
from microtick.targets.firmware.kconfig import read_config
from microtick.targets.firmware.templates import render_tree
from microtick.targets.firmware.toolchain import zephyr_toolchain
from microtick.targets.zephyr_boards.index import Index

SUPPORTED_ARCHES = ("arm", "riscv")
_LIMIT_S = 1800
_ANSWER = "answer.json"


@dataclass(frozen=True)
class Answer:
    config: dict[str, str]
    devicetree: dict[str, Any]
    """As firmware_templates/inquiry/read_devicetree.py prints it."""
    runners: list[str]
    """Those that can flash the board, its default first."""


def ask(zephyr: Zephyr, conf: str, overlay: str, arch: str | None, index: Index) -> Answer:
    """`conf` and `overlay` are texts. `arch` is what the board is expected to have, if anything."""
    if arch and arch not in SUPPORTED_ARCHES:
        raise _unsupported(zephyr.board, f"its architecture is {arch}")
    context = {"board": {"zephyr": zephyr}, "conf": conf, "overlay": overlay}
    files = render_tree("inquiry", "", context) | render_tree("zephyr/cmake", "cmake/", context)
    workspace = index.workspace
    paths.check_cache("zephyr")
    state = zephyr.board, workspace.state, str(workspace.settings), index.root_state
    folder = cached_texts("zephyr-answers", files, *state)
    build, file = folder / "build", folder / _ANSWER
    with exclusive(f"the project {folder}"):
        if not reads.is_current(build, file):
            file.unlink(missing_ok=True)
            with (
                progress.step(f"Asking Zephyr about {zephyr.board}"),
                reads.followed(build, workspace, only_configures=True),
            ):
                answer = _configure(folder, zephyr, arch, index)
            write_atomically(file, json.dumps(asdict(answer)))
        return Answer(**json.loads(file.read_bytes()))


def _configure(folder: Path, zephyr: Zephyr, arch: str | None, index: Index) -> Answer:
    import yaml

    build, log = folder / "build", folder / "configure.log"
    compiler = tools.RISCV_GCC if arch == "riscv" else tools.ARM_GCC
    toolchain = zephyr_toolchain(zephyr, compiler, index.workspace)
    command, top = toolchain.configure(folder, build), index.workspace.top
    finished = process.run(command, timeout_s=_LIMIT_S, cwd=top, env=toolchain.env)
    log.write_text(finished.output, encoding="utf-8")
    # Kconfig runs before the compiler is tried, so it names the core even where that fails.
    if config := read_config(build):
        _check_core(zephyr.board, config)
    if "RISCV" in config and arch != "riscv":
        shutil.rmtree(build)
        return _configure(folder, zephyr, "riscv", index)
    if finished.status != 0:
        if "Zephyr-sdk" in finished.output and "ZEPHYR_TOOLCHAIN_VARIANT" not in toolchain.env:
            compiler.require()
        cause = first_complaint(finished.output) if finished.status else "it did not end"
        raise ToolError(
            f"Zephyr cannot configure {zephyr.board}: {cause} (log: {log})", kind="build"
        )
    path = build / "zephyr" / "runners.yaml"
    listed = yaml.safe_load(path.read_bytes()) if path.exists() else {}
    runners = sorted(
        listed.get("runners") or (), key=lambda name: name != listed.get("flash-runner")
    )
    return Answer(config, json.loads((build / "devicetree.json").read_bytes()), runners)


def _check_core(target: str, config: dict[str, str]) -> None:
    arch = config.get("ARCH")
    if arch not in SUPPORTED_ARCHES:
        raise _unsupported(target, f"its architecture is {arch}")
    if arch == "arm" and "CPU_CORTEX_M" not in config:
        raise _unsupported(target, "its core is a Cortex-A or Cortex-R")
    if "64BIT" in config:
        raise _unsupported(target, "its core has 64 bits")


def _unsupported(target: str, cause: str) -> UsageError:
    return UsageError(
        f"{target} is not supported: {cause}",
        fix="use a board with a Cortex-M or a 32-bit RISC-V core",
        kind="unsupported",
    )
