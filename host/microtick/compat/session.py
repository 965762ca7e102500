"""Session, and the one call that leads to it."""

import io
import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Self

from microtick.compat.executor import Executor
from microtick.compat.options import BoardName, read_options, warn
from microtick.compat.project import (
    Folder,
    Params,
    Transport,
    open_project,
    ready_transport,
    source_of,
)
from microtick.errors import UsageError
from microtick.results.tuning_log import read_log
from microtick.targets.measure.session import RpcSession

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SessionDevice:
    """For the calls that ask for a device. A session has only this one."""

    board: str


class Session:
    """Entering it flashes the board or starts the emulator, and leaving it releases them."""

    def __init__(
        self,
        transport_context_manager: Transport,
        session_name: str = "microtick",
        timeout_override: Any = None,
    ) -> None:
        self.transport = transport_context_manager
        if not isinstance(self.transport, Transport) or self.transport.image.mode != "rpc":
            raise UsageError('a Session needs project.transport() of a project_type "host_driven"')
        self.session_name = session_name
        self.device = SessionDevice(self.transport.image.board.name)
        self._timeout_s = _timeout_s(timeout_override)
        self._opened = ExitStack()
        self._inner: RpcSession | None = None

    def __enter__(self) -> Self:
        with ExitStack() as opening:
            line = opening.enter_context(self.transport)
            inner = RpcSession(line.device, line.image, line.model, self._timeout_s)
            for warning in inner.state().warnings:
                _log.warning("%s", warning)
            self._inner, self._opened = inner, opening.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._inner = None
        self._opened.close()

    def create_aot_executor(self) -> Executor:
        self._connected()
        return Executor(self._connected, self.transport.model)

    def _connected(self) -> RpcSession:
        if self._inner is None:
            raise UsageError(
                "the session is closed; use it, and its executor and tensors, "
                "inside its `with` block",
                kind="closed",
            )
        return self._inner


def create_aot_session(
    platform: str,
    board: BoardName | None,
    target: object,
    mod: Any,
    params: Params = None,
    build_dir: Folder | None = None,
    tune_logs: Folder | IO[str] | None = None,
    timeout_override: Any = None,
    use_cmsis_nn: bool = False,
    project_options: Mapping[str, Any] | None = None,
    use_existing: bool = False,
) -> Session:
    """Compiles the model and builds RPC firmware: in `build_dir`/project, or else in the cache."""
    options = read_options(platform, board, target, project_options)
    if options.settings.mode != "rpc":
        raise UsageError(
            'a session needs the project_type "host_driven"; generate_project makes the other'
        )
    if use_cmsis_nn:
        warn("use_cmsis_nn has no effect: microtick has its own kernels for each core")
    folder = Path(build_dir) / "project" if build_dir is not None else None
    with _as_file(tune_logs) as tune_log:
        options = replace(options, settings=replace(options.settings, tune_log=tune_log))
        project = open_project(source_of(mod, params), options, folder, use_existing=use_existing)
    return Session(ready_transport(project), timeout_override=timeout_override)


def tune_model(
    platform: str,
    board: BoardName | None,
    target: object,
    mod: Any,
    params: Params,
    num_trials: int,
    project_options: Mapping[str, Any] | None = None,
) -> io.StringIO:
    """Tries at most `num_trials` kernels for each layer, and gives the log for `tune_logs`."""
    from microtick.jobs.tuning.job import tune

    options = read_options(platform, board, target, project_options)
    if options.definitions or options.verbose:
        warn("the project options compile_definitions and verbose have no effect on tuning")
    options = replace(options, settings=replace(options.settings, mode="auto"), definitions=())
    log = tune(options.deploy(source_of(mod, params)), trials=num_trials)
    return io.StringIO(log.to_json())


@contextmanager
def _as_file(log: Folder | IO[str] | None) -> Iterator[Path | None]:
    if log is None or isinstance(log, str | os.PathLike):
        yield None if log is None else Path(log)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tune_logs.json"
        path.write_text(read_log(log).to_json(), encoding="utf-8")
        yield path


def _timeout_s(override: Any) -> float | None:
    """Takes seconds, or an object like microTVM's TransportTimeouts, in which 0 means none."""
    seconds = getattr(override, "session_established_timeout_sec", override)
    if seconds is not None and not (isinstance(seconds, int | float) and seconds >= 0):
        raise UsageError(f"timeout_override must be in seconds, not {override!r}")
    return seconds or None
