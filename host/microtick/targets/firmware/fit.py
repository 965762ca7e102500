"""Refusing what does not fit the board, in bytes and not as a linker's output."""

import re

from microtick.errors import CheckError
from microtick.model import CompiledModel
from microtick.targets.boards import Board
from microtick.targets.firmware.options import FirmwareOptions
from microtick.targets.firmware.placement import Placement, placement_of

_OVERFLOW = re.compile(r"region [`'‘](\w+)['’]:? overflowed by (\d+) bytes?")  # noqa: RUF001


def check_model(model: CompiledModel, board: Board, options: FirmwareOptions) -> None:
    """What can be told before building."""
    placement, stack = placement_of(board, options), options.stack_bytes or 0
    sizes = {"arena": model.arena_bytes, "weights": model.weight_bytes or 0, "stack": stack}
    # Weights that are copied to a RAM are in the flash too.
    held = {"RAM": [] if placement.arena else ["arena"], "flash": []}
    if not placement.has_weights_elsewhere:
        held["RAM" if board.runs_from_ram else "flash"].append("weights")
    for part, place in placement.parts.items():
        held.setdefault(place.region, []).extend({part} & sizes.keys())
    held["RAM"] += ["stack"] if stack else []
    for memory, parts in held.items():
        needed, available = sum(sizes[part] for part in parts), _sizes(board).get(memory)
        if available is not None and needed > available:
            listed = ", ".join(f"{part} {sizes[part]:,}" for part in parts)
            said = listed if parts[1:] or memory == "RAM" else f"the {parts[0]} alone"
            raise _refusal(model.title, board, placement, memory, needed, said)


def check_link(output: str, model_name: str, board: Board, placement: Placement) -> None:
    """Raises if the linker's output says that a memory is too small."""
    # lld says it for each section, and the last is the furthest out.
    for region, excess in dict(_OVERFLOW.findall(output)).items():
        memory = "flash" if region in ("FLASH", "ROM") else region  # ROM on RISC-V
        if (available := _sizes(board).get(memory)) is not None:
            needed = available + int(excess)
            raise _refusal(model_name, board, placement, memory, needed, "with the firmware")


def _sizes(board: Board) -> dict[str | None, int | None]:
    sizes: dict[str | None, int | None] = {name: each.bytes for name, each in board.regions.items()}
    if tcm := board.tcm:
        sizes |= {tcm.code_region: tcm.code_bytes, tcm.data_region: tcm.data_bytes}
    return sizes | {"RAM": board.ram_bytes, "flash": board.flash_bytes}


def _refusal(
    model_name: str, board: Board, placement: Placement, memory: str, needed: int, parts: str
) -> CheckError:
    available = _sizes(board)[memory]
    flags = dict.fromkeys(each.flag for each in placement.parts.values() if each.region == memory)
    fix = f"leave out {' or '.join(flags)}" if flags else "use a smaller model or a larger board"
    return CheckError(
        f"{model_name} does not fit {board.name}: it needs {needed:,} bytes of {memory} ({parts}) "
        f"and the board has {available:,}; {fix}",
        kind="does_not_fit",
        details={"fit": {"memory": memory, "needed_bytes": needed, "available_bytes": available}},
    )
