"""What a board.toml may hold. docs/reference/boards.md describes each key."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from microtick.model.cores import core_named
from microtick.model.target import Fpu, Isa, Target
from microtick.targets.boards.fields import Positive, Table, power_of_two
from microtick.targets.boards.memory_regions import MemoryRegion, RegionName, TightlyCoupled
from microtick.targets.boards.memory_system import MemorySystem
from microtick.targets.boards.power import Power

Platform = Literal["zephyr", "baremetal", "host"]
Unit = Literal["cycles", "instructions", "nanoseconds"]
Supply = Literal["ldo", "smps", "external"]
Make = Literal["ST-LINK", "J-Link", "CMSIS-DAP"]

_SYSTEM_TIMER = "system timer"


def _beside_board_file(name: str, info: ValidationInfo) -> str:
    if info.context and not (info.context["folder"] / name).is_file():
        raise ValueError(f"there is no file {name} beside board.toml")
    return name


Word = Annotated[int, Field(strict=True, ge=0, le=0xFFFF_FFFF)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")]
BoardFile = Annotated[Name, AfterValidator(_beside_board_file)]


class RegisterWrite(Table):
    """Replaces the bits of `mask` with those of `value`."""

    address: Word
    value: Word
    mask: Word = 0xFFFF_FFFF


class ClockPreparation(RegisterWrite):
    """A step that a fast clock needs first, and that Zephyr leaves out."""

    above_mhz: Annotated[int, Field(strict=True, ge=0, lt=4000)] = 0
    wait: bool = False
    """Writes nothing, and waits until the bits read as `value`."""


class SlowTimer(Table):
    """A free-running 32-bit timer that resolves the counter's wraps and can stand in for it."""

    source: str
    address: Word
    capture_address: Word = 0
    counts_down: bool = False
    cycles_per_tick: Positive | None = None
    start: tuple[RegisterWrite, ...] = ()


class Counter(Table):
    source: str
    unit: Unit
    address: Word | None = None
    """Of a 32-bit up-counter. Without it, the counter is the core's own, if it has one."""
    capture_address: Word = 0
    """Of a register that must be written before each reading."""
    start: tuple[RegisterWrite, ...] = ()
    system_timer: bool = False
    """For a chip that leaves out the core's counter."""
    slow: SlowTimer | None = None

    @property
    def slow_source(self) -> str:
        return self.slow.source if self.slow else _SYSTEM_TIMER


class Stack(Table):
    reserve_bytes: Positive = 640
    """For the firmware around the model, and for one exception frame."""
    margin_percent: Annotated[int, Field(strict=True, ge=0)] = 25
    unbounded_bytes: Positive = 8192
    """For when the compiler gives no bound on the model's use."""
    guard_bytes: Annotated[Word, AfterValidator(power_of_two)] = 0x100_0000
    """How much of the address space below RAM is write-protected."""


class Reading(Table):
    """A field of a register that the device reports with each result."""

    address: Word
    mask: Annotated[Word, Field(gt=0)]
    names: tuple[str, ...] = ()
    """What to record in place of the values 0, 1 and so on."""
    max_mhz: tuple[Positive, ...] = ()
    """The fastest clock of the core that each of those values is rated for."""


class Revision(Table):
    name: str
    id: Word
    max_hz: Positive | None = None


class Chip(Table):
    """What chooses a board's corrections from boards/chips/."""

    name: str
    """As Zephyr's CONFIG_SOC has it."""
    supply: Supply | None = None
    """What feeds the core, on a chip that has a choice."""
    bus_divider: Positive | None = None
    """From the core's clock to that of the flash's bus, where they can differ."""


