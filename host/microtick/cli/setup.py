import logging
from pathlib import Path

import click

from microtick.cli.common import FILE, emit, json_option
from microtick.errors import UsageError

_log = logging.getLogger(__name__)


@click.command("setup")
@click.option("--zephyr-base", type=FILE, metavar="DIR", help="Adopt this Zephyr.")
@click.option(
    "--dir",
    "folder",
    type=FILE,
    metavar="DIR",
    help="Where to make the workspace.  [default: in your data folder]",
)
@click.option(
    "--board", "boards", metavar="BOARD", multiple=True, help="Also fetch its vendor's HAL."
)
@json_option
def command(zephyr_base: Path | None, folder: Path | None, boards: tuple[str, ...]) -> None:
    """Fetch a small Zephyr workspace, or adopt yours, and remember it.

    If the fetch is interrupted, run the command again to resume it.
    """
    from microtick.targets import zephyr_setup
    from microtick.targets.firmware.workspace import find_workspace, remember, workspace_at
    from microtick.targets.zephyr_boards.resolve import modules_of

    if zephyr_base and folder:
        raise UsageError("--dir does not apply with --zephyr-base")
    if zephyr_base:
        remember(workspace := workspace_at(zephyr_base, "--zephyr-base"))
    elif boards and not folder and (found := find_workspace()):
        workspace = found
    else:
        remember(workspace := zephyr_setup.fetch_workspace(folder or zephyr_setup.default_folder()))
    needed = sorted({module for board in boards for module in modules_of(board, workspace)})
    fetched = zephyr_setup.fetch_modules(workspace, needed)
    if not boards and (absent := " ".join(zephyr_setup.missing_basics(workspace))):
        _log.warning("the boards need more modules: cd %s && west update %s", workspace.top, absent)
    emit(
        {
            "zephyr_base": str(workspace.base),
            "zephyr_version": workspace.version,
            "fetched": fetched,
        },
        f"Using Zephyr {workspace.version} in {workspace.base}."
        + (f" Fetched {' and '.join(fetched)}." if fetched else ""),
    )
