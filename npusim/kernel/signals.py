"""The small stores to GM with which one block may signal to another, each with the bytes that it replaced."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from npusim.errors import Location
from npusim.numerics import Array

LARGEST_SIGNAL = 512  # bytes
_LINE = 64  # stores are filed by lines of so many bytes

Seen = Mapping[int, int]  # for each block, how many of its stores to GM are known to have happened


class Signal(NamedTuple):
    order: int  # among all the launch's signals
    block: int
    number: int  # among its block's stores to GM, from 1
    start: int
    replaced: Array
    seen: Seen  # by its block, at the time


_Line = dict[tuple[int, int, int], list[Signal]]  # by block, start and stop


def _lines(start: int, stop: int) -> range:
    return range(start // _LINE, (stop - 1) // _LINE + 1)


class Signals:
    """Those of one launch, since its last SyncAll."""

    def __init__(self) -> None:
        self.tensors: dict[str, dict[int, _Line]] = defaultdict(lambda: defaultdict(dict))
        self.stuck_at: set[Location | None] = set()  # the lines at which some block has polled in vain
        self._count = self._epoch = 0

    def start_epoch(self, epoch: int) -> None:
        """After a SyncAll, every block has seen every store."""
        if epoch > self._epoch:
            self._epoch = epoch
            self.tensors.clear()

    def add(self, tensor: str, start: int, replaced: Array, block: int, number: int, seen: Seen) -> None:
        self._count += 1
        signal, stop = Signal(self._count, block, number, start, replaced, seen), start + replaced.size
        for line in _lines(start, stop):
            self.tensors[tensor][line].setdefault((block, start, stop), []).append(signal)

    def unseen(self, tensor: str, start: int, stop: int, reader: int, seen: Seen) -> list[Signal]:
        """For each place among these bytes, each other block's first store that is not `seen`. The oldest first."""
        lines, found = self.tensors.get(tensor, {}), {}
        for line in _lines(start, stop):
            for (block, low, high), signals in lines.get(line, {}).items():
                if block != reader and low < stop and start < high and signals[-1].number > seen.get(block, 0):
                    first = signals[bisect_right(signals, seen.get(block, 0), key=lambda signal: signal.number)]
                    found[first.order] = first
        return [found[order] for order in sorted(found)]


@contextmanager
def undone(memory: Array, signals: Iterable[Signal]) -> Iterator[None]:
    """Meanwhile a tensor's bytes are as they were before these stores, which come oldest first."""
    parts = [(memory[each.start : each.start + each.replaced.size], each.replaced) for each in signals]
    current = [part.copy() for part, _ in parts]
    for part, replaced in reversed(parts):
        part[:] = replaced
    try:
        yield
    finally:
        for (part, _), kept in zip(parts, current, strict=True):
            part[:] = kept
