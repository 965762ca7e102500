"""What each hop of a stream should give: what the model gives on the latest whole window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from microtick.compiler import CompileOptions, RelaxModule, load_on_vm
from microtick.model import FRONTEND, VM, Array, CompiledModel, Stream, TensorInfo
from microtick.model.features import passed
from microtick.model.stream import latest_windows
from microtick.sources.reference.answers import Answers, Samples
from microtick.sources.reference.expected import Expected, Reference
from microtick.sources.reference.joined import JoinedReference
from microtick.sources.reference.runtimes import RefusedError, run_on_runtime
from microtick.sources.reference.seams import Seen

_MOST_BATCH_BYTES = 32 << 20

_Fed = tuple[Array, Expected]
"""The network's input after a hop, and how its newest frame was judged."""


def reference_of_windows(
    source: Path | RelaxModule, options: CompileOptions, model: CompiledModel, stream: Stream
) -> Reference:
    window = replace(model.inputs[0], shape=stream.window_shape)
    whole = replace(model, inputs=(window,), macs=stream.window_macs, stateful=False)
    kind = _Framed if stream.is_framed else JoinedReference if model.frontend else Reference
    return kind(source, replace(options, stream=None, stream_axis=None), whole)


def expect_recordings(
    reference: Reference,
    stream: Stream,
    recordings: Sequence[Sequence[Array]],
    *,
    cached: bool = False,
) -> list[list[Expected]]:
    """For each hop of each. Starting a runtime takes longer than a short recording does."""
    if isinstance(reference, _Framed):
        expected = reference.expect_after([*chain(*reference.features(recordings, cached))], cached)
    else:
        window, expected = reference.model.inputs[0], []
        windows = [
            w for hops in recordings for w in latest_windows(hops, _zeros(window), stream.axis)
        ]
        count = max(_MOST_BATCH_BYTES // window.nbytes, 1)
        for start in range(0, len(windows), count):
            expected += reference.expect([[w] for w in windows[start:][:count]], cached=cached)
    each = iter(expected)
    return [list(islice(each, len(hops))) for hops in recordings]


def reconsider_hops(
    reference: Reference,
    stream: Stream,
    hops: Sequence[Array],
    expected: Sequence[Expected],
    seen: Sequence[Seen],
    outputs: Samples,
) -> list[Expected]:
    """As `Reference.reconsider`, for the hops whose outputs differ."""
    if isinstance(reference, _Framed):
        return reference.expect_after(reference.features([hops], False, seen)[0], False)
    windows = latest_windows(hops, _zeros(reference.model.inputs[0]), stream.axis)
    return [
        reference.reconsider([windows[n]], each, seen[max(n - stream.filling_hops, 0) : n + 1])
        if each.differs(outputs[n])
        else each
        for n, each in enumerate(expected)
    ]


def _zeros(tensor: TensorInfo) -> Array:
    zero = tensor.quantization.zero_point if tensor.quantization else 0
    return np.full(tensor.shape, zero, tensor.dtype)


@dataclass(frozen=True)
class _Framed(JoinedReference):
    """Behind a front end that gives one frame for each hop. A sample is a recording."""

    def expect(self, samples: Samples, *, cached: bool = False) -> list[Expected]:
        return self.expect_after(self._at_the_end(samples, cached), cached)

    def network_inputs(self, samples: Samples) -> Samples:
        return [[window] for window, _ in self._at_the_end(samples, cached=False)]

    def _at_the_end(self, samples: Samples, cached: bool) -> list[_Fed]:
        assert self.model.stream
        recordings = [self.model.stream.hops(recording) for (recording,) in samples]
        return [each[-1] for each in self.features(recordings, cached)]

    def features(
        self, recordings: Sequence[Sequence[Array]], cached: bool, seen: Sequence[Seen] = ()
    ) -> list[list[_Fed]]:
        """For each hop of each recording. `seen` is what a device made of the only one."""
        front, stream, (given,) = self.front, self.model.stream, self._frontend.inputs
        assert stream
        latest = [
            [[each] for each in latest_windows(hops, _zeros(given), stream.axis)]
            for hops in recordings
        ]
        if front.model.stateful:
            carrying = _Carrying(front.source, front.options, front.model)
            return [self._fed(carrying.expect(each, cached=cached)) for each in latest]
        found = iter(front.expect(list(chain(*latest)), cached=cached))
        if seen:
            ours = {i: each for i, each in self.seams.layers.items() if each.in_frontend}
            seams = {i: replace(e, name=e.name.removeprefix(FRONTEND)) for i, e in ours.items()}
            again = replace(front, known_seams=seams).reconsider
            found = map(again, latest[0], found, ([run] for run in seen))
        return [self._fed(list(islice(found, len(each)))) for each in latest]

    def _fed(self, features: Sequence[Expected]) -> list[_Fed]:
        (made,), (taken,) = self._frontend.outputs, self._frontend.fed
        frames = [
            passed(each.strictest.outputs[0], made.quantization, taken.dtype, taken.quantization)
            for each in features
        ]
        windows = latest_windows(list(map(np.ravel, frames)), _zeros(taken).ravel(), 0)
        return list(zip((each.reshape(taken.shape) for each in windows), features, strict=True))

    def expect_after(self, fed: Sequence[_Fed], cached: bool) -> list[Expected]:
        found = self.network.expect([[window] for window, _ in fed], cached=cached)
        return [
            replace(self._together((), front, network), ask_vm=None)
            for (_, front), network in zip(fed, found, strict=True)
        ]


@dataclass(frozen=True)
class _Carrying(Reference):
    """The samples are one sequence, through which the model's state lives on."""

    def _ask(self, samples: Samples) -> Answers:
        try:
            never_reset = replace(self.model, stateful=False)
            return Answers(*run_on_runtime(self.source, never_reset, samples))
        except RefusedError as refusal:
            run = load_on_vm(self.source, self.options, carries_state=True)
            return Answers(VM, list(map(run, samples)), str(refusal))
