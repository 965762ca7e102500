"""The compiler's one model of time. Its cycles are rough, and only rank kernels and plans.

The figures were read off the cycle estimates. A kernel's are with its weights in RAM, and the
planner adds the wait for flash.
"""

import math
from collections.abc import Sequence

from microtick.compiler.graph import Node
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.fft import products
from microtick.compiler.operators.spectrum import Fourier, Spectrum
from microtick.compiler.options import SlowFlash
from microtick.model import DTYPE_BYTES, Isa, Target

TILE_PIXELS = 4
"""Kernels take up to this many pixels at once."""
USUAL_FLASH = SlowFlash(5 / 8, 256)
"""The L4R5's, which stands in where the board's is not known."""

# For an integer MAC: in a matrix product, and in a depthwise layer.
_MAC_CYCLES: dict[Isa, tuple[float, float]] = {
    "portable": (4.5, 8),
    "thumb1": (6.5, 11),
    "dsp": (1.5, 2.3),
    "helium": (0.13, 0.9),
}
_FLOAT_FACTOR, _SOFT_FLOAT_FACTOR = 3.5, 30
_VALUE_CYCLES, _VECTOR_OUTPUT_CYCLES = 4, 2
PAIRED_MAC_CYCLES = 4.5
BANK_CHANGES_SHARE = 0.04  # of the time, where the weights and the tensors lie in two banks
LATER_KERNEL_SHARE = 0.2
"""What a kernel without a figure of its own adds to the one before it, of the default's time."""

SMLAD_STEP_CYCLES = {
    (4, 2): 17.0,
    (3, 2): 12.5,
    (2, 4): 16.0,
    (2, 2): 9.0,
    (1, 6): 14.5,
    (1, 4): 10.0,
    (1, 2): 6.0,
}
"""For two taps of a block of (pixels, channels)."""
# For a tap, for a block, and for spreading and for gathering a tap's three values. The block's
# is high, as the SMLAD's below is, or layers of few taps would take the slower of the two.
_SMLAL_CYCLES = 9.4, 175, 7.5, 7
OVERLAPPED_SHARE = 0.95  # of those kernels' time, with loads that overlap
_BLOCK_CYCLES, _CHANNEL_CYCLES, _OUTPUT_CYCLES, _GATHERED_VALUE_CYCLES = 16, 14, 5, 0.6
# For a step of eight sums, an output, and along each axis a sum and a register of inputs.
_WINOGRAD_CYCLES = {"dsp": (16.5, 13, 3, 7.5), "helium": (21, 5, 1.7, 13)}
# Channels in a block; for a block and its tap, for gathering a tap and a row, and for a pixel.
_PHASE_CYCLES = {"dsp": (2, 22, 2.15, 0.9, 8, 50), "helium": (4, 10, 0.56, 0.22, 0, 40)}
_PHASE_CODE_BYTES = 256

# The table, the call, and fetching code that the band before has pushed out of the cache.
_BAND_CYCLES = 300
# A scalar depthwise kernel loads each channel's filter once for all the rows that it is given.
_FILTER_CYCLES = 30
# A part of a tile reads all weights again, at the cost of this many pixels.
_RAGGED_TILE_PIXELS = 0.5
_COPIED_BYTE_CYCLES = 1
COPY_SAFETY = 1.5
"""How many times its cost a copy must be thought to save."""


def layer_cycles(core: Target, node: Node) -> float:
    macs = node.op.macs
    if isinstance(node.op, Spectrum | Fourier):
        macs = node.outputs[0].size // node.op.frame_size * products(node.op.points)
    if not macs:
        return _VALUE_CYCLES * max(tensor.size for tensor in node.inputs + node.outputs)
    cycles = macs * _MAC_CYCLES[core.isa][_is_depthwise(node)]
    if core.vector_bytes and isinstance(op := node.op, Conv2D) and not op.is_depthwise:
        # Beside so quick a MAC, requantising and gathering count.
        gathered = 0 if op.window.is_pointwise else macs / op.group_channels
        cycles += node.outputs[0].size * _VECTOR_OUTPUT_CYCLES + gathered * _GATHERED_VALUE_CYCLES
    if node.outputs[0].dtype != "float32":
        return cycles
    return cycles * (_SOFT_FLOAT_FACTOR if core.fpu == "none" else _FLOAT_FACTOR)


