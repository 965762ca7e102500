"""`smlal-3x4` keeps three sums in 64 bits. These layers fill its fields, and go just beyond.

MICROTICK_TEST_SEEDS=200 makes the sweep longer.
"""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from compiler.random_layers import NONE, RELU, SAME
from compiler.test_matrix_kernels import expected_outputs
from compiler.test_plans import with_longest_chains
from compiler.test_speed import PIPELINES, SEEDS
from microtick.compiler import CompileOptions, compile_model
from microtick.compiler.frontends import import_model
from microtick.compiler.passes import optimize
from microtick.compiler.pipeline import compile_plan
from microtick.compiler.source import read_model
from modelkit import products
from modelkit.networks import Network
from modelkit.oracle import assert_same, varied_samples
from modelkit.running import run_models
from modelkit.targets import TARGETS
from modelkit.writer import ModelWriter

KERNEL = "smlal-3x4"
LARGEST_SUM = 2**20 - 2**11 - 1
CHANNELS = 23
# The first shows an error of one in a sum near zero. With the second, no sum is clamped.
FINE, COARSE = 0.45, 2.0**-13.1


def compiled(data, path, pipeline="single"):
    path.write_bytes(data)
    core = replace(TARGETS["dsp"], pipeline=pipeline)
    return compile_model(path, CompileOptions(core, optimize="speed"))


def assert_exact(cases, folder, compiler, dtype="int8"):
    """Cases are (file, model, samples)."""
    results = run_models([case[1:] for case in cases], folder, compiler=compiler)
    for (path, model, samples), actual in zip(cases, results, strict=True):
        assert_same(actual, expected_outputs(path, samples, dtype), model.name)


