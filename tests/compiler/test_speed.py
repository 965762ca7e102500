"""Each pipeline's order and copied weights, against TensorFlow Lite Micro.

MICROTICK_TEST_SEEDS=200 makes the sweep longer.
"""

import os
from dataclasses import replace

import pytest

from compiler import test_kernels as layers
from compiler.random_layers import RandomModel
from compiler.test_plans import network
from microtick.compiler import CompileOptions, compile_model
from microtick.compiler.options import SlowFlash
from modelkit.oracle import assert_same, oracle_outputs, varied_samples
from modelkit.running import run_models
from modelkit.targets import TARGETS

SEEDS = int(os.environ.get("MICROTICK_TEST_SEEDS", "10"))
PIPELINES = ("single", "delayed", "dual")


def check(cases, folder):
    """Cases are (file, model)."""
    runs = [(model, varied_samples(model.inputs, 4, 0)) for _, model in cases]
    results = run_models(runs, folder)
    for (path, model), (_, samples), actual in zip(cases, runs, results, strict=True):
        wanted = oracle_outputs(path.read_bytes(), samples, len(model.outputs))
        kernels = "; ".join(f"{layer.signature} by {layer.kernel}" for layer in model.layers)
        assert_same(actual, wanted, f"{model.name}: {kernels}")


def written(random, outputs, path):
    path.write_bytes(random.to_bytes(*outputs))
    return path


@pytest.mark.parametrize("pipeline", PIPELINES[1:])
def test_kernels_are_bit_exact_in_each_pipelines_order(pipeline, tmp_path):
    builds = [layers.conv, layers.depthwise, layers.fully_connected]
    builds = [*builds, *builds, layers.deep_conv, layers.wide_depthwise]
    cases = []
    for seed in range(SEEDS * 8 // 5):
        build = builds[seed % len(builds)]
        is_wide = seed % 5 == 1 and build not in layers.INT8_ONLY
        random = RandomModel([seed, len(pipeline), 19], "int16" if is_wide else "int8")
        path = written(random, build(random), tmp_path / f"case_{seed}.tflite")
        plain = compile_model(path, CompileOptions(TARGETS["dsp"]))
        kernels = tuple((each.signature, random.pick(*each.candidates)) for each in plain.layers)
        options = CompileOptions(replace(TARGETS["dsp"], pipeline=pipeline), kernels=kernels)
        cases.append((path, compile_model(path, options)))
    check(cases, tmp_path)


@pytest.mark.parametrize(("isa", "first"), [("portable", 0), ("dsp", 1000), ("helium", 2000)])
def test_weights_give_the_same_results_wherever_they_lie(isa, first, tmp_path):
    cases = []
    for seed in range(first, first + SEEDS // 10):
        random = RandomModel([seed, 19])
        block = random.input((1, 12, 12, random.channels()))
        for _ in range(2):
            block = random.depthwise(random.conv(block, plain=True), multiplier=1, plain=True)
        outputs = [random.fully_connected(random.relu(block))]
        path = written(random, outputs, tmp_path / f"case_{seed}.tflite")
        usual = compile_model(path, CompileOptions(TARGETS[isa]))
        options = CompileOptions(TARGETS[isa], f"all_{seed}", optimize="speed", ample_weights=0)
        whole = compile_model(path, options)
        assert (whole.resident_weight_bytes, whole.staged_weight_bytes) == (usual.weight_bytes, 0)
        limit = usual.arena_bytes + usual.weight_bytes // 8
        options = replace(options, name=f"part_{seed}", max_arena=limit, slow_flash=SlowFlash(9, 0))
        part = compile_model(path, options)
        assert usual.arena_bytes < part.arena_bytes <= limit
        assert part.resident_weight_bytes < part.weight_bytes
        assert part.resident_weight_bytes + part.staged_weight_bytes
        cases += [(path, whole), (path, part)]
    check(cases, tmp_path)


@pytest.mark.parametrize(("isa", "first"), [("portable", 0), ("dsp", 1000)])
def test_copies_in_idle_room_disturb_nothing_and_take_no_arena(isa, first, tmp_path):
    cases = []
    for seed in range(first, first + SEEDS // 5):
        path = tmp_path / f"case_{seed}.tflite"
        path.write_bytes(network(seed, "int8")[0])
        options = CompileOptions(TARGETS[isa], optimize=("balanced", "ram")[seed % 2])
        model = compile_model(path, replace(options, slow_flash=SlowFlash(100, 0)))
        assert model.arena_bytes == compile_model(path, options).arena_bytes
        cases.append((path, model))
    assert any(model.staged_weight_bytes for _, model in cases)
    check(cases, tmp_path)
