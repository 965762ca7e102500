"""Builds many compiled models into one program, and runs it here or on QEMU."""

import functools
import subprocess
from pathlib import Path

import numpy as np

from microtick.targets.boards import find_board

_GCC = "arm-none-eabi-gcc"
WARNINGS = ["-std=c99", "-Wall", "-Wextra", "-Werror"]
# Unoptimised, since instrumented code takes long to optimise and they find as much without.
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# Instruction set: QEMU machine, compiler flags, and the address of some megabytes of RAM.
MACHINES = {
    "portable": ("mps2-an385", "-mcpu=cortex-m3 -mfloat-abi=soft", 0x21000000),
    "thumb1": ("mps2-an385", "-mcpu=cortex-m3 -mfloat-abi=soft", 0x21000000),
    "dsp": ("mps2-an386", "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16", 0x21000000),
    "helium": ("mps3-an547", "-mcpu=cortex-m55 -mfloat-abi=hard", 0x60000000),
}
STATUSES = {
    3: "a fault",
    4: "a run that failed",
    5: "a write outside the arena",
    6: "a dead canary",
}
LINKER_SCRIPT = """
SECTIONS {{
  .vectors {vectors} : {{ KEEP(*(.vectors)) }}
  .text {ram} : {{ *(.text* .rodata* .srodata*) }}
  .ARM.exidx : {{ *(.ARM.exidx*) }}
  .data ALIGN(4K) : {{ *(.data* .sdata* .bss* .sbss*)
    . = ALIGN(16) + 16K; stack_top = .; arena_space = .; }}
}}
"""
CASE_TYPES = """
struct span { size_t offset, size; };
struct test_case {
  void (*reset)(void *); int (*run)(void *); size_t arena_bytes; int samples;
  const struct span *inputs, *outputs;
  int (*feed)(void *, unsigned, unsigned, const void *); unsigned rows, row_bytes;
};
extern const uint8_t samples[];
__asm__(".pushsection .rodata\\nsamples: .incbin \\"inputs.bin\\"\\n.popsection");
"""


def run_models(cases, folder, flags=(), compiler=None, board=None):
    """Outputs as [case][sample][output], for (model, samples) cases of one instruction set.

    A sample is a list of inputs. State is reset once, and lives on across a case's samples.
    Portable code runs on this computer under the sanitizers, the rest on QEMU between guards.
    With a `compiler`, "gcc" or "clang", portable code runs on QEMU too; with a `board`, on that.
    """
    folder.mkdir(parents=True, exist_ok=True)
    sources = [str(Path(__file__).with_name("driver.c"))]
    for model, _ in cases:
        for name, text in model.files.items():
            (folder / name).write_text(text)
        sources.append(f"{model.name}.c")
    (folder / "cases.h").write_text(_cases_header(cases))
    (folder / "inputs.bin").write_bytes(
        b"".join(x for m, samples in cases for sample in samples for x in _in_order(m, sample))
    )
    (isa,) = {model.isa for model, _ in cases}
    if board:
        _run_on(find_board(board), flags, sources, folder)
    elif isa == "portable" and not compiler:
        _call(["gcc", *SANITIZERS, *WARNINGS, *flags, "-I.", *sources, "-lm", "-oprogram"], folder)
        _call(["./program"], folder)
    else:
        machine, cpu, ram = MACHINES[isa]
        (folder / "link.ld").write_text(LINKER_SCRIPT.format(vectors=0, ram=ram))
        _cross_compile(compiler, cpu.split(), flags, sources, folder)
        qemu = f"qemu-system-arm -M {machine} -display none -nic none -semihosting -kernel program"
        _call(qemu.split(), folder)
    with (folder / "outputs.bin").open("rb") as saved:
        return [
            [
                [np.frombuffer(saved.read(t.nbytes), t.dtype).reshape(t.shape) for t in m.outputs]
                for _ in samples
            ]
            for m, samples in cases
        ]


