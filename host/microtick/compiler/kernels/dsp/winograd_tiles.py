"""Winograd's tiles: along each axis, a filter is evaluated at four points or six, or left as it is.

The points are 0, 1, -1, then 2 and -2, and infinity. Their fractions are scaled away, so operands
are integers and a result is an exact multiple of the sum. Whatever overflows on the way cancels.
"""

from dataclasses import dataclass

import numpy as np

from microtick.compiler.cost import winograd_cycles
from microtick.compiler.operators.window import Axis
from microtick.model import Array

SUMS = 8
"""That the registers hold: so many tiles times channels."""
LAST_SHIFT = {4: 0, 6: 3}
"""The sums at infinity are shifted left by this, since weights so large would not fit an int16."""

_SCALES = {1: 1, 4: 2, 6: 24}
# Each finite point, and its factor times the scale.
_FACTORS = {4: {0: 2, 1: 1, -1: 1}, 6: {0: 6, 1: -4, -1: -4, 2: 1, -2: 1}}


@dataclass(frozen=True)
class Transform:
    axis: Axis
    points: int
    """With one, the taps are added up as in any convolution."""

    @property
    def outputs(self) -> int:
        return max(self.points - self.axis.taps + 1, 1)

    @property
    def inputs(self) -> int:
        return self.outputs + self.axis.taps - 1

    @property
    def is_possible(self) -> bool:
        axis = self.axis
        suits = axis.stride == axis.dilation == 1 and 2 <= self.outputs <= min(axis.outputs, 4)
        return suits or self.points == 1

    @property
    def scale(self) -> int:
        return _SCALES[self.points]

    @property
    def starts(self) -> Array:
        """Each tile's first output. The last moves back to be whole."""
        end = self.axis.outputs
        return np.minimum(np.arange(0, end, self.outputs), end - self.outputs)

    @property
    def of_filter(self) -> Array:
        """(inputs, taps)"""
        taps = np.eye(self.axis.taps, dtype=np.int64)
        if self.points == 1:
            return taps
        finite = [f * point ** np.arange(len(taps)) for point, f in _FACTORS[self.points].items()]
        return np.array([*finite, taps[-1] * self.scale >> LAST_SHIFT[self.points]])


@dataclass(frozen=True)
class Tiling:
    rows: Transform
    columns: Transform
    batches: int
    depth: int
    tiles: int
    """That are multiplied at once."""

    @property
    def block(self) -> int:
        """The channels that they are multiplied by."""
        return SUMS // self.tiles

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.batches, len(self.rows.starts), len(self.columns.starts)

    @property
    def groups(self) -> int:
        return -(-int(np.prod(self.shape)) // self.tiles)

    @property
    def positions(self) -> int:
        """A tile has a sum at each, for each filter."""
        return self.rows.points * self.columns.points

    @property
    def pixel_steps(self) -> int:
        """A step takes two input channels."""
        return -(-self.depth // 4) * 2

    @property
    def steps(self) -> int:
        """Of a sum."""
        return self.pixel_steps * self.rows.inputs // self.rows.points

    @property
    def scale(self) -> int:
        return self.rows.scale * self.columns.scale

    @property
    def shift(self) -> int:
        """The scale's factors of two. A result has this many bits fewer for its sum."""
        return (self.scale & -self.scale).bit_length() - 1

    def cycles(self, filters: int) -> float:
        rows, columns = self.rows, self.columns
        words = rows.inputs * columns.inputs * self.pixel_steps
        counts = self.positions, self.steps, rows.outputs * columns.outputs, words
        tile = winograd_cycles(filters, self.block, *counts, axes=1 + (rows.points > 1))
        return self.groups * self.tiles * tile
