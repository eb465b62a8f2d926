"""What L2 holds when each cast starts, from the order of all the operations.

L2 holds the tensors that were used last, up to its capacity, and loses the oldest from its start. Every operation reads
its inputs once and writes its outputs once. Memory that the allocator hands out again takes no further room.
"""

from collections import OrderedDict
from collections.abc import Iterable, Iterator

from npusim.pytorch.log import Span, Step


class _Cache:
    def __init__(self, capacity: int) -> None:
        self._capacity, self._used = capacity, 0
        self._held: OrderedDict[int, range] = OrderedDict()  # a range of each block, the least recently used first

    def touch(self, span: Span) -> None:
        start, stop = span.start, span.start + span.size
        before = self._held.pop(span.block, range(start, start))
        if before.start <= stop and start <= before.stop:  # they meet, so both parts stay
            start, stop = min(start, before.start), max(stop, before.stop)
        self._held[span.block] = range(start, stop)
        self._used += stop - start - len(before)
        while self._used > self._capacity:
            block, oldest = next(iter(self._held.items()))
            lost = min(len(oldest), self._used - self._capacity)
            self._held[block] = oldest[lost:]
            self._used -= lost
            if lost == len(oldest):
                del self._held[block]

    def warmth(self, span: Span) -> float:
        """Reading an input that is larger than L2 pushes its end out before the cast gets there."""
        if span.block not in self._held or not 0 < span.size <= self._capacity:
            return 0.0
        held = self._held[span.block]
        return max(0, min(held.stop, span.start + span.size) - max(held.start, span.start)) / span.size


def with_warmth(steps: Iterable[Step], capacity: int) -> Iterator[tuple[Step, float]]:
    """Each step, and for a cast the share of its input that it finds in L2."""
    cache = _Cache(capacity)
    for step in steps:
        yield step, cache.warmth(step.reads[0]) if step.cast else 0.0
        for span in (*step.reads, *step.writes):
            cache.touch(span)
