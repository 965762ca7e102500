"""For editors and type checkers. `python scripts/keywords.py` writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class _RunAnalyzeGenerate(TypedDict, total=False):
    mode: Literal["auto", "standalone", "rpc"]


class _RunGenerate(TypedDict, total=False):
    runs: int
    warmup: int
    layers: bool
    app: str | PathLike[str] | None
    inputs: Any


class _RunValidate(TypedDict, total=False):
    estimate: str | PathLike[str] | None
    emulate: bool
    port: str | None
    probe: str | None
    runner: str | None
    flash_command: str | None
    no_flash: bool
    labgrid: str | PathLike[str] | None
    place: Sequence[str] | str | None
    timeout: str | float | None
    max_ram: str | int | None
    max_flash: str | int | None


class _RunValidateAnalyze(TypedDict, total=False):
    every: str | float | None
    sleep_current: str | float | None
    battery: str | float | None
    max_latency: str | Sequence[str] | Mapping[str, str] | None
    max_energy: str | float | None


class _RunValidateGenerate(TypedDict, total=False):
    marker_pin: str | None
    function: str | None
    setup: str | None
    include: Sequence[str | PathLike[str]] | str | PathLike[str] | None
    define: Sequence[str] | str | None
    cflags: Sequence[str] | str | None
    library: Sequence[str] | str | None
    cmake_set: Sequence[str] | str | None
    interrupts: bool
    reference: str | PathLike[str] | None


class _RunValidateGenerateQuantize(TypedDict, total=False):
    bin_dtype: Literal["uint8", "float32"] | None
    values: Literal["real", "stored"] | None
    background: str | None
    pixel_levels: str | Sequence[float] | None
    pixel_range: str | Sequence[float] | None
    pixel_mean: str | Sequence[float] | float | None
    pixel_std: str | Sequence[float] | float | None
    crop: bool
    channel: int | None
    fit_length: bool
    preprocess: str | PathLike[str] | Callable[..., Any] | None


class _RunValidateAnalyzeGenerateQuantize(TypedDict, total=False):
    sample_rate: str | int | None
    frontend: Any
    stream: str | int | None
    stream_axis: int | None
    input_shapes: str | Sequence[Sequence[int]] | None
    platform: Literal["zephyr", "baremetal"] | None
    zephyr_base: str | PathLike[str] | None
    board_root: str | PathLike[str] | None


class _RunValidateQuantize(TypedDict, total=False):
    columns: str | Sequence[str] | None


class _ValidateQuantize(TypedDict, total=False):
    label_column: str | None
    stride: str | int | None


class _ValidateGenerateQuantize(TypedDict, total=False):
    classes: str | PathLike[str] | Sequence[str] | None


class _RunValidateAnalyzeGenerate(TypedDict, total=False):
    name: str | None
    fixed_inputs: Sequence[str] | str | None
    io_sizes: str | None
    cmsis_path: str | PathLike[str] | None
    tune_log: str | PathLike[str] | None
    optimize: Literal["balanced", "ram", "speed"]
    max_arena: str | int | None
    feed_rows: bool
    keep_dead_channels: bool
    zephyr_confs: Sequence[str | PathLike[str]] | str | PathLike[str] | None
    zephyr_overlays: Sequence[str | PathLike[str]] | str | PathLike[str] | None
    snippets: Sequence[str] | str | None
    stack_size: str | int | None
    clock_mhz: int | None
    tcm: bool
    weights_region: str | None
    arena_region: str | None
    console: Literal["usb", "rtt"] | None


class Run(
    _RunAnalyzeGenerate,
    _RunGenerate,
    _RunValidate,
    _RunValidateAnalyze,
    _RunValidateGenerate,
    _RunValidateGenerateQuantize,
    _RunValidateAnalyzeGenerateQuantize,
    _RunValidateQuantize,
    _RunValidateAnalyzeGenerate,
    total=False,
):
    profile: bool
    beside: bool
    executor: Literal["aot", "vm"]
    rpc: str | None


class Validate(
    _RunValidate,
    _RunValidateAnalyze,
    _RunValidateGenerate,
    _RunValidateGenerateQuantize,
    _RunValidateAnalyzeGenerateQuantize,
    _RunValidateQuantize,
    _ValidateQuantize,
    _ValidateGenerateQuantize,
    _RunValidateAnalyzeGenerate,
    total=False,
):
    limit: str | int | None
    keyword: str | None
    threshold: float | None
    min_accuracy: str | float | None


class Analyze(
    _RunAnalyzeGenerate,
    _RunValidateAnalyze,
    _RunValidateAnalyzeGenerateQuantize,
    _RunValidateAnalyzeGenerate,
    total=False,
):
    sort: Literal["time", "energy"]


class Generate(
    _RunAnalyzeGenerate,
    _RunGenerate,
    _RunValidateGenerate,
    _RunValidateGenerateQuantize,
    _RunValidateAnalyzeGenerateQuantize,
    _ValidateGenerateQuantize,
    _RunValidateAnalyzeGenerate,
    total=False,
):
    layout: Literal["cmake", "arduino"]


class Quantize(
    _RunValidateGenerateQuantize,
    _RunValidateAnalyzeGenerateQuantize,
    _RunValidateQuantize,
    _ValidateQuantize,
    _ValidateGenerateQuantize,
    total=False,
):
    calibration_samples: str | int | None
    activations: Literal["int8", "int16"]
    calibration: Literal["minmax", "percentile"] | None
    int16: Sequence[str | int] | None
    keep_float: Sequence[str | int] | None
    search: bool
    per_tensor: bool
    float_io: bool
