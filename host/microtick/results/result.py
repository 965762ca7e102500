"""What a measurement found. The attributes are the keys of its JSON: docs/reference/results.md."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import AwareDatetime, ConfigDict, Field, JsonValue

from microtick.model import Allocation, CompiledModel, Layer, RowFeed, TensorInfo
from microtick.model.stream import Recomputed
from microtick.results.record import Count, Record
from microtick.results.times import Clock, Latency, Region, Unit
from microtick.results.validation import Validation
from microtick.system.files import SCHEMA, json_text, read_text, write_atomically
from microtick.system.versioned import FileFormat

_FIX = "make one with 'microtick run --json FILE'"
_MARKS = ("results", "model", "error")
_FORMAT = FileFormat("result_file", "is not a microtick result", _FIX, _MARKS, schema=SCHEMA)


_T = TypeVar("_T")


class TensorRecord(Record):
    name: str
    shape: tuple[int, ...]
    dtype: str
    scale: float | None = None
    zero_point: int | None = None

    @classmethod
    def of(cls, tensor: TensorInfo) -> Self:
        quantization = vars(tensor.quantization) if tensor.quantization else {}
        return cls(name=tensor.name, shape=tensor.shape, dtype=tensor.dtype, **quantization)


class FrontendRecord(Record):
    name: str
    sha256: str


class Model(Record):
    name: str
    sha256: str | None = None
    macs: int | None = None
    inputs: tuple[TensorRecord, ...] | None = None
    outputs: tuple[TensorRecord, ...] | None = None
    frontend: FrontendRecord | None = None
    sample_rate: int | None = None

    @classmethod
    def of(cls, model: CompiledModel) -> Self:
        front = model.frontend
        return cls(
            name=model.title,
            sha256=model.sha256 or None,
            macs=model.macs,
            inputs=tuple(map(TensorRecord.of, model.inputs)),
            outputs=tuple(map(TensorRecord.of, model.outputs)),
            frontend=FrontendRecord(name=front.name, sha256=front.sha256) if front else None,
            sample_rate=model.sample_rate,
        )


class Verification(Record):
    reference: str | None = None
    tolerances: tuple[float, ...] | None = None
    """For each output, how far a stored value may be from the reference's."""
    max_difference: float | None = None
    max_layer_steps: int | None = None
    """Where the model was judged layer by layer: the largest difference in any of them."""
    first_differing_layer: str | None = None
    reason: str | None = None
    """Why there is no reference, or why it is not the model's own runtime."""


class MemoryRegionUse(Record):
    name: str
    holds: tuple[str, ...]
    """Of "code", "weights" and "arena"."""
    used_bytes: int
    available_bytes: int


class Memory(Record):
    arena_bytes: int | None = None
    weight_bytes: int | None = None
    resident_weight_bytes: int | None = None
    """Of those, the ones that `reset` copies into the arena."""
    staged_weight_bytes: int | None = None
    """The ones that each run copies there, within its time."""
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    stack_size_bytes: int | None = None
    stack_used_bytes: int | None = None
    stack_needed_bytes: int | None = None
    flash_available_bytes: int | None = None
    ram_available_bytes: int | None = None
    regions: tuple[MemoryRegionUse, ...] | None = None
    peak_layer: str | None = None
    allocations: tuple[Allocation, ...] | None = None


class LayerResult(Record):
    name: str
    op: str
    macs: int | None = None
    median: Count | None = None
    input_shapes: tuple[tuple[int, ...], ...] | None = None
    output_shape: tuple[int, ...] | None = None
    kernel: str | None = None
    live_bytes: int | None = None
    """The part of the arena that is in use while the layer runs."""
    weight_bytes: int | None = None
    estimated_cycles: int | None = None
    holds: tuple["LayerResult", ...] | None = None
    """For a chain, a fused layer, a loop or a branch, the layers that it runs."""
    part: Literal["frontend", "model"] = "model"

    @classmethod
    def of(cls, layer: Layer, live_bytes: int | None = None) -> Self:
        return cls(
            name=layer.name,
            op=layer.op,
            macs=layer.macs,
            input_shapes=layer.input_shapes,
            output_shape=layer.output.shape,
            kernel=layer.kernel or None,
            live_bytes=live_bytes,
            weight_bytes=layer.weight_bytes,
            holds=tuple(map(cls.of, layer.holds)) or None,
            part="frontend" if layer.in_frontend else "model",
        )


class Power(Record):
    """What a chip draws while it computes, as somebody published it."""

    milliwatts: float
    volts: float
    source: str
    conditions: str
    mean_error_percent: float | None = None


class Estimate(Record):
    board: str
    cycles: int
    milliseconds: float
    hz: int | None = None
    execution_cycles: int | None = None
    fetch_stall_cycles: int | None = None
    data_stall_cycles: int | None = None
    tcm: bool | None = None
    least_cycles: int | None = None
    """Where the board's memory system is unknown, the estimate is the slow end of a range."""
    least_milliseconds: float | None = None
    mean_error_percent: float | None = None
    """Of the core's model on published networks. None if it was not checked on any."""
    checked: str | None = None
    difference_percent: float | None = None
    """How much longer it is than the time measured on that very board."""
    longest_path_cycles: int | None = None
    npu: str | None = None
    """One that the chip has, and that the model does not use."""
    microjoules: float | None = None
    power: Power | None = None
    period_milliseconds: float | None = None
    duty_cycle: float | None = None
    sleep_microamps: float | None = None
    sleep_source: str | None = None
    average_microamps: float | None = None
    battery_days: float | None = None

    @property
    def slowest_milliseconds(self) -> float:
        longest = self.longest_path_cycles
        return self.milliseconds * longest / self.cycles if longest else self.milliseconds


