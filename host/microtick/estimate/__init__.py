"""Estimates a board's cycles by executing the compiled model under a cost model."""

from microtick.estimate.cycles import Cycles, Estimate
from microtick.estimate.inference import estimate_model

__all__ = ["Cycles", "Estimate", "estimate_model"]
