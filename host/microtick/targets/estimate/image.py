"""Links a model by itself, with no start-up code and no harness."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from microtick.errors import ToolError
from microtick.model import CompiledModel, Target
from microtick.system import process, resources
from microtick.system.cache import cached_folder, content_key
from microtick.targets.estimate.cores import MODELS
from microtick.targets.firmware import MODEL_FLAGS
from microtick.targets.firmware.clang import in_place_of_gcc
from microtick.targets.firmware.complaint import first_complaint
from microtick.targets.firmware.elf import functions
from microtick.targets.firmware.project import render_feeder
from microtick.targets.firmware.toolchain import stamp

# As in image.ld.
FLASH_START = 0x0800_0000
RAM_START = 0x2000_0000
QEMU_OFFSET = 0x6000_0000
"""Added to both for a core that runs on QEMU, whose board has memory enough only from there."""

LINKER_SCRIPT = Path(__file__).with_name("image.ld")
# The firmware's own memcpy and memset, so that the same code is costed as is timed.
_MEMORY_FUNCTIONS = resources.FIRMWARE_TEMPLATES / "common" / "mcu" / "mt_memory.c"
_TCM_CODE = ".mt_tcm_code"
BUILD_LIMIT_S = 3600


@dataclass(frozen=True)
class BareImage:
    elf: Path
    flash: bytes
    ram: bytes
    """The static variables, with their initial values."""
    code_bytes: int
    """How much of `flash`, from its start, may be executed."""
    functions: Mapping[str, int]
    tcm_code: range
    """The addresses of the code that the firmware copies to tightly coupled memory."""
    flash_start: int = FLASH_START
    ram_start: int = RAM_START

    def function_at(self, address: int) -> str:
        before = [(start, name) for name, start in self.functions.items() if start <= address]
        return max(before)[1] if before and address < self.flash_start + self.code_bytes else "?"


def offset_for(core: Target) -> int:
    return QEMU_OFFSET if core.name in MODELS and MODELS[core.name].needs_qemu else 0


def linker_script(core: Target) -> str:
    return LINKER_SCRIPT.read_text("utf-8").replace("ORIGIN =", f"ORIGIN = {offset_for(core):#x} +")


def gcc_flags(core: Target) -> tuple[list[str], list[str]]:
    """To compile and to link, with the bare-metal firmware's ways around GCC 12."""
    flags, linking = list(core.flags), ["-nostartfiles", "-Wl,--gc-sections"]
    if core.family != "riscv":
        return flags, [*flags, *linking, "--specs=nano.specs", "--specs=nosys.specs"]
    flags.append("--specs=picolibc.specs")
    version = process.run([core.compiler.require(), "-dumpversion"], timeout_s=BUILD_LIMIT_S).output
    if int(version.split(".")[0]) < 13:
        flags = [flag.replace("_zbs", "") for flag in flags]
    return flags, [*(flag.split("_")[0] for flag in flags), *linking]


def build_image(model: CompiledModel, core: Target, *, in_tcm: bool = False) -> BareImage:
    clang = in_place_of_gcc(core)
    compiler = clang.zig if clang else core.compiler.require()
    support = {
        LINKER_SCRIPT.name: linker_script(core),
        _MEMORY_FUNCTIONS.name: _MEMORY_FUNCTIONS.read_text("utf-8"),
    }
    files = {**{f"model/{name}": text for name, text in model.files.items()}, **support}
    files |= render_feeder(model, "")
    entries = [model.entry, f"{model.name}_reset", f"{model.entry}_layer"]
    entries += ["mt_offer_rows"] if model.feed else []
    placement = f'-D{model.name.upper()}_CODE_SECTION=__attribute__((section("{_TCM_CODE}")))'
    sources = sorted(f"../{name}" for name in files if name.endswith(".c"))
    flags, link_flags = (list(core.flags), []) if clang else gcc_flags(core)
    compiling = [
        *([placement] if in_tcm else []),
        *(*flags, *MODEL_FLAGS, "-ffunction-sections", "-fdata-sections", "-I.", *sources),
    ]
    symbols = [f"--entry={entries[0]}", *(f"--undefined={name}" for name in entries)]
    linking = [f"-T../{LINKER_SCRIPT.name}", "-lm", "-o", "../image.elf"]
    objects = [f"{Path(source).stem}.o" for source in sources]
    commands: list[process.Command] = [
        [compiler, "-c", *compiling],
        [compiler, *objects, *link_flags, *(f"-Wl,{each}" for each in symbols), *linking],
    ]
    if clang:
        commands = [
            [*clang.compiler, "-c", *compiling],
            [*clang.linker, *objects, "--gc-sections", *symbols, *linking],
        ]

    def build(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
        for command in commands:
            built = process.run(command, timeout_s=BUILD_LIMIT_S, cwd=folder / "model")
            if built.status != 0:
                log = folder / "build.log"
                log.write_text(built.output, encoding="utf-8")
                cause = first_complaint(built.output) if built.status else "it did not end"
                raise ToolError(f"the estimate's build failed: {cause} (log: {log})", kind="build")

    texts = (part for item in sorted(files.items()) for part in item)
    key = content_key(stamp(compiler), *(str(word) for each in commands for word in each), *texts)
    return read_image(cached_folder("estimates", key, build) / "image.elf")


def read_image(path: Path) -> BareImage:
    code_bytes, tcm_code = 0, range(0)
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        moved = QEMU_OFFSET if elf["e_entry"] >= QEMU_OFFSET else 0
        flash, ram = FLASH_START + moved, RAM_START + moved
        memories = {flash: bytearray(), ram: bytearray()}
        for section in elf.iter_sections():
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_size"]:
                start = ram if section["sh_addr"] >= ram else flash
                memory, offset = memories[start], section["sh_addr"] - start
                end = offset + section["sh_size"]
                memory.extend(bytes(max(0, end - len(memory))))
                memory[offset:end] = section.data()
                if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR and start == flash:
                    code_bytes = max(code_bytes, end)
                if section.name == _TCM_CODE:
                    tcm_code = range(start + offset, start + end)
    starts = {name: span.start for name, span in functions(path) or ()}
    return BareImage(
        path, bytes(memories[flash]), bytes(memories[ram]), code_bytes, starts, tcm_code, flash, ram
    )
