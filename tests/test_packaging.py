"""What users get: the wheel, installed by pip outside the checkout."""

import filecmp
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
_RENDER_EVERYTHING = """
import sys
from microtick.cli import main
from microtick.system.resources import FIRMWARE_TEMPLATES
from microtick.targets.boards import find_board
from microtick.targets.firmware.templates import render_tree

sys.addaudithook(lambda event, details: event == "open" and print("read", details[0]))
for command in sys.stdin:
    assert main(command.split()) == 0, command
context = {"board": find_board("nucleo_l4r5zi"), "conf": "", "overlay": ""}
assert "read_devicetree.py" in render_tree("inquiry", "", context)
"""
_PROJECTS = [
    "digits.tflite --board host",
    "digits.tflite --model-only",
    "digits.tflite --model-only --layout arduino",
    "digits.tflite --platform baremetal --mode rpc",
    "digits.tflite --platform zephyr",
    "digits.tflite --platform baremetal --board qemu_cortex_m0",
    "digits.tflite --platform baremetal --board qemu_riscv32",
    "digits.tflite --platform zephyr --board qemu_riscv32",
    "work.c --function work --board host",
    "work.c --function work --platform zephyr",
]


@pytest.fixture(scope="module")
def installed(tmp_path_factory, example_model):
    """Runs a program of an environment that has only microtick of its own, and borrows the rest."""
    from hatchling.builders.wheel import WheelBuilder

    folder = tmp_path_factory.mktemp("installed here")
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    venv.create(folder / "env", symlinks=os.name != "nt")
    places = sysconfig.get_paths("venv", {"base": folder / "env"})
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["XDG_DATA_HOME"] = str(folder / "data")

    def run(program, *arguments, stdin=None):
        command = [shutil.which(program, path=places["scripts"]), *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True, input=stdin)

    pip = ["-m", "pip", "--python", shutil.which("python", path=places["scripts"])]
    subprocess.run(
        [sys.executable, *pip, "install", "-q", "--no-deps", "--no-index", wheel],
        env=environment,
        check=True,
    )
    Path(places["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copy(example_model, folder)
    (folder / "work.c").write_text("volatile int count; void work(void) { count++; }")
    run.folder, run.package = folder, Path(places["purelib"], "microtick")
    return run


def test_it_runs_the_main_job(installed):
    arguments = ("digits.tflite", "--platform", "baremetal", "--estimate", "nucleo_l4r5zi")
    installed("microtick", "run", *arguments, "--json", "result.json")
    result = json.loads((installed.folder / "result.json").read_text())
    assert result["verified"] is True and result["estimate"]["cycles"] > 0
    assert "<svg" in installed("microtick", "report", "result.json", "-o", "-")


def test_it_renders_every_folder_of_templates(installed, tmp_path):
    templates = installed.package / "data" / "firmware_templates"
    assert list(templates.rglob("*.pyc"))
    commands = [f"generate {each} -o project{index}" for index, each in enumerate(_PROJECTS)]
    commands.append("generate digits.tflite --board host --feed-rows -o rows")
    commands.append("run work.c --function work --board host --estimate nucleo_l4r5zi")
    app = shutil.copytree(ROOT / "examples" / "zephyr_app", tmp_path / "app")
    commands += [f"generate --app {app} -o module", "--cmake-dir"]
    output = installed("python", "-c", _RENDER_EVERYTHING, stdin="\n".join(commands))
    read = {Path(line[5:]).parent for line in output.splitlines() if line.startswith("read ")}
    folders = {path.parent for path in templates.rglob("*") if path.is_file()}
    assert {folder.name for folder in folders - read} <= {"__pycache__", "zig"}
    # CMake and zig read these themselves.
    assert not filecmp.dircmp(templates / "zig", ROOT / "firmware_templates/zig").right_only


def test_its_cmake_package_runs_it_whatever_the_environment_holds(installed):
    folder, package = installed.folder, installed("microtick", "--cmake-dir").strip()
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(application C)\n"
        "find_package(microtick REQUIRED)\nadd_library(app work.c)\n"
        "microtick_add_model(app MODEL digits.tflite BOARD host)\n"
    )
    (decoy := folder / "decoys" / "microtick").mkdir(parents=True)
    (decoy / "__init__.py").write_text("raise SystemExit('another microtick')")
    environment = os.environ | {"PATH": os.defpath, "PYTHONPATH": str(decoy.parent)}
    for arguments in (["-B", "a build", f"-DCMAKE_PREFIX_PATH={package}"], ["--build", "a build"]):
        subprocess.run([shutil.which("cmake"), *arguments], cwd=folder, env=environment, check=True)
    assert b"digits_run" in (folder / "a build" / "libapp.a").read_bytes()


@pytest.mark.zephyr
def test_it_builds_for_a_board_that_only_zephyr_knows(installed):
    installed("microtick", "generate", "digits.tflite", "--board", "nucleo_g474re", "-o", "g4")
    assert json.loads(installed("microtick", "build", "g4", "--json", "-"))["memory"]["flash_bytes"]
