"""Saying what went wrong on a device, and what to change."""

from microtick.errors import CheckError, DeviceError, MicrotickError, UsageError
from microtick.system.process import last_lines
from microtick.targets.boards.schema import Stack
from microtick.targets.devices import Device
from microtick.targets.firmware import Image
from microtick.targets.firmware.elf import function_at
from microtick.targets.firmware.stack import with_margin
from microtick.targets.link.channel import Channel
from microtick.targets.link.messages import Fault, Progress

RPC_CAN_MEND = frozenset({"silence", "garbage", "no_report", "counter_stopped"})
"""The kinds of error in which the model is not at fault: no intact report, or no counter."""

_STACK_OVERFLOW = "stack overflow"


def explain_fault(fault: Fault, image: Image | None) -> MicrotickError:
    if fault.cause == _STACK_OVERFLOW:
        return _stack_overflow(fault, image.board.stack if image else Stack())
    function = function_at(image.elf, fault.pc) if image and fault.pc else None
    message = f"the firmware crashed: {fault.cause} at pc 0x{fault.pc:08x}"
    if function:
        message += f" in {function}"
    elif image and (caller := function_at(image.elf, fault.lr - 2)):
        message += f", called from {caller}"
    if image:
        message += f"; the image is {image.elf}"
    details = {"cause": fault.cause, "pc": fault.pc, "lr": fault.lr, "function": function}
    return DeviceError(message, kind="crash", details={"fault": details})


def explain_status(status: str, clock_source: str) -> MicrotickError:
    """For a status of the timed window other than "ok"."""
    if status == "counter_stopped":
        return DeviceError(
            f"the {clock_source} stood still, so there is no timing",
            fix="detach any debugger, or use --mode rpc to time on the board's other timer",
            kind="counter_stopped",
        )
    if status == "count_inexact":
        return inexact_count("a loop of known length was not counted exactly")
    if status == "too_many_open":
        cause = "more than 16 regions were open at once"
        return UsageError(cause, fix="nest fewer, and end each on every path")
    if status == "arena_overrun":
        return DeviceError("the model wrote outside its arena", kind="crash")
    return DeviceError("the model's run function returned an error", kind="model_failed")


def inexact_count(evidence: str) -> DeviceError:
    return DeviceError(
        f"the emulator does not count instructions ({evidence}), so there is no timing; "
        "start QEMU with -icount shift=7",
        kind="count_inexact",
    )


def unreadable_report(error: Exception) -> DeviceError:
    message = f"the firmware's report cannot be read ({error}); generate the project again"
    return DeviceError(message, kind="protocol")


def wrong_image(found: str, expected: str, port: str) -> DeviceError:
    return DeviceError(
        f"{port} runs the wrong image: build {found}, not {expected}; the flash went to another "
        "board, the port is another board's (see `microtick probes`), or with --no-flash the "
        "board holds a build of another model or other options",
        kind="wrong_image",
    )


def reboot(last: Progress | None) -> DeviceError:
    when = f" during {_pass(last)}" if last else ", and lost the session"
    return DeviceError(
        f"the device rebooted{when}; check its power and USB cable, any watchdog, "
        "and that no debugger or ST-LINK tool resets it",
        kind="reboot",
    )


def hang(last: Progress | None, waited_s: float) -> DeviceError:
    return DeviceError(
        f"the device went quiet during {_pass(last)}, for {waited_s:.0f} s, which is longer than "
        "the model's work explains: it hangs, or the line is cut; "
        "if it is only slow, set --timeout",
        kind="hang",
    )


def out_of_time(last: Progress | None, timeout_s: float) -> DeviceError:
    return DeviceError(
        f"the --timeout of {timeout_s:g} s ended during {_pass(last)}; raise it, or leave it out",
        kind="timeout",
    )


def no_report(channel: Channel) -> DeviceError:
    return DeviceError(
        f"the firmware runs, but no intact report came from {channel.stream.name} "
        f"({channel.decoder.noise_bytes} of {channel.bytes_received} bytes were damaged)",
        fix="check the cable, and that no other program reads the port",
        kind="no_report",
    )


def no_frames(channel: Channel, device: Device, waited_s: float) -> DeviceError:
    port, received = channel.stream.name, channel.bytes_received
    text = channel.decoder.log.strip()
    if received == 0:
        fix = "" if device.emulator else "check that it is the board's port, and press reset"
        return DeviceError(f"{port} was silent for {waited_s:.0f} s", fix=fix, kind="silence")
    if len(text) * 2 > received:
        return DeviceError(
            f"{port} sent text but no report in {waited_s:.0f} s",
            fix=f'is this microtick\'s firmware? Its last line was "{last_lines(text, 1)[:200]}"',
            kind="no_report",
        )
    rate = f" (the host uses {device.baud})" if device.baud else ""
    return DeviceError(
        f"{port} sent {received} bytes of garbage and no frame, which suggests a baud rate "
        f"mismatch{rate}",
        fix="check the UART's speed and the board's clock set-up",
        kind="garbage",
    )


def _pass(last: Progress | None) -> str:
    if last and not last.total:
        return "the application's run"
    return f"run {min(last.done + 1, last.total)} of {last.total}" if last else "start-up"


def _stack_overflow(fault: Fault, stack: Stack) -> CheckError:
    # The depth at the fault is only a lower bound: the calls might have gone on.
    size = with_margin(max(fault.stack_depth + stack.reserve_bytes, 2 * fault.stack_size), stack)
    reached = (
        f", and it reached {fault.stack_depth}" if fault.stack_depth > fault.stack_size else ""
    )
    return CheckError(
        f"stack overflow: the stack has {fault.stack_size} bytes{reached}; set --stack-size {size}",
        kind="stack_overflow",
        details={"stack": {"size_bytes": fault.stack_size, "needed_bytes": size}},
    )
