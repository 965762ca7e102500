"""How a caller hands an input over by rows, so that the arena need not hold it whole."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RowFeed:
    input: int
    """Its index among the model's inputs."""
    rows: int
    row_bytes: int
    rows_per_call: int
    """As microtick's own firmware feeds them."""
    planes: int = 1
    """The channels that the model's file keeps apart, and that a row has side by side."""