def smlad_cycles(op: Conv2D, steps: int, pixels: int, channels: int, wait: float = 0) -> float:
    """In blocks of so many pixels and channels, with `steps` pairs of taps in a patch.

    `wait` is for each byte of weights.
    """

    def tile(pixels: int) -> float:
        block = steps * (SMLAD_STEP_CYCLES[pixels, channels] + 2 * channels * wait) + _BLOCK_CYCLES
        block += channels * (_CHANNEL_CYCLES + _OUTPUT_CYCLES * pixels)
        return math.ceil(op.group_channels / channels) * block

    whole, rest = divmod(op.window.output_pixels, pixels)
    gathering = op.window.output_pixels * 2 * steps * _GATHERED_VALUE_CYCLES
    return op.groups * (whole * tile(pixels) + (tile(rest) if rest else 0) + gathering)


def smlal_cycles(op: Conv2D, pixels: int, channels: int) -> float:
    taps, (tap, block, spread, copied) = op.weights[0].size, _SMLAL_CYCLES
    tile = math.ceil(op.group_channels / channels) * (taps * tap + block)
    tile += taps * (spread + copied * (not op.window.is_pointwise))
    return float(op.groups * reads_in_tiles(op, pixels) * tile)


def phase_costs(isa: Isa, op: Conv2D, dtype: str) -> tuple[float, int]:
    """The cycles and the bytes of flash of one of a transposed layer's convolutions."""
    channels, block, tap, gathered, row, pixel = _PHASE_CYCLES[isa]
    blocks, taps = math.ceil(op.group_channels / channels), op.weights[0].size
    steps = taps * (DTYPE_BYTES[dtype] if isa == "helium" else 1)
    each = op.groups * (
        blocks * (block + steps * tap) + steps * gathered + op.window.rows.taps * row
    )
    nbytes = op.groups * blocks * channels * taps + _PHASE_CODE_BYTES
    return op.window.output_pixels * (each + pixel), nbytes


def winograd_cycles(
    core: Target, filters: int, axes: int, sums: int, steps: int, outputs: int
) -> float:
    """For a tile whose `sums`, of so many steps each, give its `outputs`."""
    step, output, back, forward = _WINOGRAD_CYCLES[core.isa]
    per_filter = sums * (steps * step / 8 + axes * back) + outputs * output
    # From 32 channels to 128, the weights push ever more of Helium's tiles out of the data cache.
    missed = min(max(steps - 4, 0) / 12, 1) if core.vector_bytes and not core.prefetches_many else 0
    return (filters * per_filter + sums * steps * axes * forward) * (1 + missed / 3)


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
        filters = 0 if core.vector_bytes else node.op.output_channels * len(bands)
        return cycles + _FILTER_CYCLES * filters
    ragged = sum(op.window.output_pixels % TILE_PIXELS > 0 for op in ops)
    return cycles + ragged * _RAGGED_TILE_PIXELS * whole / node.op.window.output_pixels


def reads_of_weights(node: Node, nbytes: int) -> float:
    """How often a layer reads each of its `nbytes` of constants, where its kernel does not say."""
    if _is_depthwise(node):
        return 1
    if isinstance(node.op, Spectrum | Fourier):
        return node.outputs[0].size // node.op.frame_size
    macs, output = node.op.macs, node.outputs[0]
    tiled = macs * (4 if output.dtype == "float32" else 1) / TILE_PIXELS
    return max(tiled, min(macs, nbytes), output.size) / max(nbytes, 1)


def reads_in_tiles(op: Conv2D, pixels: int) -> int:
    return -(-op.window.output_pixels // pixels)


def flash_cycles(flash: SlowFlash, nbytes: int, reads: float, bands: int, together: int) -> float:
    """The wait for constants in flash. Between two bands, `together` bytes pass the cache."""

    def missed(passing_bytes: int) -> float:
        """From none while they fit, to all at twice the cache."""
        return min(max(2 - 2 * flash.cached_bytes / max(passing_bytes, 1), 0), 1)

    within = (reads - 1) * missed(nbytes + flash.code_bytes)
    between = (min(reads, bands) - 1) * missed(together)
    return (1 + max(within, between)) * nbytes * flash.wait_cycles_per_byte


def copy_cycles(flash: SlowFlash, nbytes: int) -> float:
    return nbytes * (flash.wait_cycles_per_byte + _COPIED_BYTE_CYCLES)


def _is_depthwise(node: Node) -> bool:
    return isinstance(node.op, Conv2D) and node.op.is_depthwise
