"""The elementwise kernels: integer ones on every pair of inputs, and float ones against float64."""

import math

import numpy as np
import pytest

from microtick.compiler import CompileOptions, compile_model
from modelkit.networks import NO_ACTIVATION, RELU6, Network
from modelkit.onnx_networks import OnnxNetwork, runtime_outputs
from modelkit.oracle import assert_same, oracle_outputs
from modelkit.running import run_models
from modelkit.targets import TARGETS

BYTES = np.arange(-128, 128, dtype=np.int8)
EXACT = {"portable": "unrolled", "dsp": "unrolled", "helium": "helium-lanes"}
# The second has Helium for integers only.
VECTOR_BUILDS = [("helium", []), ("helium", ["-mcpu=cortex-m55+nomve.fp"])]
each_isa = pytest.mark.parametrize("isa", EXACT)


def run(n, outputs, sample, isa, folder, flags=(), compiler=None):
    path = folder / "elementwise.tflite"
    path.write_bytes(n.finish(outputs))
    model = compile_model(path, CompileOptions(TARGETS[isa]))
    [results] = run_models([(model, [sample])], folder, flags, compiler)
    return model, results, path.read_bytes()


@each_isa
def test_int8_arithmetic_is_exact_for_every_pair(isa, tmp_path):
    n = Network(len(isa))
    # Scales in a simple ratio make ties, which no weighted sum rounds as the oracle does.
    whole, halved = (n.input([256, 256], scale) for scale in (1 / 16, 1 / 32))
    row, column = n.input([256]), n.input([256, 1])
    pixels, channels = n.input([256, 3], 0.03, 5), n.input([3], 0.05, -11)

    def combined(*pairs):
        return [
            n.apply(
                name,
                operands,
                n.activation(
                    np.broadcast_shapes(*map(n.shape, operands)),
                    n.pick(1 / 8, n.random_scale(n.pick(0.0005, 0.1, 0.1))),
                ),
                name.title(),
                fusedActivationFunction=n.pick(NO_ACTIVATION, n.integer(NO_ACTIVATION, RELU6)),
            )
            for name in ("ADD", "SUB", "MUL")
            for operands in pairs
        ]

    outputs = combined([whole, halved], [row, whole], [halved, column], [column, row])
    outputs += combined([pixels, channels])
    down, across = np.meshgrid(BYTES, BYTES, indexing="ij")
    sample = [down, across, BYTES, BYTES[:, None], down[:, :3].copy(), BYTES[::100].copy()]
    model, results, data = run(n, outputs, sample, isa, tmp_path)
    assert {layer.kernel for layer in model.layers} == {EXACT[isa], f"{isa}-weighted-sum"}
    assert_same(results, oracle_outputs(data, [sample], len(outputs)))


@each_isa
def test_changes_of_scale_are_exact_for_every_int16(isa, tmp_path):
    n = Network(len(isa), "int16")
    steps = np.arange(-(2**15), 2**15)
    source = n.input(steps.shape)
    long, real = (
        n.expose(n.tensor(steps.shape, "int32", 1e-9)),
        n.expose(n.tensor(steps.shape, "float32")),
    )
    forms = [("int8", 0.04, -9), ("int16", 3e-5, 0), ("int16", 0.01, 0), ("int32", 1e-7, 0)]
    pairs = [(source, form) for form in forms] + [(long, forms[2]), (real, ("int8", 4.0, 5))]
    outputs = [n.apply("QUANTIZE", [x], n.tensor(steps.shape, *form)) for x, form in pairs]
    outputs += [n.apply("MUL", [source, source], n.activation(steps.shape, 0.3), "Mul")]
    sample = [steps.astype(np.int16), (steps * 65535).astype(np.int32), steps.astype(np.float32)]
    model, results, data = run(n, outputs, sample, isa, tmp_path)
    assert {layer.kernel for layer in model.layers} == {EXACT[isa], "unrolled"}
    assert_same(results, oracle_outputs(data, [sample], len(outputs)))


def gelu_tanh(x):
    return x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(("isa", "flags"), [("dsp", []), *VECTOR_BUILDS], ids=str)
