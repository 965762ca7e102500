"""The configuration that a Zephyr build arrived at."""

import re
from pathlib import Path


def read_config(build: Path) -> dict[str, str]:
    """The symbols that are set, without CONFIG_ and quotes. None are if Kconfig has not run."""
    path = build / "zephyr" / ".config"
    text = path.read_text(errors="replace") if path.exists() else ""
    return dict(re.findall(r'^CONFIG_(\w+)="?(.*?)"?$', text, re.MULTILINE))


def number(config: dict[str, str], symbol: str) -> int:
    return int(config.get(symbol) or "0", 0)


def sizes(config: dict[str, str]) -> dict[str, int]:
    """What an image may take, as the keys of a board file."""
    flash, ram = map(len, memories(config).values())
    runs_from_flash = "XIP" in config
    if "SOC_FAMILY_ESPRESSIF_ESP32" in config:
        # These map their flash without Zephyr's XIP, and give its size in bytes.
        flash, runs_from_flash = number(config, "FLASH_SIZE"), True
    flash = number(config, "FLASH_LOAD_SIZE") or flash - number(config, "FLASH_LOAD_OFFSET")
    if runs_from_flash and flash > 0:
        return {"ram_bytes": ram, "flash_bytes": flash}
    return {"ram_bytes": ram, "flash_bytes": ram, "runs_from_ram": True}


def memories(config: dict[str, str]) -> dict[str, range]:
    """The addresses of "FLASH" and "SRAM"."""
    flash = ("FLASH_BASE_ADDRESS", "FLASH_SIZE")
    ram = ("SRAM_BASE_ADDRESS", "SRAM_SIZE")
    if not number(config, "SRAM_SIZE"):  # see firmware_templates/zephyr/cmake/Kconfig.ram
        ram = ("MICROTICK_RAM_ADDRESS", "MICROTICK_RAM_KB")
    return {
        name: range(number(config, address), number(config, address) + 1024 * number(config, size))
        for name, (address, size) in {"FLASH": flash, "SRAM": ram}.items()
    }
