"""Exceptions that nothing foresaw, as errors that can be reported in one line."""

from microtick.errors import MicrotickError, ToolError, UsageError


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
