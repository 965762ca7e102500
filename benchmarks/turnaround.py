"""How long a user waits for the command line."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FIRST_RUN, REPEAT, HELP = "First run of kws", "Repeat", "`--help`"
TARGETS_S = {FIRST_RUN: 20, REPEAT: 2, HELP: 0.3}
_REPEATS = 5


def measure_turnaround(kws: Path) -> dict[str, float]:
    """Wall-clock seconds, from an empty cache."""
    with tempfile.TemporaryDirectory() as cache:

        def seconds(*arguments: str) -> float:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "microtick", *arguments],
                env={**os.environ, "MICROTICK_CACHE_DIR": cache},
                stdout=subprocess.DEVNULL,
                check=True,
            )
            return round(time.perf_counter() - start, 2)

        run = ("run", str(kws), "--platform", "baremetal")
        return {
            FIRST_RUN: seconds(*run),
            REPEAT: statistics.median(seconds(*run) for _ in range(_REPEATS)),
            HELP: statistics.median(seconds("--help") for _ in range(_REPEATS)),
        }
