import math
from pathlib import Path
from typing import Any, get_args, get_type_hints

import click

from microtick.cli import options
from microtick.cli.common import emit, json_option, writable_model
from microtick.errors import UsageError
from microtick.jobs.frontend.recipe import LIBRARIES, Kind, Recipe, recipe_of

_FLOAT32_RANGE = 1.2e-38, 3.4e38


def parse_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if value and not _FLOAT32_RANGE[0] <= abs(value) <= _FLOAT32_RANGE[1]:
        raise UsageError(f"{text!r} is not a float32, such as 0.97 or 1e-6")
    return value


def parse_range(text: str) -> tuple[float, ...]:
    if text.count(",") != 1:
        raise UsageError(f"{text!r} is not two numbers, such as 0,1 or -80,0")
    return tuple(map(parse_number, text.split(",")))


def _option(name: str, help: str, default: object = None, least: int = 1) -> options.Decorator:
    """For the field of the recipe that has that name."""
    kind, metavar = get_type_hints(Recipe)[name], None
    if kind is int:
        kind, metavar = click.IntRange(least), "N"
    elif kind is float:
        kind = options.Quantity(parse_number)
    else:
        kind = click.Choice(get_args(kind), case_sensitive=False)
    help = f"{help}  [default: {default or getattr(Recipe, name)}]"
    return click.option(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=help)


@click.command("frontend")
@click.argument("kind", type=click.Choice(get_args(Kind), case_sensitive=False))
@options.product(callback=writable_model, help="The .onnx file to write.")
@_option("rate", "Samples a second.")
@_option("window", "Samples in a frame.", least=2)
@_option("hop", "Samples from one frame to the next.")
@_option("frames", "Frames in the output.")
@_option("mels", "Mel bands.")
@click.option(
    "--like",
    type=click.Choice(list(LIBRARIES), case_sensitive=False),
    help="Take this library's defaults for the options below.",
)
@_option("fft", "Points of the FFT. Zeros fill what the window leaves.", "the window", least=2)
@_option("window_function", "What a frame is weighed by.")
@click.option(
    "--symmetric/--periodic", default=None, help="The window function's form.  [default: periodic]"
)
@_option("pre_emphasis", "Take this much of the sample before from each, such as 0.97.")
@_option("power", "1 for magnitudes, and 2 for their squares.")
@_option("fmin", "The lowest band's lower edge, in Hz.")
@_option("fmax", "The highest band's upper edge, in Hz.", "half the rate")
@_option("mel_scale", "How bands are spaced and shaped.")
@_option("mel_norm", "slaney gives each band the same area.")
@_option("log", "The logarithm. db is 10 log10.", "ln, and none for a spectrum")
@_option("floor", "The least value that the logarithm is taken of.")
@_option("floor_mode", "Whether smaller values are raised to the floor, or it is added to all.")
@_option("scale", "Multiply the logarithm by this.")
@_option("offset", "Then add this.")
@click.option(
    "--clip", type=options.Quantity(parse_range), metavar="LOW,HIGH", help="Then clip to these."
)
@_option("coefficients", "Of mfcc: how many to keep.", "as many as mels")
@json_option
def command(kind: Kind, output: Path, like: str | None, **chosen: Any) -> int:
    """Write a front end, from int16 samples to a spectrogram, as an ONNX file."""
    from microtick.jobs.frontend.job import write_frontend

    if output.suffix.lower() != ".onnx":
        raise UsageError(f"a front end is an ONNX file, so {output} must end in .onnx")
    given = {name: value for name, value in chosen.items() if value is not None}
    recipe = recipe_of(kind, like, given)
    notes = write_frontend(recipe, output) + ([LIBRARIES[like].note] if like else [])
    if kind == "spectrum" and "mels" in given:
        notes.append("--mels has no effect, since a spectrum has a value for each bin of the FFT.")
    takes, gives = [1, recipe.samples], [1, recipe.frames, recipe.features]
    document = {"file": str(output), "sample_rate": recipe.rate, "input_shape": takes}
    emit(
        document | {"output_shape": gives, "notes": notes},
        f"Wrote {output}: int16 {takes} at {recipe.rate:,} Hz to float32 {gives}",
        *(f"Note: {note}" for note in notes),
    )
    return 0
