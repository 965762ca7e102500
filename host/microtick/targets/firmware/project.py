"""A firmware project as text, before it is written anywhere."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from microtick.errors import UsageError
from microtick.model import DTYPE_BYTES, CompiledModel, Layer, TensorInfo
from microtick.system.files import read_text
from microtick.system.resources import FIRMWARE_TEMPLATES
from microtick.targets.boards import Board
from microtick.targets.boards.banks import offered_banks, one_bank
from microtick.targets.boards.chips import all_series
from microtick.targets.firmware import fit, manifest
from microtick.targets.firmware.code.render import render_code
from microtick.targets.firmware.manifest import Manifest
from microtick.targets.firmware.needs import needs_of
from microtick.targets.firmware.options import FirmwareOptions, Vectors
from microtick.targets.firmware.placement import placement_of
from microtick.targets.firmware.templates import render_tree

MODEL_FLAGS = ("-O2", "-std=gnu99", "-fno-strict-aliasing", "-ffp-contract=off")
"""What the model is compiled with on every platform, beside the core's flags."""

# Some exporters join the names of all fused operators. The report carries each name.
_MAX_LAYER_NAME = 200


@dataclass(frozen=True)
class RenderedProject:
    board: Board
    manifest: Manifest
    files: Mapping[str, str]
    """Text by path within the project."""


def render_model_folder(model: CompiledModel, definitions: tuple[str, ...] = ()) -> dict[str, str]:
    """The model's sources, as a CMake library and a Zephyr module."""
    needs = needs_of(model)
    context = {
        "model": model,
        "needs": needs,
        "library": manifest.library_of(model.name),
        "sources": sorted(path for path in model.files if path.endswith(".c")),
        "definitions": definitions,
    }
    files = {**model.files, **render_tree("model", "", context)}
    if needs.libm:
        script = FIRMWARE_TEMPLATES / "zephyr/cmake/picolibc.cmake"
        files["zephyr/modules/modules.cmake"] = script.read_text(encoding="utf-8")
    return files


def render_arduino_library(model: CompiledModel) -> dict[str, str]:
    """PlatformIO takes this layout too."""
    return _under("src", model.files) | render_tree("arduino", "", {"model": model})


def render_project(
    model: CompiledModel, board: Board, options: FirmwareOptions, vectors: Vectors | None = None
) -> RenderedProject:
    """Standalone firmware without `vectors` runs on zeros, and does not check its output."""
    options.check(board)
    if options.layers and not model.layers:
        raise UsageError(f"--layers does not apply: {model.name} has no layers")
    fit.check_model(model, board, options)
    vectors = vectors or Vectors(tuple(bytes(tensor.nbytes) for tensor in model.inputs))
    _check_sizes("input", vectors.inputs, model.inputs, vectors.hops)
    if vectors.expected is not None:
        _check_sizes("output", vectors.expected, model.outputs, vectors.hops)
    vectors = replace(vectors, inputs=model.as_taken(vectors.inputs))

    layers = model.layers if options.layers or options.mode == "rpc" else ()
    placement = placement_of(board, options)
    banks = offered_banks(board)
    bank = one_bank(banks, model, options.stack_bytes or 0)
    context = {
        "model": model,
        "board": board,
        "board_files": _board_files(board),
        "chip_series": all_series(),
        "options": options,
        "placement": placement,
        "ram_bank": bank if bank and bank != banks[0] else None,
        "hz": options.hz(board),
        "layers": layers,
        "vectors": vectors,
        "tolerances": vectors.tolerances or (0,) * len(model.outputs),
        "dtype_bytes": DTYPE_BYTES,
        "description": _describe(model, board, options, layers if options.layers else ()),
        "library": manifest.library_of(model.name),
        "model_flags": MODEL_FLAGS,
    }
    facts = Manifest(
        options.platform,
        options.mode,
        options.hz(board),
        model.name,
        model.sha256,
        model.macs,
        model.arena_bytes,
        calls=model.code.calls if model.code else None,
        placement=placement,
    )
    files = {
        manifest.FILE: facts.to_text(),
        **_under("model", render_model_folder(model, options.definitions)),
        **board_folder(board),
        **render_tree("project", "", context),
        **render_tree(options.platform, "", context),
        **render_tree("common", "src/", context, recurse=False),
        **render_tree(f"common/{options.mode}", "src/", context),
        **render_feeder(model, "src/"),
    }
    if board.kind != "host":
        family = board.cpu.family
        parts = ["mcu", family, f"{family}/{options.platform}"]
        if board.baremetal and options.platform == "baremetal":
            parts.append(f"uarts/{board.baremetal.uart}")
        for part in parts:
            files |= render_tree(f"common/{part}", "src/", context, recurse=False)
    if model.code:
        files |= render_code(model, model.code, on_host=board.kind == "host")
    return RenderedProject(board, facts, files)


def render_feeder(model: CompiledModel, folder: str) -> dict[str, str]:
    return render_tree("common/feed", folder, {"model": model}) if model.feed else {}


def board_folder(board: Board) -> dict[str, str]:
    return _under(manifest.BOARD_FOLDER, {"board.toml": board.toml, **_board_files(board)})


def _board_files(board: Board) -> dict[str, str]:
    return {name: read_text(board.folder / name) for name in board.files}


def _under(folder: str, files: Mapping[str, str]) -> dict[str, str]:
    return {f"{folder}/{path}": text for path, text in files.items()}


def _check_sizes(
    role: str, data: tuple[bytes, ...], tensors: tuple[TensorInfo, ...], hops: int
) -> None:
    given, needed = [len(item) for item in data], [hops * tensor.nbytes for tensor in tensors]
    if given != needed:
        raise UsageError(f"the model's {role}s have {needed} bytes, not {given}", kind="input")


def _describe(
    model: CompiledModel, board: Board, options: FirmwareOptions, layers: tuple[Layer, ...]
) -> str:
    return describe(
        board,
        options,
        model=model.title,
        **({"function": model.code.calls.timed.name} if model.code else {}),
        **({"feed": asdict(model.feed)} if model.feed else {}),
        sha256=model.sha256,
        macs=model.macs,
        arena_bytes=model.arena_bytes,
        outputs=[[each.name, each.shape, each.dtype, each.nbytes] for each in model.outputs],
        layers=[[each.name[:_MAX_LAYER_NAME], each.op, each.macs] for each in layers],
    )


def describe(board: Board, options: FirmwareOptions, **subject: object) -> str:
    """The "firmware" member of a report, which docs/internals/wire-protocol.md specifies."""
    description = {
        "board": board.name,
        "platform": options.platform,
        "clock": board.clock.source,
        "unit": board.clock.unit,
        "hz": options.hz(board),
        "revisions": [[each.id, each.name, each.max_hz] for each in board.revisions],
        "ratings": {
            name: [each.names, each.max_mhz]
            for name, each in board.readings.items()
            if each.names or each.max_mhz
        },
    }
    return json.dumps(description | subject, separators=(",", ":"))
