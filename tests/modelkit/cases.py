"""For each TFLite operator, a function that adds a random use of it to a `Network`.

Each returns the model's outputs. Convolutions, pools and addition have tests of their own, with
the fast kernels.
"""

import math
from functools import partial
from inspect import signature

import numpy as np

from modelkit.networks import NO_ACTIVATION, RELU6, SAME, TANH, VALID

CASES = {}
"""By name: (function, types)."""

BOTH = ("int8", "float32")
INT8, FLOAT = BOTH[:1], BOTH[1:]


def case(*names, types=BOTH):
    def register(build):
        is_shared = "name" in signature(build).parameters
        for name in names:
            CASES[name] = (partial(build, name=name) if is_shared else build, types)
        return build

    return register


def broadcast_operands(n):
    shape = n.random_shape()
    thinned = [[n.pick(1, extent, extent) for extent in shape][n.integer(0, 1) :] for _ in "ab"]
    shapes = n.pick([shape, shape], [shape, thinned[0]], [thinned[0], shape], [shape, []], thinned)
    return *shapes, np.broadcast_shapes(*map(tuple, shapes))


@case("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE")
def arithmetic(n, name):
    first, second, shape = broadcast_operands(n)
    operands = [n.input(first), n.pick(n.input, n.values)(second)][:: n.pick(1, -1)]
    output = n.activation(shape, n.random_scale(0.08 if name in ("ADD", "SUB") else 0.3))
    if name == "SQUARED_DIFFERENCE":
        return n.apply(name, operands, output)
    fused = n.integer(NO_ACTIVATION, RELU6)
    return n.apply(name, operands, output, name.title(), fusedActivationFunction=fused)


@case("DIV", types=INT8)
def quantized_division(n):
    # The oracle divides by zero, and shifts by more than 31 bits, unless the operands prevent it.
    dividend = n.input([9, 1], 0.05, 0)
    steps = n.rng.choice([-3, -2, -1, 1, 2, 3], 30) * n.rng.integers(1, 40, 30)
    divisor = n.constant(steps.astype(np.int8), n.random_scale(0.002))
    return n.apply("DIV", [dividend, divisor], n.activation([9, 30], n.random_scale(0.03)))


@case("L2_NORMALIZATION")
def l2_normalization(n):
    shape = [*n.random_shape(0, 2), n.pick(1, 2, n.integer(3, 70))]
    return n.apply("L2_NORMALIZATION", [n.input(shape)], n.activation(shape, 1 / 128, 0), "L2Norm")


@case("SVDF")
def svdf(n):
    batches, rank, units, ages, depth = n.integer(1, 2), n.integer(1, 3), *n.random_shape(3, 3, 9)
    source, features = n.input([batches, depth]), n.weights([units * rank, depth])
    memory = n.product([batches, units * rank * ages], source, features, depth)
    n.graph.tensors[memory].isVariable = True
    times = n.weights([units * rank, ages])
    operands = [source, features, times, n.bias(memory, times, units), memory]
    output = n.product([batches, units], memory, times, ages * rank)
    return n.apply(
        "SVDF", operands, output, "SVDF", rank=rank, fusedActivationFunction=n.integer(0, 1)
    )


@case("DIV of floats", "FLOOR_DIV", "FLOOR_MOD", types=FLOAT)
def division(n, name):
    first, second, shape = broadcast_operands(n)
    divisor = n.constant(n.rng.choice([-0.75, 0.375, 1.5], second).astype(np.float32))
    return n.apply(name.split()[0], [n.input(first), divisor], n.activation(shape))


@case("MINIMUM", "MAXIMUM")
def extreme(n, name):
    first, second, shape = broadcast_operands(n)
    a = n.input(first)
    return n.apply(name, [a, n.expose(n.like(a, second))], n.like(a, shape))


@case("ADD_N", types=FLOAT)
def add_n(n):
    shape = n.random_shape()
    return n.apply("ADD_N", [n.input(shape) for _ in range(n.integer(2, 4))], n.activation(shape))


