"""Renders the model folder that docs/guides/model-api.md describes."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from microtick.compiler.backend.c_expression import Expressions
from microtick.compiler.backend.c_function import c_body
from microtick.compiler.backend.storage import Storage
from microtick.compiler.builder import Kernel
from microtick.compiler.graph import FED_BYTES, Graph
from microtick.compiler.operators.layout import compact
from microtick.model import Array, CompiledModel, Layer, Target
from microtick.model.c_api import c_float, c_type, fill_c
from microtick.model.names import c_identifier

# By the bytes of a value.
_VALUES_PER_LINE = {1: 16, 2: 12, 4: 6, 8: 4}
_TEMPLATES = Path(__file__).with_name("templates")
_FLOAT_TYPE = re.compile(r"\b(float|double)\b")


@dataclass(frozen=True)
class _Constant:
    name: str
    values: Array


@dataclass(frozen=True)
class _Filling:
    """Of a part of the arena."""

    offset: int
    nbytes: int
    fill: int
    constant: str | None
    """Holds the value, unless every byte of it is `fill`."""
    repeats: int = 1


@dataclass(frozen=True)
class _Function:
    name: str
    layer: Layer
    pointers: list[str]
    staged: list[_Filling]
    body: str


class ConstantPool:
    """The arrays in flash. Equal ones are stored once."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._by_content: dict[tuple[str, bytes], _Constant] = {}

    def add(self, name: str, values: Array) -> str:
        key = str(values.dtype), values.tobytes()
        self.nbytes += 0 if key in self._by_content else values.nbytes
        return self._by_content.setdefault(key, _Constant(name, values)).name

    @property
    def constants(self) -> list[_Constant]:
        return list(self._by_content.values())


def render(
    model: CompiledModel,
    graph: Graph,
    kernels: Sequence[Kernel],
    storage: Storage,
    core: Target,
    pieces: tuple[int, Sequence[int]] | None = None,
) -> CompiledModel:
    """With its files, short of the header, and the bytes of constants in them.

    An input that arrives by rows is copied in `pieces`: of so many bytes, to those offsets.
    """
    pool, expressions = ConstantPool(), Expressions()
    functions: list[_Function] = []
    state: list[_Filling] = []
    for index, (layer, kernel) in enumerate(zip(model.layers, kernels, strict=True)):
        name, pointers = f"{model.name}_layer_{index}_{c_identifier(layer.op)}", []
        staged: list[_Filling] = []
        before = pool.nbytes
        for buffer in kernel.buffers:
            element, data = c_type(buffer.dtype), buffer.tensor.data
            if data is None:
                address = f"MT_AT({element}, {storage.offsets[buffer.tensor]})"
            else:
                address = pool.add(f"{name}_{buffer.name}", data)
            if copy := storage.copies.get(buffer):
                filling = _Filling(copy.offset, buffer.tensor.nbytes, 0, address)
                (state if copy.is_resident else staged).append(filling)
                address = f"MT_AT({element}, {copy.offset})"
            const = "const " if buffer.role in ("input", "constant") else ""
            pointers.append(f"{const}{element} *{buffer.name} = {address};")
        if pieces and not index:
            places = pool.add(f"{model.name}_places", compact(np.array(pieces[1])))
        layer = replace(layer, weight_bytes=pool.nbytes - before)
        functions.append(_Function(name, layer, pointers, staged, c_body(kernel, expressions)))
    for index, (tensor, initial) in enumerate(graph.state.items()):
        raw = np.frombuffer(initial.tobytes(), np.uint8)
        once = _period(initial) if np.ptp(raw) else initial
        constant = pool.add(f"{model.name}_state_{index}", once) if np.ptp(raw) else None
        repeats = initial.size // once.size
        state.append(_Filling(storage.offsets[tensor], once.nbytes, int(raw[0]), constant, repeats))
    required = dict.fromkeys(helper for kernel in kernels for helper in kernel.helpers)
    texts = (each if isinstance(each, str) else each.text(core.pipeline) for each in required)
    helpers = expressions.helpers | dict.fromkeys(texts)
    code = [*helpers, *(" ".join([*f.pointers, f.body]) for f in functions)]
    context = {
        "core": core,
        "functions": functions,
        "state": dict.fromkeys(state),
        "uses_floats": any(map(_FLOAT_TYPE.search, code)),
        "constants": pool.constants,
        "crc": zlib.crc32(b"".join(each.values.tobytes() for each in pool.constants)),
        "initialiser": _initialiser,
        "helpers": helpers,
    }
    if pieces:
        context |= {"piece_bytes": pieces[0], "places": places, "fed": storage.offsets[FED_BYTES]}
    files = {}
    for suffix in (".c", "_kernels.h", "_weights.h"):
        files[model.name + suffix] = fill_c(_TEMPLATES / f"model{suffix}.j2", model, **context)
    layers = tuple(each.layer for each in functions)
    return replace(model, files=files, layers=layers, weight_bytes=pool.nbytes)


def _period(values: Array) -> Array:
    """The shortest start that the rest repeats, as the rows of a stream at rest do."""
    flat, raw = np.ravel(values), values.tobytes()
    sizes = (size for size in range(1, flat.size + 1) if flat.size % size == 0)
    return next(flat[:n] for n in sizes if flat[:n].tobytes() * (flat.size // n) == raw)


def _initialiser(values: Array) -> str:
    """A line at a time, since a string for every value takes many times the model's size."""
    dtype, flat = str(values.dtype), np.ravel(values)
    per_line = _VALUES_PER_LINE[values.itemsize]
    lines = (flat[start : start + per_line].tolist() for start in range(0, flat.size, per_line))
    return "\n".join(f"  {', '.join(_literal(value, dtype) for value in line)}," for line in lines)


def _literal(value: float, dtype: str) -> str:
    if dtype.startswith("float"):
        return c_float(value, dtype)
    if dtype == "uint32":
        return f"0x{value:08x}"
    return "INT64_MIN" if value == -(2**63) else str(int(value))
