"""Sizes and symbols from an ELF file. pyelftools is imported late, as cached runs need neither."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_SHF_ALLOC = 2
# Thumb's BL, B.W, and conditional B.W.
_CALL_RELOCATIONS = (10, 30, 51)


@contextmanager
def opened(elf: Path) -> Iterator[Any]:
    from elftools.elf.elffile import ELFFile

    with elf.open("rb") as file:
        yield ELFFile(file)


def is_elf(path: Path) -> bool:
    """This computer's own programs may be of another format."""
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def memory_use(elf: Path) -> tuple[int, int]:
    """The bytes of flash and of RAM that the image takes."""
    sections = section_use(elf).values()
    return sum(flash for flash, _ in sections), sum(ram for _, ram in sections)


def section_use(elf: Path) -> dict[str, tuple[int, int]]:
    """The same for each section, by its name."""
    use: dict[str, tuple[int, int]] = {}
    with opened(elf) as image:
        copied = [each for each in image.iter_segments() if each["p_paddr"] != each["p_vaddr"]]
        for section in image.iter_sections():
            # Espressif's dummies only skip addresses, and its .flash sections are mapped.
            if not section["sh_flags"] & _SHF_ALLOC or section.name.endswith("dummy"):
                continue
            stored = section["sh_type"] != "SHT_NOBITS"
            in_ram = not stored or any(segment.section_in_segment(section) for segment in copied)
            in_ram &= not section.name.startswith(".flash")
            flash, ram = use.get(section.name, (0, 0))
            size = section["sh_size"]
            use[section.name] = (flash + size * stored, ram + size * in_ram)
    return use


def section_data(elf: Path, name: str) -> bytes:
    """Empty if there is no such section."""
    with opened(elf) as image:
        section = image.get_section_by_name(name)
        return bytes(section.data()) if section else b""


def stored_parts(elf: Path) -> Iterator[tuple[int, bytes]]:
    """What a flasher would write, and where."""
    with opened(elf) as image:
        for segment in image.iter_segments("PT_LOAD"):
            if segment["p_filesz"]:
                yield segment["p_paddr"], segment.data()


def calls(object_file: Path) -> Iterator[tuple[str, str]]:
    """Each caller and callee in Thumb code that was compiled with -ffunction-sections."""
    with opened(object_file) as image:
        for section in image.iter_sections("SHT_REL"):
            if section.name.startswith(".rel.text."):
                symbols = image.get_section(section["sh_link"])
                for each in section.iter_relocations():
                    if each["r_info_type"] in _CALL_RELOCATIONS:
                        callee = symbols.get_symbol(each["r_info_sym"]).name
                        yield section.name.removeprefix(".rel.text."), callee


def functions(elf: Path) -> list[tuple[str, range]] | None:
    """The name and addresses of each. None for a stripped file."""
    with opened(elf) as image:
        if not (table := image.get_section_by_name(".symtab")):
            return None
        found = (each for each in table.iter_symbols() if each["st_info"]["type"] == "STT_FUNC")
        # Bit 0 only marks Thumb code.
        spans = ((each.name, each["st_value"] & ~1, each["st_size"]) for each in found)
        return [(name, range(start, start + size)) for name, start, size in spans]


def lacks_function(elf: Path, name: str) -> bool:
    """GCC's copies, such as `name.constprop.0`, count as it. A stripped file tells nothing."""
    known = functions(elf)
    return known is not None and all(each.partition(".")[0] != name for each, _ in known)


def has_same_code(elf: Path, names: Sequence[str], other: str) -> bool:
    """Whether one of the functions is `other`, byte for byte. Only an ELF file can tell."""
    spans = dict(functions(elf) or ()) if is_elf(elf) else {}
    if other not in spans:
        return False

    def code(name: str) -> bytes:
        image.stream.seek(next(image.address_offsets(spans[name].start)))
        return bytes(image.stream.read(len(spans[name])))

    with opened(elf) as image:
        return code(other) in (code(name) for name in names if name in spans)


def function_at(elf: Path, address: int) -> str | None:
    return next((name for name, span in functions(elf) or () if address & ~1 in span), None)


def address_of(elf: Path, name: str) -> int:
    """Of a symbol that the image is known to have."""
    with opened(elf) as image:
        return int(image.get_section_by_name(".symtab").get_symbol_by_name(name)[0]["st_value"])
