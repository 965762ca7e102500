"""What a few lines of assembly cost on a modelled chip."""

import shutil
from dataclasses import replace

from microtick.model import CompiledModel
from microtick.model.cores import core_named
from microtick.targets.boards import find_board
from microtick.targets.boards.memory_system import MemorySystem
from microtick.targets.estimate import Cycles, modelled_chip
from microtick.targets.estimate.cores import MODELS
from microtick.targets.estimate.image import build_image
from microtick.targets.estimate.machine import Machine

# r0 and r1 point into RAM, r2 is 0, r3 points at a table in flash, and r7 counts a loop's passes.
FUNCTION = """
    .section .text.{name}, "ax"
    .global {name}
    .thumb_func
    .balign 32
{name}:
    mov r7, r1; mov r1, r0; mov r3, r2; movs r2, #0
    {setup}
    .balign 4
    {nop}
    {body}
7:  {nop}
    bx lr
"""
TABLE = ".section .rodata; .balign 32; .space 65536"


def chip_of(board, **memory):
    chip = modelled_chip(find_board(board))
    return replace(chip, memory=chip.memory.model_copy(update=memory))


def board_without_model(folder):
    """QEMU's Cortex-M55, passed off as a core that has no cycle model."""
    board = shutil.copytree(find_board("mps3_an547").folder, folder / "m52") / "board.toml"
    board.write_text(board.read_text().replace("cortex-m55", "cortex-m52"))
    return board


def without_waits(core):
    return replace(
        chip_of("nucleo_l4r5zi"),
        core=core_named(core),
        model=MODELS[core],
        memory=MemorySystem(wait_states=0, word_bytes=4),
    )


def _caller(chip, setup, **bodies):
    nop = "nop; nop" if chip.core.name.startswith("cortex-m0") else "nop.w"
    text = "".join(FUNCTION.format(name=n, body=b, setup=setup, nop=nop) for n, b in bodies.items())
    lines = [".syntax unified", *text.replace('"', '\\"').splitlines(), TABLE]
    # The table stays in the image only if something refers to its section.
    lines += [f".section .text.{next(iter(bodies))}; .balign 4; .word .rodata"]
    source = "__asm__(\n" + "".join(f'"{line}\\n"\n' for line in lines) + ");\n"
    image = build_image(CompiledModel("t", "", "dsp", {"t.c": source}, (), (), 0, 4), chip.core)
    machine = Machine(image, chip, instruction_limit=10**7)
    table = image.flash_start + len(image.flash) - 65536
    return lambda name, passes=0: vars(machine.call(name, image.ram_start, passes, table)[1])


def cost(chip, body, setup="", between=""):
    """What `body` adds to a function, in which `between` stands on either side of it."""
    call = _caller(chip, setup, t_run=f"{between}; {body}; {between}", t_reset=f"{between};" * 2)
    with_body, without = call("t_run"), call("t_reset")
    return Cycles(**{key: with_body[key] - without[key] for key in with_body})


def per_pass(chip, body, setup="", end="subs.w r7, #1; bne.w 9b", offset=0):
    """The steady state of a loop around `body`, with the loop's own cycles."""
    start = ".balign 32; " + "nop; " * (offset // 2)
    call = _caller(chip, setup, t_run=f"{start}9: {body}; {end}")
    _, few, many = (call("t_run", passes) for passes in (24, 16, 24))
    return Cycles(**{key: (many[key] - few[key]) / 8 for key in few})
