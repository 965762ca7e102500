from pathlib import Path

import click

from microtick.cli import options
from microtick.cli.common import FILE, emit, json_option, show_failure, writable_model


@click.command("quantize")
@click.argument("model", type=FILE)
@options.data(
    "--data", required=True, help="What to calibrate on: a folder of samples, or an .npz."
)
@options.data("--test-data", help="What to judge both models on.  [default: the same samples]")
@options.product(
    "quantized",
    callback=writable_model,
    help="A .tflite for a TFLite model, and otherwise an .onnx.",
)
@options.of("quantize")
@options.max_accuracy_drop("  [default: 5]")
@json_option
def command(
    model: Path,
    data: Path,
    test_data: Path | None,
    quantized: Path,
    max_accuracy_drop: float | None,
    **given: object,
) -> int:
    """Quantise the float MODEL, and show what that gains and loses."""
    from microtick.jobs.quantize.job import quantize
    from microtick.reporting import terminal
    from microtick.reporting.quantization import tradeoff_tables
    from microtick.results.result import to_document

    asked = (model, data, test_data, quantized, options.settings(given), max_accuracy_drop)
    tradeoff, parent, child = quantize(*asked)
    document = to_document([parent.result, child.result])
    document["quantization"] = tradeoff.model_dump(mode="json")
    emit(document, *terminal.view(tradeoff_tables(tradeoff, parent.result, child.result)))
    if child.error:
        show_failure(child.error, f"{quantized} was written, but: ")
        return child.error.exit_status
    # That the float model does not fit or run is a reason to quantise it. A wrong output is not.
    if parent.error and parent.error.kind == "wrong_output":
        show_failure(parent.error, f"{quantized} was written, but in the float model: ")
        return parent.error.exit_status
    return 0
