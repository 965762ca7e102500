"""Inputs whose value the user gives at compile time, and which so become constants."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from microtick.compiler.frontends.common.assembler import Assembler, check_size
from microtick.compiler.frontends.common.refusal import printable
from microtick.compiler.options import FixedValues
from microtick.compiler.tensor import Tensor
from microtick.errors import UsageError
from microtick.model import FixedInput

Numbers = Sequence[float]


def by_position(names: Sequence[str], fixed: FixedValues) -> Mapping[int, Numbers]:
    """`names` are those of the model's inputs."""
    found: dict[int, Numbers] = {}
    for name, numbers in fixed:
        if name not in names:
            listed = ", ".join(f"'{printable(each)}'" for each in names)
            raise _misuse(name, f"the model has no such input; use one of {listed}")
        if names.index(name) in found:
            raise _misuse(name, "it is given twice; give it once")
        found[names.index(name)] = numbers
    if fixed and len(found) == len(names):
        raise _misuse(fixed[-1][0], "that leaves the model no input; leave one open")
    return found


def fix(graph: Assembler, position: int, like: Tensor, numbers: Numbers) -> Tensor:
    """One number fills the input. An integer input takes them as stored values."""
    check_size(like)
    if len(numbers) not in (1, like.size):
        wanted = f"{like.size} values, or one for all" if like.size > 1 else "one value"
        raise _misuse(like.name, f"{len(numbers)} values were given; give {wanted}")
    is_float = like.dtype == "float32"
    if is_float:
        high = float(np.finfo(np.float32).max)
        low = -high
    else:
        limits = np.iinfo("uint8" if like.dtype == "bool" else like.dtype)
        low, high = limits.min, 1 if like.dtype == "bool" else limits.max
    if not all(low <= n <= high and (is_float or n == math.floor(n)) for n in numbers):
        wanted = "finite numbers" if is_float else f"whole numbers from {low} to {high}"
        raise _misuse(like.name, f"it is {like.dtype}; give {wanted}")
    fixed = FixedInput(position, like.shape, like.dtype, tuple(numbers))
    graph.store(like.nbytes)
    graph.fixed_inputs.append(fixed)
    shown = printable(",".join(map(str, numbers)))
    graph.note(f"'{printable(like.name)}' is fixed at {shown}, and so is no longer an input.")
    return replace(like, data=fixed.values())


def _misuse(name: str, problem: str) -> UsageError:
    return UsageError(f"--fix-input cannot fix '{printable(name)}': {problem}")
