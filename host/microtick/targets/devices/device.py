"""A running device, and the options that choose one."""

from dataclasses import dataclass
from pathlib import Path

from microtick.errors import UsageError
from microtick.targets.boards import Board
from microtick.targets.firmware.options import ConsoleKind
from microtick.targets.link.stream import Stream


@dataclass(frozen=True)
class Device:
    stream: Stream
    emulator: str | None = None
    """Its name, if microtick started one."""
    from_reset: bool = False
    """Whether the stream starts with the firmware's first byte."""
    slack_s: float = 3.0
    """How long the device may lag for reasons other than the model's work."""
    work_per_s: float | None = None
    """The fewest instructions a second to reckon with. None goes by the board's clock."""
    baud: int | None = None
    """None where the line has no such rate."""
    has_true_settings: bool = True
    """Not so an emulator's stock platform, whose clock tree and voltages read as anything."""


@dataclass(frozen=True)
class DeviceOptions:
    """Each field is the option of that name."""

    emulate: bool = False
    port: str | None = None
    probe: str | None = None
    runner: str | None = None
    no_flash: bool = False
    flash_command: str | None = None
    labgrid: Path | None = None
    """An environment file."""
    place: str | None = None
    console: ConsoleKind | None = None
    """None for the board's own."""

    @property
    def is_remote(self) -> bool:
        return bool(self.labgrid or self.place)

    @property
    def is_loaded_otherwise(self) -> bool:
        """Whether neither west nor an emulator of microtick's gets the image going."""
        return bool(self.is_remote or self.no_flash or self.flash_command)

    def check(self, board: Board) -> None:
        """Refuses a physical board that cannot be flashed as asked."""
        if self.console == "rtt" and self.is_remote:
            raise UsageError("--console rtt does not apply to a board that labgrid reaches")
        if board.kind != "hardware" or self.emulate or self.is_loaded_otherwise:
            return
        if not board.flash:
            raise UsageError(f"{board.name} has no [flash] in its board file; use --emulate")
        if self.runner is not None and self.runner not in board.flash.runners:
            runners = ", ".join(board.flash.runners)
            raise UsageError(
                f"--runner {self.runner} does not apply to {board.name}; use {runners}"
            )
