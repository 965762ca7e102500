"""A float that is right may round otherwise than the VM's, and so change the outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from microtick.jobs.job import to_arrays
from microtick.jobs.stages.deployment import Compiled
from microtick.jobs.stages.sample import Sample
from microtick.sources.reference.streams import reconsider_hops

Runs = Sequence[Sequence[bytes]]
Watch = Callable[[Runs, Sequence[int]], Runs]
"""From each run's inputs, the outputs of some layers and then the model's."""


def any_differs(compiled: Compiled, sample: Sample, outputs: Runs) -> bool:
    pairs = zip(sample.hops[-len(outputs) :], outputs, strict=True)
    tensors = compiled.model.outputs
    return any(hop.expected and hop.expected.differs(to_arrays(raw, tensors)) for hop, raw in pairs)


def second_look(
    compiled: Compiled, sample: Sample, outputs: Runs, watch: Watch, *, is_in_doubt: bool = False
) -> tuple[Sample, Runs]:
    """What is expected from the device's own values at the seams, and all hops' outputs.

    `outputs` are those of the last hops. Unless they differ, or others are in doubt, nothing is
    read and nothing changes.
    """
    model, reference, hops = compiled.model, compiled.reference, sample.hops
    expected = [hop.expected for hop in hops if hop.expected]
    if not (reference and reference.seams.layers) or any(each.import_fault for each in expected):
        return sample, outputs
    if not (is_in_doubt or any_differs(compiled, sample, outputs)):
        return sample, outputs
    seams = reference.seams.layers
    runs = watch([h.input_bytes for h in hops], [*seams])
    tensors = [e.output for e in seams.values()]
    seen = [dict(zip(seams, to_arrays(run[: len(seams)], tensors), strict=True)) for run in runs]
    outputs = [*(run[len(seams) :] for run in runs[: -len(outputs)]), *outputs]
    if model.stream:
        given, got = [h.inputs[0] for h in hops], [to_arrays(o, model.outputs) for o in outputs]
        expected = reconsider_hops(reference, model.stream, given, expected, seen, got)
    else:
        expected = [reference.reconsider(sample.inputs, expected[0], seen)]
    judged = [replace(hop, expected=each) for hop, each in zip(hops, expected, strict=True)]
    return Sample.of_hops(judged), outputs
