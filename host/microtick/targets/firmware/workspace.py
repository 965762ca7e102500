"""Finding the user's Zephyr workspace, and calling west in it."""

import configparser
import os
import re
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_config_path

from microtick.errors import ToolError, UsageError
from microtick.system import process, tools
from microtick.system.files import read_text, write_atomically
from microtick.system.versioned import FileFormat

WEST = (sys.executable, "-m", "west")

_SETTINGS = FileFormat("zephyr", "is damaged")
_TOOLCHAIN_VARIABLES = ("ZEPHYR_TOOLCHAIN_VARIANT", "ZEPHYR_SDK_INSTALL_DIR")
# What Zephyr's CMake takes from the environment: first, what is meant to change a board.
_BOARD_VARIABLES = re.compile(
    r"(EXTRA_)?(CONF_FILE|DTC_OVERLAY_FILE)|OVERLAY_CONFIG|DTS_EXTRA_CPPFLAGS|SHIELD|SNIPPET"
    r"|FILE_SUFFIX|APPLICATION_CONFIG_DIR"
)
_BUILD_VARIABLES = re.compile(
    r"EXTRA_\w+FLAGS|ZEPHYR_(?!BASE$)\w+|\w*TOOLCHAIN_\w+|CROSS_COMPILE|APP_DIR"
    r"|EXTRA_ZEPHYR_MODULES|BOARD_EXTENSIONS|(ARCH|BOARD|DTS|MODULE_EXT|SCA|SNIPPET|SOC)_ROOT"
    r"|\w+_VERSION_CUSTOMIZATION|SIGNING_SCRIPT|IMGTOOL|OPENOCD(_DEFAULT_PATH)?"
)
_BOARD_OPTION = "build.cmake-args"


@dataclass(frozen=True)
class Workspace:
    top: Path
    """Where .west is."""
    base: Path
    """Zephyr's own folder."""

    @property
    def version(self) -> str:
        fields = dict(re.findall(r"(\w+) *= *(\d+)", read_text(self.base / "VERSION")))
        return ".".join(
            fields.get(key, "0") for key in ("VERSION_MAJOR", "VERSION_MINOR", "PATCHLEVEL")
        )

    def is_at_least(self, major: int, minor: int) -> bool:
        return tuple(map(int, self.version.split("."))) >= (major, minor)

    @property
    def least_python(self) -> str | None:
        return self._stated("python.cmake", r"set\(PYTHON_MINIMUM_REQUIRED ([\d.]+)")

    @property
    def least_cmake(self) -> str | None:
        return self._stated("zephyr_default.cmake", r"cmake_minimum_required\(VERSION (\d+\.\d+)")

    def _stated(self, module: str, pattern: str) -> str | None:
        path = self.base / "cmake" / "modules" / module
        found = re.search(pattern, read_text(path)) if path.is_file() else None
        return found[1] if found else None

    @property
    def state(self) -> str:
        """Changes when Zephyr is moved, upgraded or checked out anew. reads.py follows edits."""
        stamps = [self.base / name for name in ("VERSION", "west.yml", ".git/logs/HEAD")]
        times = [path.stat().st_mtime_ns for path in stamps if path.exists()]
        return f"{self.base} {self.version} {times}"

    @property
    def settings(self) -> dict[str, str]:
        """The environment variables, and west's options, that shape a build."""
        patterns = (_BOARD_VARIABLES, _BUILD_VARIABLES)
        names = (name for name in os.environ if any(each.fullmatch(name) for each in patterns))
        variables = {name: os.environ[name] for name in sorted(names)}
        return variables | self._west_options("manifest.", _BOARD_OPTION)

    @property
    def may_change_boards(self) -> bool:
        """Whether those can make a board other than its file says."""
        return any(
            _BOARD_VARIABLES.fullmatch(name) or name == _BOARD_OPTION for name in self.settings
        )

    @property
    def manifest(self) -> Path:
        options = self._west_options("manifest.")
        return (
            self.top / options.get("manifest.path", "") / options.get("manifest.file", "west.yml")
        )

    def _west_options(self, *prefixes: str) -> dict[str, str]:
        from west.configuration import Configuration, MalformedConfig

        try:
            options = sorted(Configuration(self.top).items())
        except (MalformedConfig, configparser.Error):
            return {}  # west itself will say what is wrong
        return {name: value for name, value in options if name.startswith(prefixes)}

    def run(self, command: process.Command, timeout_s: float) -> process.Exited:
        return process.run(command, timeout_s=timeout_s, cwd=self.top, env=self.environment())

    def environment(self, compiler: tools.Tool = tools.ARM_GCC) -> dict[str, str]:
        """The user's choice of toolchain stands. Next comes `compiler`, and then Zephyr's SDK."""
        env = dict(os.environ, ZEPHYR_BASE=str(self.base))
        env["PATH"] = os.pathsep.join([env.get("PATH", ""), sysconfig.get_path("scripts")])
        gcc = _gcc_by_default(compiler)
        if gcc and compiler is tools.ARM_GCC:
            env["ZEPHYR_TOOLCHAIN_VARIANT"] = "gnuarmemb"
            env["GNUARMEMB_TOOLCHAIN_PATH"] = str(_toolchain_root(gcc))
        elif gcc:
            env["ZEPHYR_TOOLCHAIN_VARIANT"] = "cross-compile"
            env["CROSS_COMPILE"] = str(_toolchain_root(gcc) / "bin" / gcc.stem.removesuffix("gcc"))
        return env


