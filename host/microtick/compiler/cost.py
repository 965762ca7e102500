"""The compiler's one model of time. Its cycles are rough, and only rank kernels and plans.

The figures were read off the cycle estimates, and for Helium off counts of instructions.
"""

import math
from collections.abc import Sequence

from microtick.compiler.builder import ceil_to
from microtick.compiler.graph import Node
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.fft import products
from microtick.compiler.operators.spectrum import Fourier, Spectrum
from microtick.compiler.options import SlowFlash
from microtick.model import Isa, Target

TILE_PIXELS = 4
"""Kernels take up to this many pixels at once."""

# For an integer MAC: in a matrix product, and in a depthwise layer.
_MAC_CYCLES: dict[Isa, tuple[float, float]] = {
    "portable": (4.5, 8),
    "thumb1": (6.5, 11),
    "dsp": (1.5, 2.3),
    "helium": (0.4, 1),
}
_FLOAT_FACTOR, _SOFT_FLOAT_FACTOR = 3.5, 30
_VALUE_CYCLES = 4
PAIRED_MAC_CYCLES = 4.5
_BANK_CHANGES_SHARE = 0.04  # of the time, where the weights and the tensors lie in two banks
LATER_KERNEL_SHARE = 0.2
"""What a kernel without a figure of its own adds to the one before it, of the default's time."""

SMLAD_STEP_CYCLES = {
    (4, 2): 19.5,
    (3, 2): 15.0,
    (2, 4): 21.0,
    (2, 2): 11.5,
    (1, 6): 22.0,
    (1, 4): 15.0,
    (1, 2): 8.5,
}
"""For two taps of a block of (pixels, channels), with the wait for flash."""
_BLOCK_CYCLES, _CHANNEL_CYCLES, _OUTPUT_CYCLES, _GATHERED_VALUE_CYCLES = 16, 14, 5, 0.6
# Of Winograd's: a step of eight sums, and its wait for a word of weights.
_WINOGRAD_STEP_CYCLES, _WINOGRAD_WAIT_CYCLES = 16.5, 2
# By the axes that it transforms: for a sum, and for a word of inputs. Then for an output.
_SUM_CYCLES, _WORD_CYCLES, _FINISH_CYCLES = {1: 3, 2: 6}, {1: 9.5, 2: 14.5}, 13

# The table, the call, and fetching code that the band before has pushed out of the cache.
_BAND_CYCLES = 300
# A depthwise kernel loads each channel's filter once for all the rows that it is given.
_FILTER_CYCLES = 30
# A part of a tile reads all weights again, at the cost of this many pixels.
_RAGGED_TILE_PIXELS = 0.5
_COPIED_BYTE_CYCLES = 1
# How many times its cost a copy must be thought to save.
_SAFETY = 1.5
LEAST_READS_TO_STAGE = 4
"""Copying a byte costs about what two reads of it from flash wait."""


def layer_cycles(core: Target, node: Node) -> float:
    macs = node.op.macs
    if isinstance(node.op, Spectrum | Fourier):
        macs = node.outputs[0].size // node.op.frame_size * products(node.op.points)
    if not macs:
        return _VALUE_CYCLES * max(tensor.size for tensor in node.inputs + node.outputs)
    cycles = macs * _MAC_CYCLES[core.isa][_is_depthwise(node)]
    if node.outputs[0].dtype != "float32":
        return cycles
    return cycles * (_SOFT_FLOAT_FACTOR if core.fpu == "none" else _FLOAT_FACTOR)


def smlad_cycles(op: Conv2D, steps: int, pixels: int, channels: int) -> float:
    """In blocks of so many pixels and channels, with `steps` pairs of taps in a patch."""

    def tile(pixels: int) -> float:
        block = steps * SMLAD_STEP_CYCLES[pixels, channels] + _BLOCK_CYCLES
        block += channels * (_CHANNEL_CYCLES + _OUTPUT_CYCLES * pixels)
        return math.ceil(op.group_channels / channels) * block

    whole, rest = divmod(op.window.output_pixels, pixels)
    gathering = op.window.output_pixels * 2 * steps * _GATHERED_VALUE_CYCLES
    return op.groups * (whole * tile(pixels) + (tile(rest) if rest else 0) + gathering)


def winograd_cycles(
    filters: int, block: int, sums: int, steps: int, outputs: int, words: int, *, axes: int
) -> float:
    """For a tile of `words`, whose `sums` give its `outputs`, for `block` filters at a time."""
    products = steps * (_WINOGRAD_STEP_CYCLES + _WINOGRAD_WAIT_CYCLES * block) / 8
    per_filter = sums * (products + _SUM_CYCLES[axes]) + outputs * _FINISH_CYCLES
    return ceil_to(filters, block) * per_filter + words * _WORD_CYCLES[axes]


def banding_cycles(core: Target, node: Node, bands: Sequence[Node], slid_bytes: int) -> float:
    """What running a layer in those bands adds."""
    cycles: float = _BAND_CYCLES * len(bands) + _COPIED_BYTE_CYCLES * slid_bytes
    if not isinstance(node.op, Conv2D):
        return cycles
    ops, whole = (
        [band.op for band in bands if isinstance(band.op, Conv2D)],
        layer_cycles(core, node),
    )
    if not ops:  # running totals take twice the time
        return cycles + whole
    if node.op.is_depthwise:
        return cycles + _FILTER_CYCLES * node.op.output_channels * len(bands)
    ragged = sum(op.window.output_pixels % TILE_PIXELS > 0 for op in ops)
    return cycles + ragged * _RAGGED_TILE_PIXELS * whole / node.op.window.output_pixels


def reads_of_weights(node: Node, nbytes: int) -> float:
    """How often a layer reads each of its `nbytes` of constants."""
    if _is_depthwise(node):
        return 1
    if isinstance(node.op, Spectrum | Fourier):
        return node.outputs[0].size // node.op.frame_size
    macs, output = node.op.macs, node.outputs[0]
    tiled = macs * (4 if output.dtype == "float32" else 1) / TILE_PIXELS
    return max(tiled, min(macs, nbytes), output.size) / max(nbytes, 1)


def copy_pays(flash: SlowFlash, node: Node, nbytes: int) -> bool:
    """Whether a layer gains by copying its `nbytes` of constants to RAM each time that it runs."""
    wait = flash.wait_cycles_per_byte
    saved = reads_of_weights(node, nbytes) * wait
    return nbytes > flash.cached_bytes and saved >= _SAFETY * (wait + _COPIED_BYTE_CYCLES)


def one_bank_pays(flash: SlowFlash, cycles: float, left_out_bytes: int) -> bool:
    """Whether to leave so many bytes of weights in flash, and not in another bank of RAM."""
    left_out_cycles = left_out_bytes * (flash.wait_cycles_per_byte + _COPIED_BYTE_CYCLES)
    return left_out_cycles < _BANK_CHANGES_SHARE * cycles


def _is_depthwise(node: Node) -> bool:
    return isinstance(node.op, Conv2D) and node.op.is_depthwise
