"""AotModule and its tensors."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np

from microtick.compat.options import warn
from microtick.compat.timing import BenchmarkResult, Repetition, evaluate
from microtick.errors import UsageError
from microtick.model import Array, CompiledModel, TensorInfo
from microtick.targets.measure.session import RpcSession

_ENTRY_NAMES = ("run", "invoke", "main")

_log = logging.getLogger(__name__)


class Executor:
    """What microTVM called the executor's module. `connected` raises once the session is closed."""

    def __init__(self, connected: Callable[[], RpcSession], model: CompiledModel) -> None:
        self.connected = connected
        self.model = model

    def get_function(self, name: str) -> Callable[[], None]:
        if name not in _ENTRY_NAMES:
            valid = ", ".join(map(repr, _ENTRY_NAMES))
            raise UsageError(f"there is no function {name!r}; use one of {valid}")
        return lambda: self.connected().run()

    __getitem__ = get_function

    def time_evaluator(
        self,
        func_name: str = "run",
        dev: object = None,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        *,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        device: object = None,
        **others: object,
    ) -> Callable[[], BenchmarkResult]:
        """The session's device is the only one, so `dev`, or `device`, may be left out."""
        self.get_function(func_name)
        self.connected()
        for name, value in others.items():
            if name not in ("limit_zero_time_iterations", "cache_flush_bytes", "f_preproc"):
                raise UsageError(f"time_evaluator has no argument {name!r}")
            if value:
                warn(f"time_evaluator's {name} has no effect")
        schedule = Repetition(
            number, repeat, min_repeat_ms, cooldown_interval_ms, repeats_to_cooldown
        )
        return lambda: evaluate(self.connected(), schedule)


class OpenSession(Protocol):
    def create_aot_executor(self) -> Executor: ...


class DeviceTensor:
    """An input or an output. It shows what is there at the time of each call."""

    def __init__(
        self,
        info: TensorInfo,
        read: Callable[[], bytes],
        write: Callable[[bytes], None] | None = None,
    ) -> None:
        self.name, self.shape, self.dtype = info.name, info.shape, info.dtype
        self._read = read
        self._write = write

    def numpy(self) -> Array:
        return np.frombuffer(self._read(), self.dtype).reshape(self.shape).copy()

    asnumpy = numpy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def copyfrom(self, source_array: Any) -> Self:
        """The batch axis may be missing. Nothing is converted that has a type of its own."""
        if self._write is None:
            raise UsageError(f"{self.name!r} is an output, and cannot be set")
        values = self._as_array(source_array)
        is_flat = len(self.shape) == 1 and values.size == self.shape[0]
        fits = is_flat or self.shape in (values.shape, (1, *values.shape))
        if not fits or values.dtype.name != self.dtype:
            raise UsageError(
                f"input {self.name!r} is {self.dtype} of shape {self.shape}, "
                f"but the array is {values.dtype.name} of shape {values.shape}",
                kind="input",
            )
        self._write(values.astype(self.dtype).tobytes())
        return self

    def _as_array(self, source: Any) -> Array:
        if hasattr(source, "numpy"):
            return np.asarray(source.numpy())
        try:
            values = np.asarray(source)
        except ValueError as error:
            raise UsageError(
                f"input {self.name!r} needs an array: {error}", kind="input"
            ) from error
        if hasattr(source, "dtype") or values.dtype.kind not in "biuf":
            return values
        with np.errstate(all="ignore"):
            converted = values.astype(self.dtype)
        is_faithful = converted.dtype.kind == "f" or np.array_equal(converted, values)
        return converted if is_faithful else values


