"""What the host's runtimes computed for some samples, and how the cache stores that."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from microtick.model import Array

Samples = Sequence[Sequence[Array]]


@dataclass(frozen=True)
class Answers:
    reference: str
    outputs: Samples
    reason: str | None = None
    """Why the reference is not the model's own runtime."""
    traced: Sequence[str] = ()
    """Of a quantised ONNX model: the names of its activations, and then of its outputs."""
    ours: Samples = ()
    """Their values on the VM."""
    theirs: Samples = ()
    """What onnxruntime makes of each, from our values of those before it."""
    steps: Sequence[int] = ()
    """By how many each activation may differ."""
    timed_out: bool = False
    """The model's own runtime, which may yet answer on a computer that is less busy."""

    def save(self, folder: Path) -> None:
        fields = asdict(self)
        for name in ("outputs", "ours", "theirs"):
            if samples := fields.pop(name):
                np.savez(folder / f"{name}.npz", *map(np.stack, zip(*samples, strict=True)))
        (folder / "origin.json").write_text(json.dumps(fields))

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = {path.stem: _samples_in(path) for path in folder.glob("*.npz")}
        return cls(**json.loads((folder / "origin.json").read_bytes()) | arrays)


def _samples_in(path: Path) -> Samples:
    with np.load(path) as stored:
        stacks = list(stored.values())
    return [[stack[i, ...] for stack in stacks] for i in range(len(stacks[0]))]
