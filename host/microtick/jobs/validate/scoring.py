"""Agreement, accuracy and the error against targets, over the samples of a data set."""

import functools
import hashlib
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from microtick.errors import UsageError
from microtick.model import Array, TensorInfo
from microtick.results import text
from microtick.results.record import merged
from microtick.results.validation import TargetError, Validation
from microtick.sources.inputs.dataset import Dataset
from microtick.sources.reference import Expected, Mismatch

# With more classes than this, the confusion matrix has only those that occur.
_MOST_CLASSES_LISTED = 100
_NAMES_WIDTH = 120
_ENOUGH_SAMPLES = 10


@dataclass(frozen=True)
class Answered:
    """One sample that the device has run."""

    count: int
    outputs: tuple[Array, ...]
    expected: Expected | None
    mismatch: Mismatch | None
    hops: tuple["Answered", ...] = ()
    """Of a recording, whose own outputs stand for those of its `judged_hops`."""
    judged_hops: tuple["Answered", ...] = ()

    @property
    def runs(self) -> tuple["Answered", ...]:
        return self.hops or (self,)


def as_recording(hops: Sequence[Answered], filling: int, *, has_scores: bool) -> Answered:
    """Each class has its highest score since the window has filled. Else the last hop counts."""
    judged = tuple(hops[filling - 1 :] or hops[-1:])

    def highest(outputs: Sequence[Sequence[Array]]) -> tuple[Array, ...]:
        return (np.max([each[0] for each in (outputs if has_scores else outputs[-1:])], axis=0),)

    right = [hop.expected.outputs for hop in judged if hop.expected]
    return Answered(
        max(hop.count for hop in hops),
        highest([hop.outputs for hop in judged]),
        Expected.of("", highest(right)),
        next(filter(None, (hop.mismatch for hop in hops)), None),
        tuple(hops),
        judged,
    )


def class_count(output: TensorInfo) -> int | None:
    """None for a plain integer, which is the class itself."""
    size = math.prod(output.shape)
    if size == 1 and not output.quantization and "int" in output.dtype:
        return None
    return max(size, 2)


def real_values(values: Array, tensor: TensorInfo) -> Array:
    scale, zero_point = astuple(tensor.quantization) if tensor.quantization else (1, 0)
    return np.asarray(scale * (values.astype(np.float64) - zero_point))


def predicted(outputs: Sequence[Array], output: TensorInfo) -> list[int | None]:
    """Each sample's class. None for a NaN, which would win the argmax."""
    rows = np.stack(outputs).reshape(len(outputs), -1)
    if rows.shape[1] > 1:
        classes = rows.argmax(axis=1)
    elif class_count(output) is None:
        classes = rows[:, 0]
    else:
        real = real_values(rows[:, 0], output)
        are_logits = (np.abs(real - 0.5) > 1).any()
        classes = real >= (0 if are_logits else 0.5)
    return [None if np.isnan(row).any() else int(n) for row, n in zip(rows, classes, strict=True)]


def has_targets(data: Dataset, output: TensorInfo) -> bool:
    """Whether the labels are values for the output to come near, and no classes."""
    size = math.prod(output.shape)
    if data.targets is None or data.targets.shape[1] != size or data.class_count:
        return False
    return not data.labels or (size == 1 and max(data.labels) >= (class_count(output) or math.inf))


def has_classes(data: Dataset, output: TensorInfo) -> bool:
    return bool(data.labels) and not has_targets(data, output) and not why_no_accuracy(data, output)


def why_no_accuracy(data: Dataset, output: TensorInfo) -> str | None:
    """Labels that the model cannot give are refused, unless they are said to be of another kind."""
    count = class_count(output)
    if has_targets(data, output):
        return None
    if not data.labels and data.targets is not None:
        return (
            "no accuracy: the labels are neither class numbers from 0, nor one-hot rows, nor "
            f"targets of the output's shape, {output.shape}"
        )
    if not data.labels or count is None:
        return None
    if data.class_count not in (None, count):
        why = f"no accuracy: the labels have {data.class_count} classes, and the output {count}"
        if not data.class_names:
            return why
        names = text.shortened(", ".join(data.class_names), _NAMES_WIDTH)
        return f"{why}; list the model's classes in order with --classes (these are {names})"
    if max(data.labels) >= count:
        raise UsageError(
            f"the labels go up to {max(data.labels)}, but the model has {count} classes; "
            "number them from 0",
            kind="input",
        )
    return None


