"""Random uses of each TFLite operator, as generated C and on the VM, against the oracle.

MICROTICK_TEST_SEEDS sets how many models of each kind are tried.
"""

import os
import zlib

import numpy as np
import pytest

from effort import in_turns
from microtick.compiler import CompileOptions, compile_model, load_on_vm
from microtick.model.names import c_identifier
from modelkit.cases import CASES, EVERY
from modelkit.networks import Network
from modelkit.oracle import assert_same, oracle_outputs, varied_samples
from modelkit.running import run_models
from modelkit.targets import TARGETS
from modelkit.writer import ModelWriter

SEEDS = range(int(os.environ.get("MICROTICK_TEST_SEEDS", "1")))
ISAS = ["portable", "dsp", "helium"]
PAIRS = [*((isa, "int8") for isa in ISAS), *in_turns(ISAS, [t for t in EVERY if t != "int8"])]


def random_models(dtype, folder, *seed):
    for name, (build, types) in CASES.items():
        if dtype in types:
            network = Network([zlib.crc32(repr((name, *seed)).encode())], dtype)
            path = folder / f"case_{c_identifier(name)}.tflite"
            path.write_bytes(network.finish(build(network)))
            yield path


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("isa", "dtype"), PAIRS)
def test_generated_code_matches_the_oracle(dtype, isa, seed, tmp_path):
    paths = list(random_models(dtype, tmp_path, isa, seed))
    models = [compile_model(path, CompileOptions(TARGETS[isa])) for path in paths]
    cases = [(model, varied_samples(model.inputs, 8, seed)) for model in models]
    results = run_models(cases, tmp_path)
    for path, (model, samples), outputs in zip(paths, cases, results, strict=True):
        expected = oracle_outputs(path.read_bytes(), samples, len(model.outputs))
        assert_same(outputs, expected, path.name)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", EVERY)
def test_the_vm_matches_the_oracle(dtype, seed, tmp_path):
    for path in random_models(dtype, tmp_path, "vm", seed):
        model = compile_model(path)
        samples = varied_samples(model.inputs, 1 if model.stateful else 8, seed)
        expected = oracle_outputs(path.read_bytes(), samples, len(model.outputs))
        assert_same(map(load_on_vm(path, CompileOptions()), samples), expected, path.name)


@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "BATCH_MATMUL"])
def test_scales_are_multiplied_in_double_precision(name, tmp_path):
    """Their factor is just under a quarter, and in float32 a whole one, which rounds otherwise."""
    writer, path = ModelWriter(), tmp_path / "case.tflite"
    x = writer.tensor((256, 1), "int8", 0.016406118869781494)
    y = writer.tensor((256, 1), "int8", 0.029679477214813232)
    weights = writer.constant(np.ones((1, 1), np.int8), 0.4522623121738434)
    options = "FullyConnectedOptions" if name == "FULLY_CONNECTED" else "BatchMatMulOptions"
    writer.operator(name, [x, weights], [y], options)
    path.write_bytes(writer.to_bytes([x], [y]))
    samples = [[np.arange(-128, 128, dtype=np.int8).reshape(256, 1)]]
    [outputs] = run_models([(compile_model(path), samples)], tmp_path)
    assert_same(outputs, oracle_outputs(path.read_bytes(), samples, 1))
