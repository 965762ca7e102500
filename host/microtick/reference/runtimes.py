"""The models' own runtimes, each run in a process of its own."""

import importlib.metadata
import json
import logging
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from microtick.inputs.convert import Array
from microtick.model import CompiledModel

RUNTIMES = {"tflite": "tflite-micro", "onnx": "onnxruntime"}

_WORKER = Path(__file__).with_name("worker.py")
_START_S = 120
# A hundredth of what the slowest of these runtimes manages.
_MACS_PER_S = 1_000_000
_SPARE_ARENA_BYTES = 32 << 20

_log = logging.getLogger(__name__)


class RefusedError(Exception):
    """The runtime cannot run this model."""


def installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def run_on_runtime(
    runtime: str,
    model_data: bytes,
    model: CompiledModel,
    samples: Sequence[Sequence[Array]],
    tensors: Sequence[int | str] = (),
) -> list[list[Array]]:
    """For each sample, from the initial state: the outputs, or else the `tensors` asked for."""
    all_tensors_bytes = model.arena_bytes + sum(layer.output.nbytes for layer in model.layers)
    job = {
        "runtime": runtime,
        "sample_count": len(samples),
        "output_count": len(model.outputs),
        "stateful": model.stateful,
        "tensors": list(tensors),
        "arena_bytes": _SPARE_ARENA_BYTES + 8 * all_tensors_bytes,
    }
    with tempfile.TemporaryDirectory(prefix="microtick-") as name:
        folder = Path(name)
        (folder / "model").write_bytes(model_data)
        (folder / "job.json").write_text(json.dumps(job))
        np.savez(folder / "inputs.npz", *map(np.stack, zip(*samples, strict=True)))
        _run_worker(folder, _START_S + len(samples) * (1 + (model.macs or 0) / _MACS_PER_S))
        with np.load(folder / "outputs.npz") as stored:
            outputs = list(stored.values())
    return [[values[i, ...] for values in outputs] for i in range(len(samples))]


def _run_worker(folder: Path, timeout_s: float) -> None:
    # -P keeps the worker's neighbours from hiding modules of the same names.
    command = [sys.executable, "-P", str(_WORKER), str(folder)]
    _log.info("$ %s", subprocess.list2cmdline(command))
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout_s, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise RefusedError(f"no answer in {timeout_s:.0f} s") from error
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        _log.debug("%s", "\n".join(lines))
        # tflite-micro gives its reason first, and then raises an exception that has none.
        reason = next(iter(lines), f"it ended with status {done.returncode}")
        raise RefusedError((lines[-1] if reason.startswith("Traceback") else reason)[:200])
