"""One sample, from a file of any kind or an array, as a tensor's values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from microtick.model import Array, TensorInfo
from microtick.sources.inputs import formats, sound
from microtick.sources.inputs.convert import (
    Converted,
    input_error,
    prepared_to_dtype,
    to_dtype,
    to_dtype_together,
    to_shape,
)
from microtick.sources.inputs.features import Features
from microtick.sources.inputs.preparation import Preparation, medium_of
from microtick.sources.inputs.table import read_table


class SampleReader:
    """Making one refuses the options that do not suit the files, and runs the user's script."""

    def __init__(
        self, how: Preparation, files: Sequence[Path], input_count: int, *, of_a_set: bool = False
    ) -> None:
        media = set(map(medium_of, files))
        how.check_applies(media | {"numbers"} if len(files) < input_count else media)
        if how.preprocess and input_count != 1:
            raise input_error(
                f"--preprocess is for one input, and the model has {input_count}; "
                "save the features of all in an .npz"
            )
        sounds = [file for file in files if of_a_set and medium_of(file) == "sound"]
        self.sample_rate = how.sample_rate or sound.common_rate(sounds)
        self._how, self._of_a_set = how, of_a_set
        self._features = Features.of(how.preprocess) if how.preprocess else None

    def from_file(self, path: Path, tensor: TensorInfo) -> Converted:
        if self._features:
            prepared = self._computed(*self._opened(path, tensor), tensor, str(path))
        elif medium_of(path) == "pictures":
            from microtick.sources.inputs.pictures import read_picture

            prepared = read_picture(path, tensor, self._how)
        elif medium_of(path) == "sound":
            tensor = sound.with_pcm_scale(tensor)
            prepared = sound.read_sound(path, tensor, self._how)
        elif formats.is_text(path):
            table = read_table(path, tensor, self._how)
            if self._of_a_set and tensor.quantization:
                return table  # for `settled`
            made = to_dtype(table.values, tensor, str(path), self._how.values, typed=False)
            return replace(
                made, warning="; ".join(filter(None, [table.warning, made.warning])) or None
            )
        else:
            return formats.read_binary(path, tensor, self._how)
        return prepared_to_dtype(prepared, tensor, str(path), of_a_set=self._of_a_set)

    def settled(
        self, samples: Sequence[Converted], tensor: TensorInfo, origin: str
    ) -> tuple[list[Converted], list[Converted]]:
        """A set's texts are all real values or all stored ones, which only all of them show.

        Gives the samples in the tensor's type, and the conversion of the texts, if there were any.
        """
        texts = [each.values for each in samples if each.values.dtype != tensor.dtype]
        if not texts:
            return list(samples), []
        made, converted = to_dtype_together(texts, tensor, origin, self._how.values)
        rows = iter(converted)
        return [
            each if each.values.dtype == tensor.dtype else replace(each, values=next(rows))
            for each in samples
        ], [made]

    def from_array(self, values: Array, tensor: TensorInfo, origin: str) -> Converted:
        if not self._features:
            return formats.from_array(values, tensor, origin, self._how)
        prepared = self._computed([values], (), tensor, origin)
        return prepared_to_dtype(prepared, tensor, origin, of_a_set=self._of_a_set)

    def _computed(
        self, arguments: Sequence[object], steps: Sequence[str], tensor: TensorInfo, origin: str
    ) -> Converted:
        assert self._features
        made = self._features.compute(arguments, steps, tensor, origin)
        tensor = self._how.stretched(tensor, made.values.size)
        return replace(
            made, values=to_shape(made.values, tensor, f"{self._features.name} of {origin}")
        )

    def _opened(self, path: Path, tensor: TensorInfo) -> tuple[list[object], Sequence[str]]:
        """The arguments of the user's function, and the steps that they took."""
        if medium_of(path) == "pictures":
            from microtick.sources.inputs.pictures import picture_for_function

            picture, steps = picture_for_function(path, self._how)
            return [picture], steps
        if medium_of(path) == "sound":
            heard = sound.open_sound(path, self._how)
            return [heard.frames[:, 0], heard.rate], heard.steps
        # Without a tensor to fill, only the user knows the layout of text or raw bytes.
        is_array = path.suffix.lower() in formats.NUMPY_SUFFIXES
        return [formats.only_array(path, tensor) if is_array else path], []


def steps_taken(samples: Sequence[Converted]) -> tuple[str, ...]:
    """In their order, each with its count unless it was taken for every sample."""
    counts = Counter(step for sample in samples for step in sample.steps)
    left = {
        step: len(sample.steps) - place
        for sample in sorted(samples, key=lambda sample: len(sample.steps))
        for place, step in enumerate(sample.steps)
    }
    return tuple(
        step if counts[step] == len(samples) else f"{step} ({counts[step]:,} of {len(samples):,})"
        for step in sorted(counts, key=lambda step: -left[step])
    )
