"""A layer as a chain holds it: its bands, and their kernels."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from microtick.compiler.builder import Kernel, ceil_to
from microtick.compiler.chains.bands import Band
from microtick.compiler.graph import Node
from microtick.compiler.kernels.schedule import Candidate
from microtick.compiler.tensor import Tensor
from microtick.model import DTYPE_BYTES

WORD_BYTES = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage(Candidate):
    bands: tuple[Band, ...]
    usual: Candidate
    """That of the commonest band."""

    @cached_property
    def form(self) -> Hashable:
        """Stages of one form differ in their constants, which seldom change what they need."""
        kinds = dict.fromkeys(band.node for band in self.bands)
        types = ((t.shape, t.dtype) for node in kinds for t in node.inputs + node.outputs)
        op = self.node.op
        return type(op), getattr(op, "window", None), self.name, *types

    @cached_property
    def kernels(self) -> Mapping[Node, Kernel]:
        """For each kind of band."""
        return {node: self.build(node) for node in dict.fromkeys(band.node for band in self.bands)}

    @cached_property
    def scratch(self) -> tuple[Mapping[Tensor, int], int]:
        """Where each kernel's scratch is in an area that they take turns in, and its size."""
        offsets, nbytes = {}, 0
        for kernel in self.kernels.values():
            end = 0
            for tensor in (buffer.tensor for buffer in kernel.buffers if buffer.role == "scratch"):
                offsets[tensor] = ceil_to(end, alignment(tensor))
                end = offsets[tensor] + tensor.nbytes
            nbytes = max(nbytes, end)
        return offsets, ceil_to(nbytes, WORD_BYTES)

    @cached_property
    def alignment(self) -> int:
        buffers = (buffer for kernel in self.kernels.values() for buffer in kernel.buffers)
        return max(alignment(buffer.tensor) for buffer in buffers if buffer.role != "constant")

    def _constants(self) -> Iterator[tuple[Tensor, int]]:
        """Also those of which each band is given a part."""
        yield from super()._constants()
        most = max((n for k in self.kernels.values() for n in k.overread_bytes.values()), default=0)
        read = dict.fromkeys(span.tensor for band in self.bands for span in band.spans)
        yield from ((tensor, most) for tensor in read if tensor.data is not None)


def alignment(tensor: Tensor) -> int:
    return max(WORD_BYTES, DTYPE_BYTES[tensor.dtype])