class Streaming(Record):
    steps: int
    """The new ones that each run takes."""
    axis: int
    window_shape: tuple[int, ...]
    filling_hops: int
    window_macs: int
    recomputed: tuple[Recomputed, ...] = ()
    checked_hops: int | None = None
    sample_rate: int | None = None
    hop_milliseconds: float | None = None
    slowest_milliseconds: float | None = None
    core_share: float | None = None


class Code(Record):
    """The user's own code. Its sizes leave out the harness, and the stack."""

    function: str | None = None
    setup: str | None = None
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    """Variables, the heap's high-water mark, and the buffers of inputs and outputs."""
    heap_bytes: int | None = None
    output: tuple[str, ...] = ()
    """The last lines that it printed."""


class Beside(Record):
    """The user's code against microtick's own build of the same model."""

    name: str
    unit: str
    code: Count
    microtick: Count
    ratio: float | None = None


class FunctionCost(Record):
    name: str
    own: int
    total: int
    """With all that it calls."""


class Profile(Record):
    """Where one run's instructions, or its estimated cycles, go."""

    unit: Unit
    functions: tuple[FunctionCost, ...]
    stacks: dict[str, int] = Field(default_factory=dict)
    """By the chain of calls, outermost first, with semicolons between."""


class Budget(Record):
    name: str
    """The figure's, and after a space that of its part."""
    limit: Count
    value: Count
    unit: str
    passed: bool


class Fit(Record):
    """A model against one board. What needs a build is None where none could be made."""

    board: str
    platform: str | None = None
    fits: bool | None = None
    memory: Memory = Memory()
    reason: str | None = None
    emulated: bool | None = None
    estimate: Estimate | None = None
    enough: bool | None = None
    """For --max-latency."""
    smallest: bool | None = None
    """Of those that are enough."""


class Plan(Record):
    """One way to run the model, and the command-line options that give it."""

    options: str
    arena_bytes: int
    weight_bytes: int | None = None
    estimate: Estimate | None = None


class Provenance(Record):
    time: AwareDatetime | None = None
    commit: str | None = None
    """Of the git checkout that the command ran in."""
    commit_time: AwareDatetime | None = None
    modified: bool | None = None
    """Whether a tracked file differed from that commit."""
    microtick: str | None = None
    tvm: str | None = None
    compiler: str | None = None
    compiler_flags: str | None = None
    zephyr: str | None = None
    core: str | None = None
    fpu: str | None = None
    isa: str | None = None
    build_id: str | None = None
    input_sha256: str | None = None
    preparation: tuple[str, ...] = ()
    """What was done to pictures and sound, on their way to the input."""
    warmup_runs: int | None = None
    caches: dict[str, bool] | None = None
    """Whether each of the device's caches was on, as the device reported."""
    device: dict[str, JsonValue] | None = None


class Failure(Record):
    kind: str
    message: str


class Result(Record):
    """One model on one board. What is not known is None."""

    # An error may add keys of its own, such as the device's log.
    model_config = ConfigDict(extra="allow")

    model: Model | None = None
    board: str | None = None
    platform: str | None = None
    executor: str | None = None
    mode: str | None = None
    fallback_reason: str | None = None
    clock: Clock | None = None
    latency: Latency | None = None
    regions: tuple[Region, ...] | None = None
    verified: bool | None = None
    verification: Verification | None = None
    memory: Memory = Memory()
    layers: tuple[LayerResult, ...] | None = None
    estimate: Estimate | None = None
    stream: Streaming | None = None
    feed: RowFeed | None = None
    code: Code | None = None
    beside: tuple[Beside, ...] | None = None
    profile: Profile | None = None
    budgets: tuple[Budget, ...] = ()
    fits: tuple[Fit, ...] | None = None
    plans: tuple[Plan, ...] | None = None
    validation: Validation | None = None
    notes: tuple[str, ...] = ()
    provenance: Provenance = Provenance()
    error: Failure | None = None
    outputs: tuple[Any, ...] = Field(default=(), exclude=True, repr=False)
    """What the device computed, as NumPy arrays. They are not part of the JSON."""

    @property
    def is_timed(self) -> bool:
        return bool(self.latency or any(each.count for each in self.regions or ()))

    def to_dict(self) -> dict[str, Any]:
        """The JSON document."""
        optional = ("fits", "plans", "validation", "error", "code", "beside", "profile", "stream")
        absent = {key for key in (*optional, "regions", "feed") if getattr(self, key) is None}
        return {"schema": SCHEMA, **self.model_dump(mode="json", exclude=absent)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the JSON, which `microtick compare` and `microtick report` read."""
        write_atomically(Path(path), json_text(self.to_dict()))


def title(result: Result) -> str:
    name = result.model.name if result.model else "unknown model"
    board = f" on {result.board}" if result.board else ""
    return name + board + (" (VM)" if result.executor == "vm" else "")


def to_document(results: Sequence[Result]) -> dict[str, Any]:
    if len(results) == 1:
        return results[0].to_dict()
    return {"schema": SCHEMA, "results": [result.to_dict() for result in results]}


def load_part(path: Path, key: str, shape: type[_T]) -> _T | None:
    """What a command stored beside its results."""
    part = _FORMAT.parse(path, read_text(path)).get(key)
    return None if part is None else _FORMAT.validate(path, part, shape)


def load_results(path: Path) -> list[Result]:
    document = _FORMAT.parse(path, read_text(path))
    entries = document.get("results", [document])
    if not entries or not isinstance(entries, list):
        raise _FORMAT.refusal(path, "holds no results")
    return [_FORMAT.validate(path, entry, Result) for entry in entries]
