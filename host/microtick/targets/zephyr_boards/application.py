"""The user's own Zephyr build, as far as it bears on a model's C."""

from pathlib import Path

from microtick.errors import UsageError
from microtick.model import CompiledModel
from microtick.targets.boards import Board, find_board, list_boards
from microtick.targets.firmware.kconfig import memories, read_config
from microtick.targets.firmware.needs import needs_of
from microtick.targets.zephyr_boards.facts import core_keys


def configured_board(build: Path) -> Board:
    """Enough of one to compile for. A built-in board adds what is known of its flash."""
    if not (config := read_config(build)):
        raise UsageError(f"{build} is no Zephyr build: it has no zephyr/.config")
    target = config.get("BOARD_TARGET", config["BOARD"])
    twins = (
        each
        for each in list_boards()
        if each.zephyr and f"{target}/".startswith(f"{each.zephyr.board}/")
    )
    board = next(twins, None) or find_board("host")
    keys: dict[str, object] = {"name": target, "baremetal": None}
    if "CPU_CORTEX_M" in config or ("RISCV" in config and "64BIT" not in config):
        flash, ram = map(len, memories(config).values())
        keys |= core_keys(config) | {"ram_bytes": ram or None, "flash_bytes": flash or None}
    return board.model_copy(update=keys | {"clock": board.clock})


def check_configuration(build: Path, model: CompiledModel) -> tuple[str, ...]:
    """Gives notes. Kconfig has run by now, so the model cannot select what it needs."""
    config, needs = read_config(build), needs_of(model)
    if needs.libm and "MINIMAL_LIBC" in config:
        raise UsageError(
            f"{model.name} uses <math.h>, and Zephyr's minimal C library has next to none of it",
            fix="add CONFIG_REQUIRES_FULL_LIBC=y to prj.conf",
        )
    is_fpu_off = "CPU_HAS_FPU" in config and "FPU" not in config
    if is_fpu_off and (needs.fpu or "ARMV8_1_M_MVEI" in config):
        return (f"{model.name} would be faster with CONFIG_FPU=y",)
    return ()
