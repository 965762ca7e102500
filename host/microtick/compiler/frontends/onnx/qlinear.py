"""Spells ONNX's quantised operators, such as QLinearConv, as their QDQ equivalents."""

from collections.abc import Iterator
from dataclasses import replace

from microtick.compiler.frontends.onnx.reader import StoredNode

# The float operator, where each (values, scale, zero point) starts among the inputs, where the
# output's scale and zero point are, and where the int32 bias is.
QLINEAR: dict[str, tuple[str, slice, int, int | None]] = {
    "QLinearConv": ("Conv", slice(0, 6, 3), 6, 8),
    "QGemm": ("Gemm", slice(0, 6, 3), 7, 6),
    "QLinearConcat": ("Concat", slice(2, None, 3), 0, None),
    **{f"QLinear{op}": (op, slice(0, 6, 3), 6, None) for op in ("MatMul", "Add", "Mul")},
    **{
        f"QLinear{op}": (op, slice(0, 1), 3, None)
        for op in ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool")
    },
}


def as_qdq(node: StoredNode) -> Iterator[StoredNode]:
    if node.op not in QLINEAR or node.attributes.get("channels_last"):
        yield node
        return
    op, starts, output_at, bias_at = QLINEAR[node.op]
    if not any(node.inputs[output_at : output_at + 1]):  # a QGemm with a float output
        yield node
        return
    has_channels_first = op == "Conv" or node.attributes.get("transB")
    operands = []
    for start in range(len(node.inputs))[starts]:
        operands.append(f"{node.outputs[0]}\0{start}")
        yield replace(
            node,
            op="DequantizeLinear",
            inputs=node.inputs[start : start + 3],
            outputs=(operands[-1],),
            attributes={"axis": 0 if has_channels_first else -1},
        )
    bias = () if bias_at is None else node.inputs[bias_at : bias_at + 1]
    result = f"{node.outputs[0]}\0"
    yield replace(node, op=op, inputs=(*operands, *bias), outputs=(result,))
    inputs = result, *node.inputs[output_at : output_at + 2]
    yield replace(node, op="QuantizeLinear", inputs=inputs, attributes={})
