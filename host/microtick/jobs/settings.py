"""The table of options. The flags, the Python keywords and pytest's options all come from it.

Every pytest run imports this file, so it imports nothing heavy.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from microtick.errors import UsageError
from microtick.jobs.option import Case, JobName, accepted, limit_option, option, options_of
from microtick.results.figures import FIGURES, REGION_LIMITS
from microtick.system import quantities

if TYPE_CHECKING:
    from microtick.targets.boards import Board
    from microtick.targets.devices import DeviceOptions
    from microtick.targets.firmware.workspace import Workspace

DEFAULT_BOARD = "mps2_an386"

_RUN: tuple[JobName, ...] = ("run",)
_TIMING: tuple[JobName, ...] = ("run", "generate")
_STARTING: tuple[JobName, ...] = ("run", "validate", "tune")
_GATED: tuple[JobName, ...] = ("run", "validate")
_UNTUNED: tuple[JobName, ...] = (*_TIMING, "analyze", "validate")
_COMPILING: tuple[JobName, ...] = (*_UNTUNED, "tune")
_NO_KCONFIG = (Case.NO_ZEPHYR, Case.MODEL_ONLY, Case.EVERY_BOARD)
_OF_CODE: tuple[JobName, ...] = (*_TIMING, "validate")
_QUANTIZE: tuple[JobName, ...] = ("quantize",)
_BUILDING: tuple[JobName, ...] = (*_COMPILING, "quantize")
_FED: tuple[JobName, ...] = (*_STARTING, "generate", "quantize")
_OF_A_SET: tuple[JobName, ...] = ("validate", "quantize")
_NO_SAMPLE = (Case.MODEL_ONLY, Case.RPC_PROJECT, Case.SEEDED)
_NO_PROBE = (Case.NO_HARDWARE, Case.EMULATED, Case.REMOTE)
_JUDGED: tuple[JobName, ...] = (*_GATED, "analyze")
_NO_CURRENT = (Case.NO_ESTIMATE, Case.NO_POWER, Case.NO_PERIOD)
_NO_BENCH = (Case.HOST, Case.EMULATED)


@dataclass(frozen=True)
class Settings:
    # fmt: off
    board: str | Path = option(
        DEFAULT_BOARD, "A built-in board, one of Zephyr's, or the path of a board.toml.",
        _BUILDING, metavar="BOARD", in_pytest=True)
    mode: Literal["auto", "standalone", "rpc"] = option(
        "auto", "The kind of firmware; auto is standalone, then RPC.",
        (*_TIMING, "analyze"), Case.VM, Case.MODEL_ONLY)
    runs: int = option(10, "Timed inferences, or passes of each region.", _TIMING, Case.MODEL_ONLY)
    warmup: int = option(1, "Untimed ones before.", _TIMING, Case.MODEL_ONLY)
    layers: bool = option(
        False, "Also time each layer.", _TIMING, Case.ARCHIVE, Case.VM, Case.MODEL_ONLY, Case.CODE)
    estimate: str | Path | None = option(
        None, "Also estimate the cycles on this board.", _GATED, Case.VM, metavar="BOARD")
    profile: bool = option(
        False, "Also show each function's instructions, or with --estimate its cycles.",
        _RUN, Case.VM, Case.UNTRACED)
    every: float | None = option(
        None, "One inference in this time, such as 1s. Gives the duty cycle and average current.",
        _JUDGED, Case.NO_ESTIMATE, Case.STREAM, metavar="TIME", parse=quantities.parse_period)
    sleep_current: float | None = option(
        None, "Between inferences.  [default: the chip's deepest mode with RAM and a timer]",
        _JUDGED, *_NO_CURRENT, metavar="CURRENT", parse=quantities.parse_microamps)
    battery: float | None = option(
        None, "Estimate how long this capacity lasts, such as 220mAh.",
        _JUDGED, *_NO_CURRENT, metavar="CAPACITY", parse=quantities.parse_milliamp_hours)
    sort: Literal["time", "energy"] = option(
        "time", "What the boards are ranked by.", ("analyze",), Case.ONE_BOARD)
    marker_pin: str | None = option(
        None, "Hold this GPIO high around each inference, for a power meter: PA5, P0.13, D7.",
        _OF_CODE, Case.MODEL_ONLY, Case.NO_PINS, metavar="PIN")

    app: Path | None = option(
        None, "Time the regions of this Zephyr application, in place of a MODEL.",
        _TIMING, Case.MODEL_ONLY, metavar="DIR")
    function: str | None = option(
        None, "Time this function. MODEL... is then its sources, libraries or CMake folders.",
        _OF_CODE, Case.VM, Case.MODEL_ONLY, metavar="NAME")
    sources: tuple[Path, ...] = option((), "The code's files after the first.", (), Case.NO_CODE)
    setup: str | None = option(
        None, "A function to run once before, untimed.", _OF_CODE, Case.NO_CODE, metavar="NAME")
    include: tuple[Path, ...] = option(
        (), "A folder of the code's headers.",
        _OF_CODE, Case.NO_CODE, short_flag="-I", metavar="DIR")
    define: tuple[str, ...] = option(
        (), "A macro for the code.",
        _OF_CODE, Case.NO_CODE, short_flag="-D", metavar="NAME[=VALUE]")
    cflags: tuple[str, ...] = option(
        (), "Compiler flags for the code.  [default: -O2]", _OF_CODE, Case.NO_CODE, metavar="FLAGS")
    library: tuple[str, ...] = option(
        (), "The CMake target to link.  [default: those at the folder's top]",
        _OF_CODE, Case.NO_CODE, metavar="TARGET")
    cmake_set: tuple[str, ...] = option(
        (), "A variable for the code's CMakeLists.txt.",
        _OF_CODE, Case.NO_CODE, metavar="NAME=VALUE")
    interrupts: bool = option(
        False, "Leave them enabled while the code is timed.",
        _OF_CODE, Case.NO_CODE, Case.NO_ZEPHYR)
    reference: Path | None = option(
        None, "Feed the function this model's input, and hold it to its output.",
        _OF_CODE, Case.NO_CODE, metavar="MODEL")
    beside: bool = option(
        False, "Also time microtick's own build of the --reference.",
        _RUN, Case.NO_CODE, Case.NO_REFERENCE)

    inputs: tuple[Any, ...] = option(
        (), "A picture, sound or array for each input, or one .npz.  [default: seeded data]",
        (*_TIMING, "tune"), Case.MODEL_ONLY, Case.RPC_PROJECT, Case.NO_REFERENCE, flag="--input")
    bin_dtype: Literal["uint8", "float32"] | None = option(
        None, "What raw .bin data holds, if not the input's own type.", _FED, *_NO_SAMPLE)
    values: Literal["real", "stored"] | None = option(
        None, "What the numbers for a quantised input are, where they could be either.",
        _FED, *_NO_SAMPLE)
    background: str | None = option(
        None, "What lies behind a transparent picture.",
        _FED, *_NO_SAMPLE, metavar="white|black|#RRGGBB|drop")
    pixel_levels: list[float] | None = option(
        None, "Black and white as the file stores them.  [default: 0,255 or 0,65535]",
        _FED, *_NO_SAMPLE, metavar="LOW,HIGH", parse=quantities.parse_numbers)
    pixel_range: list[float] | None = option(
        None, "Black and white.  [default: 0,1, or a quantised input's whole range]",
        _FED, *_NO_SAMPLE, metavar="LOW,HIGH", parse=quantities.parse_numbers)
    pixel_mean: list[float] | float | None = option(
        None, "Subtract this from the pixels: one value, or one a channel.",
        _FED, *_NO_SAMPLE, metavar="R,G,B", parse=quantities.parse_numbers)
    pixel_std: list[float] | float | None = option(
        None, "Then divide them by this.",
        _FED, *_NO_SAMPLE, metavar="R,G,B", parse=quantities.parse_numbers)
    crop: bool = option(
        False, "Take a picture's middle, in place of stretching it.", _FED, *_NO_SAMPLE)
    sample_rate: int | None = option(
        None, "The model's rate: sound is resampled to it, and a stream must keep up.",
        (*_FED, "analyze"), Case.MODEL_ONLY, Case.RPC_PROJECT, Case.SEEDED_WINDOW,
        metavar="HZ", parse=quantities.parse_hertz)
    channel: int | None = option(
        None, "The one channel of sound to take; 0 is the left.  [default: their mean]",
        _FED, *_NO_SAMPLE)
    fit_length: bool = option(
        False, "Cut sound to the input's length, or pad it with silence.", _FED, *_NO_SAMPLE)
    preprocess: Path | Callable[..., Any] | None = option(
        None, "Your own function, from a sample to the model's input.",
        _FED, *_NO_SAMPLE, metavar="FILE.py:FUNCTION")
    columns: str | list[str] | None = option(
        None, "The data is a sensor's log, and these columns are the model's channels.",
        (*_OF_A_SET, "run"), Case.SEEDED, metavar="A,B,...")
    label_column: str | None = option(
        None, "The log's column of labels.  [default: class folders]", _OF_A_SET, metavar="NAME")
    stride: int | None = option(
        None, "Rows from one window of a log to the next.  [default: a whole window]",
        _OF_A_SET, metavar="ROWS", parse=quantities.parse_count)
    classes: Path | list[str] | None = option(
        None, "The model's classes, in order.  [default: the data's, sorted; or the model's own]",
        (*_OF_A_SET, "generate"), Case.PROJECT, metavar="FILE|A,B,...")
    limit: int | None = option(
        None, "Only the first samples; of class folders, the first of each.",
        ("validate",), metavar="N", parse=quantities.parse_count)
    keyword: str | None = option(
        None, "Count the misses and the false accepts of this class.",
        ("validate",), Case.NO_STREAM, metavar="CLASS")
    threshold: float | None = option(
        None, "The score from which the --keyword counts as heard.",
        ("validate",), Case.NO_STREAM, metavar="SCORE")

    calibration_samples: int | None = option(
        None, "At most this many, from all over the data.  [default: 500]",
        _QUANTIZE, metavar="N", parse=quantities.parse_count)
    activations: Literal["int8", "int16"] = option(
        "int8", "int16 loses less, and takes more time and RAM.", _QUANTIZE)
    calibration: Literal["minmax", "percentile"] | None = option(
        None, "percentile cuts the rarest values off each range.  [default: minmax]", _QUANTIZE)
    int16: tuple[str | int, ...] = option(
        (), "Give this layer's inputs and result 16 bits. Its name or number in lossy_layers.",
        _QUANTIZE, Case.ALL_INT16, metavar="LAYER")
    keep_float: tuple[str | int, ...] = option(
        (), "Leave this layer and its weights in float.", _QUANTIZE, metavar="LAYER")
    search: bool = option(
        False, "Find the cheapest mix of those that holds --max-accuracy-drop.", _QUANTIZE)
    per_tensor: bool = option(False, "One scale for all of a layer's weights.", _QUANTIZE)
    float_io: bool = option(False, "Leave the inputs and outputs in float.", _QUANTIZE)

    frontend: Path | Any = option(
        None, "A model to run first, whose output is this one's input.",
        _BUILDING, Case.ARCHIVE, Case.NO_REFERENCE)
    stream: int | None = option(
        None, "Take N new steps of the input in each run, and keep the rest of its window.",
        _BUILDING, Case.ARCHIVE, Case.VM, Case.CODE, metavar="N", parse=quantities.parse_count)
    stream_axis: int | None = option(
        None, "The input's time axis.  [default: the first that is longer than 1]",
        _BUILDING, Case.NO_STREAM, metavar="AXIS")
    name: str | None = option(
        None, "The prefix of C symbols.  [default: the file's name]",
        _COMPILING, Case.SEVERAL_MODELS, metavar="NAME")
    input_shapes: tuple[tuple[int, ...], ...] = option(
        (), "For a model with open dimensions, once for each input: 1,3,96,96.",
        _BUILDING, Case.ARCHIVE, Case.NO_REFERENCE,
        flag="--input-shape", parse=quantities.parse_shape)
    fixed_inputs: tuple[str, ...] = option(
        (), "Compile an input as a constant: sr=16000.",
        _COMPILING, Case.ARCHIVE, Case.NO_REFERENCE, flag="--fix-input", metavar="NAME=VALUE")
    io_sizes: str | None = option(
        None, "In bytes, for a microTVM archive that does not give them.",
        _UNTUNED, Case.NO_ARCHIVE, metavar="IN,...:OUT,...")
    cmsis_path: Path | None = option(
        None, "CMSIS-NN, for an archive that needs it.", _UNTUNED, Case.NO_ARCHIVE, metavar="DIR")
    tune_log: Path | None = option(
        None, "Use the kernels that 'microtick tune' chose.",
        _UNTUNED, Case.ARCHIVE, Case.VM, Case.CODE_ALONE)
    optimize: Literal["balanced", "ram", "speed"] = option(
        "balanced", "ram is the least arena, and speed the fastest plan that fits the board.",
        _COMPILING, Case.ARCHIVE, Case.VM, Case.CODE_ALONE)
    max_arena: int | None = option(
        None, "Take the fastest plan within this, such as 24K.",
        _COMPILING, Case.ARCHIVE, Case.VM, Case.CODE_ALONE, parse=quantities.parse_bytes)
    feed_rows: bool = option(
        False, "The caller hands the input over by rows, so the arena need not hold it whole.",
        _COMPILING, Case.ARCHIVE, Case.VM, Case.CODE, Case.HOPS)
    keep_dead_channels: bool = option(
        False, "Keep the channels that these weights leave unused, as placeholders may.",
        _COMPILING, Case.ARCHIVE, Case.VM, Case.CODE_ALONE)
    layout: Literal["cmake", "arduino"] = option(
        "cmake", "Of the model's folder. arduino is a library, for host unless --board is given.",
        ("generate",), Case.PROJECT)

    platform: Literal["zephyr", "baremetal"] | None = option(
        None, "[default: Zephyr, if a workspace is found]",
        _BUILDING, Case.VM, Case.MODEL_ONLY, in_pytest=True)
    zephyr_base: Path | None = option(
        None, "The zephyr folder of a west workspace.",
        (*_BUILDING, "build", "flash", "doctor", "boards"), Case.NO_ZEPHYR, metavar="DIR")
    board_root: Path | None = option(
        None, "A tree with Zephyr boards of your own, in boards/.",
        (*_BUILDING, "boards"), Case.NO_ZEPHYR, Case.EVERY_BOARD, metavar="DIR", in_pytest=True)
    zephyr_confs: tuple[Path, ...] = option(
        (), "Add a Kconfig fragment.", _COMPILING, *_NO_KCONFIG, flag="--zephyr-conf")
    zephyr_overlays: tuple[Path, ...] = option(
        (), "Add a devicetree overlay.", _COMPILING, *_NO_KCONFIG, flag="--zephyr-overlay")
    snippets: tuple[str, ...] = option(
        (), "Add a Zephyr snippet.", _COMPILING, *_NO_KCONFIG, flag="--snippet", metavar="NAME")
    stack_size: int | None = option(
        None, "[default: auto, from the compiler's stack usage]", _COMPILING,
        Case.HOST, Case.MODEL_ONLY, metavar="BYTES|AUTO", parse=quantities.parse_stack_size)
    clock_mhz: int | None = option(
        None, "Another clock that the board offers.", _COMPILING, Case.MODEL_ONLY)
    tcm: bool = option(
        False, "Put arena and code in tightly coupled memory.",
        _COMPILING, Case.MODEL_ONLY, Case.NO_TCM, Case.CODE)
    weights_region: str | None = option(
        None, "Put the weights in this memory region of the devicetree.",
        _COMPILING, *_NO_KCONFIG, Case.CODE, Case.ARCHIVE, metavar="NAME")
    arena_region: str | None = option(
        None, "Put the arena in this one.", _COMPILING, *_NO_KCONFIG, Case.CODE, metavar="NAME")

    emulate: bool = option(
        False, "Run a real board's image in Renode.",
        _STARTING, Case.NO_HARDWARE, Case.NO_RENODE, in_pytest=True)
    port: str | None = option(
        None, "The serial port, or a pyserial URL.  [default: the probe's]",
        (*_STARTING, "flash"), *_NO_PROBE, metavar="DEVICE|URL", in_pytest=True)
    console: Literal["usb", "rtt"] | None = option(
        None, "The chip's own USB, or RTT through the probe.  [default: the board's]",
        _COMPILING, Case.MODEL_ONLY, Case.NO_HARDWARE, Case.NO_ZEPHYR, Case.EMULATED,
        in_pytest=True)
    probe: str | None = option(
        None, "The debug probe.  [default: the one that is part of the board]",
        (*_STARTING, "flash"), *_NO_PROBE, metavar="SERIAL", in_pytest=True)
    runner: str | None = option(
        None, "The runner for west flash.  [default: one that is installed]",
        (*_STARTING, "flash"), *_NO_PROBE, metavar="NAME", in_pytest=True)
    flash_command: str | None = option(
        None, "Your own flasher, with {elf}, {hex} or {bin} for the image.",
        (*_STARTING, "flash"), *_NO_BENCH, Case.NO_FLASH, metavar="COMMAND", in_pytest=True)
    no_flash: bool = option(
        False, "The board already holds this very image.", ("run", "validate"), *_NO_BENCH)
    labgrid: Path | None = option(
        None, "A labgrid environment file that has the board.",
        _STARTING, *_NO_BENCH, in_pytest=True)
    place: tuple[str, ...] = option(
        (), "The labgrid place that has the board.",
        _STARTING, *_NO_BENCH, metavar="[BOARD=]PLACE", in_pytest=True)
    timeout: float | None = option(
        None, "How long to wait for the device.  [default: as needed]",
        (*_STARTING, "flash", "read"), Case.LOCAL_VM, parse=quantities.parse_seconds)
    executor: Literal["aot", "vm"] = option(
        "aot", "aot is the C build, and vm TVM's VM.", _RUN, Case.NO_HOST, Case.ARCHIVE)
    rpc: str | None = option(
        None, "A tvm.rpc server for the VM to run on.", _RUN, Case.NO_VM, metavar="HOST:PORT")
    # fmt: on
    limits: Mapping[str, Any] = field(default_factory=dict)
    """The budgets, by their option's name. The table of figures declares them."""

    @classmethod
    def of(cls, given: Mapping[str, object]) -> Self:
        """From values as users give them: `max_ram="64K"`."""
        values = {name: accepted(OPTIONS, name, value) for name, value in given.items()}
        if values.get("timeout"):
            values["timeout"] = min(values["timeout"], quantities.LONGEST_WAIT_S)
        limits = {name: values.pop(name) for name in LIMITS if name in values}
        for limit in limits.pop("max_latency", ()):
            if (limit.region is None) == bool(values.get("app")):
                problem = "--max-latency takes NAME=LIMIT with --app, and else a limit alone"
                raise UsageError(problem)
            if limit.region:
                limits[REGION_LIMITS] = (*limits.get(REGION_LIMITS, ()), (limit.region, limit))
            else:
                limits["max_latency"] = limit
        return cls(**values, limits=limits)

    @property
    def max_latency(self) -> quantities.LatencyLimit | None:
        return self.limits.get("max_latency")

    @property
    def max_energy(self) -> float | None:
        return self.limits.get("max_energy")

    def _is_given(self, name: str) -> bool:
        default = OPTIONS[name].default
        return bool((vars(self) | dict(self.limits)).get(name, default) != default)

    def for_job(self, job: JobName) -> Self:
        """Python takes any option's keyword, and one that did nothing would pass for a check."""
        for name, row in OPTIONS.items():
            if row.jobs and job not in row.jobs and self._is_given(name):
                raise UsageError(f"{name} is an option of {', '.join(row.jobs)}")
        return self

    def refuse(self, cases: Mapping[Case, object], board: str = "") -> None:
        """Refuses any option that was given, and does not apply in one of the cases that hold."""
        for name, row in OPTIONS.items():
            for case in filter(cases.get, row.unless):
                if self._is_given(name):
                    problem = f"{row.flag} does not apply {case.value.format(board=board)}"
                    raise UsageError(f"{problem}; leave it out")

    def refuse_for_app(self) -> None:
        """The application is as it is. Only how it is built, reached and judged can be chosen."""
        for name, row in OPTIONS.items():
            if name not in _OF_AN_APP and self._is_given(name):
                raise UsageError(f"{row.flag} does not apply with --app; leave it out")

    def device(self, *board_names: str) -> "DeviceOptions":
        from microtick.targets.devices import DeviceOptions

        places = dict(each.rpartition("=")[::2] for each in self.place)
        place = next((places[name] for name in (*board_names, "") if name in places), None)
        if places and not place:
            fix = f"add --place {board_names[0]}=PLACE"
            raise UsageError(f"no --place is for {board_names[0]}", fix=fix)
        given = {each.name: getattr(self, each.name) for each in fields(DeviceOptions)}
        return replace(DeviceOptions(**given), place=place)

    def named_workspace(self) -> "Workspace | None":
        from microtick.targets.firmware.workspace import workspace_at

        return workspace_at(self.zephyr_base, "--zephyr-base") if self.zephyr_base else None

    def workspace(self) -> "Workspace | None":
        from microtick.targets.firmware.workspace import find_workspace

        return find_workspace(self.zephyr_base)

    def resolved_board(self) -> "Board":
        """Zephyr is asked about a board that no file describes in full, or that options change."""
        from microtick.targets.zephyr_boards import Additions, resolve_board

        more = Additions(self.zephyr_confs, self.zephyr_overlays, self.snippets, self.board_root)
        regions = self.weights_region is not None or self.arena_region is not None
        tcm = self.tcm and self.platform != "baremetal"
        return resolve_board(self.board, more, self.workspace, regions=regions, tcm=tcm)


LIMITS = {each.option: limit_option(each, each.limit) for each in FIGURES if each.limit}
OPTIONS = options_of(Settings) | LIMITS
_OF_AN_APP = {name for name, row in OPTIONS.items() if row.in_pytest} - {"console"} | {
    *("app", "name", "runs", "timeout", "no_flash", "max_ram", "max_flash"),
    *("zephyr_base", "zephyr_confs", "zephyr_overlays", "snippets"),
}
CODE_OPTIONS = ("function", *(name for name, row in OPTIONS.items() if Case.NO_CODE in row.unless))
