"""The DSP's short cuts at the edges that random inputs seldom meet."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from compiler import test_kernels as layers
from compiler.random_layers import SAME, RandomModel
from compiler.test_speed import PIPELINES, SEEDS, check, written
from microtick.compiler import CompileOptions, compile_model
from microtick.compiler.fixed_point import Rescale
from microtick.compiler.graph import Node
from microtick.compiler.kernels.dsp.staircase import lines
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.window import Window
from microtick.compiler.tensor import Tensor
from microtick.model import Quantization
from modelkit.targets import TARGETS


def rectified_layer(rng, taps):
    channels = 6
    weights = rng.integers(-127, 128, (channels, 1, 1, taps)).astype(np.int8)
    bias = rng.integers(-30_000, 30_000, channels)
    rescale = Rescale.of(2 ** rng.uniform(-11, -5, channels))
    zero = int(rng.choice([-128, -128, -5]))
    clamp = Clamp(zero, int(rng.choice([127, 127, 60])))
    op = Conv2D(Window.pointwise(4), weights, bias, clamp, rescale)
    source = Tensor("x", (4, taps), "int8", Quantization(1.0, -128))
    target = Tensor("y", (4, channels), "int8", Quantization(1.0, zero))
    return IntegerConv.of(Node("", "", op, (source,), (target,)))


@pytest.mark.parametrize("has_addend", [True, False])
def test_a_line_gives_the_same_output_for_every_sum(has_addend):
    rng, checked = np.random.default_rng(0), 0
    for _ in range(8):
        conv = rectified_layer(rng, taps=9)
        found = lines(conv, has_addend=has_addend)
        assert len({line.shift for line in found}) <= 1
        for channel, (gain, offset, multiplier, addend, shift) in enumerate(found):
            sums = np.arange(conv.lowest_sum[channel], conv.highest_sum[channel] + 1)
            top = ((sums * gain + offset) * multiplier >> 32) + addend
            actual = np.clip((top >> shift) - (127 - conv.high), conv.low, conv.high)
            own = replace(conv, rescale=conv.rescale.select([channel]))
            np.testing.assert_array_equal(actual, own.output(sums))
            assert gain == 1 if has_addend else addend == 0
            checked += 1
    assert checked >= 36


def test_a_factor_near_a_simple_fraction_gets_a_line():
    conv = rectified_layer(np.random.default_rng(0), taps=64)
    rescale = Rescale(np.full(conv.channels, 1288495350), np.full(conv.channels, -7))  # 0.60000
    assert lines(
        replace(conv, rescale=rescale, low=-128, high=127, output_zero=-128), has_addend=True
    )


def test_sums_of_31_bits_get_no_lines():
    conv = rectified_layer(np.random.default_rng(0), taps=9)
    conv = replace(conv, highest_sum=conv.highest_sum + 2**30)
    assert not lines(conv, has_addend=False)


def with_kernel(random, outputs, path, isa, suffix, **options):
    """A list of the (file, model), with one of the kernels whose name ends so."""
    written(random, outputs, path)
    (layer,) = compile_model(path, CompileOptions(TARGETS[isa], **options)).layers
    if not (offered := [each for each in layer.candidates if each.endswith(suffix)]):
        return []  # as where its sums may overflow; the callers count the cases
    name = random.pick(*offered)
    chosen = CompileOptions(TARGETS[isa], kernels=((layer.signature, name),), **options)
    model = compile_model(path, chosen)
    assert model.layers[0].kernel == name
    return [(path, model)]


def test_overlapped_loads_are_bit_exact(tmp_path):
    cases = []
    for seed in range(SEEDS):
        random = RandomModel([seed, 29], "int8" if seed % 3 else "int16")
        outputs = (layers.conv, layers.fully_connected)[seed % 2](random)
        path = tmp_path / f"case_{seed}.tflite"
        cases += with_kernel(random, outputs, path, "dsp", "-overlapped", optimize="speed")
    assert len(cases) > SEEDS // 2
    check(cases, tmp_path)


def test_only_the_m4_overlaps_loads_and_only_for_speed(tmp_path):
    random = RandomModel(0)
    outputs = [random.conv(random.input((1, 8, 8, 32)), taps=(1, 1), channels=32, plain=True)]
    path = written(random, outputs, tmp_path / "case.tflite")
    for pipeline, optimize in product(PIPELINES, ("balanced", "speed")):
        core = replace(TARGETS["dsp"], pipeline=pipeline)
        (layer,) = compile_model(path, CompileOptions(core, optimize=optimize)).layers
        assert ("overlapped" in layer.kernel) == ((pipeline, optimize) == ("single", "speed"))


@pytest.mark.parametrize("isa", ["dsp", "helium"])
def test_a_single_filter_makes_two_pixels_at_once(isa, tmp_path):
    cases = []
    for seed in range(SEEDS * 2 // 5):
        random = RandomModel([seed, 29], ("int8", "int16")[seed % 2])
        stride, height, width = random.pick(1, 1, 2), random.between(1, 4), 2 * random.between(3, 9)
        x = random.input((1, height, width * stride, random.pick(1, 3, 16)))
        shape = (1, random.between(1, 3), random.between(3, 7) * stride, random.writer.shape(x)[3])
        fields = {"padding": SAME, "strideH": 1, "strideW": stride}
        y = random._weighted("CONV_2D", "Conv2DOptions", x, shape, 0, (1, height, width), fields, 0)
        cases += with_kernel(random, [y], tmp_path / f"case_{seed}.tflite", isa, "-twin")
    assert len(cases) > SEEDS // 5
    check(cases, tmp_path)
