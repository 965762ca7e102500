"""The "firmware" and "device" members of a report, and the warnings that follow from them."""

from collections.abc import Mapping
from typing import Any

from microtick.model import RowFeed
from microtick.targets.devices import Device
from microtick.targets.measure import ratings
from microtick.targets.measure.measurement import (
    DeviceClock,
    DeviceState,
    FirmwareDescription,
    LayerDescription,
    OutputDescription,
)

# The clock tree's arithmetic may round.
_CLOCK_SETTING_TOLERANCE = 0.001
# For firmware that does not say. QEMU's fastest counter takes 128 ticks an instruction.
_LEAST_WRAP = {"cycles": 2**32, "instructions": 2**32 // 128}


def parse_device_state(report: Mapping[str, Any], device: Device) -> DeviceState:
    """Raises LookupError, TypeError or ValueError if the report has another shape."""
    said, state = report["firmware"], report["device"]
    firmware = FirmwareDescription(
        model_name=said["model"],
        model_sha256=said.get("sha256", ""),
        macs=said.get("macs"),
        arena_bytes=said.get("arena_bytes", 0),
        board=said["board"],
        platform=said["platform"],
        warmup=report.get("warmup", 0),
        outputs=tuple(
            OutputDescription(name, tuple(shape), dtype, nbytes)
            for name, shape, dtype, nbytes in said.get("outputs", ())
        ),
        layers=tuple(LayerDescription(*layer) for layer in said.get("layers", ())),
        function=said.get("function"),
        feed=RowFeed(**said["feed"]) if "feed" in said else None,
    )
    readings = dict(state["readings"]) if device.has_true_settings else {}
    warnings = []
    is_clocked = said["unit"] == "cycles" and device.has_true_settings
    if is_clocked and _hz_was_read(said, state):
        readings["core_hz"] = state["hz"]
        warnings += _clock_setting_warnings(state["hz"], said["hz"])
    rated = []
    if is_clocked:
        mhz = round(state["hz"] / 1e6)
        rated = ratings.read(said, readings, mhz)
        warnings += ratings.needless_waits(said, readings, mhz)
    readings = ratings.named(said, readings)
    warnings += [
        f"the device's {name.replace('_', ' ')} is off, which makes it slower than it could be"
        for name, value in readings.items()
        if name.endswith("cache") and value is False and not device.emulator
    ]
    wraps_at = None
    if not state["resolves_wraps"]:
        wraps_at = state.get("wraps_at", _LEAST_WRAP[said["unit"]])
        warnings.append(
            "the board's slow timer stands still, so only a short run can be timed; "
            "check [clock.slow] in its board file"
        )
    return DeviceState(
        firmware=firmware,
        clock=_clock(said["clock"], said["unit"], state["hz"], device),
        stack_size_bytes=state["stack_size"] or None,
        stack_used_bytes=state["stack_used"] or None,
        readings=readings,
        warnings=tuple(warnings),
        ratings=tuple(rated),
        running_hz=state["hz"] if said["unit"] == "cycles" else None,
        wraps_at=wraps_at,
    )


def _clock(source: str, unit: str, hz: int, device: Device) -> DeviceClock:
    if unit == "nanoseconds":
        return DeviceClock(source, "nanoseconds", None, emulated=False)
    if unit == "instructions":
        # The board's file speaks of QEMU, for which Unicorn may stand in.
        source = source.replace("QEMU", device.emulator or "QEMU")
        return DeviceClock(source, "instructions", None, emulated=True)
    if device.emulator:
        return DeviceClock(
            f"{device.emulator} instruction count ({source})", "instructions", None, True
        )
    return DeviceClock(source, "cycles", hz or None, emulated=False)


def _hz_was_read(said: Mapping[str, Any], state: Mapping[str, Any]) -> bool:
    # Firmware that does not say read it on an STM32, and elsewhere repeated the declared one.
    surely = state["hz"] != said["hz"] or said["board"].startswith("nucleo_")
    return bool(state.get("hz_was_read", surely))


def _clock_setting_warnings(read_hz: int, declared_hz: int | None) -> list[str]:
    if not declared_hz or abs(read_hz - declared_hz) <= declared_hz * _CLOCK_SETTING_TOLERANCE:
        return []
    return [
        f"the device's clock tree gives {read_hz / 1e6:g} MHz, not the {declared_hz / 1e6:g} MHz "
        "that its board file declares; check the PLL in the overlay"
    ]
