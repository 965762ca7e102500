"""The Zephyr module that times the regions of the user's own application."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from microtick.errors import UsageError
from microtick.system.files import read_text
from microtick.targets.boards import Board
from microtick.targets.firmware import elf, manifest, paths
from microtick.targets.firmware.manifest import Manifest
from microtick.targets.firmware.options import FirmwareOptions
from microtick.targets.firmware.placement import Placement
from microtick.targets.firmware.project import RenderedProject, board_folder, describe
from microtick.targets.firmware.templates import render_tree

# What it shares with the firmware for a model: the folder, where its files go, and their stems.
_SHARED = (
    ("common", "src/", "mt_clock mt_config mt_frame mt_message mt_model mt_port mt_stack mt_text"),
    ("common/mcu", "src/", "mt_clock mt_mcu"),
    ("common/{family}", "src/", "mt_core"),
    ("zephyr/src", "src/", "mt_port"),
    ("zephyr", "", "placement"),
    ("zephyr/cmake", "cmake/", ""),
    ("project/cmake", "cmake/", "build_id tools"),
    ("regions", "", ""),
)


def check_application(app: Path) -> None:
    if not (app / "CMakeLists.txt").is_file():
        cause = "has no CMakeLists.txt" if app.is_dir() else "is not a folder"
        fix = "name the folder that `west build` takes"
        raise UsageError(f"--app {app} {cause}", fix=fix)
    if obstacle := paths.obstacle(app, "zephyr"):
        raise UsageError(obstacle, fix="put the application in another folder")


def render_module(
    app: Path,
    title: str,
    board: Board,
    options: FirmwareOptions,
    confs: Sequence[Path] = (),
    overlays: Sequence[Path] = (),
) -> RenderedProject:
    """A real board's clock and timers are the application's, so its file's settings stay out.

    A QEMU board's describe the machine that is emulated, and hold the user's additions already.
    """
    assert board.zephyr
    if board.kind == "qemu":
        own = (board.zephyr.conf, board.zephyr.overlay)
        confs, overlays = ([board.folder / name] if name else [] for name in own)
    else:
        board = board.model_copy(update={"clock": board.clock.model_copy(update={"slow": None})})
    context = {
        "model": None,
        "title": title,
        # As part of the cache's key, this has the application's models generated again.
        "version": metadata.version("microtick"),
        "board": board,
        "options": options,
        "placement": Placement(),
        "hz": board.hz,
        "conf": "\n".join(map(read_text, confs)),
        "overlay": "\n".join(map(read_text, overlays)),
        "description": describe(board, options, model=title, hz=None),
    }
    facts = Manifest("zephyr", "app", None, title, "", None, 0, app=str(app.resolve()))
    files = {manifest.FILE: facts.to_text(), **board_folder(board)}
    for folder, place, stems in _SHARED:
        source = folder.format(family=board.cpu.family)
        files |= render_tree(source, place, context, recurse=not stems, stems=stems.split())
    return RenderedProject(board, facts, files)


def region_names(image: Path) -> list[str]:
    """Refuses an image whose marks cannot give a time."""
    marks = elf.section_data(image, "microtick_marks").decode(errors="replace").split("\0")
    begun, ended = ([mark[1:] for mark in marks if mark[:1] == sign] for sign in "+-")
    if not begun + ended:
        fix = 'include <microtick.h>, and add MICROTICK_BEGIN("name") and MICROTICK_END("name")'
        raise UsageError("the application has no regions", fix=fix)
    if "" in begun + ended:
        raise UsageError("a region of the application has an empty name")
    halves = [f'"{name}" has no MICROTICK_END' for name in sorted({*begun} - {*ended})]
    halves += [f'"{name}" has no MICROTICK_BEGIN' for name in sorted({*ended} - {*begun})]
    if halves:
        raise UsageError(f"the region {', and '.join(halves)}")
    return list(dict.fromkeys(begun))
