"""Where the time goes, by function."""

import statistics
from collections import Counter
from collections.abc import Mapping

from microtick.errors import DeviceError
from microtick.jobs.job import Job
from microtick.jobs.stages.building import build
from microtick.jobs.stages.deployment import Compiled
from microtick.jobs.stages.sample import Sample
from microtick.model import CompiledModel
from microtick.results.result import FunctionCost, Profile, Result
from microtick.results.times import Unit
from microtick.system import progress
from microtick.targets.profile.names import functions_of, readable
from microtick.targets.profile.stacks import Stacks, one_call
from microtick.targets.profile.traces import traced

_TRACE_LIMIT_S = 1800.0


def add_emulator_profile(job: Job, compiled: Compiled, sample: Sample) -> None:
    """Of the median run of the standalone image, which needs no host to start it."""
    model, deployment = compiled.model, compiled.deployment
    image = build(compiled.with_firmware(mode="standalone"), sample)
    limit_s = deployment.settings.timeout or _TRACE_LIMIT_S
    assert job.result.latency
    counts = job.result.latency.samples
    unsampled = -len(counts) % len(sample.hops)
    skip = deployment.firmware.warmup + unsampled + counts.index(statistics.median_high(counts))
    with progress.step("Profiling"), traced(image, limit_s) as steps:
        stacks = one_call(steps, functions_of(image.elf), model.entry, skip=skip)
    if stacks is None:
        raise DeviceError(
            f"the emulator's trace ended before {model.title} had run, within {limit_s:g} s",
            fix="raise --timeout, or profile with --estimate BOARD",
            kind="emulator",
        )
    job.add(Result(profile=profile_of(stacks, "instructions", model)))


def profile_of(stacks: Stacks, unit: Unit, model: CompiledModel) -> Profile:
    names = readable({name for chain in stacks for name in chain})
    # What calls the user's function is the harness's.
    chains: Stacks = Counter()
    for chain, cost in stacks.items():
        if shown := chain[1:] if model.code else chain:
            chains[tuple(names[name] for name in shown)] += cost
    folded = {";".join(chain): cost for chain, cost in sorted(chains.items())}
    return Profile(unit=unit, functions=_by_function(chains), stacks=folded)


def _by_function(chains: Mapping[tuple[str, ...], int]) -> tuple[FunctionCost, ...]:
    own: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for chain, cost in chains.items():
        own[chain[-1]] += cost
        total.update(dict.fromkeys(chain, cost))
    ranked = sorted(total, key=lambda name: (-own[name], name))
    return tuple(FunctionCost(name=name, own=own[name], total=total[name]) for name in ranked)
