"""<NAME>_STACK_SIZE against the stack that is used on QEMU, and the self test on the same runs."""

import functools
from dataclasses import replace

import pytest

from compiler.test_firmware_flags import every_kernel
from effort import IS_FULL, in_turns
from microtick.compiler import CompileOptions
from microtick.jobs.stages.self_test import self_tested
from microtick.model import TensorInfo
from microtick.model.cores import core_named
from microtick.model.stack import stack_bound
from microtick.sources.source import Network as Source
from modelkit.cases import CASES
from modelkit.networks import Network
from modelkit.running import run_models
from modelkit.targets import TARGETS

PROBE = """
#include "{name}.h"

void {name}_probe_reset(void *arena) {{ (void)arena; }}

int {name}_probe_run(void *arena)
{{
  volatile uint32_t *top, *word;
#ifdef __riscv
  __asm__ volatile("mv %0, sp" : "=r"(top));
#else
  __asm__ volatile("mov %0, sp" : "=r"(top));
#endif
  for (word = top - 3000; word < top; ++word) *word = 0xC5C5C5C5;
  const int status = {name}_self_test(arena);
  for (unsigned i = 0; i != {NAME}_LAYER_COUNT; ++i) {name}_run_layer(arena, i);
  for (word = top - 3000; *word == 0xC5C5C5C5; ++word) {{}}
  int32_t *report = (int32_t *)arena;
  report[0] = status, report[1] = 4 * (int32_t)(top - word), report[2] = {NAME}_STACK_SIZE;
  return 0;
}}
"""
# By name: the core, and where its code runs.
CORES = {
    "portable": (core_named("cortex-m3"), None),
    "thumb1": (TARGETS["thumb1"], None),
    "dsp": (TARGETS["dsp"], None),
    "helium": (TARGETS["helium"], None),
    "riscv": (core_named("rv32imafc"), "qemu_riscv32"),
}


def probed(models, folder, level="-O2", compiler="gcc", board=None):
    """For each: what its self test returned, the bytes of stack that it took, and its bound."""
    cases = []
    for model in models:
        name = f"{model.name}_probe"
        files = {
            f"{name}.c": PROBE.format(name=model.name, NAME=model.name.upper()),
            f"{name}.h": f"void {name}_reset(void *); int {name}_run(void *);\n",
        }
        report, arena_bytes = TensorInfo("", (3,), "int32", 0), max(model.arena_bytes, 12)
        probe = replace(model, name=name, files=files, inputs=(), outputs=(report,), feed=None)
        cases += [(model, []), (replace(probe, arena_bytes=arena_bytes), [[]])]
    results = run_models(cases, folder, [level], compiler, board)[1::2]
    return {m.name: each[0][0].tolist() for m, each in zip(models, results, strict=True)}


def with_test(path, core, **more):
    options = CompileOptions(core, **more)
    model = Source(path).compile(options)
    return self_tested(model, Source(path).reference(options, model))


def wide_window():
    """Clang unrolls its gathering, once for each width of padding."""
    n = Network()
    return n.finish(n.convolution(n.input([1, 12, 12, 1]), 4, taps=9))


def calling_libm():
    n = Network(dtype="float32")
    x = n.input([1, 8])
    huge = n.apply("MUL", [x, n.constant(n.rng.uniform(1e20, 1e30, 8).astype("f4"))], n.like(x))
    return n.finish(n.apply("SIN", [huge], n.like(x)))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    files = {"integers": every_kernel("int8")[0], "wide": wide_window(), "libm": calling_libm()}
    for name, data in (files | {"floats": every_kernel("float32")[0]}).items():
        (folder / f"{name}.tflite").write_bytes(data)
    return functools.cache(
        lambda core: [with_test(path, core) for path in sorted(folder.iterdir())]
    )


def check(found, most_bytes=2560):
    for name, (status, used, bound) in found.items():
        print(f"{name} used {used} of {bound} bytes")
        assert status == 0, name
        assert 0 < used <= bound <= most_bytes, name


@pytest.mark.parametrize(("core", "level"), list(in_turns(CORES, ["-O2", "-Os"])))
def test_the_bound_holds_under_gcc(core, level, corpus, tmp_path):
    check(probed(corpus(CORES[core][0]), tmp_path, level, board=CORES[core][1]))


@pytest.mark.parametrize("level", ["-O2", "-Os"] if IS_FULL else ["-O2"])
@pytest.mark.parametrize("core", list(TARGETS) if IS_FULL else ["helium"])
def test_the_bound_holds_under_clang(core, level, corpus, tmp_path):
    check(probed(corpus(CORES[core][0]), tmp_path, level, "clang"), most_bytes=4608)


@pytest.mark.full
@pytest.mark.parametrize("core", CORES)
def test_the_bound_holds_for_public_models(core, models, tmp_path):
    target, board = CORES[core]
    names = "kws kws_hybrid ad01_float_io mnist_lstm_int8 okay_nabu audio_preprocessor"
    paths = [*(models / f"{name}.tflite" for name in names.split()), models / "micro_kws_qdq.onnx"]
    compiled = [with_test(path, target) for path in paths]
    compiled.append(with_test(models / "strww.tflite", target, stream=1))
    compiled.append(with_test(models / "kws.tflite", target, name="banded", optimize="ram"))
    check(probed(compiled, tmp_path, board=board))


@pytest.mark.full
@pytest.mark.parametrize(("core", "compiler"), list(in_turns(TARGETS, ["gcc", "clang"])))
def test_the_bound_holds_for_rows_that_are_fed(core, compiler, models, tmp_path):
    """The self test feeds from a function of its own, which clang is taken to unroll."""
    least = functools.partial(with_test, models / "kws.tflite", CORES[core][0], optimize="ram")
    whole_bytes = stack_bound(least(), for_clang=compiler == "clang")
    most_bytes = whole_bytes + (2048 if compiler == "clang" else 512)
    check(probed([least(feeds_rows=True)], tmp_path, "-Os", compiler), most_bytes)


@pytest.mark.full
@pytest.mark.parametrize("part", range(4))
def test_the_bound_and_the_self_test_hold_for_every_operator(part, tmp_path):
    models = []
    for index, (name, (build, types)) in [*enumerate(CASES.items())][part::4]:
        n = Network(index, types[index % len(types)])
        (path := tmp_path / f"case_{name.lower()}.tflite").write_bytes(n.finish(build(n)))
        models.append(with_test(path, TARGETS["dsp"]))
    check(probed(models, tmp_path))
