"""Starting an image wherever its board runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from microtick.devices.device import Device, DeviceOptions
from microtick.devices.native import run_native
from microtick.devices.qemu import run_qemu
from microtick.devices.serial_port import DEFAULT_BAUD, open_serial
from microtick.firmware import Image


def start_device(
    image: Image, options: DeviceOptions | None = None
) -> AbstractContextManager[Device]:
    """The device runs the image from reset, and is released when the block ends."""
    options = options or DeviceOptions()
    options.check(image.board)
    if image.board.kind == "host":
        return run_native(image)
    return run_qemu(image)


@contextmanager
def open_port(url: str, baud: int = DEFAULT_BAUD) -> Iterator[Device]:
    """Whatever firmware is already running behind the port."""
    with open_serial(url, baud) as stream:
        yield Device(stream, baud=baud)
