"""Single elements as `explain` shows and compares them."""

from typing import NamedTuple

import numpy as np

from npusim.numerics import Array, DType, decode
from npusim.operators.probes import differing, show

_MOST_EXACT_CHARACTERS = 13


class Element(NamedTuple):
    value: str
    bits: str

    @classmethod
    def of(cls, codes: Array, index: int, dtype: DType) -> "Element":
        code = codes[index : index + 1]
        bits = f"0x{int.from_bytes(code.tobytes(), 'little'):0{dtype.bits // 4}x}"
        if not dtype.part:
            return cls(_number(code, 0, dtype), bits)
        real, imaginary = (_number(code.view(dtype.part.storage), half, dtype.part) for half in (0, 1))
        plus = "" if imaginary.startswith("-") else "+"
        return cls(f"{real}{plus}{imaginary}j", bits)

    def __str__(self) -> str:
        return f"{self.value} ({self.bits})"


def _number(codes: Array, index: int, dtype: DType) -> str:
    """In full if that is short, since the fewest digits make a tie such as 1.01953125 look like none."""
    exact = str(decode(codes[index : index + 1], dtype).item()).removesuffix(".0")
    return exact if len(exact) <= _MOST_EXACT_CHARACTERS else show(codes, index, dtype)


def unequal(ours: Array, theirs: Array, dtype: DType) -> Array:
    """The indices at which they differ. Only those are decoded, to tell NaNs."""
    if dtype.part:
        halves = [np.ascontiguousarray(codes).view(dtype.part.storage) for codes in (ours, theirs)]
        return np.unique(unequal(halves[0], halves[1], dtype.part) // 2)
    suspects = np.flatnonzero(ours != theirs)
    return suspects[differing(ours[suspects], theirs[suspects], dtype)]
