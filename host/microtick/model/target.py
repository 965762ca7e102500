"""What a core can do. The compiler, the boards and the estimate all ask this one record."""

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from microtick.system import tools
from microtick.system.tools import Tool

Family = Literal["cortex_m", "riscv", "host"]
Fpu = Literal["none", "single", "double"]

Isa = Literal["portable", "thumb1", "dsp", "helium"]
"""A set of kernels: in plain C, for Armv6-M, for Arm's DSP extension, or for MVE too."""

Pipeline = Literal["single", "delayed", "dual", "beats"]
"""What assembly is ordered for: one instruction a cycle; the same, with some results a cycle late;
two a cycle, behind a data cache; or vectors whose halves overlap if their units differ."""

_FALLS_BACK_ON: dict[Isa, tuple[Isa, ...]] = {
    "helium": ("dsp", "portable"),
    "dsp": ("portable",),
    "thumb1": ("portable",),
}
_COMPILERS = {"cortex_m": tools.ARM_GCC, "riscv": tools.RISCV_GCC, "host": tools.HOST_CC}


@dataclass(frozen=True)
class Target:
    """The compiler's cache goes by its `repr`, which leaves out what cannot change the C."""

    name: str
    family: Family
    """Names the folder of firmware that all its cores share."""
    isa: Isa = "portable"
    """The most capable kernels that it runs."""
    fpu: Fpu = "none"
    pipeline: Pipeline = "single"
    registers: int = 14
    """How many an ordinary instruction can compute in."""
    extensions: tuple[str, ...] = ()
    """Of RISC-V, such as "m" and "zbb"."""
    prefetches_many: bool = False
    """Whether its data prefetcher follows more than one stream."""
    flags: tuple[str, ...] = field(default=(), repr=False)
    """For GCC, wherever Zephyr does not choose them."""
    counter: Literal["core", "register", "system"] = field(default="core", repr=False)
    """Its own cycle counter, a peripheral's register, or the operating system's timer."""

    @property
    def kernel_sets(self) -> tuple[Isa, ...]:
        """All that it runs, the most capable first."""
        return (self.isa, *_FALLS_BACK_ON.get(self.isa, ()))

    @property
    def has_dsp(self) -> bool:
        return "dsp" in self.kernel_sets

    @property
    def vector_bytes(self) -> int:
        return 16 if "helium" in self.kernel_sets else 0

    @property
    def compiler(self) -> Tool:
        return _COMPILERS[self.family]

    @property
    def qemu(self) -> Tool:
        return tools.RISCV_QEMU if self.family == "riscv" else tools.QEMU

    def with_fpu(self, fpu: Fpu) -> "Target":
        """A Cortex-M in a chip whose FPU may be less than the most that the core can have."""
        if self.family != "cortex_m" or get_args(Fpu).index(fpu) >= get_args(Fpu).index(self.fpu):
            return self
        if fpu == "single":
            flags = [flag.replace("v5-d16", "v5-sp-d16") for flag in self.flags]
        elif self.vector_bytes:  # its integers need the FPU's registers, which "soft" forbids
            flags = [f"{self.flags[0]}+nofp", "-mthumb", "-mfloat-abi=softfp"]
        else:
            flags = [flag for flag in self.flags if not flag.startswith(("-mfpu", "-mfloat"))]
            flags.append("-mfloat-abi=soft")
        return replace(self, fpu=fpu, flags=tuple(flags))
