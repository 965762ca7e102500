"""Projects that the user keeps: generating, building and flashing one."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from microtick.compiler import metadata
from microtick.errors import UsageError
from microtick.jobs import describe
from microtick.jobs.job import Job
from microtick.jobs.option import Case
from microtick.jobs.run.app import module_for
from microtick.jobs.settings import Settings
from microtick.jobs.stages.building import render
from microtick.jobs.stages.compiling import compile_for
from microtick.jobs.stages.deployment import Compiled, deploy
from microtick.jobs.stages.sample import choose_sample
from microtick.jobs.stages.self_test import self_tested
from microtick.jobs.stages.verify import mismatch_error
from microtick.model import CompiledModel
from microtick.model.c_api import with_header
from microtick.results.result import Model, Result
from microtick.sources.inputs.classes import given_names
from microtick.targets.devices.flash import Flashed, check_flashable, flash_image
from microtick.targets.firmware import Image, build_folder, render_model_folder
from microtick.targets.firmware.manifest import read_manifest
from microtick.targets.firmware.project import render_arduino_library
from microtick.targets.zephyr_boards.application import check_configuration, configured_board


def project(path: Path, settings: Settings) -> tuple[Result, Mapping[str, str]]:
    """Also gives the text of its files, by their paths within it."""
    if settings.app:
        module = module_for(job := Job(Result()), settings.app, settings)
        return job.result, module.files
    deployment = deploy(path, settings)
    settings.refuse({Case.PROJECT: True, Case.RPC_PROJECT: settings.mode == "rpc"})
    compiled, firmware = compile_for(deployment), deployment.firmware
    job, sample = _described(compiled), choose_sample(compiled)
    if sample.expected and sample.expected.import_fault:
        raise mismatch_error(sample.expected.import_fault)
    job.add(Result(platform=firmware.platform, mode=firmware.mode, notes=sample.notes))
    return job.result, render(compiled, sample).files


def model_folder(
    path: Path, settings: Settings, zephyr_build: Path | None = None
) -> tuple[Result, Mapping[str, str]]:
    """The model's C alone, for the settings' board, or else for the core of a Zephyr build."""
    deployment = deploy(path, settings, model_only=True)
    if zephyr_build:
        deployment = replace(deployment, board=configured_board(zephyr_build))
    compiled = compile_for(deployment)
    model = compiled.model
    if names := given_names(settings.classes):
        model = with_header(_naming(model, names), microtvm=compiled.reference is None)
    if compiled.reference:
        model = self_tested(model, compiled.reference)
    job = _described(replace(compiled, model=model))
    if zephyr_build:
        job.add(Result(notes=check_configuration(zephyr_build, model)))
    lay_out = render_arduino_library if settings.layout == "arduino" else render_model_folder
    return job.result, lay_out(model)


def _naming(model: CompiledModel, classes: list[str]) -> CompiledModel:
    shapes = [tensor.shape for tensor in model.outputs]
    if not metadata.classes_suit(classes, shapes):
        raise UsageError(
            f"--classes has {len(classes)} names, and no output of {model.name} has as many "
            f"values: {', '.join(map(str, shapes))}",
            fix="name each of the model's classes once, in order",
        )
    return replace(model, classes=tuple(classes))


def _described(compiled: Compiled) -> Job:
    job, board = Job(Result()), compiled.deployment.board
    job.add(describe.board(board), describe.compiled(compiled.model, layers=False))
    return job


def build(folder: Path, settings: Settings) -> tuple[Image, Result]:
    settings.refuse({Case.NO_ZEPHYR: read_manifest(folder)[0].platform != "zephyr"})
    image = build_folder(folder, settings.named_workspace())
    job = Job(
        Result(model=Model(name=image.title, sha256=image.model_sha256 or None, macs=image.macs))
    )
    job.add(describe.board(image.board), describe.image(image))
    return image, job.result


def flash(folder: Path, settings: Settings) -> tuple[Image, Flashed]:
    """Builds first, as west would, so that an edited project is never flashed as it was."""
    _, board = read_manifest(folder)
    if board.kind != "hardware":
        raise UsageError(
            f"{board.name} cannot be flashed, as it is no physical board; "
            "use `microtick run`, or the command in the project's README"
        )
    options = settings.device(board.name)
    check_flashable(board, options)
    image, _ = build(folder, settings)
    return image, flash_image(image, options, settings.timeout)
