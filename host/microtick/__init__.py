"""How long a neural network takes on a Cortex-M, where the time goes, and whether it fits."""

import importlib
from typing import TYPE_CHECKING

from microtick.errors import CheckError, DeviceError, MicrotickError, ToolError, UsageError

if TYPE_CHECKING:
    from microtick.pipeline.run import benchmark
    from microtick.result import Result

__all__ = [
    "CheckError",
    "DeviceError",
    "MicrotickError",
    "Result",
    "ToolError",
    "UsageError",
    "benchmark",
]

# Imported at first use, so that --help and pytest start quickly.
_MODULES = {"benchmark": "pipeline.run", "Result": "result"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
