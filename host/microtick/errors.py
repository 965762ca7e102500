"""Every failure that microtick reports. Each class is one exit status of the command line."""

from collections.abc import Mapping
from typing import ClassVar, Literal

ErrorKind = Literal[
    "bad_archive", "bad_model", "bad_name", "board_file", "budget", "build", "cache", "checksum",
    "closed", "cmsis", "count_inexact", "counter_stopped", "crash", "does_not_fit", "download",
    "emulator", "file", "flash", "function", "garbage", "hang", "input", "input_shape", "internal",
    "interrupted", "io_sizes", "labgrid", "lock", "missing_tool", "model_failed", "no_reply",
    "no_report", "frontend", "region_not_reached",
    "not_comparable", "not_modelled", "overwrite", "port_busy", "port_gone", "port_missing",
    "port_permission", "probe", "project", "protocol", "reboot", "regression", "result_file",
    "rpc_server", "setup", "silence", "stack_overflow", "stack_too_small", "timeout", "too_large",
    "tuning_log", "unknown_board", "unsupported", "usage", "wrong_clock", "wrong_image",
    "wrong_output", "zephyr",
]  # fmt: skip


class MicrotickError(Exception):
    """A failure whose message names the cause and, where there is one, the fix.

    `kind` is a stable word for programs. `details` is whatever else is known, as JSON values.
    Give the `fix` apart wherever the cause may be quoted without it.
    """

    exit_status: ClassVar[int] = 2

    def __init__(
        self,
        message: str,
        *,
        kind: ErrorKind,
        details: Mapping[str, object] | None = None,
        fix: str = "",
    ) -> None:
        super().__init__(f"{message}; {fix}" if fix else message)
        self.cause, self.fix = message, fix
        self.kind: ErrorKind = kind
        self.details = dict(details or {})


class CheckError(MicrotickError):
    """A check failed: wrong output, a regression, a budget, or the model does not fit."""

    exit_status = 1


class UsageError(MicrotickError):
    """Bad usage or input, or an option that does not apply."""

    exit_status = 2

    def __init__(
        self,
        message: str,
        *,
        kind: ErrorKind = "usage",
        details: Mapping[str, object] | None = None,
        fix: str = "",
    ) -> None:
        super().__init__(message, kind=kind, details=details, fix=fix)


class ToolError(MicrotickError):
    """A tool is missing, or the build failed."""

    exit_status = 3


class DeviceError(MicrotickError):
    """The device or the link to it failed."""

    exit_status = 4
