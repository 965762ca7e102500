"""Building a project: configure, compile the model, size its stack, and link."""

import logging
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

from microtick.errors import CheckError, ToolError, UsageError
from microtick.model.code import Calls
from microtick.system import process, progress
from microtick.system.cache import cache_root, cached_texts, content_key
from microtick.system.locks import exclusive
from microtick.targets.boards import Board, Platform
from microtick.targets.firmware import elf, fit, image, kconfig, paths, reads, stack
from microtick.targets.firmware.code.signature import check_signatures
from microtick.targets.firmware.code.symbols import CodeSymbols
from microtick.targets.firmware.complaint import as_given, first_complaint
from microtick.targets.firmware.image import Image, load_image
from microtick.targets.firmware.manifest import Manifest, library_of, read_manifest
from microtick.targets.firmware.options import FirmwareOptions
from microtick.targets.firmware.package import cmake_package
from microtick.targets.firmware.project import RenderedProject
from microtick.targets.firmware.toolchain import Toolchain, find_toolchain
from microtick.targets.firmware.workspace import Workspace

# Part of the cache key: raise it when the same project would be built or measured differently.
_RECIPE = "1"
_STEP_LIMIT_S = 3600
_CONFIGURATION = ("*.conf", "*.overlay", "Kconfig", "VERSION", "boards/*", "socs/*")

_log = logging.getLogger(__name__)


def build_cached(project: RenderedProject, workspace: Workspace | None = None) -> Image:
    toolchain = find_toolchain(project.manifest, project.board, workspace)
    paths.check_cache(project.manifest.platform)
    key = [_RECIPE, toolchain.identity]
    if app := project.manifest.app:
        # Zephyr looks for these by name, and Ninja would not notice a new one.
        found = (path for pattern in _CONFIGURATION for path in Path(app).glob(pattern))
        key += map(str, [cmake_package(), *sorted(found)])

    def build(folder: Path, *, follow: bool = False) -> None:
        _Build(folder, project.manifest, project.board, toolchain).run(follow=follow)

    # Zephyr and the user's code lie outside the project, so the key says nothing of their files.
    if not (toolchain.workspace or project.manifest.calls):
        return load_image(cached_texts("builds", project.files, *key, then=build))
    folder = cached_texts("builds", project.files, *key)
    with exclusive(f"the project {folder}"):
        if not reads.is_current(folder / image.BUILD_FOLDER, folder / image.RECORD):
            build(folder, follow=True)
        return load_image(folder)


def build_folder(folder: Path, workspace: Workspace | None = None) -> Image:
    """Builds a generated project, as the user may have edited it, in its build/ folder."""
    manifest, board = read_manifest(folder)
    FirmwareOptions(manifest.platform).check(board)
    folder = folder.resolve()
    place = _place_for(folder, manifest.platform)
    toolchain = find_toolchain(manifest, board, workspace or _earlier_zephyr(place))
    with exclusive(f"the project {place}"):
        try:
            if place != folder:
                _copy_project(folder, place)
            # Zephyr's files are left to Ninja here, as a fresh build would undo a menuconfig.
            _Build(place, manifest, board, toolchain).run(follow=bool(manifest.calls))
        except OSError as error:
            message = f"cannot build in {error.filename or folder}: {error.strerror}"
            raise UsageError(message, kind="file") from error
        return load_image(place)


def _place_for(folder: Path, platform: Platform) -> Path:
    """The folder itself, or one in the cache where its path would break the build."""
    cause = paths.obstacle(folder, platform)
    if cause is None:
        return folder
    paths.check_cache(platform)
    copy = cache_root() / "projects" / content_key(os.fsencode(folder))
    _log.warning("%s; building a copy in %s", cause, copy)
    return copy


def _copy_project(folder: Path, copy: Path) -> None:
    """The copy keeps its build folder."""
    for old in copy.glob("*"):
        if old.is_file():
            old.unlink()
        elif old.name != image.BUILD_FOLDER:
            shutil.rmtree(old)
    ignore = shutil.ignore_patterns(image.BUILD_FOLDER, ".*")
    shutil.copytree(folder, copy, ignore=ignore, dirs_exist_ok=True)


def _earlier_zephyr(folder: Path) -> Workspace | None:
    """The tree that the folder was last built with, unless the user now names another."""
    try:
        return None if os.environ.get("ZEPHYR_BASE") else load_image(folder).workspace
    except UsageError:
        return None


