"""The scalar unit's Cast, constants and printing."""

import re
from typing import Any

import numpy as np

from npusim.frontends.asc.enums import RoundMode, expect
from npusim.jit.block import current_block
from npusim.jit.scalars import PlainValue, number, number_of
from npusim.jit.source import caller
from npusim.jit.types import data_type
from npusim.kernel.errors import KernelValueError
from npusim.kernel.scalars import cast_code
from npusim.numerics import DType, parse_mode
from npusim.numerics.formats import float16, float32, float64, int32

_C_LENGTH = re.compile(r"(%[-+ #0-9.]*)(?:ll|l|hh|h|z)?([a-zA-Z%])")


def scalar_cast(value_in: Any, dtype: DType = float32, round_mode: RoundMode | None = None) -> PlainValue:
    """The scalar Cast. Of a byte of float4 only the low half is converted.

    A plain number is a float32. On the way to int32 or float16, so is any integer, float16 or float64.
    """
    block, dst = current_block(), data_type(dtype)
    value = PlainValue.of(value_in) if isinstance(value_in, PlainValue | np.generic) else number(value_in, float32)
    if dst in (int32, float16) and (value.dtype.is_integer or value.dtype in (float16, float64)):
        value = number(value, float32)
    mode = "none" if round_mode is None else parse_mode(expect(round_mode, RoundMode, "round_mode"))
    return PlainValue.from_code(cast_code(block, value.code, value.dtype, dst, mode, caller()), dst)


def printf(desc: str, *params: Any) -> None:
    """C's printf."""
    values = tuple(param if number_of(param) is None else number_of(param) for param in params)
    try:
        text = _C_LENGTH.sub(lambda match: match[1] + match[2].replace("p", "x"), desc) % values
    except (TypeError, ValueError) as error:
        raise KernelValueError(f"printf cannot fill in {desc!r}: {error}.") from None
    print(text, end="")
