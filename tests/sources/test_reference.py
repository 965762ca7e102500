from dataclasses import replace

import numpy as np
import pytest

from microtick.compiler import CompileOptions, compile_model
from microtick.sources.inputs import seeded_inputs
from microtick.sources.reference import Expected, Reference, runtimes
from modelkit.targets import TARGETS

pytest.importorskip("tflite_micro")


def reference_for(path):
    options = CompileOptions(TARGETS["dsp"])
    return Reference(path, options, compile_model(path, options))


@pytest.fixture(scope="module")
def reference(example_model):
    return reference_for(example_model)


@pytest.fixture(scope="module")
def samples(reference):
    return [seeded_inputs(reference.model.inputs, seed) for seed in range(4)]


def test_a_runtime_that_dies_gives_way_to_the_vm_which_agrees(
    reference, samples, tmp_path, monkeypatch
):
    own = reference.expect(samples)
    assert own[0].reference.startswith("tflite-micro ")
    # The real worker finds this in the runtime's place.
    (tmp_path / "tflite_micro.py").write_text("import os\nos.write(2, b'no kernel')\nos._exit(134)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for theirs, ours in zip(own, reference.expect(samples), strict=True):
        assert ours.reference == "TVM's VM"
        assert ours.reason == "tflite-micro refused the model (no kernel)"
        np.testing.assert_array_equal(ours.outputs[0], theirs.outputs[0], strict=True)


def test_a_runtime_that_timed_out_is_asked_again(reference, samples, tmp_path, monkeypatch):
    monkeypatch.setenv("MICROTICK_CACHE_DIR", str(tmp_path))
    with monkeypatch.context() as hurried:
        hurried.setattr(runtimes, "_START_S", -len(samples))
        assert "no answer" in reference.expect(samples, cached=True)[0].reason
    assert reference.expect(samples, cached=True)[0].reference.startswith("tflite-micro ")


def test_a_runtime_that_is_not_installed_is_named(reference, samples, monkeypatch):
    monkeypatch.setitem(runtimes.RUNTIMES, "tflite", "absent-runtime")
    [expected] = reference.expect(samples[:1], cached=True)
    assert (expected.reference, expected.reason) == ("TVM's VM", "absent-runtime is not installed")


def test_each_sample_of_a_stateful_model_starts_from_the_initial_state(models):
    reference = reference_for(models / "mnist_lstm_int8.tflite")
    sample = seeded_inputs(reference.model.inputs, 4)
    first, second = (each.outputs[0] for each in reference.expect([sample, sample]))
    np.testing.assert_array_equal(first, second)
    forgetful = replace(reference, model=replace(reference.model, stateful=False))
    assert (forgetful.expect([sample, sample])[1].outputs[0] != first).any()


def test_quantised_onnx_is_held_to_onnxruntime_by_layer_and_to_the_vm_strictly(models):
    pytest.importorskip("onnxruntime")
    reference = reference_for(models / "micro_kws_qdq.onnx")
    samples = [seeded_inputs(reference.model.inputs, seed) for seed in range(200)]
    found = reference.expect(samples)
    assert all(each.mismatch(each.stricter.outputs) is None for each in found)
    assert max(each.layers.steps for each in found) == 1
    # Where the roundings have added up, onnxruntime's own output is not what the device may give.
    apart = max(found, key=lambda each: each.tolerances)
    assert apart.reference.startswith("onnxruntime ")
    assert apart.mismatch(apart.outputs).reference == "TVM's VM"


@pytest.mark.parametrize(
    ("expected", "got", "agrees"),
    [
        (np.int8([127, 0]), [127, 0], True),
        (np.int8([127, 0]), [127, 1], False),
        (np.int8([127, 0]), [-128, 0], False),
        (np.float32([0.5, 0]), [0.5, 0.9e-5], True),
        (np.float32([0.5, 0]), [0.5, 1.1e-5], False),
        (np.float32([1e-7, 0]), [1e-7, 0.9e-11], True),
        (np.float32([1e-7, 0]), [1e-7, 1.1e-11], False),
        (np.float32([1e-40, 0]), [0, 0], True),
        (np.float32([100, 0]), [100, 0.9e-3], True),
        (np.float32([100, 0]), [100, 1.1e-3], False),
        (np.float32([1, 0]), [1, np.nan], False),
        (np.float32([np.inf, np.nan]), [np.inf, np.nan], True),
        (np.float32([np.inf, 0]), [np.inf, 1], False),
    ],
)
def test_integers_are_exact_and_floats_within_the_tolerance(expected, got, agrees):
    mismatch = Expected.of("", [expected]).mismatch([np.array(got, expected.dtype)])
    assert (mismatch is None) == agrees
