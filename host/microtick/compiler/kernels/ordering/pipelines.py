"""As much of each pipeline as ordering needs. A mistake here costs time, and never exactness.

The sources are those of the cycle models in `targets/estimate/cores/`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from microtick.compiler.kernels.ordering.instruction import Instruction, Kind, Role
from microtick.model import Pipeline

MULTIPLIER, ADDER, TRANSFERS = "multiplier", "adder", "transfers"


class Issue(NamedTuple):
    ready: int
    """Cycles until the first stage of another instruction can read the result."""
    units: tuple[str, ...] = ()
    """What two instructions of one cycle cannot share."""
    follows: bool = True
    """Whether it can be the second of its cycle."""
    leads: bool = True
    """Whether another can."""
    waits_for_loads: bool = False
    """A loaded word reaches it a cycle late."""
    keeps: str = ""
    """The unit that it keeps for the next cycle too."""


@dataclass(frozen=True)
class Description:
    issues: Mapping[Kind | None, Issue]
    stages: Mapping[Role, int]
    """In which an operand is read, if not the first."""
    has_two_slots: bool = False
    splits_loads: bool = False
    has_data_cache: bool = False

    def latency(self, writer: Instruction, reader: Instruction, register: str) -> int:
        stage = self.stages.get(role := reader.reads[register], 0)
        if writer.kind == "many loads" and register != writer.writes[-1]:
            return 1
        is_late = writer.kind == "load" and self.issues[reader.kind].waits_for_loads
        return max(self.issues[writer.kind].ready - stage + (is_late and role == "source"), 1)

    def pairs(self, first: Instruction, second: Instruction) -> bool:
        one, other = self.issues[first.kind], self.issues[second.kind]
        return one.leads and other.follows and not any(unit in one.units for unit in other.units)


_M33 = Description(
    {
        **dict.fromkeys(("plain", "shift", "store", "conditional", "preload"), Issue(1)),
        **dict.fromkeys(("shifted", "simd", "pack", "saturate", "multiply"), Issue(2)),
        **dict.fromkeys(("load", "narrow load", "many loads"), Issue(2)),
    },
    {"addend": 1, "stored": 1},
)

_M7 = Description(
    {
        "plain": Issue(2),
        "shift": Issue(2, ("shifter",)),
        "shifted": Issue(2, ("shifter",), waits_for_loads=True),
        "simd": Issue(2, follows=False),
        "pack": Issue(2, ("shifter",), follows=False, waits_for_loads=True),
        "saturate": Issue(3, ("shifter",), follows=False, waits_for_loads=True),
        "multiply": Issue(3, (MULTIPLIER,), waits_for_loads=True),
        # Two loads pair only if they meet different banks, which is not known here.
        "load": Issue(2, ("loads",)),
        "narrow load": Issue(3, ("loads",)),
        "many loads": Issue(2, follows=False, leads=False),
        "preload": Issue(1, ("loads",)),
        "store": Issue(1, (MULTIPLIER,)),
        "conditional": Issue(2, follows=False, leads=False),
    },
    {"source": 1, "addend": 2, "stored": 3},
    has_two_slots=True,
    splits_loads=True,
    has_data_cache=True,
)

# The M55's and the M85's. Where their latencies differ, these are the longer.
_HELIUM = Description(
    {
        **_M33.issues,
        **dict.fromkeys(("load", "narrow load", "many loads"), Issue(2, (TRANSFERS,))),
        **dict.fromkeys(("vector load", "vector store"), Issue(1, (TRANSFERS,), keeps=TRANSFERS)),
        "vector move": Issue(1),
        "vector add": Issue(1, (ADDER,), keeps=ADDER),
        "vector round": Issue(2, (ADDER,), keeps=ADDER),
        "vector narrow": Issue(3, (ADDER,), keeps=ADDER),
        "vector multiply": Issue(2, (MULTIPLIER,), keeps=MULTIPLIER),
        "vector sum": Issue(3, (MULTIPLIER,), keeps=MULTIPLIER),
    },
    _M33.stages,
)

PIPELINES: dict[Pipeline, Description] = {"delayed": _M33, "dual": _M7, "beats": _HELIUM}
