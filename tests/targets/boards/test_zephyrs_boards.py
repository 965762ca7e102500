"""Boards that only Zephyr knows, on a real Zephyr."""

import shutil

import pytest

from firmwarekit.models import INPUT, NEEDS_2048, build, incrementing, loop_of, measure
from firmwarekit.renode import needs_renode
from microtick.compiler import CompileOptions, compile_model
from microtick.errors import MicrotickError
from microtick.jobs.settings import Settings
from microtick.system import process
from microtick.targets.firmware import FirmwareOptions, Vectors, build_cached, render_project
from microtick.targets.firmware.elf import lacks_function
from microtick.targets.firmware.modules import missing_modules
from microtick.targets.firmware.workspace import find_workspace
from microtick.targets.zephyr_boards.resolve import modules_of

pytestmark = pytest.mark.zephyr

FASTER = """
&pll { mul-n = <400>; };
&rcc { clock-frequency = <DT_FREQ_M(100)>; };
&sram0 { reg = <0x20000000 DT_SIZE_K(64)>; };
"""


def board(name, **options):
    return Settings.of({"board": name, **options}).resolved_board()


def test_zephyr_is_asked_once_and_gives_the_whole_board(monkeypatch):
    found = board("nucleo_g071rb")
    assert (found.core, found.fpu, found.cpu.counter) == ("cortex-m0plus", "none", "system")
    assert found.isa == "thumb1"
    assert (found.hz, found.ram_bytes, found.flash_bytes) == (64_000_000, 36 * 1024, 128 * 1024)
    assert found.flash.runners[:2] == ("stm32cubeprogrammer", "openocd")
    assert (found.flash.probe, found.flash.port) == ("ST-LINK", None)
    monkeypatch.delattr(process, "run")
    assert board("NUCLEO-G071RB") == board("nucleo_g071rb/stm32g071xx") == found


def test_a_board_file_names_only_what_it_changes(tmp_path):
    text = 'schema = 1\nname = "mine"\n[zephyr]\nboard = "nucleo_g071rb"\n[flash]\nbaud = 9600\n'
    (tmp_path / "board.toml").write_text(text)
    found = board(tmp_path)
    assert (found.name, found.flash.baud, found.hz) == ("mine", 9600, 64_000_000)
    assert "openocd" in found.flash.runners
    (tmp_path / "board.toml").write_text(text.replace("baud", "baut"))
    with pytest.raises(MicrotickError, match=r"board\.toml: flash\.baut: unknown key"):
        board(tmp_path)


def test_the_result_says_what_zephyrs_defaults_gave(cli, example_model, tmp_path):
    outcome = cli(
        "generate", example_model, "--board", "nucleo_g071rb", "-o", tmp_path, "--json", "-"
    )
    assert any("at 64 MHz, with 36 KB of RAM" in note for note in outcome.json["notes"])


def test_zephyrs_full_name_of_a_built_in_board_is_that_board():
    assert board("nucleo_l4r5zi/stm32l4r5xx").hz == 120_000_000


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("qemu_x86", "unsupported", "its architecture is x86"),
        ("nucleo_h745zi_q", "unknown_board", "use nucleo_h745zi_q/stm32h745xx/m7 or "),
        ("nucleo_f411r", "unknown_board", "did you mean nucleo_f411re"),
        pytest.param(
            "qemu_cortex_r5", "unsupported", "Cortex-A or Cortex-R", marks=pytest.mark.full
        ),
        pytest.param("qemu_riscv64", "unsupported", "64 bits", marks=pytest.mark.full),
    ],
)
def test_what_cannot_be_used_is_refused_before_anything_is_generated(
    cli, example_model, tmp_path, name, kind, message
):
    outcome = cli("generate", example_model, "--board", name, "-o", tmp_path / "new", "--json", "-")
    assert (outcome.status, outcome.json["error"]["kind"]) == (2, kind)
    assert message in outcome.stderr
    assert not (tmp_path / "new").exists()