def test_inline_functions_are_within_a_millionth(isa, flags, tmp_path):
    magnitudes = np.r_[
        np.geomspace(1e-30, 1e30, 2000), np.linspace(0, 8, 6000), np.linspace(8, 130, 2000)
    ]
    x = np.r_[magnitudes, -magnitudes, np.inf, -np.inf, np.nan].astype(np.float32)
    n = Network(0, "float32")
    source = n.input(x.shape)
    outputs = [n.apply(name, [source], n.like(source)) for name in ("EXP", "LOGISTIC", "TANH")]
    outputs += [n.apply("GELU", [source], n.like(source), "Gelu", approximate=a) for a in (0, 1)]
    model, [(exp, logistic, tanh, *gelus)], _ = run(n, outputs, [x], isa, tmp_path, flags)
    assert all((layer.kernel == "helium-floats") == (isa == "helium") for layer in model.layers)
    assert np.nanmax(np.abs([logistic, tanh])) == 1 == exp[x == 0].min()
    x, tiny = x.astype(np.float64), 2 * np.finfo(np.float32).tiny
    with np.errstate(all="ignore"):
        for got, true in ((exp, np.exp(x)), (logistic, 1 / (1 + np.exp(-x))), (tanh, np.tanh(x))):
            np.testing.assert_allclose(got, true.astype(np.float32), 1e-6, tiny)
        # GELU is x times a share, which is what has that accuracy.
        shares = (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2, gelu_tanh(x) / x
        usable = np.isfinite(x) & (x != 0)
        for got, true in zip(gelus, shares, strict=True):
            np.testing.assert_allclose((got / x)[usable], true[usable], 0, 1e-6)
            assert np.isnan(got[-1])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_vectors_of_floats_treat_special_values_as_single_floats_do(compiler, tmp_path):
    """Rows of softmax end within a vector, and some have a mask, a NaN or an infinity."""
    specials = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e10, -1e10, 89, -104, 0, -0.0]
    x = np.random.default_rng(0).normal(0, 3, (len(specials) + 2, 7)).astype(np.float32)
    x[np.arange(len(specials)), np.arange(len(specials)) % 7] = specials
    results = {}
    for isa in ("dsp", "helium"):
        n = Network(0, "float32")
        source = n.input(x.shape)
        names = "ELU", "HARD_SWISH", "RELU", "RELU6", "GELU"
        outputs = [n.apply(name, [source], n.like(source)) for name in names]
        outputs += [n.apply("LEAKY_RELU", [source], n.like(source), "LeakyRelu", alpha=0.1)]
        outputs += [n.apply("SOFTMAX", [source], n.like(source), "Softmax", beta=0.5)]
        model, [results[isa]], _ = run(n, outputs, [x], isa, tmp_path, (), compiler)
    assert {layer.kernel for layer in model.layers} == {"helium-floats"}
    np.testing.assert_allclose(results["helium"], results["dsp"], 2e-6, 2e-6)


@pytest.mark.parametrize("flags", [flags for _, flags in VECTOR_BUILDS], ids=str)
def test_soft_and_learned_activations_take_vectors(flags, tmp_path):
    """PReLU's slopes are one, one for each value of a row that ends within a vector, and all."""
    sizes = np.r_[np.geomspace(1e-30, 3.4e38, 499), np.linspace(0, 20, 500), np.inf, np.nan]
    x = np.r_[sizes, -sizes].astype(np.float32).reshape(2, -1, 7)
    n = OnnxNetwork()
    source, logits = n.input(x.shape), n.input([3, 7])
    outputs = [n.apply(name, source) for name in ("Softplus", "Softsign")]
    outputs += [n.apply("PRelu", source, n.weights(*shape)) for shape in ([1], [1, 7], x.shape[1:])]
    outputs += [n.apply("LogSoftmax", logits)]
    (path := tmp_path / "soft.onnx").write_bytes(n.finish(outputs))
    model = compile_model(path, CompileOptions(TARGETS["helium"]))
    assert {layer.kernel for layer in model.layers} == {"helium-floats"}
    sample = [x, np.float32([range(7), [-np.inf, 200, -50, 0, 199, 3, 1], [-1e30] * 7])]
    [[results]] = run_models([(model, [sample])], tmp_path, flags)
    [expected] = runtime_outputs(path.read_bytes(), [sample])
    for got, true in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, true, 1e-6, 2e-7)


def test_prelu_along_an_outer_axis_stays_scalar(tmp_path):
    n = Network(0, "float32")
    source, slopes = n.input([1, 4, 4]), n.constant(np.float32([[1], [2], [3], [4]]))
    outputs, x = [n.apply("PRELU", [source, slopes], n.like(source))], -np.ones((1, 4, 4), "f4")
    _, [[result]], _ = run(n, outputs, [x], "helium", tmp_path)
    np.testing.assert_array_equal(result, x * [[1], [2], [3], [4]])
