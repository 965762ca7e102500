"""Building for a bare Cortex-M with zig's clang and lld, where there is no GCC."""

from dataclasses import dataclass
from pathlib import Path

from microtick.errors import ToolError
from microtick.model import Target
from microtick.system import process, progress, zig
from microtick.system.cache import cached_folder, content_key
from microtick.system.resources import FIRMWARE_TEMPLATES
from microtick.targets.firmware.complaint import first_complaint

# The first two keep clang from calling __aeabi_memcpy for memcpy, and from needing errno.
FLAGS = ("-meabi", "gnu", "-fno-math-errno")

_FILES = FIRMWARE_TEMPLATES / "zig"
_HEADERS = ("include", "libc/include/arm-linux-musl", "libc/include/generic-musl")
_MUSLS_OWN_HEADERS = ("src/include", "src/internal", "arch/generic")
_OF_MUSL = (
    *("erff", "expm1f", "powf", "powf_data", "exp2f_data"),
    *("__math_invalidf", "__math_oflowf", "__math_uflowf", "__math_xflowf"),
)
_WITH_FPU = {"single": "cortex_m4+vfp4d16sp", "double": "cortex_m7+fp_armv8d16"}
_BUILD_LIMIT_S = 600


@dataclass(frozen=True)
class Clang:
    zig: Path
    core: Target

    @property
    def compiler(self) -> process.Command:
        headers = (f"-isystem{folder}" for folder in self._headers)
        return [self.zig, "clang", "--target=arm-none-eabi", *FLAGS, *headers]

    @property
    def linker(self) -> process.Command:
        return [self.zig, "ld.lld", f"-L{self._runtime()}"]

    @property
    def cmake_options(self) -> tuple[str, ...]:
        headers = ";".join(folder.as_posix() for folder in self._headers)
        return (
            f"-DCMAKE_TOOLCHAIN_FILE={(_FILES / 'toolchain.cmake').as_posix()}",
            f"-DMT_ZIG={self.zig.as_posix()}",
            f"-DMT_ZIG_RUNTIME={self._runtime().as_posix()}",
            f"-DCMAKE_C_FLAGS={' '.join(FLAGS)}",
            f"-DCMAKE_C_STANDARD_INCLUDE_DIRECTORIES={headers}",
        )

    @property
    def _headers(self) -> list[Path]:
        return [self.zig.parent / "lib" / name for name in _HEADERS]

    def _runtime(self) -> Path:
        """The folder of libm.a, which has the compiler's helpers too. Later cores run its code."""
        core, library = self.core, self.zig.parent / "lib"
        cpu = "cortex_m0" if "thumb1" in core.kernel_sets else _WITH_FPU.get(core.fpu, "cortex_m3")
        abi = "eabihf" if "-mfloat-abi=hard" in core.flags else "eabi"
        musl, own = library / "libc/musl", _FILES / "math.c"
        headers = [*(musl / name for name in _MUSLS_OWN_HEADERS), *self._headers]
        includes = (f"-I{each}" for each in headers)
        arguments = [
            *("-target", f"thumb-freestanding-{abi}", "-mcpu", cpu, "-ffunction-sections"),
            *("-fdata-sections", "-fno-builtin", "-fno-unwind-tables", "-fomit-frame-pointer"),
            *("-cflags", "-fbuiltin", "-ffp-contract=off", *includes, "--"),
            *(musl / "src/math" / f"{name}.c" for name in _OF_MUSL),
            *(own, library / "compiler_rt.zig"),
        ]

        def build(folder: Path) -> None:
            command = [*zig.build_library(self.zig, folder / "libm.a"), *map(str, arguments)]
            with progress.step(f"Compiling clang's library for the {core.name}, once"):
                built = process.run(command, timeout_s=_BUILD_LIMIT_S, cwd=folder)
            if built.status != 0:
                cause = first_complaint(built.output)
                raise ToolError(f"clang's library did not build: {cause}", kind="build")

        version = str(self.zig.stat().st_mtime_ns)
        key = content_key(version, own.read_bytes(), *map(str, arguments))
        return cached_folder("runtimes", key, build)


def in_place_of_gcc(core: Target) -> Clang | None:
    """None where GCC is there, or nothing else will do. A missing GCC is then for the caller."""
    if core.family != "cortex_m" or core.compiler.find():
        return None
    if program := zig.find_zig():
        return Clang(program, core)
    message = f"{core.compiler.missing} (or, with pip alone: {zig.INSTALL})"
    raise ToolError(message, kind="missing_tool")
