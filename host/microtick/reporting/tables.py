"""What is said about a result, whether on a terminal, in Markdown or in HTML."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from microtick.model import VM
from microtick.reporting.code import beside_table, printed_rows
from microtick.reporting.estimates import energy_rows, estimate_rows, estimated_time, fit_tables
from microtick.reporting.plans import plan_table
from microtick.reporting.profile import profile_table
from microtick.reporting.streams import share_rows, stream_rows
from microtick.results import text
from microtick.results.budgets import budget_text
from microtick.results.figures import FIGURES
from microtick.results.result import LayerResult, Provenance, Result, Verification, title
from microtick.results.text import UNKNOWN, Table, number, percent, ratio
from microtick.results.validation import Validation

# Beyond this a confusion matrix is too wide to read, and is left to the JSON.
_MOST_CLASSES_SHOWN = 24


def result_tables(result: Result) -> list[Table]:
    tables = [summary(result)]
    if result.regions:
        tables.append(region_table(result))
    if result.layers:
        tables.append(layer_table(result))
    if result.profile:
        tables.append(profile_table(result.profile))
    if result.beside:
        tables.append(beside_table(result.beside))
    if result.fits:
        said = (None, *result.notes, result.error and result.error.message)
        tables += fit_tables(result.fits)
        reasons = dict.fromkeys(fit.reason for fit in result.fits if fit.reason not in said)
        tables += [text.facts([("Note", reason) for reason in reasons])] if reasons else []
    if result.plans:
        tables.append(plan_table(result.plans))
    if result.validation and (confusion := _confusion_table(result.validation)):
        tables.append(confusion)
    return tables


def summary(result: Result) -> Table:
    how = ", ".join(part for part in (result.platform, result.mode) if part)
    rows = [
        ("Front end", front.name if (front := result.model and result.model.frontend) else None),
        *_figure_rows(result, "time"),
        *_figure_rows(result, "energy"),
        *stream_rows(result.stream),
        ("Fed by rows", _feed(result)),
        ("Core", _core(result.provenance)),
        ("Output", _verification(result)),
        ("", check.reason if (check := result.verification) and check.reference else None),
        *_samples(result.validation),
        *_figure_rows(result, "score"),
        ("Prepared", "; ".join(result.provenance.preparation)),
        *_figure_rows(result, "size"),
        *printed_rows(result.code),
        *(("Budget", budget_text(budget)) for budget in result.budgets),
        ("Fallback", result.fallback_reason),
        *(("Note", note) for note in result.notes),
    ]
    return text.facts(rows, title(result) + (f" ({how})" if how else ""))


def _figure_rows(result: Result, kind: str) -> Iterator[tuple[str, str | None]]:
    """A figure's label and value, unless there is more to say of it."""
    memory, code = result.memory, result.code
    peak = memory.peak_layer and text.layer_name(memory.peak_layer)
    own: dict[str, Sequence[tuple[str, str | None]]] = {
        "latency": [("Latency", _latency(result)), ("Clock", _clock(result))],
        "estimate": estimate_rows(result),
        "core_share": share_rows(result),
        **energy_rows(result.estimate),
        **(_scores(result.validation) if result.validation else {}),
        "weights": [("Weights", _weights(result))],
        "stack": [("RAM peaks at", peak if result.fits else None), ("Stack", _stack(result))],
        "ram": [("RAM", text.usage(memory.ram_bytes, memory.ram_available_bytes))],
        "flash": [("Flash", text.usage(memory.flash_bytes, memory.flash_available_bytes))],
    }
    own |= {f"region_{key}": [] for key in ("count", "min", "median", "max")}  # see region_table
    own["memory"] = [
        (each.name, f"{text.usage(each.used_bytes, each.available_bytes)}: {', '.join(each.holds)}")
        for each in memory.regions or ()
    ]
    if code and code.heap_bytes and (ram := text.usage(code.ram_bytes, None)):
        own["code_ram"] = [("Code's RAM", f"{ram}, {code.heap_bytes:,} of them heap")]
    for figure in (each for each in FIGURES if each.kind == kind):
        plain = ((text.capitalised(each.label), each.words) for each in figure.of(result))
        yield from own.get(figure.name, plain)


def _latency(result: Result) -> str | None:
    latency, clock = result.latency, result.clock
    if not latency or not clock:
        return None
    words = text.duration(latency.median, clock)
    if result.stream and latency.slowest > latency.median:
        return f"{words}; the slowest hop takes {text.duration(latency.slowest, clock)}"
    if len(latency.samples) < 2:
        return words
    runs = text.counted(
        len(latency.samples), "sample" if result.validation and not result.stream else "run"
    )
    low, high = min(latency.samples), max(latency.samples)
    if low == high:
        return f"{words}, the same in {runs}"
    return f"{words}, median of {runs} ({number(low)} to {number(high)} {clock.unit})"


