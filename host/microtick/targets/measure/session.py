"""A session with RPC firmware: set inputs, run, time, and read outputs."""

import functools
import itertools
import json
import statistics
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TypeVar

from microtick.errors import DeviceError, MicrotickError, UsageError
from microtick.model import CompiledModel, TensorInfo
from microtick.system import progress
from microtick.targets.devices import Device
from microtick.targets.firmware import Image
from microtick.targets.link.deadline import Deadline, Now
from microtick.targets.link.rpc import (
    MAX_DATA_BYTES,
    MAX_TIMES,
    Command,
    Request,
    Status,
    Times,
    parse_times,
)
from microtick.targets.measure import clock_check, diagnosis, wraps
from microtick.targets.measure.caller import Caller
from microtick.targets.measure.device_state import parse_device_state
from microtick.targets.measure.measurement import DeviceState, LayerDescription, Measurement

_T = TypeVar("_T")
Hops = Sequence[Sequence[bytes]]
"""The inputs of each of a stream's runs."""
Answer = tuple[int, tuple[bytes, ...]]
"""A run's time and outputs."""

# As in the standalone firmware.
_MAX_LAYER_PASSES = 5
_TICKING_S = 3
_MAX_DESCRIPTION_BYTES = 16 << 20
_OF_THE_WINDOW = (Status.COUNTER_STOPPED, Status.MODEL_FAILED, Status.ARENA_OVERRUN)


class _Passes:
    """Counts the inferences of one operation, and notes what they gave."""

    def __init__(self, total: int, advance: progress.Advance = lambda done: None) -> None:
        self.done = 0
        self.total = total
        self.advance = advance
        self.hop = 0
        self.outputs_crcs: defaultdict[int, set[int | None]] = defaultdict(set)
        """For each hop. None stands for runs that differed among themselves."""

    @property
    def agree(self) -> bool:
        return all(len(crcs) == 1 and None not in crcs for crcs in self.outputs_crcs.values())