class AotModule:
    """Takes `session.create_aot_executor()`, or the session itself."""

    def __init__(self, module: Executor | OpenSession) -> None:
        if not hasattr(module, "create_aot_executor") and not isinstance(module, Executor):
            raise UsageError("AotModule takes session.create_aot_executor()")
        self.module = module if isinstance(module, Executor) else module.create_aot_executor()
        self._model = self.module.model

    def set_input(self, key: int | str | None = None, value: Any = None, **params: Any) -> None:
        """An input that was set once serves every later run."""
        if key is not None:
            self.get_input(key).copyfrom(value)
        for name, values in params.items():
            self.get_input(name).copyfrom(values)

    def run(self, **input_dict: Any) -> None:
        self.set_input(**input_dict)
        self.module.connected().run()

    def reset(self) -> None:
        """Puts a stateful model back in its initial state."""
        self.module.connected().reset()

    def benchmark(
        self,
        device: object = None,
        func_name: str = "run",
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: float | None = None,
        **inputs: Any,
    ) -> BenchmarkResult:
        timer = self.module.time_evaluator(func_name, device, number, repeat, min_repeat_ms or 0)
        self.set_input(**inputs)
        return timer()

    def get_input(self, index: int | str, out: Any = None) -> Any:
        connected, at = self.module.connected, _position(index, self._model.inputs, "input")
        connected()
        tensor = DeviceTensor(
            self._model.inputs[at],
            lambda: connected().inputs[at],
            lambda data: connected().set_input(at, data),
        )
        return _deliver(tensor, out)

    def get_output(self, index: int | str, out: Any = None) -> Any:
        connected, at = self.module.connected, _position(index, self._model.outputs, "output")
        connected()
        return _deliver(DeviceTensor(self._model.outputs[at], lambda: connected().output(at)), out)

    def get_num_inputs(self) -> int:
        return len(self._model.inputs)

    def get_num_outputs(self) -> int:
        return len(self._model.outputs)

    def get_input_index(self, name: str) -> int:
        """-1 if there is no such input."""
        names = [tensor.name for tensor in self._model.inputs]
        return names.index(name) if name in names else -1

    def get_input_name(self, index: int) -> str:
        return self._model.inputs[_position(index, self._model.inputs, "input")].name

    def get_input_info(self) -> tuple[dict[str, tuple[int, ...]], dict[str, str]]:
        """Shapes by name, and types by name."""
        inputs = self._model.inputs
        return {t.name: t.shape for t in inputs}, {t.name: t.dtype for t in inputs}


def predict_labels_aot(
    session: OpenSession,
    aot_executor: AotModule,
    input_data: Iterable[Any],
    runs_per_sample: int = 1,
) -> Iterator[tuple[int, float]]:
    """For each sample: the index of the largest output, and the mean seconds of an inference."""
    inputs, outputs = aot_executor.get_num_inputs(), aot_executor.get_num_outputs()
    if (inputs, outputs) != (1, 1):
        raise UsageError(
            f"predict_labels_aot needs one input and one output, not {inputs} and {outputs}"
        )
    timer = aot_executor.module.time_evaluator(number=runs_per_sample)
    for count, sample in enumerate(input_data):
        aot_executor.set_input(0, sample)
        result = timer()
        if result.note and count == 0:
            _log.warning("these seconds are %s", result.note)
        yield int(aot_executor.get_output(0).numpy().argmax()), result.mean


def _position(key: int | str, tensors: Sequence[TensorInfo], role: str) -> int:
    names = [tensor.name for tensor in tensors]
    if key in names:
        return names.index(str(key))
    if key in range(len(names)):
        return int(key)
    listed = ", ".join(f"{index} or {name!r}" for index, name in enumerate(names))
    raise UsageError(f"there is no {role} {key!r}; use {listed}")


def _deliver(tensor: DeviceTensor, out: Any) -> Any:
    if out is None:
        return tensor
    if (tuple(out.shape), str(out.dtype)) != (tensor.shape, tensor.dtype):
        raise UsageError(
            f"{tensor.name!r} is {tensor.dtype} of shape {tensor.shape}, "
            f"but `out` is {out.dtype} of shape {tuple(out.shape)}"
        )
    if isinstance(out, np.ndarray):
        out[...] = tensor.numpy()
    else:
        out.copyfrom(tensor.numpy())
    return out
