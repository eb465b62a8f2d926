import math
from fractions import Fraction

import numpy as np
import pytest

import npusim
from npusim import codes, convert
from npusim.numerics import typed
from npusim.numerics.statistics import Statistics, compare


def cast(x, to, **options):
    return compare(typed(x), codes(convert(x, to, **options), to))


@pytest.mark.parametrize(
    ("x", "to", "saturate", "overflowed_wrapped_zero_nan"),
    [
        ([1, 127.4, 128, -300, 0.2], "int8", True, (2, 0, 1, 0)),
        ([1, 127.4, 128, 256, np.nan], "int8", False, (2, 2, 2, 0)),
        ([464, 465, np.inf, np.nan, 1e-9], "float8_e4m3fn", False, (1, 0, 1, 2)),
        ([464, 465, -1e9], "float8_e4m3fn", True, (2, 0, 0, 0)),
        ([65519, 65520, np.inf], "float16", False, (1, 0, 0, 0)),
        ([65519, 65520, np.inf], "float16", True, (2, 0, 0, 0)),
        ([40959, 40960], "hifloat8", True, (1, 0, 0, 0)),
        ([6.9, 7, 0.2], "float4_e2m1", None, (1, 0, 1, 0)),
        ([1e9, -1, 0], "bool", None, (0, 0, 0, 0)),
        ([1 + 2j], "float32", None, (0, 0, 1, 0)),
    ],
)
def test_counts(x, to, saturate, overflowed_wrapped_zero_nan):
    s = cast(x, to, saturate=saturate)
    assert (s.overflowed, s.wrapped, s.became_zero, s.became_nan) == overflowed_wrapped_zero_nan


@pytest.mark.parametrize("special", [0, np.nan, 1e9])
def test_the_error_is_over_the_elements_that_stay_finite(special):
    x = np.random.default_rng(0).normal(size=50_000)
    error = x - x.astype(np.float16)
    s = cast(np.insert(x, 20_000, special), "float16")
    assert (s.elements, s.max_error) == (50_001, np.abs(error).max())
    assert s.snr_db == pytest.approx(10 * math.log10((x**2).sum() / (error**2).sum()))


@pytest.mark.parametrize("size", [1e300, 1e-300])
def test_extreme_values_keep_a_ratio(size):
    assert compare(typed([size, size]), typed([0.9 * size] * 2)).snr_db == pytest.approx(20)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than double here")
def test_the_error_in_a_64_bit_integer_shows():
    assert cast([2**62 + 1], "float64").max_error == 1


def test_no_error_or_no_elements_gives_no_ratio():
    assert cast([1.0], "float16").to_dict()["snr_db"] is None
    assert cast(np.zeros(0), "int8") == Statistics()


def test_statistics_add_up():
    a, b = [0.3, 500.0], [1e-9, 2.7]
    total = cast(a, "e4m3") + cast(b, "e4m3")
    assert total.to_dict() == pytest.approx(cast(a + b, "e4m3").to_dict())


@pytest.mark.parametrize("dst", ["float8_e4m3fn", "int8", "float32", "bool"])
def test_a_histogram_gives_what_comparing_every_element_does(dst):
    x = np.random.default_rng(0).integers(0, 2**16, 30_000, np.uint16).view(np.float16)
    result = npusim.cast(x, dst, chip="atlas-350")
    assert result.statistics.to_dict() == pytest.approx(compare(*result.data).to_dict())


def test_changing_the_output_does_not_change_the_statistics():
    result = npusim.cast(np.float32([1, 2, 3]), "float16")
    result.output[:] = 0
    assert (result.statistics.became_zero, result.statistics.max_error) == (0, 0)


@pytest.mark.parametrize(
    ("x", "to", "overflowed"),
    [
        (np.int64([2**53 + 1]), "float64", 0),
        (np.int64([-(2**62) - 3, 7]), "float32", 0),
        (np.uint64([2**64 - 2]), "float64", 0),
        (np.uint64([2**63, 2**63 - 1]), "int64", 1),
        (np.float64([2**63, -(2**63), -0.7]), "int64", 1),
    ],
)
def test_errors_of_64_bit_integers_are_exact_without_long_double(x, to, overflowed, monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)  # as on Windows and Arm Macs
    pairs = zip(x.tolist(), convert(x, to).tolist(), strict=True)
    statistics = cast(x, to)
    assert statistics.max_error == max(abs(Fraction(before) - Fraction(after)) for before, after in pairs)
    assert statistics.overflowed == overflowed