class Zephyr(Table):
    board: Annotated[str, Field(pattern=r"^[A-Za-z0-9_@./-]+$")]
    conf: BoardFile | None = None
    overlay: BoardFile | None = None
    select: tuple[Name, ...] = ()
    """Kconfig symbols that have no prompt, and so cannot be set in `conf`."""
    other_clocks: dict[Annotated[int, Field(gt=0)], BoardFile] = Field(default_factory=dict)
    """Overlays by the MHz that they set, applied after `overlay`."""
    before_clock_rises: tuple[ClockPreparation, ...] = ()
    once_pll_is_set: tuple[ClockPreparation, ...] = ()
    after_boot: tuple[RegisterWrite, ...] = ()
    snippets: tuple[Name, ...] = ()
    board_root: Path | None = None
    modules: tuple[Name, ...] = ()
    """The west projects that it needs beside CMSIS, such as its vendor's HAL."""
    ram_node: Annotated[str, Field(pattern=r"^[a-z_][a-z0-9_]*$")] | None = None
    """The label of the RAM's node, which a firmware may narrow to one of its banks."""


class BareMetal(Table):
    """For emulated boards, which have no clock tree and no pins to set up."""

    flags: tuple[str, ...] | None = None
    flash_address: Word
    ram_address: Word
    uart: Literal["cmsdk", "nrf51", "ns16550"] = "cmsdk"
    uart_address: Word
    uart_rx_irq: Word
    plic_address: Word | None = None
    mtime_address: Word | None = None
    """These two are for RISC-V."""


class Qemu(Table):
    machine: str
    options: tuple[str, ...] = ()

    @property
    def arguments(self) -> tuple[str, ...]:
        return ("-M", self.machine, *self.options)


class Renode(Table):
    platform: BoardFile | None = None
    chip: str = ""
    """Without a platform, Renode's own for this chip serves."""
    uart: Name | Word
    """The console's name in the platform, or its address in one of Renode's own."""

    @model_validator(mode="after")
    def _names_a_platform(self) -> Self:
        if not (self.platform or self.chip):
            raise ValueError("needs a platform or a chip")
        if self.platform and isinstance(self.uart, int):
            raise ValueError("needs the uart's name in that platform")
        return self


class Flash(Table):
    runners: Annotated[tuple[Name, ...], Field(min_length=1)]
    probe: Make | None = None
    """The probe that is part of the board, and so is there whenever the board is."""
    port: int | None = None
    """Which of the probe's serial ports carries the console: -1 is the last, and None any."""
    console: Literal["uart", "usb"] = "uart"
    baud: Positive = 115_200


def _core(name: str, flags: tuple[str, ...] | None, fpu: Fpu | None = None, **own: Any) -> Target:
    """A board's own compiler flags describe even a Cortex-M that has another name."""
    try:
        core = core_named(name)
    except ValueError as error:
        if not flags:
            raise ValueError(f"core: {error}") from error
        core = Target(name, "cortex_m", fpu=fpu or "none")
    fpu = "none" if "-mfloat-abi=soft" in (flags or ()) else fpu or core.fpu
    core = replace(core, **own).with_fpu(fpu)
    return core if flags is None else replace(core, flags=flags)


