"""A board's estimated time, for the very code that its firmware would run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from microtick.compiler import RelaxModule
from microtick.errors import MicrotickError
from microtick.jobs import describe
from microtick.jobs.job import Job, to_arrays
from microtick.jobs.option import Case
from microtick.jobs.settings import CODE_OPTIONS, LIMITS, OPTIONS, Settings
from microtick.jobs.stages.deployment import Compiled, Deployment, deploy
from microtick.jobs.stages.energy import power_of, with_energy
from microtick.jobs.stages.longest_path import twin_of
from microtick.jobs.stages.profile import profile_of
from microtick.jobs.stages.sample import Sample
from microtick.jobs.stages.second_look import Runs, second_look
from microtick.jobs.stages.verify import check_estimated_output
from microtick.results.record import merged
from microtick.results.result import Estimate, LayerResult, Result
from microtick.results.tuning_log import read_log
from microtick.targets.boards import Board
from microtick.targets.estimate import (
    Chip,
    InferenceCost,
    estimate_model,
    is_modelled,
    modelled_chip,
)


def both_boards(model: Path | RelaxModule, settings: Settings) -> tuple[Deployment, Deployment]:
    """On the board of the run, and on that of --estimate, which is refused unless it is modelled.

    --tcm and --clock-mhz go to whichever of the two offers them. What is added to Zephyr's
    configuration is for the board of the run.
    """
    assert settings.estimate
    added = [name for name, row in OPTIONS.items() if Case.EVERY_BOARD in row.unless]
    shaping = [name for name, row in OPTIONS.items() if "analyze" in row.jobs and name not in added]
    shaping += ["runs", "warmup", *(name for name in CODE_OPTIONS if name != "interrupts")]
    theirs = Settings(**{name: getattr(settings, name) for name in shaping if name not in LIMITS})
    theirs = replace(theirs, board=settings.estimate, platform=None)
    here, there = settings.resolved_board(), theirs.resolved_board()
    if here == there or (here.name == there.name and any(getattr(settings, n) for n in added)):
        modelled_chip(here)
        return (deployment := deploy(model, settings)), deployment
    modelled_chip(there)
    if "zephyr" not in there.platforms:
        theirs = replace(theirs, zephyr_base=None)
    for name in ("tcm", "clock_mhz"):
        unset = {name: OPTIONS[name].default}
        if not _offers(there, name, settings):
            theirs = replace(theirs, **unset)
        elif not _offers(here, name, settings):
            settings = replace(settings, **unset)
    if settings.tune_log and read_log(settings.tune_log).isa != there.isa:
        theirs = replace(theirs, tune_log=None)
    return deploy(model, settings), deploy(model, theirs)


def _offers(board: Board, option: str, settings: Settings) -> bool:
    if option == "tcm":
        return board.tcm is not None
    others = board.zephyr.other_clocks if board.zephyr else {}
    return settings.clock_mhz in ((board.hz or 0) // 1_000_000, *others)


def chip_of(deployment: Deployment) -> Chip:
    """A region that the user named is taken for more of the usual flash or RAM."""
    firmware, placement = deployment.firmware, deployment.placement
    chip = modelled_chip(deployment.board, firmware.clock_mhz, tcm=firmware.tcm)
    if placement.weights:
        chip = replace(chip, flash_bytes=chip.flash_bytes + placement.weights.nbytes)
    if placement.has_weights_elsewhere:
        chip = replace(chip, runs_from_ram=False)
    if firmware.arena_region and chip.tcm:
        no_data = {"data_region": None, "data_bytes": None}
        chip = replace(chip, tcm=chip.tcm.model_copy(update=no_data))
    if placement.arena:
        chip = replace(chip, ram_bytes=chip.ram_bytes + placement.arena.nbytes)
    return chip


def _unmodelled_regions(settings: Settings) -> list[str]:
    """Notes."""
    taken_for = (
        (settings.weights_region, "weights to lie in flash"),
        (settings.arena_region, "arena to lie in RAM"),
    )
    return [
        f"the estimate does not model the region {name}: it takes the {what}, as without it"
        for name, what in taken_for
        if name
    ]


def estimate(
    job: Job,
    compiled: Compiled,
    sample: Sample,
    *,
    layers: bool = False,
    profile: bool = False,
    instruction_limit: int | None = None,
    tolerance: float | None = None,
) -> InferenceCost:
    """Adds the estimate to the job's result, once the estimating run's output has been checked."""
    model, deployment = compiled.model, compiled.deployment
    chip = chip_of(deployment)
    found = estimate_model(
        model,
        sample.input_bytes,
        chip,
        layers=layers,
        profile=profile,
        instruction_limit=instruction_limit,
        warmup=deployment.firmware.warmup,
        runs=deployment.firmware.runs,
        earlier=sample.earlier_bytes,
        tolerance=tolerance,
    )
    if sample.expected or job.result.outputs:
        outputs = to_arrays(found.outputs, model.outputs)
        judged = looked_at_again(compiled, sample, found)
        check_estimated_output(job, judged, outputs, found.earlier_outputs)
    board = deployment.board
    described = with_energy(_described(found, board), power_of(board, deployment.settings))
    if twin := twin_of(compiled, "cycles"):
        at_worst = estimate_model(
            twin.model, sample.input_bytes, chip, earlier=sample.earlier_bytes
        )
        longest = max(at_worst.cycles.total, described.cycles)
        described = described.model_copy(update={"longest_path_cycles": longest})
    job.add(Result(estimate=described, notes=found.notes))
    job.note(*_unmodelled_regions(deployment.settings), *describe.unused_npu(board))
    if board.memory_system_from:
        job.note(f"the estimate assumes the memory system of {board.memory_system_from}")
    if found.stacks is not None:
        job.add(Result(profile=profile_of(found.stacks, "cycles", model)))
    return found


def looked_at_again(compiled: Compiled, sample: Sample, found: InferenceCost) -> Sample:
    def watch(hops: Runs, layers: Sequence[int]) -> Runs:
        model, chip = compiled.model, found.chip
        return estimate_model(model, hops[-1], chip, earlier=hops[:-1], watched=layers).watched

    return second_look(compiled, sample, [*found.earlier_outputs, found.outputs], watch)[0]


def add_estimate(job: Job, measured: Settings, estimated: Compiled, sample: Sample) -> None:
    """Beside the job's measurement."""
    name, layers = estimated.deployment.board.name, job.result.layers
    if measured.tune_log and not estimated.deployment.settings.tune_log:
        job.note(f"the tuning log is not for {name}, whose estimate has the default kernels")
    found = estimate(job, estimated, sample, layers=bool(layers), profile=measured.profile)
    if estimated.deployment.settings is not measured:
        job.note(*_unmodelled_regions(measured))
    _add_difference(job, found)
    if not layers:
        return
    if [layer.name for layer in layers] != [layer.name for layer in estimated.model.layers]:
        job.note(f"{name} runs other layers than these, so only its total is estimated")
        return
    costed = (
        merged(each, LayerResult(name=each.name, op=each.op, estimated_cycles=cost.total))
        for each, cost in zip(layers, found.layers, strict=True)
    )
    job.add(Result(layers=tuple(costed)))


