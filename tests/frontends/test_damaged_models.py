"""A mutated model is compiled or refused. It never raises anything else.

MICROTICK_TEST_SEEDS sets how many rounds of mutations each kind of model gets.
"""

import os
import zlib

import numpy as np
import pytest

from microtick.compiler import CompileOptions
from microtick.compiler.frontends import import_model
from microtick.compiler.pipeline import compile_graph
from microtick.compiler.source import read_model
from microtick.errors import UsageError
from modelkit import cases
from modelkit.networks import Network

SEEDS = range(int(os.environ.get("MICROTICK_TEST_SEEDS", "1")))
MUTANTS = 30
# Compiling takes a hundred times as long as importing, so only some survivors go on.
COMPILED_SURVIVORS = 1
EXTREMES = [0, 1, 2, 3, 7, 255, 2**15, 2**20, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1, 0x7F800000]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, other = (int(place) for place in rng.integers(8, len(data) - 4, 2))
        match rng.integers(0, 8):
            case 0:
                return bytes(data[:at])
            case 1 | 2:
                data[at] ^= 1 << int(rng.integers(0, 8))
            case 3 | 4:
                data[at] = int(rng.integers(0, 10))
            case 5:
                data[at & ~3 : (at & ~3) + 4] = data[other & ~3 : (other & ~3) + 4]
            case _:
                data[at & ~3 : (at & ~3) + 4] = int(rng.choice(EXTREMES)).to_bytes(4, "little")
    return bytes(data)


def tflite_models(seed):
    for name, (build, types) in cases.CASES.items():
        network = Network([seed, zlib.crc32(name.encode())], types[seed % len(types)])
        yield network.finish(build(network))


def onnx_models(seed):
    from modelkit import onnx_cases
    from modelkit.onnx_networks import OnnxNetwork

    for name, build in onnx_cases.CASES.items():
        for quantizes in (False, True):
            network = OnnxNetwork([seed, zlib.crc32(name.encode())], quantizes=quantizes)
            yield network.finish(build(network))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("originals", [tflite_models, onnx_models])
def test_a_mutated_model_is_compiled_or_refused(originals, seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "mutant"
    options = CompileOptions(["dsp", "helium", "portable"][seed % 3])
    refused = compiled = 0
    for original in originals(seed):
        survivors = []
        for _ in range(MUTANTS):
            path.write_bytes(mutated(original, rng))
            try:
                survivors.append(import_model(read_model(path), options))
            except UsageError:
                refused += 1
        for graph in survivors[:COMPILED_SURVIVORS]:
            compiled += bool(compile_graph(graph, "mutant", "", options).layers)
    assert refused and compiled
