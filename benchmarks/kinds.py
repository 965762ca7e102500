"""A small model for each kind of layer that the public benchmark models lack.

To add one, write a function marked `@kind` that returns the file's bytes, and record it.
"""

import sys
from collections.abc import Callable
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from modelkit import products
from modelkit.cases import control
from modelkit.networks import RELU6, Network

KINDS: dict[str, Callable[[], bytes]] = {}


def kind(make: Callable[[], bytes]) -> Callable[[], bytes]:
    KINDS[make.__name__] = make
    return make


def write_model(name: str, folder: Path) -> Path:
    data = KINDS[name]()
    path = folder / f"{name}.{'tflite' if data[4:8] == b'TFL3' else 'onnx'}"
    path.write_bytes(data)
    return path


@kind
def dense_int8() -> bytes:
    """The yardstick: 32 rows of 64 values, and 64 units."""
    n = Network()
    return n.finish(n.dense(n.input([32, 64]), 64))


def _dense_network(*, is_int4: bool) -> bytes:
    """One row through 640, 128, 128 and 640 units, so that each weight serves once."""
    n = Network()
    n.has_int4_weights = is_int4
    x = n.input([1, 640])
    for units in 128, 128, 640:
        x = n.dense(x, units, per_channel=False)
    return n.finish(x)


@kind
def dense_row_int8() -> bytes:
    return _dense_network(is_int4=False)


@kind
def dense_row_int4() -> bytes:
    return _dense_network(is_int4=True)


@kind
def uint8_network() -> bytes:
    """The start of a MobileNet, whose weights have zero points."""
    n = Network(dtype="uint8")
    x = products.convolution(n, n.input([1, 24, 24, 3]), 16, [3, 3], stride=2, fused=RELU6)
    for channels, stride in ((32, 1), (64, 2)):
        x = products.convolution(n, x, n.shape(x)[3], [3, 3], stride, n.shape(x)[3], RELU6)
        x = products.convolution(n, x, channels, [1, 1], fused=RELU6)
    return n.finish(x)


def _transposed(dtype: str) -> bytes:
    """A decoder's step: 3x3 filters with a stride of 2, from 32 channels to 16."""
    n = Network(dtype=dtype)
    return n.finish(products.transposed_convolution(n, n.input([1, 8, 8, 32]), 16, [3, 3], [2, 2]))


@kind
def transposed_int8() -> bytes:
    return _transposed("int8")


@kind
def transposed_float() -> bytes:
    return _transposed("float32")


@kind
def transposed_16x8() -> bytes:
    return _transposed("int16")


@kind
def one_channel_16x8() -> bytes:
    """First layers on 16-bit values: 3x3 on a spectrogram, and 9 taps on a waveform."""
    n = Network(dtype="int16")
    image = products.convolution(n, n.input([1, 32, 32, 1]), 8, [3, 3])
    return n.finish([image, products.convolution(n, n.input([1, 1, 1000, 1]), 16, [1, 9], 2)])


@kind
def grouped_int8() -> bytes:
    """Two groups, each of the yardstick's size."""
    n = Network()
    return n.finish(products.convolution(n, n.input([1, 4, 8, 128]), 128, [1, 1], groups=2))


def _batch_matmul(dtype: str) -> bytes:
    """Of the yardstick's size."""
    n = Network(dtype=dtype)
    return n.finish(products.batch_matmul(n, n.input([1, 32, 64]), n.input([1, 64, 64])))


@kind
def batch_matmul_int8() -> bytes:
    return _batch_matmul("int8")


@kind
def batch_matmul_float() -> bytes:
    return _batch_matmul("float32")


@kind
def svdf_int8() -> bytes:
    """A keyword spotter's layer: 96 features, 64 filters, and an int16 memory of 8 frames."""
    n = Network()
    return n.finish(products.svdf(n, n.input([1, 96]), 64, 8, has_long_memory=True))


