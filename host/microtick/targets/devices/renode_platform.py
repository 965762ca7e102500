"""Fitting one of Renode's own platforms to a board that brings none."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from microtick.errors import UsageError

# From the folder of Renode's assemblies: a portable package, Debian's or Fedora's, and conda's.
_PLACES = (".", "..", "../../share/renode-cli")
# Where Renode's file is not named as Zephyr's name of the chip begins.
_OTHER_NAMES = {"nxp-k6xf": "mk64", "imxrt1064": "mimxrt1064", "sam_e70": "same70"}
_VENDOR = re.compile(r"^(ambiq|renesas|sifive)-")
_ENTRY = re.compile(r"^(\w+) *: *([\w.]+) *@(.*)((?:\n[ \t].*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Platform:
    text: str
    uart: str


def stock_file(installation: Path, chip: str) -> Path:
    """The one whose name is the longest beginning of the chip's."""
    folders = (installation / place / "platforms" / "cpus" for place in _PLACES)
    files = {
        _OTHER_NAMES.get(path.stem) or _VENDOR.sub("", path.stem): path.resolve()
        for folder in folders
        for path in folder.glob("*.repl")
    }
    if fitting := [name for name in files if chip.lower().startswith(name)]:
        return files[max(fitting, key=len)]
    raise UsageError(
        f"--emulate does not apply: Renode has no platform for the chip {chip}",
        fix="leave it out, or name a platform of your own under [renode] in a board file",
    )


def fitted(stock: Path, hz: int, memories: Iterable[range], uart: str | int) -> Platform:
    """With the board's memories, and timers that count one tick an instruction."""
    text = _whole(stock)
    entries = [_Entry(*found) for found in _ENTRY.findall(text)]
    more = [_resized(memory, entries) for memory in memories if memory]
    for entry in entries:
        if entry.kind == "IRQControllers.NVIC":
            more.append(f"{entry.name}:\n    systickFrequency: {hz}")
            dwt = next((each.name for each in entries if each.kind == "Miscellaneous.DWT"), None)
            head = f"{dwt}:" if dwt else "dwt: Miscellaneous.DWT @ sysbus 0xE0001000"
            more.append(f"{head}\n    frequency: {hz}")
    if isinstance(uart, int):
        found = (each for each in entries if "UART" in each.kind and uart in each.addresses)
        if not (console := next(found, None)):
            raise UsageError(
                f"--emulate does not apply: Renode's {stock.name} lacks the console, at {uart:#x}",
                fix="choose another UART as zephyr,console with --zephyr-overlay",
            )
        uart = console.name
    return Platform("\n\n".join([text, *filter(None, more)]) + "\n", uart)


@dataclass(frozen=True)
class _Entry:
    name: str
    kind: str
    place: str
    attributes: str

    @property
    def addresses(self) -> list[int]:
        found = re.findall(r"sysbus *<? *(0x\w+)", self.place + self.attributes)
        return [int(each, 16) for each in found]

    @property
    def size(self) -> int:
        found = re.search(r"\bsize: *(\w+)", self.attributes)
        return int(found[1], 0) if found else 0


def _resized(memory: range, entries: list[_Entry]) -> str | None:
    for entry in entries:
        for start in entry.addresses if entry.kind.startswith("Memory.") else ():
            if memory.start in range(start, start + entry.size):
                needed = memory.stop - start
                return f"{entry.name}:\n    size: {needed:#x}" if needed > entry.size else None
    head = f"memory{memory.start:x}: Memory.MappedMemory @ sysbus {memory.start:#x}"
    return f"{head}\n    size: {len(memory):#x}"


def _whole(path: Path) -> str:
    """With the files that it uses, and without the register maps that Renode would download."""

    def used(found: re.Match[str]) -> str:
        places = (folder / found[1] for folder in path.parents)
        return _whole(next(place for place in places if place.is_file()))

    text = re.sub(r'^using "(.+)".*', used, path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    # An init block may not be empty.
    return re.sub(r"ApplySVD @http.*", 'Tag <0xFFFFFFFC 4> "UNUSED"', text)
