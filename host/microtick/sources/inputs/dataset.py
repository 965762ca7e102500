"""Many samples with their labels: an .npz, class folders, files with a labels file, or logs."""

import hashlib
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from microtick.errors import UsageError
from microtick.model import Array, TensorInfo
from microtick.sources.inputs.classes import (
    find_logs,
    find_samples,
    folder_classes,
    given_names,
    numbered,
    passed_over,
)
from microtick.sources.inputs.convert import (
    MOST_CLIPPED_SHARE,
    SCALE_IT,
    Converted,
    describe,
    fits_shape,
    input_error,
    to_dtype,
    to_dtype_together,
)
from microtick.sources.inputs.formats import (
    FORMATS,
    NUMPY_SUFFIXES,
    TEXT_SUFFIXES,
    from_raw,
    is_sample,
    load_arrays,
)
from microtick.sources.inputs.given import match_keys, remarks
from microtick.sources.inputs.labels import (
    Entry,
    find_labels,
    named_files,
    names_samples,
    read_labels,
)
from microtick.sources.inputs.logs import read_logs
from microtick.sources.inputs.preparation import Medium, Preparation, medium_of
from microtick.sources.inputs.reader import SampleReader, steps_taken
from microtick.sources.inputs.sound import seconds_of
from microtick.sources.inputs.windows import Windows
from microtick.system import progress
from microtick.system.files import read_bytes, to_text

_T = TypeVar("_T")


@dataclass(frozen=True)
class Dataset:
    names: Sequence[str]
    inputs: Sequence[Array]
    """One array for each of the model's inputs, whose first axis is the sample.

    Recordings that differ in length are an array of arrays.
    """
    labels: Sequence[int] | None
    notes: Sequence[str]
    class_count: int | None = None
    """Where the labels give it."""
    class_names: Sequence[str] | None = None
    targets: Array | None = None
    """The labels as plain numbers, a row for each sample, whether or not they are classes."""
    steps: tuple[str, ...] = ()
    """What was done to the samples."""
    medium: Medium = "numbers"
    sample_rate: int | None = None
    sha256: str | None = None
    """Of the samples as they are stored, whatever is done to them for a model."""
    seconds: Sequence[float] | None = None
    """Of each sample, where all are sound and are taken whole."""

    def sample(self, index: int) -> list[Array]:
        return [np.asarray(values[index]) for values in self.inputs]


