"""Starting an image wherever its board runs."""

from contextlib import AbstractContextManager

from microtick.devices.device import Device, DeviceOptions
from microtick.devices.hardware import run_on_board
from microtick.devices.native import run_native
from microtick.devices.qemu import run_qemu
from microtick.devices.renode import run_renode
from microtick.firmware import Image


def start_device(
    image: Image, options: DeviceOptions | None = None
) -> AbstractContextManager[Device]:
    """The device runs the image from reset, and is released when the block ends."""
    options = options or DeviceOptions()
    options.check(image.board)
    if image.board.kind == "host":
        return run_native(image)
    if image.board.kind == "qemu":
        return run_qemu(image)
    return run_renode(image) if options.emulate else run_on_board(image, options)
