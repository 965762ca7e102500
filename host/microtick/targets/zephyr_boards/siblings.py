"""What a built-in board knows, for another with a chip of the same series."""

from collections.abc import Mapping
from typing import Any

from microtick.model.cores import core_named
from microtick.targets.boards import Board, list_boards


def _of_series(series: str, name: str = "") -> list[Board]:
    """`series` is Zephyr's, such as stm32f4x, and `name` a chip's."""
    return [
        board
        for board in list_boards()
        if series and board.chip
        if board.chip.name == name or series.rstrip("x") in board.chip.name
    ]


def named_core(core: str, series: str) -> dict[str, Any]:
    """Zephyr knows a RISC-V core by its extensions alone, and a cycle model needs its name."""
    for board in _of_series(series):
        if board.cpu.family == "riscv" and board.cpu.flags == core_named(core).flags:
            return {"core": board.core, "clock": {"system_timer": board.clock.system_timer}}
    return {}


def borrowed_keys(fields: Mapping[str, Any], series: str) -> dict[str, Any]:
    """The memory system, for a board file's fields."""
    name, hz = fields["chip"].get("name"), fields.get("hz")
    if "memory_system" in fields or not (series and isinstance(hz, int) and isinstance(name, str)):
        return {}

    def likeness(board: Board) -> tuple[int, int]:
        assert board.chip and board.hz
        alike = sum(board.chip.name.startswith(name[: end + 1]) for end in range(len(name)))
        return alike, -abs(board.hz - hz)

    of_series = _of_series(series, name)
    siblings = [each for each in of_series if each.memory_system and each.core == fields["core"]]
    if not siblings:
        return {}
    nearest = max(siblings, key=likeness)
    assert nearest.memory_system and nearest.hz
    is_same_chip = nearest.chip and nearest.chip.name == name
    its_own = {"wait_states_at_mhz"} | (set() if is_same_chip else {"ram_banks"})
    table = nearest.memory_system.model_dump(mode="json", exclude_defaults=True, exclude=its_own)
    if waits := table["wait_states"]:  # a read takes the same time at any clock
        table["wait_states"] = ((waits + 1) * hz - 1) // nearest.hz
    npu = {"npu": nearest.npu} if nearest.npu and is_same_chip else {}
    return {"memory_system": table, "memory_system_from": nearest.name, **npu}
