"""Links a model by itself, with no start-up code and no harness."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from microtick.cache import cached_folder, content_key
from microtick.model import CompiledModel

# As in image.ld.
FLASH_START = 0x0800_0000
RAM_START = 0x2000_0000

_LINKER_SCRIPT = Path(__file__).with_name("image.ld")


@dataclass(frozen=True)
class Image:
    flash: bytes
    ram: bytes
    """The static variables, with their initial values."""
    code_bytes: int
    """How much of `flash`, from its start, may be executed."""
    functions: Mapping[str, int]

    def function_at(self, address: int) -> str:
        before = [(start, name) for name, start in self.functions.items() if start <= address]
        return max(before)[1] if before and address < FLASH_START + self.code_bytes else "?"


def build_image(model: CompiledModel) -> Image:
    entries = [f"{model.name}_{name}" for name in ("run", "reset", "run_layer")]
    command = [
        "arm-none-eabi-gcc",
        *["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-O2"],
        *("-ffunction-sections", "-fdata-sections", "-I."),
        *sorted(f"./{path}" for path in model.files if path.endswith(".c")),
        *("-nostartfiles", "-T", "image.ld", "-Wl,--gc-sections", f"-Wl,--entry={entries[0]}"),
        *(f"-Wl,--undefined={name}" for name in entries),
        *("-lm", "-o", "image.elf"),
    ]
    files = {**model.files, "image.ld": _LINKER_SCRIPT.read_text(encoding="utf-8")}

    def build(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        subprocess.run(command, cwd=folder, check=True)

    key = content_key(*command, *(part for item in sorted(files.items()) for part in item))
    return read_image(cached_folder("estimate", key, build) / "image.elf")


def read_image(path: Path) -> Image:
    memories = {FLASH_START: bytearray(), RAM_START: bytearray()}
    code_bytes = 0
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        for section in elf.iter_sections():
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_size"]:
                start = RAM_START if section["sh_addr"] >= RAM_START else FLASH_START
                memory, offset = memories[start], section["sh_addr"] - start
                end = offset + section["sh_size"]
                memory.extend(bytes(max(0, end - len(memory))))
                memory[offset:end] = section.data()
                if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR and start == FLASH_START:
                    code_bytes = max(code_bytes, end)
        functions = {
            symbol.name: symbol["st_value"] & ~1
            for table in elf.iter_sections("SHT_SYMTAB")
            for symbol in table.iter_symbols()
            if symbol["st_info"]["type"] == "STT_FUNC"
        }
    return Image(bytes(memories[FLASH_START]), bytes(memories[RAM_START]), code_bytes, functions)
