"""What shapes a firmware, beside the model and the board."""

import json
import re
from dataclasses import dataclass
from typing import Literal

from microtick.errors import UsageError
from microtick.targets.boards import Board, Platform
from microtick.targets.firmware.pins import Pin

Mode = Literal["standalone", "rpc", "app"]
ConsoleKind = Literal["usb", "rtt"]

# Standalone firmware keeps every sample in RAM, at 8 bytes each.
MAX_RUNS = 10_000
_MAX_STACK_BYTES = 1 << 30
_DEFINITION = re.compile(r"[A-Za-z_]\w*(=[^\n;]*)?", re.ASCII)


@dataclass(frozen=True)
class Vectors:
    """The data built into standalone firmware: raw tensors, in the model's order."""

    inputs: tuple[bytes, ...]
    expected: tuple[bytes, ...] | None = None
    tolerances: tuple[float, ...] = ()
    """One for each output, or none for an exact match."""
    reference: str | None = None
    """Who vouches for the expected output."""
    independent: bool = True
    """False if that shares microtick's importer."""
    blind_spots: tuple[str, ...] = ()
    """Notes on why the check could miss a fault."""
    vouches: bool = True
    """False if no output follows the input, so that a match verifies nothing."""
    hops: int = 1
    """Of a stream. Each input and expected output holds so many, one after the other."""

    @property
    def description(self) -> str:
        """The "check" member of a report, which docs/internals/wire-protocol.md specifies."""
        said = {
            "reference": self.reference,
            "tolerances": self.tolerances,
            "notes": self.blind_spots,
            "vouches": self.vouches,
        }
        return json.dumps(said, separators=(",", ":"))


@dataclass(frozen=True)
class FirmwareOptions:
    platform: Platform
    mode: Mode = "standalone"
    runs: int = 10
    warmup: int = 1
    layers: bool = False
    stack_bytes: int | None = None
    """None sizes the stack from the compiler's stack-usage data."""
    clock_mhz: int | None = None
    """One of the board's other clocks, in place of its nominal one."""
    tcm: bool = False
    """Puts the arena and the model's code in the tightly coupled memories."""
    weights_region: str | None = None
    arena_region: str | None = None
    """These two are memory regions of the devicetree, as the user named them."""
    definitions: tuple[str, ...] = ()
    """NAME or NAME=VALUE, for the model's sources."""
    console: ConsoleKind | None = None
    """In place of the one that Zephyr's board has chosen."""
    marker: Pin | None = None
    """It is high around each inference."""

    def __post_init__(self) -> None:
        _require_range("--runs", self.runs, 1, MAX_RUNS)
        _require_range("--warmup", self.warmup, 0, MAX_RUNS)
        if self.stack_bytes is not None:
            _require_range("--stack-size", self.stack_bytes, 1, _MAX_STACK_BYTES)
        if self.tcm and self.console == "rtt":
            raise UsageError("--console rtt needs the DTCM that --tcm takes; leave one out")
        for definition in self.definitions:
            if not _DEFINITION.fullmatch(definition):
                raise UsageError(f"the compile definition {definition!r} is not NAME or NAME=VALUE")

    def check(self, board: Board) -> None:
        """Refuses a platform or a clock that the board does not offer."""
        if self.platform not in board.platforms:
            raise UsageError(
                f"{board.name} has no {self.platform} port, only {' and '.join(board.platforms)}; "
                "leave out --platform"
            )
        offered = [board.hz // 1_000_000] if board.hz else []
        if board.zephyr and self.platform == "zephyr":
            offered += board.zephyr.other_clocks
        if self.clock_mhz is not None and self.clock_mhz not in offered:
            choices = f"; it offers {' and '.join(map(str, offered))}" if offered else ""
            raise UsageError(
                f"--clock-mhz {self.clock_mhz} does not apply to {board.name}{choices}"
            )

    def hz(self, board: Board) -> int | None:
        return self.clock_mhz * 1_000_000 if self.clock_mhz else board.hz


def _require_range(flag: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise UsageError(f"{flag} must be between {least} and {most}, not {value}")
