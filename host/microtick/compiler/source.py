"""Reads a model file and tells its format, without tvm."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from microtick.errors import UsageError


@dataclass(frozen=True)
class ModelFile:
    path: Path
    format: Literal["tflite", "onnx"]
    data: bytes


def read_model(path: Path) -> ModelFile:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"cannot read {path}: {error.strerror}; give the path of a .tflite file",
            kind="bad_model",
        ) from error
    if not data:
        raise UsageError(f"{path} is empty; export or download it again", kind="bad_model")
    if data[4:8] != b"TFL3":
        raise UsageError(
            f"{path} is not a TFLite model; convert it to a .tflite file", kind="bad_model"
        )
    return ModelFile(path, "tflite", data)