class _Build:
    def __init__(
        self, folder: Path, manifest: Manifest, board: Board, toolchain: Toolchain
    ) -> None:
        self._folder = folder
        self._manifest = manifest
        self._board = board
        self._toolchain = toolchain
        self._build = folder / image.BUILD_FOLDER
        self._generated = folder / image.GENERATED_FOLDER
        self._log = self._generated / "build.log"

    def run(self, *, follow: bool = False) -> None:
        with reads.followed(self._build, self._toolchain.workspace) if follow else nullcontext():
            self._run()

    def _run(self) -> None:
        calls, built = self._manifest.calls, image.elf_path(self._folder, self._manifest.platform)
        on_host = self._board.kind == "host"
        runs_a_model_on_a_core = not (on_host or self._manifest.app)
        stack_size = stack_needed = None
        with progress.step(f"Building for {self._board.name} ({self._manifest.platform})"):
            self._configure()
            if calls:
                self._compile_code(calls)
            if runs_a_model_on_a_core:
                stack_size, stack_needed = self._size_stack()
            self._step([self._toolchain.cmake, "--build", self._build])
        if calls and built.exists():
            check_signatures(built, calls)
        if runs_a_model_on_a_core:
            self._check_holds_model(built)
        lines = (self._generated / "tools.txt").read_text().splitlines()
        tools = {key: value for key, _, value in (line.partition("=") for line in lines) if value}
        image.save_record(
            self._folder,
            self._toolchain.workspace,
            **({"flash_bytes": None, "ram_bytes": None} if on_host else self._memory_use(built)),
            stack_size_bytes=stack_size,
            stack_needed_bytes=stack_needed,
            flags=tools.pop("flags"),
            tools=tools,
        )

    def _memory_use(self, built: Path) -> dict[str, object]:
        """What lies in a region that the user named takes none of the board's RAM or flash."""
        (flash, ram), placed = elf.memory_use(built), {}
        for part, place in self._manifest.placement.parts.items():
            placed[part] = size = max(elf.section_use(built)[f".mt_{part}"])
            if place.flag != "--tcm" and place.region != "RAM":
                flash, ram = (flash, ram - size) if place.is_ram else (flash - size, ram)
        return {"flash_bytes": flash, "ram_bytes": ram, "placed_bytes": placed}

    def _configure(self) -> None:
        """Starts afresh unless this toolchain has configured this very folder before."""
        stamp = self._generated / "configured.txt"
        identity = f"{self._folder}\n{self._toolchain.identity}".encode()
        reusable = stamp.exists() and stamp.read_bytes() == identity
        if not reusable and (self._build / "CMakeCache.txt").exists():
            shutil.rmtree(self._build)
        self._generated.mkdir(parents=True, exist_ok=True)
        (self._folder / image.RECORD).unlink(missing_ok=True)
        self._log.write_bytes(b"")
        if not reusable:
            self._step(self._configure_command())
            stamp.write_bytes(identity)

    def _configure_command(self) -> process.Command:
        if not (app := self._manifest.app):
            return self._toolchain.configure(self._folder, self._build)
        return self._toolchain.configure(
            Path(app),
            self._build,
            f"-DEXTRA_ZEPHYR_MODULES={self._folder.as_posix()}",
            f"-Dmicrotick_DIR={cmake_package().as_posix()}",
            '-DCONFIG_KERNEL_BIN_NAME="zephyr"',
        )

    def _check_holds_model(self, built: Path) -> None:
        """With no `main` to ask for, an image links even if it has nothing in it."""
        entry = f"{self._manifest.model_name}_run"
        if elf.lacks_function(built, entry):
            raise ToolError(
                f"the build left the model out: {built} has no function {entry}; "
                f"check the project's CMakeLists.txt and src/ (log: {self._log})",
                kind="build",
            )

    def _compile(self, target: str) -> None:
        # ccache would not restore the call graphs.
        self._step(
            [self._toolchain.cmake, "--build", self._build, "--target", target], CCACHE_DISABLE="1"
        )

    def _compile_code(self, calls: Calls) -> None:
        self._compile("mt_code_files")
        CodeSymbols(self._generated).check_defined(calls)

    def _stack_use(self) -> stack.StackUse:
        name, calls = self._manifest.model_name, self._manifest.calls
        self._compile(library_of(name))
        graphs = [path.read_text(errors="replace") for path in self._build.rglob("*.ci")]
        for function in calls.functions if calls else ():
            graphs = [
                each.replace(f'"{function.cxx_symbol}"', f'"{function.symbol}"') for each in graphs
            ]
        entries = [f"{name}_{entry}" for entry in ("reset", "run", "run_layer", "feed_rows")]
        if not (graphs or calls):
            return stack.analyse_objects([*self._build.rglob("*.su")], entries)
        return stack.analyse(graphs, entries, foreign=calls is not None)

    def _size_stack(self) -> tuple[int, int | None]:
        """The size, and what is needed if that is known."""
        name, limits, use = self._manifest.title, self._board.stack, self._stack_use()
        needed = use.needed(limits)
        known = needed if use.bounded or not self._manifest.calls else None
        setting = (self._generated / "stack_size.txt").read_text()
        if setting == "auto":
            size = use.recommended(limits)
            header = self._generated / "mt_stack_size.h"
            if header.read_text() != (text := f"#define MT_STACK_BYTES {size}\n"):
                header.write_text(text)
            return size, known
        if not setting.isdigit():
            message = f'stack_size in cmake/firmware.cmake is "{setting}"; set bytes, or auto'
            raise UsageError(message, kind="project")
        if int(setting) < needed:
            raise CheckError(
                f"a stack of {setting} bytes is too small: {name} needs {needed} "
                f"({use.nbytes} itself, the rest for the firmware); "
                f"set --stack-size {use.recommended(limits)}, or auto",
                kind="stack_too_small",
                details={"stack": {"size_bytes": int(setting), "needed_bytes": needed}},
            )
        return -(-int(setting) // 8) * 8, known

    def _step(self, command: process.Command, **variables: str) -> None:
        workspace = self._toolchain.workspace
        # These let ccache, which Zephyr uses where it is installed, serve one project from another.
        sharing = {"CCACHE_BASEDIR": str(self._folder), "CCACHE_NOHASHDIR": "1"}
        finished = process.run(
            command,
            timeout_s=_STEP_LIMIT_S,
            cwd=workspace.top if workspace else self._folder,
            env={**sharing, **self._toolchain.env, **variables},
        )
        with self._log.open("a", encoding="utf-8") as log:
            log.write(finished.output)
        if finished.status != 0:
            manifest, board = self._manifest, self._board
            if manifest.app:  # which has its own idea of the board's memories
                board = board.model_copy(update=kconfig.sizes(kconfig.read_config(self._build)))
            fit.check_link(finished.output, manifest.title, board, manifest.placement)
            complaint = as_given if manifest.calls or manifest.app else first_complaint
            cause = complaint(finished.output) if finished.status else "it did not end"
            raise ToolError(f"the build failed: {cause} (log: {self._log})", kind="build")