@dataclass(frozen=True)
class Choice:
    """Which samples of a set are taken."""

    limit: int | None = None
    spread: bool = False
    """From all over the set, which may be sorted, and not from its start."""

    def of(self, samples: Sequence[_T]) -> list[_T]:
        count = min(self.limit or len(samples), len(samples))
        stride = len(samples) if self.spread else count
        return [samples[index * stride // count] for index in range(count)]

    def of_classes(self, samples: Sequence[_T], classes: Sequence[object]) -> list[_T]:
        """The first few of every class, where the first few of all would be of one class."""
        if self.spread:
            return self.of(samples)
        turns = defaultdict[object, Iterator[int]](itertools.count)
        turn = [next(turns[each]) for each in classes]
        first = sorted(range(len(samples)), key=turn.__getitem__)[: self.limit]
        return [samples[index] for index in sorted(first)]


def read_dataset(
    path: Path,
    tensors: Sequence[TensorInfo],
    how: Preparation | None = None,
    choice: Choice | None = None,
    *,
    real_labels: bool = False,
) -> Dataset:
    """Reads and checks every sample, so that a bad one does not end a long run halfway."""
    how, choice = how or Preparation(), choice or Choice()
    if how.columns:
        return _from_logs(path, tensors, how, choice, real_labels)
    if not path.is_dir() and path.suffix.lower() in NUMPY_SUFFIXES:
        return _from_arrays(path, tensors, how, choice)
    if len(tensors) != 1:
        raise input_error(f"the model has {len(tensors)} inputs, so give the data as an .npz")
    if not path.is_dir() and path.suffix.lower() not in TEXT_SUFFIXES:
        read_bytes(path)  # says so if it is missing
        raise input_error(f"{path} is no data set; give an .npz, or a folder of samples")
    if labels_file := _labels_file(path):
        return _from_labels(labels_file, tensors[0], how, choice, real_labels)
    return _from_folder(path, tensors[0], how, choice)


def dataset_files(path: Path) -> Iterator[Path]:
    """The files that make up a folder's data set, or a labels file's."""
    labels = None
    if path.is_dir() or path.suffix.lower() in TEXT_SUFFIXES:
        with suppress(UsageError):  # of several labels files
            labels = _labels_file(path)
    if labels and (named := named_files(labels)):
        yield from (labels, *named)
    elif path.is_dir():
        found, strays = find_samples(path)
        yield from itertools.chain(*found.values(), filter(is_sample, strays))


def _labels_file(path: Path) -> Path | None:
    """Beside class folders, a table that names no sample is about something else."""
    if not path.is_dir():
        return path
    found = find_labels(path)
    return found if found and (names_samples(found) or None in find_samples(path)[0]) else None


def _from_arrays(
    path: Path, tensors: Sequence[TensorInfo], how: Preparation, choice: Choice
) -> Dataset:
    arrays = load_arrays(path)
    labels = arrays.pop("y", None)
    keys = match_keys(arrays, tensors, path)
    reader = SampleReader(how, [], len(tensors), of_a_set=True)
    if not how.preprocess:
        tensors = [how.stretched(each, math.prod(arrays[keys[0]].shape[1:])) for each in tensors]
    for key, tensor in zip(keys, tensors, strict=True):
        values = arrays[key]
        fits = how.preprocess or fits_shape(values.shape[1:], tensor)
        if not values.size or not values.ndim or not fits:
            raise input_error(
                f"{path}[{key!r}] has shape {values.shape}; save one or more samples of "
                f"{describe(tensor)} along its first axis"
            )
    counts = [len(arrays[key]) for key in keys]
    counts += [] if labels is None else [len(np.atleast_1d(labels))]
    if len(set(counts)) > 1:
        raise input_error(f"the arrays of {path} differ in their number of samples: {counts}")
    taken = choice.of(range(counts[0]))
    names = [f"sample {index}" for index in taken]
    if how.preprocess:
        rows = zip(arrays[keys[0]][taken], names, strict=True)
        data = _stacked(names, [reader.from_array(row, tensors[0], name) for row, name in rows])
    else:
        converted = [
            to_dtype(arrays[key][taken].reshape(-1, *t.shape), t, f"{path}[{key!r}]", how.values)
            for key, t in zip(keys, tensors, strict=True)
        ]
        data = Dataset(names, [each.values for each in converted], None, remarks(converted))
    data = replace(data, sha256=_digest(arrays[key][taken].tobytes() for key in keys))
    if labels is not None:
        return _labelled(data, labels, taken, given_names(how.classes), path)
    if len(arrays) > len(tensors):
        return _noted(data, f"no accuracy: {path} has no 'y', for the labels")
    return data


def _labelled(
    data: Dataset, labels: Any, taken: Sequence[int], classes: Sequence[str] | None, origin: Path
) -> Dataset:
    """`labels` are those of the whole set, as a class may be missing from the samples taken."""
    rows = np.atleast_1d(labels).reshape(len(np.atleast_1d(labels)), -1)
    numbers, targets = None, None
    if rows.dtype.kind in "SU" and rows.shape[1] == 1:
        texts = [to_text(each) if isinstance(each, bytes) else each for each in rows[:, 0].tolist()]
        numbers, classes = numbered(texts, classes, origin)
    elif rows.dtype.kind in "biuf" and rows.size and np.isfinite(rows).all():
        numbers, targets = _class_numbers(rows), rows[taken].astype(np.float64)
        classes = classes if numbers else None
    else:
        return _noted(data, f"no accuracy: the labels of {origin} are no names or finite numbers")
    return replace(
        data,
        labels=numbers and [numbers[index] for index in taken],
        class_count=len(classes) if classes else data.class_count,
        class_names=classes,
        targets=targets,
    )


def _noted(data: Dataset, *notes: str) -> Dataset:
    return replace(data, notes=[*data.notes, *notes])


def _class_numbers(rows: Array) -> list[int] | None:
    if rows.shape[1] == 1 and ((rows >= 0) & (rows % 1 == 0)).all():
        return [int(label) for label in rows[:, 0]]
    if np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all():
        return [int(label) for label in rows.argmax(axis=1)]
    return None


def _from_folder(folder: Path, tensor: TensorInfo, how: Preparation, choice: Choice) -> Dataset:
    found, strays = find_samples(folder)
    notes = passed_over(folder, found, strays)
    every = [(file, name) for name, files in found.items() for file in files]
    if not every:
        raise input_error(f"{folder} has no samples; give files of {FORMATS}")
    taken = choice.of_classes(every, [name for _, name in every])
    entries = [Entry(file.relative_to(folder).as_posix(), name or "") for file, name in taken]
    data = _noted(_read(folder, entries, tensor, how)[0], *notes)
    if None in found:
        return data
    classes = given_names(how.classes) or folder_classes(folder, found)
    return _labelled(data, [each.label for each in entries], range(len(taken)), classes, folder)


def _from_labels(
    path: Path, tensor: TensorInfo, how: Preparation, choice: Choice, real_labels: bool
) -> Dataset:
    classes = given_names(how.classes)
    entries, notes = read_labels(path, classes, real_labels)
    rows = choice.of(range(len(entries)))
    data, sources = _read(path.parent, [entries[row] for row in rows], tensor, how)
    kept = choice.of(range(len(sources)))  # a file may have many windows
    data = replace(
        data,
        names=[data.names[index] for index in kept],
        inputs=[data.inputs[0][kept]],
        class_count=entries[0].classes,
    )
    labels, taken = [each.label for each in entries], [rows[sources[i]] for i in kept]
    return _labelled(_noted(data, *notes), labels, taken, classes, path)


def _from_logs(
    path: Path, tensors: Sequence[TensorInfo], how: Preparation, choice: Choice, real_labels: bool
) -> Dataset:
    if len(tensors) != 1:
        raise input_error(f"--columns is for one input, and the model has {len(tensors)}")
    tensor, reader = tensors[0], SampleReader(how, [], 1, of_a_set=True)
    windows, classes = Windows.of(tensor, how), given_names(how.classes)
    found, notes = find_logs(path, bool(how.label_column))
    recordings, remarked = read_logs(found, how, classes, real_labels)
    notes += [*remarked, *windows.left_out(recordings, path)]
    every = [(i, start) for i, each in enumerate(recordings) for start in windows.starts(each)]
    taken = choice.of_classes(every, [recordings[i].label for i, _ in every])
    root = path if path.is_dir() else path.parent
    names = [recordings[i].place(start, root) for i, start in taken]
    cuts = [windows.cut(recordings[i], start) for i, start in taken]
    if how.preprocess:
        pairs = zip(cuts, names, strict=True)
        data = _stacked(
            names, [reader.from_array(cut.astype(float), tensor, name) for cut, name in pairs]
        )
    else:
        numbers = [cut.reshape(how.stretched(tensor, cut.size).shape) for cut in cuts]
        made, converted = to_dtype_together(numbers, tensor, str(path), how.values)
        data = Dataset(names, [_one_array(converted)], None, remarks([made]))
    digest = _digest(map(_content, itertools.chain(*found.values())))
    data = replace(_noted(data, *notes), steps=(windows.step, *data.steps), sha256=digest)
    if None in found and not how.label_column:
        return data
    classes = classes or folder_classes(path, found) or None
    return _labelled(data, [e.label for e in recordings], [i for i, _ in taken], classes, path)


def _read(
    folder: Path, entries: Sequence[Entry], tensor: TensorInfo, how: Preparation
) -> tuple[Dataset, list[int]]:
    """The samples, and the index of the entry that each came from."""
    files = [folder / entry.file for entry in entries]
    reader = SampleReader(how, files, 1, of_a_set=True)
    names, samples, sources = list[str](), list[Converted](), list[int]()
    with progress.step("Reading the samples", len(files)) as advance:
        for index, (entry, file) in enumerate(zip(entries, files, strict=True)):
            if entry.window is None:
                found = {entry.file: reader.from_file(file, tensor)}
            else:
                windows = enumerate(_windows(file, entry, tensor, how))
                found = {f"{entry.file}, window {number}": each for number, each in windows}
            names += found
            samples += found.values()
            sources += [index] * len(found)
            advance(index + 1)
    samples, texts = reader.settled(samples, tensor, f"the text in {folder}")
    data = _noted(
        replace(_stacked(names, samples), sample_rate=reader.sample_rate), *remarks(texts)
    )
    if how.time_axis is not None and not how.fit_length and set(map(medium_of, files)) == {"sound"}:
        data = replace(data, seconds=list(map(seconds_of, files)))
    return replace(data, medium=medium_of(files[0]), sha256=_digest(map(_content, files))), sources


def _content(file: Path) -> bytes:
    """A checkout may change a text's line ends."""
    if file.suffix.lower() in TEXT_SUFFIXES:
        return " ".join(to_text(read_bytes(file)).split()).encode()
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _digest(parts: Iterator[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _one_array(samples: Sequence[Array]) -> Array:
    if len({each.shape for each in samples}) == 1:
        return np.stack(samples)
    return np.fromiter(samples, object, len(samples))


def _stacked(names: Sequence[str], samples: Sequence[Converted]) -> Dataset:
    """One remark of each kind stands for the whole set."""

    def counted(found: Sequence[str]) -> str:
        return f"in {len(found):,} of {len(names):,} samples, as in this one: {found[0]}"

    inputs = _one_array([each.values for each in samples])
    doubts = [each.doubt for each in samples if each.doubt]
    clipped = [each.warning for each in samples if each.warning and each.clipped]
    others = [each.warning for each in samples if each.warning and not each.clipped]
    if len(doubts) > MOST_CLIPPED_SHARE * len(samples):
        raise input_error(counted(doubts))
    size = sum(each.size for each in inputs)
    if sum(each.clipped for each in samples) > MOST_CLIPPED_SHARE * size:
        raise input_error(f"{counted(clipped).rpartition(';')[0]}; {SCALE_IT}")
    noted = [Converted(inputs, next((each.note for each in samples if each.note), None))]
    noted += [
        Converted(inputs, warning=counted(each)) for each in (clipped, doubts, others) if each
    ]
    return Dataset(names, [inputs], None, remarks(noted), steps=steps_taken(samples))


def _windows(path: Path, entry: Entry, tensor: TensorInfo, how: Preparation) -> list[Converted]:
    width, stride, data = entry.window, entry.stride, read_bytes(path)
    if how.preprocess or medium_of(path) != "numbers":
        raise input_error(f"{path} has a window in bytes, which is only for the model's raw input")
    if not width or not stride or len(data) < width:
        raise input_error(f"{path} has no window of {width} bytes with a stride of {stride}")
    # Here the labels file itself says how wide a value is.
    how = replace(how, bin_dtype="float32") if width == 4 * math.prod(tensor.shape) else how
    starts = range(0, len(data) - width + 1, stride)
    return [from_raw(data[start : start + width], tensor, str(path), how) for start in starts]
