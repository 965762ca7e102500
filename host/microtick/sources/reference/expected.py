"""Choosing the reference for a model, and the tolerance that goes with it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from microtick.compiler import CompileOptions, RelaxModule, load_on_vm
from microtick.compiler.source import read_model
from microtick.compiler.tvm_import import import_tvm
from microtick.model import VM, Array, CompiledModel, Layer
from microtick.sources import litert_worker, reference_worker
from microtick.sources.inputs import seeded_inputs
from microtick.sources.reference.answers import Answers, Samples
from microtick.sources.reference.check import Mismatch, find_mismatch, largest_difference
from microtick.sources.reference.layerwise import FLOAT64, LayerCheck, check_layers
from microtick.sources.reference.runtimes import (
    LITERT,
    RUNTIMES,
    RefusedError,
    installed_version,
    run_on_runtime,
    runtime_of,
)
from microtick.sources.reference.seams import Seams, Seen, seams_of
from microtick.sources.reference.tolerance import tolerance_of, usual_sizes
from microtick.system import progress
from microtick.system.cache import cached_folder, content_key, expire
from microtick.system.worker import NoAnswerError

if TYPE_CHECKING:
    from microtick.compiler.trace import Trace

_SEEDS = 8
# A sample's spectra, in float64, are some twenty times its size.
_SPECTRA_AT_ONCE = 200
_THROUGH_THE_VM = f"the layers were compared on {VM}, and the device was held strictly to that"
_WITH_SPECTRA = f"the spectrum was held to {FLOAT64}; {_THROUGH_THE_VM}"


@dataclass(frozen=True)
class Expected:
    """The outputs for one sample."""

    reference: str
    reason: str | None
    """Why the reference is not the model's own runtime, or not that alone."""
    outputs: tuple[Array, ...]
    tolerances: tuple[float, ...]
    stricter: "Expected | None" = None
    """What the device is held to, where the reference is judged layer by layer."""
    layers: LayerCheck | None = None
    ask_vm: Callable[[], Sequence[Array]] | None = field(default=None, compare=False)
    """A second opinion, for where the device and the model's own runtime differ."""

    @classmethod
    def of(cls, reference: str, outputs: Sequence[Array], reason: str | None = None) -> Self:
        return cls(reference, reason, tuple(outputs), tuple(map(tolerance_of, outputs)))

    @property
    def strictest(self) -> "Expected":
        return self.stricter or self

    @property
    def import_fault(self) -> Mismatch | None:
        return self.layers.fault if self.layers else None

    def differs(self, got: Sequence[Array]) -> bool:
        """It is quicker than `mismatch`, as it asks for no second opinion."""
        return bool(replace(self, ask_vm=None).mismatch(got))

    def mismatch(self, got: Sequence[Array]) -> Mismatch | None:
        held = self.strictest
        found = self.import_fault or find_mismatch(
            got, held.outputs, held.tolerances, held.reference
        )
        if found and self.ask_vm and not find_mismatch(got, self.ask_vm(), self.tolerances, VM):
            return replace(found, vm_agrees=True)
        return found


