import operator
from fractions import Fraction

import numpy as np
import pytest

from npusim.numerics import TYPES
from npusim.numerics.arithmetic import calculate, largest_index, round_to_integral
from tests import oracle

INF, NAN = np.inf, np.nan


def codes(values, name):
    return np.array(values, name).view(TYPES[name].storage)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("operation", ["add", "sub", "mul", "div"])
def test_no_float_is_nearer_the_exact_result(name, operation):
    a, b = codes(np.random.default_rng(0).normal(0, 9, (2, 300)), name)
    exact = getattr(operator, operation.replace("div", "truediv"))
    for x, y, z in zip(a, b, calculate(operation, TYPES[name], a, b).tolist(), strict=True):
        value = exact(Fraction(oracle.decode(x, name)), Fraction(oracle.decode(y, name)))
        if value:
            errors = [(abs(Fraction(oracle.decode(c, name)) - value), c % 2) for c in (z, z - 1, z + 1)]
            assert errors[0] == min(errors)  # a tie goes to the even code


@pytest.mark.parametrize(
    ("operation", "name", "operands", "saturate", "expected"),
    [
        ("add", "float16", [[6e4, INF], [6e4, -INF]], False, [INF, NAN]),
        ("add", "float16", [[6e4, INF], [6e4, -INF]], True, [65504, 0]),
        ("mul", "float32", [[3e38, 0], [2, INF]], True, [INF, NAN]),
        ("max", "float32", [[-0.0, 0.0, NAN, 1], [0.0, -0.0, 1, NAN]], False, [0.0, 0.0, NAN, NAN]),
        ("min", "float16", [[-0.0, 0.0, NAN, 1], [0.0, -0.0, 1, 2]], False, [-0.0, -0.0, NAN, 1]),
        ("max", "int64", [[2**62 + 1, -3], [2**62, -3]], False, [2**62 + 1, -3]),
        ("add", "int16", [[32767], [1]], False, [-32768]),
        ("div", "int32", [[-7, 7, 5, -(2**31)], [2, -2, 0, -1]], False, [-3, -3, 0, -(2**31)]),
        ("abs", "int8", [[-128, -3]], False, [-128, 3]),
        ("sqrt", "float32", [[9, -1]], False, [3, NAN]),
        ("and", "uint16", [[12], [10]], False, [8]),
        ("mod", "float32", [[-1, 7], [4, 4]], False, [3, 3]),
        ("mul", "complex64", [[1 + 2j], [3 - 1j]], False, [5 + 5j]),
    ],
)
def test_edges(operation, name, operands, saturate, expected):
    result = calculate(operation, TYPES[name], *(codes(x, name) for x in operands), saturate=saturate)
    assert oracle.same(result, codes(expected, name), name)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("rint", [2, -2, 0]),
        ("floor", [2, -3, -1]),
        ("ceil", [3, -2, 0]),
        ("round", [3, -3, 0]),
        ("trunc", [2, -2, 0]),
    ],
)
def test_rounding_to_whole_floats(mode, expected):
    result = round_to_integral(codes([2.5, -2.5, -0.25, -0.0, 1e30, -INF, NAN], "float32"), mode)
    assert oracle.same(result, codes([*expected, 0, 1e30, -INF, NAN], "float32"), "float32")


@pytest.mark.parametrize(
    ("values", "index"), [([1, 3, 3], 1), ([INF, NAN, NAN], 1), ([-1, -0.0, 0.0], 2), ([-1, -0.0], 1)]
)
def test_the_index_of_the_maximum(values, index):
    assert largest_index(codes(values, "float16"), TYPES["float16"]) == index
