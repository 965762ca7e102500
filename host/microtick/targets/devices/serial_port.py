"""A serial port, or any URL that pyserial opens, as a stream."""

import errno
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

import serial

from microtick.errors import DeviceError, UsageError
from microtick.targets.link.deadline import Deadline
from microtick.targets.link.stream import POLL_S

DEFAULT_BAUD = 115_200

_T = TypeVar("_T")
_MAX_READ_BYTES = 4096
_WRITE_LIMIT_S = 30.0
_NETWORK_CLOSE_S = 0.02
_RETRY_S = 0.1


class SerialStream:
    def __init__(self, port: serial.Serial, name: str) -> None:
        self.name = name
        self._port = port

    def read(self) -> bytes:
        data = b""
        try:
            data = self._port.read(1)
            if data:
                data += self._read_waiting()
        except OSError as error:
            if not data:  # otherwise the next call fails
                raise self._gone() from error
        return data

    def write(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except OSError as error:
            raise self._gone() from error

    def close(self) -> None:
        # In a thread, because pyserial sleeps for 0.3 s after it has closed a network port.
        closer = threading.Thread(target=_close, args=(self._port,), daemon=True)
        closer.start()
        closer.join(_NETWORK_CLOSE_S if "://" in self.name else _WRITE_LIMIT_S)

    def _read_waiting(self) -> bytes:
        if not self.name.lower().startswith("socket:"):
            return self._port.read(min(self._port.in_waiting, _MAX_READ_BYTES))
        # Its in_waiting is never more than 1. On other ports a new time-out is costly.
        self._port.timeout = 0
        try:
            return self._port.read(_MAX_READ_BYTES)
        finally:
            self._port.timeout = POLL_S

    def _gone(self) -> DeviceError:
        cause = "the connection was closed" if "://" in self.name else "is the cable unplugged?"
        return DeviceError(f"{self.name} went away: {cause}", kind="port_gone")


@contextmanager
def open_serial(url: str, baud: int = DEFAULT_BAUD) -> Iterator[SerialStream]:
    """Bytes that were waiting in the port are discarded."""
    with closing(SerialStream(_open(url, baud), url)) as stream:
        yield stream


def retried(connect: Callable[[], _T], deadline: Deadline) -> _T:
    """A port that has just appeared may be forbidden or busy for a moment, too."""
    while True:
        try:
            return connect()
        except DeviceError:
            if deadline.expired:
                raise
            time.sleep(_RETRY_S)


def permission_fix(port: str) -> str:
    if sys.platform != "linux":
        return f"give your user access to {port}"
    return "run `sudo usermod -aG dialout $USER` (uucp on Arch), then log in again"


def _open(url: str, baud: int) -> serial.Serial:
    try:
        port = serial.serial_for_url(url, baudrate=baud, timeout=POLL_S, do_not_open=True)
        if "://" not in url:
            port.exclusive = True
        if not url.lower().startswith("rfc2217:"):  # which refuses the setting
            port.write_timeout = _WRITE_LIMIT_S
        port.open()
    except OSError as error:
        raise _explain(url, error) from error
    except (ValueError, TypeError) as error:
        raise UsageError(f"cannot use the port {url}: {error}") from error
    return port


def _close(port: serial.Serial) -> None:
    with suppress(OSError):
        port.close()


def _explain(url: str, error: OSError) -> DeviceError:
    # Windows refuses access to a port that another program has open.
    held_on_windows = sys.platform == "win32" and "PermissionError" in str(error)
    if error.errno in (errno.EBUSY, errno.EAGAIN) or held_on_windows:
        return DeviceError(
            f"{url} is busy; close the serial terminal or other program that has it open",
            kind="port_busy",
        )
    if error.errno in (errno.EACCES, errno.EPERM):
        message = f"no permission to open {url}; {permission_fix(url)}"
        return DeviceError(message, kind="port_permission")
    if "://" in url:
        cause = error.__context__ or error
        message = f"cannot connect to {url}: {cause}; check the address, and that the server runs"
    elif error.errno == errno.ENOENT:
        message = f"there is no port {url}; plug the board in, and see `microtick probes`"
    else:
        message = f"cannot open {url} as a serial port: {error}; see `microtick probes`"
    return DeviceError(message, kind="port_missing")
