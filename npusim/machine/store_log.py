"""What a launch has stored to GM so far."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

from npusim.machine.non_finite import Origin


class ByteRanges:
    """A set of bytes, as sorted ranges that do not touch. Its size follows the gaps, not the tensor."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._stops: list[int] = []

    def add(self, start: int, stop: int) -> list[slice]:
        """Adds the bytes from `start` up to `stop`, and returns the parts of them that were there already."""
        starts, stops = self._starts, self._stops
        first, past_last = bisect_left(stops, start), bisect_right(starts, stop)
        if first == past_last:
            starts.insert(first, start)
            stops.insert(first, stop)
            return []
        repeated = []
        for index in range(first, past_last):
            if starts[index] < stop and start < stops[index]:
                repeated.append(slice(max(start, starts[index]), min(stop, stops[index])))
        start, stop = min(start, starts[first]), max(stop, stops[past_last - 1])
        starts[first:past_last], stops[first:past_last] = [start], [stop]
        return repeated


@dataclass
class StoreLog:
    """Which GM stores changed bytes that the launch had already stored, as (block, number of the store)."""

    stored: dict[str, ByteRanges] = field(default_factory=lambda: defaultdict(ByteRanges))
    changed_earlier: set[tuple[int, int]] = field(default_factory=set)
    non_finite: dict[str, Origin] = field(default_factory=dict)  # where those that a tensor was given were made
