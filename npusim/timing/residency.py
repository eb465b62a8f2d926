"""Which bytes of one tensor have come into L2, and when.

L2 measures time by the count of all the bytes that it has allocated. A byte is still there as long as it came in
less than a capacity ago by that clock. So nothing is removed from this record: asking about a range takes the time
before which everything has gone.
"""

from bisect import bisect_left, bisect_right
from typing import NamedTuple


class Fill(NamedTuple):
    """Bytes that came in one after another, the first at the time `since` and each further one `pace` later."""

    start: int
    stop: int
    since: float
    pace: float
    dirty: bool

    @property
    def until(self) -> float:
        return self.since + (self.stop - self.start) * self.pace

    def from_address(self, start: int) -> "Fill":
        return self._replace(start=start, since=self.since + (start - self.start) * self.pace)


class Residency:
    """The latest fill of each byte, in order of address."""

    def __init__(self, fills: list[Fill] | None = None) -> None:
        self._fills = list(fills or ())
        self._starts = [fill.start for fill in self._fills]

    def copy(self) -> "Residency":
        return Residency(self._fills)

    def resident(self, start: int, stop: int, oldest: float, dirty_only: bool) -> float:
        """How many bytes of the range came in after the time `oldest`."""
        total = 0.0
        for fill in self._fills[self._overlapping(start, stop)]:
            if fill.dirty or not dirty_only:
                first_left = fill.start + max(0.0, oldest - fill.since) / fill.pace
                total += max(0.0, min(stop, fill.stop) - max(start, first_left))
        return total

    def insert(self, new: Fill) -> None:
        covered = self._overlapping(new.start, new.stop)
        pieces = [new]
        if old := self._fills[covered]:
            if old[0].start < new.start:
                pieces.insert(0, old[0]._replace(stop=new.start))
            if old[-1].stop > new.stop:
                pieces.append(old[-1].from_address(new.stop))
        self._fills[covered] = pieces
        self._starts[covered] = [piece.start for piece in pieces]

    def take(self, start: int, stop: int) -> list[Fill]:
        """Removes the fills that meet a range, and returns them."""
        covered = self._overlapping(start, stop)
        taken = self._fills[covered]
        del self._fills[covered], self._starts[covered]
        return taken

    def _overlapping(self, start: int, stop: int) -> slice:
        first = bisect_right(self._starts, start)
        if first and self._fills[first - 1].stop > start:
            first -= 1
        return slice(first, bisect_left(self._starts, stop, first))
