"""A board of Zephyr's takes the memory system of a built-in one with a chip of its series."""

import pytest

from microtick.targets.boards.memory_system import MemorySystem
from microtick.targets.zephyr_boards.siblings import borrowed_keys, named_core


def fields(chip, core, mhz):
    return {"chip": {"name": chip}, "core": f"cortex-{core}", "hz": mhz * 1_000_000}


@pytest.mark.parametrize(
    ("chip", "series", "core", "mhz", "sibling", "wait_states"),
    [
        ("stm32f411xe", "stm32f4x", "m4", 96, "nucleo_f401re", 3),
        ("stm32f407xx", "stm32f4x", "m4", 168, "nucleo_f401re", 5),
        ("stm32h753xx", "stm32h7x", "m7", 480, "nucleo_h743zi", 4),
        ("stm32h7b3xx", "stm32h7x", "m7", 280, "nucleo_h7a3zi_q", 6),
        ("rp2040", "rp2040", "m0plus", 133, "rpi_pico", 0),
        ("mimxrt1064", "imxrt10xx", "m7", 600, "teensy41", 0),
    ],
)
def test_the_nearest_serves_with_wait_states_for_the_clock(
    chip, series, core, mhz, sibling, wait_states
):
    keys = borrowed_keys(fields(chip, core, mhz), series)
    assert keys["memory_system_from"] == sibling
    assert MemorySystem(**keys["memory_system"]).wait_states == wait_states


def test_another_series_or_core_gets_none_and_a_files_own_stands_alone():
    assert not borrowed_keys(fields("stm32g474xx", "m4", 170), "stm32g4x")
    assert not borrowed_keys(fields("stm32h745xx", "m4", 240), "stm32h7x")
    assert not borrowed_keys(fields("stm32f411xe", "m4", 96) | {"memory_system": {}}, "stm32f4x")


def test_the_banks_of_ram_hold_only_for_the_very_chip():
    for chip, has_banks in (("stm32l4r5xx", True), ("stm32l476xx", False)):
        table = borrowed_keys(fields(chip, "m4", 80), "stm32l4x")["memory_system"]
        assert ("ram_banks" in table) == has_banks


@pytest.mark.parametrize(
    ("extensions", "series", "core"),
    [
        ("rv32imc", "esp32c3", "esp32c3"),
        ("rv32imac_zba_zbb_zbs", "rp2350", "hazard3"),
        ("rv32imac", "esp32c6", None),
        ("rv32imac", "rp2350", None),  # whose kernels would use what the build lacks
        ("cortex-m33", "rp2350", None),
        ("rv32imc", "", None),
    ],
)
def test_a_risc_v_core_takes_its_name_from_a_board_of_its_series(extensions, series, core):
    assert named_core(extensions, series).get("core") == core
