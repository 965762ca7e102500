"""Choosing the reference for a model, and the tolerance that goes with it."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from microtick import progress
from microtick.cache import cached_folder, content_key
from microtick.compiler import CompileOptions, RelaxModule, load_on_vm
from microtick.compiler.source import read_model
from microtick.inputs.convert import Array
from microtick.model import CompiledModel
from microtick.reference.check import Mismatch, find_mismatch
from microtick.reference.runtimes import (
    RUNTIMES,
    RefusedError,
    installed_version,
    load_samples,
    run_on_runtime,
    save_samples,
)
from microtick.reference.tolerance import QUANTIZED_ONNX_STEPS, output_steps, tolerance_of

_VM = "TVM's VM"

_Samples = Sequence[Sequence[Array]]
_Answers = dict[str, _Samples]
"""Each sample's outputs, by who computed them. The model's own runtime comes first."""


@dataclass(frozen=True)
class Expected:
    """The outputs for one sample."""

    reference: str
    reason: str | None
    """Why the reference is not the model's own runtime, or not that alone."""
    outputs: tuple[Array, ...]
    tolerances: tuple[float, ...]
    stricter: "Expected | None" = None
    """A second check, where the first has to be loose."""
    doubtful: bool = False
    """The model's own runtime gave another answer, for the `reason` to describe."""

    @classmethod
    def of(cls, reference: str, outputs: Sequence[Array], reason: str | None = None) -> Self:
        return cls(reference, reason, tuple(outputs), tuple(map(tolerance_of, outputs)))

    def mismatch(self, got: Sequence[Array]) -> Mismatch | None:
        found = find_mismatch(got, self.outputs, self.tolerances, self.reference)
        return found or (self.stricter.mismatch(got) if self.stricter else None)


@dataclass(frozen=True)
class Reference:
    """The model's own runtime where it is installed and takes the model, else TVM's VM."""

    source: Path | RelaxModule
    options: CompileOptions
    model: CompiledModel

    def expect(self, samples: _Samples) -> list[Expected]:
        """Each sample is run from the model's initial state."""
        return self._interpret(*self._ask(samples))

    def expect_cached(self, samples: _Samples) -> list[Expected]:
        def fill(folder: Path) -> None:
            answers, reason = self._ask(samples)
            for index, outputs in enumerate(answers.values()):
                save_samples(folder / f"{index}.npz", outputs)
            (folder / "origin.json").write_text(json.dumps([list(answers), reason]))

        # The generated code stands for the compiler, on which the VM's answer depends.
        key = content_key(
            self.model.sha256,
            *self.model.files.values(),
            *(str(installed_version(runtime)) for runtime in RUNTIMES.values()),
            *(array.tobytes() for sample in samples for array in sample),
        )
        folder = cached_folder("references-2", key, fill)
        names, reason = json.loads((folder / "origin.json").read_bytes())
        answers: _Answers = {
            name: load_samples(folder / f"{i}.npz") for i, name in enumerate(names)
        }
        return self._interpret(answers, reason)

    def first_differing_layer(
        self, inputs: Sequence[Array], layer_outputs: Sequence[Array]
    ) -> int | None:
        """Its index, or None if no layer that the model's file also has does."""
        traced = {
            index: layer.source_tensor
            for index, layer in enumerate(self.model.layers)
            if layer.source_tensor is not None
        }
        found = self._trace(inputs, list(traced.values())) if traced else []
        for index, values in zip(traced, found, strict=True):
            kept, got = self.model.layers[index].kept_channels, layer_outputs[index]
            expected = values[..., list(kept)] if kept else values
            comparable = (expected.size, expected.dtype) == (got.size, got.dtype)
            if comparable and Expected.of("", [expected]).mismatch([got]):
                return index
        return None

    @cached_property
    def _vm(self) -> Callable[[Sequence[Array]], list[Array]]:
        return load_on_vm(self.source, self.options)

    @cached_property
    def _is_onnx(self) -> bool:
        return isinstance(self.source, Path) and read_model(self.source).format == "onnx"

    @property
    def _is_quantized_onnx(self) -> bool:
        return self._is_onnx and any(layer.output.quantization for layer in self.model.layers)

    def _ask(self, samples: _Samples) -> tuple[_Answers, str | None]:
        answers: _Answers = {}
        reason = None
        with progress.step("Computing the reference"):
            try:
                name, outputs = run_on_runtime(self.source, self.model, samples)
                answers[name] = outputs
            except RefusedError as refusal:
                reason = str(refusal)
            if not answers or self._is_quantized_onnx:
                answers[_VM] = list(map(self._vm, samples))
        return answers, reason

    def _interpret(self, answers: _Answers, reason: str | None) -> list[Expected]:
        first, *second = (
            [Expected.of(name, self._shaped(outputs), reason) for outputs in samples]
            for name, samples in answers.items()
        )
        return list(map(self._within_steps, first, second[0])) if second else first

    def _shaped(self, outputs: Sequence[Array]) -> list[Array]:
        pairs = zip(outputs, self.model.outputs, strict=True)
        return [np.asarray(values).reshape(tensor.shape) for values, tensor in pairs]

    def _within_steps(self, own: Expected, vm: Expected) -> Expected:
        """No bound on the distance from onnxruntime always holds, so the VM's answer decides."""
        pairs = zip(own.tolerances, output_steps(self.model), strict=True)
        loose = replace(own, tolerances=tuple(max(t, QUANTIZED_ONNX_STEPS * s) for t, s in pairs))
        if apart := loose.mismatch(vm.outputs):
            reason = f"integer arithmetic is over {QUANTIZED_ONNX_STEPS} steps from {own.reference}"
            return replace(vm, reason=f"{reason}: {apart}", doubtful=True)
        return replace(loose, stricter=vm, reason=f"also checked strictly against {_VM}")

    def _trace(self, inputs: Sequence[Array], tensors: Sequence[int | str]) -> Sequence[Array]:
        if not self._is_quantized_onnx:
            with suppress(RefusedError):
                _, [found] = run_on_runtime(self.source, self.model, [inputs], tensors)
                # The compiler keeps channels last, and ONNX has them first.
                return [np.moveaxis(x, 1, -1) if self._is_onnx and x.ndim > 2 else x for x in found]
        return load_on_vm(self.source, self.options, tensors)(inputs)
