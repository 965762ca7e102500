"""Inputs that arrive by rows. The driver drops a frame before each one that it feeds whole."""

from functools import partial

import numpy as np
import pytest

from compiler.test_plans import SEEDS, TallModel, check, with_longest_chains
from microtick.compiler import CompileOptions, compile_model, pipeline
from microtick.compiler.chains.feed import with_feed
from microtick.compiler.frontends import import_model
from microtick.compiler.options import SlowFlash
from microtick.compiler.passes import optimize
from microtick.compiler.source import read_model
from microtick.errors import UsageError
from modelkit.networks import Network
from modelkit.onnx_networks import OnnxNetwork, runtime_outputs
from modelkit.oracle import assert_same, oracle_outputs, varied_samples
from modelkit.running import run_models
from modelkit.targets import TARGETS

wide = partial(pytest.param, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("dtype", "isa", "first"),
    [
        ("int8", "portable", 7000),
        wide("int8", "thumb1", 7100),
        wide("int8", "helium", 7200),
        wide("float32", "portable", 7400),
    ],
)
def test_a_chain_of_any_layers_takes_the_rows(dtype, isa, first, tmp_path):
    def chained(path, seed):
        graph = with_feed(optimize(import_model(read_model(path), CompileOptions(TARGETS[isa]))))
        plan = with_longest_chains(graph, isa, rows=(1, 2, 1, 4)[seed % 4])
        return [pipeline.compile_plan(plan, path.stem, "", TARGETS[isa])]

    check(chained, dtype, isa, range(first, first + SEEDS // 5), tmp_path)


@pytest.mark.parametrize(("isa", "first"), [wide("portable", 8000), ("dsp", 8200)])
def test_every_aim_gives_the_same_results_from_rows(isa, first, tmp_path):
    def plans(path, seed):
        options = {"feeds_rows": True, "slow_flash": SlowFlash(2, 0)}
        return [
            compile_model(
                path, CompileOptions(TARGETS[isa], f"{aim}_{seed}", optimize=aim, **options)
            )
            for aim in ("balanced", "ram", "speed")
        ]

    check(plans, "int8", isa, range(first, first + SEEDS // 10), tmp_path)


def fed(data, name, folder, suffix=".tflite", optimize="ram"):
    (path := folder / f"{name}{suffix}").write_bytes(data)
    return compile_model(path, CompileOptions(feeds_rows=True, optimize=optimize))


def is_whole(model):
    said = any("whole in the arena" in note for note in model.notes)
    size = model.inputs[model.feed.input].nbytes
    assert said == (model.arena_bytes > size)
    return said


def narrow(model, x):
    return model.averaged(model.conv(x, taps=(3, 3), channels=2, plain=True))


def two_readers(model):
    x = model.input((1, 40, 8, 4))
    return [model.averaged(model.add(x, model.conv(x, taps=(3, 3), channels=4, plain=True)))]


def second_input(model):
    """The smaller one comes first, and so does its layer, which no chain can hold."""
    side = model.sliced(model.input((1, 4, 4, 4)), 2)
    return [side, narrow(model, model.input((1, 40, 8, 4)))]


def two_images(model):
    """The sum could take the place of the image that a dropped frame needs again."""
    x = model.input((1, 20, 8, 4))
    return [model.add(x, model.input(model.shape(x)))]


def unread_rows(model):
    x = model.input((1, 43, 8, 4))
    fields = {"filterHeight": 2, "filterWidth": 2, "strideH": 8, "strideW": 2, "padding": 1}
    y = model._like(x, (1, 6, 4, 4))
    model.writer.operator("MAX_POOL_2D", [x], [y], "Pool2DOptions", **fields)
    return [y]


def short_rows(model):
    return [narrow(model, model.input((1, 301, 1, 3)))]


def no_chain(model):
    return [model.sliced(model.input((1, 40, 8, 4)), 2)]


def late_reader(model):
    x = model.input((1, 40, 8, 4))
    return [narrow(model, x), model.sliced(x, 2)]


def also_an_output(model):
    x = model.input((1, 40, 8, 4))
    return [narrow(model, x), x]


def test_graphs_of_every_kind_are_fed_and_a_note_says_where_that_saves_nothing(tmp_path):
    lean = two_readers, second_input, unread_rows, short_rows
    cases, expected = [], []
    for build in (*lean, two_images, no_chain, late_reader, also_an_output):
        outputs = build(network := TallModel(3))
        model = fed(data := network.to_bytes(*outputs), build.__name__, tmp_path)
        assert build is two_images or is_whole(model) == (build not in lean), build.__name__
        assert model.feed.input == (build is second_input)
        cases.append((model, samples := varied_samples(model.inputs, 3, 0)))
        expected.append(oracle_outputs(data, samples, len(outputs)))
    for (model, _), got, wanted in zip(cases, run_models(cases, tmp_path), expected, strict=True):
        assert_same(got, wanted, model.name)


def test_a_float_or_uint8_input_is_converted_row_by_row(tmp_path):
    cases, expected = [], []
    for dtype, scale in (("float32", ()), ("uint8", (0.02, 128))):
        network = Network(1)
        x = network.expose(network.tensor([1, 48, 12, 3], dtype, *scale))
        stored = network.apply("QUANTIZE", [x], network.activation([1, 48, 12, 3], 0.02, 0))
        data = network.finish(network.convolution(stored, 1))
        model = fed(data, f"from_{dtype}", tmp_path)
        assert not is_whole(model)
        cases.append((model, samples := varied_samples(model.inputs, 2, 0)))
        expected.append(oracle_outputs(data, samples, 1))
    for (model, _), got, wanted in zip(cases, run_models(cases, tmp_path), expected, strict=True):
        assert_same(got, wanted, model.name)


def test_planes_are_fed_as_rows_of_whole_pixels(tmp_path):
    def plain(net, x):
        return [net.features(2, 40, 8, source=x, depth=3)]

    def normalised(net, x):
        centred = net.apply("Div", net.apply("Sub", x, net.weights(1, 3, 1, 1)), 0.5)
        return plain(net, centred)

    def planes_too(net, x):
        return [*plain(net, x), net.apply("Softmax", x, axis=3)]

    cases, expected = [], []
    for build in (plain, normalised, planes_too):
        net = OnnxNetwork(0)
        first, *others = build(net, net.input([1, 3, 40, 8]))
        data = net.finish([net.apply("GlobalAveragePool", first), *others])
        model = fed(data, build.__name__, tmp_path, ".onnx")
        assert (model.feed.rows, model.feed.row_bytes, model.feed.planes) == (40, 96, 3)
        assert is_whole(model) == (build is planes_too)
        cases.append((model, samples := [[net.weights(120, 8).reshape(1, 3, 40, 8)]] * 2))
        expected.append(runtime_outputs(data, samples))
    for got, wanted in zip(run_models(cases, tmp_path), expected, strict=True):
        for ours, theirs in zip(got[-1], wanted[-1], strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_default_plan_never_holds_the_input_whole_where_it_need_not(tmp_path):
    network = TallModel(3)
    model = fed(network.to_bytes(*two_readers(network)), "usual", tmp_path, optimize="balanced")
    assert model.layers[0].op == "CHAIN"
    assert not any(each.kind == "input" for each in model.allocations)


def test_an_input_without_rows_is_refused(tmp_path):
    network = Network(0)
    with pytest.raises(UsageError, match="an input of several rows"):
        fed(network.finish(network.dense(network.input([1, 1]), 4)), "single", tmp_path)
