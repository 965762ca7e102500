"""Linear models and support vector machines."""

from itertools import combinations

import numpy as np

from microtick.compiler.frontends.common.refusal import require, supported
from microtick.compiler.frontends.common.registry import FLOAT
from microtick.compiler.frontends.onnx.layer import OnnxLayer, converts
from microtick.compiler.frontends.onnx.ml import common
from microtick.compiler.frontends.onnx.ml.common import FLOAT32, listed, number, transformed
from microtick.compiler.frontends.onnx.nodes import apply
from microtick.compiler.frontends.onnx.value import Value
from microtick.compiler.operators.svm import Couple, SupportVectors
from microtick.compiler.tensor import Tensor
from microtick.model import Array

_KERNELS = "Linear, polynomial, RBF and sigmoid kernels."
_MOST_DEGREE = 32


def _affine(layer: OnnxLayer, count: int, bias: Array) -> Value:
    weights = listed(layer, "coefficients").reshape(count, -1)
    return apply(layer, "Gemm", common.features(layer), weights, *[bias][: bias.size], transB=1)


@converts("LinearRegressor", FLOAT)
def _linear_regressor(layer: OnnxLayer) -> Value:
    scores = _affine(layer, layer.attribute("targets", 1), listed(layer, "intercepts"))
    return transformed(layer, scores)


@converts("LinearClassifier", FLOAT)
def _linear_classifier(layer: OnnxLayer) -> list[Value]:
    labels, bias = common.class_labels(layer), listed(layer, "intercepts")
    scores = _affine(layer, len(bias) or len(labels), bias)
    if scores.shape[1] > 1:
        return [common.best_label(layer, labels, scores), transformed(layer, scores)]
    label = common.label_above(layer, labels, scores, 0)
    return [label, common.both_scores(layer, scores, is_probability=True)]


def _kernel_sums(layer: OnnxLayer, counts: list[int], columns: int) -> Value:
    """(row, each class's `columns` sums, the two parts of a sum)"""
    source = layer.scope.arranged(common.features(layer))
    kernel = layer.attribute("kernel_type", "LINEAR")
    (rows, depth), total = source.shape, sum(counts)
    require(kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"), "its kernel is unknown")
    vectors, coefficients = listed(layer, "support_vectors"), listed(layer, "coefficients")
    is_whole = (vectors.size, coefficients.size) == (total * depth, total * columns)
    require(is_whole and min(counts) >= 0, "its support vectors do not match its input")
    gamma, offset, degree = listed(layer, "kernel_params").tolist() or (0.0, 0.0, 0.0)
    supported(kernel != "POLY" or degree in range(_MOST_DEGREE), "its degree is no small integer")
    vectors = vectors.reshape(total, depth)
    coefficients = coefficients.reshape(columns, -1).T.copy()
    op = SupportVectors(
        vectors, coefficients, tuple(counts), kernel, gamma, offset, int(degree), rows
    )
    like = Tensor(layer.outputs[-1], (rows, len(counts), columns, 2), "float32")
    return layer.scope.reshaped(Value.of(layer.graph.add(op, [source], like)), (rows, -1, 2))


def _decisions(layer: OnnxLayer, parts: Value) -> Value:
    rho = listed(layer, "rho")[: parts.shape[1]]
    shifted = apply(layer, "Add", parts, np.stack([rho, np.zeros_like(rho)], axis=1))
    return apply(layer, "ReduceSum", shifted, axes=[2], keepdims=0)


@converts("SVMRegressor", FLOAT, _KERNELS)
def _svm_regressor(layer: OnnxLayer) -> Value:
    if count := layer.attribute("n_supports", 0):
        value = _decisions(layer, _kernel_sums(layer, [count], 1))
    else:
        value = _affine(layer, 1, listed(layer, "rho")[:1])
    if not layer.attribute("one_class", 0):
        return value
    return apply(layer, "Where", apply(layer, "Greater", value, number(0)), number(1), number(-1))


@converts("SVMClassifier", FLOAT, f"{_KERNELS} With probabilities too.")
def _svm_classifier(layer: OnnxLayer) -> list[Value]:
    labels = common.class_labels(layer)
    counts, size = listed(layer, "vectors_per_class", int).tolist(), len(labels)
    supported(sum(counts), "it has no support vectors; export it as a LinearClassifier")
    require(len(counts) == size > 1, "its labels do not match its classes")
    layer.graph.store(8 * size**3)
    # Each pair of classes has a decision, to which either's vectors add through one column.
    sums = _kernel_sums(layer, counts, size - 1)
    first, second = np.array([*combinations(range(size), 2)]).T
    places = first * (size - 1) + second - 1, second * (size - 1) + first
    halves = (apply(layer, "Gather", sums, each.astype(np.int32), axis=1) for each in places)
    decisions = _decisions(layer, apply(layer, "Add", *halves))
    wins = apply(layer, "Cast", apply(layer, "Greater", decisions, number(0)), to=FLOAT32)
    each = np.eye(size, dtype=np.float32)
    votes = apply(layer, "Gemm", wins, each[first] - each[second], each[second].sum(axis=0))
    label = common.best_label(layer, labels, votes)
    if (slopes := listed(layer, "prob_a")).size:
        odds = apply(layer, "Sub", apply(layer, "Mul", decisions, -slopes), listed(layer, "prob_b"))
        chances = layer.scope.arranged(apply(layer, "Sigmoid", odds))
        like = Tensor(layer.outputs[-1], votes.shape, "float32")
        return [label, transformed(layer, Value.of(layer.graph.add(Couple(), [chances], like)))]
    if size > 2:
        return [label, transformed(layer, decisions)]
    is_probability = common.transform_of(layer) != "NONE"
    return [label, common.both_scores(layer, decisions, is_probability=is_probability)]
