"""Ctrl-C, and exceptions that nothing foresaw, as errors that can be reported in one line."""

from microtick.errors import MicrotickError, ToolError, UsageError


class InterruptionError(MicrotickError):
    """Only the command line makes one. Python callers get their KeyboardInterrupt."""

    exit_status = 130  # as a shell gives

    def __init__(self) -> None:
        super().__init__("interrupted", kind="interrupted")


def explained(error: Exception) -> MicrotickError:
    if isinstance(error, MicrotickError):
        return error
    explanation: MicrotickError
    if isinstance(error, OSError) and error.filename:
        explanation = UsageError(f"{error.filename}: {error.strerror}", kind="file")
    else:
        message = f"internal error, {type(error).__name__}: {error}; -vv shows where"
        explanation = ToolError(message, kind="internal")
    explanation.__cause__ = error
    return explanation
