"""Short sequences whose cycles follow from Hazard3's manual, and flash that executes in place."""

import functools
import subprocess
from dataclasses import replace

import pytest
from pydantic import ValidationError

from firmwarekit.costs import chip_of
from microtick.compiler import CompileOptions, compile_model
from microtick.compiler.options import SlowFlash
from microtick.model import CompiledModel
from microtick.system.tools import RISCV_GCC
from microtick.targets.boards.memory_system import MemorySystem
from microtick.targets.estimate.chip import NO_WAITS
from microtick.targets.estimate.image import FLASH_START, RAM_START, build_image
from microtick.targets.estimate.machine import Machine
from microtick.targets.firmware.elf import memory_use

PICO = "rpi_pico2_hazard3"
LOOP = "li t0, 10; 1: addi t0, t0, -1; xor t1, t1, t2; bnez t0, 1b"
SHORT = ".option rvc; {}; .option norvc"
# On Hazard3, and on the ESP32-C3.
CYCLES = {
    "add a1, a1, a1; mul a1, a1, a1; mulh a1, a1, a1; add a1, a1, a1": (4, 5),
    "divu a1, a0, a0": (18, 33),
    "lw a1, 0(a0); add a2, a2, a2": (2, 2),
    "lb a1, 0(a0); add a2, a1, a2": (3, 3),
    "lw a1, 0(a0); sw a1, 4(a0)": (2, 2),
    "lw a1, 0(a0); bnez a1, 1f; nop; 1:": (4, 4),
    "lw zero, 0(a0); li a1, 1": (2, 2),
    SHORT.format("c.lw a1, 0(a0); c.add a2, a1"): (3, 3),
    SHORT.format("c.lw a1, 0(a0); c.mv a1, a2"): (2, 2),
    "beqz zero, 1f; nop; 1:": (2, 3),
    "j 1f; .half 0; 1: nop": (4, 4),  # the target lies across two words
    LOOP: (1 + 30 + 2, 1 + 30 + 9 * 2),
}
A, B = 0x8000_F081, 0x23
RESULTS = {
    **{"sh1add": 0x1_E125, "sh2add": 0x3_C227, "sh3add": 0x7_842B},
    **{"andn": 0x8000_F080, "orn": 0xFFFF_FFDD, "xnor": 0x7FFF_0F5D},
    **{"min": A, "minu": B, "max": B, "maxu": A, "rol": 0x7_840C, "ror": 0x3000_1E10},
    **{"bset": 0x8000_F089, "bclr": A, "binv": 0x8000_F089, "bext": 0},
    **{"rori ,4": 0x1800_0F08, "bseti ,1": 0x8000_F083, "bclri ,31": 0xF081, "bexti ,7": 1},
    **{"clz ": 0, "ctz ": 0, "cpop ": 7, "sext.b ": 0xFFFF_FF81, "sext.h ": 0xFFFF_F081},
    **{"zext.h ": 0xF081, "orc.b ": 0xFF00_FFFF, "rev8 ": 0x81F0_0080},
    **{"sub": 0x8000_F05E, "sra": 0xF000_1E10, "srai ,4": 0xF800_0F08},
}
# Each reads 64 lines of flash: a1 bytes apart, and with a2 idle turns between.
READS = "li t0, 64; 1: lw t1, 0(a0); add a0, a0, a1; mv t2, a2; 2: addi t2, t2, -1; bgez t2, 2b;"
READS += "addi t0, t0, -1; bnez t0, 1b"


def instruction(name):
    mnemonic, has_own, operand = name.partition(" ")
    return f"{mnemonic} a0, a0{operand if has_own else ', a1'}"


BODIES = ["", *CYCLES, *map(instruction, RESULTS), READS]


@functools.cache
def image():
    functions = (f".balign 4, 0; {n}: {body}; ret; .size {n}, . - {n}" for n, body in named())
    lines = [f".type {name}, @function" for name, _ in named()]
    lines += [".option norvc; .option norelax; .option arch, +zbs", *functions]
    lines = ["t_run: t_reset: t_run_layer: .global t_run, t_reset, t_run_layer", *lines]
    source = "__asm__(\n" + "".join(f'"{line}\\n"\n' for line in lines) + ");\n"
    model = CompiledModel("t", "", "portable", {"t.c": source}, (), (), 0, 4)
    return build_image(model, chip_of(PICO).core)


def named():
    return [(f"f{index}", body) for index, body in enumerate(BODIES)]


def call(chip, body, *arguments):
    return Machine(image(), chip, 10**6).call(f"f{BODIES.index(body)}", *arguments)


@pytest.mark.parametrize("body", CYCLES)
def test_loads_branches_and_divisions_cost_more_than_a_cycle(body):
    chips = (replace(chip_of(board), memory=NO_WAITS) for board in (PICO, "esp32c3_devkitm"))
    found = (call(chip, body, RAM_START)[1].total - call(chip, "")[1].total for chip in chips)
    assert tuple(found) == CYCLES[body]


def test_bit_manipulation_gives_the_specified_results():
    chip = chip_of(PICO)
    assert {name: call(chip, instruction(name), A, B)[0] for name in RESULTS} == RESULTS


@pytest.mark.parametrize(
    ("more", "stride", "idle", "each"),
    [
        ({}, 8, 0, 60 + 48),
        ({"hold_cycles": 64}, 8, 0, 48),
        ({"hold_cycles": 64}, 16, 0, 60 + 48),
        ({"hold_cycles": 64}, 8, 40, 60 + 48),
        ({"read_ahead_bytes": 64}, 8, 40, 0),
        ({}, 0, 0, 0),
    ],
)
def test_a_serial_flash_needs_its_setup_unless_a_burst_goes_on(more, stride, idle, each):
    memory = MemorySystem(
        code_cache={"bytes": 16384, "ways": 2, "line_bytes": 8, "holds_constants": True},
        xip={"clock_divider": 3, "bits_per_clock": 4, "setup_clocks": 20, **more},
    )
    _, cycles = call(replace(chip_of(PICO), memory=memory), READS, FLASH_START + 4096, stride, idle)
    assert cycles.data_stalls / 64 == pytest.approx(each, abs=4)


def test_a_serial_flash_without_a_cache_is_refused():
    with pytest.raises(ValidationError, match="xip needs a code_cache"):
        MemorySystem(xip={"clock_divider": 2, "bits_per_clock": 4, "setup_clocks": 8})


def test_behind_a_serial_flash_only_weights_that_outgrow_the_cache_are_staged(models):
    def staged(cached_bytes):
        flash = SlowFlash(6, cached_bytes)
        options = CompileOptions(optimize="speed", ample_arena=16000, slow_flash=flash)
        return compile_model(models / "kws.tflite", options).staged_weight_bytes or 0

    assert staged(16384) == 0 < staged(1024)


def test_an_esp32s_padding_and_mapped_flash_take_no_ram(tmp_path):
    sections = {".flash.text": "progbits", ".flash.text_dummy": "nobits", ".dram0.bss": "nobits"}
    text = (f'.section {name}, "a", @{kind}; .space 64\n' for name, kind in sections.items())
    (tmp_path / "a.s").write_text("".join(text))
    (tmp_path / "a.ld").write_text("SECTIONS { .flash.text 0x42000000 : AT(0) { *(.flash.text) } }")
    subprocess.run([RISCV_GCC.require(), "-nostdlib", "-Ta.ld", "a.s"], cwd=tmp_path, check=True)
    assert memory_use(tmp_path / "a.out") == (64, 64)