class RpcSession:
    """It starts with inputs of zeros and the model in its initial state, and ends with the device.

    A real board's clock is held against the host's once, for the first `time` or `state`.
    `timeout_s` limits each call, in place of the deadlines that follow from the model's work.
    """

    def __init__(
        self,
        device: Device,
        image: Image,
        model: CompiledModel,
        timeout_s: float | None = None,
        *,
        now: Now = time.monotonic,
    ) -> None:
        self.image = image
        self.model = model
        self.inputs = [bytes(tensor.nbytes) for tensor in model.inputs]
        self._caller = Caller(device, image, now)
        self.timeout_s = timeout_s
        self._on_slow_timer = False
        self._measure_hz_once = functools.cache(self.measure_hz)
        self._first_state = functools.cache(self._state)
        with self._operation():
            build_id, self._keeps_inputs = struct.unpack_from("<8sI", self._call(Command.OPEN))
            if build_id.hex() != image.build_id:
                raise diagnosis.wrong_image(build_id.hex(), image.build_id, device.stream.name)
            self._unsent: set[int] = set()
            self._on_a_live_clock(lambda: self._call(Command.CHOOSE_CLOCK, self._on_slow_timer))

    def set_input(self, index: int, data: bytes) -> None:
        """It serves every later run, and travels before the first."""
        if len(data) != (size := self.model.inputs[index].nbytes):
            raise UsageError(f"input {index} has {size} bytes, not {len(data)}", kind="input")
        if data != self.inputs[index]:
            self.inputs[index] = data
            self._unsent.add(index)

    def reset(self) -> None:
        """Puts the model in its initial state."""
        with self._operation():
            self._call(Command.RESET_MODEL)

    def run(self) -> None:
        """Exactly one inference, from the present state, whatever the clock does."""
        with self._operation():
            try:
                self._run(_Passes(1), 1, 1, reset=False)
            except MicrotickError as error:
                if error.kind not in ("counter_stopped", "wrong_clock"):
                    raise

    def time_groups(self, repeat: int, number: int) -> list[int]:
        """`repeat` times, each the sum of `number` inferences. The state carries on."""
        with self._operation(), progress.step("Timing", total := repeat * number) as advance:
            return self._on_a_live_clock(
                lambda: self._run(_Passes(total, advance), repeat, number, reset=False)
            )

    def time(
        self, runs: int, warmup: int = 0, layers: bool = False, hops: Hops = ()
    ) -> Measurement:
        """As the standalone firmware measures: every inference starts from the initial state.

        Of a stream's `hops` only the first does, and all are timed.
        """
        with self._operation():
            found = self._on_a_live_clock(lambda: self._measure(runs, warmup, layers, hops))
        return clock_check.checked(found, self._measure_hz_once)

    def infer(self) -> Answer:
        """The time and outputs of one inference from the initial state.

        It leaves out the device's account of itself, which takes most of the line's time in `time`.
        """
        with self._operation():
            [count] = self._on_a_live_clock(lambda: self._run(_Passes(1), 1, 1, reset=True))
            return count, tuple(map(self._read, self.model.outputs))

    def stream(self, hops: Hops) -> list[Answer]:
        """One run on each, from the initial state."""
        with self._operation(), progress.step("Streaming", len(hops)) as advance:
            return self._on_a_live_clock(
                lambda: self._run_hops(_Passes(len(hops), advance), hops, len(hops))
            )

    def output(self, index: int) -> bytes:
        """Of the last inference."""
        with self._operation():
            return self._read(self.model.outputs[index])

    def watch(self, hops: Hops, layers: Sequence[int]) -> list[list[bytes]]:
        """For one run on each from the initial state: those layers' outputs, then the model's."""
        count = len(self.model.layers)

        def trace(number: int) -> list[bytes]:
            self._take_hop(_Passes(1), hops, number)
            self._send_inputs()
            found: list[bytes] = []
            for start, stop in itertools.pairwise([0, *(index + 1 for index in layers), count]):
                for first in range(start, stop, MAX_TIMES):
                    self._call(Command.RUN_LAYERS, 0, 1, first, min(MAX_TIMES, stop - first))
                if len(found) < len(layers):
                    found.append(self._read(self.model.layers[stop - 1].output))
            return found + list(map(self._read, self.model.outputs))

        with self._operation():
            return self._on_a_live_clock(lambda: list(map(trace, range(len(hops)))))

    def state(self) -> DeviceState:
        """The clock in use, the stack's high-water mark so far, and the caches."""
        with self._operation():
            found = self._state()
        return clock_check.checked(found, self._measure_hz_once)

    def measure_hz(self, claimed_hz: int) -> int | None:
        """The device's clock against the host's. It takes some seconds."""
        with self._operation():
            self._call(Command.SEND_TICKS, min(_TICKING_S * claimed_hz, 2**32 - 1))
            return clock_check.measure_hz(self._caller.watch, claimed_hz)

    def _operation(self) -> AbstractContextManager[None]:
        watch = self._caller.watch
        self._caller.limit = Deadline(self.timeout_s, watch.channel.now) if self.timeout_s else None
        return watch.adding_log()

    def _call(
        self, command: Command, *words: int, data: bytes = b"", passes: _Passes | None = None
    ) -> bytes:
        reply = self._caller.call(Request(command, words, data), (passes or _Passes(0)).advance)
        if reply.status in _OF_THE_WINDOW:
            raise diagnosis.explain_status(Status(reply.status).name.lower(), self._clock_source)
        if reply.status != Status.OK:
            raise _mismatch(f"refused the request {command.name}")
        return reply.data

    @property
    def _clock_source(self) -> str:
        clock = self.image.board.clock
        return clock.slow_source if self._on_slow_timer else clock.source

    def _on_a_live_clock(self, work: Callable[[], _T]) -> _T:
        """Starts the work anew on the slow timer if the counter stops, so that no times mix."""
        clock = self.image.board.clock
        try:
            if not self._on_slow_timer:
                try:
                    return work()
                except DeviceError as error:
                    if error.kind != "counter_stopped":
                        raise
                self._on_slow_timer = True
                self._call(Command.CHOOSE_CLOCK, True)
            return work()
        except DeviceError as error:
            if error.kind != "counter_stopped":
                raise
            raise DeviceError(
                f"both the {clock.source} and the {self._clock_source} stood still, so there is "
                "no timing; detach any debugger, and check [clock] in the board file",
                kind=error.kind,
            ) from None

    def _send_inputs(self) -> None:
        indexes = sorted(self._unsent) if self._keeps_inputs else range(len(self.inputs))
        taken, feed = self.model.as_taken(self.inputs), self.model.feed
        for index in sorted(indexes, key=lambda n: bool(feed and n == feed.input)):  # rows last
            data = taken[index]
            with progress.step(f"Sending input {index}", len(data)) as advance:
                for at in range(0, len(data), MAX_DATA_BYTES):
                    self._call(Command.WRITE_INPUT, index, at, data=data[at : at + MAX_DATA_BYTES])
                    advance(at)
            self._unsent.discard(index)

    def _read(self, tensor: TensorInfo) -> bytes:
        end = tensor.offset + tensor.nbytes
        return b"".join(
            self._call(Command.READ_ARENA, at, min(MAX_DATA_BYTES, end - at))
            for at in range(tensor.offset, end, MAX_DATA_BYTES)
        )

    def _run(self, passes: _Passes, repeat: int, number: int, *, reset: bool) -> list[int]:
        if not self._keeps_inputs:
            return [
                sum(self._run_once(passes, reset) for _ in range(number)) for _ in range(repeat)
            ]
        self._send_inputs()
        times: list[int] = []
        while count := min(MAX_TIMES, repeat - len(times)):
            times += self._run_batch(passes, count, number, reset)
        return times

    def _run_once(self, passes: _Passes, reset: bool) -> int:
        if reset:
            self._call(Command.RESET_MODEL)
        self._send_inputs()
        return self._run_batch(passes, 1, 1, reset=False)[0]

    def _run_batch(self, passes: _Passes, repeat: int, number: int, reset: bool) -> tuple[int, ...]:
        words = (passes.done, passes.total, repeat, number, reset)
        answer = self._times(Command.RUN, words, repeat, passes)
        passes.done += repeat * number
        passes.outputs_crcs[passes.hop].add(answer.outputs_crc if answer.steady else None)
        return answer.times

    def _times(self, command: Command, words: Sequence[int], count: int, passes: _Passes) -> Times:
        now = self._caller.watch.channel.now
        started_s = now()
        answer = parse_times(self._call(command, *words, passes=passes), count)
        watched_s, counted = now() - started_s, sum(answer.times)
        wraps.check(self._first_state(), watched_s, counted)
        wraps.check_slow_timer(self._first_state(), watched_s, counted)
        return answer

    def _take_hop(self, passes: _Passes, hops: Hops, number: int) -> None:
        """After the last hop, the stream starts again. Without any, the inputs stay."""
        passes.hop = number % len(hops) if hops else 0
        for index, data in enumerate(hops[passes.hop] if hops else ()):
            self.set_input(index, data)
        if not passes.hop:
            self._call(Command.RESET_MODEL)

    def _run_hops(self, passes: _Passes, hops: Hops, count: int) -> list[Answer]:
        answers = []
        for number in range(count):
            self._take_hop(passes, hops, number)
            [spent] = self._run(passes, 1, 1, reset=False)
            answers.append((spent, tuple(map(self._read, self.model.outputs))))
        return answers

    def _time_layers(self, passes: _Passes, hops: Hops, number: int) -> list[int]:
        self._take_hop(passes, hops, number)
        self._send_inputs()
        times: list[int] = []
        while count := min(MAX_TIMES, len(self.model.layers) - len(times)):
            words = (passes.done, passes.total, len(times), count)
            answer = self._times(Command.RUN_LAYERS, words, count, passes)
            times += answer.times
        passes.done += 1
        passes.outputs_crcs[passes.hop].add(answer.outputs_crc)
        return times

    def _measure(self, runs: int, warmup: int, layers: bool, hops: Hops) -> Measurement:
        layers_timed = self.model.layers if layers else ()
        layer_passes = min(runs, _MAX_LAYER_PASSES) if layers_timed else 0
        checked, answers = runs + -runs % max(len(hops), 1), list[Answer]()

        def timed(count: int) -> list[int]:
            if not hops:
                return self._run(passes, count, 1, reset=True)
            answers[:] = self._run_hops(passes, hops, count)
            return [spent for spent, _ in answers]

        with progress.step("Timing", total := warmup + layer_passes + checked) as advance:
            passes = _Passes(total, advance)
            timed(warmup)
            passes.outputs_crcs.clear()
            by_pass = [self._time_layers(passes, hops, number) for number in range(layer_passes)]
            times = timed(checked)
        state = self._state()
        described = tuple(LayerDescription(each.name, each.op, each.macs) for each in layers_timed)
        state = replace(state, firmware=replace(state.firmware, warmup=warmup, layers=described))
        return Measurement(
            **vars(state),
            build_id=self.image.build_id,
            samples=tuple(times[-runs:]),
            layer_medians=tuple(int(statistics.median(t)) for t in zip(*by_pass, strict=True)),
            outputs=tuple(map(self._read, self.model.outputs)),
            self_check=passes.agree,
            slowest_hop=max(times) if hops else None,
            earlier_outputs=tuple(outputs for _, outputs in answers[-len(hops) : -1]),
            log=self._caller.watch.channel.decoder.log,
        )

    def _state(self) -> DeviceState:
        text = piece = self._call(Command.DESCRIBE, 0)
        while len(piece) == MAX_DATA_BYTES and len(text) < _MAX_DESCRIPTION_BYTES:
            text += (piece := self._call(Command.DESCRIBE, len(text)))
        try:
            fields = json.loads(text)
            fields["firmware"]["clock"] = self._clock_source
            state = parse_device_state(fields, self._caller.watch.device)
        except (LookupError, TypeError, ValueError) as error:
            raise _mismatch(f"describes itself in a way that cannot be read ({error})") from error
        if not self._on_slow_timer:
            return state
        warning = (
            f"the {self.image.board.clock.source} stood still, so the times come from the "
            f"{self._clock_source}, which is coarser"
        )
        return replace(state, warnings=(*state.warnings, warning))


def _mismatch(what: str) -> DeviceError:
    return DeviceError(f"the firmware {what}; generate the project again", kind="protocol")
