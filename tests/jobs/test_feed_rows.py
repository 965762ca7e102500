"""--feed-rows in the commands, and the C API as a firmware uses it."""

import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import microtick
from firmwarekit.qemu import board_on_a_port
from microtick.errors import CheckError, UsageError
from modelkit.networks import Network
from modelkit.onnx_networks import OnnxNetwork
from modelkit.oracle import oracle_outputs
from rpckit.wire import edited_board
from targets.firmware.test_arduino import CORE
from targets.firmware.test_model_recipes import example

FED = {"feed_rows": True, "optimize": "ram"}
SHAPE = (1, 42, 32, 3)
FRAME_BYTES = 42 * 32 * 3
GCC = ["gcc", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined"]

CAMERA = """
#include <assert.h>
#include <stdio.h>

static int8_t *place;

/* The main loop gets its turn after every third row, but for those from `stall` up to `resume`. */
static void frame(int step, unsigned stall, unsigned resume)
{
    for (unsigned row = 0; row < VWW_ROW_COUNT; row++) {
        for (unsigned i = 0; i < VWW_ROW_SIZE; i++) {
            place[i] = (int8_t)((row * VWW_ROW_SIZE + i) * step);
        }
        place = on_row(row);
        const int8_t *scores = row % 3 == 2 && (row < stall || row >= resume) ? poll_model() : NULL;

        for (int i = 0; scores && i < VWW_OUTPUT_0_SIZE; i++) {
            printf("%d ", scores[i]);
        }
    }
}

int main(void)
{
    place = start();
    frame(37, 0, 0);
    frame(5, 9, 30);
    frame(11, 0, 0);

    assert(vww_run(arena) == 1); /* the frame is spent */
    assert(vww_feed_rows(arena, 1, 1, ring[0]) == 1);
    assert(vww_feed_rows(arena, 0, 2, ring[0]) == 0);
    assert(vww_run(arena) == 1);
    assert(vww_feed_rows(arena, 2, 1, ring[0]) == 0);
    assert(vww_feed_rows(arena, 2, 1, ring[0]) == 1);
    assert(vww_feed_rows(arena, 3, 1, ring[0]) == 1);
    assert(vww_feed_rows(arena, 0, VWW_ROW_COUNT + 1, ring[0]) == 1);
    assert(vww_feed_rows(arena, 1u << 27, 1, ring[0]) == 1);
    vww_run_layer(arena, 0);
    return vww_self_test(arena);
}
"""


def image_network(with_side=False):
    n = Network(3)
    side = [n.dense(n.input([1, 7]), 3)] if with_side else []
    x = n.convolution(n.input(SHAPE, zero_point=5), 2)
    fields = {"filterHeight": 6, "filterWidth": 8, "strideH": 6, "strideW": 8}
    return n.finish(
        [n.apply("AVERAGE_POOL_2D", [x], n.like(x, [1, 7, 4, 2]), "Pool2D", **fields), *side]
    )


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(image_network())
    return path


@pytest.fixture
def two_inputs(tmp_path):
    (path := tmp_path / "two.tflite").write_bytes(image_network(with_side=True))
    return path


@pytest.fixture
def planar(tmp_path):
    n = OnnxNetwork(0)
    x = n.features(2, 10, 8, depth=3)
    x = n.apply("MaxPool", x, kernel_shape=[2, 4], strides=[2, 4])
    (path := tmp_path / "planar.onnx").write_bytes(n.finish(x))
    return path


def test_the_guides_example_survives_a_dropped_frame(cli, model, monkeypatch):
    monkeypatch.chdir(model.parent)
    _, *generate = shlex.split(example("Feeding the input by rows", "sh"))
    assert cli(*generate, "--board", "host").status == 0
    assert "vww_input_0" not in Path("vww/vww.h").read_text()
    Path("main.c").write_text(example("Feeding the input by rows", "c") + CAMERA)
    subprocess.run([*GCC, "-Ivww", "main.c", "vww/vww.c"], check=True)
    frames = [[(np.arange(FRAME_BYTES) * n).astype(np.int8).reshape(SHAPE)] for n in (37, 11)]
    expected = np.ravel(oracle_outputs(model.read_bytes(), frames)).tolist()
    assert len(set(expected)) > 10
    assert [*map(int, subprocess.check_output(["./a.out"]).split())] == expected


def test_the_sketch_and_the_self_test_feed_planes_as_pixels(planar, tmp_path):
    folder = tmp_path / "library"
    microtick.generate(planar, folder, model_only=True, layout="arduino", **FED)
    assert "3 channels of each pixel side by side" in (folder / "src/planar.h").read_text()
    (folder / "core.cpp").write_text(CORE)
    subprocess.run([*GCC[:4], "-Isrc", "core.cpp", "src/planar.c", "-lm"], cwd=folder, check=True)
    assert "Self test passed" in subprocess.check_output([folder / "a.out"], text=True)


@pytest.mark.parametrize("mode", ["standalone", "rpc"])
def test_planes_reach_the_firmware_and_the_estimate_as_pixels(planar, mode):
    estimate = "nucleo_l4r5zi" if mode == "standalone" else None
    result = microtick.benchmark(planar, "host", mode=mode, layers=True, estimate=estimate, **FED)
    assert result.verified
    assert (result.feed.rows, result.feed.row_bytes, result.feed.planes) == (10, 96, 3)


def test_firmware_holds_no_frame_in_ram_and_its_report_says_how_it_fed(cli, two_inputs, tmp_path):
    folder, flags = tmp_path / "project", ("--platform=baremetal", "--optimize=ram", "--feed-rows")
    assert cli("generate", two_inputs, "-o", folder, "--layers", *flags).status == 0
    built = cli("build", folder, "--json", "-").json
    with board_on_a_port(built["elf"]) as port:
        read = cli("read", "--port", port, "--json", "-").json
    assert read["verified"]
    assert read["feed"] == {
        "input": 1,
        "rows": 42,
        "row_bytes": 96,
        "rows_per_call": 4,
        "planes": 1,
    }
    beside_the_stack = built["memory"]["ram_bytes"] - built["memory"]["stack_size_bytes"]
    assert beside_the_stack < FRAME_BYTES

    # Without room for a frame, RPC firmware feeds the rows as they arrive.
    board = edited_board(tmp_path, ("ram_bytes = 0x40_0000", "ram_bytes = 8000"))
    options = {"mode": "rpc", "platform": "baremetal", "runs": 2, "layers": True}
    small = microtick.benchmark(two_inputs, board, **options, **FED)
    assert small.verified
    assert small.memory.ram_bytes - small.memory.stack_size_bytes < FRAME_BYTES + 500
    assert 0 <= small.latency.median - read["latency"]["median"] < 50 * 11
    assert 0 <= small.layers[0].median - read["layers"][0]["median"] < 50 * 11


def test_a_result_says_what_was_timed_and_compare_tells_the_two_apart(cli, model, tmp_path):
    whole, fed = tmp_path / "whole.json", tmp_path / "fed.json"
    assert "Fed by rows" not in cli("run", model, "--board=host", "--json", whole).stdout
    said = " ".join(cli("run", model, "--board=host", "--feed-rows", "--json", fed).stdout.split())
    assert "42 rows of 96 bytes; times include copying them in" in said
    assert '"feed"' not in whole.read_text()
    [compared] = cli("compare", whole, fed, "--json", "-").json["comparisons"]
    assert "the --feed-rows option differs: none before, given now" in compared["notes"]


@pytest.mark.full
def test_validate_feeds_every_sample(model):
    samples = np.random.default_rng(0).normal(size=(3, *SHAPE[1:])).astype(np.float32)
    assert microtick.validate(model, samples, "host", **FED).validation.agreeing == 3


def test_a_model_that_does_not_fit_is_pointed_to_the_option_that_makes_it(model, tmp_path):
    options = {"model_only": True, "max_arena": 2000}
    with pytest.raises(CheckError, match=r"set by the input .* try --feed-rows"):
        microtick.generate(model, tmp_path / "out", **options)
    assert microtick.generate(model, tmp_path / "out", **options, feed_rows=True).feed
    with pytest.raises(CheckError, match="its least arena") as refusal:
        microtick.generate(model, tmp_path / "out", model_only=True, max_arena=99, feed_rows=True)
    assert "--feed-rows" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "said"), [({"stream": 2}, "with --stream"), ({"executor": "vm"}, "with --executor")]
)
def test_what_has_no_rows_to_feed_is_refused(model, options, said):
    with pytest.raises(UsageError, match=f"--feed-rows does not apply {said}"):
        microtick.benchmark(model, "host", feed_rows=True, **options)


@pytest.mark.full
def test_tuning_profiles_and_analysis_take_the_option(cli, model, tmp_path):
    flags, log = ("--platform=baremetal", "--feed-rows"), tmp_path / "log.json"
    assert cli("tune", model, "-o", log, "--trials=3", *flags).status == 0
    run = cli("run", model, "--tune-log", log, "--profile", "--json", "-", *flags).json
    totals = {each["name"]: each["total"] for each in run["profile"]["functions"]}
    assert totals["mt_fed_run"] == pytest.approx(run["latency"]["median"], abs=10)
    plans = cli("analyze", model, "--board=mps2_an386", "--json", "-", *flags).json["plans"]
    assert plans[0]["arena_bytes"] < FRAME_BYTES / 2