def remarks(data: Dataset, output: TensorInfo, origin: Path, gate: str) -> list[str]:
    """`gate` is the flag, if one was given, that needs an accuracy."""
    reason = why_no_accuracy(data, output)
    if gate and not has_classes(data, output):
        why = reason or f"{origin} has no classes for labels"
        raise UsageError(f"{gate} cannot be judged: {why}")
    return [*data.notes, *filter(None, [reason])]


def doubts(predictions: Sequence[int | None], data: Dataset) -> list[str]:
    """Pixels of 0 to 1, for a model that was trained on 0 to 255, all look black to it."""
    varies = len(set(data.labels[: len(predictions)])) > 1 if data.labels else data.steps
    answers = [each for each in predictions if each is not None]
    if len(answers) < _ENOUGH_SAMPLES or len(set(answers)) > 1 or not varies:
        return []
    hint = ", such as with --pixel-range 0,255" if data.medium == "pictures" else ""
    return [f"every sample gets the same class; are they scaled as in training{hint}?"]


def score(finished: Sequence[Answered], data: Dataset, output: TensorInfo) -> Validation:
    counted = functools.partial(Validation, samples=len(finished), total=len(data.names))
    validation = counted()
    if not finished:
        return validation
    if finished[0].hops:
        counted = functools.partial(counted, hops=tuple(len(each.hops) for each in finished))
    references = [each.expected.outputs[0] for each in finished if each.expected]
    if references:
        wrong = tuple(data.names[i] for i, each in enumerate(finished) if each.mismatch)
        agreeing = len(finished) - len(wrong)
        validation = counted(
            agreeing=agreeing, agreement=agreeing / len(finished), mismatches=wrong
        )
        theirs = against_labels(references, data, output).accuracy
        validation = merged(validation, counted(reference_accuracy=theirs))
    return merged(validation, against_labels([each.outputs[0] for each in finished], data, output))


def against_labels(outputs: Sequence[Array], data: Dataset, output: TensorInfo) -> Validation:
    """Of the first outputs for the set's first samples."""
    counted = functools.partial(
        Validation,
        samples=len(outputs),
        total=len(data.names),
        nan_samples=sum(bool(np.isnan(each).any()) for each in outputs),
        data_sha256=data.sha256,
    )
    if data.targets is not None and has_targets(data, output):
        targets = data.targets[: len(outputs)]
        return counted(
            target_error=error_between(real_values(np.stack(outputs), output), targets),
            nan_samples=sum(not np.isfinite(each).all() for each in outputs),
            labels_sha256=_digest(data.names, targets),
        )
    if not data.labels or not has_classes(data, output):
        return counted()
    labels = data.labels[: len(outputs)]
    predictions = predicted(outputs, output)
    count = class_count(output)
    listed = range(count) if count and count <= _MOST_CLASSES_LISTED else ()
    answered = [(a, b) for a, b in zip(labels, predictions, strict=True) if b is not None]
    classes = sorted({*listed, *labels, *(ours for _, ours in answered)})
    matrix = {true: dict.fromkeys(classes, 0) for true in classes}
    for true, ours in answered:
        matrix[true][ours] += 1
    names = dict(enumerate(data.class_names or ()))
    return counted(
        accuracy=sum(matrix[each][each] for each in classes) / len(labels),
        classes=tuple(names.get(each, str(each)) for each in classes),
        confusion_matrix=tuple(tuple(row.values()) for row in matrix.values()),
        predictions=tuple(predictions),
        labels_sha256=_digest(data.names, np.array(labels)),
    )


def error_between(values: Array, targets: Array) -> TargetError | None:
    """None where a value is not finite."""
    distances = np.abs(values.ravel() - targets.ravel())
    if not np.isfinite(distances).all():
        return None
    return TargetError(
        mean_absolute=distances.mean(),
        root_mean_square=math.sqrt(np.square(distances).mean()),
        largest=distances.max(),
    )


def _digest(names: Sequence[str], labels: Array) -> str:
    """Tells sets apart, however their samples were then prepared or quantised."""
    return hashlib.sha256(ascii([*zip(names, labels.tolist(), strict=False)]).encode()).hexdigest()
