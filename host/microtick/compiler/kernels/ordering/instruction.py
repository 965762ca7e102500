"""What a line of Thumb-2 or Helium reads and writes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

Kind = Literal[
    "plain", "shift", "shifted", "simd", "pack", "saturate", "multiply",
    "load", "narrow load", "many loads", "preload", "store", "conditional",
    "vector load", "vector store", "vector move", "vector add", "vector round", "vector narrow",
    "vector multiply", "vector sum",
]  # fmt: skip
Role = Literal["source", "address", "shifted", "addend", "stored"]

FLAGS = "flags"

_KINDS: dict[str, Kind] = {
    "(add|sub|rsb|mov|mvn|and)s?|movw|movt|cmp": "plain",
    "(lsl|lsr|asr)s?": "shift",
    "[su]xtb16|sadd16|ssub16": "simd",
    "pkhbt|pkhtb|sxtab16|[su]bfx": "pack",
    "ssat|usat|qadd": "saturate",
    "mla|smlad|smla[bt][bt]|smuad|smmlar?|smmul|smlald?|umull": "multiply",
    "ldr": "load",
    "ldrs?[bh]": "narrow load",
    "ldrd|ldmia": "many loads",
    "pld": "preload",
    "str[bh]?": "store",
}
# The predicated forms, which end in T or E, are not here.
_VECTOR_KINDS: dict[str, Kind] = {
    r"vldr[bhw]\.\w+ q\d, [^q]*": "vector load",
    r"vstr[bhw]\.\w+ q\d, [^q]*": "vector store",
    r"vmov q\d\[.*": "vector move",
    r"(vand|v(q?add|sh[lr]|max|min|dup|mov|movlb)\.[isu]?\d+) q.*": "vector add",
    r"vrshl\..*": "vector round",
    r"vqmovn[bt]\..*": "vector narrow",
    r"v(qrdmulh|mulh?|mull[bt]|mla|qrdmlash|qdmlah)\.[isu].*": "vector multiply",
    r"v(fma|c?mul|c?add|sub|cmla)\.f32 q.*": "vector multiply",
    r"vmlal?dava?\..*": "vector sum",
}
_KEEPS_ITS_TARGET = re.compile(
    r"vmov |vqmovn|v(qr?d|c)mla|vfma|vmla(l?dava)?\.|vr?shl\S* q\d, \w+$"
)
_REGISTER = re.compile(r"\b(?:[rq]\d+|lr|sp|pc)\b")
_SHIFT = re.compile(r"(lsl|lsr|asr|ror) #\d+$")


@dataclass(frozen=True, eq=False)
class Instruction:
    lines: tuple[str, ...]
    """One, or an IT and what it governs."""
    kind: Kind | None = None
    """None for a label, a branch and whatever is not known here. Nothing moves past those."""
    writes: tuple[str, ...] = ()
    reads: dict[str, Role] = field(default_factory=dict)
    base: str = ""
    """Of the address."""

    @classmethod
    def of(cls, line: str) -> "Instruction":
        name, registers = line.split()[0], _REGISTER.findall(line)
        kind = next((kind for names, kind in _KINDS.items() if re.fullmatch(names, name)), None)
        kind = kind or next((k for at, k in _VECTOR_KINDS.items() if re.fullmatch(at, line)), None)
        if kind is None or "pc" in registers or registers[:1] == ["sp"]:
            return cls((line,))
        if kind.endswith(("load", "loads", "store")):
            return cls._transfer(line, kind, registers)
        if kind.startswith("vector"):
            return cls._vector(line, kind, registers)
        written = 0 if name == "cmp" else 2 if name in (*_LONG_SUMS, "umull") else 1
        writes, sources = registers[:written], registers[written:]
        reads: dict[str, Role] = {}
        is_short = written and line.count(",") == 1 and name[:3] in _BINARY
        if is_short or name in (*_LONG_SUMS, "movt"):
            reads = dict.fromkeys(writes, "addend" if kind == "multiply" else "source")
        elif kind == "multiply" and len(sources) == 3:
            reads[sources.pop()] = "addend"
        reads |= dict.fromkeys(sources, "source")
        if kind in ("pack", "saturate") or (kind == "plain" and _SHIFT.search(line)):
            reads[sources[-1]], kind = "shifted", "shifted" if kind == "plain" else kind
        sets_flags = name == "cmp" or (kind in ("plain", "shift", "shifted") and name[-1] == "s")
        return cls((line,), kind, (*writes, *[FLAGS] * sets_flags), reads)

    @classmethod
    def _vector(cls, line: str, kind: Kind, registers: list[str]) -> "Instruction":
        written = 2 if line.startswith("vmlal") else 1
        reads: dict[str, Role] = {}
        if _KEEPS_ITS_TARGET.match(line):
            reads = dict.fromkeys(registers[:written], "addend" if "dav" in line else "source")
        reads |= dict.fromkeys(registers[written:], "source")
        return cls((line,), kind, tuple(registers[:written]), reads)

    @classmethod
    def _transfer(cls, line: str, kind: Kind, registers: list[str]) -> "Instruction":
        moved, _, address = line.partition("[")
        data, bases = _REGISTER.findall(moved), _REGISTER.findall(address)
        if not address:
            data, bases = registers[1:], registers[:1]
        updated = bases[:1] if "!" in line or "]," in line else []
        reads: dict[str, Role] = dict.fromkeys(data, "stored") if kind.endswith("store") else {}
        reads |= dict.fromkeys(bases, "address")
        loaded = [] if kind.endswith("store") else data
        return cls((line,), kind, (*updated, *loaded), reads, bases[0])


_LONG_SUMS = ("smlal", "smlald")
_BINARY = ("add", "sub", "rsb", "and", "lsl", "lsr", "asr")


def parse(lines: Iterable[str]) -> Iterator[Instruction]:
    rest = iter(lines)
    for line in rest:
        name, _, condition = line.partition(" ")
        if not re.fullmatch("it[te]*", name):
            yield Instruction.of(line)
            continue
        governed = [next(rest) for _ in name[1:]]
        inner = Instruction.of(governed[0].replace(f"{condition} ", " ", 1))
        if len(governed) > 1 or inner.kind != "plain":
            yield Instruction((line, *governed))
            continue
        # What it writes may keep its value.
        reads: dict[str, Role] = dict.fromkeys((*inner.reads, *inner.writes, FLAGS), "source")
        yield replace(inner, lines=(line, *governed), kind="conditional", reads=reads)
