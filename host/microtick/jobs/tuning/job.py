"""From a model and a board to a tuning log."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from microtick.errors import UsageError
from microtick.jobs.stages.compiling import compile_for
from microtick.jobs.stages.deployment import Deployment
from microtick.jobs.stages.sample import choose_sample
from microtick.jobs.tuning.objectives import choose_judge
from microtick.jobs.tuning.search import Search
from microtick.model import CompiledModel
from microtick.results.tuning_log import Kernels, TuningLog, read_log
from microtick.sources.source import Network
from microtick.system.cache import content_key
from microtick.system.files import write_atomically

_FINGERPRINT_MARK = "2-"


def tune(
    deployment: Deployment,
    output: Path | None = None,
    *,
    trials: int | None = None,
    restart: bool = False,
) -> TuningLog:
    """Tries at most `trials` more candidates for each layer.

    `output` is kept up to date all along. If it exists it is resumed, unless `restart` is set.
    """
    if trials is not None and trials < 1:
        raise UsageError(f"the number of trials must be at least 1, not {trials}")
    if not isinstance(deployment.source, Network):
        raise UsageError(
            "a model that was compiled elsewhere has no kernels to choose from; "
            "tune its .tflite or .onnx file"
        )
    earlier = _earlier_log(output) if output and not restart else None
    compiled = compile_for(deployment)
    sample = choose_sample(compiled)
    board, default, judge = deployment.board, compiled.model, choose_judge(compiled, sample)
    setup = (board.name, judge.objective, judge.setup, sample.sha256)
    log = TuningLog(
        objective=judge.objective,
        board=board.name,
        core=board.core,
        isa=board.isa,
        model=default.name,
        fingerprint=_FINGERPRINT_MARK + content_key(*setup, *default.files.values()),
    )
    if earlier and not _can_resume(earlier, log, lambda: judge.measure(default).total):
        raise UsageError(
            f"{output} cannot be resumed: it is for {earlier.model} on {earlier.board}, and the "
            "model, the board, the options or microtick differ now; add --force to start afresh",
            kind="tuning_log",
        )

    def compile_with(kernels: Kernels) -> CompiledModel:
        return deployment.source.compile(replace(compiled.options, kernels=kernels))

    def save(log: TuningLog) -> None:
        if output:
            write_atomically(output, log.to_json())

    return Search(earlier or log, compile_with, judge.measure, save).run(trials)


def _can_resume(earlier: TuningLog, new: TuningLog, default_cost: Callable[[], int]) -> bool:
    if earlier.fingerprint.startswith(_FINGERPRINT_MARK):
        return earlier.fingerprint == new.fingerprint
    # The first release's fingerprints cannot be made again, so the measurement has to vouch.
    same = {(each.model, each.board, each.objective) for each in (earlier, new)}
    return len(same) == 1 and earlier.default_cost == default_cost()


def _earlier_log(path: Path) -> TuningLog | None:
    if not path.is_file() or not path.stat().st_size:
        return None
    try:
        return read_log(path)
    except UsageError as error:
        raise UsageError(
            f"{path} exists and is no tuning log that can be resumed; "
            "name another file, or add --force to replace it",
            kind="tuning_log",
        ) from error
