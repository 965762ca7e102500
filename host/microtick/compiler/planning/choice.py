"""The plan that the options ask for."""

from microtick.compiler import cost
from microtick.compiler.graph import Graph
from microtick.compiler.options import CompileOptions
from microtick.compiler.planning.changes import Tuned, with_tuned_kernels
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.planning.copies import with_idle_room_used, with_residents
from microtick.compiler.planning.plan import Plan
from microtick.compiler.planning.planner import Planner
from microtick.compiler.planning.speed import bound, fastest_plan


def choose_plan(graph: Graph, options: CompileOptions, tuned: Tuned) -> Plan:
    """The least plan stands in where none is within `max_arena`.

    Tuned kernels go into a plan that is already chosen, so that tuning compares like with like.
    """
    is_for_speed, limit = options.optimize == "speed", bound(options.max_arena)
    chooser = Chooser(
        options.target, options.slow_flash or cost.USUAL_FLASH, for_speed=is_for_speed
    )
    planner = Planner(graph, chooser)
    if is_for_speed:
        plan, limit = fastest_plan(planner, options)
    elif options.optimize == "ram":
        plan = planner.least()
        limit = plan.arena_bytes
    else:
        plan = planner.fastest_within(limit)
    plan = with_tuned_kernels(plan, tuned, limit)
    if is_for_speed or options.slow_flash:
        plan = with_idle_room_used(plan, chooser.flash)
    return with_residents(plan, chooser.flash, limit) if is_for_speed else plan
