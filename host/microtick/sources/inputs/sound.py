"""A recording as the input of a model that takes a waveform."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from microtick.errors import UsageError
from microtick.model import Array, Quantization, TensorInfo
from microtick.sources.inputs.convert import (
    Converted,
    check_numbers,
    describe,
    input_error,
    long_axes,
    to_shape,
)
from microtick.sources.inputs.preparation import Preparation
from microtick.system.extras import import_extra

_FEATURES = (
    "if the model takes features, compute them on the device with --frontend FILE, or here with "
    "--preprocess FILE.py:FUNCTION"
)
# libsndfile reads what there is of a WAV file that was cut short, and only logs it. A recorder
# that writes to a pipe leaves a length of ten digits there.
_CUT_SHORT = re.compile(r"^data : \d{1,9} \(should be", re.MULTILINE)
# A float recording may overshoot full scale, but not by 12 dB.
_LOUDEST = 4
# Unrelated channels keep 1/N of their power in their mean. Far less is cancellation.
_LEAST_POWER_KEPT = 0.1
# Read beyond the frames that are wanted, since the resampler's filter looks ahead.
_LOOK_AHEAD = 4096


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    soundfile = import_extra("soundfile", "sound", f"reading {path}")
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            yield file
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", kind="file") from error
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise input_error(f"{path} is damaged ({cause}); replace or remove it") from error


class Sound(NamedTuple):
    frames: Array
    """A row of values from -1 to 1 for each."""
    rate: int
    length: int
    """The frames of the whole recording, at that rate."""
    steps: list[str]


def open_sound(path: Path, how: Preparation, channels: int = 1, most: int | None = None) -> Sound:
    """With `most`, little more than that many frames are decoded."""
    with _opened(path) as file:
        if _CUT_SHORT.search(file.extra_info) or not file.frames:
            raise input_error(f"{path} is empty or cut short; replace or remove it")
        recorded, rate = file.samplerate, how.sample_rate or file.samplerate
        ahead = _LOOK_AHEAD * (rate != recorded)
        count = math.ceil((most + 1 + ahead) * recorded / rate) if most else -1
        frames = file.read(count, dtype="float32", always_2d=True)
        unread = round((file.frames - len(frames)) * rate / recorded)
    _check_scale(frames, path)
    frames, steps = _in_channels(frames, channels, how.channel, path)
    if rate != recorded:
        soxr = import_extra("soxr", "sound", f"resampling {path}")
        steps.append(f"resampled from {recorded:,} Hz")
        frames = soxr.resample(frames, recorded, rate)
    return Sound(frames, rate, len(frames) + unread, [*steps, f"sound at {rate:,} Hz"])


def _check_scale(frames: Array, path: Path) -> None:
    check_numbers(frames, str(path))
    peak = np.abs(frames).max(initial=0)
    if peak > _LOUDEST or (peak > 1 and not (frames % 1).any()):
        raise input_error(
            f"{path} has floats up to {peak:g}, where full scale is 1, so they look like PCM "
            "values; divide 16-bit ones by 32768, or save them as 16-bit PCM"
        )


def _in_channels(
    frames: Array, wanted: int, chosen: int | None, path: Path
) -> tuple[Array, list[str]]:
    found = frames.shape[1]
    if chosen is not None:
        if chosen >= found or wanted > 1:
            why = "the input takes two" if wanted > 1 else f"it has {found}, counted from 0"
            raise input_error(f"--channel {chosen} cannot be taken from {path}, as {why}")
        return frames[:, [chosen]], [f"channel {chosen}"]
    if wanted > 1 or found == 1:
        return frames, []
    mixed = frames.mean(axis=1, keepdims=True)
    if mixed.var() * found < _LEAST_POWER_KEPT * frames.var(axis=0).mean():
        raise input_error(
            f"the channels of {path} are in opposite phase, so their mean is nearly silent; take "
            "one of them, as with --channel 0"
        )
    return mixed, ["mixed to one channel"]


def with_pcm_scale(tensor: TensorInfo) -> TensorInfo:
    """An int16 input that has no scale takes PCM."""
    is_pcm = (tensor.dtype, tensor.quantization) == ("int16", None)
    return replace(tensor, quantization=Quantization(1 / 32768, 0)) if is_pcm else tensor


def read_sound(path: Path, tensor: TensorInfo, how: Preparation) -> Converted:
    axes = long_axes(tensor.shape)
    channels = 2 if len(axes) == 2 and 2 in axes else 1
    takes_real = tensor.quantization or tensor.dtype.startswith("float")
    if len(axes) != channels or not takes_real:
        raise input_error(f"{describe(tensor)} is no waveform, as {path} is; {_FEATURES}")
    length = math.prod(axes) // channels
    is_whole = how.time_axis is not None and not how.fit_length
    frames, rate, found, steps = open_sound(path, how, channels, None if is_whole else length)
    if frames.shape[1] != channels:
        raise input_error(f"{describe(tensor)} takes two channels, and {path} has other than two")
    if found != length and not is_whole:
        if not how.fit_length:
            resample = "" if how.sample_rate else "the model's --sample-rate to resample it, and "
            raise input_error(
                f"{path} has {found:,} frames at {rate:,} Hz, but {describe(tensor)} takes "
                f"{length:,}; give {resample}--fit-length to cut or pad it, or, {_FEATURES}"
            )
        steps.append(f"{'cut' if found > length else 'padded'} to {length:,} frames")
        frames = np.pad(frames[:length], ((0, max(0, length - len(frames))), (0, 0)))
    values = frames.T if axes[0] == channels else frames
    return Converted(
        to_shape(values, how.stretched(tensor, values.size), str(path)), steps=tuple(steps)
    )


def seconds_of(path: Path) -> float:
    with _opened(path) as file:
        return float(file.frames / file.samplerate)


def common_rate(paths: Sequence[Path]) -> int | None:
    """For a model whose file does not say its rate."""
    examples: dict[int, Path] = {}
    for path in paths:
        with _opened(path) as file:
            examples.setdefault(file.samplerate, path)
    if len(examples) > 1:
        found = " and ".join(f"{path} has {rate:,} Hz" for rate, path in examples.items())
        raise input_error(f"{found}; give the model's --sample-rate to resample them")
    return next(iter(examples), None)
