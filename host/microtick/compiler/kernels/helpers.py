"""The C helpers that are kept as `.h` files beside the kernels."""

import functools
from importlib import resources


@functools.cache
def c_helpers(path: str) -> str:
    """`path` is relative to this package."""
    return resources.files(__package__).joinpath(path).read_text(encoding="utf-8")
