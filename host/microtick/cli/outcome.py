"""How finished jobs are shown and stored."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from microtick.cli import options
from microtick.cli.common import emit, show_failure, write_output
from microtick.errors import CheckError, UsageError
from microtick.jobs.batch import run_each
from microtick.jobs.job import Job
from microtick.jobs.settings import Settings
from microtick.reporting import ci, tables, terminal
from microtick.reporting.profile import folded_stacks
from microtick.results.result import Result, title, to_document


def measure_each(
    measure: Callable[[Path, Settings], Job],
    models: Sequence[Path],
    boards: Sequence[str | None],
    junit: Path | None,
    csv: Path | None,
    markdown: Path | None,
    save_profile: Path | None = None,
    **given: Any,
) -> int:
    """Each model on each board. Writes the files, and returns the exit status."""
    outputs_file = given.pop("save_outputs")
    if outputs_file and given["stream"] and "mode" in given:
        if given["mode"] == "standalone":
            problem = "standalone firmware reports only a stream's last hop"
            raise UsageError(problem, fix="for --save-outputs, leave out --mode")
        given["mode"] = "rpc"
    each_board = [options.settings({**given, "board": board}) for board in boards or [None]]
    is_one = len(each_board) == 1 and (len(models) == 1 or given["function"])
    if (outputs_file or save_profile) and not is_one:
        flag = "--save-outputs" if outputs_file else "--save-profile"
        raise UsageError(f"{flag} takes one model and one board")
    jobs = run_each(models, each_board, measure)
    results = [job.result for job in jobs]
    save_outputs(results[0], outputs_file)
    if save_profile and results[0].profile:
        write_output(save_profile, folded_stacks(results[0].profile))
    if junit:
        write_output(junit, ci.to_junit(results, [isinstance(j.error, CheckError) for j in jobs]))
    if csv:
        write_output(csv, ci.to_csv(results))
    if markdown:
        write_output(markdown, ci.to_markdown(results))
    return conclude(jobs)


def conclude(jobs: Sequence[Job]) -> int:
    """Gives the results and the errors, and returns the highest exit status."""
    results = [job.result for job in jobs]
    shown = [
        table
        for result in results
        if not result.error or result.verified is not None or result.is_timed or result.fits
        for table in tables.result_tables(result)
    ]
    if len(jobs) > 1:
        shown.append(tables.overview(results))
    emit(to_document(results), *terminal.view(shown))
    for job in jobs:
        if job.error:
            show_failure(job.error, f"{title(job.result)}: " if len(jobs) > 1 else "")
    return max(job.error.exit_status if job.error else 0 for job in jobs)


def save_outputs(result: Result, path: Path | None) -> None:
    if path and result.outputs:
        buffer = io.BytesIO()
        arrays = {f"output_{i}": values for i, values in enumerate(result.outputs)}
        if result.validation and result.validation.hops:
            arrays["hops"] = np.array(result.validation.hops)
        np.savez(buffer, **arrays)
        write_output(path, buffer.getvalue())
