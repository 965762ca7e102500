"""A bound on the stack of the C that microtick writes, which takes no compiler to work out.

A function's frame is reckoned as if no value stayed in a register. The figures are held against
what GCC and clang do by tests/model/test_stack_size.py.
"""

import functools
import re
from collections import defaultdict

from microtick.model.c_text import MATH_H, without_comments
from microtick.model.compiled import CompiledModel

# Every callee-saved register, the FPU's too, and the padding to 16 bytes.
_SAVED_BYTES = 112
_VALUE_BYTES = 4
_WIDE_VALUE_BYTES = 8
# Of the API's functions, which do little but call.
_CALLER_BYTES = 48
# The compiler may call memcpy and its arithmetic helpers anywhere.
_HELPER_BYTES = 128
_LIBM_BYTES = 640
_ALIGNMENT = 16
# Clang unrolls short inner loops whole, and keeps each turn's addresses on the stack. Where Helium
# fills in padding, it keeps a vector for each turn too.
_UNROLLED_BYTES = 768
_MOST_UNROLLED_ELEMENTS = 256

_FUNCTION = re.compile(r"^(\w[^;{}#\n]*?) \*?(\w+)(\([^;{}]*\)\n\{\n.*?^\})", re.M | re.S)
_DECLARED = re.compile(r"\b(?:\w+_t|int|unsigned|bool|float|double|void) \**\w+")
_ARRAY = re.compile(r"\b(?:\w+_t|float|double) \**\w+\[(\d+)\]")
_ELEMENT = re.compile(r"\w+\[[^][]*\]")
_INNER_LOOP = re.compile(r"^( +)for \([^\n<]*< (\d+);((?:(?!for \().)*?)^\1\}", re.M | re.S)
_WIDE = re.compile(r"int64_t|double|x\d+_t")
_SLOTS = re.compile(r"sub sp, #(\d+)")
_WORD = re.compile(r"\w+")


def stack_bound(model: CompiledModel, *, for_clang: bool) -> int:
    """In bytes, over all its functions, at -O2 or -Os."""
    idle = f"{model.name}.h", f"{model.name}_weights.h"
    texts = (text for path, text in model.files.items() if path not in idle)
    bodies: defaultdict[str, str] = defaultdict(str)
    inlined = set()
    for head, name, body in _FUNCTION.findall(without_comments(*texts)):
        bodies[name] += body  # a helper may have one for each kind of core
        if "MT_INLINE" in head:
            inlined.add(name)

    @functools.cache
    def callees(name: str) -> list[str]:
        return [word for word in _WORD.findall(bodies[name]) if word in bodies and word != name]

    @functools.cache
    def values(name: str) -> int:
        body = bodies[name]
        own = len({*_DECLARED.findall(body), *_ELEMENT.findall(body)})
        held = sum(map(values, inlined.intersection(callees(name))))
        return own + held + sum(map(int, _ARRAY.findall(body)))

    @functools.cache
    def below(name: str) -> int:
        library = _LIBM_BYTES if MATH_H.search(bodies[name]) else _HELPER_BYTES
        return max([library, *((below if c in inlined else depth)(c) for c in callees(name))])

    @functools.cache
    def depth(name: str) -> int:
        body = bodies[name]
        if "push {" in body:  # an assembly routine, which calls nothing
            return _SAVED_BYTES + sum(map(int, _SLOTS.findall(body)))
        if name.removeprefix(f"{model.name}_") in ("run", "run_layer", "self_test", "feed_rows"):
            return _CALLER_BYTES + below(name)
        if name == "mt_feed":  # whose one loop cannot be unrolled
            return _SAVED_BYTES + below(name)
        is_wide = for_clang or _WIDE.search(body)
        frame = _SAVED_BYTES + (_WIDE_VALUE_BYTES if is_wide else _VALUE_BYTES) * values(name)
        if for_clang:
            frame += _UNROLLED_BYTES + _vector_bytes(body)
        return frame + below(name)

    return -(-max(map(depth, bodies.keys() - inlined)) // _ALIGNMENT) * _ALIGNMENT


def _vector_bytes(body: str) -> int:
    loops = _INNER_LOOP.findall(body)
    counts = (int(turns) * text.count("[") for _, turns, text in loops if "mt_fill_int" in text)
    return _WIDE_VALUE_BYTES * sum(count for count in counts if count <= _MOST_UNROLLED_ELEMENTS)
