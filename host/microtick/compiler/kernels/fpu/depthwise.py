"""float32 depthwise convolution: the portable loops, with the multiply-add that suits the core."""

from collections.abc import Iterator
from dataclasses import dataclass

from tvm import tirx

from microtick.compiler.builder import Expr, KernelBuilder
from microtick.compiler.graph import Node
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.portable import depthwise as portable
from microtick.compiler.kernels.portable.arithmetic import Arithmetic
from microtick.compiler.kernels.schedule import Schedule
from microtick.model import Pipeline

_FUSED = "#define mt_accumulate mt_multiply_add"
_APART = """/* A product and an addition take this core less time apart than fused. */
#define mt_accumulate(a, b, sum) ((sum) + (a) * (b))"""


def offer(node: Node) -> Iterator[Schedule]:
    arithmetic = Arithmetic.of(node)
    if arithmetic and not arithmetic.integer:
        yield from portable.schedules("fpu", _CoresArithmetic(arithmetic.op, None))
        yield from portable.schedules("portable", arithmetic)


class _CoresArithmetic(Arithmetic):
    def multiply_add(self, k: KernelBuilder, a: Expr, b: Expr, total: Expr) -> Expr:
        k.require(c_helpers("portable/multiply_add.h"))
        k.require(_Accumulate())
        return tirx.call_pure_extern("float32", "mt_accumulate", a, b, total)


@dataclass(frozen=True)
class _Accumulate:
    def text(self, pipeline: Pipeline) -> str:
        return _FUSED if pipeline in ("dual", "beats") else _APART
