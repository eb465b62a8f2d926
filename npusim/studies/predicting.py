"""Times for the cases of a profile. Where thousands differ only in size, most lie between two that were simulated.

The sizes of one series are halved again and again. A stretch of at most an octave whose middle lies on the line between
its ends is not divided further, and its other sizes are read off the lines to that middle.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from npusim.chips import Chip
from npusim.errors import NpusimError
from npusim.runtime import Result
from npusim.studies.profiled import Case

Track = Callable[[Sequence[Any]], Iterable[Any]]  # wraps a list to show progress through it

_MANY_CASES = 200  # with fewer, each is simulated
_WIDEST_STRETCH = 2.0
_TOLERANCE = 0.005
_FLAT = 0.01  # ends that are this close in time need no middle


class Prediction(NamedTuple):
    """`nearest` is the simulation of this case, or else of one near it in size."""

    time_us: float
    nearest: Result
    is_interpolated: bool = False


class Predictor:
    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.refusals: dict[Case, NpusimError] = {}
        self._known: dict[Case, Prediction] = {}

    def predict(self, case: Case) -> Prediction | None:
        """None if the chip cannot run it, and then `refusals` says why."""
        if case not in self._known and case not in self.refusals:
            try:
                result = case.simulate(self.chip)
                self._known[case] = Prediction(result.time_us, result)
            except NpusimError as error:
                self.refusals[case] = error
        return self._known.get(case)

    def prepare(self, cases: Iterable[Case], track: Track = iter) -> None:
        """Predicts many cases at once, which is quicker than one by one."""
        wanted = [case for case in dict.fromkeys(cases) if case not in self._known]
        if max(len(self._known), len(wanted)) < _MANY_CASES:
            for case in track(wanted):
                self.predict(case)
            return
        series = defaultdict(list)
        for case in sorted(wanted, key=lambda case: case.elements):
            series[case._replace(elements=0)].append(case)
        for sizes in track(list(series.values())):
            self._divide(sizes)

    def _divide(self, cases: list[Case]) -> None:
        middle = len(cases) // 2
        low, high = self.predict(cases[0]), self.predict(cases[-1])
        if len(cases) <= 2:
            return
        is_smooth = False
        if low and high and cases[-1].elements <= _WIDEST_STRETCH * cases[0].elements:
            is_smooth = low.nearest.cores == high.nearest.cores
            if is_smooth and abs(high.time_us / low.time_us - 1) <= _FLAT:
                self._interpolate(cases)
                return
        halves = cases[: middle + 1], cases[middle:]
        found = self.predict(cases[middle])
        if is_smooth and found:
            is_smooth = abs(self._on_line(cases[0], cases[middle], cases[-1]) / found.time_us - 1) <= _TOLERANCE
        for half in halves:
            if is_smooth and found:
                self._interpolate(half)
            else:
                self._divide(half)

    def _interpolate(self, cases: list[Case]) -> None:
        low, *between, high = cases
        for case in between:
            self._known[case] = Prediction(self._on_line(low, case, high), self._known[high].nearest, True)

    def _on_line(self, low: Case, case: Case, high: Case) -> float:
        share = (case.elements - low.elements) / (high.elements - low.elements)
        return (1 - share) * self._known[low].time_us + share * self._known[high].time_us
