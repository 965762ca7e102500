"""What the user asked to be done to the samples, on their way from a file to a tensor."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from microtick.errors import UsageError
from microtick.model import TensorInfo
from microtick.model.recorded import flag_of

Medium = Literal["pictures", "sound", "numbers"]

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff")
SOUND_SUFFIXES = (".wav", ".flac")
BACKGROUNDS = "white|black|#RRGGBB|drop"

_OPTIONS_FOR: dict[Medium, tuple[str, ...]] = {
    "pictures": ("background", "pixel_levels", "pixel_range", "pixel_mean", "pixel_std", "crop"),
    "sound": ("sample_rate", "channel", "fit_length"),
    "numbers": ("bin_dtype", "values"),
}
_BEFORE_PREPROCESS = ("background", "pixel_levels", "sample_rate", "channel")


@dataclass(frozen=True)
class Preparation:
    """Each field but the last two is the option of that name."""

    bin_dtype: str | None = None
    values: Literal["real", "stored"] | None = None
    background: str | None = None
    pixel_levels: Sequence[float] | None = None
    pixel_range: Sequence[float] | None = None
    pixel_mean: Sequence[float] | float | None = None
    pixel_std: Sequence[float] | float | None = None
    crop: bool = False
    sample_rate: int | None = None
    channel: int | None = None
    fit_length: bool = False
    preprocess: Path | Callable[..., Any] | None = None
    columns: str | Sequence[str] | None = None
    label_column: str | None = None
    stride: int | None = None
    classes: Path | Sequence[str] | None = None
    inherited: Collection[str] = ()
    """The options that the model's file gave, and not the user."""
    time_axis: int | None = None
    """Of a stream, along which a recording may have any length."""

    def __post_init__(self) -> None:
        for flag, ends in (
            ("--pixel-range", self.pixel_range),
            ("--pixel-levels", self.pixel_levels),
        ):
            if ends is not None and not len(ends) == len({*ends}) == 2:
                raise _refusal(f"{flag} takes two values", "give black and white, as in 0,255")
        spellings = BACKGROUNDS.replace("RRGGBB", "[0-9a-f]{6}")
        if self.background is not None and not re.fullmatch(spellings, self.background.lower()):
            raise _refusal(f"--background {self.background!r} is no ground", f"give {BACKGROUNDS}")
        if self.columns is not None and not all(self.column_names or [""]):
            raise _refusal("--columns has an empty name", "give them as in ax,ay,az")
        for flag, given in (("--label-column", self.label_column), ("--stride", self.stride)):
            if given is not None and self.columns is None:
                raise _refusal(f"{flag} is for a sensor's log", "name its channels with --columns")
        if self.stride and self.time_axis is not None:
            raise _refusal("--stride does not apply with --stream", "leave it out")
        if (self.channel or 0) < 0:
            raise _refusal("--channel counts from 0", "give 0 for the left, or 1 for the right")
        if self.pixel_std is not None and not (np.ravel(self.pixel_std) > 0).all():
            raise _refusal("--pixel-std is a divisor", "give values above 0")

    @property
    def column_names(self) -> list[str]:
        given = self.columns.split(",") if isinstance(self.columns, str) else self.columns
        return [name.strip() for name in given or ()]

    @property
    def scales_pixels(self) -> bool:
        return bool(self.pixel_range or self.pixel_mean or self.pixel_std)

    def stretched(self, tensor: TensorInfo, size: int) -> TensorInfo:
        """For a stream, with the steps that so many values make. A rest then fails to fit."""
        if self.time_axis is None:
            return tensor
        shape = list(tensor.shape)
        shape[self.time_axis] = max(size * shape[self.time_axis] // math.prod(shape), 1)
        return replace(tensor, shape=tuple(shape))

    def check_applies(self, media: Collection[Medium]) -> None:
        """An option that changed nothing would pass for one that did."""
        for medium, names in _OPTIONS_FOR.items():
            for name in names:
                if getattr(self, name) is getattr(_UNSET, name) or name in self.inherited:
                    continue
                problem = f"{flag_of(name)} does not apply"
                paces_a_stream = name == "sample_rate" and self.time_axis is not None
                if medium not in media and not paces_a_stream:
                    raise _refusal(f"{problem} to samples that are not {medium}", "leave it out")
                if self.preprocess and name not in _BEFORE_PREPROCESS:
                    raise _refusal(f"{problem} with --preprocess", "do that in your function")


_UNSET = Preparation()


def _refusal(cause: str, fix: str) -> UsageError:
    return UsageError(cause, fix=fix)


def medium_of(path: Path) -> Medium:
    suffix = path.suffix.lower()
    if suffix in PICTURE_SUFFIXES:
        return "pictures"
    return "sound" if suffix in SOUND_SUFFIXES else "numbers"
