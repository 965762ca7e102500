"""What a compiled model is, whoever compiled it, and what it is compiled for."""

from microtick.model.compiled import (
    DTYPE_BYTES,
    FRONTEND,
    VM,
    Allocation,
    Array,
    CompiledModel,
    FixedInput,
    Frontend,
    Layer,
    Quantization,
    TensorInfo,
)
from microtick.model.feed import RowFeed
from microtick.model.recorded import Recorded
from microtick.model.stream import Stream
from microtick.model.target import Isa, Pipeline, Target
