"""What each stage adds to a Result."""

from dataclasses import asdict
from datetime import UTC, datetime

from pydantic import JsonValue

from microtick.errors import MicrotickError
from microtick.model import CompiledModel
from microtick.results.record import merged
from microtick.results.result import (
    Failure,
    LayerResult,
    Memory,
    MemoryRegionUse,
    Model,
    Provenance,
    Result,
    Streaming,
)
from microtick.results.times import Clock, Latency
from microtick.sources.reference.runtimes import installed_version
from microtick.system.checkout import present_commit
from microtick.targets.boards import Board
from microtick.targets.firmware import Image
from microtick.targets.measure.measurement import Measurement, Report

_CACHES = ("cache", "prefetch")


def occasion() -> Result:
    now = Provenance(time=datetime.now(UTC).replace(microsecond=0))
    commit = present_commit()
    return Result(provenance=merged(now, Provenance(**vars(commit))) if commit else now)


def board(found: Board) -> Result:
    memory = Memory(ram_available_bytes=found.ram_bytes, flash_available_bytes=found.flash_bytes)
    core = Provenance(core=found.cpu.name, fpu=found.cpu.fpu)
    facts = Result(board=found.name, memory=memory, provenance=core, notes=unused_npu(found))
    if not (found.derived_from and found.ram_bytes):
        return facts
    clock = f"at {found.hz / 1e6:g} MHz" if found.hz else "at a clock that it does not declare"
    note = (
        f"{found.derived_from} runs {found.name} {clock}, with {found.ram_bytes / 1024:g} KB of "
        "RAM; the chip may offer more, through --zephyr-overlay or --zephyr-conf"
    )
    return merged(facts, Result(notes=(note, *facts.notes)))


def unused_npu(found: Board) -> tuple[str, ...]:
    """A note."""
    note = f"the time is the core's alone, and the chip's NPU ({found.npu}) is not used"
    return (note,) if found.npu else ()


def network(model: CompiledModel, isa: str | None = None) -> Result:
    """What holds however the model is run."""
    provenance = Provenance(
        microtick=installed_version("microtick"),
        tvm=installed_version("apache-tvm") if model.layers else None,
        isa=isa,
    )
    found = model.stream
    stream = Streaming(**vars(found), sample_rate=model.sample_rate) if found else None
    return Result(
        model=Model.of(model),
        stream=stream,
        feed=model.feed,
        notes=model.notes,
        provenance=provenance,
    )


def checked_hops(known: Result, count: int) -> Result:
    return Result(stream=known.stream and known.stream.model_copy(update={"checked_hops": count}))


def compiled(model: CompiledModel, *, layers: bool) -> Result:
    live = live_bytes(model)
    memory = Memory(
        arena_bytes=None if model.code else model.arena_bytes,
        weight_bytes=model.weight_bytes,
        resident_weight_bytes=model.resident_weight_bytes if model.layers else None,
        staged_weight_bytes=model.staged_weight_bytes if model.layers else None,
        peak_layer=model.layers[live.index(max(live))].name if live else None,
        allocations=model.allocations or None,
    )
    listed = tuple(map(LayerResult.of, model.layers, live)) if layers and live else None
    return merged(network(model, model.isa), Result(memory=memory, layers=listed))


def live_bytes(model: CompiledModel) -> list[int]:
    """For each layer, the bytes of the arena in use. Those that tensors share count once."""
    totals, ends = [0] * len(model.layers), [0] * len(model.layers)
    for allocation in sorted(model.allocations, key=lambda each: each.offset):
        end = allocation.offset + allocation.nbytes
        last = min(allocation.last_layer, len(model.layers) - 1)
        for layer in range(max(allocation.first_layer, 0), last + 1):
            totals[layer] += max(0, end - max(allocation.offset, ends[layer]))
            ends[layer] = max(ends[layer], end)
    return totals


def image(built: Image) -> Result:
    memory = Memory(
        arena_bytes=None if built.calls or built.app else built.arena_bytes,
        regions=_regions(built) or None,
        flash_bytes=built.flash_bytes,
        ram_bytes=built.ram_bytes,
        stack_size_bytes=built.stack_size_bytes,
        stack_needed_bytes=built.stack_needed_bytes,
    )
    provenance = Provenance(
        compiler=built.tools.get("compiler"),
        compiler_flags=built.flags,
        zephyr=built.tools.get("zephyr"),
        build_id=built.build_id,
    )
    return Result(platform=built.platform, mode=built.mode, memory=memory, provenance=provenance)


def _regions(built: Image) -> tuple[MemoryRegionUse, ...]:
    parts = built.placement.parts
    sizes = {place.region: place.nbytes for place in parts.values()}
    held = {name: tuple(part for part in parts if parts[part].region == name) for name in sizes}
    return tuple(
        MemoryRegionUse(
            name=name,
            holds=held[name],
            used_bytes=sum(built.placed_bytes[part] for part in held[name]),
            available_bytes=size,
        )
        for name, size in sizes.items()
    )


def device(measurement: Report) -> Result:
    """All that the device reported but its times, which count only if the output was right."""
    readings: dict[str, JsonValue] = dict(measurement.readings)
    caches = {
        name: bool(readings.pop(name)) for name in measurement.readings if name.endswith(_CACHES)
    }
    if measurement.host_measured_hz:
        readings["host_measured_hz"] = measurement.host_measured_hz
    memory = Memory(
        stack_size_bytes=measurement.stack_size_bytes, stack_used_bytes=measurement.stack_used_bytes
    )
    provenance = Provenance(
        build_id=measurement.build_id,
        warmup_runs=measurement.firmware.warmup,
        caches=caches or None,
        device=readings or None,
    )
    return Result(clock=Clock(**asdict(measurement.clock)), memory=memory, provenance=provenance)


def times(known: Result, measurement: Measurement) -> Result:
    assert known.clock
    pairs = zip(known.layers, measurement.layer_medians, strict=True) if known.layers else ()
    layers = tuple(
        merged(layer, LayerResult(name=layer.name, op=layer.op, median=time))
        for layer, time in pairs
    )
    latency = Latency.of(measurement.samples, known.clock)
    if measurement.slowest_hop:
        latency = latency.model_copy(update={"max": measurement.slowest_hop})
    return Result(latency=latency, layers=layers or None)


def error(failure: MicrotickError) -> Result:
    more = {key: value for key, value in failure.details.items() if key not in Result.model_fields}
    return Result.model_validate(more | {"error": Failure(kind=failure.kind, message=str(failure))})