def add_unasked_estimate(job: Job, compiled: Compiled, sample: Sample) -> None:
    """For a board that was really measured, whose result no failure of the model may spoil."""
    if not is_modelled(compiled.deployment.board):
        return
    try:
        add_estimate(job, compiled.deployment.settings, compiled, sample)
    except MicrotickError as error:
        job.note(f"there is no estimate to hold against this measurement: {error}")


def _add_difference(job: Job, found: InferenceCost) -> None:
    """In time, since a board's counter need not run at the core's clock."""
    result = job.result
    measured = result.latency and result.latency.median_milliseconds
    if measured and result.estimate and result.board == found.chip.name:
        difference = {"difference_percent": 100 * (found.milliseconds / measured - 1)}
        job.add(Result(estimate=result.estimate.model_copy(update=difference)))


def _described(found: InferenceCost, board: Board) -> Estimate:
    chip, cycles = found.chip, found.cycles
    least = cycles.execution if chip.memory_is_assumed else None
    return Estimate(
        board=chip.name,
        hz=chip.hz,
        cycles=cycles.total,
        milliseconds=found.milliseconds,
        execution_cycles=cycles.execution,
        fetch_stall_cycles=cycles.fetch_stalls,
        data_stall_cycles=cycles.data_stalls,
        tcm=chip.tcm is not None,
        least_cycles=least,
        least_milliseconds=least and least * 1000 / chip.hz,
        mean_error_percent=chip.model.mean_error_percent,
        checked=chip.checked,
        npu=board.npu,
    )
