"""What a converter sees of one ONNX node, and the table that converters are listed in.

A node between DequantizeLinear and QuantizeLinear becomes an integer operator. Its result is then
already stored as the QuantizeLinear wants it, which leaves that node nothing to do.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from microtick.compiler.frontends.common.arithmetic import quantization_of, signed, stored_like
from microtick.compiler.frontends.common.assembler import Assembler, check_quantization, interim
from microtick.compiler.frontends.common.refusal import (
    DYNAMIC_SHAPE,
    UnsupportedError,
    require,
    supported,
)
from microtick.compiler.frontends.common.registry import Registry
from microtick.compiler.frontends.common.weights import Weights
from microtick.compiler.frontends.onnx.reader import StoredNode, type_name
from microtick.compiler.frontends.onnx.scope import OnnxScope
from microtick.compiler.frontends.onnx.value import Operand, Value, channels_last
from microtick.compiler.limits import MAX_OPERANDS
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.tensor import Tensor
from microtick.model import Array, Quantization

PARTLY_FLOAT = (
    "Some layers of this quantised model run in float32, since they are not between a "
    "DequantizeLinear and a QuantizeLinear or have no integer form."
)
# Quantising before one of these gives what quantising after it would.
_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity")
COMMUTING = (*_VIEWS, "MaxPool", "Relu", "Clip")
_LOOKAHEAD = 8
ACTIVATION_TYPES = ("int8", "uint8", "int16", "uint16")
WIDE_BITS = 23
"""Of the multiplier for sums of int16 values. TensorFlow Lite Micro's 15 can be two steps out."""
MAX_BIAS = {"int8": 2**31 - 2**24, "int16": 2 ** (61 - WIDE_BITS)}
"""In steps of a sum, by the input's type."""


