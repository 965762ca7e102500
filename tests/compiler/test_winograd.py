"""Every form of Winograd's kernel, against TensorFlow Lite Micro.

MICROTICK_TEST_SEEDS=200 makes the sweep longer.
"""

from dataclasses import replace

import numpy as np
import pytest

from compiler.random_layers import SAME, VALID, RandomModel
from compiler.test_speed import PIPELINES, SEEDS, check, written
from microtick.compiler import CompileOptions, compile_model
from microtick.compiler.frontends import import_model
from microtick.compiler.kernels.dsp import winograd
from microtick.compiler.source import read_model
from modelkit.networks import Network
from modelkit.oracle import assert_same, oracle_outputs
from modelkit.running import run_models
from modelkit.targets import TARGETS

SPEED = CompileOptions(TARGETS["dsp"], optimize="speed")
SIZES = "-4x4", "-2x4", "-1x4", "-2x2", "-1x2"


def forms(path):
    node = import_model(read_model(path), SPEED).nodes[-1]
    return [schedule.name for schedule in winograd.offer(node)]


def with_kernel(path, kernel, options=SPEED):
    signature = compile_model(path, options).layers[-1].signature
    model = compile_model(path, replace(options, kernels=((signature, kernel),)))
    assert model.layers[-1].kernel == kernel
    return model


def random_layer(random, taps):
    """Rows that are not transformed may have any stride, and a PAD gives any border."""
    size = random.pick(1, 1, 2), random.between(6, 11), random.between(6, 14)
    depth = random.pick(16, random.between(3, 15), random.between(14, 40), random.between(14, 90))
    x, padding = random.input((*size, depth)), random.pick(SAME, SAME, VALID, None)
    if padding is None:
        x, padding = random.pad(x), VALID
    batches, height, width, _ = random.writer.shape(x)
    stride = 1 if taps == (3, 3) else random.pick(1, 1, 2)
    height, width = np.subtract((height, width), np.subtract(taps, 1) * (padding == VALID))
    size = batches, -(-height // stride), width
    shape = (random.pick(random.between(7, 24), depth + 4), *taps, depth)
    fields = {"padding": padding, "strideH": stride, "strideW": 1}
    return [random._weighted("CONV_2D", "Conv2DOptions", x, shape, 0, size, fields, 0.0)]


def test_every_form_is_bit_exact(tmp_path):
    cases, seen = [], {}
    for seed in range(2 * SEEDS):
        random = RandomModel([seed, 29])
        taps = (3, 3) if seed % 3 else (random.between(1, 5), random.between(2, 5))
        path = written(random, random_layer(random, taps), tmp_path / f"case_{seed}.tflite")
        options = replace(SPEED, target=replace(SPEED.target, pipeline=random.pick(*PIPELINES)))
        offered = compile_model(path, options).layers[-1].candidates
        if names := [name for name in reversed(offered) if "winograd" in name]:
            name = min(names, key=lambda name: seen.get(name, 0))
            seen[name] = seen.get(name, 0) + 1
            cases.append((path, with_kernel(path, name, options)))
    assert {f"smlad-winograd{size}-lean" for size in SIZES} < {*seen}
    assert {f"smlad-winograd{size}".removesuffix("-2x2") for size in SIZES} < {*seen}
    check(cases, tmp_path)


def full_scale(path, signs, depth):
    """A layer whose weights are as large as can be, with those signs."""
    n = Network()
    x, shape = n.input([1, 8, 8, depth], 1.0, 0), (8, *np.shape(signs), depth)
    filters = np.where(
        np.array(signs)[..., None] * (-1) ** np.arange(8)[:, None, None, None] > 0, 127, -128
    )
    weights = n.constant(np.broadcast_to(filters, shape).astype(np.int8), 1.0)
    y = n.activation([1, 8, 8, 8], 130.0 * np.prod(shape[1:]), 0)
    fields = {"strideH": 1, "strideW": 1, "padding": SAME}
    path.write_bytes(
        n.finish(n.apply("CONV_2D", [x, weights, n.bias(x, weights, 8)], y, "Conv2D", **fields))
    )
    return path


@pytest.mark.parametrize(
    ("taps", "depth", "largest", "refused"),
    [(3, 224, "-4x4", None), (3, 228, "-2x4", "-4x4"), (5, 16, "-1x2", "")],
)
def test_a_tile_is_taken_only_as_far_as_its_bits_suffice(taps, depth, largest, refused, tmp_path):
    """The inputs give the largest sums, and the largest transformed values."""
    path = full_scale(tmp_path / "case.tflite", np.ones((taps, taps)), depth)
    assert f"smlad-winograd{refused}" not in forms(path)
    model = with_kernel(path, f"smlad-winograd{largest}")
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
