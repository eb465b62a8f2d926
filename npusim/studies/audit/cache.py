"""What L2 holds when each cast starts, from the order of all the operations.

As in the timing model, L2 is first in, first out: a byte stays until a capacity's worth of others has come in. Every
operation reads its inputs once and writes its outputs once. Memory that the allocator hands out again is still there.
"""

from collections.abc import Iterable, Iterator

from npusim.pytorch.log import Span, Step


class _Cache:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._clock = 0  # the bytes that have come in
        self._fills: dict[int, tuple[int, int, int]] = {}  # each block's latest: its start, its stop and the clock

    def _resident(self, span: Span) -> int:
        if span.block not in self._fills:
            return 0
        start, stop, since = self._fills[span.block]
        first_left = start + max(0, self._clock - self._capacity - since)
        return max(0, min(stop, span.start + span.size) - max(first_left, span.start))

    def touch(self, span: Span) -> None:
        if absent := span.size - self._resident(span):
            self._fills[span.block] = span.start, span.start + span.size, self._clock + absent - span.size
            self._clock += absent

    def warmth(self, span: Span) -> float:
        """Reading an input that is larger than L2 pushes its end out before the cast gets there."""
        return self._resident(span) / span.size if 0 < span.size <= self._capacity else 0.0


def with_warmth(steps: Iterable[Step], capacity: int) -> Iterator[tuple[Step, float]]:
    """Each step that is a cast, with the share of its input that it finds in L2."""
    cache = _Cache(capacity)
    for step in steps:
        if step.cast:
            yield step, cache.warmth(step.reads[0])
        for span in (*step.reads, *step.writes):
            cache.touch(span)
