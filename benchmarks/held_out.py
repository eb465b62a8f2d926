"""Predictions for measurements that a fit never saw, and the errors and ranges that follow from them."""

import csv
import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from benchmarks.measurements import FIGURES, Cast, Measurement, predict
from npusim.files import write_text
from npusim.runtime.trust import likely_range
from npusim.studies.context import INFERRED_DOUBT
from npusim.studies.fitting import Values

TABLE = FIGURES / "held_out.csv"
COVERAGE = 0.9
WHOLE_SOURCE = "whole source"  # the fold that leaves out an architecture's only source of operators
_NINETIETH_PER_MEDIAN = 2.44  # for the size of a normally distributed error
_MARGINS = np.arange(1.01, 4, 0.01).round(2).tolist()


class HeldOut(NamedTuple):
    architecture: str
    kind: str
    fold: str
    nbytes: int  # of a cast
    measured_us: float
    time_us: float
    warm_us: float
    dirty_us: float
    doubt: float  # about the state of L2

    @classmethod
    def of(cls, row: Measurement, fold: str, values: Values) -> "HeldOut":
        times = [round(predict(row, values, cache=state).time_us, 3) for state in (None, "warm", "dirty")]
        doubt = 1.0 if row.cache == "auto" else INFERRED_DOUBT if row.kind == "replayed" else 0.0
        nbytes = row.work.nbytes if isinstance(row.work, Cast) else 0
        return cls(row.architecture, row.kind, fold, nbytes, row.time_us, *times, doubt)

    @property
    def error(self) -> float:
        return abs(self.time_us / self.measured_us - 1)

    def range(self, margin: float) -> tuple[float, float]:
        return likely_range(self.time_us, margin, self.warm_us, self.dirty_us, self.doubt)

    def is_within(self, margin: float) -> bool:
        low, high = self.range(margin)
        return low <= self.measured_us <= high


class Errors(NamedTuple):
    median: float
    ninetieth: float
    mean: float

    @classmethod
    def of(cls, errors: Iterable[float]) -> "Errors":
        sizes = list(errors)
        return cls(median(sizes), float(np.percentile(sizes, 90)), fmean(sizes))


def read() -> list[HeldOut]:
    with TABLE.open(newline="") as file:
        _, *lines = csv.reader(file)
    return [HeldOut(*line[:3], int(line[3]), *map(float, line[4:])) for line in lines]


def write(architecture: str, rows: Sequence[HeldOut]) -> None:
    kept = [row for row in read() if row.architecture != architecture] if TABLE.exists() else []
    lines = [HeldOut._fields, *sorted([*kept, *rows])]
    write_text(TABLE, "".join(",".join(map(str, line)) + "\n" for line in lines))


def of_kind(rows: Iterable[HeldOut], architecture: str, kind: str) -> list[HeldOut]:
    return [row for row in rows if (row.architecture, row.kind) == (architecture, kind) and row.fold != WHOLE_SOURCE]


def margin_for(rows: Sequence[HeldOut]) -> float:
    """The least that makes the range hold nine in ten.

    Doubt about L2 may cover that many by itself. The margin is all that a range has once the state is named, so it is
    never less than the median error implies.
    """
    least = 1 + _NINETIETH_PER_MEDIAN * median(row.error for row in rows)
    needed = math.ceil(COVERAGE * len(rows))
    return next(each for each in _MARGINS if each >= least and sum(row.is_within(each) for row in rows) >= needed)


def ranges(rows: Sequence[HeldOut], basis: Sequence[HeldOut]) -> list[tuple[bool, float]]:
    """Whether each row's range holds it, and the range's width. Its margin comes from the other folds of `basis`."""
    folds = {row.fold for row in rows}
    margins = {fold: margin_for([row for row in basis if row.fold != fold]) for fold in folds}
    spans = [(row, *row.range(margins[row.fold])) for row in rows]
    return [(low <= row.measured_us <= high, high / low) for row, low, high in spans]
