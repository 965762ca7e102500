"""Chooses each layer's kernel by trying the candidates. `tuning.job.tune` does the measuring."""

from microtick.tuning.log import TuningLog, read_log

__all__ = ["TuningLog", "read_log"]
