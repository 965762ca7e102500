"""Compiling for a board, with a leaner plan where the one that was asked for does not fit."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from microtick.compiler import CompileOptions
from microtick.compiler.options import NO_WAIT, SlowFlash
from microtick.compiler.source import as_source
from microtick.errors import CheckError, MicrotickError
from microtick.jobs.stages.building import build
from microtick.jobs.stages.deployment import Compiled, Deployment
from microtick.jobs.stages.floor import excess_bytes, least_arena
from microtick.results.tuning_log import read_log
from microtick.sources.inputs.inherited import inherited
from microtick.sources.source import Network
from microtick.system.quantities import parse_named_numbers
from microtick.targets.boards import Board
from microtick.targets.boards.banks import FIRMWARE_RAM_BYTES, offered_banks
from microtick.targets.firmware.fit import check_model
from microtick.targets.firmware.placement import Placement

_FIRMWARE_FLASH_BYTES = 192 * 1024
"""More than a firmware takes beside the weights, with the model's code and a sample."""
_LAYER_CODE_BYTES = 2048


def compile_for(deployment: Deployment) -> Compiled:
    settings, board = deployment.settings, deployment.board
    log = read_log(settings.tune_log) if settings.tune_log else None
    options = CompileOptions(
        board.cpu,
        settings.name,
        settings.input_shapes,
        kernels=log.kernels_for(board) if log else (),
        optimize=settings.optimize,
        keeps_dead_channels=settings.keep_dead_channels,
        max_arena=settings.max_arena,
        fixed_inputs=tuple(map(parse_named_numbers, settings.fixed_inputs)),
        frontend=None if settings.frontend is None else as_source(settings.frontend),
        stream=settings.stream,
        stream_axis=settings.stream_axis,
        feeds_rows=settings.feed_rows,
    )
    compiled = _compiled(deployment, _for_board(options, deployment))
    inherited(vars(settings), compiled.model.recorded)  # which refuses a contradiction
    if isinstance(deployment.source, Network):
        compiled = _fitted(compiled)
    if settings.keep_dead_channels:
        compiled = _noting(compiled, *_what_follows_the_weights(compiled))
    return _noting(compiled, *log.notes_for(compiled.model)) if log else compiled


def _compiled(deployment: Deployment, options: CompileOptions) -> Compiled:
    return Compiled(deployment, options, deployment.source.compile(options))


def _noting(compiled: Compiled, *notes: str) -> Compiled:
    return replace(compiled, model=replace(compiled.model, notes=compiled.model.notes + notes))


def _what_follows_the_weights(compiled: Compiled) -> Iterator[str]:
    layers = [layer for layer in compiled.model.unchained_layers if layer.macs]
    floats = [layer for layer in layers if layer.output.dtype.startswith("float")]
    if integers := Counter(layer.op for layer in layers if layer not in floats):
        yield (
            "dead channels were kept, but the time and scratch of "
            f"{', '.join(f'{count} {op}' for op, count in integers.items())} still depend on the "
            "weights' values: each takes the fastest kernel in which its weights, biases and "
            "scales cannot overflow, so placeholders should be random, and not zeros"
        )
    if floats and compiled.options.target.fpu == "none":
        yield "without an FPU, the time of float layers depends on the weights' values"


def _for_board(options: CompileOptions, deployment: Deployment) -> CompileOptions:
    """With its flash, and under `speed` with the memory that the firmware leaves."""
    board, placement = deployment.board, deployment.placement
    options = replace(
        options, slow_flash=_slow_flash(board, placement, options.optimize == "speed")
    )
    if options.optimize != "speed":
        return options
    taken = FIRMWARE_RAM_BYTES + (deployment.firmware.stack_bytes or 0)
    ram = board.ram_bytes and board.ram_bytes - taken
    flash = board.flash_bytes and board.flash_bytes - _FIRMWARE_FLASH_BYTES
    if board.runs_from_ram:
        ram = flash = flash and flash - taken
    if weights := placement.weights:
        flash = min(weights.nbytes, flash or 0) if weights.is_ram else weights.nbytes
    if banks := offered_banks(board):
        options = replace(options, bank_bytes=max(map(len, banks)) - taken)
    ample = placement.arena_room(board) if placement.arena else ram
    shares_ram = placement.keeps_weights_with_arena(board)
    return replace(options, ample_arena=ample, ample_weights=flash, shares_ram=shares_ram)


def _slow_flash(board: Board, placement: Placement, for_speed: bool) -> SlowFlash | None:
    memory, weights = board.memory_system, placement.weights
    if placement.keeps_weights_with_arena(board) or (weights and weights.is_tcm):
        return NO_WAIT
    if not memory or (weights and weights.is_ram):
        return None
    # Behind a data cache, RAM misses as flash does, so copying gains little.
    ram_misses = memory.data_cache and not (placement.arena and placement.arena.is_tcm)
    if ram_misses and not (memory.xip or for_speed):
        return None
    wait, xip = memory.word_wait_cycles / memory.word_bytes, memory.xip
    shared = memory.code_cache if memory.code_cache and memory.code_cache.holds_constants else None
    if not (cache := shared or memory.data_cache):
        return SlowFlash(wait, memory.data_cache_lines * (memory.line_bytes or memory.word_bytes))
    per_line = 0 if ram_misses else memory.miss_cycles * memory.bus_divider
    if xip and not (xip.hold_cycles or xip.read_ahead_bytes):
        per_line += xip.setup_cycles
    return SlowFlash(
        wait + per_line / cache.line_bytes, cache.bytes, _LAYER_CODE_BYTES * bool(shared)
    )


def _fitted(compiled: Compiled) -> Compiled:
    """The fastest plan that fits the board, or else the least, which the build will refuse."""
    deployment, options, asked = compiled.deployment, compiled.options, compiled.model
    if options.max_arena and asked.arena_bytes > options.max_arena:
        fit = {"needed_bytes": asked.arena_bytes, "available_bytes": options.max_arena}
        raise CheckError(
            f"{asked.title} does not fit --max-arena {options.max_arena:,}",
            fix=least_arena(asked),
            kind="does_not_fit",
            details={"fit": {"memory": "arena", **fit}},
        )
    outcome = "so this is the fastest plan that does"
    while excess := _bytes_too_many(compiled):
        limit = max(compiled.model.arena_bytes - excess, 1)
        compiled = _compiled(deployment, replace(options, max_arena=limit))
        if compiled.model.arena_bytes > limit:
            outcome = "nor does any other plan, and this is the least"
            break
    if compiled.model.arena_bytes == asked.arena_bytes:
        return compiled
    return _noting(
        compiled,
        f"an arena of {asked.arena_bytes:,} bytes does not fit {deployment.board.name}, "
        f"{outcome}, with {compiled.model.arena_bytes:,}",
    )


def _bytes_too_many(compiled: Compiled) -> int:
    """Any other failure comes again when the job gets that far."""
    model, board, firmware = compiled.model, compiled.deployment.board, compiled.deployment.firmware
    placement = compiled.deployment.placement
    room = placement.arena_room(board)
    if room and placement.arena and model.arena_bytes > room:
        return model.arena_bytes - room
    taken = model.arena_bytes + (firmware.stack_bytes or 0) + FIRMWARE_RAM_BYTES
    if placement.keeps_weights_with_arena(board):
        taken += (model.weight_bytes or 0) + _FIRMWARE_FLASH_BYTES * board.runs_from_ram
    try:
        check_model(model, board, firmware)
        if room and taken > room and not compiled.deployment.model_only:
            build(compiled, to_start=False)
    except MicrotickError as error:
        return excess_bytes(error, placement)
    return 0
