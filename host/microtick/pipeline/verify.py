"""A timing counts only if the output was right."""

from collections.abc import Sequence

from microtick.errors import CheckError
from microtick.inputs.convert import Array
from microtick.pipeline.job import Job
from microtick.pipeline.prepare import Sample
from microtick.reference import Expected, find_mismatch, largest_difference
from microtick.result import Verification

NO_REFERENCE = "there is no reference for a model that was compiled elsewhere"


def verify(job: Job, sample: Sample, self_check: bool | None) -> None:
    """Checks the outputs in the job's result. The firmware's own check covers its other runs."""
    expected, outputs = sample.expected, job.result.outputs
    if expected is None:
        job.update(verification=Verification(reason=NO_REFERENCE))
        return
    mismatch = find_mismatch(outputs, expected.outputs, expected.tolerances)
    verification = Verification(
        reference=expected.reference,
        tolerances=expected.tolerances,
        max_difference=largest_difference(outputs, expected.outputs),
        reason=expected.reason,
    )
    job.update(verified=not mismatch and self_check is not False, verification=verification)
    if not job.result.verified:
        raise wrong_output(expected.reference, str(mismatch or "only the last run was right"))


def check_estimated_output(job: Job, sample: Sample, outputs: Sequence[Array]) -> None:
    """With no reference, the measured device's outputs stand in for it."""
    expected = sample.expected or Expected.of("the measured device", job.result.outputs)
    if mismatch := find_mismatch(outputs, expected.outputs, expected.tolerances):
        raise CheckError(
            f"the estimating run's output differs from that of {expected.reference}, so there is "
            f"no estimate: {mismatch}",
            kind="wrong_output",
        )


def wrong_output(reference: str, how: str) -> CheckError:
    return CheckError(
        f"the device's output differs from that of {reference}, so no timing counts: {how}",
        kind="wrong_output",
    )
