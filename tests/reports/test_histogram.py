from collections import Counter
from fractions import Fraction

import numpy as np

import npusim
from npusim.reports.histogram import ErrorHistogram


def test_bins_match_exact_arithmetic():
    before = np.random.default_rng(0).standard_normal(2000, np.float32) * np.float32(1e-5)
    after = before.astype(np.float16)
    errors = [abs(Fraction(float(y)) / Fraction(float(x)) - 1) for x, y in zip(before, after, strict=True)]
    bins = Counter(next(k for k in range(0, -65, -1) if error >= Fraction(2) ** k) for error in errors if error)
    assert ErrorHistogram.of(before, after) == ErrorHistogram(errors.count(0), bins, 0)


def test_special_values():
    before = np.array([0.0, np.nan, np.inf, 1e-30, 1e30, np.nan, 300.0, 0.0])
    after = np.array([-0.0, np.nan, np.inf, 0.0, np.inf, 0.0, -300.0, 1.0])
    assert ErrorHistogram.of(before, after) == ErrorHistogram(3, Counter({0: 3}), 2)


def test_histograms_add_up_over_tensors_and_blocks():
    before = np.random.default_rng(1).standard_normal(100_000, np.float32)
    after = npusim.convert(before, "hifloat8")
    parts = [ErrorHistogram.of(before[part], npusim.codes(after[part], "hifloat8")) for part in np.s_[:7, 7:7, 7:]]
    whole = ErrorHistogram.of(before, npusim.codes(after, "hifloat8"))
    assert sum(parts, ErrorHistogram()) == whole and whole.elements == before.size