def may_find_more_tools() -> bool:
    """Whether a build may find tools that are not on PATH: in Zephyr's SDK, or by a variable."""
    variant = "gnuarmemb" if _gcc_by_default() else os.environ.get("ZEPHYR_TOOLCHAIN_VARIANT")
    named = os.environ.get("ZEPHYR_SDK_INSTALL_DIR") or os.environ.get("OPENOCD")
    return bool(named) or not variant or variant.startswith("zephyr")


def _gcc_by_default(compiler: tools.Tool = tools.ARM_GCC) -> Path | None:
    chosen = any(os.environ.get(name) for name in _TOOLCHAIN_VARIABLES)
    return None if chosen else compiler.find()


def find_workspace(zephyr_base: Path | None = None) -> Workspace | None:
    """From the argument, ZEPHYR_BASE, an enclosing workspace, or what `setup` saved."""
    if zephyr_base is not None:
        return workspace_at(zephyr_base, "--zephyr-base")
    if os.environ.get("ZEPHYR_BASE"):
        return workspace_at(Path(os.environ["ZEPHYR_BASE"]), "ZEPHYR_BASE")
    return _workspace_around(Path.cwd()) or _saved()


def require_workspace() -> Workspace:
    if workspace := find_workspace():
        return workspace
    raise ToolError(
        "no Zephyr workspace was found; run `microtick setup` to fetch one, "
        "or `microtick setup --zephyr-base DIR` to use yours",
        kind="missing_tool",
    )


def workspace_at(path: Path, origin: str) -> Workspace:
    """`path` is Zephyr's folder, or the top of its workspace."""
    path = path.expanduser().resolve()
    top = _top_around(path)
    if top and _is_zephyr(path):
        return Workspace(top, path)
    if top == path and (workspace := _workspace_around(path)):
        return workspace
    if _is_zephyr(path):
        cause = f"is in no west workspace; run `west init -l {path}` and `west update`"
    else:
        cause = "is not a Zephyr tree; name the folder that has Kconfig.zephyr"
    raise UsageError(f"{origin}: {path} {cause}", kind="zephyr")


def remember(workspace: Workspace) -> None:
    write_atomically(_settings_file(), _SETTINGS.text({"zephyr_base": str(workspace.base)}))


def _settings_file() -> Path:
    return user_config_path("microtick") / "settings.json"


def _saved() -> Workspace | None:
    try:
        base = _SETTINGS.parse("settings", read_text(_settings_file()))["zephyr_base"]
        return workspace_at(Path(base), "the saved workspace")
    except (OSError, ValueError, TypeError, KeyError, UsageError):
        return None


def _is_zephyr(path: Path) -> bool:
    return (path / "Kconfig.zephyr").is_file() and (path / "VERSION").is_file()


def _top_around(path: Path) -> Path | None:
    return next((each for each in (path, *path.parents) if (each / ".west").is_dir()), None)


def _workspace_around(path: Path) -> Workspace | None:
    top = _top_around(path)
    if top is None:
        return None
    config = configparser.ConfigParser(interpolation=None)
    try:
        config.read_string(read_text(top / ".west" / "config"))
    except UsageError:
        pass  # without a config, the usual folder
    except configparser.Error:
        return None
    named = [config.get(*key, fallback="") for key in (("zephyr", "base"), ("manifest", "path"))]
    bases = (top / name for name in (*named, "zephyr") if name)
    return next((Workspace(top, base) for base in bases if _is_zephyr(base)), None)


def _toolchain_root(gcc: Path) -> Path:
    """The folder above bin/. A link leads there, unless it is ccache's, which stands in for gcc."""
    for folder in [gcc.parent, *map(Path, os.get_exec_path())]:
        real = (folder / gcc.name).resolve()
        if real.is_file() and real.name.startswith(gcc.stem):
            return real.parents[1]
    return gcc.parents[1]
