"""The DSP's short cuts at the edges that random inputs seldom meet."""

from dataclasses import replace

import numpy as np
import pytest

from microtick.compiler.fixed_point import Rescale
from microtick.compiler.graph import Node
from microtick.compiler.kernels.dsp.staircase import lines
from microtick.compiler.kernels.integer_conv import IntegerConv
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.window import Window
from microtick.compiler.tensor import Tensor
from microtick.model import Quantization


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


def test_sums_of_31_bits_get_no_lines():
    conv = rectified_layer(np.random.default_rng(0), taps=9)
    conv = replace(conv, highest_sum=conv.highest_sum + 2**30)
    assert not lines(conv, has_addend=False)