def test_a_missing_hal_is_named_with_the_command_that_fetches_it(cli):
    if not missing_modules(find_workspace(), ["hal_rpi_pico"]):
        pytest.skip("this workspace has hal_rpi_pico")
    with pytest.raises(
        MicrotickError, match=r"needs hal_rpi_pico.*microtick setup --board w5500_evb_pico"
    ):
        board("w5500_evb_pico")
    listed = cli("boards", "raspberry", "RP2040", "--json", "-").json["zephyr_boards"]
    assert {each["name"]: each["missing"] for each in listed}["rpi_pico"] == ["hal_rpi_pico"]


def test_a_non_secure_target_needs_the_secure_firmware_and_its_boot_loader():
    needed = modules_of("nucleo_l552ze_q/stm32l552xx/ns", find_workspace())
    assert set(needed) == {"hal_stm32", "trusted-firmware-m", "mbedtls", "mcuboot"}


@pytest.mark.full
@pytest.mark.parametrize("name", ["nucleo_l031k6", "nucleo_f401re"])
def test_the_firmware_leaves_room_for_a_model_in_32_kb_of_flash(name):
    options, unchanged = FirmwareOptions("zephyr"), Vectors((INPUT,), (INPUT,))
    image = build_cached(render_project(loop_of(100), board(name), options, unchanged))
    assert image.flash_bytes < 26 * 1024


@pytest.mark.full
def test_the_users_configuration_keeps_all_banks_of_ram(tmp_path):
    (tmp_path / "heap.conf").write_text("CONFIG_HEAP_MEM_POOL_SIZE=200000")
    assert board("nucleo_l4r5zi").zephyr.ram_node == "sram0"
    assert board("nucleo_l4r5zi", zephyr_confs=tmp_path / "heap.conf").zephyr.ram_node is None


@pytest.mark.full
def test_a_board_of_the_users_own_with_an_overlay_a_fragment_and_a_snippet(tmp_path):
    mine = tmp_path / "boards/acme/widget"
    mine.mkdir(parents=True)
    original = find_workspace().base / "boards/st/nucleo_f411re"
    for path in [*original.glob("*.dtsi"), original / "board.cmake"]:
        shutil.copy(path, mine)
    shutil.copy(original / "nucleo_f411re.dts", mine / "widget.dts")
    (mine / "Kconfig.widget").write_text("config BOARD_WIDGET\n\tselect SOC_STM32F411XE\n")
    (mine / "board.yml").write_text(
        "board: {name: widget, full_name: Widget, vendor: acme, socs: [{name: stm32f411xe}],\n"
        "  revision: {format: letter, default: A, revisions: [{name: A}, {name: B}]}}\n"
    )
    (mine / "widget_stm32f411xe_B.overlay").write_text("&usart2 { current-speed = <57600>; };\n")
    snippet = tmp_path / "snippets/small"
    snippet.mkdir(parents=True)
    (snippet / "snippet.yml").write_text("name: small\nappend: {EXTRA_CONF_FILE: small.conf}\n")
    (snippet / "small.conf").write_text("CONFIG_FLASH_SIZE=256\n")
    (tmp_path / "fast.overlay").write_text(FASTER, encoding="utf-16")
    (tmp_path / "soft.conf").write_text("CONFIG_FPU=n")
    found = board(
        "widget@B",
        board_root=tmp_path,
        zephyr_overlays=tmp_path / "fast.overlay",
        zephyr_confs=tmp_path / "soft.conf",
        snippets="small",
    )
    assert (found.name, found.zephyr.board, found.flash.baud) == ("widget@B", "widget@B", 57600)
    assert (found.hz, found.ram_bytes, found.flash_bytes) == (100_000_000, 65_536, 262_144)
    assert (found.core, found.isa, found.fpu) == ("cortex-m4", "dsp", "none")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.full, *needs_renode])
        for name in ("nrf52840dk/nrf52840", "nucleo_g071rb", "nucleo_f401re", "hifive1")
    ],
)
def test_a_model_verifies_on_renodes_own_platform(cli, example_model, name):
    result = cli("run", example_model, "--board", name, "--emulate", "--json", "-").json
    assert (result["verified"], result["mode"]) == (True, "standalone")
    assert result["clock"]["unit"] == "instructions"
    assert not [note for note in result["notes"] if "the device" in note]


