"""The figures of the plans, as Markdown."""

from itertools import product
from statistics import geometric_mean

from benchmarks.figures import ESTIMATED_BOARD
from benchmarks.plans import (
    FED_MODELS,
    HELIUM_MODELS,
    HELIUM_PLANS,
    HELIUM_RECORD_MS,
    LEAST_RAM,
    LITTLE_RAM,
    MLPERF,
    OTHER_MODELS,
    OTHER_MODELS_BOARDS,
    RECORD_MS,
    STREAM_RECORD_MS,
    STREAMED_MODEL,
    Case,
    PlanFigures,
    Plans,
)
from benchmarks.table import markdown


def render(plans: Plans) -> dict[str, str]:
    """By the name of the page's part. A model without all of its figures has no row."""
    tables = {
        "least arena": _ram_rows,
        "fed rows": _fed_rows,
        "records": _record_rows,
        "little ram": _little_ram_rows,
        "helium": _helium_rows,
        "streams": _stream_rows,
        "other speeds": _other_rows,
    }
    return {name: markdown(rows(plans)) for name, rows in tables.items()}


def _record_rows(plans: Plans) -> list[list[str]]:
    header = ["Board and model", "Estimated ms", "Record ms", "Share", "Arena bytes", "Weights"]
    rows = [[*header, "`balanced` ms"]]
    for board, records in RECORD_MS.items():
        shares = []
        for model in MLPERF:
            fast, usual = (plans.get(Case(model, board, each)) for each in ("speed", "balanced"))
            if not fast or not usual:
                continue
            beside = ["", ""]
            if record := records.get(model):
                shares.append(fast.milliseconds / record)
                beside = [f"{record:g}", f"{shares[-1]:.2f}"]
            memory = f"{fast.arena_bytes:,}", _place_of_weights(fast)
            rows.append([f"{board} {model}", _ms(fast), *beside, *memory, _ms(usual)])
        if len(shares) == len(MLPERF):
            mean = f"**{geometric_mean(shares):.2f}**"
            rows.append(["**Geometric mean**", "", "", mean, "", "", ""])
    return rows


def _helium_rows(plans: Plans) -> list[list[str]]:
    first, *others = (f"{board} `{plan}`" for board, plan in HELIUM_PLANS)
    rows, shares = [["Estimated ms", first, "Record", "Share", *others]], []
    for model in HELIUM_MODELS:
        found = [plans[case] for plan in HELIUM_PLANS if (case := Case(model, *plan)) in plans]
        if len(found) < len(HELIUM_PLANS):
            continue
        beside = ["", ""]
        if record := HELIUM_RECORD_MS.get(model):
            shares.append(found[0].milliseconds / record)
            beside = [f"{record:g}", f"{shares[-1]:.2f}"]
        rows.append([model, _ms(found[0]), *beside, *map(_ms, found[1:])])
        if record and len(shares) == len(MLPERF):
            mean = f"**{geometric_mean(shares):.2f}**"
            rows.append(["**Geometric mean**", "", "", mean, *[""] * len(others)])
    return rows


def _little_ram_rows(plans: Plans) -> list[list[str]]:
    header = ["Model", "`--max-arena`", "Estimated ms", "Record ms", "Share", "Weight bytes"]
    rows, shares = [[*header, "`balanced` ms"]], []
    for model, limit in LITTLE_RAM.items():
        cases = (Case(model, ESTIMATED_BOARD, each, "", limit) for each in ("speed", "balanced"))
        fast, usual = map(plans.get, cases)
        if not fast or not usual:
            continue
        beside = ["", ""]
        if record := RECORD_MS[ESTIMATED_BOARD].get(model):
            shares.append(fast.milliseconds / record)
            beside = [f"{record:g}", f"{shares[-1]:.2f}"]
        rows.append([model, f"{limit:,}", _ms(fast), *beside, f"{fast.weight_bytes:,}", _ms(usual)])
        if record and len(shares) == len(MLPERF):
            mean = f"**{geometric_mean(shares):.2f}**"
            rows.append(["**Geometric mean**", "", "", "", mean, "", ""])
    return rows


def _stream_rows(plans: Plans) -> list[list[str]]:
    header = ["Board and plan", "Network ms", "With the front end", "Record ms", "Share"]
    rows = [[*header, "Arena bytes"]]
    for (board, record), plan in product(STREAM_RECORD_MS.items(), ("balanced", "speed")):
        alone, whole = (
            plans.get(Case(STREAMED_MODEL, board, plan, h)) for h in ("frame", "samples")
        )
        if alone and whole:
            beside = f"{record:g}", f"{whole.milliseconds / record:.2f}", f"{whole.arena_bytes:,}"
            rows.append([f"{board} `{plan}`", _ms(alone), _ms(whole), *beside])
    return rows


def _other_rows(plans: Plans) -> list[list[str]]:
    rows = [["Estimated ms, `speed` / `balanced`", *OTHER_MODELS_BOARDS]]
    for model in OTHER_MODELS:
        pairs = [
            (plans.get(Case(model, board, "speed")), plans.get(Case(model, board, "balanced")))
            for board in OTHER_MODELS_BOARDS
        ]
        cells = [f"{_ms(fast)} / {_ms(usual)}" if fast and usual else "" for fast, usual in pairs]
        rows += [[model, *cells]] if any(cells) else []
    return rows


def _ms(figures: PlanFigures) -> str:
    return f"{figures.milliseconds:#.4g}".rstrip(".")


def _place_of_weights(figures: PlanFigures) -> str:
    share = figures.resident_weight_bytes / figures.weight_bytes
    if share == 1:
        return "RAM"
    rest = "flash or copied in the run" if figures.staged_weight_bytes else "flash"
    return f"{share:.0%} RAM, the rest {rest}" if share else rest


def _fed_rows(plans: Plans) -> list[list[str]]:
    rows = [["Model", "Least arena by rows", "With a whole input", "Share", "L4R5 ms", "Added"]]
    for model in FED_MODELS:
        fed, whole = (plans.get(Case(model, ESTIMATED_BOARD, "ram", each)) for each in ("rows", ""))
        if fed and whole:
            arenas = f"{fed.arena_bytes:,}", f"{whole.arena_bytes:,}"
            share = f"{fed.arena_bytes / whole.arena_bytes:.2f}"
            added = f"{fed.milliseconds / whole.milliseconds - 1:+.1%}"
            rows.append([model, *arenas, share, f"{fed.milliseconds:.2f}", added])
    return rows


def _ram_rows(plans: Plans) -> list[list[str]]:
    rows = [
        ["Model", "Least arena", "Least published", "Default arena", "Share", "L4R5 ms", "Added"]
    ]
    for model, published in LEAST_RAM.items():
        least, usual = (plans.get(Case(model, ESTIMATED_BOARD, o)) for o in ("ram", "balanced"))
        if least and usual:
            rows.append(
                [
                    model,
                    f"{least.arena_bytes:,}",
                    f"{published:,}" if published else "",
                    f"{usual.arena_bytes:,}",
                    f"{least.arena_bytes / usual.arena_bytes:.2f}",
                    f"{least.milliseconds:.2f}",
                    f"{least.milliseconds / usual.milliseconds - 1:+.1%}",
                ]
            )
    return rows
