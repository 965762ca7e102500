"""Which pools and additions join the convolution before them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from microtick.compiler.chains.fusion import Fused, fused_node
from microtick.compiler.graph import Graph, Node
from microtick.compiler.planning.chooser import Chooser
from microtick.compiler.planning.plan import Plan

# Each trial places the whole arena.
_MOST_TRIALS = 8


def with_fusions(plan: Plan) -> Plan:
    """Those that skip pixels, and those without which the arena would be larger."""
    fusions = dict(possible_fusions(plan.graph, plan.chooser))
    if not fusions:
        return plan

    def planned(chosen: Sequence[Node]) -> Plan:
        layers = {fusions[node].follower: [plan.chooser.default(node)] for node in chosen}
        return Plan.of(plan.graph, plan.chooser, layers | {fusions[n].conv: [] for n in chosen})

    chosen = list(fusions)
    best = planned(chosen)
    # The largest tensors are likeliest to matter, so the rest may stay or go together.
    by_size = sorted(fusions, key=lambda node: -fusions[node].conv.outputs[0].nbytes)
    rest = by_size[_MOST_TRIALS - 1 :]
    trials = [{node for node in rest if fusions[node].skips_pixels == s} for s in (False, True)]
    trials += ({node} for node in fusions if node in by_size[: _MOST_TRIALS - 1])
    for dropped in filter(None, trials):
        fewer = [node for node in chosen if node not in dropped]
        other = planned(fewer)
        saved_bytes = other.arena_bytes - best.arena_bytes
        if saved_bytes < 0 or not (saved_bytes or any(fusions[n].skips_pixels for n in dropped)):
            chosen, best = fewer, other
    return best if best.arena_bytes <= plan.arena_bytes else plan


def possible_fusions(graph: Graph, chooser: Chooser) -> Iterator[tuple[Node, Fused]]:
    readers = graph.readers()
    for index, (conv, follower) in enumerate(pairwise(graph.nodes)):
        node = fused_node(conv, follower)
        if not node or not isinstance(node.op, Fused):
            continue
        (source,), (middle,) = conv.inputs, conv.outputs
        if middle in graph.outputs or readers[middle] != [index + 1]:
            continue
        if any(
            t in graph.state or t.data is not None for t in (*node.inputs, middle, *node.outputs)
        ):
            continue
        # An output that takes its input's place costs no memory as it is.
        is_free = readers[source][-1] == index and middle.nbytes <= source.nbytes
        if is_free and not node.op.skips_pixels:
            continue
        # A faster kernel that cannot be fused is worth more.
        if chooser.candidates(node) and chooser.default(node).name == chooser.default(conv).name:
            yield node, node.op
