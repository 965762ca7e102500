"""Other kernels for a plan's layers, wherever they stand and as far as they fit."""

from collections.abc import Callable, Sequence

from microtick.compiler.chains.fusion import Fused
from microtick.compiler.kernels.schedule import Candidate
from microtick.compiler.lives import Lives
from microtick.compiler.planning.chooser import Changes
from microtick.compiler.planning.plan import Plan

# Each trial places the whole arena.
_MOST_TRIALS = 16

Tuned = Callable[[Candidate], str | None]


def with_tuned_kernels(plan: Plan, tuned: Tuned, arena_bytes: int) -> Plan:
    """One that does not suit other weights of the same shape is not on offer, and is left out."""
    layers = [(old, tuned(old)) for step in plan.steps for old, _ in step.within()]
    offers = ((old, name, new) for old, name in layers for new in plan.chooser.rivals(old))
    changes = {old: [new] for old, name, new in offers if old.name != name == new.name}
    return _as_far_as_fit(plan, changes, arena_bytes)


def share_out_flash(plan: Plan, flash_bytes: int) -> None:
    """Among lavish kernels. Where it is short, it goes to those that gain most by each byte."""
    chooser, room, offers = plan.chooser, flash_bytes - constant_bytes(plan), []
    for old, runs in (each for step in plan.steps for each in step.within()):
        old = chooser.default(old.node.op.conv if isinstance(old.node.op, Fused) else old.node)
        for new in (each for each in chooser.candidates(old.node) if each.is_lavish):
            worth = runs * (old.cycles - new.cycles) / max(new.flash_bytes - old.flash_bytes, 1)
            offers.append((worth, old, new))
    for _, old, new in sorted(offers, key=lambda offer: -offer[0]):
        old = chooser.granted.get(old.node, old)
        if new.cycles < old.cycles and (added := new.flash_bytes - old.flash_bytes) <= max(room, 0):
            chooser.granted[old.node], room = new, room - added


def constant_bytes(plan: Plan) -> int:
    return sum(len(raw) for _, raw in {content for s in plan.steps for content in s.constants})


def _as_far_as_fit(plan: Plan, changes: Changes, arena_bytes: int) -> Plan:
    """A set of changes that does not fit is halved. Those that need least arena come first."""
    needs, taken = {}, dict[Candidate, Sequence[Candidate]]()
    for step, live_bytes in zip(plan.steps, Lives(plan.graph).live_bytes, strict=False):
        for old in (old for old, _ in step.within() if old in changes):
            added = changes[old][0].arena_bytes - old.arena_bytes
            needs[old] = added > 0, live_bytes + step.arena_bytes + added
    best, groups = plan, [sorted(changes, key=needs.__getitem__)]
    for _ in range(_MOST_TRIALS):
        if not groups or not (group := groups.pop()):
            break
        tried = {old: changes[old] for old in (*taken, *group)}
        new = plan.changed(tried)
        if new.arena_bytes <= arena_bytes:
            best, taken = new, tried
        elif half := len(group) // 2:
            groups += group[half:], group[:half]
    return best
