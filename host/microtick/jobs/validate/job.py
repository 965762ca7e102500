"""A data set through one RPC session."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from microtick.compiler import RelaxModule
from microtick.errors import UsageError
from microtick.jobs import describe
from microtick.jobs.job import Job, to_arrays
from microtick.jobs.settings import Settings
from microtick.jobs.stages.building import build, open_session
from microtick.jobs.stages.code import time_code
from microtick.jobs.stages.compiling import compile_for
from microtick.jobs.stages.deployment import Compiled
from microtick.jobs.stages.judging import add_estimate, deployments, judge
from microtick.jobs.stages.longest_path import add_longest_path, time_twin
from microtick.jobs.stages.sample import Sample, hops_of, read_set
from microtick.jobs.stages.second_look import second_look
from microtick.jobs.stages.verify import (
    look_behind_blind_outputs,
    mismatch_error,
    verification_of,
    with_first_layer,
)
from microtick.jobs.validate.keyword import Detector
from microtick.jobs.validate.scoring import (
    Answered,
    as_recording,
    class_count,
    doubts,
    has_targets,
    remarks,
    score,
)
from microtick.model import Stream
from microtick.results.budgets import check_accuracy_limit
from microtick.results.result import Provenance, Result
from microtick.results.times import Latency
from microtick.sources.inputs import seeded_inputs
from microtick.sources.inputs.dataset import Choice, Dataset
from microtick.sources.reference import Expected, blind_spots
from microtick.sources.reference.streams import expect_recordings
from microtick.system import progress
from microtick.system.unexpected import InterruptionError
from microtick.targets.measure.session import RpcSession

# Batches grow from this, to spread the cost of starting the reference's process.
_FIRST_BATCH = 100
_MOST_BATCH_BYTES = 32 << 20
_BATCH_HOPS = 2000
_WARMUP_RUNS = 1


@dataclass(frozen=True)
class _Progress:
    data: Dataset
    detector: Detector | None
    samples: list[Sample] = field(default_factory=list)
    finished: list[Answered] = field(default_factory=list)


def run_data_set(model: Path | RelaxModule, data: Path, settings: Settings) -> Job:
    """After Ctrl-C, as after any failure, the job holds the samples that were finished."""
    job, by_rpc = Job.on(model, settings), replace(settings, mode="rpc")
    try:
        return job.attempt(lambda job: _validate(job, model, data, by_rpc))
    except KeyboardInterrupt:
        return job.fail(InterruptionError())


def _validate(job: Job, model: Path | RelaxModule, data_path: Path, settings: Settings) -> None:
    measured, estimated = deployments(model, settings)
    job.add(describe.board(measured.board))
    if settings.function and not settings.reference:
        fix = "give --reference MODEL, whose inputs the data is for"
        raise UsageError(f"{settings.function} has no inputs or outputs", fix=fix)
    if (settings.keyword is None) != (settings.threshold is None):
        fix = "give both, as in --keyword wake --threshold 0.9"
        raise UsageError("--keyword and --threshold need each other", fix=fix)
    compiled = compile_for(measured)
    job.add(describe.compiled(compiled.model, layers=False))
    data = _read(job, data_path, compiled)
    detector = (
        Detector.of(settings, data, compiled.model.outputs[0])
        if settings.keyword is not None
        else None
    )
    done = _Progress(data, detector)
    if compiled.model.code:
        time_code(job, compiled, lambda each: _check_samples(job, each, done))
    else:
        seeded = Sample(tuple(seeded_inputs(compiled.model.inputs)), None)
        at_worst = time_twin(job, compiled, seeded)
        _check_samples(job, compiled, done)
        add_longest_path(job, at_worst)
    add_estimate(job, compiled, estimated, _of_median_time(done, compiled.model.stream))
    judge(job, settings, compiled)


def _read(job: Job, path: Path, compiled: Compiled) -> Dataset:
    settings, model = compiled.deployment.settings, compiled.model
    data = read_set(path, model, settings, Choice(settings.limit), whole=True)
    if model.stream:
        job.note(*_on_lengths(data, model.stream))
    if least := settings.limits.get("min_accuracy"):
        check_accuracy_limit(least)
    job.note(*remarks(data, model.outputs[0], path, "--min-accuracy" if least else ""))
    job.add(Result(provenance=Provenance(preparation=data.steps)))
    return data


def _on_lengths(data: Dataset, stream: Stream) -> list[str]:
    pairs = zip(data.inputs[0], data.names, strict=True)
    short = [name for each, name in pairs if len(hops_of(each, stream, name)) < stream.filling_hops]
    note = (
        f"{len(short):,} of {len(data.names):,} recordings do not fill the window, so their last "
        "hop was judged, with zeros before the recording"
    )
    return [f"{note}; one is {short[0]}"] if short else []


def _check_samples(job: Job, compiled: Compiled, done: _Progress) -> None:
    image = job.take_image(build(compiled))
    job.add(Result(executor="aot"))
    data, finished = done.data, done.finished
    finished.clear()
    done.samples.clear()
    with open_session(compiled, image) as session:
        try:
            _run_samples(job, session, compiled, done)
        finally:
            _summarise(job, compiled, done)
        checked = [run.expected for each in finished for run in each.runs if run.expected]
        spots = blind_spots(compiled.reference, checked) if compiled.reference else ()
        job.note(*(spot.note for spot in spots))
        wrong = [index for index, each in enumerate(finished) if each.mismatch]
        if wrong:
            first = finished[wrong[0]]
            assert first.mismatch
            how = f"{len(wrong)} of {len(finished)} samples differ. In {data.names[wrong[0]]}, "
            if first.hops:
                how += f"hop {[hop.mismatch for hop in first.hops].index(first.mismatch) + 1}, "
            error = mismatch_error(first.mismatch, how)
            inputs = data.sample(wrong[0])
            raise with_first_layer(job, error, compiled, inputs, nullcontext(session))
        look_behind_blind_outputs(
            job, compiled, data.sample(0), spots, lambda: nullcontext(session)
        )


def _of_median_time(done: _Progress, stream: Stream | None) -> Sample:
    """Of a recording, two windows' worth."""
    counts = [each.count for each in done.finished]
    sample = done.samples[index := counts.index(statistics.median_high(counts))]
    if stream:
        return Sample.of_hops(sample.hops[: 2 * stream.filling_hops])
    measured = Expected.of("the measured device", done.finished[index].outputs)
    return replace(sample, expected=sample.expected or measured)


