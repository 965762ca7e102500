"""Timing the regions of the user's own Zephyr application."""

from pathlib import Path

from microtick.errors import CheckError, UsageError
from microtick.jobs.job import Job
from microtick.jobs.settings import Settings
from microtick.jobs.stages.deployment import device_cases
from microtick.jobs.stages.judging import judge
from microtick.results import budgets
from microtick.results.figures import REGION_LIMITS
from microtick.results.result import Memory, Model, Provenance, Result, Verification
from microtick.results.times import Region
from microtick.sources.reference.runtimes import installed_version
from microtick.targets import devices
from microtick.targets.firmware import FirmwareOptions, RenderedProject, build_cached
from microtick.targets.firmware.application import check_application, region_names, render_module
from microtick.targets.firmware.kconfig import number, read_config, sizes
from microtick.targets.measure.regions import RegionTimes, measure_regions

_UNCHECKED = "an application's output is its own to check"


def module_for(job: Job, app: Path, settings: Settings) -> RenderedProject:
    """It is quick, and refuses the options that do not apply."""
    title = settings.name or app.resolve().name
    job.add(Result(model=Model(name=title)))
    settings.refuse_for_app()
    check_application(app)
    board, firmware = settings.resolved_board(), FirmwareOptions("zephyr", "app", settings.runs)
    if "zephyr" not in board.platforms or settings.platform == "baremetal":
        raise UsageError("--app builds with Zephyr, and so needs a board of Zephyr's")
    device = settings.device(board.name, str(settings.board))
    settings.refuse(device_cases(settings, board, device), board.name)
    provenance = Provenance(microtick=installed_version("microtick"))
    job.add(Result(board=board.name, platform="zephyr", mode="app", provenance=provenance))
    additions = (settings.zephyr_confs, settings.zephyr_overlays)
    return render_module(app, title, board, firmware, *additions)


def time_application(job: Job, app: Path, settings: Settings) -> None:
    module = module_for(job, app, settings)
    board, limits = module.board, dict(settings.limits.get(REGION_LIMITS, ()))
    device = settings.device(board.name, str(settings.board))
    unit = "instructions" if device.emulate else board.clock.unit
    for limit in limits.values():
        budgets.check_latency_applies(limit, unit, None, board.name)
    device.check(board)
    devices.check_device(board, device)

    image = job.take_image(build_cached(module, settings.workspace()))
    available = sizes(config := read_config(image.elf.parents[1]))
    if slice_ms := number(config, "TIMESLICE_SIZE"):
        job.note(
            f"time slicing interrupts a preemptible thread every {slice_ms} ms, which the regions "
            "include; CONFIG_TIMESLICING=n turns it off"
        )
    flash, ram = available["flash_bytes"], available["ram_bytes"]
    job.add(Result(memory=Memory(flash_available_bytes=flash, ram_available_bytes=ram)))
    names = region_names(image.elf)
    if unknown := limits.keys() - names:
        problem = f"--max-latency names {_listed(sorted(unknown))}"
        raise UsageError(f"{problem}, and the application has only {_listed(names)}")
    with devices.start_device(image, device) as running:
        times = measure_regions(running, image, settings.timeout)
    take_regions(job, times)
    judge(job, settings)


def take_regions(job: Job, times: RegionTimes) -> None:
    """Fails, with the others recorded, if a region was never reached."""
    job.take_device_facts(times)
    assert job.result.clock
    regions = [Region.of(name, each, job.result.clock) for name, each in times.samples.items()]
    job.add(Result(regions=tuple(regions), verification=Verification(reason=_UNCHECKED)))
    job.warn(
        *(
            f'the region "{each.name}" had only {each.count:,} of {times.passes:,} passes'
            for each in regions
            if 0 < each.count < times.passes
        )
    )
    if unreached := [each.name for each in regions if not each.count]:
        raise CheckError(
            f"the application never reached {_listed(unreached)}",
            fix="if it only takes longer, set --timeout",
            kind="region_not_reached",
        )


def _listed(names: list[str]) -> str:
    return f"the region{'s' * (len(names) > 1)} " + ", ".join(f'"{name}"' for name in names)
