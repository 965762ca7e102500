"""The input that a model is timed on, and the output that is expected of it."""

import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from microtick.errors import UsageError
from microtick.jobs.option import Case
from microtick.jobs.settings import OPTIONS, Settings
from microtick.jobs.stages.deployment import Compiled
from microtick.model import VM, Array, CompiledModel, Stream, TensorInfo
from microtick.sources.inputs import given_inputs, seeded_inputs
from microtick.sources.inputs.dataset import Choice, Dataset, read_dataset
from microtick.sources.inputs.given import Given
from microtick.sources.inputs.inherited import inherited
from microtick.sources.inputs.preparation import Preparation
from microtick.sources.reference import (
    BlindSpot,
    Expected,
    all_blind,
    blind_spots,
    expect_recordings,
)
from microtick.sources.reference.expected import seeded_samples
from microtick.targets.firmware import Vectors

OF_SAMPLES = tuple(each.name for each in fields(Preparation) if each.name in OPTIONS)
_MOST_LEADING_HOPS = 8


@dataclass(frozen=True)
class Sample:
    inputs: tuple[Array, ...]
    expected: Expected | None
    input_notes: tuple[str, ...] = ()
    blind_spots: tuple[BlindSpot, ...] = ()
    preparation: tuple[str, ...] = ()
    earlier: tuple["Sample", ...] = ()
    """Of a stream: the hops from `reset` up to this one."""

    @staticmethod
    def of_hops(hops: Sequence["Sample"]) -> "Sample":
        return replace(hops[-1], earlier=tuple(hops[:-1]))

    @staticmethod
    def of_recording(hops: Sequence[Array], expected: Sequence[Expected]) -> "Sample":
        return Sample.of_hops([Sample((hop,), e) for hop, e in zip(hops, expected, strict=True)])

    @property
    def hops(self) -> tuple["Sample", ...]:
        return *self.earlier, self

    @property
    def earlier_bytes(self) -> list[tuple[bytes, ...]]:
        return [hop.input_bytes for hop in self.earlier]

    @property
    def notes(self) -> tuple[str, ...]:
        return self.input_notes + tuple(spot.note for spot in self.blind_spots)

    @property
    def input_bytes(self) -> tuple[bytes, ...]:
        return to_bytes(self.inputs)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(b"".join(self.vectors.inputs)).hexdigest()

    @property
    def vectors(self) -> Vectors:
        inputs, count = _in_turn([hop.inputs for hop in self.hops]), len(self.hops)
        known = [hop.expected for hop in self.hops if hop.expected]
        if self.expected is None or any(each.import_fault for each in known):
            return Vectors(inputs, hops=count)
        expected, reference = [each.strictest for each in known], self.expected.reference
        return Vectors(
            inputs,
            _in_turn([each.outputs for each in expected]),
            tuple(map(max, zip(*(each.tolerances for each in expected), strict=True))),
            reference=f"{reference}, layer by layer" if self.expected.layers else reference,
            independent=VM not in reference,
            blind_spots=tuple(spot.note for spot in self.blind_spots),
            vouches=not all_blind(self.blind_spots, len(self.expected.outputs)),
            hops=count,
        )


def _in_turn(hops: Sequence[Sequence[Array]]) -> tuple[bytes, ...]:
    return tuple(b"".join(to_bytes(arrays)) for arrays in zip(*hops, strict=True))


def to_bytes(arrays: Sequence[Array]) -> tuple[bytes, ...]:
    return tuple(array.tobytes() for array in arrays)


def preparation(settings: Settings, model: CompiledModel, *, whole: bool = False) -> Preparation:
    """With `whole`, a stream takes recordings of any length."""
    given = {name: getattr(settings, name) for name in OF_SAMPLES}
    axis = model.stream.axis if model.stream and whole else None
    taken = inherited(given, model.recorded)
    return Preparation(**given | taken, inherited=tuple(taken), time_axis=axis)


def windows_of(model: CompiledModel) -> tuple[TensorInfo, ...]:
    stream = model.stream
    return (replace(model.inputs[0], shape=stream.window_shape),) if stream else model.inputs