def _lstm(dtype: str) -> bytes:
    """8 steps of 64 values, and 64 units."""
    n = Network(dtype=dtype)
    return n.finish(products.lstm(n, n.input([1, 8, 64], 0.02), 64))


@kind
def lstm_int8() -> bytes:
    return _lstm("int8")


@kind
def lstm_float() -> bytes:
    return _lstm("float32")


@kind
def gru_float() -> bytes:
    """Of the LSTM's size. Only ONNX has the operator."""
    from modelkit.onnx_networks import OnnxNetwork

    n = OnnxNetwork()
    weights = n.weights(1, 192, 64), n.weights(1, 192, 64), n.weights(1, 384)
    source = n.input([8, 1, 64])
    return n.finish(n.apply("GRU", source, *weights, hidden_size=64, linear_before_reset=1))


@kind
def gru_int8() -> bytes:
    """The same in QDQ form."""
    from modelkit.onnx_quantized import QdqNetwork, recurrent

    n = QdqNetwork()
    return n.finish(recurrent(n, "GRU", [8, 1, 64], 64, linear_before_reset=1))


@kind
def norms_int8() -> bytes:
    """A layer norm and a softmax in QDQ form, over rows of 50: 10,000 values in all."""
    from modelkit.onnx_quantized import QdqNetwork, layer_norm

    n = QdqNetwork()
    softmax = n.given(n.apply("Softmax", n.taken([100, 50])), 0.5)
    return n.finish([layer_norm(n, [100, 50]), softmax])


@kind
def network_16x8() -> bytes:
    """3x3 and 1x1 convolutions of 16 channels, and a dense layer, on 16-bit activations."""
    n = Network(dtype="int16")
    x = n.convolution(n.convolution(n.input([1, 8, 8, 16]), 16), 16, taps=1)
    return n.finish(n.dense(n.apply("RESHAPE", [x, n.indices([1, -1])], n.like(x, [1, 1024])), 12))


@kind
def elementwise_int8() -> bytes:
    """A product, a sum that is no weighted sum, and a change of scale: 10,000 values in all."""
    n = Network()
    a, b = n.input([4000], 1 / 16, 3), n.input([4000], 1 / 32, -7)
    product = n.apply("MUL", [a, b], n.activation([4000], 1 / 32, -9), "Mul")
    total = n.apply("ADD", [a, product], n.activation([4000], 1 / 8, 5), "Add")
    fine = n.expose(n.tensor([2000], "int16", 3e-4))
    return n.finish([total, n.apply("QUANTIZE", [fine], n.activation([2000], 0.07, 4))])


@kind
def functions_float() -> bytes:
    """Sigmoid, tanh, GELU and softmax: 10,000 values in all."""
    n = Network(dtype="float32")
    x = n.input([50, 50])
    outputs = [n.apply(name, [x], n.like(x)) for name in ("LOGISTIC", "TANH", "GELU")]
    return n.finish([*outputs, n.apply("SOFTMAX", [x], n.like(x), "Softmax", beta=1.0)])


@kind
def while_int8() -> bytes:
    """A plain RNN as a loop: 16 steps of 64 values, and 64 units."""
    n = Network()
    return n.finish(control.recurrent_loop(n, 16, 64, 64))


@kind
def streaming_float() -> bytes:
    """Four layers that keep 8 frames of 32 channels in one cache, then a branch and a Where."""
    from modelkit.onnx_control_cases import streaming
    from modelkit.onnx_networks import OnnxNetwork

    n = OnnxNetwork()
    x, cache = streaming(n, [4, 32, 8])
    arms = [n.body(lambda: [n.apply("Conv", x, n.weights(32, 32, 1))]) for _ in range(2)]
    x = n.apply("If", n.input([], "bool"), then_branch=arms[0], else_branch=arms[1])
    return n.finish([n.apply("Where", n.apply("Greater", x, 0.0), x, -1.0), cache])
