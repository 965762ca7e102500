"""One test file for CI and for the bench.

pytest examples/digits
pytest examples/digits --microtick-board nucleo_l4r5zi
"""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
MODEL = HERE / "digits.tflite"


def test_it_fits_our_memory(microtick):
    result = microtick.benchmark(MODEL, max_ram="32K", max_flash="64K")
    assert result.verified


def test_it_is_fast_enough(microtick):
    result = microtick.benchmark(MODEL)
    limits = {"instructions": 300_000, "cycles": 500_000, "nanoseconds": 5_000_000}
    assert result.latency.median < limits[result.clock.unit]


def test_the_device_recognises_a_digit(microtick):
    data = np.load(HERE / "test_set.npz")
    result = microtick.benchmark(MODEL, inputs=data["x"][0])
    assert result.outputs[0].argmax() == data["y"][0]
