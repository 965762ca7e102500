"""Every form of Winograd's kernel, against TensorFlow Lite Micro.

MICROTICK_TEST_SEEDS=200 makes the sweep longer.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from compiler.random_layers import SAME, VALID, RandomModel
from compiler.test_speed import PIPELINES, SEEDS, check, written
from microtick.compiler import CompileOptions, compile_model
from microtick.compiler.frontends import import_model
from microtick.compiler.kernels import winograd
from microtick.compiler.pipeline import compile_graph
from microtick.compiler.source import read_model
from microtick.model.cores import core_named
from modelkit.networks import Network
from modelkit.oracle import assert_same, oracle_outputs, varied_samples
from modelkit.running import run_models
from modelkit.targets import TARGETS

SPEED = CompileOptions(TARGETS["dsp"], optimize="speed")
SIZES = "-4x4", "-2x4", "-1x4", "-2x2", "-1x2", "winograd"


def forms(path, isa):
    node = import_model(read_model(path), SPEED).nodes[-1]
    return [schedule.name for schedule in winograd.offer(TARGETS[isa], node)]


@pytest.fixture
def forced(monkeypatch):
    """Compiles with one form, whether or not it pays."""
    offer = winograd.offer

    def compiled(path, name, target):
        def only(*arguments):
            return [
                replace(each, cycles=1, reads=1) for each in offer(*arguments) if each.name == name
            ]

        monkeypatch.setattr(winograd, "offer", only)
        options = replace(SPEED, target=target, name=path.stem)
        model = compile_graph(import_model(read_model(path), options), path.stem, "", options)
        monkeypatch.setattr(winograd, "offer", offer)
        assert name in [layer.kernel for layer in model.layers]
        return model

    return compiled


def random_layer(random, taps):
    """Rows that are not transformed may have any stride, and a PAD gives any border."""
    size = random.pick(1, 1, 2), random.between(5, 11), random.between(5, 14)
    depth = random.pick(16, random.between(1, 15), random.between(14, 40), random.between(14, 130))
    x, padding = random.input((*size, depth)), random.pick(SAME, SAME, VALID, None)
    if padding is None:
        x, padding = random.pad(x), VALID
    batches, height, width, _ = random.writer.shape(x)
    stride = 1 if taps == (3, 3) else random.pick(1, 1, 2)
    height, width = np.subtract((height, width), np.subtract(taps, 1) * (padding == VALID))
    size = batches, -(-height // stride), width
    shape = (random.between(4, 13), *taps, depth)
    fields = {"padding": padding, "strideH": stride, "strideW": 1}
    return [random._weighted("CONV_2D", "Conv2DOptions", x, shape, 0, size, fields, 0.0)]


@pytest.mark.parametrize(("isa", "count"), [("dsp", 10), ("helium", 1)])
def test_every_form_is_bit_exact(isa, count, forced, tmp_path):
    cases, seen = [], Counter()
    for seed in range(SEEDS * (count + 6) // 10):
        random = RandomModel([seed, count, 29])
        taps = (3, 3) if seed % 3 else (random.between(1, 5), random.between(3, 5))
        path = written(random, random_layer(random, taps), tmp_path / f"case_{seed}.tflite")
        target = TARGETS[isa]
        target = replace(target, pipeline=random.pick(*PIPELINES)) if isa == "dsp" else target
        if name := min(forms(path, isa), key=lambda name: seen[name], default=None):
            seen[name] += 1
            cases.append((path, forced(path, name, target)))
    assert sum(name.removesuffix("-lean").endswith(SIZES) for name in seen) >= count
    check(cases, tmp_path)


def full_scale(path, taps, depth):
    """A layer whose weights are as large as can be."""
    n = Network()
    x, shape = n.input([1, 8, 8, depth], 1.0, 0), (8, taps, taps, depth)
    filters = np.resize([127, -128], 8)[:, None, None, None]
    weights = n.constant(np.broadcast_to(filters, shape).astype(np.int8), 1.0)
    y = n.activation([1, 8, 8, 8], 130.0 * np.prod(shape[1:]), 0)
    fields = {"strideH": 1, "strideW": 1, "padding": SAME}
    path.write_bytes(
        n.finish(n.apply("CONV_2D", [x, weights, n.bias(x, weights, 8)], y, "Conv2D", **fields))
    )
    return path


@pytest.mark.parametrize(
    ("isa", "taps", "depth", "largest"),
    [
        ("dsp", 3, 227, "smlad-winograd-4x4"),
        ("dsp", 3, 228, "smlad-winograd-2x4"),
        ("dsp", 5, 16, "smlad-winograd-1x2"),
        ("helium", 3, 227, "helium-winograd-4x4"),
    ],
)
def test_a_tile_is_offered_as_far_as_its_bits_suffice(isa, taps, depth, largest, forced, tmp_path):
    """The inputs give the largest sums, and the largest transformed values."""
    path = full_scale(tmp_path / "case.tflite", taps, depth)
    assert forms(path, isa)[0] == largest
    model = forced(path, largest, TARGETS[isa])
    waves = [np.ones(8), np.resize([1, -1], 8), np.resize([1, -1, -1, 1], 8)]
    images = [sign * np.outer(wave, wave) > 0 for wave in waves for sign in (1, -1)]
    pixels = [np.where(image, 127, -128).astype(np.int8)[None, :, :, None] for image in images]
    samples = [[np.repeat(each, depth, axis=3)] for each in pixels]
    (outputs,) = run_models([(model, samples)], tmp_path)
    assert_same(outputs, oracle_outputs(path.read_bytes(), samples, 1))


def test_it_is_only_for_speed_and_only_where_its_weights_fit(tmp_path):
    n, path = Network(), tmp_path / "case.tflite"
    path.write_bytes(n.finish(n.convolution(n.input([1, 8, 8, 32]), 32)))
    fast, usual, tight = (
        compile_model(path, replace(SPEED, **options))
        for options in ({}, {"optimize": "balanced"}, {"ample_weights": 20_000})
    )
    assert "winograd" in fast.layers[0].kernel
    assert not any("winograd" in name for name in usual.layers[0].candidates)
    assert tight.weight_bytes == usual.weight_bytes < 20_000 < fast.weight_bytes


def test_helium_takes_it_only_where_it_makes_up_for_narrower_products(tmp_path):
    def kernel(depth):
        n, path = Network(), tmp_path / f"case_{depth}.tflite"
        path.write_bytes(n.finish(n.convolution(n.input([1, 8, 8, depth]), depth)))
        return compile_model(path, replace(SPEED, target=TARGETS["helium"])).layers[0].kernel

    assert (kernel(16), kernel(64)) == ("helium-3", "helium-winograd-4x4")


@pytest.mark.parametrize(("size", "depth", "filters"), [(15, 64, 32), (16, 128, 24), (8, 192, 16)])
def test_the_m55_leaves_it_where_tiles_miss_the_cache(size, depth, filters, tmp_path):
    """It would be 4 to 14% slower on the N657, and is over 30% faster on the RA8D1."""
    n, path = Network(), tmp_path / "case.tflite"
    path.write_bytes(n.finish(n.convolution(n.input([1, size, size, depth]), filters)))
    options = (replace(SPEED, target=core_named(core)) for core in ("cortex-m55", "cortex-m85"))
    kernels = [compile_model(path, each).layers[0].kernel for each in options]
    assert kernels == ["helium-3", "helium-winograd-4x4"]


def test_a_chain_of_single_rows_takes_it(tmp_path):
    n, path = Network(), tmp_path / "case.tflite"
    wide = n.convolution(n.convolution(n.input([1, 12, 32, 1]), 16, taps=1), 16)
    path.write_bytes(n.finish(n.convolution(wide, 1, taps=1)))
    least = compile_model(path, replace(SPEED, optimize="ram"))
    model = compile_model(path, replace(SPEED, max_arena=least.arena_bytes + 300))
    (chain,) = model.layers
    assert (chain.kernel, chain.holds[1].kernel) == ("rows-1", "smlad-winograd-1x4-lean")
    check([(path, model)], tmp_path)


@pytest.mark.parametrize("name", ["smlad-winograd-4x4", "helium-winograd-4x4"])
def test_one_tile_of_weights_with_a_zero_point(name, forced, tmp_path):
    n, path = Network(dtype="uint8"), tmp_path / "case.tflite"
    x = n.input([1, 4, 4, 5])
    weights = n.constant(n.rng.integers(0, 256, (6, 3, 3, 5)).astype(np.uint8), 0.004, 100)
    operands, y = [x, weights, n.bias(x, weights, 6)], n.product([1, 4, 4, 6], x, weights, 45)
    path.write_bytes(n.finish(n.apply("CONV_2D", operands, y, "Conv2D", strideH=1, strideW=1)))
    model = forced(path, name, TARGETS["helium" if "helium" in name else "dsp"])
    plain = compile_model(path, CompileOptions(TARGETS["portable"]))
    samples = varied_samples(model.inputs, 4)
    assert_same(*(run_models([(each, samples)], tmp_path)[0] for each in (model, plain)))
