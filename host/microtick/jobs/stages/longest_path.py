"""The time of a model of trees at its worst.

No input need reach every tree's slowest leaf at once. So the model is compiled again with
thresholds that lead there, and that twin is timed. Its outputs mean nothing.
"""

from dataclasses import replace

from microtick.errors import MicrotickError, UsageError
from microtick.jobs.job import Job
from microtick.jobs.stages.deployment import Compiled
from microtick.jobs.stages.sample import Sample
from microtick.jobs.stages.timing import measure_with_fallback
from microtick.results.record import Count
from microtick.results.result import Result
from microtick.results.times import Latency, Unit

_NEEDS_IMAGE = "the trees' longest path is timed on a second image, which --no-flash rules out"
_SOFT_FLOATS = (
    "with no FPU, arithmetic takes longer for some values, so an input may outlast the longest "
    "path; validate raises it to the slowest sample"
)


def twin_of(compiled: Compiled, unit: Unit) -> Compiled | None:
    layers = (each for layer in compiled.model.layers for each in layer.tunable)
    if not any(layer.kernel in ("branches", "tables") for layer in layers):
        return None
    options = replace(compiled.options, longest_paths_in=unit)
    return replace(compiled, options=options, model=compiled.deployment.source.compile(options))


def time_twin(job: Job, compiled: Compiled, sample: Sample) -> Count | None:
    """It goes first, so that the board is left with the real model."""
    settings = compiled.deployment.settings
    if not (twin := twin_of(compiled, compiled.deployment.unit)):
        return None
    if settings.no_flash:
        if settings.max_latency:
            raise UsageError(f"--max-latency cannot be judged: {_NEEDS_IMAGE}")
        job.note(_NEEDS_IMAGE)
        return None
    if compiled.options.target.fpu == "none":
        job.note(_SOFT_FLOATS)
    *earlier, last = (Sample(hop.inputs, None) for hop in sample.hops)
    trial, unchecked = Job(job.result), replace(last, earlier=tuple(earlier))
    try:
        found = measure_with_fallback(trial, twin.with_firmware(layers=False), unchecked)
        trial.take_device_facts(found)
    except MicrotickError:
        job.result = trial.result
        raise
    assert trial.result.clock
    return _worst(Latency.of(found.samples, trial.result.clock), trial.result.clock.unit)


def add_longest_path(job: Job, twins: Count | None) -> None:
    """Other layers' times vary a little with their values, so a real run may be the slower."""
    latency, clock = job.result.latency, job.result.clock
    if twins is not None and latency and clock:
        longest = max(twins, _worst(latency, clock.unit))
        job.add(Result(latency=latency.model_copy(update={"longest_path": longest})))


def _worst(latency: Latency, unit: Unit) -> Count:
    """On this computer, the slowest run is one that the system interrupted."""
    return latency.median if unit == "nanoseconds" else latency.slowest
