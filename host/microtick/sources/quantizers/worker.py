"""Runs a quantiser in a process of its own: it prints at will, and its runtime may abort."""

import importlib.util
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from microtick.errors import UsageError
from microtick.sources.quantizers.request import LayerError, Mix, NotFloatError, Quantized, Request
from microtick.system import worker
from microtick.system.extras import missing_extra
from microtick.system.quantities import LONGEST_WAIT_S

QUANTIZERS = {"tflite": "ai-edge-quantizer", "onnx": "onnxruntime", "pytorch": "onnxruntime"}
_FOR_ONNX = ("onnx", "onnxruntime", "onnxscript")
_MODULES = {"tflite": ("ai_edge_quantizer",), "onnx": _FOR_ONNX, "pytorch": _FOR_ONNX}


def check_installed(format: str) -> None:
    for module in _MODULES[format]:
        if not importlib.util.find_spec(module):
            raise missing_extra(module, "quantize", "microtick quantize")


def already_quantized(path: Path) -> UsageError:
    problem = f"{path} is already quantised, at least in its weights"
    return UsageError(problem, fix="give its float32 parent")


@dataclass(frozen=True)
class Quantizing:
    """One process, which reads and calibrates the model once for all the mixes."""

    apart: worker.Worker

    def quantize(self, mix: Mix) -> Quantized:
        done: Quantized = self.apart.call("quantize", mix, timeout_s=LONGEST_WAIT_S)
        return done

    def attempt(self, mix: Mix) -> Quantized | None:
        """None where the quantiser cannot make that mix."""
        try:
            return self.quantize(mix)
        except worker.WorkerError as error:
            if not error.raised:
                raise
            return None


@contextmanager
def quantizing(request: Request, origin: Path) -> Iterator[Quantizing]:
    with (
        tempfile.TemporaryDirectory(prefix="microtick-") as folder,
        worker.started(f"{__package__}.mixing:session") as apart,
    ):
        try:
            apart.call("open", request, Path(folder), timeout_s=LONGEST_WAIT_S)
            yield Quantizing(apart)
        except worker.WorkerError as error:
            if NotFloatError.__name__ in error.raised:
                raise already_quantized(origin) from None
            if LayerError.__name__ in error.raised:
                raise UsageError(str(error)) from None
            cause = ": ".join([*error.raised[:1], str(error)])[:400]
            raise UsageError(
                f"{QUANTIZERS[request.format]} could not quantise {origin} ({cause})",
                fix="-vv shows all that it said",
                kind="unsupported",
            ) from error
