"""The list of Zephyr's board targets, from `west boards`."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path

from microtick.errors import ToolError, UsageError
from microtick.system import process, progress
from microtick.system.cache import cached_folder, content_key
from microtick.system.files import write_atomically
from microtick.targets.boards.catalog import plain
from microtick.targets.firmware.workspace import WEST, Workspace
from microtick.targets.zephyr_boards.hals import hal_of

_LIMIT_S = 300
_COLUMNS = ("name", "full_name", "vendor", "dir", "qualifiers")
_ROOT_FOLDERS = ("boards", "soc", "dts", "snippets")
_NON_SECURE_MODULES = ("trusted-firmware-m", "mbedtls", "mcuboot")


@dataclass(frozen=True)
class Target:
    board: str
    qualifiers: str
    is_default: bool
    """Whether the board's name alone means this target."""
    full_name: str
    vendor: str
    arch: str | None
    """As the board's test metadata gives it. A board of the user's own may have none."""
    hal: str | None

    def name(self, revision: str = "") -> str:
        """As short as Zephyr takes it."""
        qualifiers = "" if self.is_default else f"/{self.qualifiers}"
        return f"{self.board}{revision and '@'}{revision}{qualifiers}"

    @property
    def spellings(self) -> set[str]:
        """With or without the name of the chip."""
        variant = self.qualifiers.partition("/")[2]
        names = (self.name(), f"{self.board}/{self.qualifiers}", f"{self.board}//{variant}")
        return set(map(plain, names))

    @property
    def modules(self) -> tuple[str, ...]:
        needed = _NON_SECURE_MODULES if self.qualifiers.endswith("/ns") else ()
        return (self.hal, *needed) if self.hal else needed


class Index:
    def __init__(self, workspace: Workspace, board_root: Path | None = None) -> None:
        self.workspace = workspace
        self.board_root = board_root and board_root.expanduser().resolve()
        if self.board_root and not (self.board_root / "boards").is_dir():
            raise UsageError(
                f"the board root {self.board_root} has no folder named boards",
                fix="name the folder above boards/VENDOR/BOARD",
            )

    @cached_property
    def root_state(self) -> str:
        """Changes with every edit to the user's own tree."""
        root = self.board_root
        paths = (path for name in _ROOT_FOLDERS if root for path in (root / name).rglob("*"))
        files = sorted(path for path in paths if path.is_file())
        return content_key(*(part for path in files for part in (bytes(path), path.read_bytes())))

    @cached_property
    def _state(self) -> str:
        files = sorted(self.workspace.base.glob("boards/*/*/board.yml"))
        times = [path.stat().st_mtime_ns for path in files]
        return content_key(self.workspace.state, str(times), self.root_state)

    def targets(self, *, afresh: bool = False) -> list[Target]:
        key = content_key(repr(Target.__match_args__), self._state)
        file = cached_folder("zephyr-index", key, lambda folder: None) / "targets.json"
        if not afresh:
            with suppress(OSError):
                return [Target(*row) for row in json.loads(file.read_bytes())]
        targets = list(self._ask())
        write_atomically(file, json.dumps(list(map(astuple, targets))))
        return targets

    def find(self, name: str, others: Sequence[str] = ()) -> tuple[Target, str]:
        """The target and the revision. `others` are further names that the user may have meant."""
        revision = found[1] if (found := re.search(r"@([^/]+)", name.strip())) else ""
        wanted = plain(re.sub(r"@[^/]+", "", name))
        # A module that was fetched since the last look may have brought the board.
        for afresh in (False, True):
            targets = self.targets(afresh=afresh)
            likely = (each for each in targets if wanted.startswith(plain(each.board)))
            if target := next((each for each in likely if wanted in each.spellings), None):
                return target, revision
            board = plain(re.split("[@/]", name)[0])
            if choices := [each.name() for each in targets if plain(each.board) == board]:
                raise UsageError(
                    f"'{name}' is not one of the board's targets",
                    fix=f"use {' or '.join(choices)}",
                    kind="unknown_board",
                )
        close = difflib.get_close_matches(wanted, [*others, *(each.board for each in targets)], n=1)
        guess = f" (did you mean {close[0]}?)" if close else ""
        raise UsageError(
            f"unknown board '{name}'{guess}",
            fix=f"search microtick's and Zephyr {self.workspace.version}'s with `microtick boards "
            "WORD`; one of your own needs --board-root, or the path of its board.toml",
            kind="unknown_board",
        )

    def _ask(self) -> Iterator[Target]:
        root = self.board_root
        roots = [f"--{kind}-root={root}" for kind in ("board", "soc") if root]
        columns = "\t".join(f"{{{column}}}" for column in _COLUMNS)
        with progress.step("Listing Zephyr's boards"):
            listing = self.workspace.run([*WEST, "boards", "--format", columns, *roots], _LIMIT_S)
        if listing.status != 0:
            cause = " ".join(process.last_lines(listing.output, 3).split())
            raise ToolError(f"west cannot list Zephyr's boards: {cause}", kind="zephyr")
        hals = self._hals_by_chip()
        rows = (line.split("\t") for line in listing.output.splitlines())
        for board, full_name, vendor, folder, listed in (
            r for r in rows if len(r) == len(_COLUMNS)
        ):
            arches = _arches_in(Path(folder))
            all_qualifiers = listed.split(",")
            chips = {each.partition("/")[0] for each in all_qualifiers}
            for qualifiers in all_qualifiers:
                is_default = chips == {qualifiers}
                arch = arches.get(f"{board}/{qualifiers}") or (
                    arches.get(board) if is_default else None
                )
                hal = hals.get(qualifiers.partition("/")[0])
                yield Target(board, qualifiers, is_default, full_name, vendor, arch, hal)

    def _hals_by_chip(self) -> dict[str, str | None]:
        socs = self.workspace.base / "soc"
        return {
            chip: hal_of(path.parent.relative_to(socs).as_posix())
            for path in socs.rglob("soc.yml")
            for chip in re.findall(r"\bname: *(\S+)", path.read_text(errors="replace"))
        }


def _arches_in(folder: Path) -> dict[str, str]:
    """By target. Only two keys are read, since parsing a thousand files would take seconds."""
    arches = {}
    for path in folder.glob("*.yaml"):
        text = path.read_text(errors="replace")
        keys = dict(re.findall(r"""^(identifier|arch): *["']?([^\s"']+)""", text, re.MULTILINE))
        if len(keys) == 2:
            arches[re.sub(r"@[^/]+", "", keys["identifier"])] = keys["arch"]
    return arches