@case("PRELU")
def prelu(n):
    shape = n.random_shape(2)
    slopes = n.values([n.pick(1, extent) for extent in shape[1:]], n.random_scale(0.005))
    return n.apply("PRELU", [n.input(shape), slopes], n.activation(shape))


def every_value(n, **quantization):
    """An input so large that noise reaches nearly all 256 values."""
    return n.input([3, 11] if n.is_float else [7, 149], **quantization)


@case("RELU", "RELU6", "HARD_SWISH", "ELU", "ABS", "LEAKY_RELU")
@case("NEG", "EXP", "SIN", "COS", "SQUARE", "FLOOR", "CEIL", "ROUND", types=FLOAT)
def function(n, name):
    source = every_value(n, scale=n.random_scale(n.pick(0.01, 0.04, 0.2)))
    output = n.activation(n.shape(source), n.random_scale(n.scale(source) or 1))
    if name == "LEAKY_RELU":
        return n.apply(name, [source], output, "LeakyRelu", alpha=n.rng.uniform(-0.5, 1.5))
    return n.apply(name, [source], output)


@case("LOGISTIC", "TANH")
def sigmoid(n, name):
    source = every_value(n, scale=n.random_scale(n.pick(0.003, 0.04, 0.3)))
    quantization = (1 / 256, -128) if name == "LOGISTIC" else (1 / 128, 0)
    return n.apply(name, [source], n.activation(n.shape(source), *quantization))


@case("RSQRT")
@case("SQRT", "LOG", types=FLOAT)
def root(n, name):
    source = every_value(n, zero_point=-128)
    if n.is_float:
        offset = n.constant(np.array(1.25, np.float32))
        source = n.apply("ADD", [source, offset], n.like(source))
    return n.apply(name, [source], n.activation(n.shape(source), n.random_scale(0.01), -128))


@case("SOFTMAX", "LOG_SOFTMAX")
def softmax(n, name):
    shape = [*n.random_shape(1, 2), n.integer(1, 70)]
    source = n.input(shape, n.random_scale(n.pick(0.01, 0.1, 0.5)))
    if name == "LOG_SOFTMAX":
        return n.apply(name, [source], n.activation(shape, 1 / 16, 127))
    is_wide = not n.is_float and n.flip()
    output = n.activation(shape, 1 / 256, -128)
    output = n.tensor(shape, "int16", 2**-16, -(2**15)) if is_wide else output
    return n.apply(name, [source], output, "Softmax", beta=n.pick(1.0, 0.5, 2.3))


