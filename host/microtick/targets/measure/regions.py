"""Waiting for the passes through an application's regions."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest

from microtick.errors import DeviceError, MicrotickError
from microtick.system import progress
from microtick.system.process import last_lines
from microtick.targets.devices import Device
from microtick.targets.firmware import Image
from microtick.targets.link.deadline import Deadline
from microtick.targets.link.messages import Progress, ReportAssembler, ReportChunk
from microtick.targets.measure import clock_check, diagnosis, wraps
from microtick.targets.measure.device_state import parse_device_state
from microtick.targets.measure.measurement import Report
from microtick.targets.measure.watch import Watch

_LONGEST_PASS_S = 15.0
# Reports come twice a second at most, by the device's clock, so this waits 20 s for another pass.
_MOST_REPEATS = 40


@dataclass(frozen=True, kw_only=True)
class RegionTimes(Report):
    samples: Mapping[str, tuple[int, ...]]
    """By name, in the order in which they were first reached. Those that never were come last."""
    passes: int
    """How many of each the firmware keeps."""


def measure_regions(device: Device, image: Image | None, timeout_s: float | None) -> RegionTimes:
    """Ends when each region has its passes, or no more come. With `timeout_s`, only then."""
    watch = Watch(device, image)
    with watch.adding_log(), progress.step("Waiting for the regions"):
        times = _last_report(watch, timeout_s)
    times = replace(times, log=watch.channel.decoder.log)
    times = clock_check.checked(times, lambda hz: clock_check.measure_hz(watch, hz))
    wraps.check(times, None)
    return times


def _last_report(watch: Watch, timeout_s: float | None) -> RegionTimes:
    quiet_s, assembler = watch.device.slack_s + _LONGEST_PASS_S, ReportAssembler()
    deadline = Deadline(timeout_s or quiet_s, watch.channel.now)
    latest, done, repeats = None, -1, 0
    while message := watch.receive(deadline):
        before = (done, repeats, assembler.received_bytes)
        if isinstance(message, Progress) and message.done > done:
            latest, done, repeats = None, message.done, 0
        elif isinstance(message, ReportChunk) and (report := assembler.add(message)):
            latest, repeats = _parse(message.build_id, report, watch.device), repeats + 1
            is_complete = all(len(each) == latest.passes for each in latest.samples.values())
            if is_complete or (not timeout_s and repeats == _MOST_REPEATS):
                return latest
        if not timeout_s and before != (done, repeats, assembler.received_bytes):
            deadline = Deadline(quiet_s, watch.channel.now)
    if latest and timeout_s:
        return latest
    raise _explain(watch, deadline.seconds, timeout_s)


def _explain(watch: Watch, waited_s: float, timeout_s: float | None) -> MicrotickError:
    if not watch.heard:
        return watch.explain_quiet(waited_s)
    said = last_lines(watch.channel.decoder.log, 1)[:200]
    after = f"after {watch.progress.done if watch.progress else 0:,} passes in all"
    after += f' (its last line was "{said}")' if said else ""
    if timeout_s:
        fix = "raise it, lower --runs, or see that each region ends"
        cause = f"the --timeout of {timeout_s:g} s ended {after}"
        return DeviceError(cause, fix=fix, kind="timeout")
    return DeviceError(
        f"the application sent no times for {waited_s:.0f} s, {after}: a region stays open, it "
        "hangs with interrupts masked or in a cooperative thread, or the line is cut",
        fix="if a pass is that slow, set --timeout",
        kind="hang",
    )


def _parse(build_id: str, report: bytes, device: Device) -> RegionTimes:
    text, _, data = report.partition(b"\n")
    try:
        fields = json.loads(text)
        if fields["status"] != "ok":
            raise diagnosis.explain_status(fields["status"], fields["firmware"]["clock"])
        warnings = []
        if fields["on_slow_timer"]:
            own, fields["firmware"]["clock"] = fields["firmware"]["clock"], "system timer"
            warnings.append(f"the {own} stood still, so the times are in the system timer's steps")
        names = dict.fromkeys(data.decode(errors="replace").split("\0")[:-1])
        samples = {}
        for name, region in zip_longest(names, fields["regions"]):
            samples[name] = tuple(region["samples"]) if region else ()
            if region and region["unpaired"]:
                warnings.append(
                    f'the region "{name}" was begun again before it ended, or ended without '
                    "beginning; those passes are left out"
                )
        state = parse_device_state(fields, device)
        state = replace(state, warnings=(*state.warnings, *warnings))
        passes = fields["passes"]
        return RegionTimes(**vars(state), build_id=build_id, samples=samples, passes=passes)
    except (LookupError, TypeError, ValueError) as error:
        raise diagnosis.unreadable_report(error) from error