@dataclass(frozen=True)
class Reference:
    """The model's own runtime where it is installed and takes the model, else TVM's VM."""

    source: Path | RelaxModule
    options: CompileOptions
    model: CompiledModel
    is_frontend: bool = False
    known_seams: Mapping[int, Layer] | None = None
    """Where the device runs other layers than the model's."""

    def expect(self, samples: Samples, *, cached: bool = False) -> list[Expected]:
        """Each sample is run from the model's initial state."""
        ask = self._ask_cached if cached else self._ask
        size = _SPECTRA_AT_ONCE if self.model.has_spectrum else len(samples) + 1
        batches = (samples[start : start + size] for start in range(0, len(samples), size))
        return [each for batch in batches for each in self._interpret(ask(batch), batch)]

    @cached_property
    def seams(self) -> Seams:
        return Seams(self.source, self.options, self.known_seams or seams_of(self.model))

    def reconsider(
        self, inputs: Sequence[Array], expected: Expected, runs: Sequence[Seen]
    ) -> Expected:
        """From the device's own values at the seams, if those and the VM's outputs are right."""
        found = self.seams.follow(inputs, runs)
        if not found or expected.mismatch(self._vm(inputs)):
            return expected
        vm = Expected(VM, None, tuple(found.outputs), expected.strictest.tolerances)
        reason = expected.reason or _THROUGH_THE_VM
        return replace(expected, reason=reason, outputs=vm.outputs, stricter=vm, ask_vm=None)

    @cached_property
    def seeded_outputs(self) -> list[list[Array]]:
        """They show how large the outputs usually are, and whether they follow the input."""
        return list(map(self._shaped, self._ask_cached(seeded_samples(self.model)).outputs))

    def layer_values(self, samples: Samples, seen: Seen | None = None) -> dict[int, Array]:
        """By the index of each layer that the model's file has too, a row for each sample.

        With `seen`, those of the one sample follow from a device's values at the seams.
        """
        layers = self.model.layers
        shown = {
            i: each
            for i, each in enumerate(layers)
            if each.source_tensor is not None or each.is_spectrum
        }
        followed = self.seams.follow(samples[0], [seen]) if seen and self.seams.layers else None
        fed = followed.values if followed else {}
        traced = zip(*self._trace(samples, list(shown.values()), fed), strict=True) if shown else ()
        found = {}
        for index, values in zip(shown, map(np.stack, traced), strict=True):
            kept, output = layers[index].kept_channels, layers[index].output
            values = values[..., list(kept)] if kept else values
            if (values[0].nbytes, values.dtype.name) == (output.nbytes, output.dtype):
                found[index] = values
        return found

    def first_differing_layer(
        self, inputs: Sequence[Array], layer_outputs: Sequence[Array]
    ) -> int | None:
        """Its index, or None if no layer that the model's file also has does."""
        for index, values in self.layer_values([inputs], dict(enumerate(layer_outputs))).items():
            if Expected.of("", [values[0]]).mismatch([layer_outputs[index]]):
                return index
        return None

    @cached_property
    def _vm(self) -> Callable[[Sequence[Array]], list[Array]]:
        return load_on_vm(self.source, self.options)

    @cached_property
    def _format(self) -> str:
        return read_model(self.source).format if isinstance(self.source, Path) else "relax"

    @property
    def _has_float_outputs(self) -> bool:
        return any(tensor.dtype.startswith("float") for tensor in self.model.outputs)

    @property
    def _goes_through_the_vm(self) -> bool:
        """Where the runtime's own roundings would be amplified, it is fed the VM's values."""
        rounds_otherwise = self._format != "tflite" or runtime_of("tflite") == LITERT
        if rounds_otherwise and any(layer.output.quantization for layer in self.model.layers):
            return True
        return self.model.has_spectrum or (self.is_frontend and self._has_float_outputs)

    @cached_property
    def _traced_vm(self) -> "Trace":
        import_tvm()
        from microtick.compiler.trace import load_trace

        return load_trace(self.source, self.options)

    def _ask_cached(self, samples: Samples) -> Answers:
        # The generated code stands for the compiler, on which the VM's answer depends.
        key = content_key(
            self.model.sha256,
            repr((self.model.fixed_inputs, self.is_frontend, type(self).__name__)),
            *self.model.files.values(),
            *(Path(str(each.__file__)).read_bytes() for each in (reference_worker, litert_worker)),
            *(
                f"{each} {installed_version(each)}"
                for each in (*map(runtime_of, RUNTIMES), "apache-tvm")
            ),
            str(len(samples)),
            *(array.tobytes() for sample in samples for array in sample),
        )
        folder = cached_folder("references", key, lambda empty: self._ask(samples).save(empty))
        answers = Answers.load(folder)
        if answers.timed_out:
            expire(folder)
        return answers

    def _ask(self, samples: Samples) -> Answers:
        with progress.step("Computing the reference"):
            try:
                if self._goes_through_the_vm:
                    return self._ask_layer_by_layer(samples)
                return Answers(*run_on_runtime(self.source, self.model, samples))
            except RefusedError as refusal:
                timed_out = isinstance(refusal.__cause__, NoAnswerError)
                return replace(self._ask_the_vm(samples, str(refusal)), timed_out=timed_out)

    def _ask_the_vm(self, samples: Samples, reason: str) -> Answers:
        """Its spectra are still held to float64 transforms."""
        outputs = list(map(self._vm, samples))
        if not self.model.has_spectrum:
            return Answers(VM, outputs, reason)
        spectra = self.seams.spectra
        names = [*(each.name for each in spectra), *(each.name for each in self.model.outputs)]
        ours, exact = [], []
        for inputs, last in zip(samples, outputs, strict=True):
            pairs = [each.transform(inputs) for each in spectra.values()]
            ours.append([*(pair[0] for pair in pairs), *last])
            exact.append([*(pair[1] for pair in pairs), *last])
        return Answers(VM, outputs, reason, names, ours, exact, [0] * len(names))

    def _ask_layer_by_layer(self, samples: Samples) -> Answers:
        if self.model.has_spectrum and self._format != "onnx":
            raise RefusedError(
                f"its runtime cannot go on from a spectrum that {FLOAT64} has checked"
            )
        trace, count = self._traced_vm, len(self.model.outputs)
        ours = list(map(trace.run, samples))
        cuts = trace.names[:-count] or None
        fed = [[*inputs, *values[:-count]] for inputs, values in zip(samples, ours, strict=True)]
        name, found = run_on_runtime(self.source, self.model, fed, cuts=cuts)
        whole, theirs = [each[:count] for each in found], [each[count:] or each for each in found]
        return Answers(name, whole, None, trace.names, ours, theirs, trace.steps)

    def _interpret(self, answers: Answers, inputs: Samples) -> list[Expected]:
        samples = list(map(self._shaped, answers.outputs))
        others = self.seeded_outputs if self._has_float_outputs else []
        sizes = usual_sizes(self.model, samples + others)

        def held_to(reference: str, outputs: Sequence[Array]) -> Expected:
            least = self.model.rounding
            tolerances = tuple(t and max(t, least) for t in map(tolerance_of, outputs, sizes))
            return Expected(reference, answers.reason, tuple(outputs), tolerances)

        if not answers.traced:
            return [
                replace(held_to(answers.reference, outputs), ask_vm=partial(self._on_vm, each))
                for outputs, each in zip(samples, inputs, strict=True)
            ]
        expected, how = [], _WITH_SPECTRA if self.model.has_spectrum else _THROUGH_THE_VM
        for whole, ours, theirs in zip(samples, answers.ours, answers.theirs, strict=True):
            vm = held_to(VM, self._shaped(ours[-len(whole) :]))
            layers = check_layers(
                answers.reference, answers.traced, ours, theirs, answers.steps, vm.tolerances
            )
            if layers.steps is None:  # with no roundings between, the pieces give the outputs
                last = [x[0] if x.dtype == np.float64 else x for x in theirs[-len(whole) :]]
                own = held_to(answers.reference, self._shaped(last))
                expected.append(replace(own, reason=own.reason or how, stricter=vm, layers=layers))
            else:
                expected.append(_through_the_vm(answers.reference, how, whole, vm, layers))
        return expected

    def _on_vm(self, inputs: Sequence[Array]) -> list[Array]:
        """The VM is compiled only once it is asked."""
        return self._vm(inputs)

    def _shaped(self, outputs: Sequence[Array]) -> list[Array]:
        pairs = zip(outputs, self.model.outputs, strict=True)
        return [np.asarray(values).reshape(tensor.shape) for values, tensor in pairs]

    def _trace(
        self, samples: Samples, shown: Sequence[Layer], fed: Mapping[Layer, Array]
    ) -> Samples:
        if not (self._goes_through_the_vm or self.model.frontend):
            tensors = [layer.source_tensor for layer in shown if layer.source_tensor is not None]
            with suppress(RefusedError):
                _, found = run_on_runtime(self.source, self.model, samples, tensors)
                # The compiler keeps channels last, and ONNX has them first.
                is_onnx = self._format == "onnx"
                return [
                    [np.moveaxis(x, 1, -1) if is_onnx and x.ndim > 2 else x for x in each]
                    for each in found
                ]
        run, count = load_on_vm(self.source, self.options, shown, [*fed]), len(self.model.outputs)
        return [run([*inputs, *fed.values()])[count:] for inputs in samples]


def seeded_samples(model: CompiledModel) -> Samples:
    return [seeded_inputs(model.inputs, seed) for seed in range(_SEEDS)]


def _through_the_vm(
    reference: str, how: str, outputs: Sequence[Array], vm: Expected, layers: LayerCheck
) -> Expected:
    """The outputs may be as far from onnxruntime's as the layers' roundings took the VM's."""
    tolerances = tuple(
        tolerance + (0 if layers.fault else largest_difference([ours], [theirs]) or 0)
        for ours, theirs, tolerance in zip(vm.outputs, outputs, vm.tolerances, strict=True)
    )
    return Expected(reference, how, tuple(outputs), tolerances, vm, layers)
