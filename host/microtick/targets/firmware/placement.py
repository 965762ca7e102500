"""Which of the devicetree's memory regions hold the model's code, weights and arena."""

from dataclasses import dataclass

from microtick.errors import UsageError
from microtick.targets.boards import Board
from microtick.targets.boards.memory_regions import MemoryRegion
from microtick.targets.firmware.options import FirmwareOptions

# The firmware's two guards, and the spare word of placement.ld, aligned as they are.
_AROUND_ARENA_BYTES = 96


@dataclass(frozen=True)
class Place:
    region: str
    """As the linker calls it."""
    nbytes: int
    flag: str
    """The option that chose it."""
    is_ram: bool = True
    """Then code and weights are copied there at start-up. Else the image holds them in place."""
    is_tcm: bool = False


@dataclass(frozen=True)
class Placement:
    """None is the usual place: the board's flash, or for the arena its RAM."""

    code: Place | None = None
    weights: Place | None = None
    arena: Place | None = None

    @property
    def parts(self) -> dict[str, Place]:
        return {part: place for part, place in vars(self).items() if place}

    @property
    def arena_memory(self) -> str:
        return self.arena.region if self.arena else "RAM"

    @property
    def has_weights_elsewhere(self) -> bool:
        """Whether they take none of the board's flash."""
        return bool(self.weights and not self.weights.is_ram)

    def keeps_weights_with_arena(self, board: Board) -> bool:
        usual = "RAM" if board.runs_from_ram else None
        return (self.weights.region if self.weights else usual) == self.arena_memory

    def arena_room(self, board: Board) -> int | None:
        return self.arena.nbytes - _AROUND_ARENA_BYTES if self.arena else board.ram_bytes


def placement_of(board: Board, options: FirmwareOptions) -> Placement:
    """--arena-region takes the arena from --tcm."""
    code = weights = arena = None
    if options.tcm and (tcm := board.tcm):
        code = _coupled(board, tcm.code_region, tcm.code_bytes)
        arena = _coupled(board, tcm.data_region, tcm.data_bytes)
    if options.weights_region is not None:
        weights = _named(board, "--weights-region", options.weights_region)
    if options.arena_region is not None:
        arena = _named(board, "--arena-region", options.arena_region)
    return Placement(code, weights, None if arena and arena.region == "RAM" else arena)


def _coupled(board: Board, name: str | None, nbytes: int | None) -> Place | None:
    """None too where it is the board's own RAM or flash, and so has that part already."""
    if not (name and nbytes) or (name in board.regions and board.regions[name].main):
        return None
    return Place(name, nbytes, "--tcm", is_tcm=True)


def _named(board: Board, flag: str, given: str) -> Place | None:
    name, region = _find(board, flag, given)
    is_arena = flag == "--arena-region"
    if is_arena and "flash" in (region.kind, region.main):
        raise UsageError(f"{flag} {given} is flash, and the arena must be in RAM")
    if region.main:
        return Place("RAM", board.ram_bytes or 0, flag) if region.main == "ram" else None
    is_tcm = bool(board.tcm and name in (board.tcm.code_region, board.tcm.data_region))
    return Place(name, region.bytes, flag, is_arena or region.kind == "ram", is_tcm)


def _find(board: Board, flag: str, given: str) -> tuple[str, MemoryRegion]:
    if given in board.regions:
        return given, board.regions[given]
    for name, region in board.regions.items():
        if given.lower() in map(str.lower, (name, *region.labels)):
            return name, region
    listed = ", ".join(f"{name} ({each.bytes:,} bytes)" for name, each in board.regions.items())
    raise UsageError(
        f"{flag} {given}: the devicetree of {board.name} has "
        + (f"only the memory regions {listed}" if listed else "no memory regions"),
        fix='--zephyr-overlay can add a node that is compatible with "zephyr,memory-region"',
    )