def _feed(result: Result) -> str | None:
    if not (feed := result.feed):
        return None
    words = f"input {feed.input}, as {feed.rows:,} rows of {text.counted(feed.row_bytes, 'byte')}"
    words += f" with the {feed.planes} channels of each pixel side by side" * (feed.planes > 1)
    timed = f"; times include copying them in, {feed.rows_per_call} rows a call"
    return words + timed * bool(result.latency or result.estimate)


def _core(facts: Provenance) -> str | None:
    fpu = "no FPU" if facts.fpu == "none" else f"{facts.fpu}-precision FPU"
    kernels = f", {facts.isa} kernels" if facts.tvm and facts.isa else ""  # only ours have any
    return facts.core and f"{facts.core}, {fpu}{kernels}"


def _clock(result: Result) -> str | None:
    clock = result.clock
    if not clock:
        return None
    source = clock.source or clock.unit
    if clock.emulated:
        return f"{source}; emulated, so this is no board's time"
    return f"{source} at {clock.hz / 1e6:g} MHz" if clock.hz and clock.unit == "cycles" else source


def _verification(result: Result) -> str | None:
    check = result.verification
    if result.verified is None:
        return f"not verified: {check.reason}" if check and check.reason else None
    reference = check.reference if check and check.reference else "the reference"
    if not result.verified:
        layer = check and check.first_differing_layer
        return f"DIFFERS from {reference}" + (
            f", first at {text.layer_name(layer)}" if layer else ""
        )
    caveat = "; the import was not checked independently" if _rests_on_the_vm(result) else ""
    return f"verified against {reference}{_difference(check) if check else ''}{caveat}"


def _difference(check: Verification) -> str:
    found, steps = check.max_difference, check.max_layer_steps
    if steps is not None:
        at_the_end = "" if found is None else f" and {found:.3g} in the output"
        return f", largest difference {text.counted(steps, 'step')} in a layer{at_the_end}"
    if not check.tolerances:
        return ""
    if not any(check.tolerances) and not found:
        return ", exact"
    # The largest difference need not be that of the output with the largest tolerance.
    tolerances = ", ".join(f"{each:.3g}" for each in dict.fromkeys(check.tolerances))
    if found is None:
        return f", within {tolerances}"
    return f", largest difference {found:.3g} (tolerance {tolerances})"


def _rests_on_the_vm(result: Result) -> bool:
    return bool(result.verification and VM in (result.verification.reference or ""))


def _samples(found: Validation | None) -> Iterator[tuple[str, str]]:
    if found:
        done = found.samples
        yield "Samples", f"{done:,}" + (f" of {found.total:,}" if done < found.total else "")
        if found.agreement is not None:
            agreeing = f"{number(found.agreeing)} of {done:,}"
            yield "Agreement", f"{percent(found.agreement)} ({agreeing}) with the reference"


def _scores(found: Validation) -> dict[str, list[tuple[str, str]]]:
    nans, samples = found.nan_samples, text.counted(found.samples, "sample")
    rows = {"nan": [("NaN outputs", f"{nans:,} of {samples}, counted as wrong")] if nans else []}
    if (host := found.reference_accuracy) is not None:
        beside = f"(the reference: {percent(host)})"
        rows["accuracy"] = [("Accuracy", f"{percent(found.accuracy)} {beside}")]
    if error := found.target_error:
        sizes = f"{error.mean_absolute:.4g} on average, {error.largest:.4g} at most"
        words = f"{error.root_mean_square:.4g} RMS against the targets ({sizes})"
        rows["error"] = [("Error", words)]
    if keyword := found.keyword:
        of = f"of {text.counted(keyword.spoken, 'recording')} of {keyword.name}"
        rows["misses"] = [("Misses", f"{keyword.misses or 0:,} {of}, at {keyword.threshold:g}")]
        words = f"{keyword.false_accepts:,}"
        if keyword.hours and (rate := keyword.false_accepts_per_hour) is not None:
            words = f"{text.digits(rate)} per hour ({words} in {keyword.hours:.3g} hours)"
        rows["false_accepts"] = [("False accepts", words)]
    return rows


def _weights(result: Result) -> str | None:
    memory = result.memory
    if memory.weight_bytes is None:
        return None
    copies = {"by reset": memory.resident_weight_bytes, "in each run": memory.staged_weight_bytes}
    copied = " and ".join(f"{nbytes:,} {when}" for when, nbytes in copies.items() if nbytes)
    return f"{memory.weight_bytes:,} bytes" + (f"; copied to the arena: {copied}" if copied else "")


