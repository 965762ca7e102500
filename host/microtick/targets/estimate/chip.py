"""Which boards can be estimated, and what the cost model needs to know about each."""

from dataclasses import dataclass, replace

from microtick.errors import UsageError
from microtick.model import Target
from microtick.targets.boards import Board, find_board
from microtick.targets.boards.banks import offered_banks
from microtick.targets.boards.memory_regions import TightlyCoupled
from microtick.targets.boards.memory_system import Cache, CodeCache, MemorySystem
from microtick.targets.estimate.cores import MODELS
from microtick.targets.estimate.timing import CoreModel

# The slowest flash of the built-in boards, the STM32L4's, takes a cycle for each 20 MHz.
_CAUTIOUS_FLASH_HZ = 20_000_000
NO_WAITS = MemorySystem(wait_states=0, word_bytes=4)


@dataclass(frozen=True)
class Chip:
    name: str
    hz: int
    flash_bytes: int
    ram_bytes: int
    core: Target
    model: CoreModel
    memory: MemorySystem
    memory_is_assumed: bool = False
    """The board file has no [memory_system], and `memory` is a cautious one."""
    tcm: TightlyCoupled | None = None
    """Where the arena and the model's code lie, if not in RAM and flash."""
    offered_banks: tuple[range, ...] = ()
    """Of RAM, for the firmware to be linked into."""
    runs_from_ram: bool = False

    @property
    def checked(self) -> str:
        """What the estimates for this chip have been held against, and what not."""
        model = self.model
        boards = (model.typical_board, *model.also_checked_on)
        if model.mean_error_percent is None or self.name in boards:
            return model.checked
        return f"{model.checked}; this board's memory system was not checked"


def is_modelled(board: Board) -> bool:
    return board.cpu.name in MODELS and board.hz is not None


def modelled_chip(board: Board, clock_mhz: int | None = None, *, tcm: bool = False) -> Chip:
    """Refuses a board whose core is not modelled."""
    if not is_modelled(board):
        reason = f"its core is {board.core}, and the models are of {', '.join(MODELS)}"
        if board.cpu.name in MODELS:
            reason = "its board file gives no hz"
        raise UsageError(f"cannot estimate cycles on {board.name}: {reason}", kind="not_modelled")
    assert board.hz and board.flash_bytes and board.ram_bytes
    model, hz = MODELS[board.cpu.name], clock_mhz * 1_000_000 if clock_mhz else board.hz
    memory = board.memory_system or _cautious_memory(model, hz)
    if clock_mhz in memory.wait_states_at_mhz:
        memory = memory.model_copy(update={"wait_states": memory.wait_states_at_mhz[clock_mhz]})
    return Chip(
        *(board.name, hz, board.flash_bytes, board.ram_bytes, board.cpu, model, memory),
        memory_is_assumed=board.memory_system is None,
        tcm=board.tcm if tcm else None,
        offered_banks=offered_banks(board),
        runs_from_ram=board.runs_from_ram,
    )


def stand_in(board: Board, clock_mhz: int | None = None, *, tcm: bool = False) -> Chip:
    """For choosing between kernels: a board with no memory system borrows one for its core."""
    chip = modelled_chip(board, clock_mhz, tcm=tcm)
    if not chip.memory_is_assumed:
        return chip
    if chip.model.typical_board is None:
        return replace(chip, memory=NO_WAITS)
    typical = modelled_chip(find_board(chip.model.typical_board))
    return replace(chip, hz=typical.hz, memory=typical.memory)


def _cautious_memory(model: CoreModel, hz: int) -> MemorySystem:
    flash = MemorySystem(wait_states=(hz - 1) // _CAUTIOUS_FLASH_HZ, word_bytes=8, prefetch=True)
    if not model.least_cache_bytes:
        return flash
    size = {"bytes": model.least_cache_bytes, "line_bytes": 32, "replacement": "random"}
    caches = {
        "code_cache": CodeCache.model_validate({**size, "ways": 2}),
        "data_cache": Cache.model_validate({**size, "ways": 4}),
    }
    return flash.model_copy(update={**caches, "word_bytes": 16, "miss_cycles": 16})
