"""Real functions by one name in NumPy and in TIR, so that a formula is written once for both."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import tirx

from microtick.compiler.builder import cast, dtype_of

Function = Callable[..., Any]


@dataclass(frozen=True)
class Math:
    select: Function
    max: Function
    min: Function
    abs: Function
    floor: Function
    ceil: Function
    round_to_even: Function
    sqrt: Function
    power: Function
    exp: Function
    log: Function
    tanh: Function
    erf: Function
    sin: Function
    cos: Function


def _select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return tirx.Select(condition, chosen, cast(otherwise, dtype_of(chosen)))


NUMPY = Math(
    *(np.where, np.maximum, np.minimum, np.abs, np.floor, np.ceil, np.rint, np.sqrt, np.power),
    *(np.exp, np.log, np.tanh, np.vectorize(math.erf, [np.float32]), np.sin, np.cos),
)
TIR = Math(
    *(_select, tirx.max, tirx.min, tirx.abs, tirx.floor, tirx.ceil, tirx.nearbyint, tirx.sqrt),
    *(tirx.power, tirx.exp, tirx.log, tirx.tanh, tirx.erf, tirx.sin, tirx.cos),
)
