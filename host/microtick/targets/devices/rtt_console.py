"""A console in the chip's RAM, which a runner's debug server reads through the probe."""

import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from microtick.errors import DeviceError, UsageError
from microtick.system import process, progress
from microtick.targets.devices.device import Device
from microtick.targets.devices.flash import claimed_probe, west_command
from microtick.targets.devices.protocols import Console
from microtick.targets.devices.runners import Route, candidates, check_runner, choose_call
from microtick.targets.devices.serial_port import open_serial
from microtick.targets.firmware import Image, elf
from microtick.targets.link.deadline import Deadline

_START_LIMIT_S = 120.0
_RETRY_S = 0.2


def _openocd(port: int, control_block: int) -> list[str]:
    """`west rtt` would want GDB and a terminal, and `debugserver` leaves the core halted."""
    script = (
        "reset run; sleep 200; "
        f"rtt setup {control_block:#x} 16 {{SEGGER RTT}}; rtt start; rtt polling_interval 5; "
        f"rtt server start {port} 0"
    )
    others = (f"--{name}-port=disabled" for name in ("gdb", "tcl", "telnet"))
    return [*others, "--cmd-reset-halt", script]


def _jlink(port: int, control_block: int) -> list[str]:
    """It finds the control block by itself."""
    ports = f"--rtt-port={port}", f"--gdb-port={_free_port()}"
    return [*ports, "--tool-opt=-nohalt", "--tool-opt=-localhostonly"]


_SERVERS: dict[str, Callable[[int, int], list[str]]] = {"openocd": _openocd, "jlink": _jlink}


@dataclass(frozen=True)
class RttConsole(Console):
    route: Route
    shares_probe: bool
    """With the loader, which has then claimed it."""

    def check(self) -> None:
        check_runner(self._server())

    def claim(self, held: ExitStack) -> None:
        if not self.shares_probe:
            held.enter_context(claimed_probe(self.route.serial))

    def open(self, image: Image, held: ExitStack) -> Device:
        call, port = choose_call(image, self._server()), _free_port()
        settings = _SERVERS[call.runner](port, elf.address_of(image.elf, "_SEGGER_RTT"))
        command, workspace = west_command("debugserver", image, *call.arguments, *settings)
        server = held.enter_context(
            process.started(command, cwd=workspace.top, env=workspace.environment())
        )
        deadline = Deadline(_START_LIMIT_S)
        with progress.step(f"Starting RTT with {call.runner}"):
            while server.popen.poll() is None and not deadline.expired:
                try:
                    return Device(held.enter_context(open_serial(f"socket://127.0.0.1:{port}")))
                except DeviceError:
                    time.sleep(_RETRY_S)
        said = process.last_lines(server.output, 6)
        raise DeviceError(
            f"{call.runner} did not start an RTT server:\n{said}", kind="port_missing"
        )

    def _server(self) -> Route:
        """With the runner that flashes, if it has a server, or else another of the board's."""
        if self.route.runner in _SERVERS:
            return self.route
        board = self.route.board
        others = candidates(replace(self.route, runner=None)) if board.flash else []
        if not (able := [runner for runner in others if runner.name in _SERVERS]):
            cause = f"RTT needs {' or '.join(_SERVERS)}, which {board.name} does not offer"
            raise UsageError(f"{cause} with this probe", fix="use its UART")
        return replace(self.route, runner=min(able, key=lambda r: not r.tool.find()).name)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])
