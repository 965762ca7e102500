"""Whether a workspace has the west projects that a board needs."""

import os
from collections.abc import Sequence
from pathlib import Path

from microtick.errors import ToolError
from microtick.targets.firmware.workspace import WEST, Workspace

_LIMIT_S = 120
# With these, Zephyr takes modules that west knows nothing of.
_OTHER_SOURCES = ("ZEPHYR_MODULES", "EXTRA_ZEPHYR_MODULES", "ZEPHYR_EXTRA_MODULES")


def cmsis_of(workspace: Workspace) -> str:
    return "cmsis_6" if workspace.is_at_least(4, 2) else "cmsis"


def missing_modules(workspace: Workspace, names: Sequence[str]) -> list[str]:
    if not names or any(os.environ.get(variable) for variable in _OTHER_SOURCES):
        return []
    listing = workspace.run([*WEST, "list", "--format", "{name} {abspath}"], _LIMIT_S)
    places = dict(line.partition(" ")[::2] for line in listing.output.splitlines())
    return [
        name for name in names if not (name in places and Path(places[name], "zephyr").is_dir())
    ]


def require_modules(workspace: Workspace, names: Sequence[str], target: str) -> None:
    if absent := missing_modules(workspace, names):
        raise ToolError(
            f"{target} needs {' and '.join(absent)}, which the workspace {workspace.top} lacks",
            fix=f"fetch that with `microtick setup --board {target}`",
            kind="missing_tool",
        )
