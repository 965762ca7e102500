"""The plans other than the default: their arena and estimated time, beside what is published."""

import json
from dataclasses import asdict, astuple, dataclass
from itertools import chain, product, starmap
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import BASELINES, ESTIMATED_BOARD, FOLDER, grown
from microtick.jobs.frontend.job import write_frontend
from microtick.jobs.frontend.recipe import recipe_of
from microtick.jobs.job import Job
from microtick.jobs.settings import Settings
from microtick.jobs.stages.compiling import compile_for
from microtick.jobs.stages.deployment import deploy
from microtick.jobs.stages.estimate import estimate
from microtick.jobs.stages.sample import choose_sample
from microtick.results.result import Result

RECORD = FOLDER / "recorded_plans.json"

_PUBLISHED = json.loads(BASELINES.read_bytes())
LEAST_RAM: dict[str, int | None] = _PUBLISHED["least_ram_bytes"]
MLPERF = ("kws", "vww", "resnet", "ad01")
RECORD_MS: dict[str, dict[str, float]] = {
    ESTIMATED_BOARD: {model: _PUBLISHED["models"][model]["l4r5zi_ms"] for model in MLPERF},
    **_PUBLISHED["record_ms"],
    "nucleo_h743zi": {},
}
OTHER_MODELS = ("strww", "person_detect", "rock_paper_scissors", "mcunet_vww")
OTHER_MODELS_BOARDS = (ESTIMATED_BOARD, "nucleo_h7a3zi_q", "nucleo_u575zi_q")
STREAM_RECORD_MS: dict[str, float] = _PUBLISHED["streaming_ms"]
STREAMED_MODEL = "strww"
FED_MODELS = ("vww", "person_detect", "rock_paper_scissors", "mcunet_vww", "resnet")
HELIUM_RECORD_MS: dict[str, float] = _PUBLISHED["ra8d1_ms"]
HELIUM_MODELS = (*MLPERF, "strww", "rock_paper_scissors")
HELIUM_PLANS = (
    *(("ek_ra8d1", plan) for plan in ("speed", "balanced", "ram")),
    ("nucleo_n657x0_q", "balanced"),
)
LITTLE_RAM = {model: LEAST_RAM[model] for model in MLPERF}
LITTLE_RAM |= {"person_detect": 24 * 1024, "rock_paper_scissors": 32 * 1024}


@dataclass(frozen=True)
class Case:
    model: str
    board: str
    optimize: str
    takes: str = ""
    """In place of a whole input: "rows", or a stream's one "frame", or the "samples" of one."""
    max_arena: int | None = None

    def __str__(self) -> str:
        return " ".join(str(part) for part in astuple(self) if part)


@dataclass(frozen=True)
class PlanFigures:
    arena_bytes: int
    milliseconds: float
    weight_bytes: int
    resident_weight_bytes: int
    staged_weight_bytes: int


Plans = dict[Case, PlanFigures]

_GROUPS = (
    product(LEAST_RAM, [ESTIMATED_BOARD], ("balanced", "ram")),
    product(MLPERF, RECORD_MS, ("balanced", "speed")),
    product(OTHER_MODELS, OTHER_MODELS_BOARDS, ("balanced", "speed")),
    product([STREAMED_MODEL], STREAM_RECORD_MS, ("balanced", "speed"), ("frame", "samples")),
    product(FED_MODELS, [ESTIMATED_BOARD], ["ram"], ["rows"]),
    ((model, *plan) for model, plan in product(HELIUM_MODELS, HELIUM_PLANS)),
    (
        (model, ESTIMATED_BOARD, plan, "", limit)
        for (model, limit), plan in product(LITTLE_RAM.items(), ("balanced", "speed"))
    ),
)
CASES = list(dict.fromkeys(starmap(Case, chain(*_GROUPS))))


def measure(case: Case, folder: Path) -> PlanFigures:
    """The estimating run's output is verified."""
    options = {"board": case.board, "optimize": case.optimize, "max_arena": case.max_arena}
    options |= {"feed_rows": case.takes == "rows", "stream": 1 if case.takes == "frame" else None}
    with TemporaryDirectory() as scratch:
        if case.takes == "samples":
            recipe, path = recipe_of("logmel", "mlperf", {}), Path(scratch, "mlperf.onnx")
            write_frontend(recipe, path)
            options |= {"frontend": path, "stream": recipe.hop}
        compiled = compile_for(deploy(folder / f"{case.model}.tflite", Settings.of(options)))
        cost, model = estimate(Job(Result()), compiled, choose_sample(compiled)), compiled.model
    weights = model.weight_bytes or 0, model.resident_weight_bytes, model.staged_weight_bytes
    return PlanFigures(model.arena_bytes, round(cost.milliseconds, 4), *weights)


def regressions(recorded: PlanFigures, measured: PlanFigures) -> list[str]:
    return grown(
        {
            "arena bytes": (recorded.arena_bytes, measured.arena_bytes),
            "estimated ms": (recorded.milliseconds, measured.milliseconds),
        }
    )


def load_record() -> Plans:
    stored = json.loads(RECORD.read_bytes())
    return {case: PlanFigures(**stored[str(case)]) for case in CASES if str(case) in stored}


def save(plans: Plans) -> None:
    stored = {str(case): asdict(plans[case]) for case in CASES if case in plans}
    RECORD.write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")
