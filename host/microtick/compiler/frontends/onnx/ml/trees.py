"""Tree ensembles: the classifier and regressor of opsets 1 to 3, and TreeEnsemble of opset 5."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from microtick.compiler.frontends.common.refusal import MisfitError, require, supported
from microtick.compiler.frontends.common.registry import FLOAT
from microtick.compiler.frontends.onnx.layer import OnnxLayer, converts
from microtick.compiler.frontends.onnx.ml import common
from microtick.compiler.frontends.onnx.ml.common import listed, number, transformed
from microtick.compiler.frontends.onnx.nodes import apply
from microtick.compiler.frontends.onnx.value import Value
from microtick.compiler.operators.forest import Child, Forest, Split, key_of
from microtick.compiler.tensor import Tensor

# In the order of their numbers in opset 5.
_MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_NOTE = "See [Trees](models.md#trees)."


class _Test(NamedTuple):
    mode: str
    feature: int
    values: Sequence[float]
    holds_for_nan: bool
    true: Hashable
    false: Hashable


class _Trees(NamedTuple):
    """Nodes by any name. One that is no test is a leaf."""

    tests: Mapping[Hashable, _Test]
    votes: Mapping[Hashable, Mapping[int, float]]
    roots: Sequence[Hashable]


def _columns(layer: OnnxLayer, prefix: str, names: str) -> list[tuple[Any, ...]]:
    """Lists of integers, side by side."""
    lists = (listed(layer, f"{prefix}_{name}", int).tolist() for name in names.split())
    return list(zip(*lists, strict=True))


def _tracks_true(layer: OnnxLayer) -> defaultdict[int, bool]:
    return defaultdict(
        bool, enumerate(listed(layer, "nodes_missing_value_tracks_true", bool).tolist())
    )


def _older(layer: OnnxLayer, prefix: str) -> _Trees:
    nodes = _columns(layer, "nodes", "treeids nodeids featureids truenodeids falsenodeids")
    modes = [mode.removeprefix("BRANCH_") for mode in listed(layer, "nodes_modes", str).tolist()]
    rows = zip(nodes, modes, listed(layer, "nodes_values").tolist(), strict=True)
    tests: dict[Hashable, _Test] = {}
    votes: dict[Hashable, dict[int, float]] = {}
    roots: dict[int, Hashable] = {}
    tracks = _tracks_true(layer)
    for index, ((tree, node, feature, true, false), mode, value) in enumerate(rows):
        roots.setdefault(tree, (tree, node))
        if mode == "LEAF":
            votes[tree, node] = {}
        else:
            tests[tree, node] = _Test(
                mode, feature, [value], tracks[index], (tree, true), (tree, false)
            )
    weights = listed(layer, f"{prefix}_weights").tolist()
    for (tree, node, target), weight in zip(
        _columns(layer, prefix, "treeids nodeids ids"), weights, strict=True
    ):
        leaf = votes.get((tree, node), {})  # some exporters give inner nodes votes too
        leaf[target] = leaf.get(target, 0) + weight
    return _Trees(tests, votes, list(roots.values()))


def _newer(layer: OnnxLayer) -> _Trees:
    nodes = _columns(
        layer, "nodes", "modes featureids trueleafs truenodeids falseleafs falsenodeids"
    )
    members, tracks = listed(layer, "membership_values"), _tracks_true(layer)
    sets = (each[~np.isnan(each)] for each in np.split(members, np.flatnonzero(np.isnan(members))))
    tests: dict[Hashable, _Test] = {}
    rows = zip(nodes, listed(layer, "nodes_splits").tolist(), strict=True)
    for index, ((mode, feature, *ends), value) in enumerate(rows):
        values = next(sets, members[:0]).tolist() if _MODES[mode] == "MEMBER" else [value]
        tests[0, index] = _Test(
            _MODES[mode], feature, values, tracks[index], (*ends[:2],), (*ends[2:],)
        )
    targets, weights = listed(layer, "leaf_targetids", int), listed(layer, "leaf_weights")
    leaves = enumerate(zip(targets.tolist(), weights.tolist(), strict=True))
    votes: dict[Hashable, dict[int, float]] = {(1, index): dict([leaf]) for index, leaf in leaves}
    return _Trees(tests, votes, [(0, root) for root in listed(layer, "tree_roots", int).tolist()])


def _lowered(test: _Test, true: Child, false: Child, splits: list[Split]) -> Child:
    """Adds the splits that make the test, and gives the first."""

    def at_most(key: int, nan_passes: bool, passed: Child, failed: Child) -> int:
        splits.append(Split(test.feature, key, nan_passes, passed, failed))
        return len(splits) - 1

    require(test.mode in _MODES, "a node's mode is unknown")
    keys, for_nan = sorted(key_of(v) for v in test.values if not math.isnan(v)), test.holds_for_nan
    if test.mode == "NEQ":
        true, false, for_nan = false, true, False
    if not keys:  # only a NaN can make it hold
        return at_most(key_of(-math.inf) - 1, for_nan, true, false)
    if test.mode in ("LEQ", "LT"):
        return at_most(keys[0] - (test.mode == "LT"), for_nan, true, false)
    if test.mode in ("GT", "GTE"):
        return at_most(keys[0] - (test.mode == "GTE"), not for_nan, false, true)
    if len(keys) == 1:
        return at_most(keys[0], True, at_most(keys[0] - 1, not for_nan, false, true), false)
    values, half = sorted(test.values), len(keys) // 2
    low, high = (
        _lowered(test._replace(values=v), true, false, splits)
        for v in (values[:half], values[half:])
    )
    return at_most(keys[half - 1], True, low, high)


def _scores(layer: OnnxLayer, trees: _Trees, width: int) -> Value:
    """With the base values, and before any transform."""
    given = layer.node.attributes.get("aggregate_function", "SUM")
    aggregate, source = dict(enumerate(_AGGREGATES)).get(given, given), common.features(layer)
    require(aggregate in _AGGREGATES and trees.roots, "it has no trees, or no way to join them")
    kind: Any = aggregate.lower().replace("average", "sum")
    found: dict[Hashable, Child] = {}
    for name, leaf in trees.votes.items():
        require(all(0 <= target < width for target in leaf), "a leaf votes for no target")
        supported(leaf or kind == "sum", "a leaf has no weight")
        votes = sorted((to, weight) for to, weight in leaf.items() if weight or kind != "sum")
        found[name] = tuple(votes) or ((0, 0.0),)
    splits: list[Split] = []
    below = {name: (test.true, test.false) for name, test in trees.tests.items()}
    try:
        upwards = list(TopologicalSorter(below).static_order())
    except CycleError as error:
        raise MisfitError("its nodes form a cycle") from error
    for name in upwards:
        if test := trees.tests.get(name):
            require(0 <= test.feature < source.shape[1], "it tests a feature that its input lacks")
            require(test.true in found and test.false in found, "a node's child is missing")
            true, false = found[test.true], found[test.false]
            found[name] = true if true == false else _lowered(test, true, false, splits)
    roots = [found[root] for root in trees.roots]
    if not splits:
        splits, roots[0] = [Split(0, 0, False, roots[0], roots[0])], 0
    like = Tensor(layer.outputs[-1], (source.shape[0], width), "float32")
    op = Forest(tuple(splits), tuple(roots), kind)
    scores = Value.of(layer.graph.add(op, [layer.scope.arranged(source)], like))
    if aggregate == "AVERAGE":
        scores = apply(layer, "Div", scores, number(len(roots)))
    base = listed(layer, "base_values")
    require(len(base) <= width, "it has more base values than targets")
    return (
        apply(layer, "Add", scores, np.pad(base, (0, width - len(base)))) if base.any() else scores
    )


@converts("TreeEnsemble TreeEnsembleRegressor", FLOAT, _NOTE)
def _regressor(layer: OnnxLayer) -> Value:
    trees = _newer(layer) if layer.op == "TreeEnsemble" else _older(layer, "target")
    return transformed(layer, _scores(layer, trees, layer.attribute("n_targets", 1)))


@converts("TreeEnsembleClassifier", FLOAT, _NOTE)
def _classifier(layer: OnnxLayer) -> list[Value]:
    labels, trees = common.class_labels(layer), _older(layer, "class")
    if len(labels) != 2:
        scores = _scores(layer, trees, len(labels))
        return [common.best_label(layer, labels, scores), transformed(layer, scores)]
    supported(
        len(listed(layer, "base_values")) < 2,
        "it has two classes with a base value each; train it with a binary objective",
    )
    voted = {target for leaf in trees.votes.values() for target in leaf}
    is_probability = len(voted) == 1 and bool((listed(layer, "class_weights") >= 0).all())
    threshold = 0.5 if is_probability else 0
    if voted == {0}:  # as all exporters write it: the one score is that of the second class
        score = _scores(layer, trees, 1)
        label = common.label_above(layer, labels, score, threshold)
        return [label, common.both_scores(layer, score, is_probability=is_probability)]
    scores = _scores(layer, trees, 2)
    second = apply(layer, "Gather", scores, np.array(1), axis=1)
    labels = labels if len(voted) == 1 else np.arange(2)
    return [common.label_above(layer, labels, second, threshold), transformed(layer, scores)]
