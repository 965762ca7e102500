"""From what the user calls a board to a complete board file.

Zephyr's answer comes first, and a board file's own keys replace its. The outcome is kept in the
cache as a folder like those of the built-in boards, so nothing else has to know where it came from.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from microtick.errors import MicrotickError, ToolError
from microtick.system.cache import cached_texts
from microtick.system.files import read_text
from microtick.targets.boards import Board, catalog
from microtick.targets.boards.chips import series_of
from microtick.targets.boards.schema import Zephyr
from microtick.targets.firmware.workspace import Workspace, find_workspace, require_workspace
from microtick.targets.zephyr_boards import facts, rated_clocks
from microtick.targets.zephyr_boards.index import Index, Target
from microtick.targets.zephyr_boards.inquiry import Answer, ask
from microtick.targets.zephyr_boards.memory_regions import region_keys
from microtick.targets.zephyr_boards.probe_makes import make_of
from microtick.targets.zephyr_boards.siblings import borrowed_keys, named_core


@dataclass(frozen=True)
class Additions:
    """What the user adds to Zephyr's configuration of a board."""

    confs: tuple[Path, ...] = ()
    overlays: tuple[Path, ...] = ()
    snippets: tuple[str, ...] = ()
    board_root: Path | None = None


@dataclass(frozen=True)
class _Wanted:
    """The part of a board file that Zephyr is asked with."""

    zephyr: Zephyr


def resolve_board(
    name: str | Path,
    additions: Additions = Additions(),
    workspace: Callable[[], Workspace | None] = find_workspace,
    *,
    regions: bool = False,
    tcm: bool = False,
) -> Board:
    """A built-in board, a board file, or a target of Zephyr's. Only some need the workspace.

    With `regions` or `tcm`, the devicetree is asked for those if the file does not have them.
    """
    path, own = _locate(name, additions.board_root, workspace)
    if "zephyr" in own and "core" not in own:
        return _asked(path, own, additions, workspace() or require_workspace())
    board = catalog.board_of(path, own)
    lacks_memories = (regions and not board.regions) or (tcm and not board.tcm and workspace())
    if board.zephyr and (additions != Additions() or board.zephyr.board_root or lacks_memories):
        return _asked(path, own, additions, workspace() or require_workspace())
    if found := _workspace_that_changes(board, workspace) or _workspace_to_learn_chip_from(
        board, workspace
    ):
        with suppress(ToolError):
            return _asked(path, own, additions, found)
    return board


def _workspace_that_changes(
    board: Board, workspace: Callable[[], Workspace | None]
) -> Workspace | None:
    """If an overlay or the like reaches the board through the environment."""
    with suppress(MicrotickError):
        if board.kind == "hardware" and (found := workspace()) and found.may_change_boards:
            return found
    return None


def _workspace_to_learn_chip_from(
    board: Board, workspace: Callable[[], Workspace | None]
) -> Workspace | None:
    """If the file would get other corrections than its target's chip needs.

    Whatever keeps Zephyr from answering is left for a build to report: `analyze` needs no answer.
    """
    if board.kind != "hardware" or not board.zephyr or catalog.built_in_twin(board):
        return None
    try:
        targets = Index(found).targets() if (found := workspace()) else []
    except MicrotickError:
        return None
    wanted = catalog.plain(re.sub(r"@[^/]+", "", board.zephyr.board))
    chips = {each.qualifiers.partition("/")[0] for each in targets if wanted in each.spellings}
    named = board.chip.name if board.chip else ""
    is_wrong = chips - {named} and any(series_of(each, board.core) for each in (named, *chips))
    return found if is_wrong else None


def _asked(path: Path, own: dict[str, Any], additions: Additions, workspace: Workspace) -> Board:
    is_complete = "core" in own
    zephyr = catalog.validate(path, own, _Wanted).zephyr
    root = additions.board_root or (zephyr.board_root and own["folder"] / zephyr.board_root)
    index = Index(workspace, root)
    target, revision = index.find(zephyr.board)
    changes = {
        "board": zephyr.board if is_complete else target.name(revision),
        "board_root": index.board_root,
        "snippets": zephyr.snippets + additions.snippets,
        "modules": zephyr.modules or target.modules,
    }
    if additions != Additions() or workspace.may_change_boards:
        changes["ram_node"] = None  # the user may need all of the RAM, or have divided it
    conf = _joined(own["folder"], zephyr.conf, additions.confs)
    overlay = _joined(own["folder"], zephyr.overlay, additions.overlays)
    zephyr = catalog.validate(path, own | {"zephyr": own["zephyr"] | changes}, _Wanted).zephyr
    answer = ask(zephyr, conf, overlay, target.arch, index)
    if limit_hz := rated_clocks.exceeded_limit_hz(answer):
        # It comes first, so that a clock of the user's choice is refused, and not replaced.
        overlay = rated_clocks.overlay_for(limit_hz, answer) + overlay
        answer = ask(zephyr, conf, overlay, target.arch, index)
        if rated_clocks.exceeded_limit_hz(answer):
            raise rated_clocks.too_fast(zephyr.board, answer, limit_hz)
    if not is_complete:
        fields = _merged(_derived(target, revision, answer, index), own)
        fields = borrowed_keys(fields, answer.config.get("SOC_SERIES", "")) | fields
    elif "qemu" in own:
        fields = own
    elif additions == Additions() and not (root or limit_hz or workspace.may_change_boards):
        fields = own | {"chip": facts.chip(answer)}
    else:
        fields = _updated(own, answer)
    fields = region_keys(answer) | fields
    texts = {"conf": conf, "overlay": overlay}
    return _store(path, fields, zephyr, texts, rated_clocks.overlays_for_revisions(answer), index)


