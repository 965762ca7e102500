"""The Cortex-M0 and M0+, with the one-cycle multiplier, from Arm's manuals."""

from unicorn.arm_const import UC_CPU_ARM_CORTEX_M0

from microtick.targets.estimate.operation import Op
from microtick.targets.estimate.timing import CoreModel, Rules, Timing, alike


def _with_stages(stages: int, checked: str) -> CoreModel:
    refill = stages - 1
    timings = {
        **alike(
            Timing(words_per_cycle=1),
            *(Op.LOAD, Op.LOAD_NARROW, Op.LOAD_MANY, Op.STORE, Op.STORE_INDEXED, Op.STORE_MANY),
        ),
        **alike(Timing(refill=refill), Op.BRANCH, Op.REGISTER_BRANCH),
        Op.CALL: Timing(cycles=2, refill=refill),
        Op.LOAD_BRANCH: Timing(words_per_cycle=1, refill=refill + 1),
        Op.SYSTEM: Timing(cycles=stages + 1),
    }
    rules = Rules(fetch_ahead=refill, fetch_halts_core=True)
    return CoreModel(UC_CPU_ARM_CORTEX_M0, rules, timings, Timing(), None, checked, "nucleo_g0b1re")


M0 = _with_stages(3, "not checked on networks, and off by 0.5% on assembly routines")
M0_PLUS = _with_stages(2, "not checked on networks, and off by 0.1% on loops on an STM32G0B1")
