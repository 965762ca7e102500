"""What one row of the table of options holds, and the cases in which options do not apply."""

import dataclasses
import enum
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import GenericAlias
from typing import Any, Literal, TypeVar, get_origin

from microtick.errors import UsageError
from microtick.results.figures import Figure, Limit
from microtick.system.quantities import LatencyLimit

JobName = Literal[
    "run",
    "analyze",
    "validate",
    "quantize",
    "tune",
    "generate",
    "build",
    "flash",
    "read",
    "doctor",
    "boards",
]
_T = TypeVar("_T")


class Case(enum.Enum):
    """Each ends the sentence "--option does not apply ..."."""

    MODEL_ONLY = "with --model-only"
    PROJECT = "without --model-only"
    RPC_PROJECT = "to RPC firmware, which has no input built in"
    SEEDED = "without --input"
    SEEDED_WINDOW = "without --input or --stream"
    NO_STREAM = "without --stream"
    HOPS = "with --stream, whose input is only a hop already"
    ALL_INT16 = "with --activations int16"
    SEVERAL_MODELS = "to several models"
    EVERY_BOARD = "without --board"
    ONE_BOARD = "with --board"
    NO_ESTIMATE = "to {board}, which has no time of its own (a run takes --estimate BOARD)"
    NO_POWER = "to {board}, whose board file has no [power] for this clock"
    NO_PERIOD = "without --every, or a --stream whose rate is known"
    STREAM = "to a stream, whose period is its hop at --sample-rate"
    ARCHIVE = "to a model that is already compiled, and so has neither layers nor open shapes"
    NO_ARCHIVE = "to a model that microTVM did not compile"
    VM = "with --executor vm"
    NO_VM = "without --executor vm"
    LOCAL_VM = "to the VM without --rpc"
    HOST = "to host, which has no firmware image and uses the system's stack"
    NO_HOST = "to {board}, as the VM needs an operating system (you could use --board host)"
    NO_HARDWARE = "to {board}, which is no physical board"
    NO_PINS = "to {board}, which has no pins"
    NO_FLASH = "with --no-flash"
    REMOTE = "to a board that labgrid reaches"
    EMULATED = "with --emulate"
    NO_RENODE = "to {board}, which has no Renode platform"
    NO_TCM = "to {board}, where no Zephyr build has tightly coupled memory"
    NO_ZEPHYR = "to a build without Zephyr"
    CODE = "to your own code"
    CODE_ALONE = "to your own code without --beside"
    NO_CODE = "without --function"
    NO_REFERENCE = "to a function without --reference"
    UNTRACED = "to {board} without --estimate, as only an emulator can tell what it executes"


_LIMIT_CASES = {"size": (Case.HOST,), "energy": (Case.NO_ESTIMATE, Case.NO_POWER)}


@dataclass(frozen=True)
class Option:
    help: str
    jobs: tuple[JobName, ...]
    unless: tuple[Case, ...]
    flag: str
    short_flag: str | None
    metavar: str | None
    parse: Callable[[str], object] | None
    """For a value that is given as text, with its unit. It must be above 0."""
    in_pytest: bool
    """Whether it describes the bench, and so is also --microtick-NAME."""
    type: Any = None
    default: Any = None

    @property
    def repeats(self) -> bool:
        return get_origin(self.type) is tuple


def option(
    default: _T,
    help: str,
    jobs: tuple[JobName, ...],
    *unless: Case,
    flag: str = "",
    short_flag: str | None = None,
    metavar: str | None = None,
    parse: Callable[[str], object] | None = None,
    in_pytest: bool = False,
) -> _T:
    row = Option(help, jobs, unless, flag, short_flag, metavar, parse, in_pytest)
    return dataclasses.field(default=default, metadata={Option: row})


def options_of(table: Any) -> dict[str, Option]:
    return {
        field.name: dataclasses.replace(
            row := field.metadata[Option],
            flag=row.flag or "--" + field.name.replace("_", "-"),
            type=field.type,
            default=field.default,
        )
        for field in dataclasses.fields(table)
        if field.metadata
    }


def limit_option(figure: Figure, limit: Limit) -> Option:
    one, unless = limit.parse.__annotations__["return"], _LIMIT_CASES.get(figure.kind, ())
    repeats = figure.has_parts or limit.repeats
    typed = (GenericAlias(tuple, (one, ...)), ()) if repeats else (one | None, None)
    return Option(
        limit.help, limit.jobs, unless, figure.flag, None, None, limit.parse, False, *typed
    )


def accepted(options: Mapping[str, Option], name: str, given: Any) -> Any:
    """The value in the option's own type."""
    import difflib

    from pydantic import TypeAdapter, ValidationError

    if name not in options:
        close = difflib.get_close_matches(name, options, 1) or options
        raise UsageError(f"there is no option {name!r}; use {', '.join(close)}")
    row = options[name]

    def parsed(value: object) -> object:
        return row.parse(value) if row.parse and isinstance(value, str) else value

    if row.repeats and row.parse and isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    # A model with one input needs no list around it.
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    try:
        value = TypeAdapter(row.type).validate_python(
            tuple(map(parsed, listed)) if row.repeats else parsed(given)
        )
    except ValidationError as error:
        problem = error.errors()[0]["msg"].lower()
    else:
        if row.type is bool or not (isinstance(given, bool) or (row.parse and _too_low(value))):
            return value
        problem = "it should be a number greater than 0"
    raise UsageError(f"bad option {name}={given!r}: {problem}")


def _too_low(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_too_low, value))
    number = value.value if isinstance(value, LatencyLimit) else value
    return isinstance(number, int | float) and not 0 < number < math.inf
