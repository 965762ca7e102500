"""Each layer's candidates, and their choice for speed and from a log, wherever the layer stands."""

import pytest

from microtick.compiler import CompileOptions, compile_model
from microtick.compiler.frontends import import_model
from microtick.compiler.options import SlowFlash
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.source import read_model
from modelkit.cases import control
from modelkit.networks import Network
from modelkit.oracle import assert_same, oracle_outputs, varied_samples
from modelkit.running import run_models
from modelkit.targets import TARGETS

WINOGRAD = "smlad-winograd"


@pytest.fixture
def saved(tmp_path):
    def save(network, outputs):
        (tmp_path / "net.tflite").write_bytes(network.finish(outputs))
        return tmp_path / "net.tflite"

    return save


def compiled(path, **options):
    return compile_model(path, CompileOptions(TARGETS["dsp"], **options))


def assert_exact(path, model):
    samples = varied_samples(model.inputs, 3)
    (outputs,) = run_models([(model, samples)], path.parent)
    assert_same(outputs, oracle_outputs(path.read_bytes(), samples, len(model.outputs)))


def takes_winograd(model):
    return [each.kernel.startswith(WINOGRAD) for each in model.unchained_layers if each.macs]


def pooled(n, x):
    _, height, width, depth = n.shape(x)
    fields = {"filterHeight": 2, "filterWidth": 2, "strideH": 2, "strideW": 2}
    y = n.like(x, [1, height // 2, width // 2, depth])
    return n.apply("MAX_POOL_2D", [x], y, "Pool2D", **fields)


@pytest.fixture
def large_then_small(saved):
    """Two layers with as many weights, of which the first has four times the pixels."""
    n = Network()
    return saved(n, n.convolution(pooled(n, n.convolution(n.input([1, 16, 16, 16]), 16)), 16))


@pytest.fixture
def wide_in_the_middle(saved):
    n = Network()
    wide = n.convolution(n.input([1, 40, 8, 2]), 24, taps=1)
    return saved(n, n.convolution(n.convolution(wide, 24), 2, taps=1))


def test_a_candidate_says_what_it_will_take(saved):
    n = Network()
    path = saved(n, n.convolution(n.input([1, 8, 8, 16]), 16))
    (node,) = import_model(read_model(path), CompileOptions()).nodes
    chooser = Chooser(TARGETS["dsp"], for_speed=True)
    offered = chooser.candidates(node)
    lavish, usual = offered[0], chooser.default(node)
    assert [each.cycles for each in offered] == sorted(each.cycles for each in offered)
    for candidate, optimize in ((usual, "balanced"), (lavish, "speed")):
        model = compiled(path, optimize=optimize)
        scratch = sum(each.nbytes for each in model.allocations if each.kind == "scratch")
        taken = model.layers[0].kernel, scratch, model.weight_bytes
        assert taken == (candidate.name, candidate.arena_bytes, candidate.flash_bytes)
    cycles = {isa: Chooser(core).default(node).cycles for isa, core in TARGETS.items()}
    assert cycles["helium"] < cycles["dsp"] < cycles["thumb1"]


def test_scarce_flash_goes_to_the_layer_that_gains_most(large_then_small):
    fastest = compiled(large_then_small, optimize="speed")
    tight = compiled(large_then_small, optimize="speed", ample_weights=12_000)
    assert (takes_winograd(fastest), takes_winograd(tight)) == ([True, True], [True, False])
    assert_exact(large_then_small, tight)


def test_a_layer_without_room_for_its_fastest_kernel_takes_a_leaner_one(large_then_small):
    limit = compiled(large_then_small).arena_bytes + 3000
    model = compiled(large_then_small, optimize="speed", max_arena=limit)
    assert all(takes_winograd(model)) and model.arena_bytes <= limit
    assert_exact(large_then_small, model)


@pytest.mark.parametrize(("side", "keeps_to_bank"), [(16, True), (1, False)])
def test_weights_leave_the_bank_only_if_flash_would_cost_more(saved, side, keeps_to_bank):
    n = Network()
    x = n.input([1, side, side, 16])
    path = saved(n, n.convolution(n.convolution(n.convolution(x, 16), 16), 16))
    options = {"optimize": "speed", "ample_weights": 0, "slow_flash": SlowFlash(5 / 8, 256)}
    free = compiled(path, **options)
    bank = free.arena_bytes + free.inputs[0].nbytes - free.resident_weight_bytes // 2
    model = compiled(path, bank_bytes=bank, **options)
    assert (model.arena_bytes + model.inputs[0].nbytes <= bank) == keeps_to_bank
    assert_exact(path, model)


def test_speed_reaches_into_a_chain(wide_in_the_middle):
    model = compiled(wide_in_the_middle, optimize="speed", max_arena=8000)
    assert [layer.op for layer in model.layers] == ["CHAIN"]
    assert takes_winograd(model) == [False, True, False]
    assert_exact(wide_in_the_middle, model)


def test_a_log_reaches_into_a_chain_by_the_signature_of_its_bands(wide_in_the_middle):
    def middle(signature=None, kernel=None):
        kernels = ((signature, kernel),) if signature else ()
        return compiled(wide_in_the_middle, max_arena=8000, kernels=kernels).layers[0].holds[1]

    usual, whole = middle(), compiled(wide_in_the_middle).layers[1]
    other = usual.candidates[-1]
    assert other != usual.kernel and other in whole.candidates
    assert middle(usual.signature, other).kernel == other
    assert middle(whole.signature, other).kernel == usual.kernel


def test_a_log_reaches_into_a_loop(saved):
    n = Network()
    path = saved(n, control.recurrent_loop(n, 3, 8, 16))
    usual = compiled(path)
    dense = [each for each in usual.layers[-1].holds if each.macs]
    kernels = tuple((each.signature, each.candidates[-2]) for each in dense)
    model = compiled(path, kernels=kernels)
    assert tuple((e.signature, e.kernel) for e in model.layers[-1].holds if e.macs) == kernels
    assert len(dense) == 2 and model.files != usual.files
    assert_exact(path, model)
