"""C links a function whatever its parameters are. The debugging information tells them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from microtick.errors import UsageError
from microtick.model.code import Calls
from microtick.targets.firmware.elf import is_elf, opened

# DW_LANG_Mips_Assembler, which every assembler gives. It knows no parameters.
_ASSEMBLY = 0x8001


def check_signatures(elf: Path, calls: Calls) -> None:
    """A function without that information passes."""
    wanted = {function.symbol: function for function in calls.functions}
    for name, entry in _definitions(elf, set(wanted)):
        function = wanted[name]
        count = sum(child.tag == "DW_TAG_formal_parameter" for child in entry.iter_children())
        returns = "DW_AT_type" in entry.attributes
        if count == 2 * function.takes_tensors and (returns or not function.takes_tensors):
            continue
        has = f"takes {count} parameter{'' if count == 1 else 's'}"
        has += " and returns nothing" if function.takes_tensors and not returns else ""
        fix = "wrap it in such a function"
        if count == 2 and function is calls.timed and not function.takes_tensors:
            fix += ", or add --reference MODEL if those are inputs and outputs"
        message = f"{function.name} {has}, and would be called as `{function.prototype}`"
        raise UsageError(message, fix=fix, kind="function")


def _definitions(elf: Path, names: set[str]) -> Iterator[tuple[str, Any]]:
    if not is_elf(elf):
        return
    with opened(elf) as image:
        table = image.get_section_by_name(".symtab")
        if not table or not image.has_dwarf_info():
            return
        dwarf = image.get_dwarf_info()
        ranges = dwarf.get_aranges()
        for name in names:
            for symbol in table.get_symbol_by_name(name) or ():
                offset = ranges.cu_offset_at_addr(symbol["st_value"] | 1) if ranges else None
                unit = None if offset is None else dwarf.get_CU_at(offset).get_top_DIE()
                if unit and unit.attributes["DW_AT_language"].value != _ASSEMBLY:
                    yield from (
                        (name, each) for each in unit.iter_children() if _defines(each, name)
                    )


def _defines(entry: Any, name: str) -> bool:
    said = entry.attributes
    return (
        entry.tag == "DW_TAG_subprogram"
        and "DW_AT_declaration" not in said
        and "DW_AT_external" in said
        and "DW_AT_linkage_name" not in said
        and getattr(said.get("DW_AT_name"), "value", None) == name.encode()
    )
