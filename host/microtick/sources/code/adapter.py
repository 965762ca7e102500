"""The model that calls the user's function."""

import itertools
from dataclasses import replace
from pathlib import Path

from microtick.errors import UsageError
from microtick.model import CompiledModel, Isa
from microtick.model.c_api import fill_c, header
from microtick.model.code import UserCode
from microtick.model.names import symbol_prefix

_TEMPLATE = Path(__file__).with_name("adapter.c.j2")
# The most that any runtime asks of its buffers.
_ALIGNMENT = 16


def adapt(code: UserCode, isa: Isa, reference: CompiledModel | None) -> CompiledModel:
    """It has the reference's inputs and outputs, each in memory of its own."""
    # The code may well have a NAME_run or a NAME_reset of its own.
    name = symbol_prefix(None, f"timed_{code.calls.title}")
    model = CompiledModel(name, "", isa, {}, (), (), 0, _ALIGNMENT, code=code)
    if reference:
        if reference.stateful and not code.calls.setup:
            raise UsageError(
                f"{reference.name} keeps state, and each run must start from its initial one",
                fix="name a function that resets it with --setup",
            )
        tensors = reference.inputs + reference.outputs
        sizes = (each.nbytes + -each.nbytes % _ALIGNMENT for each in tensors)
        *offsets, arena_bytes = itertools.accumulate(sizes, initial=0)
        placed = tuple(replace(each, offset=at) for each, at in zip(tensors, offsets, strict=True))
        model = replace(
            model,
            sha256=reference.sha256,
            inputs=placed[: len(reference.inputs)],
            outputs=placed[len(reference.inputs) :],
            arena_bytes=arena_bytes,
            macs=reference.macs,
            stateful=reference.stateful,
            recorded=reference.recorded,
        )
    return replace(model, files={f"{name}.h": header(model), f"{name}.c": fill_c(_TEMPLATE, model)})
