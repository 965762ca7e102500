"""What the cost model needs to know about a microcontroller."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    name: str = "nucleo_l4r5zi"
    hz: int = 120_000_000
    flash_bytes: int = 2 << 20
    ram_bytes: int = 640 << 10
    wait_states: int = 5
    read_overhead_cycles: int = 1
    word_bytes: int = 8
    line_bytes: int = 32
    instruction_cache_lines: int = 32
    data_cache_lines: int = 8
    prefetch: bool = True
