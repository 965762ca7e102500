"""Follows the rows of NonMaxSuppression, of which only the first are real, through later nodes.

A node may work on each row alone. One that counted or mixed them would see the padding too.
"""

import math
from collections.abc import Sequence

from microtick.compiler.frontends.common.refusal import supported
from microtick.compiler.frontends.onnx.layer import OnnxLayer
from microtick.compiler.frontends.onnx.value import Operand, single

_ELEMENTWISE = """Abs Add And Cast Ceil Clip Div Equal Exp Floor Greater Identity Less Max Min Mod
    Mul Neg Not Or Relu Round Sigmoid Sqrt Sub Where"""
MIXES_ROWS = (
    "it depends on the number of boxes that NonMaxSuppression chose, which has no fixed shape; "
    "end the model before it"
)


def follow_rows(layer: OnnxLayer, results: Sequence[Operand]) -> None:
    scope = layer.scope
    for name in layer.node.reads:
        if source := scope.padded.get(operand := scope.values.get(name)):
            assert operand
            for result in map(single, results):
                axis = _row_axis(layer, name, single(operand).shape, source[0], result.shape)
                supported(axis is not None, MIXES_ROWS)
                known = scope.padded.setdefault(result, found := (axis or 0, source[1]))
                supported(known == found, MIXES_ROWS)


def _row_axis(
    layer: OnnxLayer, name: str, given: Sequence[int], axis: int, made: Sequence[int]
) -> int | None:
    gained, is_first = len(made) - len(given), name == layer.node.inputs[0]
    match layer.op:
        case "Transpose":
            order = layer.integers("perm", default=range(len(given))[::-1])
            return [each % len(given) for each in order].index(axis)
        case "Gather":
            along = layer.attribute("axis", 0) % layer.input().rank
            if not is_first:
                return int(along + axis)
            return None if along == axis else axis + gained * (along < axis)
        case "GatherND" if not is_first and axis < len(given) - 1:
            return axis
        case "Slice" | "Split" | "Concat" if made[axis] == given[axis]:
            return axis
        case "Slice" if not any(layer.integers("starts", 1)):  # the best few
            ends, steps = layer.integers("ends", 2), layer.integers("steps", 4, 1)
            return axis if min(ends) > 0 and {*steps} == {1} else None
        case "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze":
            wanted = math.prod(given[:axis]), given[axis]
            return next((a for a, n in enumerate(made) if (math.prod(made[:a]), n) == wanted), None)
    return axis + gained if layer.op in _ELEMENTWISE.split() else None
