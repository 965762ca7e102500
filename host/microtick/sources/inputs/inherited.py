"""The options that a model's file records, held against those that the user gave."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from microtick.errors import UsageError
from microtick.model.recorded import Recorded, as_typed, flag_of
from microtick.sources.inputs.classes import given_names


def inherited(given: Mapping[str, Any], recorded: Recorded) -> dict[str, Any]:
    """The options that only the file gives. One that contradicts it is refused."""
    unset = set()
    for name, stored in recorded.implied.items():
        paces_features = name == "sample_rate" and recorded.takes_features
        if name not in given or (paces_features and not given["preprocess"]):
            continue
        ours = given_names(given[name]) if name == "classes" else given[name]
        if ours is None or ours is False:
            unset.add(name)
        elif not _agree(name, ours, stored):
            flag, is_rate = flag_of(name), name == "sample_rate"
            said = f"a rate of {stored:,} Hz" if is_rate else f"{flag} {as_typed(stored)}"
            raise UsageError(
                f"the model records {said}, and {flag} is {as_typed(ours)}",
                fix="leave it out, or make the model's file again if the record is wrong",
            )
    return {name: value for name, value in recorded.known.items() if name in unset}


def _agree(name: str, ours: Any, stored: Any) -> bool:
    if name == "classes":
        return bool(ours == given_names(stored))
    if name == "background":
        return bool(ours.lower() == stored.lower())
    # One value stands for every channel.
    fits = np.size(ours) == np.size(stored) or 1 in (np.size(ours), np.size(stored))
    return fits and bool(np.allclose(ours, stored, rtol=1e-6, atol=0))
