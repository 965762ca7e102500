"""The same model on TVM's VM, for a result to set beside the C build's."""

import re

from microtick.compiler.tvm_import import import_tvm
from microtick.errors import UsageError
from microtick.jobs import describe
from microtick.jobs.job import Job
from microtick.jobs.settings import Settings
from microtick.jobs.stages.deployment import Compiled
from microtick.jobs.stages.sample import Sample
from microtick.jobs.stages.verify import look_behind_blind_outputs, verify
from microtick.results.result import Provenance, Result
from microtick.results.times import Clock, Latency

_ADDRESS = re.compile(r"\[?([^\s/\[\]]+)\]?:(\d{1,5})", re.ASCII)
_NOTE = (
    "the VM runs each operator's plain definition, compiled by LLVM, and allocates as it goes; "
    "the C build has microtick's kernels and one planned arena"
)


def time_on_vm(job: Job, compiled: Compiled, sample: Sample) -> None:
    settings, reference = compiled.deployment.settings, compiled.reference
    address = _address(settings)
    assert reference
    where = Result(executor="vm", platform="host", notes=(*sample.notes, _NOTE))
    job.add(describe.network(compiled.model), where)
    import_tvm()
    from microtick.compiler.vm_timing import time_model

    limits = (settings.runs, settings.warmup, address, settings.timeout)
    timing = time_model(reference.source, reference.options, sample.inputs, *limits)
    place = f" on {settings.rpc}" if settings.rpc else ""
    clock = Clock(source=f"TVM's timer{place}", unit="nanoseconds")
    provenance = Provenance(
        compiler="TVM's LLVM",
        input_sha256=sample.sha256,
        preparation=sample.preparation,
        warmup_runs=timing.warmup,
        device={"triple": timing.triple, "rpc": settings.rpc},
    )
    job.add(Result(clock=clock, outputs=timing.outputs, provenance=provenance))
    verify(job, sample, None)
    look_behind_blind_outputs(job, compiled, sample.inputs, sample.blind_spots, None)
    job.add(Result(latency=Latency.of(timing.nanoseconds, clock)))


def _address(settings: Settings) -> tuple[str, int] | None:
    if settings.rpc is None:
        return None
    match = _ADDRESS.fullmatch(settings.rpc)
    if not match or not 0 < int(match[2]) < 2**16:
        raise UsageError(f"--rpc {settings.rpc} is not HOST:PORT, such as raspberrypi.local:9090")
    return match[1], int(match[2])
