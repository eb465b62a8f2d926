"""Roundings that kernels write out by hand, and the ways with NaN that some chips have."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from npusim.numerics import Array, DType, convert_codes, decode, encode_scalar
from npusim.numerics.arithmetic import calculate
from npusim.numerics.formats import float16, float32
from npusim.studies.explain.rules import Rule, modes_of

# Each one's name, what it adds to a positive and to a negative number, and how it then rounds.
_FORMULAS = (
    ("floor(x + 0.5)", 0.5, 0.5, "floor"),
    ("trunc(x + 0.5)", 0.5, 0.5, "trunc"),
    ("trunc(x + copysign(0.5, x))", 0.5, -0.5, "trunc"),
    ("ceil(x - 0.5)", -0.5, -0.5, "ceil"),
)


def hand_written(src: DType, dst: DType) -> Iterator[Rule]:
    """The sum is rounded too, so that 0.49999997 + 0.5 is 1 in float32."""
    if not src.is_float or not (dst.is_integer or dst.is_float):
        return
    for working in dict.fromkeys([src if src.bits >= 16 else float32, float32, float16]):
        for name, positive, negative, mode in _FORMULAS:
            for saturate in (True, False):
                apply = partial(_add_then_round, src, working, dst, (positive, negative), mode, saturate)
                yield Rule("formula", None, saturate, (f"{name} in {working}",), apply)


def _add_then_round(
    src: DType, working: DType, dst: DType, addends: tuple[float, float], mode: str, saturate: bool, codes: Array
) -> Array:
    codes = convert_codes(codes, src, working)
    positive, negative = (encode_scalar(addend, working) for addend in addends)
    sums = calculate("add", working, codes, np.where(np.signbit(decode(codes, working)), negative, positive))
    if dst.is_integer:
        return convert_codes(sums, working, dst, mode, saturate)
    with np.errstate(invalid="ignore"):
        whole = getattr(np, mode)(decode(sums, working).astype(np.float32))
    return convert_codes(whole.view(np.uint32), float32, dst, "rint", saturate)


def other_nan_rules(src: DType, dst: DType) -> Iterator[Rule]:
    """One saturating rounding, after which NaN is not 0: 310P gives the largest value, and 950 can keep it."""
    if not (src.is_float and dst.is_float):
        return
    for words, code in (("NaN gives the largest value", dst.max_code), ("NaN stays NaN", dst.nan_code)):
        for mode in modes_of(src, dst) if code is not None else ():
            yield Rule("special values", mode, True, (words,), partial(_with_nan_as, src, dst, mode, code))


def _with_nan_as(src: DType, dst: DType, mode: str, code: int | None, codes: Array) -> Array:
    return np.where(np.isnan(decode(codes, src)), dst.storage.type(code), convert_codes(codes, src, dst, mode, True))
