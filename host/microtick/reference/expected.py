"""Choosing the reference for a model, and the tolerance that goes with it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from microtick import progress
from microtick.cache import cached_folder, content_key
from microtick.compiler import CompileOptions, RelaxModule, load_on_vm
from microtick.inputs.convert import Array
from microtick.model import CompiledModel
from microtick.reference.check import Mismatch, find_mismatch
from microtick.reference.runtimes import RUNTIMES, RefusedError, installed_version, run_on_runtime

FLOAT_TOLERANCE = 1e-5
"""Absolute for outputs within -1 to 1, and beyond that a share of the largest magnitude."""

_VM = "TVM's VM"


@dataclass(frozen=True)
class Expected:
    """The outputs for one sample."""

    reference: str
    reason: str | None
    """Why the reference is not the model's own runtime."""
    outputs: tuple[Array, ...]
    tolerances: tuple[float, ...]

    @classmethod
    def of(cls, reference: str, outputs: Sequence[Array], reason: str | None = None) -> Self:
        return cls(reference, reason, tuple(outputs), tuple(map(_tolerance, outputs)))

    def mismatch(self, got: Sequence[Array]) -> Mismatch | None:
        return find_mismatch(got, self.outputs, self.tolerances)


@dataclass(frozen=True)
class Reference:
    """The model's own runtime where it is installed and takes the model, else TVM's VM."""

    source: Path | RelaxModule
    options: CompileOptions
    model: CompiledModel

    def expect(self, samples: Sequence[Sequence[Array]]) -> list[Expected]:
        """Each sample is run from the model's initial state."""
        reason = None
        with progress.step("Computing the reference"):
            try:
                name, results = run_on_runtime(self.source, self.model, samples)
            except RefusedError as refusal:
                name, reason = _VM, str(refusal)
                results = list(map(self._vm, samples))
        return [self._expected(name, reason, each) for each in results]

    @cached_property
    def _vm(self) -> Callable[[Sequence[Array]], list[Array]]:
        return load_on_vm(self.source, self.options)

    def expect_cached(self, samples: Sequence[Sequence[Array]]) -> list[Expected]:
        def fill(folder: Path) -> None:
            found = self.expect(samples)
            np.savez(folder / "outputs.npz", *(array for each in found for array in each.outputs))
            (folder / "origin.json").write_text(json.dumps([found[0].reference, found[0].reason]))

        # The generated code stands for the compiler, on which the VM's answer depends.
        key = content_key(
            self.model.sha256,
            *self.model.files.values(),
            *(str(installed_version(runtime)) for runtime in RUNTIMES.values()),
            *(array.tobytes() for sample in samples for array in sample),
        )
        folder = cached_folder("references-1", key, fill)
        reference, reason = json.loads((folder / "origin.json").read_bytes())
        with np.load(folder / "outputs.npz") as stored:
            arrays = list(stored.values())
        count = len(self.model.outputs)
        return [
            self._expected(reference, reason, arrays[start : start + count])
            for start in range(0, len(arrays), count)
        ]

    def _expected(self, reference: str, reason: str | None, outputs: Sequence[Array]) -> Expected:
        shaped = tuple(
            np.asarray(values).reshape(tensor.shape)
            for values, tensor in zip(outputs, self.model.outputs, strict=True)
        )
        return Expected.of(reference, shaped, reason)

    def first_differing_layer(
        self, inputs: Sequence[Array], layer_outputs: Sequence[Array]
    ) -> int | None:
        """Its index, or None if no layer that the model's file also has does."""
        traced = [
            (index, layer.source_tensor)
            for index, layer in enumerate(self.model.layers)
            if layer.source_tensor is not None
        ]
        if not traced:
            return None
        tensors = [tensor for _, tensor in traced]
        try:
            _, [found] = run_on_runtime(self.source, self.model, [inputs], tensors)
        except RefusedError:
            found = load_on_vm(self.source, self.options, tensors)(inputs)
        for (index, _), values in zip(traced, found, strict=True):
            layer, got = self.model.layers[index], layer_outputs[index]
            expected = values[..., list(layer.kept_channels)] if layer.kept_channels else values
            comparable = (expected.size, expected.dtype) == (got.size, got.dtype)
            if comparable and find_mismatch([got], [expected], [_tolerance(expected)]):
                return index
        return None


def _tolerance(expected: Array) -> float:
    if expected.dtype.kind != "f":
        return 0
    return FLOAT_TOLERANCE * float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
