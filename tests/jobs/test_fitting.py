"""--optimize and --max-arena, and what happens when the default plan does not fit the board."""

import re
import shutil

import pytest

from microtick.system.resources import BOARDS
from modelkit.networks import Network

BARE = ("--platform", "baremetal")
INPUT_BYTES = 40 * 40 * 2


def widening(folder, dtype="int8"):
    """A small input and output, with 51,200 values between them."""
    network = Network(1, dtype)
    wide = network.convolution(network.input([1, 40, 40, 2]), 32, taps=1)
    path = folder / "wide.tflite"
    path.write_bytes(network.finish(network.convolution(wide, 1)))
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return widening(tmp_path_factory.mktemp("model"))


def board_with(ram_bytes, folder):
    file = shutil.copytree(BOARDS / "mps2_an386", folder / "board") / "board.toml"
    file.write_text(re.sub(r"(?m)^ram_bytes = .*", f"ram_bytes = {ram_bytes}", file.read_text()))
    return file


@pytest.fixture
def arena(cli, model, tmp_path):
    def of(*options):
        folder = ("--model-only", "--force", "-o", tmp_path / "out", "--json", "-")
        return cli("generate", model, *folder, *options).json["memory"]["arena_bytes"]

    return of


def test_each_option_gives_its_plan(arena):
    default, least = arena(), arena("--optimize", "ram")
    assert least < 3 * INPUT_BYTES < 50_000 < default < arena("--optimize", "speed")
    assert arena("--max-arena", default) == default
    assert least < arena("--max-arena", "32K") <= 32 * 1024
    assert arena("--max-arena", least) == least


def test_a_chain_is_one_layer_that_names_what_it_holds(cli, model):
    options = ("run", model, "--board", "host", "--optimize", "ram", "--layers", "--runs", 1)
    result = cli(*options, "--json", "-").json
    (chain,) = result["layers"]
    assert result["verified"]
    assert (chain["op"], chain["macs"]) == ("CHAIN", result["model"]["macs"])
    assert [layer["op"] for layer in chain["holds"]] == ["CONV_2D", "CONV_2D"]
    assert re.search(r"0\.1 .* CONV_2D +1x40x40x32", cli(*options).stdout)


def test_a_board_that_has_room_for_the_arena_but_not_the_firmware_gets_a_leaner_plan(
    cli, model, arena, tmp_path
):
    default = arena()
    board = board_with(default + 256, tmp_path)
    result = cli("run", model, "--board", board, *BARE, "--runs", 1, "--json", "-").json
    assert result["verified"]
    assert result["memory"]["ram_bytes"] <= default + 256
    assert any(f"{default:,} bytes does not fit" in note for note in result["notes"])


def test_speed_spends_only_the_ram_that_the_board_has(cli, model, arena, tmp_path):
    def run(ram_bytes):
        board = board_with(ram_bytes, tmp_path / str(ram_bytes))
        options = ("--board", board, *BARE, "--optimize", "speed", "--runs", 2, "--json", "-")
        result = cli("run", model, *options).json
        assert result["verified"]
        return result["memory"]

    default, whole = arena(), run(256 * 1024)
    assert whole["arena_bytes"] >= default + whole["weight_bytes"]
    assert whole["resident_weight_bytes"] == whole["weight_bytes"]
    tight = run(default + 8 * 1024)
    assert tight["arena_bytes"] <= default


def test_where_no_plan_fits_the_board_the_floor_is_named(cli, model, arena, tmp_path):
    least = arena("--optimize", "ram")
    outcome = cli("analyze", model, "--board", board_with(4096, tmp_path), *BARE, "--json", "-")
    assert (outcome.status, outcome.json["error"]["kind"]) == (1, "does_not_fit")
    assert outcome.json["memory"]["arena_bytes"] == least
    assert f"its least arena is {least:,} bytes, set by the " in outcome.stderr


def test_a_limit_below_the_least_arena_is_refused_with_what_would_help(cli, tmp_path):
    model = widening(tmp_path, "float32")
    outcome = cli("run", model, "--board", "host", "--max-arena", "1K", "--json", "-")
    assert (outcome.status, outcome.json["error"]["kind"]) == (1, "does_not_fit")
    assert re.search(r"--max-arena 1,024; its least arena is [\d,]+ bytes, set by", outcome.stderr)
    assert "quantising the model to int8" in outcome.stderr
