"""Builds and loads the cost model in native/, and mirrors its structures.

It runs once for every instruction of an inference, which Python does 30 times too slowly. It needs
neither Unicorn's headers nor its library, so any C compiler for this computer can build it.
"""

import ctypes
import dataclasses
import enum
from pathlib import Path
from typing import Any

from microtick.system.native import load_library
from microtick.targets.boards.memory_system import MAX_RAM_BANKS
from microtick.targets.estimate import timing


class Kind(enum.IntEnum):
    PLAIN = 0
    LOAD = 1
    STORE = 2
    LOAD_MANY = 3
    STORE_MANY = 4
    PRELOAD = 5
    IF_THEN = 6
    DIVIDE = 7
    LOOP_END = 8
    BITS = 9


STAGE_COUNT = 4


def _each(ctype: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, ctype) for name in names.split()]


class Instruction(ctypes.Structure):
    _fields_ = (
        *_each(ctypes.c_uint8, "size kind count width uses_fpu is_signed"),
        *_each(ctypes.c_uint8, "keeps_flags_under_it shift"),
        *_each(ctypes.c_uint16, "base index"),
        ("offset", ctypes.c_uint32),
        *_each(ctypes.c_uint8, "cycles refill ready traits block_cycles"),
        *_each(ctypes.c_uint16, "needs holds blocks"),
        ("address_registers", ctypes.c_uint64),
        ("reads", ctypes.c_uint64 * STAGE_COUNT),
        *_each(ctypes.c_uint64, "results prompt_results"),
    )


class Rules(ctypes.Structure):
    _fields_ = tuple((field.name, ctypes.c_uint8) for field in dataclasses.fields(timing.Rules))


class Counts(ctypes.Structure):
    _fields_ = _each(ctypes.c_int64, "instructions execution fetch_stalls data_stalls")


class FlashConfig(ctypes.Structure):
    _fields_ = (
        *_each(ctypes.c_uint32, "start size wait_states word_shift line_shift"),
        *_each(ctypes.c_uint32, "instruction_lines data_lines prefetch one_buffer"),
        *_each(ctypes.c_uint32, "setup_cycles hold_cycles ahead_cycles"),
    )


class CacheConfig(ctypes.Structure):
    _fields_ = _each(ctypes.c_uint32, "sets ways line_shift replaces_at_random critical_word_first")


class Span(ctypes.Structure):
    _fields_ = _each(ctypes.c_uint32, "start size")


FurtherBanks = Span * (MAX_RAM_BANKS - 1)


class MemoryConfig(ctypes.Structure):
    _fields_ = (
        ("flash", FlashConfig),
        *_each(CacheConfig, "code_cache data_cache"),
        *_each(ctypes.c_uint32, "code_cache_holds_constants miss_cycles"),
        *_each(Span, "code_tcm data_tcm"),
        ("forwards_updated_base", ctypes.c_uint32),
        ("further_banks", FurtherBanks),
    )


DecodeCallback = ctypes.CFUNCTYPE(None, ctypes.c_uint32)


class Setup(ctypes.Structure):
    _fields_ = (
        ("rules", Rules),
        ("memory", MemoryConfig),
        ("program", ctypes.POINTER(Instruction)),
        ("cycles_by_halfword", ctypes.POINTER(ctypes.c_int64)),
        ("program_halfwords", ctypes.c_uint32),
        ("instruction_limit", ctypes.c_int64),
        ("decode", DecodeCallback),
        *_each(ctypes.c_void_p, "read_register write_register stop"),
    )


def load_hook() -> ctypes.CDLL:
    return load_library(Path(__file__).with_name("native"), "the estimate's cost model")
