"""A routine that saves only the registers that it uses, since many calls are short."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from microtick.compiler.builder import ceil_to
from microtick.compiler.kernels.assembly import Routine

VECTORS = tuple(f"q{number}" for number in range(8))


class VectorRoutine(Routine):
    @contextmanager
    def vectors(
        self, values: int, lanes: int, counter: str, *, in_lr: bool, masks: bool = False
    ) -> Iterator[str]:
        """Loop over so many values. If the last vector is partial, `counter` has those left.

        A loop in LR branches for nothing, but on its first and last turn. It reaches 4 KB.
        If it `masks`, the last turn's vectors of bytes end with the last word that has a value.
        """
        turns, left = -(-values // lanes), counter if values % (4 if masks else lanes) else ""
        counts = left or (turns > 1 and not in_lr)
        if counts:
            self.constant(counter, values)
        if masks:
            self.constant("lr", ceil_to(values, 4))
            self("dlstp.8", "lr", "lr")
        elif turns > 1 and in_lr:
            self.constant("lr", turns)
        if turns > 1 or masks:
            self.place(start := self.new_label())
        yield left
        if turns > 1 and counts:
            self("subs", counter, counter, lanes)
        if turns > 1 or masks:
            self("letp lr," if masks else "le lr," if in_lr else "bgt", f"{start}b")

    def _saving(self, lines: list[str]) -> list[str]:
        used = set(re.findall(r"\b[rq]\d+\b", "\n".join(lines)))
        if last := max(used.intersection(VECTORS[4:]), default=""):
            doubles = f"{{d8-d{2 * VECTORS.index(last) + 1}}}"
            lines = [f"vpush {doubles}", *lines, f"vpop {doubles}"]
        saved = "".join(f"r{number}, " for number in range(4, 12) if f"r{number}" in used)
        return [f"push {{{saved}lr}}", *lines, f"pop {{{saved}pc}}"]
