"""Which board is enough: each real board's estimate, held against the limits."""

from collections.abc import Mapping, Sequence
from math import inf

from microtick.errors import CheckError, UsageError
from microtick.jobs.job import Job
from microtick.jobs.option import Case
from microtick.jobs.settings import OPTIONS, Settings
from microtick.jobs.stages.energy import check_options
from microtick.jobs.stages.real_time import falls_behind, period_budgets
from microtick.results.budgets import budget_text, held_to, judge_estimate
from microtick.results.record import merged
from microtick.results.result import Budget, Estimate, Fit, Result
from microtick.targets.boards import Board
from microtick.targets.estimate import is_modelled, modelled_chip

# An inference of more takes seconds on most boards, and minutes to cost where floats are software.
PATIENCE_INSTRUCTIONS = 200_000_000
_MOST_INSTRUCTIONS_PER_CYCLE = 2


def has_estimate(board: Board) -> bool:
    """An emulator's board has no time of its own that anyone would choose it for."""
    return board.kind == "hardware" and is_modelled(board)


def limit_flags(settings: Settings) -> str:
    """Those that decide whether a board is enough, or nothing."""
    given = [name for name in ("max_latency", "max_energy", "every") if getattr(settings, name)]
    return " and ".join(OPTIONS[name].flag for name in given)


def budgets_of(estimate: Estimate, settings: Settings) -> tuple[Budget, ...]:
    found = [judge_estimate(estimate, settings.max_latency)] if settings.max_latency else []
    if settings.max_energy and estimate.microjoules:
        found.append(held_to("energy", estimate.microjoules, settings.max_energy, "uJ"))
    return (*found, *period_budgets(Result(estimate=estimate), settings))


def check_limit(settings: Settings, board: Board | None = None) -> None:
    """Refuses a limit that no estimate can answer."""
    settings.refuse({Case.ONE_BOARD: board})
    check_options(settings, board, not board or has_estimate(board))
    if (limit := settings.max_latency) and limit.unit == "instructions":
        message = "--max-latency is held against estimates here; give it as a time or in cycles"
        raise UsageError(message)
    if limit and board and not has_estimate(board):
        if board.kind == "hardware":
            modelled_chip(board)  # which says why not
        raise UsageError(
            f"--max-latency does not apply to {board.name}, which is no physical board and has no "
            "estimate; name a real board, or leave out --board to compare them all"
        )


def patience(settings: Settings, board: Board) -> int:
    """The instructions after which to give up, once the inference is surely over --max-latency."""
    assert board.hz
    if not (limit := settings.max_latency):
        return PATIENCE_INSTRUCTIONS
    cycles = limit.value * board.hz / 1000 if limit.unit == "ms" else limit.value
    return max(PATIENCE_INSTRUCTIONS, int(_MOST_INSTRUCTIONS_PER_CYCLE * (cycles + 1)))


def with_estimate(fit: Fit, estimated: Job, settings: Settings) -> Fit:
    """The estimate links the model alone, and so can tell without Zephyr that it is too large."""
    found, error = estimated.result.estimate, estimated.error
    if error and error.kind == "does_not_fit" and fit.fits is None:
        fit = merged(fit, Fit(board=fit.board, fits=False, reason=str(error)))
    verdicts = [each.passed for each in budgets_of(found, settings)] if found else []
    if (stream := estimated.result.stream) and stream.core_share is not None:
        verdicts.append(not falls_behind(stream))
    is_out = fit.fits is False or bool(settings.max_latency and error and error.kind == "budget")
    enough = None
    if verdicts or limit_flags(settings):
        is_open = not found or (settings.max_energy and not found.microjoules)
        enough = False if is_out or not all(verdicts) else None if is_open else True
    return merged(fit, Fit(board=fit.board, estimate=found, enough=enough))


def notes_on(fits: Sequence[Fit], estimated: Mapping[str, Job]) -> list[str]:
    """Boards with the same to say share a note."""
    boards_of: dict[str, list[str]] = {}
    for fit in fits:
        for note in _notes(fit, estimated[fit.board]) if fit.board in estimated else ():
            boards_of.setdefault(note, []).append(fit.board)
    return [f"{', '.join(boards)}: {note}" for note, boards in boards_of.items()]


def _notes(fit: Fit, estimated: Job) -> Sequence[str]:
    if estimated.error is None:
        return estimated.result.notes
    if fit.fits is False or str(estimated.error) == fit.reason:
        return []
    return [f"the estimate is missing: {estimated.error}"]


def judge(job: Job, fit: Fit, estimated: Job, settings: Settings) -> None:
    """For a board that the user named. Only a limit makes a missing estimate an error."""
    job.add(Result(estimate=fit.estimate, stream=estimated.result.stream))
    is_needed = limit_flags(settings) or settings.battery or fit.fits is False
    if estimated.error and not job.error and is_needed:
        job.fail(estimated.error)
        return
    job.note(*_notes(fit, estimated))
    if fit.estimate:
        job.add(Result(budgets=budgets_of(fit.estimate, settings)))
        if (over := _missed(job.result.budgets)) and not job.error:
            job.fail(CheckError(over, kind="budget"))


def _missed(budgets: Sequence[Budget]) -> str:
    return "; ".join(budget_text(each) for each in budgets if not each.passed)


def ranked(fits: Sequence[Fit], by_energy: bool) -> tuple[Fit, ...]:
    """What is unknown comes last, and time decides between equals."""

    def rank(fit: Fit) -> tuple[bool, float, float]:
        found = fit.estimate
        energy = found.microjoules if found and by_energy else None
        return bool(fit.emulated), energy or inf, found.milliseconds if found else inf

    return tuple(sorted(fits, key=rank))


def choose(job: Job, estimated: Mapping[str, Job], settings: Settings) -> None:
    """Marks the smallest board that is enough, by RAM and then flash. With none, the job fails."""
    fits = job.result.fits or ()
    enough = [fit for fit in fits if fit.enough]
    if not enough:
        nearest = ranked(fits, by_energy=bool(settings.max_energy))
        fitting = (estimated.get(fit.board) for fit in nearest if fit.fits is not False)
        _fail(job, next(filter(None, fitting), None), settings)
        return
    smallest = min(enough, key=_size)
    marked = (merged(fit, Fit(board=fit.board, smallest=fit is smallest)) for fit in fits)
    job.add(Result(fits=tuple(marked)))
    assert smallest.estimate
    caveat = "" if smallest.fits else ", if the whole firmware fits, which only a build can tell"
    job.note(f"{smallest.board} is the smallest board that is enough{caveat}")
    error, budgets = smallest.estimate.mean_error_percent, budgets_of(smallest.estimate, settings)
    if error and any(each.value * (1 + error / 100) > each.limit for each in budgets):
        job.note(f"its margin is less than the model's mean error of {error:g}%")


def _size(fit: Fit) -> tuple[int, int]:
    return fit.memory.ram_available_bytes or 0, fit.memory.flash_available_bytes or 0


def _fail(job: Job, nearest: Job | None, settings: Settings) -> None:
    error = nearest.error if nearest else None
    if error and error.kind != "budget":  # a missing tool is no verdict on the model
        job.fail(error)
        return
    reason = str(error or "the model fits none of the real boards")
    if nearest and (found := nearest.result.estimate):
        job.add(Result(budgets=budgets_of(found, settings)))
        best = "most frugal" if settings.max_energy and found.microjoules else "fastest"
        reason = f"the {best}, {found.board}: {_missed(job.result.budgets) or 'it is in doubt'}"
    job.fail(CheckError(f"no board is enough for {limit_flags(settings)}: {reason}", kind="budget"))
