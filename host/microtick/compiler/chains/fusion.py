"""A convolution and the pool or addition after it as one layer, whose middle is a tile of scratch.

The second layer runs on each tile as a small node of its own, so every kernel serves it unchanged.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from microtick.compiler.builder import Buffer, Expr, KernelBuilder, Operator
from microtick.compiler.cost import reads_in_tiles
from microtick.compiler.graph import Node
from microtick.compiler.kernels import Schedule, schedules
from microtick.compiler.kernels.matrix import MatrixKernel, Place
from microtick.compiler.kernels.patches import gather_patch, let_output_trail, trailing_lead
from microtick.compiler.kernels.portable.arithmetic import Arithmetic
from microtick.compiler.kernels.products import matrix_kernels
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.elementwise import Add
from microtick.compiler.operators.pool import Pool2D
from microtick.compiler.operators.window import Axis, Window
from microtick.model import Target

# A larger window would take much of the memory that fusing saves.
_MOST_POOLED_PIXELS = 16


@dataclass(frozen=True, eq=False)
class Fused(Operator):
    """It is made for the device alone. Its inputs are the convolution's, and any other addend."""

    conv: Node
    follower: Node

    @property
    def macs(self) -> int:
        return self.conv.macs

    @property
    def skips_pixels(self) -> bool:
        """Whether the pool leaves some out, which are then never computed."""
        return self.computed_share < 1

    @property
    def computed_share(self) -> float:
        pool = self.follower.op
        if not isinstance(pool, Pool2D):
            return 1
        return pool.window.output_pixels * pool.window.taps / pool.window.input_pixels

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        middle = k.value(self.conv.outputs[0])
        self.conv.op.define(k, inputs[:1], [middle])
        self.follower.op.define(k, self.operands(middle, *inputs[1:]), outputs)

    def operands(self, middle: Buffer, *others: Buffer) -> list[Buffer]:
        """In the follower's order."""
        position = self.follower.inputs.index(self.conv.outputs[0])
        return [*others[:position], middle, *others[position:]]


def fused_node(conv: Node, follower: Node) -> Node | None:
    """Nothing else may need the convolution's output."""
    op, middle = conv.op, conv.outputs[0]
    if not isinstance(op, Conv2D) or op.groups > 1 or follower.inputs.count(middle) != 1:
        return None
    others = tuple(tensor for tensor in follower.inputs if tensor is not middle)
    if isinstance(follower.op, Pool2D):
        suits = _is_tiling(follower.op.window, op.window)
    else:
        tensors = *others, *follower.outputs
        suits = isinstance(follower.op, Add) and all(t.shape == middle.shape for t in tensors)
    if not suits:
        return None
    label, inputs = f"{conv.label}+{follower.label}", conv.inputs + others
    return Node(follower.name, label, Fused(conv, follower), inputs, follower.outputs)


def offer(core: Target, op: Fused) -> Iterator[Schedule]:
    """They have the names of the convolution's kernels."""
    is_pool = isinstance(op.follower.op, Pool2D)
    for kernel in matrix_kernels(core, Arithmetic.of(op.conv)):
        # The pixels of a pool's window are no neighbours in memory, so they must be gathered.
        if not (is_pool and kernel.is_direct):
            write = _write_pooled if is_pool else _write_added
            reads = reads_in_tiles(kernel.op, kernel.pixels)
            yield Schedule(kernel.name, partial(write, core, op, kernel), kernel.cycles, reads)


def _is_tiling(pool: Window, conv: Window) -> bool:
    """Whether its windows lie whole in the convolution's output, and share no pixel."""
    return (
        (pool.batches, pool.rows.size, pool.columns.size) == conv.output_shape
        and pool.taps <= _MOST_POOLED_PIXELS
        and not pool.is_padded
        and all(a.dilation == 1 and a.stride >= a.taps for a in (pool.rows, pool.columns))
    )


def _run(
    k: KernelBuilder, core: Target, op: Operator, inputs: Sequence[Buffer], output: Buffer
) -> None:
    node = Node("", "", op, tuple(each.tensor for each in inputs), (output.tensor,))
    (schedules(node, core)[0].write or op.define)(k, inputs, [output])