@pytest.mark.parametrize(
    "name", [pytest.param("nucleo_g071rb", marks=[pytest.mark.full, *needs_renode])]
)
def test_systick_times_a_run_across_its_wraps(name):
    instructions = 5 * 2**23
    options, unchanged = FirmwareOptions("zephyr", runs=2, warmup=0), Vectors((INPUT,), (INPUT,))
    image = build_cached(render_project(loop_of(instructions), board(name), options, unchanged))
    samples = measure(image, timeout_s=600, emulate=True).samples
    assert samples == pytest.approx([instructions] * 2, rel=0.001)


def with_its_hal(name):
    workspace = find_workspace()
    if missing := missing_modules(workspace, modules_of(name, workspace)):
        pytest.skip(f"this workspace lacks {', '.join(missing)}")
    return board(name)


@pytest.mark.full
def test_the_clock_is_the_devicetrees_and_the_memory_system_a_siblings():
    found = with_its_hal("nrf54l15dk/nrf54l10/cpuapp")
    assert (found.hz, found.memory_system_from, found.power) == (128_000_000, "nrf54l15dk", None)
    assert found.memory_system == board("nrf54l15dk").memory_system


@pytest.mark.full
def test_a_pico_2_has_its_dsp_and_fpu(tmp_path):
    (tmp_path / "board.toml").write_text('schema = 1\n[zephyr]\nboard = "rpi_pico2/rp2350a/m33"\n')
    found = with_its_hal(str(tmp_path))
    assert (found.core, found.isa, found.fpu) == ("cortex-m33", "dsp", "single")


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "core", "mhz", "sibling", "megabytes"),
    [
        ("xiao_esp32c3", "esp32c3", 160, "esp32c3_devkitm", 4),
        ("pico_plus2/rp2350b/hazard3", "hazard3", 150, "rpi_pico2_hazard3", 16),
    ],
)
def test_a_risc_v_board_has_its_siblings_core_and_its_own_flash(
    name, core, mhz, sibling, megabytes
):
    found = with_its_hal(name)
    assert (found.core, found.hz, found.memory_system_from) == (core, mhz * 10**6, sibling)
    assert found.flash_bytes == megabytes * 2**20


@pytest.mark.full
def test_an_ra8_has_helium():
    found = with_its_hal("ek_ra8m1")
    assert (found.core, found.isa, found.fpu) == ("cortex-m85", "helium", "double")


@pytest.mark.full
def test_gcc_12_builds_for_a_cortex_m85_with_its_loop_cache_on(example_model):
    found = board("mps3/corstone310/fvp")
    model = compile_model(example_model, CompileOptions(found.cpu))
    image = build_cached(render_project(model, found, FirmwareOptions("zephyr", mode="rpc")))
    assert not lacks_function(image.elf, "enable_branch_caches")


@pytest.mark.full
def test_gcc_12_builds_for_a_core_with_zbs(tmp_path):
    shutil.copytree(board("qemu_riscv32").folder, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "board.toml"
    path.write_text(path.read_text().replace("select = [", 'select = ["RISCV_ISA_EXT_ZBS", '))
    by_hand = '__asm__ volatile("bset t0, zero, t0" ::: "t0");'  # as in the RP2350's HAL
    assert measure(build(incrementing(NEEDS_2048 + by_hand), str(path), "zephyr")).self_check
