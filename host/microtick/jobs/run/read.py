"""The result of firmware that is already running, from its own report."""

from dataclasses import asdict

from microtick.jobs import describe
from microtick.jobs.job import Job, to_arrays
from microtick.jobs.run.app import take_regions
from microtick.jobs.stages.code import UNCHECKED
from microtick.jobs.stages.verify import BLIND, NO_REFERENCE, wrong_output
from microtick.results.result import Code, LayerResult, Memory, Model, Result, Verification
from microtick.targets.devices import open_port
from microtick.targets.measure.measurement import Measurement
from microtick.targets.measure.regions import RegionTimes, measure_regions
from microtick.targets.measure.standalone import ApplicationError, measure_standalone

_BUILT_IN = "the expected output in the firmware"


def read(port: str, baud: int, timeout_s: float | None) -> Job:
    return Job(describe.occasion()).attempt(lambda job: _read(job, port, baud, timeout_s))


def _read(job: Job, port: str, baud: int, timeout_s: float | None) -> None:
    with open_port(port, baud) as device:
        try:
            measurement = measure_standalone(device, None, timeout_s)
        except ApplicationError:
            _take_application(job, measure_regions(device, None, timeout_s))
            return
    firmware, verified = measurement.firmware, measurement.self_check
    if verified and measurement.check and not measurement.check.vouches:
        verified = None
    found = Result(
        model=Model(
            name=firmware.model_name, sha256=firmware.model_sha256 or None, macs=firmware.macs
        ),
        board=firmware.board,
        platform=firmware.platform,
        executor="aot",
        mode="standalone",
        feed=firmware.feed,
        verified=verified,
        verification=_verification(measurement),
        notes=measurement.check.notes if measurement.check else (),
        memory=Memory(arena_bytes=None if firmware.function else firmware.arena_bytes),
        code=Code(function=firmware.function) if firmware.function else None,
        layers=tuple(LayerResult(**asdict(layer)) for layer in firmware.layers) or None,
        outputs=to_arrays(measurement.outputs, firmware.outputs),
    )
    job.add(found)
    job.take_device_facts(measurement)
    if verified is False:
        raise wrong_output(_BUILT_IN, "'microtick run' shows where")
    job.add(describe.times(job.result, measurement))


def _take_application(job: Job, times: RegionTimes) -> None:
    said = times.firmware
    model = Model(name=said.model_name)
    job.add(Result(model=model, board=said.board, platform=said.platform, mode="app"))
    take_regions(job, times)


def _verification(measurement: Measurement) -> Verification:
    check = measurement.check
    if measurement.self_check is None:
        return Verification(reason=UNCHECKED if measurement.firmware.function else NO_REFERENCE)
    if check is None:
        return Verification(reference=_BUILT_IN)
    return Verification(
        reference=f"{_BUILT_IN} ({check.reference})" if check.reference else _BUILT_IN,
        tolerances=check.tolerances,
        reason=None if check.vouches else BLIND,
        # The firmware stops looking at the first wrong value.
        max_difference=check.max_difference if measurement.self_check else None,
    )
