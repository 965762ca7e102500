"""One model on one board: what the options come to, and then what was compiled for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from microtick.compiler import CompileOptions, RelaxModule
from microtick.jobs.option import Case
from microtick.jobs.settings import Settings
from microtick.jobs.stages.source import source_of
from microtick.model import CompiledModel
from microtick.results.times import Unit
from microtick.sources.reference import Reference
from microtick.sources.source import Archive, Code, Source
from microtick.targets.boards import Board, Platform
from microtick.targets.devices import DeviceOptions
from microtick.targets.firmware import FirmwareOptions
from microtick.targets.firmware.pins import pin_named
from microtick.targets.firmware.placement import Placement, placement_of


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    source: Source
    board: Board
    firmware: FirmwareOptions
    device: DeviceOptions
    model_only: bool = False

    @property
    def is_emulated(self) -> bool:
        return self.board.kind == "qemu" or self.device.emulate

    @property
    def is_on_silicon(self) -> bool:
        return self.board.kind == "hardware" and not self.is_emulated

    @property
    def unit(self) -> Unit:
        return "instructions" if self.is_emulated else self.board.clock.unit

    @property
    def placement(self) -> Placement:
        return placement_of(self.board, self.firmware)

    def with_firmware(self, **changes: Any) -> Self:
        return replace(self, firmware=replace(self.firmware, **changes))


@dataclass(frozen=True)
class Compiled:
    deployment: Deployment
    options: CompileOptions
    """With the limit on the arena that the board has called for, if any."""
    model: CompiledModel

    @cached_property
    def reference(self) -> Reference | None:
        return self.deployment.source.reference(self.options, self.model)

    def with_firmware(self, **changes: Any) -> Self:
        return replace(self, deployment=self.deployment.with_firmware(**changes))


def deploy(
    model: Path | RelaxModule, settings: Settings, *, model_only: bool = False
) -> Deployment:
    """It is quick, and refuses the options that do not apply."""
    # Before Zephyr is asked in vain.
    is_bare = settings.platform == "baremetal" and not model_only
    settings.refuse({Case.MODEL_ONLY: model_only, Case.NO_ZEPHYR: is_bare})
    board, source = settings.resolved_board(), source_of(model, settings)
    device = settings.device(board.name, str(settings.board))
    firmware = FirmwareOptions(
        platform=_platform(settings, board, model_only),
        mode="rpc" if settings.mode == "rpc" else "standalone",
        runs=settings.runs,
        warmup=settings.warmup,
        layers=settings.layers,
        stack_bytes=settings.stack_size,
        clock_mhz=settings.clock_mhz,
        tcm=settings.tcm,
        weights_region=settings.weights_region,
        arena_region=settings.arena_region,
        console=settings.console,
        marker=pin_named(settings.marker_pin) if settings.marker_pin is not None else None,
    )
    deployment = Deployment(settings, source, board, firmware, device, model_only)
    settings.refuse(_cases(deployment), board.name)
    firmware.check(board)
    return deployment


def _platform(settings: Settings, board: Board, model_only: bool) -> Platform:
    """Zephyr, unless the board can do without and no workspace is found."""
    if settings.platform or model_only or len(board.platforms) == 1:
        return settings.platform or board.platforms[0]
    return "zephyr" if settings.workspace() else "baremetal"


def device_cases(settings: Settings, board: Board, device: DeviceOptions) -> dict[Case, object]:
    return {
        Case.NO_HARDWARE: board.kind != "hardware" and not device.is_loaded_otherwise,
        Case.NO_FLASH: settings.no_flash,
        Case.REMOTE: device.is_remote,
        Case.EMULATED: settings.emulate,
        Case.NO_RENODE: not board.renode,
    }


def _cases(deployment: Deployment) -> dict[Case, object]:
    settings, board, model_only = deployment.settings, deployment.board, deployment.model_only
    is_code, on_vm = isinstance(deployment.source, Code), settings.executor == "vm"
    return {
        Case.MODEL_ONLY: model_only,
        Case.ARCHIVE: isinstance(deployment.source, Archive),
        Case.NO_ARCHIVE: not isinstance(deployment.source, Archive),
        Case.CODE: is_code,
        Case.CODE_ALONE: is_code and not settings.beside,
        Case.NO_CODE: not is_code,
        Case.NO_REFERENCE: is_code and not settings.reference,
        Case.UNTRACED: not (deployment.is_emulated or settings.estimate),
        Case.NO_STREAM: not settings.stream,
        Case.HOPS: settings.stream,
        Case.VM: on_vm,
        Case.NO_VM: not on_vm,
        Case.LOCAL_VM: on_vm and settings.rpc is None,
        Case.HOST: board.kind == "host",
        Case.NO_HOST: board.kind != "host",
        **device_cases(settings, board, deployment.device),
        Case.NO_PINS: board.kind != "hardware",
        Case.NO_TCM: not (board.tcm and deployment.firmware.platform == "zephyr"),
        Case.NO_ZEPHYR: deployment.firmware.platform != "zephyr" and not model_only,
    }