def _run_on(board, flags, sources, folder):
    core, memory = board.cpu, board.baremetal
    script = LINKER_SCRIPT.format(vectors=memory.flash_address, ram=memory.ram_address)
    (folder / "link.ld").write_text(script)
    specs = "picolibc" if core.family == "riscv" else "nano"
    link = [f"--specs={specs}.specs", "-nostartfiles", "-Tlink.ld", "-Wl,--no-gc-sections", "-lm"]
    compile_ = [core.compiler.require(), *core.flags, "-O2", *WARNINGS, *flags, "-I.", *sources]
    _call([*compile_, *link, "-oprogram"], folder)
    options = ["-display", "none", "-nic", "none", "-semihosting", "-kernel", "program"]
    _call([core.qemu.require(), *board.qemu.arguments, *options], folder)


def _cross_compile(compiler, cpu, flags, sources, folder):
    """Clang comes without libraries for Arm, so it borrows GCC's."""
    # GCC finds no libraries when it is given two float ABIs.
    abi = [flag for flag in (*cpu, *flags) if flag.startswith("-mfloat-abi")][-1]
    cpu = [abi if flag.startswith("-mfloat-abi") else flag for flag in cpu]
    arguments = [*cpu, "-O2", *WARNINGS, *(flag for flag in flags if flag != abi), "-I.", *sources]
    libraries = [_gcc_file(name, *cpu) for name in ("libm.a", "libc_nano.a", "libgcc.a")]
    link = ["-Tlink.ld", *libraries, "-o", "program"]
    if compiler == "clang":
        headers = _gcc_file("libc.a").parents[1] / "include"
        target = ["--target=arm-none-eabi", "-fshort-enums", "-isystem", headers]
        _call(["clang", *target, "-c", *arguments], folder)
        _call(["ld.lld", *(f"{Path(source).stem}.o" for source in sources), *link], folder)
    else:
        bare = ["-nostdlib", "--specs=nano.specs", "-Wl,--no-warn-rwx-segments"]
        _call([_GCC, *arguments, *bare, *link], folder)


@functools.cache
def _gcc_file(name, *cpu):
    found = subprocess.check_output([_GCC, *cpu, f"-print-file-name={name}"], text=True)
    return Path(found.strip())


def _in_order(model, sample):
    """An input that is fed by rows comes last."""
    taken = list(model.as_taken([x.tobytes() for x in sample]))
    return [*taken[:n], *taken[n + 1 :], taken[n]] if (n := _fed(model)) is not None else taken


def _fed(model):
    return model.feed and model.feed.input


def _cases_header(cases):
    def feeding(m):
        return f"{m.name}_feed, {m.feed.rows}, {m.feed.row_bytes}" if m.feed else "0, 0, 0"

    def spans(tensors):
        listed = "".join(f"{{{tensor.offset}, {tensor.nbytes}}}, " for tensor in tensors)
        return f"(const struct span[]){{{listed}{{0, 0}}}}"

    includes = "".join(f'#include "{model.name}.h"\n' for model, _ in cases)
    includes += "".join(
        f"static int {m.name}_feed(void *arena, unsigned first, unsigned count, const void *rows)"
        f" {{ return {m.name}_feed_rows(arena, first, count, rows); }}\n"
        for m, _ in cases
        if m.feed
    )
    rows = "".join(
        f"  {{{m.name}_reset, {m.name}_run, {m.arena_bytes}, {len(samples)},"
        f" {spans(t for n, t in enumerate(m.inputs) if n != _fed(m))}, {spans(m.outputs)},"
        f" {feeding(m)}}},\n"
        for m, samples in cases
    )
    return f"{includes}{CASE_TYPES}static const struct test_case cases[] = {{\n{rows}}};\n"


def _call(command, folder):
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )
    cause = STATUSES.get(done.returncode, f"status {done.returncode}")
    assert done.returncode == 0, f"{command[0]} in {folder}: {cause}\n{done.stderr[:4000]}"
