"""Runs a compiled model on the costed machine."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from microtick.errors import CheckError, DeviceError
from microtick.model import CompiledModel, TensorInfo
from microtick.system import progress
from microtick.targets.boards.banks import one_bank
from microtick.targets.estimate import code_image
from microtick.targets.estimate.calls import tracked
from microtick.targets.estimate.chip import Chip
from microtick.targets.estimate.cycles import Cycles, InferenceCost
from microtick.targets.estimate.image import BareImage, build_image
from microtick.targets.estimate.machine import Machine
from microtick.targets.profile.names import functions_of
from microtick.targets.profile.stacks import CallTracker, Stacks

# Only there to end a model that never returns: over half a minute on the board, and many times
# what the slowest kernel takes.
_LEAST_INSTRUCTION_LIMIT = 4_000_000_000
_INSTRUCTION_LIMIT_PER_MAC = 200
# A second inference is not worth its time where warm caches could save less than this share.
_NEGLIGIBLE_SHARE = 0.01


def estimate_model(
    model: CompiledModel,
    inputs: Sequence[bytes],
    chip: Chip,
    *,
    layers: bool = False,
    profile: bool = False,
    instruction_limit: int | None = None,
    warmup: int = 1,
    runs: int = 1,
    earlier: Sequence[Sequence[bytes]] = (),
    watched: Sequence[int] = (),
    tolerance: float | None = None,
) -> InferenceCost:
    """Costs one inference from the model's initial state, and with `layers` each of its layers.

    The user's code keeps its state, so it is called as the firmware would, and the median counts.
    A stream takes the `earlier` hops first. The slowest hop counts, and the layers are the last's.
    `tolerance` is the share by which the figure may be too high, where that saves time.
    """
    with progress.step(f"Estimating cycles on {chip.name}"), code_image.explaining_failures(model):
        if model.code:
            image, reset = code_image.build_code_image(model, chip), code_image.RESET
        else:
            image = build_image(model, chip.core, in_tcm=bool(chip.tcm and chip.tcm.code_region))
            reset = f"{model.name}_reset"
        arena = _place_arena(model, image, chip)
        limit = instruction_limit or max(
            _LEAST_INSTRUCTION_LIMIT, _INSTRUCTION_LIMIT_PER_MAC * (model.macs or 0)
        )
        in_tcm = chip.tcm and chip.tcm.data_region
        data_tcm = range(arena, arena + model.arena_bytes) if in_tcm else range(0)
        machine = Machine(image, _as_linked(chip, model), limit, data_tcm)

        def prepare(state: bytes | None, given: Sequence[bytes]) -> None:
            if state is None:
                machine.call(reset, arena)
            else:
                machine.write(arena, state)
            for index, data in enumerate(model.as_taken(given)):
                if model.feed and index == model.feed.input:  # from flash, as the firmware does
                    machine.write(frame := image.flash_start + _frame_offset(image), data)
                    machine.call("mt_offer_rows", frame, 0, model.feed.rows)
                else:
                    machine.write(arena + model.inputs[index].offset, data)

        def read(tensor: TensorInfo) -> bytes:
            return machine.read(arena + tensor.offset, tensor.nbytes)

        def infer(
            state: bytes | None = None, given: Sequence[bytes] = inputs, traced: bool = profile
        ) -> tuple[Cycles, Stacks | None]:
            prepare(state, given)
            tracker = CallTracker(functions_of(image.elf)) if traced else None
            with tracked(machine, tracker) if tracker else nullcontext():
                status, cycles = machine.call(model.entry, arena)
            if status:
                message = f"no estimate: {model.title} returned {status:#x}"
                raise DeviceError(message, kind="model_failed")
            return cycles, tracker.stacks if tracker else None

        cycles, stacks = infer()
        outputs, state = [tuple(map(read, model.outputs))], None
        if earlier:
            outputs, slowest = [], None
            for hop in (*earlier, inputs):
                state = machine.read(arena, model.arena_bytes) if outputs else None
                spent, _ = infer(state, hop, traced=False)
                outputs.append(tuple(map(read, model.outputs)))
                if not slowest or spent.total > cycles.total:
                    cycles, slowest = spent, (state, hop)
            if profile and slowest:
                cycles, stacks = infer(*slowest)
        elif model.code:
            calls, before = [(cycles, stacks)], None
            # Once a call leaves the memory as it found it, every later one repeats that call.
            while len(calls) < warmup + runs:
                if before == (before := machine.read(image.ram_start, chip.ram_bytes)):
                    calls += calls[-1:] * (warmup + runs - len(calls))
                else:
                    calls.append(infer())
            cycles, stacks = sorted(calls[warmup:], key=lambda call: call[0].total)[runs // 2]
        elif _cycles_to_fill_caches(chip) > (tolerance or _NEGLIGIBLE_SHARE) * cycles.total:
            cycles, stacks = infer()  # the firmware times an inference that follows another

        def by_layer(state: bytes | None, given: Sequence[bytes]) -> list[tuple[Cycles, bytes]]:
            prepare(state, given)
            return [
                (machine.call(f"{model.entry}_layer", arena, index)[1], read(layer.output))
                for index, layer in enumerate(model.layers)
            ]

        each = by_layer(state, inputs) if layers else []
        seen: list[list[bytes]] = []
        for hop in (*earlier, inputs) if watched else ():
            run = by_layer(machine.read(arena, model.arena_bytes) if seen else None, hop)
            seen.append([*(run[index][1] for index in watched), *map(read, model.outputs)])
    costs, values = tuple(cost for cost, _ in each), tuple(value for _, value in each)
    linked = len(image.flash), len(image.ram)
    return InferenceCost(
        chip, cycles, outputs[-1], costs, values, stacks, tuple(outputs[:-1]), seen, linked
    )


def _as_linked(chip: Chip, model: CompiledModel) -> Chip:
    """A firmware that keeps to one bank of RAM meets no other."""
    if one_bank(chip.offered_banks, model):
        return replace(chip, memory=chip.memory.model_copy(update={"ram_banks": ()}))
    return chip


def _cycles_to_fill_caches(chip: Chip) -> int:
    memory = chip.memory
    setup = memory.xip.setup_cycles if memory.xip else 0
    lines = sum(cache.lines for cache in (memory.code_cache, memory.data_cache) if cache)
    return lines * (memory.word_wait_cycles + setup + memory.miss_cycles * memory.bus_divider)


def _frame_offset(image: BareImage) -> int:
    return len(image.flash) + -len(image.flash) % 8


def _place_arena(model: CompiledModel, image: BareImage, chip: Chip) -> int:
    offset = len(image.ram) + -len(image.ram) % model.arena_alignment
    fed = model.feed and _frame_offset(image) + model.inputs[model.feed.input].nbytes
    needs = [
        ("flash", fed or len(image.flash), chip.flash_bytes),
        ("RAM", offset + model.arena_bytes + len(image.flash) * chip.runs_from_ram, chip.ram_bytes),
    ]
    if (tcm := chip.tcm) and tcm.code_region and tcm.code_bytes:
        needs.append((tcm.code_region, len(image.tcm_code), tcm.code_bytes))
    if tcm and tcm.data_region and tcm.data_bytes:
        needs.append((tcm.data_region, model.arena_bytes, tcm.data_bytes))
    for memory, needed, available in needs:
        if needed > available:
            raise CheckError(
                f"no estimate: {model.title} needs {needed:,} bytes of {memory}, "
                f"and {chip.name} has {available:,}",
                kind="does_not_fit",
            )
    return image.ram_start + offset
