"""Calling Python in a process of its own, which may print at will, abort, or outlive us.

A call and its answer are pickles in a private folder. A line on the worker's standard input
announces each call, and the end of that input stops the worker, even if we were killed.
"""

import _thread
import logging
import os
import pickle
import pkgutil
import queue
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from microtick.system import process

# The worker gets this copy of microtick, wherever Python itself would look.
_ROOT = str(Path(__file__).parents[2])
_START = (
    "import sys; sys.path.insert(0, sys.argv.pop()); import microtick; del sys.path[0]; "
    f"from {__name__} import serve; serve(*sys.argv[1:])"
)
_STOPS = (signal.SIGINT, signal.SIGTERM)
_log = logging.getLogger(__name__)


class WorkerError(Exception):
    def __init__(self, cause: str, output: str, raised: tuple[str, ...] = ()) -> None:
        super().__init__(cause)
        self.output = output
        self.raised = raised
        """The names of the exception's class and its bases. Empty if the worker died or hung."""


class NoAnswerError(WorkerError):
    """In the time that was allowed."""


class Worker:
    def __init__(self, child: process.Child, folder: Path, closing_s: float) -> None:
        assert child.popen.stdin
        self._child, self._line = child, child.popen.stdin
        self._folder, self._closing_s = folder, closing_s

    def call(self, function: str, *arguments: object, timeout_s: float) -> Any:
        answer, end_s = self._folder / "answer", time.monotonic() + timeout_s
        (self._folder / "call").write_bytes(pickle.dumps((function, arguments)))
        with suppress(OSError, ValueError):  # it has ended, as the wait will find
            self._line.write(b"\n")
        while self._child.popen.poll() is None and not answer.exists():
            if time.monotonic() > end_s:
                raise NoAnswerError(f"no answer in {timeout_s:.0f} s", self._child.output)
            time.sleep(0.01)
        _log.debug("%s", output := self._child.output)
        if not answer.exists():
            process.blame_a_full_disk(output, self._folder)
            ended = f"it ended with status {self._child.popen.returncode}"
            raise WorkerError(process.last_lines(output, 1) or ended, output)
        value, raised, trace = pickle.loads(answer.read_bytes())
        answer.unlink()
        if raised:
            _log.debug("%s", trace)
            process.blame_a_full_disk(trace, self._folder)
            raise WorkerError(value, output, raised)
        return value

    def close(self) -> None:
        """From any thread. It interrupts a call."""
        with suppress(OSError):
            self._line.close()
        self._child.wait(self._closing_s)


@contextmanager
def started(served: str, closing_s: float = 0) -> Iterator[Worker]:
    """`served` names a module, or `module:object`. If it has a `close`, allow that `closing_s`."""
    with tempfile.TemporaryDirectory(prefix="microtick-", ignore_cleanup_errors=True) as folder:
        # -P keeps the user's own onnx.py or torch.py from hiding the library.
        command = [sys.executable, "-P", "-c", _START, served, folder, _ROOT]
        running = process.started(command, pipe_in=True, ends_itself=bool(closing_s))
        with running as child, closing(Worker(child, Path(folder), closing_s)) as worker:
            yield worker


def serve(name: str, path: str) -> None:
    served, folder = pkgutil.resolve_name(name), Path(path)
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # Programs that the worker starts would inherit standard input, and read it.
    lines = os.fdopen(os.dup(0), "rb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        for line in lines:
            calls.put(line)
        _thread.interrupt_main()
        calls.put(b"")

    def stop(*_: object) -> None:
        for number in _STOPS:
            signal.signal(number, signal.SIG_IGN)  # so that nothing interrupts `close`
        sys.exit(1)

    for number in _STOPS:
        signal.signal(number, stop)
    try:
        threading.Thread(target=listen, daemon=True).start()
        while calls.get():
            function, arguments = pickle.loads((folder / "call").read_bytes())
            try:
                answer: object = getattr(served, function)(*arguments), (), ""
            except Exception as error:
                raised = tuple(kind.__name__ for kind in type(error).__mro__)
                answer = " ".join(str(error).split()) or raised[0], raised, traceback.format_exc()
            sys.stdout.flush()
            (folder / "part").write_bytes(pickle.dumps(answer))
            (folder / "part").replace(folder / "answer")
    finally:
        getattr(served, "close", lambda: None)()