def _stack(result: Result) -> str | None:
    memory = result.memory
    if memory.stack_used_bytes is not None:
        return text.usage(memory.stack_used_bytes, memory.stack_size_bytes)
    if memory.stack_size_bytes is None:
        return None
    needed = memory.stack_needed_bytes
    return f"{memory.stack_size_bytes:,} bytes" + (f", {needed:,} needed" if needed else "")


def region_table(result: Result) -> Table:
    def duration(count: float | None) -> str:
        return UNKNOWN if count is None or not result.clock else text.duration(count, result.clock)

    rows = [
        [each.name, number(each.count), *map(duration, (each.median, each.min, each.max))]
        for each in result.regions or ()
    ]
    return text.table(("Region", "Count", "Median", "Min", "Max"), rows, text_columns=1)


def layer_table(result: Result) -> Table:
    layers = result.layers or ()
    unit = result.clock.unit if result.clock else "time"
    total_time = sum(layer.median or 0 for layer in layers)
    total_macs = sum(layer.macs or 0 for layer in layers)

    def row(index: str, layer: LayerResult) -> list[str]:
        cost = ratio(layer.median, layer.macs)
        time = None
        if result.clock and layer.median is not None and unit == "cycles":
            time = result.clock.milliseconds(layer.median)
        share = ratio(layer.median, total_time) if total_time else ratio(layer.macs, total_macs)
        return [
            index,
            text.layer_name(layer.name),
            layer.op,
            ", ".join(map(text.shape, layer.input_shapes or ())) or UNKNOWN,
            text.shape(layer.output_shape),
            number(layer.macs),
            number(layer.median),
            UNKNOWN if time is None else f"{time:.3f}",
            percent(share),
            UNKNOWN if cost is None else f"{cost:.2f}",
            number(layer.estimated_cycles),
            UNKNOWN if total_time else number(layer.live_bytes),
            number(layer.weight_bytes),
        ]

    header = ["#", "Layer", "Operator", "Input", "Output", "MACs", unit.capitalize(), "ms"]
    header += ["Share", "Per MAC", "Estimated cycles", "Live bytes", "Weight bytes"]
    rows = []
    for index, layer in enumerate(layers):
        rows.append(row(str(index), layer))
        rows += [row(f"{index}.{n}", held) for n, held in enumerate(layer.holds or ())]
    if any(layer.part == "frontend" for layer in layers):
        for part, name in ("frontend", "The front end"), ("model", "The model"):
            rows.append(row("", _total(name, [each for each in layers if each.part == part])))
    return text.table(header, rows, text_columns=5)


def _total(name: str, layers: Sequence[LayerResult]) -> LayerResult:
    sums: dict[str, Any] = {}
    for key in "macs", "median", "estimated_cycles":
        known = [value for layer in layers if (value := getattr(layer, key)) is not None]
        sums[key] = sum(known) if known else None
    return LayerResult(name=name, op=text.counted(len(layers), "layer"), **sums)


def _confusion_table(validation: Validation) -> Table | None:
    matrix, classes = validation.confusion_matrix, validation.classes
    if not matrix or not classes or len(classes) > _MOST_CLASSES_SHOWN:
        return None
    rows = [[name, *map(str, counts)] for name, counts in zip(classes, matrix, strict=False)]
    return text.table(("True", *classes), rows, text_columns=1, title="Predicted classes")


def status(result: Result) -> str:
    if result.error:
        return f"FAILED: {result.error.kind}"
    if result.verified and _rests_on_the_vm(result):
        return "verified, but not the import"
    return {True: "verified", False: "DIFFERS", None: "not verified"}[result.verified]


def overview(
    results: Sequence[Result],
    labels: Sequence[str] | None = None,
    more: Mapping[str, Sequence[str | None]] | None = None,
) -> Table:
    """Results side by side, one a row. `more` are further columns, by their heading."""
    columns: dict[str, dict[int, str | None]] = {}
    for figure, (row, result) in product(FIGURES, enumerate(results)):
        for each in figure.of(result) if figure.worse else ():
            heading, cell = text.capitalised(each.label), each.words
            if figure.name == "estimate" and (found := result.estimate):  # one for all boards
                heading, cell = "Estimate", f"{estimated_time(found)} on {found.board}"
            elif figure.unit == "bytes":
                heading, cell = f"{heading} bytes", number(each.value)
            columns.setdefault(heading, {})[row] = cell
    columns |= {heading: dict(enumerate(cells)) for heading, cells in (more or {}).items()}
    rows = [
        [labels[row] if labels else title(result), result.platform or UNKNOWN, status(result)]
        + [column.get(row) or UNKNOWN for column in columns.values()]
        for row, result in enumerate(results)
    ]
    return text.table(("Result", "Platform", "Status", *columns), rows, text_columns=3)
