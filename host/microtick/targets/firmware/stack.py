"""The stack that a model needs, from GCC's -fcallgraph-info, or from clang's objects."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from microtick.targets.boards.schema import Stack
from microtick.targets.firmware import elf

_FUNCTION = re.compile(r'node: \{ title: "([^"]+)" label: "[^"]*\\n(\d+) bytes \(([a-z,]+)\)')
_CALL = re.compile(r'edge: \{ sourcename: "([^"]+)" targetname: "([^"]+)"')
_USAGE = re.compile(r":([^:\t]+)\t(\d+)\t([a-z,]+)$", re.MULTILINE)
_INDIRECT = "__indirect_call"

# GCC reports 0 for a naked function. Pushing every callee-saved register takes 100 bytes.
_NAKED_BYTES = 128
# The compiler has no data on libraries. These cover newlib's and picolibc's deepest routines.
_HELPER_BYTES = 64
_LIBRARY_BYTES = 512
_HELPER = re.compile(r"mem(cpy|move|set|cmp)$|__aeabi_")
_SIZE_STEP = 64


@dataclass(frozen=True)
class StackUse:
    """Of the deepest chain of calls."""

    nbytes: int
    bounded: bool
    """False with recursion or frames of variable size, which `nbytes` then leaves out."""

    def needed(self, stack: Stack) -> int:
        return _round_up(self.nbytes + stack.reserve_bytes)

    def recommended(self, stack: Stack) -> int:
        size = with_margin(self.needed(stack), stack)
        return size if self.bounded else size + stack.unbounded_bytes


def with_margin(nbytes: int, stack: Stack) -> int:
    return _round_up(nbytes * (100 + stack.margin_percent) // 100)


def analyse(graphs: Iterable[str], entries: Iterable[str], *, foreign: bool = False) -> StackUse:
    """`graphs` are the texts of the .ci files, and `entries` the functions that we call.

    In `foreign` code, a pointer or a library routine may lead anywhere.
    """
    text = "\n".join(graphs)
    return _from_entries(_FUNCTION.findall(text), _CALL.findall(text), entries, foreign)


def analyse_objects(usages: Sequence[Path], entries: Iterable[str]) -> StackUse:
    """Of a model, which calls through no pointers. Each .su file lies beside its object."""
    text = "\n".join(usage.read_text(errors="replace") for usage in usages)
    calls = (call for usage in usages for call in elf.calls(usage.with_suffix(".obj")))
    return _from_entries(_USAGE.findall(text), calls, entries, foreign=False)


def _from_entries(
    functions: Iterable[tuple[str, str, str]],
    calls: Iterable[tuple[str, str]],
    entries: Iterable[str],
    foreign: bool,
) -> StackUse:
    frames = {
        name: StackUse(int(size) or _NAKED_BYTES, kind != "dynamic")
        for name, size, kind in functions
    }
    callees: defaultdict[str, set[str]] = defaultdict(set)
    for caller, callee in calls:
        callees[caller].add(callee)
    roots = [name for name in entries if name in frames]
    if not roots:
        return StackUse(0, bounded=False)
    # A pointer may lead to any function, short of one that would make the call recursive.
    frames[_INDIRECT] = StackUse(0, bounded=not foreign)
    if not foreign:
        callees[_INDIRECT] = frames.keys() - _callers_of(_INDIRECT, callees)
    depths: dict[str, StackUse] = {}

    def depth(name: str) -> StackUse:
        if name not in frames:
            if _HELPER.match(name):
                return StackUse(_HELPER_BYTES, bounded=True)
            return StackUse(_LIBRARY_BYTES, bounded=not foreign)
        if name not in depths:
            depths[name] = StackUse(0, bounded=False)  # what a recursive call finds
            below = _deepest(map(depth, callees[name]))
            own = frames[name]
            depths[name] = StackUse(own.nbytes + below.nbytes, own.bounded and below.bounded)
        return depths[name]

    return _deepest(map(depth, roots))


def _callers_of(name: str, callees: dict[str, set[str]]) -> set[str]:
    """The function itself, and all that can lead to it."""
    found = {name}
    while more := {caller for caller, called in callees.items() if called & found} - found:
        found |= more
    return found


def _deepest(uses: Iterable[StackUse]) -> StackUse:
    known = list(uses)
    return StackUse(
        max((use.nbytes for use in known), default=0), all(use.bounded for use in known)
    )


def _round_up(nbytes: int) -> int:
    return -(-nbytes // _SIZE_STEP) * _SIZE_STEP
