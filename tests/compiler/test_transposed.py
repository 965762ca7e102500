"""Transposed layers with merged phases, without a stride, and on lavish kernels.

MICROTICK_TEST_SEEDS=200 makes the sweep longer.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from compiler.test_speed import SEEDS, check
from microtick.compiler import CompileOptions, compile_model
from microtick.compiler.kernels.transposed import _ways
from microtick.compiler.operators.window import Axis
from modelkit.networks import NO_ACTIVATION, RELU, SAME, VALID, Network
from modelkit.onnx_quantized import QdqNetwork
from modelkit.oracle import assert_same, varied_samples
from modelkit.products import transposed_convolution
from modelkit.running import run_models
from modelkit.targets import TARGETS


def written(n, path, shape, *layer):
    path.write_bytes(n.finish(transposed_convolution(n, n.input(shape), *layer)))
    return path


def test_each_way_gives_every_output_its_own_products_once():
    """With any padding and any size of output, as ONNX allows."""
    for inputs, taps, stride, padding, more in product(
        (1, 4), range(1, 8), range(1, 5), range(5), (-2, 0, 1)
    ):
        if (size := (inputs - 1) * stride + taps - padding + more) < 1:
            continue
        axis = Axis(size, inputs, taps, stride, 1, padding)
        wanted = [
            [(i, t) for i, t in np.ndindex(inputs, taps) if axis.position(i, t) == output]
            for output in range(size)
        ]
        for way in _ways(axis):
            made = []
            for phases in way:
                for step, phase in np.ndindex(phases.axis.outputs, len(phases.taps)):
                    reads = phases.axis.taps_inside(step)
                    met = [(phases.axis.position(step, t), phases.taps[phase, t]) for t in reads]
                    if phase in phases.places.taps_inside(step):
                        own = [(i, t) for i, t in met if t < taps]
                        made.append((phases.places.position(step, phase), own))
            assert sorted(made) == list(enumerate(wanted)), axis


@pytest.mark.parametrize("isa", ["dsp", "helium"])
def test_layers_of_few_channels_are_exact(isa, tmp_path):
    cases = []
    for seed in range(SEEDS):
        n = Network([seed, len(isa)], ("int8", "int16")[seed % 2])
        strides = n.pick([2, 2], [2, 2], [1, 1], [1, 4], [3, 2])
        taps = [n.integer(stride + 1, 2 * stride + 1) for stride in strides]
        shape = [n.pick(1, 1, 2), n.integer(1, 6), n.integer(3, 8), n.pick(1, 3, 8, 16)]
        layer = n.pick(1, 1, 2, 3), taps, strides, n.pick(SAME, VALID), n.pick(NO_ACTIVATION, RELU)
        path = written(n, tmp_path / f"case_{seed}.tflite", shape, *layer)
        cases.append((path, compile_model(path, CompileOptions(TARGETS[isa]))))
    assert sum("-merged" in model.layers[0].kernel for _, model in cases) >= SEEDS // 3
    check(cases, tmp_path)


@pytest.mark.parametrize(
    ("dtype", "channels", "stride", "pipeline", "optimize", "kernel"),
    [
        ("int16", 1, 2, "single", "speed", "-merged"),
        ("int16", 1, 1, "single", "balanced", "-twin"),
        ("int16", 32, 2, "single", "speed", "-overlapped"),
        ("int8", 32, 2, "dual", "speed", "smlal-3x4"),
    ],
)
def test_each_kind_takes_its_kernel(dtype, channels, stride, pipeline, optimize, kernel, tmp_path):
    layer = channels, [max(2 * stride, 3)] * 2, [stride] * 2
    path = written(Network(1, dtype), tmp_path / "case.tflite", [1, 6, 6, 16], *layer)
    core = replace(TARGETS["dsp"], pipeline=pipeline)
    model = compile_model(path, CompileOptions(core, optimize=optimize))
    assert model.layers[0].kernel.endswith(kernel)
    check([(path, model)], tmp_path)


def test_a_log_that_names_a_kernel_without_merging_still_gets_it(tmp_path):
    path = written(Network(), tmp_path / "case.tflite", [1, 6, 6, 16], 1, [4, 4], [2, 2])
    (usual,) = compile_model(path, CompileOptions(TARGETS["dsp"])).layers
    assert usual.kernel == "smlad-4x2-loop64-merged"
    options = CompileOptions(TARGETS["dsp"], kernels=((usual.signature, "smlad-4x2-loop64"),))
    assert compile_model(path, options).layers[0].kernel == "smlad-4x2-loop64"


@pytest.mark.parametrize("isa", ["dsp", "helium"])
def test_merged_groups_with_uneven_padding_give_what_plain_c_does(isa, tmp_path):
    paths = []
    for seed in range(SEEDS // 2):
        n = QdqNetwork([seed, len(isa)])
        groups, source = n.integer(2, 3), [1, 12, n.integer(4, 6), n.integer(5, 8)]
        weights = n.weights(12, n.integer(1, 2), n.integer(3, 4), n.integer(3, 5))
        fields = {"pads": [n.integer(0, 2) for _ in range(4)], "output_padding": [seed % 2, 1]}
        stored = n.apply("DequantizeLinear", np.int8(np.clip(weights * 200, -127, 127)), 0.004)
        y = n.apply(
            "ConvTranspose", n.taken(source), stored, group=groups, strides=[2, 2], **fields
        )
        paths.append(tmp_path / f"case_{seed}.onnx")
        paths[-1].write_bytes(n.finish(n.given(y)))
    fast, plain = (
        [compile_model(path, CompileOptions(TARGETS[each])) for path in paths]
        for each in (isa, "portable")
    )
    assert any("-merged" in layer.kernel for model in fast for layer in model.layers)
    runs = ([(m, varied_samples(m.inputs, 4)) for m in models] for models in (fast, plain))
    for actual, wanted in zip(*(run_models(each, tmp_path) for each in runs), strict=True):
        assert_same(actual, wanted)
