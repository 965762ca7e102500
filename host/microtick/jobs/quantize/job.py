"""From a float model and samples to a quantised file, and what that gains and loses."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from microtick.compiler import CompileOptions
from microtick.compiler.source import as_source, read_model
from microtick.errors import CheckError, UsageError
from microtick.jobs.job import Job
from microtick.jobs.option import Case
from microtick.jobs.quantize.calibration import check_calibration, read_sets
from microtick.jobs.quantize.recording import to_record
from microtick.jobs.quantize.search import Searcher, error_share
from microtick.jobs.run.job import run
from microtick.jobs.settings import OPTIONS, Settings
from microtick.jobs.stages.deployment import Deployment, deploy
from microtick.jobs.stages.sample import OF_SAMPLES, preparation
from microtick.jobs.validate import scoring
from microtick.model import Array, CompiledModel, TensorInfo
from microtick.model.names import symbol_prefix
from microtick.results.budgets import accuracy_fall
from microtick.results.quantization import FloatLayer, Score, Step, Tradeoff
from microtick.results.result import Result
from microtick.results.text import in_percent
from microtick.sources.inputs.convert import Converted, long_axes, prepared_to_dtype
from microtick.sources.inputs.dataset import Dataset
from microtick.sources.inputs.preparation import Preparation
from microtick.sources.quantizers.request import Mix, Request
from microtick.sources.quantizers.worker import (
    QUANTIZERS,
    already_quantized,
    check_installed,
    quantizing,
)
from microtick.sources.reference import JoinedReference, Reference
from microtick.sources.reference.runtimes import installed_version
from microtick.sources.source import Network
from microtick.system import progress
from microtick.system.files import write_atomically

_LAYERS_SHOWN = 5
_BATCH = 500
_MOST_POINTS_LOST = 5
# Where there is no accuracy to go by, an output that is half error is taken for useless.
_MOST_OUTPUT_ERROR = 0.5
_ANY_LOSS = 100


def quantize(
    path: Path,
    data: Path,
    test_data: Path | None,
    output: Path,
    settings: Settings,
    max_accuracy_drop: float | None = None,
) -> tuple[Tradeoff, Job, Job]:
    """With the float model's run and the new one's, which has any failure once it is written."""
    file = read_model(path)
    if output.suffix.lower() != (suffix := ".tflite" if file.format == "tflite" else ".onnx"):
        problem = f"{path} is quantised to a {suffix} file, and -o names {output}"
        raise UsageError(problem, fix=f"end its name with {suffix}")
    check_installed(file.format)
    settings.refuse({Case.ALL_INT16: settings.activations == "int16"})
    calibrated_by = settings.calibration or "minmax"
    mix = Mix(settings.activations, calibrated_by, settings.int16, settings.keep_float)
    # The runs are on seeded inputs, to which the options for samples do not apply.
    after = replace(settings, **{name: OPTIONS[name].default for name in OF_SAMPLES})
    is_namesake = symbol_prefix(None, path.stem) == symbol_prefix(None, output.stem)
    before = replace(after, name=symbol_prefix(None, f"float_{path.stem}") if is_namesake else None)
    parent = _loaded(deploy(path, before))
    _check_is_float(path, network := _network(parent))
    most_points = _MOST_POINTS_LOST if max_accuracy_drop is None else max_accuracy_drop
    is_gated = max_accuracy_drop is not None and most_points < _ANY_LOSS
    gate = "--search" if settings.search else "--max-accuracy-drop" * is_gated
    calibration, searched, judged = read_sets(data, test_data, parent.model, settings)
    remarks = scoring.remarks(judged, parent.model.outputs[0], test_data or data, gate)
    how = preparation(settings, parent.model)
    recorded = to_record(parent.model, network, how, [judged, calibration])
    if parent.model.frontend and calibration.medium == "pictures":
        remarks.append("the pixel options are for the front end, so they were not recorded")
    calibration, is_cut = _as_features(calibration, parent), mix.calibration == "percentile"
    check_calibration(calibration, network.inputs, mix.activations, data, cut=is_cut)

    span = _span(calibration, how, mix.activations, data) or _stored_span(parent.model, settings)
    per_channel, fed = not settings.per_tensor, searched and _as_features(searched, parent)
    choices = per_channel, settings.float_io, span, recorded.metadata
    samples = list(map(fed.sample, range(len(fed.names)))) if fed else []
    request = Request(file.format, file.data, calibration.inputs, *choices, samples)
    steps: tuple[Step, ...] = ()
    with quantizing(request, path) as apart:
        with progress.step("Quantising"):
            made = apart.quantize(mix)
        if searched and searched.labels:
            measure = partial(_measured, output.name, after)
            truth = _first_outputs(parent, searched), searched.labels, parent.model.outputs[0]
            is_free = settings.calibration is None
            made, steps = Searcher(apart.attempt, measure, *truth, most_points, is_free).search(
                made
            )
    write_atomically(output, made.model)

    quantizer = QUANTIZERS[file.format]
    tradeoff = Tradeoff(
        file=str(output),
        quantizer=f"{quantizer} {installed_version(quantizer)}",
        **vars(made.mix),
        int16_layers=made.int16_layers,
        per_channel=per_channel,
        calibration_samples=len(calibration.names),
        preparation=calibration.steps,
        recorded=recorded,
        search_samples=len(samples) or None,
        search=steps,
        test_samples=len(judged.names) if test_data or searched else None,
        lossy_layers=tuple(made.losses[:_LAYERS_SHOWN]),
        notes=tuple(dict.fromkeys([*calibration.notes, *remarks])),
    )

    def judge(_job: Job) -> None:
        nonlocal tradeoff
        child = _loaded(deploy(output, after))
        found, doubts = _compared(parent, child, judged)
        found["float_layers"] = _float_layers(_network(child))
        doubts += _type_notes(_network(child), settings, made.mix)
        found["notes"] = (*tradeoff.notes, *doubts)
        tradeoff = tradeoff.model_copy(update=found)

    judging = Job.on(output, settings).attempt(judge)
    in_float, quantized = run(path, before), judging if judging.error else run(output, after)
    if not quantized.error and (loss := _too_lossy(tradeoff, most_points)):
        tip = "--search with labelled data, or --activations int16"
        tip = "more samples, or widen more layers yourself" if searched else tip
        fix = f"try {tip}, or accept it with --max-accuracy-drop {_ANY_LOSS}"
        quantized.fail(CheckError(loss, fix=fix, kind="budget"))
    return tradeoff, in_float, quantized


def _measured(name: str, settings: Settings, model: bytes) -> Result:
    """Under the name that the file will have, so that the one which is taken is compiled once."""
    with tempfile.TemporaryDirectory(prefix="microtick-") as folder:
        (path := Path(folder) / name).write_bytes(model)
        return run(path, settings).result


def _too_lossy(tradeoff: Tradeoff, most_points: float) -> str | None:
    before, after, error = tradeoff.float_score, tradeoff.quantized_score, tradeoff.output_error
    if before.accuracy is not None and after.accuracy is not None:
        return accuracy_fall(in_percent(before.accuracy), in_percent(after.accuracy), most_points)
    if most_points >= _ANY_LOSS:
        return None
    if (after.nan_samples or 0) > (before.nan_samples or 0):
        return f"{after.nan_samples} of its outputs are NaN, and {before.nan_samples} in float"
    if error and error > _MOST_OUTPUT_ERROR:
        return f"its output's error is {error:.0%} of the float output"
    return None


def _loaded(deployment: Deployment) -> Reference:
    """Whether or not it fits the board."""
    settings, network = deployment.settings, deployment.source
    assert isinstance(network, Network)
    options = CompileOptions(deployment.board.cpu, settings.name, settings.input_shapes)
    if settings.frontend is not None:
        options = replace(options, frontend=as_source(settings.frontend))
    options = replace(options, stream=settings.stream, stream_axis=settings.stream_axis)
    return network.reference(options, network.compile(options))


def _network(reference: Reference) -> CompiledModel:
    """What is quantised. A front end stays as it is."""
    return (reference.network if isinstance(reference, JoinedReference) else reference).model


def _as_features(data: Dataset, reference: Reference) -> Dataset:
    if not isinstance(reference, JoinedReference):
        return data
    fed = reference.network_inputs(list(map(data.sample, range(len(data.names)))))
    return replace(data, inputs=list(map(np.stack, zip(*fed, strict=True))), medium="numbers")


def _stored_span(model: CompiledModel, settings: Settings) -> tuple[float, float] | None:
    """Integer features with no scale pass as stored values, so the input needs a scale of 1."""
    if not (front := model.frontend) or settings.float_io:
        return None
    plain = [t.dtype for t in front.outputs if t.dtype != "float32" and not t.quantization]
    if plain and (len(front.fed), *plain, settings.activations) != (1, "int8", "int8"):
        problem = f"the front end's {plain[0]} features have no scale to be quantised by"
        raise UsageError(problem, fix="add --float-io")
    return (-128, 127) if plain else None


def _check_is_float(path: Path, model: CompiledModel) -> None:
    tensors = [*model.inputs, *(layer.output for layer in model.unchained_layers)]
    if any(tensor.quantization for tensor in tensors):
        raise already_quantized(path)


def _span(data: Dataset, how: Preparation, dtype: str, origin: Path) -> tuple[float, float] | None:
    """Pictures get the range of every picture, so that black and white are the input's ends."""
    if data.medium != "pictures" or how.preprocess:
        return None
    from microtick.sources.inputs.pictures import check_contrast, real_span

    check_contrast(data.inputs[0], how, dtype, origin)
    return real_span(how)


