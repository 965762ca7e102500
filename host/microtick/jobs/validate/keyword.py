"""A wake word's misses, and its false accepts per hour."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from microtick.errors import UsageError
from microtick.jobs.settings import Settings
from microtick.jobs.validate.scoring import (
    Answered,
    class_count,
    has_classes,
    real_values,
    why_no_accuracy,
)
from microtick.model import TensorInfo
from microtick.results.validation import Keyword
from microtick.sources.inputs.dataset import Dataset


@dataclass(frozen=True)
class Detector:
    name: str
    label: int
    threshold: float
    output: TensorInfo

    @classmethod
    def of(cls, settings: Settings, data: Dataset, output: TensorInfo) -> Self:
        name, threshold, count = str(settings.keyword), settings.threshold, class_count(output)
        assert threshold is not None
        if not count or not has_classes(data, output):
            why = "the data has no classes" if count else "the output is a class, and no score"
            raise UsageError(f"--keyword cannot be judged: {why_no_accuracy(data, output) or why}")
        names = list(data.class_names or map(str, range(count)))
        if name not in names and not (name.isdecimal() and int(name) < count):
            raise UsageError(f"--keyword {name} is none of the classes, {', '.join(names)}")
        label = names.index(name) if name in names else int(name)
        if label == 0 and np.prod(output.shape) == 1:
            raise UsageError(
                f"the model's one value is the score of class 1, and {name} is class 0; name it "
                "second in --classes"
            )
        limits = np.iinfo(output.dtype) if "int" in output.dtype else np.finfo(np.float32)
        low, high = real_values(np.array([limits.min, limits.max]), output)
        if not low < threshold <= high:
            raise UsageError(
                f"--threshold {threshold:g} would decide nothing, as the scores run from "
                f"{low:.4g} to {high:.4g}; give it in those units"
            )
        return cls(names[label], label, threshold, output)

    def judge(
        self, finished: Sequence[Answered], data: Dataset, seconds: Sequence[float] | None
    ) -> Keyword:
        assert data.labels
        pairs = list(zip(finished, data.labels, strict=False))
        spoken = [self._accepts(each) for each, label in pairs if label == self.label]
        others = [index for index, (_, label) in enumerate(pairs) if label != self.label]
        false = sum(self._accepts(finished[index]) for index in others)
        hours = sum(seconds[index] for index in others) / 3600 if seconds else None
        return Keyword(
            name=self.name,
            threshold=self.threshold,
            spoken=len(spoken),
            misses=spoken.count(0) if spoken else None,
            false_accepts=false,
            hours=hours,
            false_accepts_per_hour=false / hours if hours else None,
        )

    def _accepts(self, recording: Answered) -> int:
        """Hops in a row that reach the threshold are one."""
        rows = np.stack([hop.outputs[0].ravel() for hop in recording.judged_hops])
        scores = real_values(rows[:, min(self.label, rows.shape[1] - 1)], self.output)
        return int((np.diff((scores >= self.threshold).astype(int), prepend=0) > 0).sum())
