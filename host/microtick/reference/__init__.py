"""What the output should be, by the host's reckoning, and whether the device's agrees."""

from microtick.reference.check import Mismatch, largest_difference
from microtick.reference.expected import Expected, Reference

__all__ = ["Expected", "Mismatch", "Reference", "largest_difference"]
