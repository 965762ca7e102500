"""Overlays that slow a chip's PLL to what its supply, or an early revision, is rated for."""

from microtick.errors import UsageError
from microtick.targets.boards.chips import Series, series_of
from microtick.targets.zephyr_boards import facts
from microtick.targets.zephyr_boards.inquiry import Answer


def exceeded_limit_hz(answer: Answer) -> int | None:
    """That of the chip's supply, if the clock is above it."""
    series, supply = _series(answer), facts.chip(answer).get("supply")
    mhz = series.max_mhz_by_supply.get(supply) if series and supply else None
    return mhz * 1_000_000 if mhz and mhz * 1_000_000 < _hz(answer) else None


def too_fast(target: str, answer: Answer, limit_hz: int) -> UsageError:
    return UsageError(
        f"{target} is set to {_hz(answer) / 1e6:g} MHz, and with the core's supply "
        f"({facts.chip(answer)['supply']}) its chip is rated for {limit_hz / 1e6:g} MHz",
        fix="lower mul-n of &pll and clock-frequency of &rcc in the overlay",
    )


def overlays_for_revisions(answer: Answer) -> dict[int, str]:
    """By MHz, for `--clock-mhz`."""
    series = _series(answer)
    limits = (each.max_hz for each in (series.revisions if series else ()) if each.max_hz)
    return {
        limit // 1_000_000: overlay_for(limit, answer)
        for limit in limits
        if limit < _hz(answer) and _slowed(limit, answer)[1] == limit
    }


def overlay_for(limit_hz: int, answer: Answer) -> str:
    multiplier, hz = _slowed(limit_hz, answer)
    return (
        f"/* For a chip that is rated for {limit_hz / 1e6:g} MHz. */\n"
        f"&pll {{ mul-n = <{multiplier}>; }};\n"
        f"&rcc {{ clock-frequency = <{hz}>; }};\n"
    )


def _slowed(limit_hz: int, answer: Answer) -> tuple[int, int]:
    """The PLL's largest multiplier within the limit, and the clock that it gives."""
    present, hz = answer.devicetree["pll_multiplier"], _hz(answer)
    multiplier = present * limit_hz // hz
    return multiplier, hz * multiplier // present


def _series(answer: Answer) -> Series | None:
    has_pll = answer.devicetree["pll_multiplier"] and "CPU_CORTEX_M" in answer.config
    return series_of(answer.config["SOC"], facts.core_name(answer.config)) if has_pll else None


def _hz(answer: Answer) -> int:
    return facts.speed_and_sizes(answer).get("hz", 0)