def _write_added(
    core: Target,
    op: Fused,
    kernel: MatrixKernel,
    k: KernelBuilder,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> None:
    (source, addend), (target,), channels = inputs, outputs, kernel.op.output_channels
    middle = k.value(replace(op.conv.outputs[0], shape=(kernel.pixels, channels)))
    tiles = kernel.tiles(k, Place(source))

    def compute(pixels: int, first: Expr) -> None:
        first, shape = k.let("pixel", first), (pixels, channels)
        tiles.multiply(0, pixels, first, Place(middle))
        other, result = (each.part(shape, first * channels) for each in (addend, target))
        _run(k, core, op.follower.op, op.operands(middle.part(shape), other), result)

    tiles.each(0, compute)
    window = kernel.op.window
    sizes = (
        source.tensor.nbytes // window.input_pixels,
        target.tensor.nbytes // window.output_pixels,
    )
    lead = trailing_lead(window, *sizes, kernel.pixels, gathered=True)
    k.may_overwrite(source, lead)
    k.may_overwrite(addend, lead if addend.tensor is source.tensor else 0)


def _write_pooled(
    core: Target,
    op: Fused,
    kernel: MatrixKernel,
    k: KernelBuilder,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> None:
    """The convolution's pixels are made window by window, and pooled when a tile ends with one."""
    (source,), (target,), pool = inputs, outputs, op.follower.op
    assert isinstance(pool, Pool2D)
    window, columns, depth = pool.window, pool.window.columns, kernel.op.output_channels
    if columns.taps % 2 == columns.stride % 2 == 0:
        kernel = kernel.in_pairs()
    tile, channels = kernel.pixels, kernel.op.output_channels
    if channels > depth:
        halved = replace(columns, taps=columns.taps // 2, stride=columns.stride // 2)
        window = replace(window, columns=halved)
    held = math.lcm(tile, window.taps)
    middle = k.value(replace(op.conv.outputs[0], shape=(held, channels)))
    tiles = kernel.tiles(k, Place(source))

    def multiply(pixels: int, first: Expr) -> None:
        tiles.multiply(0, pixels, 0, Place(middle, first * channels))

    def pool_held(pixels: int, first_output: Expr) -> None:
        count = pixels // window.taps
        each = Window(count, Axis.unit(1), Axis.valid(pool.window.taps, pool.window.taps))
        result = target.part((count, 1, 1, depth), first_output * depth)
        made = middle.part((count, 1, pool.window.taps, depth))
        _run(k, core, replace(pool, window=each), [made], result)

    def gather(slot: Expr, n: Expr, y: Expr, x: Expr, wy: Expr, wx: Expr) -> None:
        row = k.let("oy", window.rows.position(y, wy))
        column = k.let("ox", window.columns.position(x, wx))
        gather_patch(k, kernel.patch, partial(tiles.copy, 0), k.let("slot", slot), (n, row, column))

    extents = window.rows.taps, window.columns.taps
    if tile == window.taps:
        with k.loops(window.output_shape, "n y x") as (n, y, x):
            with k.loops(extents, "wy wx") as (wy, wx):
                gather(wy * window.columns.taps + wx, n, y, x, wy, wx)
            multiply(tile, 0)
            pool_held(tile, k.let("pixel", window.output_pixel(n, y, x)))
    else:
        filled, made, done = (k.variable(name, 0) for name in ("filled", "made", "done"))
        with k.loops((*window.output_shape, *extents), "n y x wy wx") as position:
            gather(filled.value, *position)
            filled.value += 1
            with k.when(filled.value == tile):
                multiply(tile, made.value)
                filled.value = 0
                made.value += tile
                with k.when(made.value == held):
                    pool_held(held, done.value)
                    made.value = 0
                    done.value += held // window.taps
        if rest := window.output_pixels * window.taps % held:
            if rest % tile:
                multiply(rest % tile, rest - rest % tile)
            pool_held(rest, window.output_pixels - rest // window.taps)
    both = _composed(kernel.op.window, window)
    let_output_trail(k, both, source, target, held // window.taps, gathered=True)


def _composed(conv: Window, pool: Window) -> Window:
    """Of the pool's outputs on the convolution's input, as far as their first pixels go."""
    rows, columns = (
        replace(inner, outputs=outer.outputs, stride=inner.stride * outer.stride)
        for inner, outer in ((conv.rows, pool.rows), (conv.columns, pool.columns))
    )
    return Window(conv.batches, rows, columns)
