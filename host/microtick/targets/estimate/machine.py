"""A core that executes an image under the cost model."""

import ctypes
import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from microtick.errors import CheckError, DeviceError, MicrotickError
from microtick.targets.boards.memory_system import Cache
from microtick.targets.estimate import helium, hook
from microtick.targets.estimate.chip import Chip
from microtick.targets.estimate.cycles import Cycles
from microtick.targets.estimate.engine import Engine, Stopped
from microtick.targets.estimate.families import FAMILIES
from microtick.targets.estimate.image import BareImage
from microtick.targets.estimate.lowering import lowered
from microtick.targets.estimate.on_qemu import OnQemu
from microtick.targets.estimate.on_unicorn import OnUnicorn


class Machine:
    """Calls an image's functions and says what they cost.

    Memory, branch history and the set-associative caches last from call to call.
    """

    def __init__(
        self, image: BareImage, chip: Chip, instruction_limit: int, data_tcm: range = range(0)
    ) -> None:
        self._image = image
        self._hook = hook.load_hook()
        self._pipeline = (ctypes.c_int64 * (self._hook.pipeline_size() // 8 + 1))()
        self._setup = _setup(image, chip, instruction_limit, data_tcm)
        engine = OnQemu if chip.model.needs_qemu else OnUnicorn
        self._engine: Engine = engine(image, chip, self._pipeline, self._setup)
        code = FAMILIES[chip.core.family].executable(image.flash[: image.code_bytes])
        self.write(image.flash_start, code + image.flash[image.code_bytes :])
        self.write(image.ram_start, image.ram)

    def write(self, address: int, data: bytes) -> None:
        self._engine.write(address, data)

    def read(self, address: int, size: int) -> bytes:
        return self._engine.read(address, size)

    def call(self, function: str, *arguments: int) -> tuple[int, Cycles]:
        """The function's result and its cost, to the end of its return."""
        ctypes.memset(self._setup.cycles_by_halfword, 0, 8 * self._setup.program_halfwords)
        self._hook.pipeline_start(self._pipeline, ctypes.byref(self._setup))
        result = self._engine.call(self._image.functions[function], arguments)
        counts = hook.Counts()
        self._hook.pipeline_finish(self._pipeline, ctypes.byref(counts))
        if isinstance(result, Stopped):
            raise self._failure(result, counts.instructions)
        cycles = Cycles(
            counts.instructions, counts.execution, counts.fetch_stalls, counts.data_stalls
        )
        return result, cycles

    def cycles_between(self, start: int, end: int | None) -> int:
        """What the latest call has spent there so far. A branch's refill counts for its target."""
        spent = np.ctypeslib.as_array(
            self._setup.cycles_by_halfword, (self._setup.program_halfwords,)
        )
        first = self._image.flash_start
        return int(spent[(start - first) // 2 : end and (end - first) // 2].sum())

    def watching_blocks(self, on_block: Callable[[int], None]) -> AbstractContextManager[None]:
        return self._engine.watching_blocks(on_block)

    def _failure(self, stopped: Stopped, instructions: int) -> MicrotickError:
        where = f"at {stopped.pc:#010x} in {self._image.function_at(stopped.pc)}"
        if stopped.is_out_of_stack:
            message = f"no estimate: the model needs more stack than the board has RAM, {where}"
            return CheckError(message, kind="stack_overflow")
        if not stopped.crash and instructions >= self._setup.instruction_limit:
            message = f"no estimate: the model ran {instructions:,} instructions without end"
            return DeviceError(f"{message}, {where}", kind="hang")
        what = "met an instruction that cannot be costed"
        if stopped.crash:
            what = f"crashed ({stopped.crash})"
        return DeviceError(f"no estimate: the model {what}, {where}", kind="crash")


def _setup(image: BareImage, chip: Chip, instruction_limit: int, data_tcm: range) -> hook.Setup:
    program = (hook.Instruction * (image.code_bytes // 2))()
    family = FAMILIES[chip.core.family]
    decoded = helium.decoder(image.elf) if chip.model.needs_qemu else family.decode

    # On first use, since only execution tells instructions from the literals between them.
    def decode_into_program(address: int) -> None:
        offset = address - image.flash_start
        if operation := decoded(image.flash[offset : offset + 4], address):
            timing = chip.model.timing(operation.op)
            program[offset // 2] = lowered(operation, timing, family.registers)

    return hook.Setup(
        rules=hook.Rules(*dataclasses.astuple(chip.model.rules)),
        memory=_memory(chip, image, data_tcm),
        program=program,
        cycles_by_halfword=(ctypes.c_int64 * len(program))(),
        program_halfwords=len(program),
        instruction_limit=instruction_limit,
        decode=hook.DecodeCallback(decode_into_program),
    )


def _memory(chip: Chip, image: BareImage, data_tcm: range) -> hook.MemoryConfig:
    memory, xip = chip.memory, chip.memory.xip
    banks = memory.banks_within(chip.ram_bytes)
    spans = [hook.Span(image.ram_start + b.start - banks[0].start, len(b)) for b in banks[1:]]
    return hook.MemoryConfig(
        flash=hook.FlashConfig(
            start=image.flash_start,
            size=chip.flash_bytes,
            wait_states=memory.word_wait_cycles,
            word_shift=_log2(memory.word_bytes),
            line_shift=_log2(memory.words_per_line),
            instruction_lines=memory.instruction_cache_lines,
            data_lines=memory.data_cache_lines,
            prefetch=memory.prefetch,
            one_buffer=memory.one_buffer,
            setup_cycles=xip.setup_cycles if xip else 0,
            hold_cycles=xip.hold_cycles if xip else 0,
            ahead_cycles=xip.cycles_for(xip.read_ahead_bytes) if xip else 0,
        ),
        code_cache=_cache(memory.code_cache),
        data_cache=_cache(memory.data_cache),
        code_cache_holds_constants=bool(memory.code_cache and memory.code_cache.holds_constants),
        miss_cycles=memory.miss_cycles * memory.bus_divider,
        code_tcm=hook.Span(image.tcm_code.start, len(image.tcm_code)),
        data_tcm=hook.Span(data_tcm.start, len(data_tcm)),
        forwards_updated_base=memory.forwards_updated_base,
        further_banks=hook.FurtherBanks(*spans),
    )


def _cache(cache: Cache | None) -> hook.CacheConfig:
    if cache is None:
        return hook.CacheConfig()
    return hook.CacheConfig(
        sets=cache.lines // cache.ways,
        ways=cache.ways,
        line_shift=_log2(cache.line_bytes),
        replaces_at_random=cache.replacement == "random",
        critical_word_first=cache.critical_word_first,
    )


def _log2(power: int) -> int:
    return power.bit_length() - 1