def read_set(
    path: Path, model: CompiledModel, settings: Settings, choice: Choice, *, whole: bool = False
) -> Dataset:
    is_one_value = math.prod(model.outputs[0].shape) == 1
    how = preparation(settings, model, whole=whole)
    if is_one_value and "int" in (label := model.outputs[0]).dtype and not label.quantization:
        how = replace(how, classes=how.classes or model.classes or None)  # it indexes those
    data = read_dataset(path, windows_of(model), how, choice, real_labels=is_one_value)
    names, own = data.class_names, model.classes
    if how.classes or not (names and data.labels and set(names) <= set(own)):
        return data
    # Another tool's list of classes gives the order, where the data spells them as it does.
    labels = [own.index(names[label]) for label in data.labels]
    return replace(data, labels=labels, class_names=own, class_count=len(own))


def hops_of(recording: Array, stream: Stream, origin: str) -> list[Array]:
    if hops := stream.hops(recording):
        return hops
    steps = recording.shape[stream.axis]
    problem = f"{origin} has {steps:,} steps, and one hop takes {stream.steps:,}"
    raise UsageError(problem, fix="give a longer recording", kind="input")


def _given(settings: Settings, model: CompiledModel) -> Given:
    if not settings.columns:
        how = preparation(settings, model, whole=True)
        return given_inputs(settings.inputs, windows_of(model), how)
    log, *others = settings.inputs
    if others or not isinstance(log, str | os.PathLike):
        raise UsageError("--columns is for one log file", fix="give it as --input", kind="input")
    data = read_set(Path(log), model, settings, Choice(), whole=True)
    if (count := len(data.names)) > 1:
        problem = f"{log} holds {count:,} {'recordings' if model.stream else 'windows'}"
        fix = "use 'microtick validate --data'" + ", or --stream" * (not model.stream)
        raise UsageError(problem, fix=fix, kind="input")
    return Given(data.sample(0), list(data.notes), data.steps)


def choose_sample(compiled: Compiled) -> Sample:
    """The user's input, or else the seeded one whose output would show the most faults."""
    model, reference, settings = compiled.model, compiled.reference, compiled.deployment.settings
    whole = reference.model if model.stream and reference else model
    notes: list[str] = []
    steps: tuple[str, ...] = ()
    if settings.inputs:
        given, notes, steps = _given(settings, model)
        if model.stream:
            found = sample_of_recording(compiled, given[0])
            return replace(found, input_notes=tuple(notes), preparation=steps)
        candidates: Sequence[Sequence[Array]] = [given]
    else:
        settings.refuse({Case.SEEDED: True, Case.SEEDED_WINDOW: not model.stream})
        candidates = seeded_samples(whole)
    if reference is None:
        return Sample(tuple(candidates[0]), None, tuple(notes), (), steps)
    pairs = zip(candidates, reference.expect(candidates, cached=True), strict=True)
    inputs, expected = max(
        pairs, key=lambda pair: (bool(pair[1].import_fault), detail(pair[1].strictest))
    )
    if model.stream:
        return sample_of_recording(compiled, _led_in(inputs[0], whole.inputs[0], model.stream))
    unseen = blind_spots(reference, [expected])
    return Sample(tuple(inputs), expected, tuple(notes), unseen, steps)


def sample_of_recording(compiled: Compiled, recording: Array) -> Sample:
    """Of stored values, for a stream."""
    stream, reference = compiled.model.stream, compiled.reference
    assert stream and reference
    hops = hops_of(recording, stream, "the input")
    [expected] = expect_recordings(reference, stream, [hops], cached=True)
    return replace(
        Sample.of_recording(hops, expected), blind_spots=blind_spots(reference, expected)
    )


def _led_in(window: Array, tensor: TensorInfo, stream: Stream) -> Array:
    """With other values before it, which the window has shed again by the last hop."""
    hops = stream.filling_hops + min(stream.filling_hops + 1, _MOST_LEADING_HOPS)
    shape = list(tensor.shape)
    shape[stream.axis] = hops * stream.steps - shape[stream.axis]
    (lead,) = seeded_inputs([replace(tensor, shape=tuple(shape))])
    return np.concatenate([lead, window.reshape(tensor.shape)], stream.axis)


def detail(expected: Expected) -> int:
    """How many different values the outputs hold. A saturated output hides most faults."""
    count = 0
    for values, tolerance in zip(expected.outputs, expected.tolerances, strict=True):
        if values.dtype.kind == "f":
            steps = np.rint(values[np.isfinite(values)] / (100 * tolerance))
            count += len(np.unique(steps[steps != 0]))
        elif values.dtype.kind in "iu":
            limits = np.iinfo(values.dtype)
            count += len(np.unique(values[(limits.min < values) & (values < limits.max)]))
    return count
