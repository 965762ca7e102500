"""ONNX's pools."""

from dataclasses import replace

import numpy as np

from microtick.compiler.frontends.common import linear
from microtick.compiler.frontends.common.assembler import interim, shaped
from microtick.compiler.frontends.common.movement import pad, reshape
from microtick.compiler.frontends.common.refusal import supported
from microtick.compiler.frontends.common.registry import WITH_INT16
from microtick.compiler.frontends.common.weights import Weights
from microtick.compiler.frontends.onnx.layer import WIDE_BITS, OnnxLayer, converts
from microtick.compiler.frontends.onnx.reduction import reduced
from microtick.compiler.frontends.onnx.value import Value, channels_last
from microtick.compiler.frontends.onnx.window import image_value, padding_after, sliding_window
from microtick.compiler.operators.clamp import Clamp
from microtick.compiler.operators.window import Window
from microtick.compiler.tensor import Tensor

_ANY_WINDOW = "1-D or 2-D, with any window, stride, dilation, padding and rounding."


def _window(layer: OnnxLayer) -> Window:
    source = layer.input()
    supported(source.rank in (3, 4), "only 1-D and 2-D pools are supported")
    window = sliding_window(layer, source.shape, layer.integers("kernel_shape"))
    linear.check_window(window)
    return window


def _image(layer: OnnxLayer, source: Value, window: Window) -> Tensor:
    image = layer.scope.arranged(source, channels_last(source.rank))
    shape = window.batches, window.rows.size, window.columns.size, source.shape[1]
    return image if source.rank == 4 else reshape(layer.graph, image, shape, interim(image))


@converts("MaxPool", WITH_INT16, _ANY_WINDOW)
def _max_pool(layer: OnnxLayer) -> Value:
    source, window = layer.input(), _window(layer)
    image = _image(layer, source, window)
    supported(image.dtype in WITH_INT16, f"it computes in {image.dtype}")
    target = shaped(layer.like(image), (*window.output_shape, source.shape[1]))
    result = linear.pool(layer.graph, "max", image, window, Clamp.of(target), target)
    return replace(image_value(result, source.rank), dtype=source.dtype)


@converts("AveragePool", WITH_INT16, _ANY_WINDOW)
def _average_pool(layer: OnnxLayer) -> Value:
    source, window = layer.input(), _window(layer)
    supported(source.dtype == "float32", f"it computes in {source.dtype}")
    if window.taps == window.rows.size * window.columns.size and not window.is_padded:
        return reduced(layer, "mean", range(2, source.rank), keep=True)
    inner, amounts = _with_counted_padding(layer, window)
    wanted = layer.quantized_result()
    is_rescaled = wanted is not None and wanted.quantization != source.tensor.quantization
    (source,), like = layer.computing(
        source, has_integer_form=not (is_rescaled and inner.is_padded), in_int16=True
    )
    image = _image(layer, source, window)
    if inner != window:
        image = pad(layer.graph, image, amounts, image.zero_point, interim(image))
    channels = source.shape[1]
    like, clamp = layer.activated(like, channels_last(source.rank))
    target = shaped(like, (*window.output_shape, channels))
    if like.quantization == image.quantization:
        result = linear.pool(layer.graph, "average", image, inner, clamp, target)
    else:  # as a depthwise convolution, which rescales and rounds in one step
        shape = channels, window.rows.taps, window.columns.taps, 1
        ones = Weights(np.broadcast_to(np.int8(1), shape), np.broadcast_to(1 / window.taps, shape))
        layer.graph.store(8 * ones.values.size)
        filters = linear.Filters(ones, groups=channels, wide_bits=WIDE_BITS)
        result = linear.convolve(layer.graph, image, inner, filters, clamp, target)
    return image_value(result, source.rank)


def _with_counted_padding(layer: OnnxLayer, window: Window) -> tuple[Window, list[tuple[int, int]]]:
    """The window over an image with the padding that counts in the average, and that padding."""
    if not layer.attribute("count_include_pad", 0):
        return window, []
    axes = window.rows, window.columns
    amounts = [(axis.padding, padding_after(layer, axis, n - 2)) for n, axis in enumerate(axes)]
    rows, columns = (
        replace(axis, size=axis.size + sum(pair), padding=0)
        for axis, pair in zip(axes, amounts, strict=True)
    )
    return Window(window.batches, rows, columns), [(0, 0), *amounts, (0, 0)]


@converts("GlobalAveragePool GlobalMaxPool", WITH_INT16)
def _global_pool(layer: OnnxLayer) -> Value:
    axes = range(2, layer.input().rank)
    return reduced(layer, "max" if layer.op == "GlobalMaxPool" else "mean", axes, keep=True)