class Board(Table):
    folder: Path
    toml: Annotated[str, Field(repr=False)]
    """The text that this was read from. Generated projects keep a copy."""
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.@-]*$")]
    description: str = ""
    derived_from: str | None = None
    """The Zephyr that gave whatever the user's file did not."""
    aliases: tuple[str, ...] = ()
    chip: Chip | None = None
    core: str
    isa: Isa
    fpu: Fpu | None = None
    hz: Positive | None = None
    """The nominal clock of the core."""
    ram_bytes: Positive | None = None
    flash_bytes: Positive | None = None
    runs_from_ram: bool = False
    """The whole image is loaded there, so code and weights take RAM too."""
    boot_address: Word | None = None
    """Where the core fetches its first two vectors, if that is not the start of the image."""
    clock: Counter
    stack: Stack = Stack()
    readings: dict[Name, Reading] = Field(default_factory=dict)
    revisions: tuple[Revision, ...] = ()
    zephyr: Zephyr | None = None
    baremetal: BareMetal | None = None
    qemu: Qemu | None = None
    renode: Renode | None = None
    flash: Flash | None = None
    regions: dict[RegionName, MemoryRegion] = Field(default_factory=dict)
    tcm: TightlyCoupled | None = None
    memory_system: MemorySystem | None = None
    memory_system_from: str | None = None
    """The built-in board of the same series that it was taken from."""
    npu: str | None = None
    power: Power | None = None

    @property
    def cpu(self) -> Target:
        """The core, with what this board's file changes."""
        flags = self.baremetal.flags if self.baremetal else None
        core = _core(self.core, flags, self.fpu, isa=self.isa)
        if self.clock.address is not None:
            return replace(core, counter="register")
        return replace(core, counter="system") if self.clock.system_timer else core

    @property
    def kind(self) -> Literal["qemu", "hardware", "host"]:
        if self.cpu.family == "host":
            return "host"
        return "qemu" if self.qemu else "hardware"

    @property
    def platforms(self) -> tuple[Platform, ...]:
        offered: dict[Platform, object] = {
            "zephyr": self.zephyr,
            "baremetal": self.baremetal,
            "host": self.kind == "host",
        }
        return tuple(platform for platform, table in offered.items() if table)

    @property
    def files(self) -> tuple[str, ...]:
        """The files beside board.toml that it names."""
        names = [self.renode.platform if self.renode else None]
        if self.zephyr:
            names += [self.zephyr.conf, self.zephyr.overlay, *self.zephyr.other_clocks.values()]
        return tuple(name for name in names if name)

    @model_validator(mode="before")
    @classmethod
    def _take_the_rest_from_the_core(cls, fields: dict[str, Any]) -> dict[str, Any]:
        name, clock = fields.get("core"), fields.get("clock", {})
        if not (isinstance(name, str) and isinstance(clock, dict)):
            return fields
        baremetal = fields.get("baremetal")
        flags = baremetal.get("flags") if isinstance(baremetal, dict) else None
        core = _core(name, tuple(flags) if isinstance(flags, list) else None)
        usual = {"unit": "instructions" if "qemu" in fields else "cycles"}
        if "address" not in clock:
            own = "mcycle" if core.family == "riscv" else "DWT cycle counter"
            has_none = core.counter == "system" or clock.get("system_timer")
            usual["source"] = _SYSTEM_TIMER if has_none else own
        return {"isa": core.isa, **fields, "clock": usual | clock}

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> Self:
        unit = {"host": "nanoseconds", "qemu": "instructions", "hardware": "cycles"}[self.kind]
        if self.clock.unit != unit:
            raise ValueError(f'clock.unit: must be "{unit}" on a {self.kind} board')
        if self.kind == "host":
            return self
        slow, core = self.clock.slow, self.cpu
        needed: dict[str, object] = {
            "ram_bytes": self.ram_bytes,
            "flash_bytes": self.flash_bytes,
            "zephyr": self.platforms,
        }
        if self.baremetal and core.family == "riscv":
            needed["baremetal.plic_address"] = self.baremetal.plic_address
            needed["baremetal.mtime_address"] = self.baremetal.mtime_address
        if self.baremetal or self.qemu:
            needed["hz"] = self.hz
        if self.kind == "hardware":
            needed["clock.slow.cycles_per_tick"] = not slow or slow.cycles_per_tick
            needed["zephyr"] = self.zephyr
        else:
            needed["clock.address"] = core.counter != "system"
        # SysTick's interrupt would spoil an exact count, and only Zephyr serves it.
        if (self.qemu and core.family == "cortex_m") or (self.baremetal and not self.qemu):
            needed["clock.slow"] = slow
        for key, value in needed.items():
            if not value:
                raise ValueError(f"{key}: is required on a {self.kind} board")
        return self
