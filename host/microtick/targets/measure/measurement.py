"""What a device measured, before it is compared with a reference."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from microtick.model import RowFeed
from microtick.targets.boards.schema import Platform, Unit


@dataclass(frozen=True)
class DeviceClock:
    source: str
    unit: Unit
    hz: int | None
    """From the device's clock tree if it can read that, else as declared. Only for cycles, and
    None where the host's clock contradicts it."""
    emulated: bool


@dataclass(frozen=True)
class OutputDescription:
    name: str
    shape: tuple[int, ...]
    dtype: str
    nbytes: int


@dataclass(frozen=True)
class LayerDescription:
    name: str
    op: str
    macs: int


@dataclass(frozen=True)
class FirmwareDescription:
    """What the firmware says about itself, so that a reader needs nothing else."""

    model_name: str
    model_sha256: str
    macs: int | None
    arena_bytes: int
    board: str
    platform: Platform
    warmup: int
    outputs: tuple[OutputDescription, ...]
    layers: tuple[LayerDescription, ...]
    """Empty unless the layers were timed."""
    function: str | None = None
    """Of the user's own code, if that is what was timed."""
    feed: RowFeed | None = None


@dataclass(frozen=True)
class BuiltInCheck:
    """What standalone firmware says of its own check of the outputs."""

    reference: str | None
    tolerances: tuple[float, ...]
    notes: tuple[str, ...]
    max_difference: float
    vouches: bool


@dataclass(frozen=True)
class Rating:
    """The fastest clock that one of the chip's settings allows."""

    setting: str
    max_mhz: int
    fix: str


@dataclass(frozen=True, kw_only=True)
class DeviceState:
    firmware: FirmwareDescription
    clock: DeviceClock
    stack_size_bytes: int | None
    stack_used_bytes: int | None
    readings: Mapping[str, int | bool | str]
    """Only what was read on the device: its clock, caches, wait states and so on."""
    warnings: tuple[str, ...]
    ratings: tuple[Rating, ...]
    running_hz: int | None
    """The best that is known of the core's clock, for its ratings."""
    wraps_at: int | None
    """The count at which the counter wraps, if no slow timer would show it."""
    host_measured_hz: int | None = None
    """The device's clock against the host's. Only on a real board."""


@dataclass(frozen=True, kw_only=True)
class Report(DeviceState):
    build_id: str
    log: str = field(default="", compare=False)
    """The console text so far."""


@dataclass(frozen=True, kw_only=True)
class Measurement(Report):
    samples: tuple[int, ...]
    """One inference each, in the clock's unit."""
    layer_medians: tuple[int, ...]
    outputs: tuple[bytes, ...]
    """Of the last timed run."""
    self_check: bool | None
    """Whether every timed run gave the built-in expected output. None if there is none."""
    check: BuiltInCheck | None = None
    slowest_hop: int | None = None
    """Of all of a stream's. The samples are only the last."""
    earlier_outputs: tuple[tuple[bytes, ...], ...] = ()
    """Of a stream's hops before the last, where the host reads them."""
