"""Writes inner loops as Thumb-2 routines, where a C compiler would spill or add instructions.

They are naked functions, so they have all 14 registers under any compiler flags.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

from microtick.compiler.builder import KernelBuilder, Listing
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.ordering import ordered
from microtick.model import Pipeline

REGISTERS = (*(f"r{number}" for number in range(13)), "lr")
_MAX_IMMEDIATE = 4095


class Routine:
    """Arguments arrive in r0 to r3. Saved registers and slots take at most 128 bytes of stack."""

    def __init__(self, *, keeps_vectors: bool = False, streams: tuple[str, ...] = ()) -> None:
        """`streams` are the registers that pass through the weights, which a cache may preload."""
        self._keeps_vectors, self._streams = keeps_vectors, streams
        self._lines: list[str] = []
        self._labels = 0
        self._slots = 0

    def __call__(self, operation: str, *operands: str | int) -> None:
        listed = ", ".join(f"#{o}" if isinstance(o, int) else o for o in operands)
        self._lines.append(f"{operation} {listed}".rstrip())

    def new_label(self) -> int:
        self._labels += 1
        return self._labels

    def place(self, label: int) -> None:
        # A branch to a wide instruction that straddles two words costs a cycle more.
        self._lines += [".balign 4", f"{label}:"]

    def new_slot(self) -> str:
        """A word on the stack, as an operand."""
        self._slots += 1
        return f"[sp, #{4 * (self._slots - 1)}]"

    def add(self, target: str, source: str, amount: int) -> None:
        """Any amount. The flags are kept."""
        operation, rest = ("sub", -amount) if amount < 0 else ("add", amount)
        if not rest and target != source:
            self("mov", target, source)
        while rest:
            low_bits = 0 if rest <= _MAX_IMMEDIATE else rest.bit_length() - 8
            part = rest >> low_bits << low_bits
            self(operation, target, source, part)
            source, rest = target, rest - part

    def constant(self, target: str, value: int) -> None:
        value &= 0xFFFFFFFF
        if _is_immediate(value):
            self("mov", target, value)
        elif _is_immediate(value ^ 0xFFFFFFFF):
            self("mvn", target, value ^ 0xFFFFFFFF)
        else:
            self("movw", target, value & 0xFFFF)
            if value >> 16:
                self("movt", target, value >> 16)

    def load(self, pointer: str, registers: Sequence[str]) -> None:
        """Consecutive words into registers of rising number, moving the pointer past them."""
        if len(registers) == 1:
            self("ldr", registers[0], f"[{pointer}]", 4)
        else:
            self("ldmia", f"{pointer}!", f"{{{', '.join(registers)}}}")

    def stream(self, pointer: str, registers: Sequence[str], count: int) -> Iterator[str]:
        """Hands out `count` words, loading the registers again whenever they are used up."""
        for done in range(0, count, len(registers)):
            batch = registers[: count - done]
            self.load(pointer, batch)
            yield from batch

    def overlap_loads(self) -> None:
        """Parts each LDM that has a load beside it. On the M4 only single loads overlap."""
        lines, self._lines = self._lines, []
        for _, group in groupby(lines, lambda line: line.startswith(("ldr ", "ldmia "))):
            for line in (run := list(group)):
                if len(run) == 1 or not line.startswith("ldmia") or "!" not in line:
                    self._lines.append(line)
                    continue
                pointer, first, *others = re.findall(r"r\d+|lr", line)
                for index, register in enumerate(others, 1):
                    self("ldr", register, f"[{pointer}, #{4 * index}]")
                self("ldr", first, f"[{pointer}]", 4 + 4 * len(others))

    @contextmanager
    def loop(self, count: int, register: str, *, is_spare: bool) -> Iterator[None]:
        """Counts in `register` if it is spare, else on the stack, borrowing it at either end."""
        if count == 1:
            yield
            return
        start = self.new_label()
        slot = None if is_spare else self.new_slot()
        self.constant(register, count)
        self.place(start)
        if slot:
            self("str", register, slot)
        yield
        if slot:
            self("ldr", register, slot)
        self("subs", register, register, 1)
        self("bne", f"{start}b")

    @property
    def lines(self) -> tuple[str, ...]:
        """From its entry to its return."""
        frame, lines = 4 * self._slots, self._lines
        if frame:
            lines = [f"sub sp, #{frame}", *lines, f"add sp, #{frame}"]
        return tuple(self._saving(lines))

    def define(self, k: KernelBuilder, kind: str, summary: str, parameters: Sequence[str]) -> str:
        """Add the routine to the model and give its name. Layers share routines that are equal."""
        heading = Heading.of(kind, summary, parameters, "\n".join(self.lines))
        k.require(c_helpers("routine.h"))
        k.require(self._listing(heading))
        return heading.name

    def _listing(self, heading: "Heading") -> str | Listing:
        return _Listing(heading, self.lines, self._streams)

    def _saving(self, lines: list[str]) -> list[str]:
        """Between the saving and the restoring of the caller's registers."""
        if self._keeps_vectors:
            lines = ["vpush {d8-d15}", *lines, "vpop {d8-d15}"]
        return ["push {r4-r11, lr}", *lines, "pop {r4-r11, pc}"]


@dataclass(frozen=True)
class Heading:
    """What C knows of a routine."""

    name: str
    summary: str
    parameters: tuple[str, ...]

    @classmethod
    def of(cls, kind: str, summary: str, parameters: Sequence[str], content: str) -> "Heading":
        digest = hashlib.sha256(f"{summary}\n{content}".encode()).hexdigest()
        return cls(f"mt_{kind}_{digest[:8]}", summary, tuple(parameters))

    def above(self, lines: Iterable[str]) -> str:
        """The whole function."""
        body = "\n".join(f'    "{"" if line[-1] == ":" else "  "}{line}\\n"' for line in lines)
        declared = ",\n".join(f"    {each} MT_ATTRIBUTES(unused)" for each in self.parameters)
        head = f"/* {self.summary} */\nMT_ROUTINE void {self.name}(\n{declared})"
        return f"{head}\n{{\n  __asm__(\n{body});\n}}"


@dataclass(frozen=True)
class _Listing:
    """It is ordered only once a plan is chosen, and only for the core that will run it."""

    heading: Heading
    lines: tuple[str, ...]
    streams: tuple[str, ...]

    def text(self, pipeline: Pipeline) -> str:
        return self.heading.above(ordered(self.lines, pipeline, self.streams))


class Cursor:
    """Addresses memory at known offsets from a register, moving it when one is out of reach."""

    def __init__(self, code: Routine, register: str, reach: range) -> None:
        self._code, self._register, self._reach = code, register, reach
        self._position = 0

    def at(self, offset: int) -> str:
        if offset - self._position not in self._reach:
            self.move_to(offset - self._reach.start)
        return f"[{self._register}, #{offset - self._position}]"

    def move_to(self, offset: int) -> None:
        self._code.add(self._register, self._register, offset - self._position)
        self._position = offset

    def advance_origin(self, nbytes: int) -> None:
        """Point at `nbytes`, and count offsets from there."""
        self.move_to(nbytes)
        self._position = 0


def _is_immediate(value: int) -> bool:
    """Whether Thumb-2 can encode it in a data-processing instruction."""
    byte = value & 0xFF
    trailing_zeros = (value & -value).bit_length() - 1 if value else 0
    return value >> trailing_zeros < 256 or value in (byte * 0x00010001, byte * 0x01010101)
