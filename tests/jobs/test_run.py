"""The main job, on real firmware."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import microtick
from modelkit.oracle import oracle_outputs

BARE = ("--platform", "baremetal")


@pytest.fixture
def digit(example_model):
    """An image of real values, and its label."""
    with np.load(example_model.with_name("test_set.npz")) as data:
        return data["x"][0], data["y"][0]


def test_a_model_file_becomes_a_verified_instruction_count(cli, example_model):
    outcome = cli("run", example_model, *BARE, "--json", "-")
    result = outcome.json
    assert outcome.status == 0
    assert (result["schema"], result["verified"], result["fallback_reason"]) == (1, True, None)
    assert (result["board"], result["mode"]) == ("mps2_an386", "standalone")
    assert result["model"]["macs"] == 64 * 16 * 9 + 16 * 16 * 9 + 16 * 24 * 16 + 384 * 10
    assert result["clock"] | {"source": ""} == {
        "source": "",
        "unit": "instructions",
        "hz": None,
        "emulated": True,
    }
    latency, memory = result["latency"], result["memory"]
    assert latency["samples"] == [latency["median"]] * 10
    assert latency["median_milliseconds"] is None
    assert 0 < memory["stack_used_bytes"] < memory["stack_size_bytes"]
    assert memory["arena_bytes"] + memory["stack_size_bytes"] < memory["ram_bytes"]
    assert memory["weight_bytes"] < memory["flash_bytes"]
    assert result["provenance"]["compiler"]


def test_the_table_shows_what_the_file_holds_and_no_time_for_an_emulator(
    cli, example_model, tmp_path
):
    outcome = cli("run", example_model, *BARE, "--json", tmp_path / "new" / "result.json")
    result = json.loads((tmp_path / "new" / "result.json").read_text())
    assert f"{result['latency']['median']:,} instructions" in outcome.stdout
    assert f"{result['memory']['flash_bytes']:,}" in outcome.stdout
    assert " ms" not in outcome.stdout


def test_the_devices_outputs_for_a_real_valued_file_are_saved(cli, example_model, digit, tmp_path):
    image, label = digit
    np.savetxt(tmp_path / "digit.csv", image[..., 0], delimiter=";")
    files = ("--input", tmp_path / "digit.csv", "--save-outputs", tmp_path / "out.npz")
    outcome = cli("run", example_model, "--board", "host", *files)
    assert "quantised to int8" in outcome.stdout
    saved = np.load(tmp_path / "out.npz")["output_0"]
    assert saved.argmax() == label
    stored = np.floor(image[None] / np.float32(1 / 255) + 0.5) - 128
    [[expected]] = oracle_outputs(example_model.read_bytes(), [[stored.astype(np.int8)]])
    np.testing.assert_array_equal(saved, expected, strict=True)


def test_benchmark_takes_arrays_and_returns_a_result(example_model, digit):
    image, label = digit
    result = microtick.benchmark(example_model, board="host", inputs=image)
    assert isinstance(result, microtick.Result)
    assert (result.verified, result.clock.unit) == (True, "nanoseconds")
    assert result.latency.median_milliseconds == result.latency.median / 1e6
    assert result.outputs[0].argmax() == label


def test_benchmark_suggests_the_option_that_was_meant(example_model):
    with pytest.raises(microtick.MicrotickError, match="no option 'layer'; use layers"):
        microtick.benchmark(example_model, layer=True)


@pytest.mark.parametrize("mode", ["standalone", "rpc"])
def test_layers_add_up_to_the_uninstrumented_figure(cli, example_model, mode):
    run = ("run", example_model, *BARE, "--mode", mode)
    plain = cli(*run, "--json", "-").json
    result = cli(*run, "--layers", "--json", "-").json
    assert result["mode"] == mode
    assert result["latency"]["median"] == plain["latency"]["median"]
    total = sum(layer["median"] for layer in result["layers"])
    assert total == pytest.approx(plain["latency"]["median"], rel=0.005)
    assert sum(layer["macs"] for layer in result["layers"]) == result["model"]["macs"]

    lines = cli(*run, "--layers").stdout.splitlines()
    stem = result["layers"][0]["median"]
    expected = f"0 digits/stem/Relu CONV_2D 1x8x8x1 1x8x8x16 9,216 {stem:,} {stem / total:.1%}"
    assert f"{expected} {stem / 9216:.2f} 352" in [" ".join(line.split()) for line in lines]


def test_the_default_input_does_not_saturate_the_output(example_model):
    [scores] = microtick.benchmark(example_model, platform="baremetal").outputs
    assert len(np.unique(scores)) > 5


def test_a_budget_that_is_exceeded_fails_and_keeps_the_measurement(cli, example_model):
    limits = ("--max-latency", "1k instructions", "--max-ram", "64K", "--max-flash", "1K")
    outcome = cli("run", example_model, *BARE, *limits, "--json", "-")
    assert (outcome.status, outcome.json["error"]["kind"]) == (1, "budget")
    assert [budget["passed"] for budget in outcome.json["budgets"]] == [False, True, False]
    assert outcome.json["latency"]["median"] > 1000
    assert "OVER the limit of 1,024" in outcome.stderr


def test_a_time_budget_on_an_emulator_is_held_against_the_estimate(cli, example_model):
    options = ("--layers", "--estimate", "nucleo_l4r5zi", "--max-latency", "10us", "--json", "-")
    outcome = cli("run", example_model, *BARE, *options)
    estimate, [budget] = outcome.json["estimate"], outcome.json["budgets"]
    assert (outcome.status, budget["unit"]) == (1, "estimated ms")
    assert budget["value"] == estimate["milliseconds"] == estimate["cycles"] / 120_000
    assert estimate["cycles"] > outcome.json["latency"]["median"]
    layers = sum(layer["estimated_cycles"] for layer in outcome.json["layers"])
    assert layers == pytest.approx(estimate["cycles"], rel=0.01)

    from_host = microtick.benchmark(example_model, board="host", estimate="nucleo_l4r5zi")
    assert from_host.estimate.cycles == estimate["cycles"]


def test_one_failure_does_not_lose_the_other_results(cli, example_model, tmp_path):
    boards = ("--board", "mps2_an386", "--board", "no_such_board")
    outcome = cli("run", tmp_path / "gone.tflite", example_model, *BARE, *boards, "--json", "-")
    results = outcome.json["results"]
    assert outcome.status == 2
    assert [result["verified"] for result in results] == [None, None, True, None]
    assert "gone.tflite" in results[0]["error"]["message"]
    assert "digits on no_such_board: " in outcome.stderr


def test_models_with_the_same_file_name_are_told_apart(cli, tmp_path):
    paths = [tmp_path / name for name in ("v1/m.tflite", "v2/m.tflite", "n.tflite", "n.onnx", "o")]
    results = cli("run", *paths, "--json", "-").json["results"]
    assert [each["model"]["name"] for each in results] == [
        "v1_m",
        "v2_m",
        "n_tflite",
        "n_onnx",
        "o",
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--board", "mps2_an368"], "mps2_an386"),
        (["--runs", "0"], "--runs"),
        (["--max-ram", "lots"], "such as 4096, 64K"),
        (["--max-latency", "50ms"], "add --estimate"),
        (["--max-ram", "1M", "--board", "host"], "--max-ram does not apply"),
        (["--estimate", "host"], "its core is native"),
        (["--tune-log", "gone.json"], "gone.json"),
        (["--probe", "123"], "--probe"),
        (["--bin-dtype", "uint8"], "without --input"),
        (["--input", "gone.npy"], "gone.npy"),
        (["--save-outputs", "."], "is a folder"),
        (["--csv", "-"], "standard output"),
        (["--no-such-flag"], "microtick run --help"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_usage_gets_one_line_and_status_2(cli, example_model, options, words):
    outcome = cli("run", example_model, "--json", "-", *options)
    assert outcome.status == 2
    [line] = [line for line in outcome.stderr.splitlines() if not line.endswith("...")]
    assert words in line
    assert line == f"error: {outcome.json['error']['message']}"


def test_a_forgotten_file_name_does_not_cost_the_model(cli, example_model, tmp_path):
    model = shutil.copy(example_model, tmp_path)
    assert cli("run", "--json", model).status == 2
    assert (tmp_path / example_model.name).read_bytes() == example_model.read_bytes()


@pytest.mark.parametrize("kept", [0, 6, 3000], ids=["empty", "stub", "truncated"])
def test_a_damaged_model_gets_a_traceback_only_on_request(cli, example_model, tmp_path, kept):
    (tmp_path / "cut.tflite").write_bytes(example_model.read_bytes()[:kept])
    outcome = cli("run", tmp_path / "cut.tflite")
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "cut.tflite" in outcome.stderr
    assert "Traceback" not in outcome.stderr
    assert "Traceback" in cli("run", tmp_path / "cut.tflite", "-vv").stderr


@pytest.mark.usefixtures("no_zig")
def test_a_missing_compiler_is_named_with_its_fix(cli, example_model, monkeypatch, tmp_path):
    for tool in ("cmake", "ninja", "qemu-system-arm"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = cli("run", example_model, *BARE)
    assert outcome.status == 3
    assert "gcc-arm-none-eabi" in outcome.stderr


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "microtick", *map(os.fspath, arguments)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.split("|")[-1].strip() for line in log.splitlines()}


def test_a_repeated_run_does_not_import_tvm(cli, example_model):
    cli("run", example_model, *BARE)
    modules = imported_by("run", example_model, *BARE)
    assert "serial" in modules
    assert not modules & {"tvm", "tflite_micro", "matplotlib", "unicorn"}


def test_help_imports_nothing_heavy():
    modules = imported_by("run", "--help")
    assert "click" in modules
    assert not modules & {"tvm", "numpy", "pydantic", "jinja2", "rich"}


def test_every_command_has_help(cli):
    listing = cli("--help").stdout.partition("Commands:")[2]
    names = [line.split()[0] for line in listing.splitlines() if line[2:3].isalpha()]
    assert len(names) == 16
    for name in names:
        assert f"Usage: microtick {name}" in cli(name, "--help").stdout
