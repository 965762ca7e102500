"""Energy is a published power times the estimated time. The battery's life follows from it."""

from microtick.errors import UsageError
from microtick.jobs.job import Job
from microtick.jobs.option import Case
from microtick.jobs.settings import Settings
from microtick.results.result import Estimate, Power, Result
from microtick.targets.boards import Board, power


def power_of(board: Board, settings: Settings) -> power.Power | None:
    """It holds at the nominal clock only."""
    return board.power if settings.clock_mhz in (None, (board.hz or 0) // 1_000_000) else None


def check_options(settings: Settings, board: Board | None = None, estimated: bool = True) -> None:
    """Refuses what the estimate on that board cannot answer, or without one, on any board."""
    known = power_of(board, settings) if board else None
    cases = {
        Case.NO_ESTIMATE: not estimated,
        Case.NO_POWER: board and not known,
        Case.NO_PERIOD: not (settings.every or settings.stream),
        Case.STREAM: settings.stream,
    }
    settings.refuse(cases, board.name if board else "")
    if board and known and settings.battery and not (known.sleep or settings.sleep_current):
        problem = f"--battery needs a sleep current, and none is on record for {board.name}"
        raise UsageError(problem, fix="add --sleep-current, such as 30uA")


def with_energy(estimate: Estimate, known: power.Power | None) -> Estimate:
    if not known:
        return estimate
    found = {
        "microjoules": known.milliwatts * estimate.milliseconds,
        "power": Power(**known.model_dump(exclude={"sleep"})),
        "sleep_microamps": known.sleep and known.sleep.microamps,
        "sleep_source": known.sleep and f"{known.sleep.mode}; {known.sleep.source}",
    }
    return estimate.model_copy(update=found)


def add_duty_cycle(job: Job, settings: Settings) -> None:
    """And the currents. A stream's hop must be in the result already."""
    estimate, stream = job.result.estimate, job.result.stream
    period = 1000 * settings.every if settings.every else stream and stream.hop_milliseconds
    if not estimate:
        if settings.battery:
            job.note("the battery's life needs an estimate; add --estimate with this board")
        return
    if not estimate.power and (settings.battery or settings.max_energy or settings.sort != "time"):
        job.note("there is no energy, as no published power is on record")
    if not period:
        settings.refuse({Case.NO_PERIOD: True})
        return
    duty = estimate.milliseconds / period
    found: dict[str, object] = {"period_milliseconds": period, "duty_cycle": duty}
    if settings.sleep_current:
        found |= {"sleep_microamps": settings.sleep_current, "sleep_source": "--sleep-current"}
    asleep = settings.sleep_current or estimate.sleep_microamps
    if estimate.power and not asleep:
        job.note("the average current needs --sleep-current, as none is on record")
    elif estimate.power and asleep and duty <= 1:
        awake = 1000 * estimate.power.milliwatts / estimate.power.volts
        found["average_microamps"] = average = duty * awake + (1 - duty) * asleep
        if settings.battery:
            found["battery_days"] = 1000 * settings.battery / average / 24
            job.note("the battery's life counts only the chip: no sensor, radio or self-discharge")
    job.add(Result(estimate=estimate.model_copy(update=found)))
