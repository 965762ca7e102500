"""The debug probes that are plugged in, found through their serial ports."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from serial.tools.list_ports_common import ListPortInfo

from microtick.errors import DeviceError, UsageError
from microtick.targets.boards.schema import Board, Make

_SEGGER = 0x1366
# By USB vendor and product.
_MODELS: dict[tuple[int | None, int | None], tuple[Make, str]] = {
    **{(0x0483, pid): ("ST-LINK", "ST-LINK/V2.1") for pid in (0x374B, 0x3752)},
    **{(0x0483, pid): ("ST-LINK", "STLINK-V3") for pid in (0x374E, 0x374F, 0x3753, 0x3754, 0x3757)},
    (0x0D28, 0x0204): ("CMSIS-DAP", "DAPLink"),
    (0x1FC9, 0x0090): ("CMSIS-DAP", "LPC-Link2"),
    (0x1FC9, 0x0143): ("CMSIS-DAP", "MCU-Link"),
    (0x2E8A, 0x000C): ("CMSIS-DAP", "Raspberry Pi Debug Probe"),
}


@dataclass(frozen=True)
class Probe:
    serial: str
    make: Make
    model: str
    ports: tuple[str, ...]
    usb_id: str
    """Its vendor and product, such as 0483:374b."""

    @property
    def port(self) -> str:
        return self.ports[0]

    def is_called(self, serial: str) -> bool:
        """USB pads a J-Link's number with zeros, which its label and SEGGER's tools leave out."""
        padding = "0" if self.make == "J-Link" else ""
        serial = serial.lower().removeprefix(f"{self.usb_id}:")  # as probe-rs lists it
        return self.serial.lower().lstrip(padding) == serial.lstrip(padding)


def list_probes() -> list[Probe]:
    from serial.tools import list_ports  # which loads the system's libraries for devices

    probes: dict[str, Probe] = {}
    for port in sorted(list_ports.comports(), key=lambda port: (port.location or "", port)):
        if model := _model_of(port):
            serial = port.serial_number or ""
            earlier = probes[serial].ports if serial in probes else ()
            usb_id = f"{port.vid or 0:04x}:{port.pid or 0:04x}"
            probes[serial or port.device] = Probe(serial, *model, (*earlier, port.device), usb_id)
    return list(probes.values())


def _model_of(port: ListPortInfo) -> tuple[Make, str] | None:
    if port.vid == _SEGGER:
        return "J-Link", "J-Link"
    # Arm's specification has every such probe say so in its product's name, or its interface's.
    is_dap = "CMSIS-DAP" in f"{port.product} {port.interface}"
    return _MODELS.get((port.vid, port.pid), ("CMSIS-DAP", "CMSIS-DAP") if is_dap else None)


def find_probe(serial: str | None) -> Probe | None:
    return next((each for each in list_probes() if serial and each.is_called(serial)), None)


def choose_serial(wanted: str | None, own_make: Make | None = None) -> str | None:
    """The wanted probe, or the only one of the make that is part of the board.

    Any other may be wired to another board, even if it is the only one.
    """
    if wanted is not None:
        # It ends up in OpenOCD's command language.
        if not re.fullmatch(r"[\w.:-]+", wanted, re.ASCII):
            raise UsageError(f"--probe {wanted!r} is not a serial number; see `microtick probes`")
        probe = find_probe(wanted)
        return probe.serial if probe else wanted
    probes = [probe for probe in list_probes() if probe.make == own_make]
    if len(probes) > 1:
        raise UsageError(
            f"{len(probes)} probes are plugged in; choose one with --probe: {_listed(probes)}",
            kind="probe",
        )
    return (probes[0].serial or None) if probes else None


def ports_of(serial: str | None, board: Board) -> tuple[str, ...]:
    """Those of the probe's ports that may be wired to the board's console."""
    probes, flash = list_probes(), board.flash
    # The board's own may have no serial number.
    own = (each for each in probes if not serial and flash and each.make == flash.probe)
    if probe := find_probe(serial) or next(own, None):
        index, ports = flash.port if flash else None, probe.ports
        return (ports[index],) if index is not None and -len(ports) <= index < len(ports) else ports
    if probes and not serial:
        raise not_its_own(board, probes, ", or give the console's --port")
    if probes:
        message = f"no probe has the serial number {serial}; plugged in: {_listed(probes)}"
    else:
        message = (
            "no ST-LINK, J-Link or CMSIS-DAP probe is plugged in; "
            "connect the board, give its --port, or use --emulate"
        )
    raise DeviceError(message, kind="probe")


def not_its_own(board: Board, probes: Iterable[Probe], otherwise: str = "") -> UsageError:
    return UsageError(
        f"what is plugged in may belong to another board than {board.name}: {_listed(probes)}",
        fix=f"name the probe that is wired to this one with --probe{otherwise}",
        kind="probe",
    )


def _listed(probes: Iterable[Probe]) -> str:
    return ", ".join(f"{probe.serial} ({probe.model}, {probe.port})" for probe in probes)
