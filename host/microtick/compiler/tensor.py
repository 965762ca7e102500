"""A value of a graph, constant or computed."""

import math
from dataclasses import dataclass, field

from microtick.model import DTYPE_BYTES, Array, Quantization


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str
    quantization: Quantization | None = None
    data: Array | None = field(default=None, repr=False)
    """The value of a constant."""
    source: int | str | None = None
    """The tensor of the model file that this one equals: its TFLite index or ONNX name."""
    kept_channels: tuple[int, ...] | None = None
    """Set where channels of the source's last axis were removed."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * DTYPE_BYTES[self.dtype]

    @property
    def scale(self) -> float:
        """Only a quantised tensor has one."""
        assert self.quantization
        return self.quantization.scale

    @property
    def zero_point(self) -> int:
        return self.quantization.zero_point if self.quantization else 0
