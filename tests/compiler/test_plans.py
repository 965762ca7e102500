"""Chains, orders and leaner kernels, on seeded random networks, against TensorFlow Lite Micro.

MICROTICK_TEST_SEEDS=200 makes the sweep longer.
"""

import os
from itertools import groupby

import numpy as np
import pytest

from compiler.random_layers import RandomModel
from microtick.compiler import CompileOptions, compile_model, pipeline
from microtick.compiler.chains.bands import cut
from microtick.compiler.frontends import import_model
from microtick.compiler.lives import is_view
from microtick.compiler.passes import optimize
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.planning.search import Search, Segment, Split
from microtick.compiler.source import read_model
from modelkit.oracle import assert_same, oracle_outputs, varied_samples
from modelkit.running import run_models
from modelkit.targets import TARGETS

SEEDS = int(os.environ.get("MICROTICK_TEST_SEEDS", "10"))


class TallModel(RandomModel):
    """Images of enough rows to cut, and the layers that join and part branches."""

    def channels(self):
        return self.pick(self.between(1, 7), self.between(1, 13), 8)

    def image(self):
        height, width = self.between(9, 26), self.pick(1, *[self.between(2, 9)] * 4)
        return self.input((1, *self.pick(*[(height, width)] * 5, (1, 3 * height)), self.channels()))

    def shape(self, x):
        return [int(extent) for extent in self.writer.shape(x)]

    def joined(self, sources, axis):
        shape = self.shape(sources[0])
        shape[axis] = sum(self.shape(x)[axis] for x in sources)
        y = self._like(sources[0], shape)
        self.writer.operator("CONCATENATION", sources, [y], "ConcatenationOptions", axis=axis)
        return y

    def sliced(self, x, axis):
        start, shape = [0] * 4, self.shape(x)
        start[axis] = self.between(0, shape[axis] // 2)
        shape[axis] -= start[axis] + self.between(0, shape[axis] // 4)
        y = self._like(x, shape)
        bounds = (self.writer.constant(np.array(each, np.int32)) for each in (start, shape))
        self.writer.operator("SLICE", [x, *bounds], [y])
        return y

    def smoothed(self, x):
        y = self._like(x, self.shape(x))
        fields = {"filterHeight": 3, "filterWidth": 2, "strideH": 1, "strideW": 1}
        self.writer.operator("MAX_POOL_2D", [x], [y], "Pool2DOptions", **fields)
        return y

    def biased(self, x):
        """By a constant that has the rows, or is broadcast over them."""
        shape = self.pick(self.shape(x), self.shape(x)[2:], self.shape(x)[3:], [1])
        values = self.rng.integers(-100, 100, shape).astype(self.dtype)
        scale = self.writer.scale(x)
        return self.add(x, self.writer.constant(values, *([scale] if scale else [])))

    def averaged(self, x):
        y = self._like(x, (1, self.shape(x)[3]))
        axes = self.writer.constant(np.array([1, 2], np.int32))
        self.writer.operator(
            self.pick("MEAN", "MEAN", "REDUCE_MAX"), [x, axes], [y], "ReducerOptions"
        )
        return y

    def residual(self, x):
        inner = self.depthwise(self.conv(x, plain=True), multiplier=1, plain=True)
        return self.add(x, self.conv(inner, channels=self.shape(x)[3], plain=True))

    def grown(self, x):
        return self.pick(
            self.conv,
            self.conv,
            self.depthwise,
            self.residual,
            self.biased,
            self.relu,
            self.smoothed,
            self.pool,
            lambda x: self.conv(self.pad(x)),
            lambda x: self.joined([self.smoothed(x), x], self.pick(3, 3, 2, 1)),
            lambda x: self.sliced(x, self.between(1, 3)),
        )(x)


def network(seed, dtype):
    model = TallModel([seed, 18], dtype)
    image = model.image()
    wide = model.conv(image, channels=model.shape(image)[3] + model.between(15, 24), plain=True)
    tensors = [
        model.conv(wide, taps=model.pick((1, 1), (3, 1)), channels=model.between(1, 8), plain=True)
    ]
    for _ in range(model.between(1, 3)):
        tensors.append(model.grown(tensors[-1]))
    end = (model.fully_connected, model.averaged, model.pool, model.conv)[seed % 4]
    others = model.pick([], [], [model.pick(*tensors)], [model.conv(model.pick(*tensors))])
    outputs = [end(tensors[-1]), *others]
    return model.to_bytes(*outputs), len(outputs)


def with_longest_chains(graph, isa, rows):
    """Every layer that can be in a chain is, whether that pays or not."""
    chooser = Chooser(TARGETS[isa], for_speed=True)
    search, segments = Search(graph, chooser), []
    layers = [node for node in graph.nodes if not is_view(node, graph)]
    for is_cut, run in groupby(
        enumerate(layers), lambda each: bool(cut(each[1], rows, TARGETS[isa], {}))
    ):
        indices = [index for index, _ in run]
        singles = [Segment(0, n, n + 1, kernel=chooser.default(layers[n])) for n in indices]
        is_cut &= not (graph.feed and indices == [0])  # a feed alone has no turns
        segments += [Segment(0, indices[0], indices[-1] + 1, rows)] if is_cut else singles
    return search.plan(Split(search, tuple(segments)))


def every_plan(path, isa):
    """From the default down to the least, as `max_arena` reaches them."""
    models = [compile_model(path, CompileOptions(TARGETS[isa], f"{path.stem}_0"))]
    while True:
        limit = models[-1].arena_bytes - 1
        options = CompileOptions(TARGETS[isa], f"{path.stem}_{len(models)}", max_arena=limit)
        if (leaner := compile_model(path, options)).arena_bytes > limit:
            return models
        models.append(leaner)


def check(plans, dtype, isa, seeds, folder):
    cases, expected = [], []
    for seed in seeds:
        data, output_count = network(seed, dtype)
        path = folder / f"case_{seed}.tflite"
        path.write_bytes(data)
        models = plans(path, seed)
        samples = varied_samples(models[0].inputs, 3, seed)
        cases += [(model, samples) for model in models]
        expected += [oracle_outputs(data, samples, output_count)] * len(models)
    assert any(layer.op == "CHAIN" for model, _ in cases for layer in model.layers)
    for (model, _), actual, wanted in zip(cases, run_models(cases, folder), expected, strict=True):
        assert_same(actual, wanted, f"{model.name}: {[each.kernel for each in model.layers]}")


@pytest.mark.parametrize(
    ("dtype", "isa", "seeds"),
    [
        ("int8", "portable", range(SEEDS * 2 // 5)),
        ("int8", "portable", [37]),  # an output is a view of a tensor within the chain
        ("int8", "dsp", range(SEEDS, SEEDS * 9 // 5)),
        ("int8", "helium", range(2 * SEEDS, SEEDS * 12 // 5)),
        ("float32", "portable", range(SEEDS // 5)),
    ],
)
def test_chains_of_any_layers_give_the_same_results(dtype, isa, seeds, tmp_path):
    def chained(path, seed):
        graph = optimize(import_model(read_model(path), CompileOptions(TARGETS[isa])))
        plan = with_longest_chains(graph, isa, rows=(1, 1, 2, 1, 4)[seed % 5])
        return [pipeline.compile_plan(plan, path.stem, "", TARGETS[isa])]

    check(chained, dtype, isa, seeds, tmp_path)


@pytest.mark.parametrize(("isa", "first"), [("thumb1", 4000), ("dsp", 5000), ("helium", 6000)])
def test_chains_give_the_same_results_on_any_of_their_layers_kernels(isa, first, tmp_path):
    def chained(path, seed):
        graph = optimize(import_model(read_model(path), CompileOptions(TARGETS[isa])))
        plan, random = with_longest_chains(graph, isa, rows=(1, 2, 4)[seed % 3]), RandomModel(seed)
        stages = (stage for step in plan.steps for stage in step.holds)
        plan = plan.changed({each: [random.pick(*plan.chooser.rivals(each))] for each in stages})
        return [pipeline.compile_plan(plan, path.stem, "", TARGETS[isa])]

    check(chained, "int8", isa, range(first, first + SEEDS // 5), tmp_path)


@pytest.mark.parametrize(("isa", "first"), [("portable", 1000), ("dsp", 2000), ("helium", 3000)])
def test_every_plan_that_a_limit_reaches_gives_the_same_results(isa, first, tmp_path):
    def plans(path, seed):
        models = every_plan(path, isa)
        least = compile_model(path, CompileOptions(TARGETS[isa], optimize="ram"))
        assert least.arena_bytes == models[-1].arena_bytes
        return models

    check(plans, "int8", isa, range(first, first + SEEDS // 10), tmp_path)


def compiled(model, outputs, folder, **options):
    path = folder / "case.tflite"
    path.write_bytes(model.to_bytes(*outputs))
    return compile_model(path, CompileOptions(**options))


def test_branches_run_in_the_order_that_keeps_least_alive(tmp_path):
    model = TallModel(0)
    x = model.input((1, 8, 8, 2))
    wide = [model.conv(x, taps=(1, 1), channels=64, plain=True) for _ in range(3)]
    narrow = [model.conv(each, taps=(1, 1), channels=2, plain=True) for each in wide]
    assert compiled(model, narrow, tmp_path).arena_bytes < 1.25 * 8 * 8 * 64


@pytest.mark.parametrize(("axis", "most_bytes"), [(1, 2048), (3, 3072)])
def test_concatenation_writes_over_its_inputs(axis, most_bytes, tmp_path):
    model = TallModel(0)
    x = model.input((1, 16, 8, 8))
    model.inputs.append(model._like(x, model.shape(x)))
    assert compiled(model, [model.joined(model.inputs, axis)], tmp_path).arena_bytes <= most_bytes


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_a_slice_writes_over_its_input(axis, tmp_path):
    model = TallModel(1)
    y = model.sliced(model.input((1, 16, 8, 8)), axis)
    assert compiled(model, [y], tmp_path).arena_bytes == 1024


def test_a_tuned_kernel_is_taken_only_while_the_arena_stays_within_its_limit(tmp_path):
    model = TallModel(0)
    outputs = [
        model._weighted(
            "FULLY_CONNECTED",
            "FullyConnectedOptions",
            model.input((1, 64)),
            (256, 64),
            0,
            (1,),
            {},
            0,
        )
    ]
    least = compiled(model, outputs, tmp_path, target=TARGETS["dsp"], optimize="ram")
    (layer,) = least.layers
    assert layer.kernel.endswith("-direct")
    tuned = {"target": TARGETS["dsp"], "kernels": ((layer.signature, layer.candidates[1]),)}
    assert compiled(model, outputs, tmp_path, **tuned).layers[0].kernel == layer.candidates[1]
    assert compiled(model, outputs, tmp_path, **tuned, max_arena=least.arena_bytes) == least
