"""What a model is fed: seeded data, the user's files and arrays, and data sets."""

from microtick.inputs.given import GivenInput, given_inputs
from microtick.inputs.seeded import seeded_inputs

__all__ = ["GivenInput", "given_inputs", "seeded_inputs"]
