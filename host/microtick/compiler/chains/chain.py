"""A chain as one operator: a loop over a table that says which band runs next, and on what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from microtick.compiler.backend.c_call import define, define_layer, parameter
from microtick.compiler.builder import Buffer, KernelBuilder, Operator
from microtick.compiler.chains.feed import Feed
from microtick.compiler.chains.stage import Stage
from microtick.compiler.chains.timetable import Timetable, Turn
from microtick.compiler.graph import Node
from microtick.compiler.kernels.helpers import c_helpers
from microtick.compiler.kernels.schedule import Candidate
from microtick.compiler.operators.layout import compact
from microtick.compiler.tensor import Tensor
from microtick.model.c_api import c_type

_LOOP = """({parameters})
{{{prologue}
  for (const {entry} *turn = {first}; turn != turns + {length}; turn += {width}) {{
    switch (turn[0]) {{
{cases}
    }}
  }}
}}"""
_PART = """
  const uint32_t part = (*{fed} + {piece_bytes} - 1) / {piece_bytes}; /* the pieces so far */"""
_CASE = "    case {}:{}\n      {};\n      break;"


@dataclass(frozen=True, eq=False)
class Chain(Operator):
    """It is made for the device alone: the VM runs the layers that it holds."""

    stages: Sequence[Stage]
    timetable: Timetable

    @property
    def macs(self) -> int:
        return sum(stage.node.macs for stage in self.stages)

    def define(self, k: KernelBuilder, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        timetable, calls = self.timetable, _Calls(k, self.timetable, [*inputs, *outputs])
        in_order = sorted(timetable.turns, key=lambda turn: self.stages.index(turn.stage))
        examples = {turn.band.node: turn for turn in in_order if turn.stage is not timetable.feeder}
        cases = {node: case for case, node in enumerate(examples, 1)}
        rows, parts = list[list[int]](), [0]
        for index, turn in enumerate(timetable.turns):
            if turn.stage is timetable.feeder:
                parts.append(len(rows))
            else:
                rows.append([cases[turn.band.node], *timetable.offsets(index)])
            rows += [[0, *slide] for slide in timetable.slides_after(index)]
        width = max(map(len, rows))
        table = k.constant("turns", compact(np.array([r + [0] * (width - len(r)) for r in rows])))
        texts = [_CASE.format(0, "", calls.slide())] if any(not r[0] for r in rows) else []
        for node, turn in examples.items():
            comment = f" /* the chain's layer {self.stages.index(turn.stage)} */"
            texts.append(_CASE.format(cases[node], comment, calls.band(turn)))
        prologue, start, stop = "", "turns", str(table.size)
        if isinstance(feed := (first := self.stages[0].node).op, Feed):
            ends = k.constant("parts", compact(np.array([*parts, len(rows)]) * width))
            calls.buffers |= dict.fromkeys([ends, inputs[0]])
            prologue = _PART.format(fed=inputs[0].name, piece_bytes=feed.piece_bytes)
            start, stop = "turns + parts[part]", "parts[part + 1]"
            if whole := [buffer for buffer in outputs if buffer.tensor in first.outputs]:
                feed.define(k, [], whole)
        loop = _LOOP.format(
            prologue=prologue,
            first=start,
            length=stop,
            parameters=", ".join(map(parameter, [table, *calls.buffers])),
            entry=c_type(table.dtype),
            width=width,
            cases="\n".join(texts),
        )
        summary = "Each turn is a case, and the offsets of its operands"
        name = define(k, "MT_INLINE", "mt_chain", summary, loop)
        k.call(name, *(buffer.address() for buffer in (table, *calls.buffers)))
        for source in inputs:
            k.may_overwrite(source, timetable.lead(outputs[0].tensor, source.tensor))


def pieces_of(first: Candidate, offsets: Mapping[Tensor, int]) -> tuple[int, list[int]]:
    """From the layer that takes the rows: the bytes of a piece, and each one's place."""
    node = (first.holds or [first])[0].node
    (fed,), chain = node.outputs, first.node.op
    if not isinstance(chain, Chain):
        return fed.nbytes, [offsets[fed]]
    assert isinstance(node.op, Feed)
    rows = (buffer.tensor for buffer in first.kernel.buffers if buffer.name == "rows")
    start, table = offsets[fed if fed in offsets else next(rows)], chain.timetable
    turns = (index for index, turn in enumerate(table.turns) if turn.stage is table.feeder)
    return node.op.piece_bytes, [start + table.offsets(index)[-1] for index in turns]


def chain_node(stages: Sequence[Stage], outputs: Sequence[Tensor]) -> Node:
    """`outputs` are the results that are needed afterwards. The first may trail an input."""
    spans = [span for stage in stages for band in stage.bands for span in band.spans]
    written = {band.spans[-1].tensor for stage in stages for band in stage.bands}
    read = (span.tensor for span in spans if span.tensor.data is None)
    inputs = tuple(tensor for tensor in dict.fromkeys(read) if tensor not in written)
    chain = Chain(stages, Timetable(stages, outputs))
    return Node(stages[-1].node.name, "CHAIN", chain, inputs, tuple(outputs))


class _Calls:
    """Writes the statements of a chain's loop, and gathers the `buffers` that they name."""

    def __init__(self, k: KernelBuilder, timetable: Timetable, whole: Sequence[Buffer]) -> None:
        self._k, self._timetable = k, timetable
        self._whole = {buffer.tensor: buffer for buffer in whole}
        self._constants: dict[tuple[str, bytes], Buffer] = {}
        words = max(timetable.workspace_bytes // timetable.alignment, 1)
        self._workspace = k.scratch("rows", (words,), f"uint{8 * timetable.alignment}")
        self.buffers: dict[Buffer, None] = {}
        k.require(c_helpers("chain.h"))

    def slide(self) -> str:
        rows, function = self._workspace.name, "mt_slide"
        if self._timetable.is_compact:
            self._k.require(c_helpers("chain_move.h"))
            function = "mt_displace"
        return f"{function}(mt_at({rows}, turn[1]), mt_at({rows}, turn[2]), turn[3])"

    def band(self, turn: Turn) -> str:
        k, (stage, band) = self._k, turn
        kernel, operands = stage.kernels[band.node], band.node.inputs + band.node.outputs

        def argument(buffer: Buffer) -> str:
            offset: int | str = 0
            if buffer.role == "constant":
                home = self._home(buffer.tensor)
            elif buffer.role == "scratch":
                home = self._workspace
                offset = self._timetable.scratch_offset(stage) + stage.scratch[0][buffer.tensor]
            else:
                position = operands.index(buffer.tensor)
                home, offset = self._home(band.spans[position].tensor), f"turn[{position + 1}]"
            self.buffers[home] = None
            k.overreads(home, kernel.overread_bytes.get(buffer, 0))
            return home.name if buffer.role == "constant" else f"mt_at({home.name}, {offset})"

        name = define_layer(k, "mt_rows", band.node, kernel)
        return f"{name}({', '.join(map(argument, kernel.buffers))})"

    def _home(self, tensor: Tensor) -> Buffer:
        if tensor.data is None:
            return self._workspace if self._timetable.is_buffered(tensor) else self._whole[tensor]
        content = tensor.dtype, tensor.data.tobytes()
        if content not in self._constants:
            self._constants[content] = self._k.constant("weights", tensor.data)
        return self._constants[content]
