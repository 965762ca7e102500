"""The searches' work, counted. benchmarks/scaling.py shows the time."""

from collections import Counter

import pytest

from microtick.compiler import CompileOptions
from microtick.compiler.backend import arena, storage
from microtick.compiler.backend.arena import Block
from microtick.compiler.builder import Overlap
from microtick.compiler.frontends import import_model
from microtick.compiler.passes import optimize
from microtick.compiler.planning import order, search
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.planning.planner import Planner
from microtick.compiler.source import read_model
from modelkit import deep
from modelkit.targets import TARGETS


@pytest.fixture
def work(monkeypatch):
    counts = Counter()

    def count(owner, name, kind, amount=lambda *_: 1):
        real = getattr(owner, name)

        def counted(*arguments):
            counts[kind] += amount(*arguments)
            return real(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(arena, "_places", "looks", lambda _, placed, __: len(placed) + 1)
    count(storage, "plan", "placements")
    count(search, "Timetable", "timed stages", lambda stages, *_: len(stages))
    count(order._Orders, "extended", "beginnings")
    return counts


def graph_of(model, folder):
    path = folder / "deep.tflite"
    path.write_bytes(model)
    return optimize(import_model(read_model(path), CompileOptions()))


def test_placing_many_blocks_that_live_at_once_takes_bounded_work(work):
    kept = [Block(12, layer, 300 + layer) for layer in range(300)]
    states = [Block(40, 299, 300)]
    for layer in range(300, 600):
        states.append(Block(40, layer, layer + 1, may_overlap={states[-1]: Overlap(8)}))
    assert arena.plan(kept + states).nbytes <= 300 * 12 + 2 * 40
    assert work["looks"] < 500 * 600


def test_the_arena_is_placed_as_often_however_many_sums_could_be_fused(work, tmp_path):
    Planner(graph_of(deep.unrolled(80), tmp_path), Chooser(TARGETS["portable"]))
    assert work["placements"] <= 12


def test_few_chains_are_measured_for_each_layer(work, tmp_path):
    planner = Planner(graph_of(deep.residual(40), tmp_path), Chooser(TARGETS["dsp"]))
    assert planner.least().arena_bytes < planner.default.arena_bytes
    assert work["timed stages"] < 20 * 40


def test_the_search_for_an_order_takes_the_same_work_for_each_layer(work, tmp_path):
    assert order.leaner_order(graph_of(deep.unrolled(200), tmp_path))
    assert work["beginnings"] < 75 * 200
