"""The Cortex-M7 model beside llvm-mca, on the busiest inner loops of some models.

python -m benchmarks.inner_loops MODEL... [--mca PROGRAM] [--listing]
"""

import argparse
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from capstone import CS_ARCH_ARM, CS_MODE_MCLASS, CS_MODE_THUMB, CS_MODE_V8, Cs

from microtick.jobs.settings import Settings
from microtick.jobs.stages.compiling import compile_for
from microtick.jobs.stages.deployment import deploy
from microtick.sources.inputs import seeded_inputs
from microtick.targets.estimate import modelled_chip
from microtick.targets.estimate.chip import NO_WAITS
from microtick.targets.estimate.image import FLASH_START, build_image
from microtick.targets.estimate.machine import Machine
from microtick.targets.estimate.timing import Rules, Timing

LEAST_SHARE = 0.05
PASSES = 1000
BRANCH = re.compile(r"(b(eq|ne|hs|lo|mi|pl|hi|ls|ge|lt|gt|le|l|x|lx)?|cbn?z)(\.w)?")


def cycles_by_address(model, image, chip):
    machine = Machine(image, chip, instruction_limit=2**40)
    arena = image.ram_start + len(image.ram) + -len(image.ram) % 32
    machine.call(f"{model.name}_reset", arena)
    for tensor, data in zip(model.inputs, seeded_inputs(model.inputs), strict=True):
        machine.write(arena + tensor.offset, data.tobytes())
    machine.call(f"{model.name}_run", arena)
    addresses = range(image.flash_start, image.flash_start + image.code_bytes, 2)
    return {at: spent for at in addresses if (spent := machine.cycles_between(at, at + 2))}


def counting(chip):
    """On which each instruction takes a cycle."""
    return replace(chip, model=replace(chip.model, rules=Rules(), timings={}, usual=Timing()))


def inner_loops(image, executed):
    """Each run of instructions that has one branch, at its end and back to its start."""
    disassembler = Cs(CS_ARCH_ARM, CS_MODE_THUMB | CS_MODE_MCLASS | CS_MODE_V8)
    run = []
    for address in sorted(executed):
        if run and address < run[-1].address + run[-1].size:
            continue
        run = []
        for insn in disassembler.disasm(image.flash[address - FLASH_START :][:4096], address):
            run.append(insn)
            if BRANCH.fullmatch(insn.mnemonic):
                starts = [f"#{each.address:#x}" for each in run]
                if insn.op_str in starts:
                    yield run[starts.index(insn.op_str) :]
                break


def mca_cycles(program, loop):
    lines = [f"{insn.mnemonic} {insn.op_str}" for insn in loop[:-1]]
    source = "\n".join([".syntax unified", "again:", *lines, f"{loop[-1].mnemonic} again", ""])
    command = [program, "-mtriple=thumbv7em-none-eabi", "-mcpu=cortex-m7", f"-iterations={PASSES}"]
    report = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    return int(re.search(r"Total Cycles: +(\d+)", report.stdout)[1]) / PASSES


def compare(path, program, listing):
    deployment = deploy(path, Settings(board="nucleo_h743zi"))
    m7 = replace(modelled_chip(deployment.board), memory=NO_WAITS)
    model = compile_for(deployment).model
    image = build_image(model, m7.core)
    cycles, counts = (cycles_by_address(model, image, chip) for chip in (m7, counting(m7)))

    # Layers of one shape repeat a loop, and are shown together.
    alike = {}
    for loop in inner_loops(image, counts):
        alike.setdefault(tuple(insn.mnemonic for insn in loop), []).append(loop)
    for loops in alike.values():
        spent = sum(cycles.get(insn.address, 0) for loop in loops for insn in loop)
        share, first = spent / sum(cycles.values()), loops[0]
        if share < LEAST_SHARE:
            continue
        # A loop that is entered in its middle makes part of a pass.
        ours = spent / sum(
            fmean(counts[i.address] for i in loop if i.address in counts) for loop in loops
        )
        theirs = mca_cycles(program, first)
        print(
            f"| {path.stem} | {image.function_at(first[0].address)} | {share:.0%} | {len(first)} "
            f"| {ours:.1f} | {theirs:.1f} | {ours / theirs - 1:+.0%} |"
        )
        for insn in first if listing else ():
            each = cycles.get(insn.address, 0) / counts.get(insn.address, 1)
            print(f"    {each:4.1f}  {insn.mnemonic} {insn.op_str}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--mca", default="llvm-mca")
    parser.add_argument("--listing", action="store_true", help="the cycles of each instruction")
    given = parser.parse_args()
    print("| Model | First in | Share | Instructions | Model's cycles | llvm-mca | Difference |")
    for path in given.models:
        compare(path, given.mca, given.listing)
