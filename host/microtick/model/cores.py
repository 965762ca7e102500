"""Every core by its name, each with the most that it can have."""

import re
from dataclasses import replace

from microtick.model.target import Fpu, Isa, Pipeline, Target

_RISC_V = re.compile(r"rv32([ie]m?a?f?d?|g)(c?v?)((?:_[zx][a-z0-9]+)*)")


def _mainline(
    name: str, isa: Isa, fpu: Fpu, unit: str = "", pipeline: Pipeline = "single"
) -> Target:
    abi = f"-mfloat-abi={'soft' if fpu == 'none' else 'hard'}"
    flags = (f"-mcpu={name}", "-mthumb", *([f"-mfpu={unit}"] if unit else []), abi)
    return Target(name, "cortex_m", isa, fpu, pipeline, flags=flags)


def _baseline(name: str) -> Target:
    core = _mainline(name, "thumb1", "none")
    return replace(core, registers=8, counter="system")


def _risc_v(march: str, name: str = "") -> Target:
    parts = _RISC_V.fullmatch(march)
    assert parts
    letters, longer = parts[1].replace("g", "imafd") + parts[2], parts[3].split("_")[1:]
    is_small = letters[0] == "e"
    fpu: Fpu = "double" if "d" in letters else "single" if "f" in letters else "none"
    abi = "ilp32" + ("e" if is_small else {"none": "", "single": "f", "double": "d"}[fpu])
    return Target(
        name or march,
        "riscv",
        fpu=fpu,
        registers=12 if is_small else 28,  # less zero, sp, gp and tp
        extensions=(*letters[1:], *longer),
        # In that version the base set has the CSR instructions, and GCC finds its libraries.
        flags=(f"-march={march}", f"-mabi={abi}", "-misa-spec=2.2", "-mcmodel=medany"),
    )


NATIVE = Target("native", "host", fpu="double", counter="system")
CORES = (
    NATIVE,
    *map(_baseline, ("cortex-m0", "cortex-m0plus", "cortex-m1", "cortex-m23")),
    _mainline("cortex-m3", "portable", "none"),
    _mainline("cortex-m4", "dsp", "single", "fpv4-sp-d16"),
    _mainline("cortex-m7", "dsp", "double", "fpv5-d16", "dual"),
    _mainline("cortex-m33", "dsp", "single", "fpv5-sp-d16", "delayed"),
    _mainline("cortex-m35p", "dsp", "single", "fpv5-sp-d16", "delayed"),
    _M55 := _mainline("cortex-m55", "helium", "double", pipeline="beats"),
    # GCC 12 knows neither of these, and both run the M55's code.
    replace(_M55, name="cortex-m52"),
    replace(_M55, name="cortex-m85", prefetches_many=True),
    _risc_v("rv32imac_zba_zbb_zbs", "hazard3"),
    _risc_v("rv32imc", "esp32c3"),
)


def core_named(spelling: str) -> Target:
    """RISC-V extensions, as in `-march`, name a core too. Raises ValueError for no core."""
    name = spelling.strip().lower()
    if _RISC_V.fullmatch(name):
        return _risc_v(name)
    # As vendors write them: Cortex-M0+, Cortex M4F.
    name = re.sub(r"^cortex[-_ ]?(m\w+?)f?$", r"cortex-\1", name.replace("+", "plus"))
    for core in CORES:
        if core.name == name:
            return core
    raise ValueError(
        f"'{spelling}' is no core; use one of {', '.join(core.name for core in CORES)}, "
        "or a 32-bit RISC-V core's extensions, such as rv32imac_zba_zbb"
    )
