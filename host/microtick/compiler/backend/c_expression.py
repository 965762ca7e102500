"""TIR expressions as C, with only the brackets and casts that C or a reader needs."""

import functools
from typing import Any, NamedTuple

import numpy as np
import tvm
from tvm import tirx

from microtick.compiler.builder import Expr
from microtick.compiler.kernels.math import inline_form
from microtick.errors import UsageError
from microtick.model.c_api import c_float, c_type

# How tightly an expression binds, loosest first.
_CHOICE, _OR, _AND, _COMPARISON, _BITS, _SUM, _PRODUCT, _UNARY = range(8)
# An operator's rank, and the lowest that may stand to its left and right without brackets.
# These are stricter than C's where -Wparentheses is.
_RANKS = {
    "||": (_OR, _COMPARISON, _COMPARISON),
    "&&": (_AND, _AND, _AND),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), (_COMPARISON, _SUM, _SUM)),
    **dict.fromkeys(("&", "|", "^", "<<", ">>"), (_BITS, _UNARY, _UNARY)),
    **dict.fromkeys("+-", (_SUM, _SUM, _PRODUCT)),
    **dict.fromkeys("*/%", (_PRODUCT, _PRODUCT, _UNARY)),
}
_SYMBOLS = {
    **{"Or": "||", "And": "&&", "EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">"},
    **{"GE": ">=", "BitwiseAnd": "&", "BitwiseOr": "|", "BitwiseXor": "^", "LShift": "<<"},
    **{"RShift": ">>", "Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "Mod": "%"},
}
_BOUNDS = {
    "min": ("a b", "return a < b ? a : b;"),
    "max": ("a b", "return a > b ? a : b;"),
    "clamp": ("x low high", "x = x > low ? x : low;\n  return x < high ? x : high;"),
}
_LIMITS = {-(2**63): "INT64_MIN", -(2**31): "INT32_MIN", 2**31 - 1: "INT32_MAX"}
_LITERALS = (tirx.IntImm, tirx.FloatImm)
_WORDS = {"int32", "uint32"}


class Code(NamedTuple):
    text: str
    rank: int = _UNARY
    update: tuple[str, str, str] | None = None
    """The left operand, symbol and right operand, of which `+=` and its like are made."""

    def within(self, rank: int) -> str:
        return self.text if self.rank >= rank else f"({self.text})"


class Expressions:
    """Prints for one model. Floats keep their order of evaluation."""

    def __init__(self) -> None:
        self.names: dict[Any, Code] = {}
        self.scalars: set[Any] = set()
        """Buffers of one value, which are plain variables in C."""
        self.counters: set[Any] = set()
        """Variables that only count or address, and so are far from overflowing."""
        self.helpers: dict[str, None] = {}

    def typed(self, e: Expr) -> Code:
        """With its own type, or as the `int` that C makes of a narrower one."""
        if isinstance(e, tvm.ir.Var):
            return self.names[e]
        if isinstance(e, tvm.ir.TensorLoad):
            return self.element(e.source, e.indices[0])
        kind, dtype = type(e).__name__, _dtype(e)
        if dtype == "float32x4" and kind not in ("Add", "Sub", "Mul", "Call"):
            return self._vector(kind, e)
        if kind in _SYMBOLS:
            return self._index(e) if self.only_counts(e) else self._binary(_SYMBOLS[kind], e)
        match kind:
            case "IntImm" if dtype in ("uint32", "int64", "uint64"):
                return _converted(dtype, self.loose(e))
            case "IntImm":
                return self.loose(e)
            case "FloatImm":
                return Code(c_float(e.value, dtype))
            case "Cast":
                return self._cast(e.value, dtype)
            case "Min" if isinstance(e.a, tirx.Max):
                return self._bounded("clamp", dtype, e.a.a, e.a.b, e.b)
            case "Min" | "Max":
                return self._bounded(kind.lower(), dtype, e.a, e.b)
            case "Select":
                return self._choice(e.condition, e.true_value, e.false_value)
            case "Not" | "BitwiseNot":
                operand = self.typed(e.a).within(_UNARY)
                return Code(f"!{operand}", _COMPARISON) if dtype == "bool" else Code(f"~{operand}")
            case "Let":
                self.names[e.var] = self.typed(e.value)
                return self.typed(e.body)
            case "Call":
                return self._intrinsic(e.op.name.split(".")[-1], dtype, list(e.args))
        raise no_c_for(kind)

    def loose(self, e: Expr) -> Code:
        """With its own value, for a place where C converts it to the right type."""
        if isinstance(e, tirx.IntImm):
            return _integer(int(e.value), _dtype(e))
        if isinstance(e, tirx.Cast) and _widens(_dtype(e.value), _dtype(e)):
            return self.loose(e.value)
        return self.typed(e)

    def element(self, buffer: Any, index: Expr) -> Code:
        name = self.names[buffer]
        return name if buffer in self.scalars else Code(f"{name.text}[{self._index(index).text}]")

    def only_counts(self, e: Expr) -> bool:
        if isinstance(e, tirx.Add | tirx.Sub | tirx.Mul):
            return self.only_counts(e.a) and self.only_counts(e.b)
        counts = isinstance(e, tirx.IntImm) or (isinstance(e, tvm.ir.Var) and e in self.counters)
        return counts and _dtype(e) == "int32"

    def _index(self, e: Expr) -> Code:
        """As one flat sum that ends with its constant."""
        terms, constant = self._terms(e)
        total = None
        for term, factor in terms:
            size = abs(factor) if total else factor
            scaled = term if size == 1 else _joined(term, "*", Code(str(size)))
            total = _joined(total, "+" if factor > 0 else "-", scaled) if total else scaled
        if total and constant:
            return _joined(total, "+" if constant > 0 else "-", Code(str(abs(constant))))
        return total or Code(str(constant))

    def _terms(self, e: Expr) -> tuple[list[tuple[Code, int]], int]:
        if isinstance(e, tirx.IntImm):
            return [], int(e.value)
        if isinstance(e, tirx.Add | tirx.Sub):
            (left, first), (right, second) = self._terms(e.a), self._terms(e.b)
            sign = 1 if isinstance(e, tirx.Add) else -1
            return left + [(term, sign * factor) for term, factor in right], first + sign * second
        if not isinstance(e, tirx.Mul):
            return [(self.typed(e), 1)], 0
        a, b = _literal_last(e)
        if not isinstance(b, tirx.IntImm):
            return [(_joined(self._index(a), "*", self._index(b)), 1)], 0
        terms, constant = self._terms(a)
        if len(terms) > 1:
            terms, constant = [(self._index(a), 1)], 0
        return [(term, factor * b.value) for term, factor in terms], constant * b.value

    def _binary(self, symbol: str, e: Expr) -> Code:
        a, b = _literal_last(e) if symbol in ("+", "*") else (e.a, e.b)
        if symbol == "%" and _dtype(e).startswith("float"):
            return self._intrinsic("fmod", _dtype(e), [a, b])
        if symbol == "*" and isinstance(b, _LITERALS) and b.value == -1:
            return _negated(self.typed(a))
        if symbol == "-" and isinstance(a, tirx.IntImm) and a.value == 0:
            return _negated(self.typed(b))
        left, right = (self.typed(a), self.loose(b)) if symbol in ("<<", ">>") else self._pair(a, b)
        if symbol in ("+", "-") and isinstance(b, _LITERALS) and right.text[0] == "-":
            symbol, right = "-" if symbol == "+" else "+", Code(right.text[1:])
        return _joined(left, symbol, right)

    def _pair(self, a: Expr, b: Expr) -> tuple[Code, Code]:
        """One operand of the right type is enough for both."""
        if isinstance(a, tirx.IntImm) or not isinstance(b, tirx.IntImm | tirx.Cast):
            return self.loose(a), self.typed(b)
        return self.typed(a), self.loose(b)

    def _vector(self, kind: str, e: Expr) -> Code:
        """In the terms of `helium/floats.h`."""
        if kind == "Broadcast":
            return self._call("mt_floats", e.value)
        if kind == "Select" and isinstance(test := e.condition, tirx.GT):
            return self._call("mt_if_above", test.a, test.b, e.true_value, e.false_value)
        return self._call(f"mt_{kind.lower()}_floats", e.a, e.b)

    def _cast(self, value: Expr, dtype: str) -> Code:
        source = _dtype(value)
        if dtype == "int32" and _widens(source, dtype):
            return self.loose(value)
        if isinstance(value, tirx.Cast) and {source, dtype, _dtype(value.value)} <= _WORDS:
            return self._cast(value.value, dtype)
        return self.typed(value) if source == dtype else _converted(dtype, self.typed(value))

    def _choice(self, condition: Expr, chosen: Expr, otherwise: Expr) -> Code:
        first, second = (code.within(_SUM) for code in self._pair(chosen, otherwise))
        return Code(f"{self.typed(condition).within(_OR)} ? {first} : {second}", _CHOICE)

    def _bounded(self, kind: str, dtype: str, *arguments: Expr) -> Code:
        name, type_ = f"mt_{kind}" + f"_{dtype}" * (dtype != "int32"), c_type(dtype)
        parameters, body = _BOUNDS[kind]
        declared = ", ".join(f"{type_} {parameter}" for parameter in parameters.split())
        self.helpers[f"MT_INLINE {type_} {name}({declared})\n{{\n  {body}\n}}"] = None
        return self._call(name, *arguments)

    def _call(self, function: str, *arguments: Expr) -> Code:
        return Code(f"{function}({', '.join(self.loose(each).text for each in arguments)})")

    def _inline(self, name: str, arguments: list[Expr]) -> Code:
        function, helpers = inline_form(name)
        self.helpers |= dict.fromkeys(helpers)
        return self._call(function, *arguments)

    def _intrinsic(self, name: str, dtype: str, arguments: list[Expr]) -> Code:
        first = arguments[0]
        match name:
            case "call_extern" | "call_pure_extern":
                return self._inline(first.value, arguments[1:])
            case "exp" | "log" | "tanh" | "erf" | "fabs" if dtype == "float32x4":
                single, _, operand = self._inline(f"{name}f", arguments).text.partition("(")
                return Code(f"mt_each({name}, {single}, {operand}")
            case "clz":
                return self._inline(name, arguments)
            case "fabs" | "fmod" | "nearbyint" | "round":
                return self._call(name + "f" * (dtype == "float32"), *arguments)
            case "address_of":
                element = self.typed(first).text
                return Code(element[:-3] if element.endswith("[0]") else f"&{element}")
            case "if_then_else":
                return self._choice(*arguments)
            case "isnan":
                return _joined(self._call(name, first), "!=", Code("0"))
            case "likely":
                return self.typed(first)
            case "reinterpret":
                union = f"union {{ {c_type(_dtype(first))} from; {c_type(dtype)} to; }}"
                return Code(f"({union}){{{self.typed(first).text}}}.to")
        raise no_c_for(name)


def no_c_for(construct: str) -> UsageError:
    return UsageError(f"TIR's {construct} cannot be written as C", kind="unsupported")


def _dtype(e: Expr) -> str:
    return str(getattr(e.ty, "dtype", "pointer"))


@functools.cache
def _widens(source: str, target: str) -> bool:
    return "int" in target and bool(np.can_cast(source, target))


def _literal_last(e: Expr) -> tuple[Expr, Expr]:
    return (e.b, e.a) if isinstance(e.a, _LITERALS) else (e.a, e.b)


def _integer(value: int, dtype: str) -> Code:
    if 2**16 < value < 2**31 and value.bit_count() == 1:
        return Code(f"1 << {value.bit_length() - 1}", _BITS)
    return Code(_LIMITS.get(value, str(value)) + "u" * (dtype[0] == "u" and value >= 2**31))


def _converted(dtype: str, code: Code) -> Code:
    return Code(f"({'bool' if dtype == 'bool' else c_type(dtype)}){code.within(_UNARY)}")


def _negated(code: Code) -> Code:
    return Code(f"-({code.text})" if code.text[0] == "-" else f"-{code.within(_UNARY)}")


def _joined(left: Code, symbol: str, right: Code) -> Code:
    rank, left_rank, right_rank = _RANKS[symbol]
    update = (left.text, symbol, right.text) if rank >= _BITS else None
    return Code(f"{left.within(left_rank)} {symbol} {right.within(right_rank)}", rank, update)
