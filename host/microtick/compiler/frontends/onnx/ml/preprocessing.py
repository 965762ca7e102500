"""What comes before and after a model in a scikit-learn pipeline."""

import math

import numpy as np

from microtick.compiler.frontends.common.refusal import require, supported
from microtick.compiler.frontends.common.registry import ANY, FLOAT
from microtick.compiler.frontends.onnx.layer import OnnxLayer, converts
from microtick.compiler.frontends.onnx.ml import common
from microtick.compiler.frontends.onnx.ml.common import FLOAT32, INT64, in_floats, listed, number
from microtick.compiler.frontends.onnx.nodes import apply
from microtick.compiler.frontends.onnx.value import Value
from microtick.model import Array

_NUMBERS = ("float32", "int32", "int64")
_TEXT = "its categories are no list of numbers; encode text before the model"


@converts("Scaler", _NUMBERS)
def _scaler(layer: OnnxLayer) -> Value:
    centred = apply(layer, "Sub", in_floats(layer), listed(layer, "offset"))
    return apply(layer, "Mul", centred, listed(layer, "scale"))


@converts("Binarizer", FLOAT)
def _binarizer(layer: OnnxLayer) -> Value:
    is_above = apply(layer, "Greater", layer.input(), number(layer.attribute("threshold", 0.0)))
    return apply(layer, "Cast", is_above, to=FLOAT32)


@converts("Imputer", ("float32", "int64"))
def _imputer(layer: OnnxLayer) -> Value:
    source = layer.input()
    kind = "float" if source.dtype == "float32" else "int64"
    missing = np.array(layer.node.attributes.get(f"replaced_value_{kind}", 0), source.dtype)
    test = ("IsNaN", source) if np.isnan(missing) else ("Equal", source, missing)
    values = listed(layer, f"imputed_value_{kind}s", source.dtype)
    return apply(layer, "Where", apply(layer, *test), values, source)


@converts("Normalizer", _NUMBERS)
def _normalizer(layer: OnnxLayer) -> Value:
    source, norm = in_floats(layer), layer.attribute("norm", "MAX")
    require(norm in ("MAX", "L1", "L2"), "its norm is unknown")
    terms = apply(layer, "Abs", source) if norm == "L1" else source
    if norm == "L2":
        terms = apply(layer, "Mul", source, source)
    elif norm == "MAX":
        terms = apply(layer, "Where", apply(layer, "IsNaN", source), number(-math.inf), source)
    total = apply(layer, "ReduceMax" if norm == "MAX" else "ReduceSum", terms, axes=[-1])
    total = apply(layer, "Where", apply(layer, "Equal", total, number(0)), number(1), total)
    if norm != "L2":
        return apply(layer, "Div", source, total)
    # It rounds as onnxruntime does, since a tree may test the result.
    sizes = apply(layer, "Sqrt", apply(layer, "Div", terms, total))
    return apply(layer, "Mul", sizes, apply(layer, "Sign", source))


@converts("ArrayFeatureExtractor", ANY, "Labels of text become [indices](models.md#labels).")
def _extract(layer: OnnxLayer) -> Value:
    stored = layer.scope.stored.constants.get(layer.node.inputs[0])
    if stored and stored.string_data:
        common.named_classes(layer, stored.string_data)
        return layer.scope.reshaped(layer.input(1), (1, -1))
    picked = apply(
        layer, "Gather", layer.input(), layer.scope.reshaped(layer.input(1), (-1,)), axis=-1
    )
    return picked if picked.rank > 1 else layer.scope.reshaped(picked, (1, -1))


@converts("ZipMap", FLOAT, "Gives the scores as a tensor, in the order of the classes.")
def _zip_map(layer: OnnxLayer) -> Value:
    return layer.input()


def _matches(layer: OnnxLayer, source: Value, keys: Array) -> Value:
    """1 or 0 for each key, along a new last axis."""
    column = layer.scope.reshaped(source, (*source.shape, 1))
    return apply(layer, "Cast", apply(layer, "Equal", column, keys), to=FLOAT32)


@converts("OneHotEncoder", _NUMBERS, "A value of no category gives zeros.")
def _one_hot(layer: OnnxLayer) -> Value:
    supported("cats_int64s" in layer.node.attributes, _TEXT)
    source = apply(layer, "Cast", layer.input(), to=INT64)
    return _matches(layer, source, listed(layer, "cats_int64s", np.int64))


@converts("LabelEncoder", ("float32", "int64"), "From numbers to numbers.")
def _encode(layer: OnnxLayer) -> Value:
    source, given = layer.input(), layer.node.attributes
    kind, dtype = ("float", "float32") if "values_floats" in given else ("int64", "int64")
    keys = listed(layer, "keys_floats" if "keys_floats" in given else "keys_int64s", source.dtype)
    supported(keys.size and f"values_{kind}s" in given, _TEXT)
    default = given.get(f"default_{kind}", -0.0 if kind == "float" else -1)
    supported(not np.isnan(keys).any(), "one of its keys is NaN; impute missing values before it")
    places = np.arange(1, len(keys) + 1, dtype=np.float32)[:, None]
    place = apply(
        layer, "Cast", apply(layer, "MatMul", _matches(layer, source, keys), places), to=INT64
    )
    values = np.array([default, *listed(layer, f"values_{kind}s", dtype)], dtype)
    return layer.scope.reshaped(apply(layer, "Gather", values, place), source.shape)


@converts("ReduceLogSumExp", FLOAT, "Over any axes.")
def _log_sum_exp(layer: OnnxLayer) -> Value:
    """It is of ONNX's core, and naive Bayes ends with it."""
    source, axes = layer.input(), layer.integers("axes", 1, [])
    peak = apply(layer, "ReduceMax", source, axes=axes)
    powers = apply(layer, "Exp", apply(layer, "Sub", source, peak))
    keep = layer.attribute("keepdims", 1)
    rest = apply(layer, "Log", apply(layer, "ReduceSum", powers, axes=axes, keepdims=keep))
    return apply(layer, "Add", rest, layer.scope.reshaped(peak, rest.shape))
