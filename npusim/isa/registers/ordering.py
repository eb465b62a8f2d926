"""The order of a vector function's steps: which can be computed together, and which lack a barrier.

A step's level is one more than that of the latest step that it must follow, through a register or through bytes of
UB. Steps of one level are independent, so a loop whose turns are independent has as few levels as its body.

The hardware follows dependences through registers only. Two accesses to the same bytes are a race unless a
LocalMemBar lies between them, they go through the same register, or the store's data comes from the load.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from npusim.errors import Finding
from npusim.isa.operands import Buffer
from npusim.isa.registers.footprints import Footprint, Run
from npusim.isa.registers.operation import Step

_NONE = -1
_ADVICE = "Put LocalMemBar<MemType::VEC_{earlier_kind}, MemType::VEC_{later_kind}>() between them."


def ub_runs(step: Step, footprint: Footprint) -> Iterator[Run]:
    """As addresses, and only as far as they are within the step's buffer."""
    assert step.buffer is not None
    for start, stop in footprint.runs:
        start, stop = max(step.offset + start, 0), min(step.offset + stop, step.buffer.nbytes)
        if start < stop:
            yield step.buffer.address + start, step.buffer.address + stop


def _stores_meet_other_accesses(steps: Sequence[Step], footprints: dict[int, Footprint]) -> bool:
    runs: dict[str | None, list[Run]] = defaultdict(list)
    for position, footprint in footprints.items():
        runs[steps[position].kind.operation.access] += ub_runs(steps[position], footprint)
    stored = sorted(runs["store"])
    if not stored or any(earlier[1] > later[0] for earlier, later in pairwise(stored)):
        return bool(stored)
    (starts, stops), loaded = np.array(stored).T, np.array(runs["load"]).reshape(-1, 2)
    return bool((np.searchsorted(starts, loaded[:, 1], "left") > np.searchsorted(stops, loaded[:, 0], "right")).any())


class Ordering:
    def __init__(self, steps: Sequence[Step], footprints: dict[int, Footprint]) -> None:
        self._steps, self._footprints = steps, footprints
        self._producers: dict[int, int] = {}  # the position of the step that made each value
        self._barriers: dict[tuple[str | None, str | None], int] = defaultdict(lambda: _NONE)  # the latest of each kind
        self.levels: list[int] = []
        self.races: list[Finding] = []
        follows_bytes = _stores_meet_other_accesses(steps, footprints)
        size = max((step.buffer.address + step.buffer.nbytes for step in steps if step.buffer), default=0)
        # For each byte: the latest store, the latest load, and the highest level of any load.
        self._stored, self._loaded, self._load_level = np.full((3, size if follows_bytes else 0), _NONE, np.int32)
        for position, step in enumerate(steps):
            producers = [self._producers[each] for each in step.inputs if each in self._producers]
            level = 1 + max([self.levels[each] for each in producers], default=_NONE)
            if follows_bytes and step.buffer:
                level = self._after_accesses(position, level)
            elif step.kind.operation.name == "barrier":
                self._note_barrier(position, *step.kind.modes)
            self.levels.append(level)
            self._producers.update(dict.fromkeys(step.outputs, position))

    def _note_barrier(self, position: int, earlier: str, later: str) -> None:
        for first in ("store", "load") if earlier == "all" else (earlier,):
            for second in ("store", "load") if later == "all" else (later,):
                self._barriers[first, second] = position

    def _after_accesses(self, position: int, level: int) -> int:
        step = self._steps[position]
        parts = [slice(*run) for run in ub_runs(step, self._footprints[position])]
        stores = step.kind.operation.access == "store"
        for part in parts:
            for record in (self._stored, self._loaded) if stores else (self._stored,):
                for earlier in set(record[part].tolist()) - {_NONE}:
                    level = max(level, self.levels[earlier] + 1)
                    self._check(earlier, position, part.start + int(np.argmax(record[part] == earlier)))
            if stores:
                level = max(level, int(self._load_level[part].max()) + 1)
        for part in parts:
            (self._stored if stores else self._loaded)[part] = position
            if not stores:
                np.maximum(self._load_level[part], level, out=self._load_level[part])
        return level

    def _check(self, earlier: int, later: int, address: int) -> None:
        first, second = self._steps[earlier], self._steps[later]
        kinds = first.kind.operation.access, second.kind.operation.access
        is_certain = self._footprints[earlier].is_exact and self._footprints[later].is_exact
        if not is_certain or self._barriers[kinds] > earlier or first.variable == second.variable:
            return
        if not self._derives_from(later, earlier) and not self._is_ordered_by_a_load(earlier, later, address):
            assert second.buffer is not None
            self.races.append(_race(first, second, second.buffer, address))

    def _is_ordered_by_a_load(self, earlier: int, later: int, address: int) -> bool:
        """Two stores are, if a load between them waits for the first and feeds the second."""
        load = int(self._loaded[address])
        return earlier < load < later and self._derives_from(later, load)

    def _derives_from(self, later: int, earlier: int) -> bool:
        pending, seen = [later], {later}
        while pending:
            sources = {self._producers.get(each, _NONE) for each in self._steps[pending.pop()].inputs} - seen
            if earlier in sources:
                return True
            seen |= sources
            pending += [each for each in sources if each > earlier]
        return False


def _race(first: Step, second: Step, buffer: Buffer, address: int) -> Finding:
    earlier, later = first.kind.operation, second.kind.operation
    return Finding.of(
        "race",
        "Race within a vector function: this {later} and an earlier {earlier} both use byte {start:,} of {memory}, "
        "and the hardware orders them only through registers.",
        second.where,
        first.where,
        advice=_ADVICE,
        later=later.title,
        earlier=earlier.title,
        start=address - buffer.address,
        memory=buffer.name,
        earlier_kind=str(earlier.access).upper(),
        later_kind=str(later.access).upper(),
    )
