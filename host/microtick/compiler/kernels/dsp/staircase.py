"""Other constants that give the same int8 outputs, and have one shift for a whole layer.

After a ReLU, a channel's output is a staircase of at most 255 steps. Any straight line that
passes each step between the same two sums gives the same outputs, however few bits its slope has:

    output = ((gain * sum + offset) * multiplier + (addend << 32)) >> (32 + shift)

The search tries addends, or without one the gains that a kernel can put into int16 weights.
"""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from microtick.compiler.kernels.integer_conv import IntegerConv

# These keep all products within 64 bits, and a sum with its offset within 32.
_MOST_SHIFT, _MOST_SUM = 21, 2**30
# With a gain, the offset holds the zero point: 128 << shift, over a slope of about a quarter.
_MOST_GAINED_SHIFT = 14
# Where a slope barely passes between two steps, a neighbour often has more room.
_TILTS = (0, 1, -1, 16, -16, 256, -256)
# How many are tried at once. About one in 200 suits, but far fewer for a slope near a fraction.
_ADDENDS = (2**10, 2**16)


class Line(NamedTuple):
    gain: int
    offset: int
    multiplier: int
    addend: int
    shift: int


def lines(conv: IntegerConv, *, has_addend: bool) -> tuple[Line, ...]:
    """For each channel, or none. The highest output becomes 127."""
    peaks = np.abs(conv.weights.astype(np.int64)).max(axis=1, initial=127)
    gains = np.minimum((2**15 - 1) // peaks, _MOST_SUM // (conv.largest_sum + 1))
    rights, is_live = -conv.rescale.shift, conv.lowest_sum < conv.highest_sum
    shift = int(rights[is_live].min(initial=_MOST_SHIFT)) - 1
    if not has_addend:
        shift = min(shift + int(gains.min()).bit_length() - 2, _MOST_GAINED_SHIFT)
    suits = conv.is_rectified and conv.output_bytes == 1 and not conv.rescale.wide_bits
    has_room = shift >= 0 and rights.max() <= _MOST_SHIFT and gains.all()
    if not (suits and has_room and conv.rescale.multiplier.all()):
        return ()
    steps = range(conv.low + 1 - conv.output_zero, conv.high + 1 - conv.output_zero)
    columns = conv.rescale.multiplier, rights, conv.lowest_sum, conv.highest_sum, gains
    found = [
        _line(
            multiplier, right, range(lowest, highest + 1), steps, shift, 0 if has_addend else gain
        )
        for multiplier, right, lowest, highest, gain in np.transpose(columns).tolist()
    ]
    return tuple(filter(None, found)) if all(found) else ()


@lru_cache(maxsize=2**14)  # each band of a chain asks again
def _line(
    multiplier: int, right: int, sums: range, steps: range, shift: int, most_gain: int
) -> Line | None:
    """`steps` are the outputs above the lowest, less the zero point."""
    outputs, unit = np.array(steps, np.int64), 1 << max(right, 0)
    # The least sum that gives each.
    edges = -((2**30 - ((outputs * unit - unit // 2) << 31)) // (multiplier << max(-right, 0)))
    levels = (outputs - steps.stop + 128) << (32 + shift)
    above, below = np.maximum(edges, sums[0]), np.minimum(edges - 1, sums[-1])
    for count, tilt, gain in product(_ADDENDS, _TILTS, range(most_gain or 1, 0, -1)):
        slope = min(round(multiplier * 2.0 ** (shift + 1 - right) / gain) + tilt, 2**31 - 1)
        # Where the line may cross the axis. A step that no sum reaches binds it on one side.
        least = -(128 << (32 + shift)) - sums[-1] * gain * slope
        low = (levels - above * gain * slope)[edges <= sums[-1]].max(initial=least)
        high = (levels - below * gain * slope)[edges > sums[0]].min(initial=2**62)
        if slope > 0 and low < high:
            centred = (low + (sums[0] + sums[-1]) // 2 * slope) >> 32  # for the most headroom
            addends = np.array([0]) if most_gain else centred - np.arange(count)
            offsets = -(((addends << 32) - low) // slope)
            passes = (offsets * slope + (addends << 32) < high) & (abs(offsets) < _MOST_SUM)
            if passes[first := passes.argmax()]:
                return Line(gain, int(offsets[first]), slope, int(addends[first]), shift)
    return None
