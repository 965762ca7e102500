"""The corners of Helium's short cuts, which random layers seldom reach."""

import re

import numpy as np
import pytest

from compiler.random_layers import SAME, VALID, RandomModel
from compiler.test_kernels import check_cases
from microtick.compiler import CompileOptions, compile_model
from modelkit.onnx_networks import OnnxNetwork, runtime_outputs
from modelkit.oracle import oracle_outputs, varied_samples
from modelkit.targets import TARGETS


def check(random, outputs, folder, samples=None, **options):
    (path := folder / "corners.tflite").write_bytes(random.to_bytes(*outputs))
    model = compile_model(path, CompileOptions(TARGETS["helium"], **options))
    assert options or all(layer.kernel.startswith("helium") for layer in model.layers)
    samples = samples or varied_samples(model.inputs, 4, 0)
    wanted = oracle_outputs(path.read_bytes(), samples, len(outputs))
    check_cases([(model, samples, wanted)], folder)
    return model


def test_halves_round_away_from_zero_at_every_shift(tmp_path):
    """Each channel's sums pass a half step, near zero or near an end of the output's range."""
    random, outputs = RandomModel(0), []
    writer, steps = random.writer, np.array([-127.5, -100.5, -0.5, 0.5, 100.5, 126.5, 40000])
    random.inputs.append(x := writer.tensor((256, 1), "int8", 1.0, 0))
    for shifts in ([0], [1], [11], [12], [0, 5], [0, 14]):
        factors = 2.0 ** -(np.resize(shifts, len(steps)) + 1)
        weights = writer.constant(np.ones((len(steps), 1), np.int8), factors, axis=0)
        bias = writer.constant((steps / factors).astype(np.int32), factors)
        outputs.append(writer.tensor((256, len(steps)), "int8", 1.0, 0))
        operands = [x, weights, bias]
        writer.operator("FULLY_CONNECTED", operands, outputs[-1:], "FullyConnectedOptions")
    check(random, outputs, tmp_path, [[np.arange(-128, 128, dtype=np.int8)[:, None]]])


def test_the_largest_sum_is_not_tipped_out_of_a_halfword(tmp_path):
    """It rescales to just under 32,767.5."""
    random, factor = RandomModel(0), 2.0**-12
    writer = random.writer
    random.inputs.append(x := writer.tensor((2, 5000), "int8", 1.0, 0))
    weights = writer.constant(np.full((1, 5000), 127, np.int8), factor)
    bias = writer.constant(np.int32([32767.5 / factor - 4 - 5000 * 127 * 127]), factor)
    y = writer.tensor((2, 1), "int8", 1.0, 0)
    writer.operator("FULLY_CONNECTED", [x, weights, bias], [y], "FullyConnectedOptions")
    check(random, [y], tmp_path, [[np.int8([[127], [-128]]).repeat(5000, axis=1)]])


def depthwise(random, shape, taps, padding):
    size = np.array(shape[1:3]) - (np.array(taps) - 1) * (padding == VALID)
    fields = {"padding": padding, "strideH": 1, "strideW": 1, "depthMultiplier": 1}
    layer = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", random.input(shape)
    return random._weighted(*layer, (1, *taps, shape[3]), 3, (1, *size), fields, 0.0)


def test_a_depthwise_layer_ends_anywhere_in_a_vector(tmp_path):
    """With masked loops, and with borders through a table."""
    random = RandomModel(1)
    depths = 1, 2, 4, 8, 12, 20, 28, 33, 36, 38, 40, 44
    layers = [((1, 5, 11, depth), (3, 3), padding) for depth in depths for padding in (SAME, VALID)]
    check(random, [depthwise(random, *layer) for layer in layers], tmp_path)


@pytest.mark.parametrize(
    ("depth", "taps", "spare"), [(4, 3, 8), (8, 3, 8), (24, 3, 24), (33, 3, 48), (40, 9, 40)]
)
def test_an_unpadded_depthwise_layer_reads_only_to_a_multiple_of_eight(
    depth, taps, spare, tmp_path
):
    """Wider loads would cost arena. The routine masks them, or has none."""
    random = RandomModel(0)
    output = depthwise(random, (1, 16, 25, depth), (taps, taps), VALID)
    (path := tmp_path / "valid.tflite").write_bytes(random.to_bytes(output))
    model = compile_model(path, CompileOptions(TARGETS["helium"]))
    assert model.arena_bytes == 16 * 25 * depth + spare
    routines = model.files["valid_kernels.h"]
    assert "dlstp.8" in routines or "vldrb.8" not in routines