def _run_samples(job: Job, session: RpcSession, compiled: Compiled, done: _Progress) -> None:
    model, data, finished = compiled.model, done.data, done.finished
    output = model.outputs[0]
    has_scores = bool(class_count(output)) and not has_targets(data, output)
    with progress.step("Validating", len(data.names)) as advance, progress.shown_by(None):
        for sample in (_recordings if model.stream else _samples)(compiled, data):
            for index, raw in enumerate(sample.input_bytes):
                session.set_input(index, raw)
            if not finished:
                first = session.time(runs=1, warmup=_WARMUP_RUNS)
                job.take_device_facts(first)
            if model.stream:
                answers = session.stream([hop.input_bytes for hop in sample.hops])
            else:
                answers = [session.infer() if finished else (first.samples[0], first.outputs)]
            judged, _ = second_look(compiled, sample, [raw for _, raw in answers], session.watch)
            runs = []
            for (count, raw_outputs), hop in zip(answers, judged.hops, strict=True):
                outputs = to_arrays(raw_outputs, model.outputs)
                mismatch = hop.expected.mismatch(outputs) if hop.expected else None
                runs.append(Answered(count, outputs, hop.expected, mismatch))
            if model.stream:
                runs = [as_recording(runs, model.stream.filling_hops, has_scores=has_scores)]
            done.samples.append(sample)
            finished += runs
            advance(len(finished))
        # For the stack's high-water mark over all samples, and any change of clock.
        job.take_device_facts(replace(first, **vars(session.state())))


def _samples(compiled: Compiled, data: Dataset) -> Iterator[Sample]:
    indexes, size = range(len(data.names)), _FIRST_BATCH
    most = _MOST_BATCH_BYTES // max(1, sum(each.nbytes for each in compiled.model.inputs))
    while indexes:
        batch, indexes = list(map(data.sample, indexes[:size])), indexes[size:]
        size = max(size, min(2 * size, most))
        expected = compiled.reference.expect(batch) if compiled.reference else [None] * len(batch)
        yield from map(Sample, map(tuple, batch), expected)


def _recordings(compiled: Compiled, data: Dataset) -> Iterator[Sample]:
    stream, reference, batch = compiled.model.stream, compiled.reference, []
    assert stream and reference
    for number, recording in enumerate(data.inputs[0], 1):
        batch.append(stream.hops(recording))
        if sum(map(len, batch)) >= _BATCH_HOPS or number == len(data.names):
            yield from map(Sample.of_recording, batch, expect_recordings(reference, stream, batch))
            batch = []


def _summarise(job: Job, compiled: Compiled, done: _Progress) -> None:
    data, finished = done.data, done.finished
    validation = score(finished, data, compiled.model.outputs[0])
    if done.detector and finished:
        found = done.detector.judge(finished, data, _seconds(compiled, data))
        validation = validation.model_copy(update={"keyword": found})
        if found.hours is None:
            job.note("--sample-rate, in steps a second, would give the false accepts per hour")
    job.add(Result(validation=validation))
    # A wake word is the highest score in few of its hops.
    job.note(*() if done.detector else doubts(validation.predictions or (), data))
    runs = [run for each in finished for run in each.runs]
    if not runs:
        return
    outputs = zip(*(each.outputs for each in runs), strict=True)
    ran = Result(
        provenance=Provenance(warmup_runs=_WARMUP_RUNS),
        outputs=tuple(map(np.stack, outputs)),
        verified=not validation.mismatches if compiled.reference else None,
        verification=verification_of([(e.outputs, e.expected) for e in runs if e.expected]),
    )
    job.add(ran, describe.checked_hops(job.result, len(runs)))
    counts = [each.count for each in runs if not each.mismatch]
    if counts and job.result.clock:
        job.add(Result(latency=Latency.of(counts, job.result.clock)))


def _seconds(compiled: Compiled, data: Dataset) -> Sequence[float] | None:
    """How long each recording lasts. Sound says so itself."""
    model, rate = compiled.model, compiled.deployment.settings.sample_rate
    assert model.stream
    if data.seconds or not (rate := rate or model.sample_rate):
        return data.seconds
    return [each.shape[model.stream.axis] / rate for each in data.inputs[0]]
