"""The plans other than the default stay as small and as fast as recorded."""

import subprocess
from itertools import chain

import pytest
from benchmarks import figures, plan_tables, plans, stalls, table

from effort import IS_FULL

RECORD = plans.load_record()
# One model on each core keeps the test short.
FOR_SPEED = {"resnet": "nucleo_l4r5zi", "kws": "nucleo_u575zi_q", "ad01": "nucleo_h7a3zi_q"}
CHECKED = [
    *(plans.Case(model, figures.ESTIMATED_BOARD, "ram") for model in plans.MLPERF),
    *(plans.Case(model, board, "speed") for model, board in FOR_SPEED.items()),
    plans.Case("vww", "nucleo_h7a3zi_q", "balanced"),
    plans.Case("strww", figures.ESTIMATED_BOARD, "speed", "frame"),
    plans.Case("vww", figures.ESTIMATED_BOARD, "ram", "rows"),
    plans.Case("resnet", figures.ESTIMATED_BOARD, "speed", max_arena=plans.LITTLE_RAM["resnet"]),
    plans.Case("kws", "ek_ra8d1", "balanced"),
]


@pytest.mark.parametrize("case", RECORD if IS_FULL else CHECKED, ids=str)
def test_no_plan_has_grown_past_the_record(case, models):
    compiler = figures.load_record().compiler
    version = subprocess.check_output(["arm-none-eabi-gcc", "-dumpversion"], text=True).strip()
    if compiler != f"GNU {version}":
        pytest.skip(f"the figures were recorded with {compiler}, and this is GNU {version}")
    grown = plans.regressions(RECORD[case], plans.measure(case, models))
    assert not grown, f"if this is meant, run 'python -m benchmarks --record {case.model}'"


@pytest.mark.parametrize("model", plans.MLPERF if IS_FULL else ["ad01"])
def test_heliums_routines_stall_for_at_most_a_tenth(model, models):
    routines = stalls.profile(models / f"{model}.tflite")
    assert 0 < stalls.stall_share([*chain(*routines.values())]) <= 0.1


def test_the_docs_show_the_recorded_plans():
    page = table.PAGE.read_text(encoding="utf-8")
    assert page == table.page_with(plan_tables.render(RECORD))
