"""The generated project is the user's, and builds are cached by content."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from firmwarekit.models import VECTORS, build, incrementing, measure
from microtick.errors import ToolError, UsageError
from microtick.targets.boards import find_board
from microtick.targets.firmware import (
    FirmwareOptions,
    build_folder,
    load_image,
    render_project,
    write_folder,
)
from microtick.targets.firmware.build import _Build
from microtick.targets.firmware.folder import RECORD
from microtick.targets.firmware.workspace import WEST, require_workspace


def files_for(board="mps2_an386", platform="baremetal", model=None, **options):
    options = FirmwareOptions(platform, **options)
    return render_project(model or incrementing(), find_board(board), options, VECTORS).files


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


@pytest.mark.parametrize(("board", "platform"), [("mps3_an547", "baremetal"), ("host", "host")])
def test_the_readmes_command_builds_without_microtick_or_a_warning(tmp_path, board, platform):
    folder = tmp_path / "with space"
    write_folder(files_for(board, platform, layers=True), folder)
    [command] = [line for line in (folder / "README.md").read_text().split("\n") if "-S ." in line]
    env = {"PATH": os.defpath + os.pathsep + os.environ["PATH"]}
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert list(folder.glob("build/firmware*"))


@pytest.mark.zephyr
def test_plain_west_builds_the_project_without_a_warning(tmp_path):
    folder = tmp_path / "project"
    write_folder(files_for("mps2_an386", "zephyr", layers=True), folder)
    env = require_workspace().environment()
    command = [*WEST, "build", "-b", "mps2/an386", "."]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not re.search(r"(mt_\w+|fixture)\.[ch]:.*warning", done.stdout)


@pytest.mark.zephyr
def test_a_zephyr_project_builds_in_a_path_with_a_space(tmp_path, monkeypatch):
    folder = tmp_path / "with space [#1]"
    write_folder(files_for("mps2_an386", "zephyr"), folder)
    build_folder(folder)
    edit(folder / "src" / "mt_config.h", "MT_TIMED_RUNS 10", "MT_TIMED_RUNS 4")
    assert len(measure(build_folder(folder)).samples) == 4

    monkeypatch.setenv("MICROTICK_CACHE_DIR", str(tmp_path / "my cache"))
    with pytest.raises(UsageError, match="set MICROTICK_CACHE_DIR"):
        build_folder(folder)


@pytest.mark.parametrize("name", ["v[1]", 'a#b;c"d', "$x <*?> |\\]\n"])
def test_a_project_builds_whatever_its_folder_is_called(tmp_path, name):
    write_folder(files_for(), tmp_path / name)
    assert measure(build_folder(tmp_path / name)).self_check


@pytest.mark.parametrize("character", '[]#;"$*|')
def test_a_cache_that_cmake_cannot_build_in_is_refused_by_name(tmp_path, monkeypatch, character):
    monkeypatch.setenv("MICROTICK_CACHE_DIR", str(tmp_path / f"a{character}b"))
    with pytest.raises(UsageError, match="set MICROTICK_CACHE_DIR") as caught:
        build(incrementing())
    assert f"the character {character!r}" in str(caught.value)


def test_cmake_alone_takes_no_sources_from_a_folder_that_the_name_matches(tmp_path):
    write_folder(files_for(), tmp_path / "v[1]")
    write_folder({"src/other.c": "#error of another project"}, tmp_path / "v1")
    for command in (["cmake", "-GNinja", "-S.", "-Bbuild"], ["cmake", "--build", "build"]):
        subprocess.run(command, cwd=tmp_path / "v[1]", check=True, capture_output=True)
    assert b"fixture_run" in (tmp_path / "v[1]" / "build" / "firmware.elf").read_bytes()


def test_an_image_without_the_model_is_no_result(tmp_path):
    write_folder(files_for(), tmp_path)
    for source in tmp_path.glob("src/*.c"):
        source.unlink()
    with pytest.raises(ToolError, match=r"left the model out.*fixture_run"):
        build_folder(tmp_path)
    with pytest.raises(UsageError, match="has not been built"):
        load_image(tmp_path)


@pytest.mark.zephyr
@pytest.mark.parametrize(
    ("file", "line", "cause"),
    [
        ("prj.conf", "CONFIG_NONSENSE=y", r"prj\.conf:\d+: .*undefined symbol NONSENSE"),
        pytest.param(
            "prj.conf",
            "CONFIG_CPU_HAS_FPU=y",
            "CPU_HAS_FPU .*has no prompt",
            marks=pytest.mark.full,
        ),
        pytest.param("Kconfig", "nonsense", r"Kconfig:\d+: .*'nonsense'", marks=pytest.mark.full),
    ],
)
def test_a_kconfig_failure_gives_its_cause(tmp_path, file, line, cause):
    files = {"Kconfig": 'source "Kconfig.zephyr"\n', **files_for("mps2_an386", "zephyr")}
    # Zephyr only warns that this one has no effect.
    files["prj.conf"] += "CONFIG_LOG_PRINTK=y\n"
    files[file] += line + "\n"
    write_folder(files, tmp_path)
    with pytest.raises(ToolError, match=cause) as caught:
        build_folder(tmp_path)
    assert not re.search("CMake Error|LOG_PRINTK|\n", str(caught.value))


def test_a_script_that_fails_in_the_build_gives_its_cause(tmp_path):
    files = files_for("mps2_an386", "baremetal")
    step = f'"{sys.executable}" ../sign.py COMMENT "Building error.c.obj"'
    files["CMakeLists.txt"] += f"add_custom_target(sign ALL {step})\n"
    write_folder({**files, "sign.py": "import no_such_package\n"}, tmp_path)
    with pytest.raises(ToolError, match="No module named 'no_such_package'"):
        build_folder(tmp_path)


@pytest.mark.parametrize(
    ("schema", "said"),
    [(2, "newer microtick.*schema 2.*upgrade"), (0, "damaged"), ("1", "damaged")],
)
def test_only_a_newer_project_is_called_newer(tmp_path, schema, said):
    write_folder(files_for(), tmp_path)
    for name in ("microtick.json", RECORD):
        edit(tmp_path / name, '"schema": 1', f'"schema": {json.dumps(schema)}')
    before = contents(tmp_path)
    with pytest.raises(UsageError, match=said):
        build_folder(tmp_path)
    with pytest.raises(UsageError, match=f"{said}.*--force"):
        write_folder(files_for(), tmp_path)
    assert contents(tmp_path) == before
    write_folder(files_for(), tmp_path, force=True)
    write_folder(files_for(), tmp_path)


def test_the_build_id_follows_the_users_edits(tmp_path):
    folder = tmp_path / "my prøject, v2"
    write_folder(files_for(), folder)
    images = [build_folder(folder), build_folder(folder)]
    edit(folder / "src" / "mt_config.h", "MT_TIMED_RUNS 10", "MT_TIMED_RUNS 4")
    images.append(build_folder(folder))
    edit(folder / "cmake" / "firmware.cmake", "stack_size auto", "stack_size 3000")
    images.append(build_folder(folder))
    assert images[0].build_id == images[1].build_id
    assert len({image.build_id for image in images}) == 3
    measurement = measure(images[-1])
    assert (len(measurement.samples), measurement.stack_size_bytes) == (4, 3000)


def test_a_built_folder_can_be_moved_and_generated_again_for_another_board(tmp_path):
    write_folder(files_for("host", "host"), tmp_path / "a")
    build_folder(tmp_path / "a")
    folder = (tmp_path / "a").rename(tmp_path / "b")
    for board in ("mps3_an547", "mps2_an385"):
        write_folder(files_for(board), folder)
        assert measure(build_folder(folder)).firmware.board == board


def test_definitions_reach_the_model():
    model = incrementing("if (STEP != 2 || sizeof TEXT != 6) arena[0] = 0;")
    definitions = ("STEP=2", 'TEXT="a b\\\\c"')
    assert measure(build(model, "host", definitions=definitions)).self_check


def test_a_failed_build_gives_the_first_error_and_the_log():
    with pytest.raises(ToolError, match=r"fixture\.c:\d+:\d+: error: .*nonsense") as caught:
        build(incrementing("nonsense;"), "host")
    assert "\n" not in str(caught.value)
    assert "nonsense" in Path(str(caught.value).split("(log: ")[1][:-1]).read_text()


def test_a_cmake_warning_is_not_taken_for_the_cause(tmp_path):
    write_folder(files_for("host", "host"), tmp_path)
    with (tmp_path / "CMakeLists.txt").open("a") as file:
        file.write('message(WARNING "may become an error")\nmessage(FATAL_ERROR "the cause")\n')
    with pytest.raises(ToolError, match="the cause"):
        build_folder(tmp_path)


@pytest.mark.usefixtures("no_zig")
def test_a_missing_compiler_is_named_with_its_fix(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolError, match=r"arm-none-eabi-gcc .* was not found; install it: \w+"):
        build(incrementing())


def test_a_folder_that_is_no_project_is_refused(tmp_path):
    with pytest.raises(UsageError, match="microtick generate"):
        build_folder(tmp_path)


class TestOverwriteProtection:
    def test_a_foreign_folder_is_left_alone_unless_forced(self, tmp_path):
        (tmp_path / "notes.txt").write_text("mine")
        with pytest.raises(UsageError, match="--force"):
            write_folder({"a.c": "1"}, tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
        write_folder({"a.c": "1"}, tmp_path, force=True)
        assert (tmp_path / "notes.txt").read_text() == "mine"

    @pytest.mark.parametrize("touched", ["kept.c", "dropped.c", "new.c"])
    def test_nothing_is_written_if_the_users_work_would_be_lost(self, tmp_path, touched):
        write_folder({"kept.c": "1", "dropped.c": "1", "other.c": "1"}, tmp_path)
        (tmp_path / touched).write_text("mine")
        before = contents(tmp_path)
        newer = {"kept.c": "2", "new.c": "2", "other.c": "2"}
        with pytest.raises(UsageError, match=f"your changes in {touched};"):
            write_folder(newer, tmp_path)
        assert contents(tmp_path) == before
        write_folder(newer, tmp_path, force=True)
        assert {path.name: path.read_text() for path in tmp_path.glob("*.c")} == newer

    def test_our_own_files_are_replaced_and_the_users_other_files_stay(self, tmp_path):
        write_folder({"src/a.c": "1\n", "src/old.c": "1"}, tmp_path)
        (tmp_path / "src" / "a.c").write_bytes(b"1\r\n")
        (tmp_path / "src" / "mine.c").write_text("mine")
        write_folder({"src/a.c": "2"}, tmp_path)
        found = {path.name: path.read_text() for path in tmp_path.glob("src/*")}
        assert found == {"a.c": "2", "mine.c": "mine"}

    def test_a_record_cannot_make_it_delete_outside_the_folder(self, tmp_path):
        (tmp_path / "precious").write_text("1")
        write_folder({"a": "1"}, tmp_path / "out")
        record = json.loads((tmp_path / "out" / RECORD).read_text())
        record["files"]["../precious"] = record["files"]["a"]
        (tmp_path / "out" / RECORD).write_text(json.dumps(record))
        write_folder({"a": "2"}, tmp_path / "out", force=True)
        assert (tmp_path / "precious").exists()


class TestCache:
    @pytest.fixture(autouse=True)
    def cache(self, monkeypatch, tmp_path):
        monkeypatch.setenv("MICROTICK_CACHE_DIR", str(tmp_path))

    @pytest.fixture
    def built(self, monkeypatch):
        """Grows by one with each build that runs to its end in this process."""
        builds, run = [], _Build.run
        monkeypatch.setattr(_Build, "run", lambda self, **how: builds.append(run(self, **how)))
        return builds

    def test_overlapping_runs_build_once(self, built):
        with ThreadPoolExecutor() as pool:
            images = list(pool.map(lambda _: build(incrementing()), range(3)))
        assert len(built) == 1
        assert len({image.elf for image in images}) == 1
        build(incrementing(), runs=4)
        assert len(built) == 2

    def test_a_killed_build_is_not_taken_for_a_finished_one(self, tmp_path, built):
        script = "from firmwarekit.models import *; build(incrementing())"
        paths = [str(Path(__file__).parents[2]), *sys.path]
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
        with subprocess.Popen([sys.executable, "-c", script], env=env) as builder:
            while not list(tmp_path.glob("builds/*/build/build.ninja")):
                assert builder.poll() is None
                time.sleep(0.01)
            helpers = psutil.Process(builder.pid).children(recursive=True)
            builder.kill()
        psutil.wait_procs(helpers, timeout=5)
        image = build(incrementing())
        assert len(built) == 1
        assert measure(image).self_check
