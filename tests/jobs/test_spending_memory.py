"""What --optimize speed takes of a board's TCM, and of a RAM that holds the whole image."""

from dataclasses import replace

import pytest

from microtick.errors import CheckError
from microtick.jobs.settings import Settings
from microtick.jobs.stages.compiling import compile_for
from microtick.jobs.stages.deployment import deploy
from microtick.targets.estimate import estimate_model, modelled_chip
from microtick.targets.firmware.fit import check_model
from modelkit.networks import Network


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    """About 300 KB of weights."""
    n, path = Network(), tmp_path_factory.mktemp("model") / "dense.tflite"
    x = n.input([1, 256])
    for units in (256, 224, 192, 160, 144, 128, 112, 104, 96, 88, 80, 72, 64, 56, 48):
        x = n.dense(x, units)
    path.write_bytes(n.finish(x))
    return path


def compiled(path, board, **options):
    deployment = deploy(path, Settings(board=board, optimize="speed", **options))
    return compile_for(replace(deployment, model_only=True))


@pytest.mark.parametrize("board", ["ek_ra8d1", "nucleo_n657x0_q", "nucleo_f746zg"])
def test_weights_fill_the_tcm_but_leave_room_for_the_arenas_guards(dense, board):
    found = compiled(dense, board, tcm=True)
    assert 96 <= found.deployment.board.tcm.data_bytes - found.model.arena_bytes < 1024


def test_an_image_that_runs_from_ram_shares_it_with_the_arena(dense):
    found = compiled(dense, "nucleo_n657x0_q")
    model, board = found.model, found.deployment.board
    assert model.resident_weight_bytes == model.staged_weight_bytes == 0
    large = replace(model, arena_bytes=board.ram_bytes - model.weight_bytes + 8)
    with pytest.raises(CheckError, match=r"bytes of RAM \(arena [\d,]+, weights [\d,]+\)"):
        check_model(large, board, found.deployment.firmware)
    with pytest.raises(CheckError, match=r"no estimate: .* bytes of RAM"):
        estimate_model(large, [bytes(256)], modelled_chip(board))
