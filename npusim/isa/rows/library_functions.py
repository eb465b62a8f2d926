"""The library's element-wise functions.

The steps follow the headers of asc-devkit@82b89a1. For those in `APPROXIMATE` the vendor's steps are not known here,
so they give the exact function rounded once, at the cost that chip files list as `approximated`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npusim.isa.routines import Routine, Value, not_in_place, routine_row, with_scratch
from npusim.isa.row import Form, Option, Role, Row
from npusim.isa.rows.elementwise import BINARY, DST, UNARY
from npusim.numerics import Array
from npusim.numerics.arithmetic import encode_result
from npusim.numerics.formats import float32

Formula = Callable[[Form, Value], Value]

# The coefficients of Erf's rational approximation, the highest power first.
_ERF_ABOVE = 0.053443748819, 7.5517016694, 101.62808918, 1393.8061484, 5063.7915060, 29639.384698
_ERF_BELOW = 1, 31.212858877, 398.56963806, 3023.1248150, 13243.365831, 26267.224157


def _widened(formula: Formula) -> Formula:
    """float16 is computed in float32, and rounded back once."""
    return lambda form, src: formula(form, src.to(float32)).to(src.dtype)


def _widened_if(wanted: Callable[[Form], bool], formula: Formula) -> Formula:
    return lambda form, src: _widened(formula)(form, src) if wanted(form) else formula(form, src)


def _clamped(x: Value, limit: float) -> Value:
    return x.row("min", limit).row("max", -limit)


def _one_plus_exp(x: Value) -> Value:
    return x.row("exp") + 1


def _sign(form: Form, src: Value) -> Value:
    return src.computed("adv_sign", lambda values: (values > 0).astype(values.dtype) - (values < 0))


def _swiglu(form: Form, src0: Value, src1: Value) -> Value:
    gate = src1.to(float32)
    return (src0.to(float32) * (gate / _one_plus_exp(gate * -form.options["beta"]))).to(src0.dtype)


def _quotient(form: Form, above: Value, below: Value) -> Value:
    if form.options["high_performance"] and "divides" not in form.quirks:
        return above * below.row("reciprocal")
    return above / below


def _gelu(form: Form, x: Value) -> Value:
    """The tanh approximation, arranged so that no exponent is positive."""
    y = (x + x * (x * x) * 0.044715) * 1.5957691216057308
    return _quotient(form, x, _one_plus_exp(y.row("abs") * -1)) * y.row("min", 0).row("exp")


def _faster_gelu(form: Form, x: Value) -> Value:
    return _quotient(form, x, _one_plus_exp(x * -1.702))


def _faster_gelu_v2(form: Form, x: Value) -> Value:
    t = (x * 0.7071).row("abs").row("min", 1.769) - 1.769
    nudged = x + 1e-12
    sign = _quotient(form, nudged, nudged.row("abs"))
    return x * ((t * t * -0.1444 + 0.5) * sign + 0.5)


def _tanh(form: Form, x: Value) -> Value:
    if form.options["by_sections"]:
        return x.computed("approximated", np.tanh)
    power = (_clamped(x, 8.8) * 2).row("exp")
    return (power - 1) / (power + 1)


def _polynomial(x: Value, coefficients: tuple[float, ...]) -> Value:
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def _erf(form: Form, x: Value) -> Value:
    if form.options["by_sections"]:
        return x.computed("approximated", _each(math.erf))
    x = _clamped(x, 3.92)
    square = x * x
    return x * _polynomial(square, _ERF_ABOVE) / _polynomial(square, _ERF_BELOW)


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return np.vectorize(function, otypes=[np.float64])


def _log_gamma(value: float) -> float:
    return math.inf if value <= 0 and value.is_integer() else math.lgamma(value)


def _digamma(values: Array) -> Array:
    """Reflected to a positive argument, moved up by 10, and then summed as its asymptotic series."""
    x = np.where(values < 0.5, 1 - values, values)
    far = x + 10
    series = (
        np.log(far) - 1 / (2 * far) - 1 / (12 * far**2) + 1 / (120 * far**4) - 1 / (252 * far**6) + 1 / (240 * far**8)
    )
    positive = series - sum(1 / (x + step) for step in range(10))
    reflected = np.where((values < 0) & (values == np.floor(values)), np.nan, positive - np.pi / np.tan(np.pi * values))
    return np.where(values < 0.5, reflected, positive)


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        return np.power(base, exponent)
    of_magnitude = np.power(base, np.abs(exponent).astype(np.uint64) % 2**62, dtype=np.int64, casting="unsafe")
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, of_magnitude)


def _progression(form: Form, scalar: Value) -> Value:
    steps = np.arange(form.parts[0].lanes.size)
    indices = encode_result(steps.astype(np.float64), form.dtype) if scalar.run.context else np.zeros(steps.size, bool)
    return scalar.holding(indices) * form.options["difference"] + scalar


def _unary(name: str, cpp: str, routine: Routine, in_place: bool = False, **others: Any) -> Row:
    after = "scalar" if others.get("has_scalar") else ""
    usual: dict[str, Any] = {"key": "adv_math", "signatures": with_scratch("dst src", f"{after} count", after)}
    return routine_row(name, cpp, UNARY, routine, () if in_place else (not_in_place,), **usual | others)


def _rounding(name: str, mode: str, **others: Any) -> Row:
    return _unary(name, name.capitalize(), lambda form, src: src.rounded(mode), in_place=True, **others)


def _gelu_row(name: str, cpp: str, formula: Formula) -> Row:
    options = tuple(Option(option, bool, False, template=True) for option in ("high_precision", "high_performance"))
    routine = _widened_if(lambda form: form.options["high_precision"], formula)
    return _unary(name, cpp, routine, in_place=True, options=options, key="adv_gelu")


def _approximated(function: Callable[..., Array], form: Form, **values: Value) -> Value:
    first, *others = values.values()
    return first.computed("approximated", function, *others)


def _binary(name: str, cpp: str, routine: Routine, roles: tuple[Role, ...], before: str, **others: Any) -> Row:
    return routine_row(name, cpp, roles, routine, signatures=with_scratch(before, "count", ""), **others)


_BY_SECTIONS = (Option("by_sections", bool, False, template=True),)  # the second algorithm on 950
_EXACT: dict[str, Callable[[Array], Array]] = {
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erfc": _each(math.erfc),
    "lgamma": _each(_log_gamma),
    "digamma": _digamma,
}
_POWER: dict[str, Any] = {"key": "adv_power", "title": "power"}

APPROXIMATE = (
    *(_unary(name, name.capitalize(), partial(_approximated, exact), name != "erfc") for name, exact in _EXACT.items()),
    _unary("exp", "", partial(_approximated, np.exp), in_place=True),
    _binary("power", "Power", partial(_approximated, _power), BINARY, "dst src0 src1", **_POWER),
    _binary(
        "power_scalar", "Power", partial(_approximated, _power), UNARY, "dst src scalar", has_scalar=True, **_POWER
    ),
    _binary(
        "power_reversed",
        "Power",
        lambda form, src, scalar: scalar.computed("approximated", _power, src),
        UNARY,
        "dst scalar src",
        has_scalar=True,
        **_POWER,
    ),
    _binary("xor", "Xor", lambda form, src0, src1: src0.step("adv_xor", np.bitwise_xor, src1), BINARY, "dst src0 src1"),
    routine_row(
        "arith_progression",
        "ArithProgression",
        (DST,),
        _progression,
        cpp_aliases=("Arange",),
        key="create_vec_index",
        has_scalar=True,
        options=(Option("difference", float),),
        signatures=("dst scalar difference count",),
    ),
)

ROWS = (
    _rounding("round", "rint"),
    _rounding("floor", "floor", key="adv_floor"),
    _rounding("ceil", "ceil"),
    _rounding("trunc", "trunc"),
    _rounding("rint", "rint", key="adv_rint"),
    _unary("frac", "Frac", lambda form, src: src - src.rounded("trunc"), in_place=True),
    _unary("clamp_max", "ClampMax", lambda form, src, scalar: src.row("min", scalar), has_scalar=True),
    _unary("clamp_min", "ClampMin", lambda form, src, scalar: src.row("max", scalar), has_scalar=True),
    _unary(
        "clamp",
        "Clamp",
        lambda form, src: src.row("max", form.options["low"]).row("min", form.options["high"]),
        in_place=True,
        key="adv_clamp",
        options=(Option("low", complex), Option("high", complex)),
        signatures=("dst src low high count",),
    ),
    routine_row(
        "clamp_each",
        "Clamp",
        (*UNARY, Role("low"), Role("high")),
        lambda form, src, low, high: src.row("max", low).row("min", high),
        title="clamp",
        key="adv_clamp",
        signatures=("dst src low high count",),
    ),
    _unary("sign", "Sign", _sign, key="adv_sign"),
    _unary("log", "Log", lambda form, src: src.row("ln"), in_place=True),
    _unary("log2", "Log2", _widened(lambda form, x: x.row("ln") * 1.4426950408889634)),
    _unary("log10", "Log10", lambda form, src: src.row("ln") * 0.43429448190325176),
    _unary(
        "sigmoid",
        "Sigmoid",
        _widened_if(lambda form: "widens" in form.quirks, lambda form, x: 1 / _one_plus_exp(x * -1)),
        key="adv_sigmoid",
    ),
    _unary("silu", "Silu", lambda form, src: src / _one_plus_exp(src * -1)),
    _unary(
        "swish",
        "Swish",
        lambda form, src: src / _one_plus_exp(src * -form.options["beta"]),
        options=(Option("beta", float),),
        signatures=("dst src count beta",),
    ),
    _binary(
        "swiglu", "SwiGLU", _swiglu, BINARY, "dst src0 src1 beta", options=(Option("beta", float),), key="adv_math"
    ),
    _gelu_row("gelu", "Gelu", _gelu),
    _gelu_row("faster_gelu", "FasterGelu", _faster_gelu),
    _gelu_row("faster_gelu_v2", "FasterGeluV2", _faster_gelu_v2),
    _unary("tanh", "Tanh", _widened(_tanh), options=_BY_SECTIONS),
    _unary("erf", "Erf", _widened(_erf), options=_BY_SECTIONS),
    *APPROXIMATE,
)