def _compared(
    parent: Reference, child: Reference, data: Dataset
) -> tuple[dict[str, object], list[str]]:
    """On the references, to which `validate` holds a device."""
    sides = [(_first_outputs(each, data), each.model.outputs[0]) for each in (parent, child)]
    exact, rounded = (scoring.real_values(np.stack(values), tensor) for values, tensor in sides)
    found: dict[str, object] = {"output_error": error_share(exact, rounded)}
    for key, (values, tensor) in zip(("float_score", "quantized_score"), sides, strict=True):
        scored = scoring.against_labels(values, data, tensor)
        found[key] = Score.model_validate(scored, from_attributes=True)
    output = parent.model.outputs[0]
    if scoring.has_classes(data, output) or _may_be_classes(data, output):
        classes = [scoring.predicted(*side) for side in sides]
        same = sum(old is not None and old == new for old, new in zip(*classes, strict=True))
        found["agreement"] = same / len(data.names)
        return found, scoring.doubts(classes[0], data)
    return found, []


def _may_be_classes(data: Dataset, output: TensorInfo) -> bool:
    return len(long_axes(output.shape)) == 1 and not scoring.has_targets(data, output)


def _first_outputs(reference: Reference, data: Dataset) -> list[Array]:
    tensors, found = reference.model.inputs, []
    with progress.step(f"Judging {reference.model.name}", len(data.names)) as advance:
        for start in range(0, len(data.names), _BATCH):
            inputs = [
                prepared_to_dtype(
                    Converted(values[start : start + _BATCH]), tensor, "", of_a_set=True
                )
                for values, tensor in zip(data.inputs, tensors, strict=True)
            ]
            samples = list(zip(*(each.values for each in inputs), strict=True))
            found += [each.strictest.outputs[0] for each in reference.expect(samples)]
            advance(len(found))
    return found


def _float_layers(model: CompiledModel) -> tuple[FloatLayer, ...]:
    """One operator of the file may have become several layers."""
    found = (
        FloatLayer(name=layer.name, op=layer.op)
        for layer in model.unchained_layers
        if layer.output.dtype.startswith("float") and "DEQUANTIZE" not in layer.op.upper()
    )
    return tuple(dict.fromkeys(found))


def _type_notes(model: CompiledModel, settings: Settings, mix: Mix) -> list[str]:
    """Where the types are not those that the options name."""
    notes = []
    for tensor in (*model.inputs, *model.outputs):
        if tensor.dtype.startswith("float") and not settings.float_io:
            notes.append(f"{tensor.name!r} stayed in float, as the layer beside it did")
        elif tensor.quantization and tensor.dtype != mix.activations:
            notes.append(f"{tensor.name!r} is {tensor.dtype}, as the layer beside it is")
    in_float = {layer.name for layer in _float_layers(model)}
    return notes + [
        f"{name!r} has no weights and quantised neighbours, so it does not run in float"
        for name in mix.keep_float
        if name not in in_float
    ]