def filling_layer(rng, largest, zero, factor, fused=NONE, width=30):
    """A pointwise layer, and its weights. Sums reach `largest` or its negative, by channel.

    Neighbours have the same signs or opposite ones, so they are at their extremes together.
    """
    total = 2 * min(largest, 2**20) // 255  # of the magnitudes
    sizes = np.array([127] * (total // 127) + [total % 127] + [0] * 6)
    signs = rng.choice([-1, 1], (CHANNELS, 1)) * rng.choice([-1, 1], sizes.size)
    weights = signs * rng.permuted(np.tile(sizes, (CHANNELS, 1)), axis=1)
    ends = np.sort([(-128 - zero) * weights, (127 - zero) * weights], axis=0).sum(axis=2)
    bias = np.where(rng.random(CHANNELS) < 0.5, -largest - ends[0], largest - ends[1])
    factors = factor * rng.uniform(0.9, 1, CHANNELS)
    w = ModelWriter()
    x = w.tensor((1, 1, width, sizes.size), "int8", 1.0, zero)
    y = w.tensor((1, 1, width, CHANNELS), "int8", 1.0, -128 * (fused == RELU))
    filters = w.constant(weights[:, None, None].astype(np.int8), factors)
    operands = [x, filters, w.constant(bias.astype(np.int32), factors)]
    fields = {"padding": SAME, "strideH": 1, "strideW": 1, "fusedActivationFunction": fused}
    w.operator("CONV_2D", operands, [y], "Conv2DOptions", **fields)
    return w.to_bytes([x], [y]), signs[0]


def extreme_samples(rng, signs, width):
    """A tile's pixels give the lowest sums, the highest or small ones, in all combinations."""
    ends = [np.where(signs == sign, 127, -128) for sign in (1, -1)]
    for kinds in product(range(3), repeat=3):
        pixels = [[*ends, rng.integers(-1, 1, signs.size)][kind] for kind in kinds]
        yield [np.array((pixels * width)[:width], np.int8)[None, None]]


@pytest.mark.parametrize(
    ("pipeline", "compiler"), [("single", "gcc"), ("delayed", "clang"), ("dual", "gcc")]
)
def test_sums_that_fill_their_fields_are_parted_exactly(pipeline, compiler, tmp_path):
    rng, cases = np.random.default_rng(len(pipeline)), []
    for seed in range(SEEDS * 2 // 5):
        zero, factor, width = rng.choice([-128, 127, 5]), (COARSE, FINE)[seed % 2], 30 + seed % 3
        fused = RELU if seed % 4 > 1 else NONE
        # A ReLU's shorter form moves the sums a little, and is taken only if they still fit.
        largest = LARGEST_SUM - int(rng.integers(20_000)) * (fused == RELU)
        data, signs = filling_layer(rng, largest, zero, factor, fused, width)
        model = compiled(data, path := tmp_path / f"case_{seed}.tflite", pipeline)
        assert model.layers[0].kernel == KERNEL
        cases.append((path, model, [*extreme_samples(rng, signs, width)]))
    assert_exact(cases, tmp_path, compiler)


@pytest.mark.parametrize("largest", [LARGEST_SUM + 1, 2**20, 2**24, 2**29])
def test_sums_beyond_their_fields_take_another_kernel(largest, tmp_path):
    data, _ = filling_layer(np.random.default_rng(0), largest, -128, 100 / largest)
    (layer,) = compiled(data, tmp_path / "case.tflite").layers
    assert KERNEL not in layer.candidates


def test_the_m7_leaves_it_where_the_weights_would_outgrow_its_cache(tmp_path):
    n = Network()
    data = n.finish(n.convolution(n.input([1, 3, 4, 64], zero_point=0), 132, taps=1))
    for pipeline in PIPELINES:
        (layer,) = compiled(data, tmp_path / "case.tflite", pipeline).layers
        assert (layer.kernel == KERNEL) == (pipeline != "dual")


def block(n):
    """Padding, strides and groups, then a pool or an addition that the default plan may fuse."""
    groups, taps = n.pick(1, 1, 2), n.pick([3, 3], [2, 3], [1, 1])
    depth = n.integer(60, 70) // np.prod(taps) * groups
    x = n.input([1, n.integer(14, 16), n.integer(10, 12), depth])
    x = products.convolution(n, x, n.integer(32, 40) * groups, taps, n.pick(1, 1, 2), groups, RELU)
    y = products.convolution(n, x, n.shape(x)[3], [1, 1])
    if n.flip():
        return n.apply("ADD", [x, y], n.like(x), "Add")
    _, height, width, channels = n.shape(y)
    fields = dict.fromkeys(["strideH", "strideW", "filterHeight", "filterWidth"], 2)
    pooled = n.like(y, [1, height // 2, width // 2, channels])
    return n.apply("MAX_POOL_2D", [y], pooled, "Pool2D", padding=1, **fields)


@pytest.mark.parametrize(
    ("dtype", "compiler"), [("int8", "clang"), ("int4", "gcc"), ("uint8", "gcc")]
)
def test_blocks_are_exact_whole_and_in_chains(dtype, compiler, tmp_path):
    cases, taken = [], Counter()
    for seed in range(SEEDS // 5):
        n = Network([seed, len(dtype), ord(dtype[-1])], dtype.replace("4", "8"))
        n.has_int4_weights = dtype == "int4"
        path = tmp_path / f"case_{seed}.tflite"
        whole = compiled(n.finish(block(n)), path, PIPELINES[seed % 3])
        graph = optimize(import_model(read_model(path), CompileOptions(TARGETS["dsp"])))
        plan = with_longest_chains(graph, "dsp", rows=(1, 2, 4)[seed % 3])
        stages = ((old, plan.chooser.rivals(old)) for step in plan.steps for old in step.holds)
        changes = {old: [new] for old, rivals in stages for new in rivals if new.name == KERNEL}
        chained = compile_plan(plan.changed(changes), f"rows_{seed}", "", TARGETS["dsp"])
        taken.update(whole=sum(each.kernel == KERNEL for each in whole.layers), rows=len(changes))
        cases += [(path, each, varied_samples(each.inputs, 4, seed)) for each in (whole, chained)]
    assert min(taken.values()) >= SEEDS // 10
    assert_exact(cases, tmp_path, compiler, dtype)
