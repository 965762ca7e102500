"""The table of cores, held against what GCC says of each."""

import subprocess

import pytest

from microtick.model.cores import CORES, core_named
from microtick.targets.estimate.cores import MODELS

CORTEX_M = [core for core in CORES if core.family == "cortex_m"]


def macros(core):
    command = [core.compiler.require(), *core.flags, "-dM", "-E", "-"]
    lines = subprocess.check_output(command, input="", text=True).splitlines()
    return {line.split()[1]: line.split()[-1] for line in lines}


@pytest.mark.parametrize("core", CORTEX_M, ids=lambda core: core.name)
def test_a_cortex_m_has_what_its_flags_give(core):
    found = macros(core)
    assert core.has_dsp == ("__ARM_FEATURE_DSP" in found)
    assert bool(core.vector_bytes) == ("__ARM_FEATURE_MVE" in found)
    assert (core.registers == 8) == (found["__ARM_ARCH_ISA_THUMB"] == "1")
    precisions = int(found.get("__ARM_FP", 0))
    assert core.fpu == ("double" if precisions & 8 else "single" if precisions else "none")


@pytest.mark.parametrize(
    ("name", "fpu", "extensions"),
    [
        ("rv32ec", "none", "c"),
        ("rv32imafcv", "single", "m a f c v"),
        ("RV32GC", "double", "m a f d c"),
        ("rv32imac_zba_zbb_zbs", "none", "m a c zba zbb zbs"),
    ],
)
def test_a_risc_v_core_is_named_by_its_extensions(name, fpu, extensions):
    core = core_named(name)
    assert (core.family, core.fpu, core.extensions) == ("riscv", fpu, tuple(extensions.split()))
    assert {f"__riscv_{extension}" for extension in core.extensions} <= macros(core).keys()


def test_a_chips_fpu_can_only_be_less_than_its_cores():
    m7, m4 = core_named("cortex-m7"), core_named("cortex-m4")
    assert macros(m7.with_fpu("single"))["__ARM_FP"] == "4"
    assert "__ARM_FP" not in macros(m7.with_fpu("none"))
    assert m4.with_fpu("double") == m4


def test_helium_keeps_its_integers_without_an_fpu():
    defined = macros(core_named("cortex-m55").with_fpu("none"))
    assert (defined["__ARM_FEATURE_MVE"], defined.get("__ARM_FP")) == ("1", None)


def test_a_vendors_spelling_names_the_same_core():
    found = [core_named(each).name for each in ("Cortex-M0+", "Cortex M4F", "CORTEX_M33")]
    assert found == ["cortex-m0plus", "cortex-m4", "cortex-m33"]


@pytest.mark.parametrize("name", ["cortex-m5", "cortex-a53", "rv64gc", "rv32", "rv32imac_", ""])
def test_any_other_name_is_an_error(name):
    with pytest.raises(ValueError, match="is no core; use one of"):
        core_named(name)


def test_each_cycle_model_is_of_a_core():
    assert MODELS.keys() <= {core.name for core in CORES}