@case("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
def reduction(n, name):
    shape, keep = n.random_shape(), n.flip()
    axes = n.rng.integers(-len(shape), len(shape), n.integer(1, len(shape))).tolist()
    reduced = np.zeros(shape).sum(tuple({axis % len(shape) for axis in axes}), keepdims=keep).shape
    source = n.input(shape)
    output = n.like(source, reduced)
    if name in ("MEAN", "SUM") and n.integer(0, 3):
        output = n.activation(reduced, n.random_scale(0.03 if name == "MEAN" else 0.3))
    return n.apply(name, [source, n.indices(axes)], output, "Reducer", keepDims=keep)


@case("ARG_MAX", "ARG_MIN")
def arg_extreme(n, name):
    shape = n.random_shape(2)
    axis = n.integer(-len(shape), len(shape) - 1)
    output = n.tensor(np.zeros(shape).sum(axis).shape, "int32")
    options = name.title().replace("_", "")
    return n.apply(name, [n.input(shape), n.indices([axis])], output, options, outputType=2)


@case("TRANSPOSE_CONV")
def transposed_convolution(n):
    batches, depth, channels = n.integer(1, 2), n.integer(1, 6), n.integer(1, 6)
    space, taps, strides = (np.array(n.random_shape(2, 2, largest)) for largest in (5, 5, 3))
    padding = n.pick(SAME, VALID)
    grown = space * strides + (0 if padding == SAME else np.maximum(taps - strides, 0))
    shape = [batches, *grown, channels]
    source = n.input([batches, *space, depth])
    weights = n.weights([channels, *taps, depth], per_channel=n.flip())
    bias = [n.bias(source, weights, channels)] if n.flip() else []
    return n.apply(
        "TRANSPOSE_CONV",
        [n.indices(shape), weights, source, *bias],
        n.product(shape, source, weights, 2 * depth),
        "TransposeConv",
        padding=padding,
        strideH=strides[0],
        strideW=strides[1],
        fusedActivationFunction=n.integer(NO_ACTIVATION, RELU6),
    )


@case("BATCH_MATMUL", "BATCH_MATMUL of weights")
def batch_matmul(n, name):
    rows, depth, columns = n.random_shape(3, 3, 9)
    adj_x, adj_y, batches = n.flip(), n.flip(), n.random_shape(0, 2, 3)
    first, second = ([n.pick(1, extent) for extent in batches] for _ in "ab")
    second = second if name == "BATCH_MATMUL" or not n.integer(0, 3) else []
    left = n.input([*first, *[rows, depth][:: -1 if adj_x else 1]])
    make = n.input if name == "BATCH_MATMUL" else n.values
    right = make([*second, *[depth, columns][:: -1 if adj_y else 1]])
    shape = [*np.broadcast_shapes(tuple(first), tuple(second)), rows, columns]
    output = n.product(shape, left, right, depth)
    return n.apply("BATCH_MATMUL", [left, right], output, "BatchMatMul", adjX=adj_x, adjY=adj_y)


@case("FULLY_CONNECTED of computed weights")
def computed_weights(n):
    rows, depth, units = n.random_shape(3, 3, 9)
    source, weights = n.input([rows, depth]), n.input([units, depth], zero_point=0)
    operands = [source, weights, n.bias(source, weights, units)]
    output = n.product([rows, units], source, weights, depth)
    fused = n.integer(NO_ACTIVATION, RELU6)
    return n.apply(
        "FULLY_CONNECTED", operands, output, "FullyConnected", fusedActivationFunction=fused
    )


@case("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(n, name):
    batches, height, width, depth = n.random_shape(4, 4, 6)
    source, size = n.input([batches, height, width, depth]), n.random_shape(2, 2, 15)
    corners, centres = n.pick((False, False), (True, False), (False, True))
    return n.apply(
        name,
        [source, n.indices(size)],
        n.like(source, [batches, *size, depth]),
        name.title().replace("_", ""),
        alignCorners=corners,
        halfPixelCenters=centres,
    )


@case("PAD", "PADV2", "MIRROR_PAD")
def pad(n, name):
    shape, mode = n.random_shape(largest=9), n.integer(0, 1)
    amounts = [[n.integer(0, min(2, extent - 1 + mode)) for _ in "ab"] for extent in shape]
    source = n.input(shape)
    operands, output = [source, n.indices(amounts)], n.like(source, np.sum(amounts, 1) + shape)
    if name == "MIRROR_PAD":
        return n.apply(name, operands, output, "MirrorPad", mode=mode)
    value = [n.values([1], n.scale(source), n.zero_point(source))] if name == "PADV2" else []
    return n.apply(name, operands + value, output)


@case("TRANSPOSE")
def transpose(n):
    shape = n.random_shape(1, 5, 5)
    source, order = n.input(shape), n.rng.permutation(len(shape))
    return n.apply("TRANSPOSE", [source, n.indices(order)], n.like(source, np.take(shape, order)))


@case("RESHAPE, EXPAND_DIMS and SQUEEZE")
def reshapes(n):
    shape = n.random_shape(1, 3)
    source, size, axis = n.input(shape), math.prod(shape), n.integer(-2, 1)
    flat = n.apply("RESHAPE", [source, n.indices([-1])], n.like(source, [size]))
    grown = n.like(source, np.expand_dims(np.zeros(size), axis).shape)
    n.apply("EXPAND_DIMS", [flat, n.indices([axis])], grown)
    return n.apply("SQUEEZE", [grown], n.like(flat), "Squeeze", squeezeDims=[axis])


@case("CONCATENATION", "PACK")
def concatenation(n, name):
    shape, is_pack = n.random_shape(1, 3, 19), name == "PACK"
    axis, first = n.integer(-len(shape) - is_pack, len(shape) - 1 + is_pack), n.input(shape)
    parts = [first]
    for _ in range(n.integer(1, 3)):
        if not is_pack:
            shape[axis] = n.integer(1, 20)
        is_constant = not n.integer(0, 3)
        quantization = n.scale(first), n.zero_point(first)
        parts.append((n.values if is_constant else n.input)(shape, *quantization))
    join = np.stack if is_pack else np.concatenate
    output = n.like(first, join([np.zeros(n.shape(part)) for part in parts], axis).shape)
    fields = {"valuesCount": len(parts)} if is_pack else {}
    return n.apply(name, parts, output, name.title(), axis=axis, **fields)


@case("SPLIT", "SPLIT_V", "UNPACK")
def split(n, name):
    shape, count = n.random_shape(2), n.integer(1, 4)
    axis = n.integer(-len(shape), len(shape) - 1)
    sizes = {"SPLIT": [n.integer(1, 20)] * count, "UNPACK": [1] * count}.get(name)
    sizes = sizes or n.random_shape(count, count, 20)
    shape[axis] = sum(sizes)
    source = n.input(shape)
    parts = np.split(np.zeros(shape), np.cumsum(sizes)[:-1], axis)
    outputs = [n.like(source, (p.squeeze(axis) if name == "UNPACK" else p).shape) for p in parts]
    if name == "UNPACK":
        n.operator(name, [source], outputs, "UnpackOptions", num=count, axis=axis)
    elif name == "SPLIT":
        n.operator(name, [n.indices(axis), source], outputs, "SplitOptions", numSplits=count)
    else:
        operands = [source, n.indices([*sizes[:-1], n.pick(-1, sizes[-1])]), n.indices(axis)]
        n.operator(name, operands, outputs, "SplitVOptions", numSplits=count)
    return outputs


@case("SLICE")
def slice_(n):
    shape = n.random_shape(largest=11)
    starts = [n.integer(0, extent - 1) for extent in shape]
    rests = np.subtract(shape, starts)
    sizes = [n.pick(-1, n.integer(1, rest)) for rest in rests]
    source = n.input(shape)
    output = n.like(source, np.where(np.less(sizes, 0), rests, sizes))
    return n.apply("SLICE", [source, n.indices(starts), n.indices(sizes)], output)


@case("STRIDED_SLICE")
def strided_slice(n):
    shape = n.random_shape(largest=9)
    entries, picks, masks = [], [], {"beginMask": 0, "endMask": 0, "shrinkAxisMask": 0}
    for axis, extent in enumerate(shape):
        pick = slice(0)
        while not range(extent)[pick]:
            bounds = [n.pick(None, *n.rng.integers(-extent - 2, extent + 2, 2)) for _ in "ab"]
            pick = slice(*bounds, n.pick(1, 1, 2, 3, -1, -2))
        if axis and not n.integer(0, 4):
            pick = n.integer(-extent, extent - 1)
            masks["shrinkAxisMask"] |= 1 << axis
            entries.append((pick, pick + 1, 1))
        else:
            masks["beginMask"] |= (pick.start is None) << axis
            masks["endMask"] |= (pick.stop is None) << axis
            entries.append((pick.start or 0, pick.stop or 0, pick.step))
        picks.append(pick)
    source = n.input(shape)
    operands = [source, *map(n.indices, zip(*entries, strict=True))]
    output = n.like(source, np.zeros(shape)[tuple(picks)].shape)
    return n.apply("STRIDED_SLICE", operands, output, "StridedSlice", **masks)


@case("REVERSE_V2")
def reverse(n):
    source = n.input(n.random_shape())
    axis = n.indices([n.integer(0, len(n.shape(source)) - 1)])
    return n.apply("REVERSE_V2", [source, axis], n.like(source))


@case("BROADCAST_TO")
def broadcast(n):
    shape = n.random_shape()
    source = n.input([n.pick(1, extent) for extent in shape])
    return n.apply("BROADCAST_TO", [source, n.indices(shape)], n.like(source, shape))


@case("GATHER")
def gather(n):
    shape = n.random_shape(2)
    axis = n.integer(0, len(shape) - 1)
    batch_axes = n.integer(0, axis)
    picks = n.rng.integers(0, shape[axis], [*shape[:batch_axes], *n.random_shape(1, 1)])
    source, indices = n.input(shape), n.indices(picks)
    if n.flip():
        scores, indices = n.input([*picks.shape, shape[axis]]), n.tensor(picks.shape, "int32")
        n.apply("ARG_MAX", [scores, n.indices([-1])], indices, "ArgMax", outputType=2)
    output = n.like(source, [*shape[:axis], *picks.shape[batch_axes:], *shape[axis + 1 :]])
    return n.apply("GATHER", [source, indices], output, "Gather", axis=axis, batchDims=batch_axes)


@case("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def depth_and_space(n, name):
    (batches, height, width, depth), block = n.random_shape(4, 4, 3), n.integer(2, 3)
    shapes = (
        [batches, height * block, width * block, depth],
        [batches, height, width, depth * block**2],
    )
    before, after = shapes[:: 1 if name == "SPACE_TO_DEPTH" else -1]
    source, options = n.input(before), name.title().replace("_", "")
    return n.apply(name, [source], n.like(source, after), options, blockSize=block)


@case("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def batch_and_space(n, name):
    batches, depth, blocks = n.integer(1, 2), n.integer(1, 5), np.array(n.random_shape(2, 2, 3))
    tiles, margins = np.array(n.random_shape(2, 2, 3)) + 2, n.rng.integers(0, 2, (2, 2))
    if name == "SPACE_TO_BATCH_ND" and not n.is_float:
        margins *= 0  # The oracle pads int8 with whatever its arena held.
    spread = [batches, *(tiles * blocks - margins.sum(1)), depth]
    stacked = [batches * blocks.prod(), *tiles, depth]
    before, after = (spread, stacked) if name == "SPACE_TO_BATCH_ND" else (stacked, spread)
    source = n.input(before)
    return n.apply(name, [source, n.indices(blocks), n.indices(margins)], n.like(source, after))


def edge(n, shape, dtype):
    if dtype == "float32":
        return n.tensor(shape, dtype)
    scale = n.random_scale({"int16": 5e-5, "int32": 1e-4}.get(dtype, 0.008))
    zero_point = {"uint8": n.integer(0, 255), "int8": n.integer(-128, 127)}.get(dtype, 0)
    return n.tensor(shape, dtype, scale, zero_point)


@case(*(f"{dtype} edges" for dtype in ("float32", "uint8", "int8", "int16")), types=INT8)
def edges(n, name):
    shape, dtype = [5, n.integer(20, 60)], name.split()[0]
    inner = n.apply("QUANTIZE", [n.expose(edge(n, shape, dtype))], edge(n, shape, "int8"))
    outputs = [n.apply("DEQUANTIZE", [inner], edge(n, shape, "float32"))]
    outputs += [
        n.apply("QUANTIZE", [inner], edge(n, shape, t)) for t in ("uint8", "int16", "int32")
    ]
    return outputs[n.integer(0, 3) :]


@case("int16 from and to float", types=INT8)
def wide_edges(n):
    shape = n.random_shape()
    wide = n.apply("QUANTIZE", [n.expose(edge(n, shape, "float32"))], edge(n, shape, "int16"))
    return [wide, n.apply("DEQUANTIZE", [wide], edge(n, shape, "float32"))]


@case("CAST", types=INT8)
def cast(n):
    shape = n.random_shape()
    real = n.apply("CAST", [n.input(shape)], n.tensor(shape, "float32"))
    return n.apply("CAST", [real], n.tensor(shape, "int32"))


@case("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(n):
    batches, steps, depth, units = n.integer(1, 2), *n.random_shape(3, 3, 9)
    time_major = n.flip()
    outer = [steps, batches] if time_major else [batches, steps]
    source = n.input([*outer, depth], n.random_scale(0.02))
    hidden = n.activation([batches, units], n.random_scale(0.008), n.integer(-9, 9))
    cell = (
        n.like(hidden)
        if n.is_float
        else n.tensor([batches, units], "int16", 2.0 ** -n.integer(9, 15))
    )
    for state in (hidden, cell):
        n.graph.tensors[state].isVariable = True
    fresh = [n.weights([units, depth]) for _ in range(4)]
    recalled = [n.weights([units, units]) for _ in range(4)]
    biases = [n.bias(source, weights, units) for weights in fresh]
    return n.apply(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [source, *fresh, *recalled, -1, -1, -1, *biases, -1, -1, hidden, cell, -1, -1, -1, -1],
        n.like(hidden, [*outer, units]),
        "UnidirectionalSequenceLSTM",
        fusedActivationFunction=TANH,
        cellClip=n.pick(0.0, 0.4, 10.0),
        timeMajor=time_major,
    )


def variable(n):
    return n.apply("VAR_HANDLE", [], n.tensor([], "resource"), "VarHandle", sharedName="history")


@case("a stream through a variable")
def stream(n):
    frames, depth = n.integer(1, 5), n.integer(1, 19)
    frame = n.input([1, depth])
    quantization = n.scale(frame), n.zero_point(frame)
    main = n.next_subgraph()
    n.operator("ASSIGN_VARIABLE", [variable(n), n.values([frames, depth], *quantization)], [])
    n.graph = main
    n.operator("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=1)
    handle = variable(n)
    history = n.apply("READ_VARIABLE", [handle], n.like(frame, [frames, depth]))
    window = n.like(frame, [frames + 1, depth])
    n.apply("CONCATENATION", [history, frame], window, "Concatenation", axis=0)
    latest = n.apply("SLICE", [window, n.indices([1, 0]), n.indices([-1, -1])], n.like(history))
    n.operator("ASSIGN_VARIABLE", [handle, latest], [])
    return [n.dense(window, 5), *n.pick([], [history], [latest])]


@case("a flattening by shape arithmetic")
def shape_arithmetic(n):
    shape = n.random_shape(3)
    source = n.input(shape)
    extents = n.apply("SHAPE", [source], n.tensor([len(shape)], "int32"), "Shape", outType=2)
    bounds = [n.indices([bound]) for bound in (0, 1, 1)]
    batches, wanted = n.tensor([], "int32"), n.tensor([2], "int32")
    n.apply("STRIDED_SLICE", [extents, *bounds], batches, "StridedSlice", shrinkAxisMask=1)
    n.apply("PACK", [batches, n.indices(-1)], wanted, "Pack", valuesCount=2)
    flat = n.apply("RESHAPE", [source, wanted], n.like(source, [shape[0], math.prod(shape[1:])]))
    return n.dense(flat, 3)


@case("a squeeze-and-excite block")
def squeeze_and_excite(n):
    height, width, depth, channels = n.random_shape(4, 4, 9)
    source = n.input([1, height, width, depth])
    padded = n.like(source, [1, height + 2, width + 2, depth])
    n.apply("PAD", [source, n.indices([[0, 0], [1, 1], [1, 1], [0, 0]])], padded)
    mixed = n.convolution(padded, channels, padding=VALID)
    features = n.apply("HARD_SWISH", [mixed], n.like(mixed))
    mean = n.apply("MEAN", [features, n.indices([1, 2])], n.like(mixed, [1, channels]), "Reducer")
    gate = n.apply(
        "LOGISTIC", [n.dense(mean, channels)], n.activation([1, channels], 1 / 256, -128)
    )
    gated = n.apply("MUL", [features, gate], n.like(mixed))
    return [n.apply("ADD", [gated, mixed], n.like(mixed)), gate]
