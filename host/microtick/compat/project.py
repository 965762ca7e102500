"""A firmware project that is built, flashed and opened step by step."""

import logging
import os
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from microtick.compat.options import ProjectOptions, read_options
from microtick.compiler import RelaxModule
from microtick.errors import DeviceError, MicrotickError, UsageError
from microtick.jobs.stages.building import build, check_device, render
from microtick.jobs.stages.compiling import compile_for
from microtick.jobs.stages.deployment import Compiled
from microtick.system.files import read_text
from microtick.system.progress import logged_by
from microtick.targets.devices import Device, start_device
from microtick.targets.devices.flash import flash_image
from microtick.targets.firmware import Image, RenderedProject, build_folder, write_folder
from microtick.targets.firmware.manifest import read_manifest
from microtick.targets.link.deadline import Deadline

Params = Mapping[str, Any] | None
Folder = str | os.PathLike[str]

_log = logging.getLogger("microtick")


@dataclass
class Transport:
    """The line to the firmware. Entering it starts the image from reset."""

    image: Image
    compiled: Compiled
    verbose: bool

    def __post_init__(self) -> None:
        self._opened = ExitStack()
        self._device: Device | None = None
        self._unread = b""
        self.model = self.compiled.model

    def __enter__(self) -> Self:
        if self._device:
            raise UsageError("the transport is already open")
        with _shown(self.verbose):
            starting = start_device(self.image, self.compiled.deployment.device)
            self._device = self._opened.enter_context(starting)
        return self

    def __exit__(self, *exception: object) -> None:
        self._device, self._unread = None, b""
        self._opened.close()

    @property
    def device(self) -> Device:
        if self._device is None:
            raise UsageError("the transport is closed; use it in a `with` block", kind="closed")
        return self._device

    def read(self, n: int, timeout_sec: float | None = None) -> bytes:
        """Between 1 and n bytes."""
        stream = self.device.stream
        deadline = Deadline(float("inf") if timeout_sec is None else timeout_sec)
        while not self._unread:
            self._unread = stream.read()
            if deadline.expired and not self._unread:
                raise DeviceError(f"{stream.name} was silent for {timeout_sec} s", kind="silence")
        data, self._unread = self._unread[:n], self._unread[n:]
        return data


class Project:
    """Without a folder of its own, it is built in the cache."""

    def __init__(
        self, source: Path | RelaxModule, options: ProjectOptions, folder: Path | None
    ) -> None:
        self._deployment = options.deploy(source)
        self._compiled = compile_for(self._deployment)
        for note in self._compiled.model.notes:
            _log.warning("%s", note)
        self._rendered = render(self._compiled)
        self._options = options
        self._folder = folder
        self._image: Image | None = None

    def build(self) -> None:
        """Needs no board, so it only warns of what `flash` or `transport` would miss."""
        try:
            check_device(self._deployment)
        except MicrotickError as error:
            _log.warning("the firmware will be built, but cannot be started yet: %s", error)
        self._build()

    def _build(self) -> None:
        with _shown(self._options.verbose):
            if self._folder:
                self._image = build_folder(self._folder, self._options.settings.named_workspace())
            else:
                self._image = build(self._compiled, to_start=False)

    def flash(self) -> None:
        """An emulator needs no flashing: it is given the image when the transport opens."""
        image, options = self._built(), self._deployment.device
        if self._deployment.is_on_silicon:
            with _shown(self._options.verbose):
                flash_image(image, options)

    def transport(self) -> Transport:
        return Transport(self._built(), self._compiled, self._options.verbose)

    def _built(self) -> Image:
        if self._image is None:
            raise UsageError("the project has not been built; call build() first")
        return self._image


def generate_project(
    template: Folder, module: Any, project_dir: Folder, options: Mapping[str, Any] | None = None
) -> Project:
    """`template` is a platform or a path that ends in one; `module` is `mod` or `(mod, params)`."""
    mod, params = module if isinstance(module, tuple) else (module, None)
    chosen = read_options(Path(template).name, None, None, options)
    return open_project(source_of(mod, params), chosen, Path(project_dir), use_existing=False)


def open_project(
    source: Path | RelaxModule, options: ProjectOptions, folder: Path | None, *, use_existing: bool
) -> Project:
    project = Project(source, options, folder)
    if folder and use_existing:
        _check_same(project._rendered, folder)
    elif folder:
        write_folder(project._rendered.files, folder)
    return project


def ready_transport(project: Project) -> Transport:
    """Builds the project, unless its device is missing."""
    check_device(project._deployment)
    project._build()
    return project.transport()


def source_of(mod: Any, params: Params) -> Path | RelaxModule:
    if isinstance(mod, str | os.PathLike):
        if params:
            raise UsageError(f"params does not apply: {mod} holds its weights")
        return Path(mod)
    from microtick.compiler.parameters import with_parameters

    return with_parameters(mod, params or {})


def _check_same(wanted: RenderedProject, folder: Path) -> None:
    """The host must know where the firmware keeps each tensor, which the header says."""
    manifest, board = read_manifest(folder)
    header = f"model/{wanted.manifest.model_name}.h"
    if (manifest, board.name) != (wanted.manifest, wanted.board.name) or (
        _layout(read_text(folder / header)) != _layout(wanted.files[header])
    ):
        raise UsageError(
            f"{folder} is for another model, board or kind of firmware; leave out use_existing",
            kind="project",
        )


def _layout(header: str) -> list[tuple[str, str]]:
    """The rest of a header differs between releases."""
    return re.findall(r"(\w+(?:ARENA_SIZE|LAYER_COUNT|PUT_\d+_(?:OFFSET|SIZE)))\s+(\d+)", header)


def _shown(verbose: bool) -> AbstractContextManager[None]:
    """Logs each subprocess on standard error, as -v does."""
    return logged_by(logging.StreamHandler(), logging.INFO) if verbose else nullcontext()