def test_depthwise_sums_of_halfwords_do_not_overflow(tmp_path):
    """With several pixels in a vector, a partial vector, and a loop too long for LE."""
    random, outputs = RandomModel(0), []
    writer = random.writer
    for channels, taps, peak in [
        (1, 3, -128),
        (4, 3, 127),
        (8, 3, 85),
        (17, 3, -86),
        (40, 11, -128),
    ]:
        shape = (1, 3 if channels > 8 else 31, 23, channels)
        scales = np.full(channels, 1 / (taps * 128 * 3))
        random.inputs.append(writer.tensor(shape, "int8", 1.0, -128))
        values = np.full((1, taps, taps, channels), peak, np.int8)
        values[..., 1::3] = random.rng.integers(-abs(peak), abs(peak), values[..., 1::3].shape)
        bias = writer.constant(-128 * values.sum((0, 1, 2), np.int32), scales)
        operands = [random.inputs[-1], writer.constant(values, scales, axis=3), bias]
        outputs.append(writer.tensor(shape, "int8", taps / 3, 0))
        fields = {"padding": SAME, "strideH": 1, "strideW": 1, "depthMultiplier": 1}
        options = "DepthwiseConv2DOptions"
        writer.operator("DEPTHWISE_CONV_2D", operands, outputs[-1:], options, **fields)
    check(random, outputs, tmp_path)


def test_neighbours_share_a_patch_of_one_channel(tmp_path):
    """Alone and before a pool, with and without padding, and with a tile that is left over."""
    random, outputs = RandomModel(2), []
    writer = random.writer
    for rows, width, filters, padding, pool in [
        (3, 8, 5, SAME, 0),
        (1, 16, 8, VALID, 0),
        (4, 10, 70, SAME, 0),
        (3, 12, 16, VALID, 2),
        (3, 8, 3, SAME, 4),
        (3, 12, 4, SAME, 3),
    ]:
        x, fields = random.input((2, 7, width, 1)), {"padding": padding, "strideH": 1, "strideW": 1}
        size = (2, 7, width) if padding == SAME else (2, 8 - rows, width - 2)
        shape = filters, rows, 3, 1
        y = random._weighted("CONV_2D", "Conv2DOptions", x, shape, 0, size, fields, 0.0)
        if pool:
            x, y = y, random._like(y, (2, size[1] // 2, size[2] // pool, filters))
            fields = {"filterHeight": 2, "filterWidth": pool, "strideH": 2, "strideW": pool}
            writer.operator("MAX_POOL_2D", [x], [y], "Pool2DOptions", padding=VALID, **fields)
        outputs.append(y)
    routines = check(random, outputs, tmp_path, keeps_dead_channels=True).files["corners_kernels.h"]
    assert sorted(map(int, re.findall(r"/\* 3 x (\d+) val", routines))) == [4, 9, 12, 12, 12, 16]


def test_float_cells_end_within_a_vector(tmp_path):
    n, outputs = OnnxNetwork(), []
    for name, gates, fields in [
        ("LSTM", 4, {}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
    ]:
        weights = n.weights(1, gates * 7, 3) * 3, n.weights(1, gates * 7, 7) * 3
        operands = n.input([5, 2, 3]), *weights, n.weights(1, 2 * gates * 7)
        outputs.append(n.apply(name, *operands, hidden_size=7, **fields))
    (path := tmp_path / "cells.onnx").write_bytes(n.finish(outputs))
    model = compile_model(path, CompileOptions(TARGETS["helium"]))
    assert model.files["cells.c"].count("mt_each(tanh") == 4
    samples = varied_samples(model.inputs, 3)
    check_cases([(model, samples, runtime_outputs(path.read_bytes(), samples))], tmp_path)


def test_every_band_of_a_chain_takes_heliums_kernels(tmp_path):
    random = RandomModel(0)
    x = random.conv(random.input((1, 24, 12, 3)), taps=(3, 3), channels=32, plain=True)
    x = random.conv(
        random.depthwise(x, multiplier=1, plain=True), taps=(1, 1), channels=4, plain=True
    )
    model = check(random, [x], tmp_path, optimize="ram")
    bands = re.findall(r"void mt_rows_\w+\(.*?^}", "".join(model.files.values()), re.M | re.S)
    assert len(bands) > 3
    assert all(re.search(r"mt_(matmul_[123]|depthwise)_[0-9a-f]{8}", band) for band in bands)
