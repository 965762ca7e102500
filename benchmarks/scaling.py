"""How compile time grows with a model's size: PYTHONPATH=tests python -m benchmarks.scaling"""

import tempfile
import time
from pathlib import Path

from microtick.compiler import CompileOptions
from microtick.compiler.frontends import import_model
from microtick.compiler.pipeline import compile_graph
from microtick.compiler.source import read_model
from microtick.model.cores import core_named
from modelkit.deep import DEEP_NETWORKS

DEPTHS = (150, 600)


def compile_seconds(model: bytes, options: CompileOptions, folder: Path) -> float:
    """Processor time from the file to the C, with tvm already imported."""
    path = folder / "deep.tflite"
    path.write_bytes(model)
    start = time.process_time()
    compile_graph(import_model(read_model(path), options), "deep", "", options)
    return time.process_time() - start


def report(kind: str, options: CompileOptions, folder: Path) -> str:
    _, short, long = (
        compile_seconds(DEEP_NETWORKS[kind](n), options, folder) for n in (8, *DEPTHS)
    )
    times = f"{DEPTHS[0]} layers {short:.1f} s, {DEPTHS[1]} layers {long:.1f} s"
    return f"{kind}, {options.optimize}: {times}, {long / short:.1f} times"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for kind in DEEP_NETWORKS:
            for optimize in ("balanced", "ram", "speed"):
                # With no RAM to spare, `speed` has the most to search.
                options = CompileOptions(core_named("cortex-m4"), optimize=optimize, ample_arena=0)
                print(report(kind, options, Path(name)), flush=True)
