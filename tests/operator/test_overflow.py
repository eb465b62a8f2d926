"""`Result.overflow`: each kind of rule, and the output that bears it out."""

import numpy as np
import pytest

import npusim

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("chip", "src", "dst", "options", "rule", "inputs", "outputs"),
    [
        ("a2", "float16", "float32", {}, "cannot overflow", [65504], [65504]),
        ("a2", "int8", "bool", {}, "cannot overflow", [-128], [True]),
        ("a2", "float32", "float16", {}, "gives infinity for what rounds past 65504", [65519, 65520], [65504, INF]),
        ("a2", "float32", "bfloat16", {}, "gives infinity for what rounds past 3.38953e+38", [3.4e38], [INF]),
        ("950", "float16", "float8_e5m2", {}, "gives infinity for what rounds past 57344", [61440], [INF]),
        ("950", "float32", "float8_e4m3fn", {}, "gives NaN for what rounds past 448", [464, 465], [448, NAN]),
        ("950", "float32", "float4_e2m1", {}, "saturates at -6 and 6; NaN gives 0", [-9, NAN], [-6, 0]),
        ("910", "float32", "float16", {}, "saturates at -65504 and 65504; NaN gives 0", [1e9, NAN], [65504, 0]),
        ("a2", "float32", "float16", {"mode": "trunc"}, "saturates at -65504 and 65504", [1e9], [65504]),
        (
            *("a2", "float32", "float16", {"mode": "floor"}),
            *("gives infinity past -65504, and saturates at 65504", [-65505, 1e9], [-INF, 65504]),
        ),
        ("a2", "float32", "int8", {"api": "vector"}, "saturates at -128 and 127; NaN gives 0", [300, NAN], [127, 0]),
        ("a2", "int64", "int32", {}, "wraps, keeping the low bits", [2**32 + 5], [5]),
        ("a2", "int8", "uint8", {}, "wraps, keeping the low bits", [-1], [255]),
        (
            *("950", "float32", "int8", {}),
            "saturates to int32, then wraps; inf gives -1; -inf gives 0; NaN gives 0",
            *([300.7, 1e20, INF, -INF], [44, -1, -1, 0]),
        ),
        ("a2", "float64", "uint8", {}, "saturates to uint32, then wraps; NaN gives 0", [-1, 257], [0, 1]),
        ("a2", "int32", "int8", {}, "wraps near its range, but not far outside it: ", [300, 5001], [44, -120]),
        ("310p", "int64", "bool", {}, "overflows early, in int32: 4294967296 gives 0", [2**32], [False]),
        ("a2", "uint32", "int64", {"api": "vector"}, "overflows early, in int32: ", [2**31], [-(2**31)]),
        (
            "950",
            "float64",
            "float16",
            {"mode": "trunc"},
            "saturates some values but not others: ",
            [1e9, 1e39],
            [65504, INF],
        ),
    ],
)
def test_a_rule_and_its_evidence(chip, src, dst, options, rule, inputs, outputs):
    result = npusim.cast(np.array(inputs, src), dst, chip=chip, **options)
    assert result.overflow.startswith(rule) and (rule.endswith(" ") or result.overflow == rule)
    np.testing.assert_array_equal(result.output.astype(np.float64), outputs)
