"""The share of a Cortex-M55's cycles in Helium's inner loops in which no instruction starts.

python -m benchmarks.stalls MODEL...
"""

import argparse
from dataclasses import replace
from itertools import chain
from pathlib import Path
from unittest.mock import patch

from benchmarks.inner_loops import counting, cycles_by_address
from microtick.jobs.settings import Settings
from microtick.jobs.stages.compiling import compile_for
from microtick.jobs.stages.deployment import deploy
from microtick.targets.estimate import machine, modelled_chip
from microtick.targets.estimate.chip import NO_WAITS
from microtick.targets.estimate.image import build_image
from microtick.targets.estimate.lowering import lowered

BOARD = "nucleo_n657x0_q"
ROUTINES = ("mt_matmul_", "mt_depthwise_")


def _as_if_aligned(operation, *others):
    access = operation.access and replace(operation.access, width=1)
    return lowered(replace(operation, access=access), *others)


def profile(path):
    """For each matrix and depthwise routine: the (passes, cycles) of each of its instructions.

    Memory has no waits, and unaligned accesses take no longer.
    """
    deployment = deploy(path, Settings(board=BOARD))
    model, chip = (
        compile_for(deployment).model,
        replace(modelled_chip(deployment.board), memory=NO_WAITS),
    )
    image = build_image(model, chip.core)
    with patch.object(machine, "lowered", _as_if_aligned):
        cycles, counts = (cycles_by_address(model, image, each) for each in (chip, counting(chip)))
    routines = {}
    for at, passes in counts.items():
        if (name := image.function_at(at)).startswith(ROUTINES):
            routines.setdefault(name, []).append((passes, cycles.get(at, 0)))
    return routines


def stall_share(spent):
    """An instruction that pairs with the one before has no cycle, and makes up for no stall."""
    return sum(max(cycles - passes, 0) for passes, cycles in spent) / sum(c for _, c in spent)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    print("| Model | Routine | Cycles | Stalls |")
    for path in parser.parse_args().models:
        routines = profile(path)
        for name, spent in [*routines.items(), ("All", [*chain(*routines.values())])]:
            total = sum(cycles for _, cycles in spent)
            print(f"| {path.stem} | {name} | {total:,} | {stall_share(spent):.1%} |")
