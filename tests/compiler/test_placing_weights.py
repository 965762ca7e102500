"""`speed` within a limit: where the weights go, and that more arena is never thought slower."""

import itertools

import pytest

from microtick.compiler import CompileOptions
from microtick.compiler.frontends import import_model
from microtick.compiler.options import SlowFlash
from microtick.compiler.passes import optimize
from microtick.compiler.pipeline import compile_plan
from microtick.compiler.planning.choice import fastest_plan
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.planning.copies import residents, with_idle_room_used, with_residents
from microtick.compiler.planning.planner import Planner
from microtick.compiler.planning.waits import waits_of
from microtick.compiler.source import read_model
from modelkit.networks import Network
from modelkit.oracle import assert_same, oracle_outputs, varied_samples
from modelkit.running import run_models
from modelkit.targets import TARGETS

SLOW, CACHED = SlowFlash(2, 0), SlowFlash(14, 4096)


def planner_of(path, network, output, flash, isa="portable"):
    path.write_bytes(network.finish(output))
    graph = optimize(import_model(read_model(path), CompileOptions()))
    return Planner(graph, Chooser(TARGETS[isa], flash, for_speed=True))


def planned(planner, **options):
    """With the cycles that the cost model gives it as it stands."""
    plan, limit = fastest_plan(planner, CompileOptions(**options))
    flash = plan.chooser.flash
    plan = with_idle_room_used(plan, flash)
    whole = with_residents(plan, flash, limit)
    kept = residents(plan.steps, plan.copied, flash, whole.arena_bytes - plan.arena_bytes)
    return whole, sum(step.cycles for step in plan.steps) + kept.waiting_cycles


def copied(plan, *, is_resident):
    """The numbers of the steps."""
    places = [[plan.storage.copies.get(b) for b in step.kernel.buffers] for step in plan.steps]
    return [
        n for n, own in enumerate(places) if any(c and c.is_resident == is_resident for c in own)
    ]


def widening(n):
    wide = n.convolution(n.input([1, 24, 8, 2]), 16, taps=1)
    return n.convolution(n.convolution(n.convolution(wide, 16), 16), 2, taps=1)


@pytest.mark.parametrize(("isa", "flash"), [("dsp", SlowFlash(5 / 8, 256)), ("thumb1", CACHED)])
def test_more_arena_is_never_thought_slower_and_gives_the_same_results(isa, flash, tmp_path):
    n, path = Network(), tmp_path / "net.tflite"
    planner = planner_of(path, n, widening(n), flash, isa)
    limits = [int(planner.least().arena_bytes * 1.16**step) for step in range(24)]
    plans, cycles = zip(*(planned(planner, max_arena=limit) for limit in limits), strict=True)
    assert all(plan.arena_bytes <= limit for plan, limit in zip(plans, limits, strict=True))
    assert all(more <= less + 1e-6 for less, more in itertools.pairwise(cycles))
    assert cycles[-1] == pytest.approx(sum(step.cycles for step in plans[-1].steps))

    def kind(plan):
        is_lavish = any(layer.is_lavish for step in plan.steps for layer in step.holds)
        return is_lavish, *(bool(copied(plan, is_resident=each)) for each in (False, True))

    kinds = {kind(plan): plan for plan in plans}
    assert any(is_lavish for is_lavish, *_ in kinds), "no chain has a lavish kernel"
    models = [compile_plan(p, f"net_{i}", "", TARGETS[isa]) for i, p in enumerate(kinds.values())]
    samples = varied_samples(models[0].inputs, 2)
    for outputs in run_models([(model, samples) for model in models], tmp_path):
        assert_same(outputs, oracle_outputs(path.read_bytes(), samples, 1))


def test_the_weights_that_stay_fill_the_room_where_the_largest_would_not(tmp_path):
    n = Network()
    x = n.dense(n.dense(n.dense(n.input([1, 96]), 64), 64), 64)
    planner = planner_of(tmp_path / "net.tflite", n, x, SLOW)
    _, second, third = (step.flash_bytes for step in planner.default.steps)
    plan, _ = planned(planner, max_arena=planner.default.arena_bytes + second + third + 64)
    assert plan.storage.copied_bytes(is_resident=True) >= second + third


def test_a_chain_copies_the_weights_that_it_has_room_for(tmp_path):
    n = Network()
    wide = n.convolution(n.input([1, 100, 8, 2]), 16, taps=1)
    x = n.convolution(n.convolution(n.convolution(wide, 16), 2, taps=1), 2, taps=1)
    planner = planner_of(tmp_path / "net.tflite", n, x, SLOW)
    least = planner.least().arena_bytes
    tight, roomy = (planned(planner, max_arena=least + more)[0] for more in (0, 3000))
    for plan, is_copied in ((tight, False), (roomy, True)):
        (chain,) = (step for step in plan.steps if step.holds)
        largest = max(
            chain.kernel.buffers,
            key=lambda b: b.tensor.nbytes * (b.name != "turns") * (b.role == "constant"),
        )
        assert (largest in plan.storage.copies) == is_copied


def test_a_chain_waits_again_in_each_band_if_its_layers_together_outgrow_the_cache(tmp_path):
    n = Network()
    planner = planner_of(tmp_path / "net.tflite", n, widening(n), CACHED)
    chain = max((step.holds for step in planner.least().steps), key=len)
    layer = max(chain, key=lambda each: each.flash_bytes)

    def readings(layers):
        flash = SlowFlash(1, layer.flash_bytes)
        return max(wait.flash_cycles for wait in waits_of(flash, layers)) / layer.flash_bytes

    assert (readings([layer]), readings(chain)) == (1, len(layer.bands))


@pytest.mark.parametrize(("code_bytes", "is_copied"), [(0, False), (2048, True)])
def test_nothing_is_copied_that_a_data_cache_keeps_anyway(code_bytes, is_copied, tmp_path):
    n, flash = Network(), SlowFlash(12, 32768, code_bytes)
    plan, _ = planned(planner_of(tmp_path / "net.tflite", n, n.dense(n.input([1, 64]), 64), flash))
    assert bool(plan.storage.copies) == is_copied


def test_weights_that_share_the_arenas_ram_count_against_it(tmp_path):
    def taken(**options):
        n = Network()
        x = n.convolution(n.input([1, 16, 16, 16]), 16)
        planner = planner_of(tmp_path / "net.tflite", n, x, SlowFlash(0, 0), "dsp")
        plan, _ = planned(planner, ample_arena=20_000, **options)
        assert not plan.storage.copies
        return plan.arena_bytes + plan.steps[0].flash_bytes

    assert taken(shares_ram=True) <= 20_000 < taken()