def modules_of(name: str, workspace: Workspace) -> tuple[str, ...]:
    """The west projects that the board needs. They need not be there yet."""
    path, own = _locate(name, None, lambda: workspace)
    if "zephyr" not in own:
        return ()
    zephyr = catalog.validate(path, own, _Wanted).zephyr
    if zephyr.modules:
        return zephyr.modules
    root = zephyr.board_root and own["folder"] / zephyr.board_root
    return Index(workspace, root).find(zephyr.board)[0].modules


def _locate(
    name: str | Path, board_root: Path | None, workspace: Callable[[], Workspace | None]
) -> tuple[Path, dict[str, Any]]:
    """The board's file and its keys. For a target of Zephyr's, those of the least such file."""
    if path := catalog.find_board_file(name):
        return path, catalog.read_fields(path)
    if not isinstance(name, str) or not (found := workspace()):
        raise catalog.unknown_board(name)
    built_in = catalog.list_boards()
    target, revision = Index(found, board_root).find(name, [board.name for board in built_in])
    for board in built_in:
        if board.zephyr and catalog.plain(board.zephyr.board) in target.spellings and not revision:
            return _locate(board.name, board_root, workspace)
    return Path(name), {"folder": Path(), "toml": "", "zephyr": {"board": target.name(revision)}}


def _joined(folder: Path, own: str | None, more: tuple[Path, ...]) -> str:
    paths = [folder / own, *more] if own else more
    return "".join(read_text(path).rstrip() + "\n" for path in paths)


def _derived(target: Target, revision: str, answer: Answer, index: Index) -> dict[str, Any]:
    keys = facts.board_keys(target.name(revision), answer)
    if answer.runners and (make := make_of(target.vendor, target.board, answer.runners[0])):
        keys["flash"]["probe"] = make
    return {
        "name": target.name().replace("/", "_") + (revision and f"@{revision}"),
        "description": target.full_name,
        "derived_from": f"Zephyr {index.workspace.version}",
        **keys,
        **named_core(keys["core"], answer.config.get("SOC_SERIES", "")),
    }


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Key by key, within tables too."""
    tables = (key for key in under.keys() & over.keys() if isinstance(over[key], dict))
    inner = {key: under[key] | over[key] for key in tables if isinstance(under[key], dict)}
    return {**under, **over, **inner}


def _updated(own: Mapping[str, Any], answer: Answer) -> dict[str, Any]:
    """A complete board, with the clock and the memories that the user's additions give it."""
    fields = {**own, **facts.speed_and_sizes(answer), "chip": facts.chip(answer)}
    if not facts.systick_counts_cycles(answer) and "hz" in own:
        fields["hz"] = own["hz"]  # Zephyr's is a constant, and the file may know better
    if "FPU" not in answer.config:
        fields["fpu"] = "none"
    if fields.get("hz") != own.get("hz"):
        # These hold at one clock only.
        fields.pop("memory_system", None)
        fields.pop("power", None)
        fields["clock"] = {key: each for key, each in own.get("clock", {}).items() if key != "slow"}
    return fields


def _store(
    path: Path,
    fields: dict[str, Any],
    zephyr: Zephyr,
    texts: Mapping[str, str],
    other_clocks: Mapping[int, str],
    index: Index,
) -> Board:
    import tomli_w

    table = zephyr.model_dump(mode="json", exclude_defaults=True, exclude=set(texts))
    # Any mistake is the user's, and is reported with their file's name.
    board = catalog.validate(path, fields | {"zephyr": table}, Board)
    files = {name: read_text(board.folder / name) for name in board.files}
    for key, text in texts.items():
        if text:
            table[key] = getattr(zephyr, key) or f"zephyr.{key}"
            files[table[key]] = text
    for mhz in other_clocks.keys() - zephyr.other_clocks.keys():
        table.setdefault("other_clocks", {})[str(mhz)] = name = f"rated_{mhz}mhz.overlay"
        files[name] = other_clocks[mhz]
    keys = {key: each for key, each in fields.items() if key not in ("folder", "toml")}
    # Through this line, an edit to the user's tree reaches the key of every build.
    state = f"# board_root: {index.root_state}\n" if index.board_root else ""
    files[catalog.BOARD_FILE] = state + tomli_w.dumps({"schema": 1, **keys, "zephyr": table})
    return catalog.find_board(cached_texts("boards", files))
