"""Saying how small a model's arena can get, and what sets that floor."""

from collections.abc import Iterator
from contextlib import contextmanager

from microtick.errors import CheckError, MicrotickError
from microtick.jobs.describe import live_bytes
from microtick.jobs.stages.deployment import Compiled
from microtick.model import CompiledModel
from microtick.results.text import layer_name
from microtick.targets.firmware.placement import Placement


@contextmanager
def naming_the_floor(compiled: Compiled) -> Iterator[None]:
    """Adds to a refusal how small the arena can get, where the planner has gone that far."""
    options, model = compiled.options, compiled.model
    try:
        yield
    except CheckError as error:
        is_least = options.max_arena and model.arena_bytes > options.max_arena
        if not is_least or not excess_bytes(error, compiled.deployment.placement):
            raise
        fix = "; ".join(filter(None, [least_arena(model), error.fix]))
        raise CheckError(error.cause, fix=fix, kind=error.kind, details=error.details) from error


def excess_bytes(error: MicrotickError, placement: Placement) -> int:
    """By how much the memory that holds the arena is too small, if that is the error."""
    fit = error.details.get("fit")
    if not isinstance(fit, dict) or fit["memory"] != placement.arena_memory:
        return 0
    return int(fit["needed_bytes"] - fit["available_bytes"])


def least_arena(model: CompiledModel) -> str:
    """For the least plan: its arena, the largest thing in it at the peak, and what would help."""
    live = live_bytes(model)
    peak = live.index(max(live)) if live else 0
    at_peak = [each for each in model.allocations if each.first_layer <= peak <= each.last_layer]
    largest = max(at_peak, key=lambda each: each.nbytes)
    size, name = f"{largest.nbytes:,} bytes", layer_name(largest.name)
    if largest.kind in ("input", "output", "state"):
        cause = f"the {largest.kind} {name} ({size}), which is whole"
        cure = f"a smaller {largest.kind}"
    else:
        layer = model.layers[peak]
        cause = f"the tensor {name} ({size}), which is whole during"
        if largest.kind == "scratch":
            cause = f"the {'rows' if layer.op == 'CHAIN' else 'scratch'} ({size}) of"
        cause += f" layer {layer_name(layer.name)} ({layer.op})"
        cure = "a smaller image or fewer channels there"
    edges = (tensor for tensor in model.inputs + model.outputs if tensor.name == largest.name)
    types = {layer.output.dtype for layer in model.unchained_layers if layer.macs}
    if "float32" in types:
        cure = f"quantising the model to int8, which takes about a quarter, or {cure}"
    elif any(tensor.dtype == "float32" for tensor in edges):
        cure = f"an int8 {largest.kind}, which takes a quarter, or a smaller one"
    images = {tensor.name for tensor in model.inputs if len(tensor.shape) > 2}
    if images & {each.name for each in at_peak} and not (
        model.feed or model.stream or model.frontend
    ):
        cure = f"--feed-rows, which takes the input a few rows at a time, or {cure}"
    return f"its least arena is {model.arena_bytes:,} bytes, set by {cause}; try {cure}"
