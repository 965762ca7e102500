"""What a model is fed: seeded data, the user's files and arrays, and data sets."""

from microtick.sources.inputs.given import given_inputs
from microtick.sources.inputs.seeded import seeded_inputs
