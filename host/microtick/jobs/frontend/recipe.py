"""What a front end computes, and each library's conventions for it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from microtick.errors import UsageError

Kind = Literal["logmel", "mfcc", "spectrum"]

# The compiler's own limits on a transform and on a tensor are further out.
_MAX_FFT, _MAX_VALUES = 2**14, 2**24
_OF_MELS = ("fmin", "fmax", "mel_scale", "mel_norm")


@dataclass(frozen=True)
class Recipe:
    kind: Kind
    rate: int = 16000
    window: int = 1024
    hop: int = 512
    frames: int = 30
    mels: int = 40
    fft: int = 0
    """0 leaves it to `pads_to_power_of_two`."""
    window_function: Literal["hann", "hamming", "blackman", "rectangular"] = "hann"
    symmetric: bool = False
    pre_emphasis: float = 0
    power: Literal[1, 2] = 2
    fmin: float = 0
    fmax: float = math.inf
    """Infinity stands for half the rate."""
    mel_scale: Literal["htk", "slaney", "tensorflow"] = "htk"
    mel_norm: Literal["none", "slaney"] = "none"
    log: Literal["ln", "log10", "db", "none"] = "ln"
    floor: float = 1e-6
    floor_mode: Literal["max", "add"] = "max"
    scale: float = 1
    offset: float = 0
    clip: tuple[float, float] | None = None
    coefficients: int = 0
    """0 keeps as many as there are mels."""
    # Only a library sets these.
    pads_to_power_of_two: bool = False
    divides_by_window: bool = False
    has_orthonormal_dct: bool = True

    @property
    def samples(self) -> int:
        return self.window + (self.frames - 1) * self.hop

    @property
    def bins(self) -> int:
        return self.fft // 2 + 1

    @property
    def features(self) -> int:
        return {"spectrum": self.bins, "logmel": self.mels, "mfcc": self.coefficients}[self.kind]


@dataclass(frozen=True)
class Library:
    conventions: Mapping[str, Any]
    note: str = ""
    """What it may do that a stream cannot."""


_WHOLE_CLIP = (
    "This is {} with center=False and top_db=None. Centre padding needs samples that have not "
    "come yet, and top_db the loudest value of the whole clip, so neither can be streamed."
)
_DECIBELS = {"log": "db", "floor": 1e-10}
_TF_SIGNAL = {"mel_scale": "tensorflow", "pads_to_power_of_two": True, "has_orthonormal_dct": False}
LIBRARIES = {
    "librosa": Library(
        _DECIBELS | {"mel_scale": "slaney", "mel_norm": "slaney"}, _WHOLE_CLIP.format("librosa")
    ),
    "torchaudio": Library(_DECIBELS, _WHOLE_CLIP.format("torchaudio")),
    "tensorflow": Library(
        _TF_SIGNAL | {"power": 1, "fmin": 125, "fmax": 3800, "floor_mode": "add"},
        "This is tf.signal with pad_end=False, since a stream has no end to pad.",
    ),
    "mlperf": Library(
        _TF_SIGNAL
        | {"window_function": "hamming", "symmetric": True, "pre_emphasis": 1 - 2**-5}
        | {"divides_by_window": True, "log": "db", "floor": 1e-30}
        | {"scale": 1 / 64, "offset": 52 / 64, "clip": (0, 1)},
        "Samples are divided by 32,768, as in MLPerf's firmware. A stream cannot divide by a "
        "clip's peak.",
    ),
}


def recipe_of(kind: Kind, like: str | None, given: Mapping[str, Any]) -> Recipe:
    """`given` has the options that the user set, which go before the library's."""
    recipe = Recipe(kind, **LIBRARIES[like].conventions) if like else Recipe(kind)
    if kind == "spectrum" and given.get("log", "none") == "none":
        recipe = replace(recipe, log="none", scale=1, offset=0, clip=None)
    recipe = replace(recipe, **given)
    idle = dict.fromkeys(_OF_MELS * (kind == "spectrum"), "a spectrum has no mel bands")
    idle |= dict.fromkeys(["coefficients"] * (kind != "mfcc"), "only mfcc has coefficients")
    idle |= dict.fromkeys(["floor", "floor_mode"] * (recipe.log == "none"), "there is no --log")
    for name in sorted(idle.keys() & given):
        _require(False, f"--{name.replace('_', '-')} does not apply, since {idle[name]}")
    least = recipe.window
    usual = 1 << (least - 1).bit_length() if recipe.pads_to_power_of_two else least
    recipe = replace(
        recipe,
        fft=recipe.fft or usual,
        fmax=given.get("fmax", recipe.rate / 2 if math.isinf(recipe.fmax) else recipe.fmax),
        coefficients=recipe.coefficients or recipe.mels,
    )
    _check(recipe)
    return recipe


def _check(r: Recipe) -> None:
    _require(r.window <= r.fft, f"--fft {r.fft} is shorter than --window {r.window}")
    _require(r.fft % 2 == 0, f"a transform of {r.fft} points is odd; give --fft {r.fft + 1}")
    _require(r.fft <= _MAX_FFT, f"a transform of {r.fft:,} points is longer than {_MAX_FFT:,}")
    _require(
        max(r.samples, r.frames * r.fft) <= _MAX_VALUES,
        f"{r.frames:,} frames of {r.samples:,} samples are too many for a microcontroller",
    )
    _require(r.floor > 0, "--floor must be above 0, or silence has no logarithm")
    _require(not r.clip or r.clip[0] < r.clip[1], "--clip takes the lower bound first")
    if r.kind != "spectrum":
        _require(r.mels <= r.bins, f"--mels {r.mels} is more than the {r.bins} bins of the FFT")
        _require(r.coefficients <= r.mels, f"--coefficients is more than the {r.mels} mels")
        _require(
            0 <= r.fmin < r.fmax <= r.rate / 2,
            f"bands from --fmin {r.fmin:g} to --fmax {r.fmax:g} Hz do not rise within 0 to "
            f"{r.rate / 2:g} Hz, which is half of --rate",
        )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise UsageError(message)
