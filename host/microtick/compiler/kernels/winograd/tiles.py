"""Winograd's tiles: along each axis, a filter is evaluated at four points or six, or left as it is.

The points are 0, 1, -1, then 2 and -2, and infinity. Their fractions are scaled away, so operands
are integers and a result is an exact multiple of the sum. Whatever overflows on the way cancels.
"""

import math
from collections.abc import Sequence

import numpy as np

from microtick.compiler.operators.window import Axis, Window

SUMS = 8
"""That the registers hold: so many tiles times channels."""

# Steps on the values a, b, c and so on, and then where the results are. Inputs grow up to tenfold.
FORWARD = {
    4: "a=a-c d=d-b g=c-b b=b+c abgd",
    6: "g=e-c a=a-c a=g+4a e=e-4c c=d-b f=f-d f=f-4c d=d-4b c=c+c b=e+d d=e-d e=g+c g=g-c abdegf",
}
# By points and outputs. Output n adds up each sum times its point to the nth, the last infinity's.
_PAIRED = "b=b+c c=b-2c d=d+e e=d-2e a=a+b a=a+d"
BACK = {
    (4, 2): "a=a+b d=d+b a=a+c d=d-c ad",
    (6, 2): f"{_PAIRED} c=c+2e f=c+8f af",
    (6, 3): f"{_PAIRED} b=b+4d c=c+2e f=b+8f acf",
    (6, 4): f"{_PAIRED} b=b+4d f=f+e f=c+8f c=c+2e acbf",
}
# The scale, each finite point's factor, and infinity's. `BACK` multiplies the 3 by 8, since weights
# times 24 along both axes would not fit an int16.
_FACTORS = {4: (2, {0: 2, 1: 1, -1: 1}, 2), 6: (24, {0: 6, 1: -4, -1: -4, 2: 1, -2: 1}, 3)}


class Transform:
    """With one point, the taps are added up as in any convolution."""

    def __init__(self, axis: Axis, points: int) -> None:
        self.axis, self.points, self.scale = axis, points, 1
        self.outputs = outputs = max(points - axis.taps + 1, 1)
        self.inputs = outputs + axis.taps - 1
        suits = axis.stride == axis.dilation == 1 and outputs <= axis.outputs
        self.is_possible = points == 1 or (suits and (points, outputs) in BACK)
        # Each tile's first output. The last moves back to be whole.
        self.starts = np.minimum(np.arange(0, axis.outputs, outputs), axis.outputs - outputs)
        self.of_filter = np.eye(axis.taps, dtype=np.int64)
        if points > 1:
            self.scale, finite, last = _FACTORS[points]
            powers = (factor * point ** np.arange(axis.taps) for point, factor in finite.items())
            self.of_filter = np.array([*powers, last * self.of_filter[-1]])


class Tiling:
    """A group of `tiles` is multiplied by a `block` of filters at once, at each position in turn.

    A step takes a register of widened channels, of which a pixel has `pixel_steps`. A transformed
    group lies as (first axis, other axis, step, tile).
    """

    def __init__(self, window: Window, points: Sequence[int], tiles: int, pixel_steps: int) -> None:
        rows, columns = map(Transform, (window.rows, window.columns), points)
        self.rows, self.columns = rows, columns
        self.axes = (columns, rows) if rows.points == 1 else (rows, columns)
        self.tiles, self.block, self.pixel_steps = tiles, SUMS // tiles, pixel_steps
        self.shape = window.batches, len(rows.starts), len(columns.starts)
        self.groups = -(-math.prod(self.shape) // tiles)
        self.positions, self.pixels = rows.points * columns.points, rows.inputs * columns.inputs
        self.steps = pixel_steps * self.pixels // self.positions
        # First for the address of each pixel of a group, and then for a block's sums.
        self.work_words = max(tiles * self.pixels, SUMS * self.positions)
        # A result times `inverse`, modulo 2**32, is its sum shifted left by `shift`.
        scale = rows.scale * columns.scale
        self.shift = (scale & -scale).bit_length() - 1
        self.inverse = pow(scale >> self.shift, -1, 2**32)
