"""The names of an image's functions, as their authors know them."""

import re
import shutil
from collections.abc import Collection
from pathlib import Path

from microtick.model.code import RENAMED_MAIN
from microtick.system import process, tools
from microtick.targets.firmware.elf import opened
from microtick.targets.profile.stacks import Functions

_SHF_EXECINSTR = 4
_GCC_COPY = re.compile(r"(\.(constprop|isra|part|cold)(\.\d+)?)+$")
_DEMANGLE_LIMIT_S = 60


def functions_of(elf: Path) -> Functions:
    """A global label counts too, as assembly often does not mark its functions."""
    with opened(elf) as image:
        table = image.get_section_by_name(".symtab")
        flags = (section["sh_flags"] for section in image.iter_sections())
        code = {index for index, each in enumerate(flags) if each & _SHF_EXECINSTR}
        labels, marked = {}, {}
        for symbol in table.iter_symbols():
            start, info = symbol["st_value"] & ~1, symbol["st_info"]
            if info["type"] == "STT_FUNC":
                marked[start] = symbol.name
            elif symbol["st_shndx"] in code and info["bind"] == "STB_GLOBAL":
                labels[start] = symbol.name
    return Functions(labels | marked)


def readable(symbols: Collection[str]) -> dict[str, str]:
    """By symbol. C++ loses its parameters, and the compiler's copies of a function their marks."""
    plain = {symbol: _GCC_COPY.sub("", symbol) for symbol in symbols}
    mangled = sorted({name for name in plain.values() if name.startswith("_Z")})
    demangled = dict(zip(mangled, _demangled(mangled), strict=False))
    return {
        symbol: demangled.get(name, name).replace(RENAMED_MAIN, "main")
        for symbol, name in plain.items()
    }


def _demangled(names: list[str]) -> list[str]:
    """Any toolchain's c++filt will do."""
    gcc = tools.ARM_GCC.find()
    program = shutil.which("c++filt") or (
        gcc and shutil.which("arm-none-eabi-c++filt", path=gcc.parent)
    )
    if not names or not program:
        return []
    said = process.run([program, "-n", "-p", *names], timeout_s=_DEMANGLE_LIMIT_S)
    return said.output.splitlines() if said.status == 0 else []
