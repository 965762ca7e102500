"""A board file's [memory_system], for the estimate. docs/reference/boards.md has each key."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from microtick.targets.boards.fields import Positive, Table, power_of_two

_Cycles = Annotated[int, Field(strict=True, ge=0, le=1000)]
_Address = Annotated[int, Field(strict=True, ge=0, le=0xFFFF_FFFF)]
_Bytes = Annotated[int, Field(strict=True, ge=4, le=1 << 20), AfterValidator(power_of_two)]
_Lines = Annotated[int, Field(strict=True, ge=0, le=256)]
# As MAX_LINES in the estimate's cache.h.
_MAX_CACHE_LINES = 4096
# As in the estimate's memory.h.
MAX_RAM_BANKS = 8


class Cache(Table):
    """Set-associative, and filled a whole line at a time."""

    bytes: _Bytes
    ways: Annotated[Positive, AfterValidator(power_of_two)]
    line_bytes: _Bytes
    replacement: Literal["lru", "random"] = "lru"
    critical_word_first: bool = False
    """The core goes on once the word of flash that it wants is there."""

    @property
    def lines(self) -> int:
        return self.bytes // self.line_bytes

    @model_validator(mode="after")
    def _has_whole_sets(self) -> Self:
        if not self.ways <= self.lines <= _MAX_CACHE_LINES:
            raise ValueError(f"bytes must hold from {self.ways} to {_MAX_CACHE_LINES} lines")
        return self


class CodeCache(Cache):
    holds_constants: bool = False


class SerialFlash(Table):
    """Flash beside the chip, from which it executes in place."""

    clock_divider: Annotated[float, Field(ge=1, le=64)]
    """The core's cycles in one of the flash's clock."""
    bits_per_clock: Literal[1, 2, 4, 8, 16]
    setup_clocks: _Cycles
    """Command, address, mode and dummy clocks."""
    hold_cycles: _Cycles = 0
    """For so many of the core's cycles after a read, the next line needs no setup."""
    read_ahead_bytes: Annotated[int, Field(strict=True, ge=0, le=4096)] = 0

    def cycles_for(self, nbytes: int) -> int:
        return round(nbytes * 8 / self.bits_per_clock * self.clock_divider)

    @property
    def setup_cycles(self) -> int:
        return round(self.setup_clocks * self.clock_divider)


class MemorySystem(Table):
    """The way from the core to its memories, at the nominal clock."""

    wait_states: _Cycles
    word_bytes: _Bytes
    line_bytes: _Bytes | None = None
    instruction_cache_lines: _Lines = 0
    data_cache_lines: _Lines = 0
    prefetch: bool = False
    one_buffer: bool = False
    read_overhead_cycles: _Cycles = 0

    wait_states_at_mhz: dict[Annotated[int, Field(gt=0)], _Cycles] = Field(default_factory=dict)
    bus_divider: Annotated[Positive, Field(le=64)] = 1
    """The core's cycles in one of the bus and the flash, in which all else here is counted."""
    miss_cycles: _Cycles = 0
    code_cache: CodeCache | None = None
    data_cache: Cache | None = None
    xip: SerialFlash | None = None

    ram_banks: Annotated[tuple[_Address, ...], Field(max_length=MAX_RAM_BANKS)] = ()
    """The address of each, from the start of RAM upwards."""
    forwards_updated_base: bool = False

    def banks_within(self, ram_bytes: int) -> list[range]:
        end = min(self.ram_banks, default=0) + ram_bytes
        edges = sorted({end, *(start for start in self.ram_banks if start < end)})
        return [range(*pair) for pair in pairwise(edges)]

    @property
    def word_wait_cycles(self) -> int:
        """The core's, for a word of flash. A serial flash may need its setup first."""
        waits = (self.wait_states + self.read_overhead_cycles) * self.bus_divider
        return waits + (self.xip.cycles_for(self.word_bytes) if self.xip else 0)

    @model_validator(mode="before")
    @classmethod
    def _serial_flash_reads_lines(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or not fields.get("xip"):
            return fields
        if not isinstance(cache := fields.get("code_cache"), dict):
            raise ValueError("xip needs a code_cache")
        return {"wait_states": 0, "word_bytes": cache.get("line_bytes", 4), **fields}

    @property
    def words_per_line(self) -> int:
        return (self.line_bytes or self.word_bytes) // self.word_bytes

    @model_validator(mode="after")
    def _line_holds_whole_words(self) -> Self:
        if not 1 <= self.words_per_line <= 32:
            raise ValueError("line_bytes must be 1 to 32 times word_bytes")
        return self