@dataclass
class OnnxLayer:
    scope: OnnxScope
    node: StoredNode
    outputs: tuple[str, ...]
    """The names that the results get: those of the last node that was absorbed."""

    @property
    def graph(self) -> Assembler:
        return self.scope.graph

    @property
    def op(self) -> str:
        return self.node.op

    def attribute(self, name: str, default: Any = None) -> Any:
        """Of the type of `default`, and required where there is none."""
        value = self.node.attributes.get(name, default)
        require(value is not None, f"it has no attribute {name}")
        require(default is None or type(value) is type(default), f"its {name} is malformed")
        return value

    def has(self, position: int) -> bool:
        return any(self.node.inputs[position : position + 1])

    def input(self, position: int = 0) -> Value:
        require(self.has(position), f"input {position} is missing")
        return self.scope.value(self.node.inputs[position])

    def inputs(self) -> list[Value]:
        return [self.input(position) for position in range(len(self.node.inputs))]

    def numbers(self, position: int, otherwise: str = DYNAMIC_SHAPE) -> Array:
        supported(self.input(position).is_constant, otherwise)
        return self.scope.numbers(self.input(position))

    def weights(self, position: int) -> Weights:
        supported(self.input(position).is_constant, "its weights or bias are computed at run time")
        return self.scope.weights(self.input(position))

    def setting(self, name: str, position: int, default: Any = None) -> list[Any]:
        """What older opsets give as an attribute, and newer ones as a constant input."""
        given = (
            self.numbers(position)
            if self.has(position)
            else self.node.attributes.get(name, default)
        )
        require(given is not None and np.size(given) <= MAX_OPERANDS, f"its {name} is malformed")
        return list(np.ravel(given).tolist())

    def integers(self, name: str, position: int = MAX_OPERANDS, default: Any = None) -> list[int]:
        values = self.setting(name, position, default)
        require(all(isinstance(value, int) for value in values), f"its {name} is malformed")
        return values

    def like(self, source: Tensor, position: int = 0) -> Tensor:
        """Describes an output that stores its values as `source` does."""
        return replace(interim(source), name=self.outputs[position])

    def clip_range(self) -> tuple[float, float]:
        """Of a Relu or a Clip."""
        if self.op == "Relu":
            return 0.0, math.inf
        (low,), (high,) = self.setting("min", 1, -math.inf), self.setting("max", 2, math.inf)
        require(low < math.inf and high > -math.inf, "its range is empty")
        return float(min(low, high)), float(high)

    def stored_form(self, dtype: str = "") -> Tensor:
        """How a QuantizeLinear or DequantizeLinear says that an activation is stored."""
        scale = self.numbers(1, "its scale is computed at run time")
        zero_point = self.numbers(2, "its zero point is computed at run time") if self.has(2) else 0
        dtype = dtype or self.quantized_type()
        supported(dtype in ACTIVATION_TYPES, f"it stores activations as {dtype}")
        supported(scale.size == 1, "only weights can be quantised per channel")
        quantization = Quantization(float(scale.item()), int(np.asarray(zero_point).item()))
        check_quantization(quantization, dtype)
        return Tensor(self.outputs[0], (), dtype, quantization)

    def quantized_type(self) -> str:
        """Of a QuantizeLinear's output."""
        if self.has(2):
            stored = self.scope.stored.constants.get(self.node.inputs[2])
            return type_name(stored.data_type) if stored else self.input(2).dtype
        code = self.attribute("output_dtype", 0)
        return type_name(code) if code else "uint8"

    def follower(self, *ops: str) -> "OnnxLayer | None":
        """The only node that reads the result, if it is one of `ops` and all else is constant."""
        name, scope = self.outputs[0], self.scope
        readers = scope.readers[name]
        if len(readers) != 1 or readers[0].op not in ops or name in scope.stored.outputs:
            return None
        node = readers[0]
        if node.inputs[0] != name and node.op != "Add":
            return None
        is_known = all(scope.is_constant(other) for other in node.inputs if other not in (name, ""))
        return OnnxLayer(scope, node, node.outputs) if is_known else None

    def absorb(self, follower: "OnnxLayer") -> None:
        self.scope.absorbed.add(follower.node)
        self.outputs = follower.outputs

    def quantized_result(self) -> Tensor | None:
        """The integer form that the result is about to be given, if it is used in no other."""
        last = self
        for _ in range(_LOOKAHEAD):
            last = last.follower(*COMMUTING) or last
        readers = self.scope.readers[last.outputs[0]]
        is_quantized = all(
            node.op == "QuantizeLinear"
            and all(map(self.scope.is_constant, filter(None, node.inputs[1:])))
            for node in readers
        )
        if not is_quantized or last.outputs[0] in self.scope.stored.outputs:
            return None
        try:
            forms = [signed(OnnxLayer(self.scope, n, n.outputs).stored_form()) for n in readers]
        except UnsupportedError:  # which that node will report as its own
            return None
        is_agreed = len({(form.dtype, form.quantization) for form in forms}) == 1
        return (
            replace(forms[0], name=self.outputs[0], source=self.outputs[0]) if is_agreed else None
        )

    def computing(
        self,
        *operands: Value,
        has_integer_form: bool = True,
        in_int16: bool = False,
        mixes_widths: bool = False,
    ) -> tuple[list[Value], Tensor]:
        """The operands, all quantised or all as ONNX has them, and the result's form.

        The integer form is for int8 alone, unless it works `in_int16` too. Where the widths differ
        it then runs in int16, unless it `mixes_widths` itself.
        """
        is_integer = has_integer_form and all(operand.is_quantized for operand in operands)
        if is_integer and (like := self.quantized_result()):
            types = {like.dtype, *(operand.tensor.dtype for operand in operands)}
            if mixes_widths or types == {"int8"}:
                return list(operands), like
            if in_int16:
                wide = (stored_like(self.graph, v.tensor, _in_int16(v.tensor)) for v in operands)
                return list(map(Value.holding, operands, wide)), _in_int16(like)
        is_float = any(each.dtype == "float32" and not each.is_constant for each in operands)
        if is_float and self.scope.is_quantized:
            self.graph.note(PARTLY_FLOAT)
        real = [self.scope.real(operand) for operand in operands]
        for operand in real:
            supported(
                operand.dtype in ("float32", "int32", "int64"), f"it computes in {operand.dtype}"
            )
        return real, Tensor(self.outputs[0], (), real[0].dtype)

    def real_input(self, **forms: bool) -> tuple[Value, Tensor]:
        """`computing` for a first input that must be real-valued."""
        supported(self.input().dtype == "float32", f"it computes in {self.input().dtype}")
        (source,), like = self.computing(self.input(), **forms)
        return source, like

    def activated(self, like: Tensor, order: Sequence[int]) -> tuple[Tensor, Clamp]:
        """The result's form and range, with a Relu or Clip that follows taken in."""
        bounds = (-math.inf, math.inf)
        if like.dtype in ("int32", "int64"):
            return like, Clamp()
        if follower := self.follower("Relu", "Clip"):
            bounds = follower.clip_range()
            self.absorb(follower)
        # A float layer is compared with onnxruntime's as channels-last, any other with the VM's.
        is_comparable = like.dtype != "float32" or tuple(order) == channels_last(len(order))
        name = self.outputs[0]
        like = replace(like, name=name, source=name if is_comparable else None)
        return like, Clamp.of(like, *bounds)


def _in_int16(tensor: Tensor) -> Tensor:
    """The form that holds the same real values, and as wide a range."""
    if tensor.dtype == "int16":
        return tensor
    form = Quantization(quantization_of(tensor).scale / 256, tensor.zero_point * 256)
    return replace(tensor, dtype="int16", quantization=form, source=None)


CONVERTERS: Registry[Callable[[OnnxLayer], Operand | Sequence[Operand]]] = Registry()
converts = CONVERTERS.add
