"""Shapes and sizes as people type them."""

import operator
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import SupportsIndex

from npusim.errors import UsageError

MAX_AXES = 64  # NumPy's limit

_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_SIZE = re.compile(r"(\d{1,20}(?:_\d{3}){0,6}(?:\.\d{1,20})?(?:e\+?\d{1,2})?)\s*(?:([kmg])i?)?")
_BRACKETED = re.compile(r"(?:torch\.size)?\(\[(.*)\]\)|\((.*)\)|\[(.*)\]|\{(.*)\}|(.*)", re.DOTALL)
_SEPARATOR = re.compile(r"\s*[,x*\N{MULTIPLICATION SIGN}]\s*|\s+(?=\d)")


def parse_size(text: str | SupportsIndex) -> int:
    """A count such as `4096` or `16M`. K, M and G are powers of two."""
    match = _SIZE.fullmatch(str(text).strip().lower())
    # 1.000 is a thousand in much of the world, so a point needs a unit or an exponent.
    if match and ("." not in match[1] or "e" in match[1] or match[2]):
        size = Fraction(match[1]) * _UNITS[match[2] or ""]
        if size.denominator == 1 and size < 2**63:
            return int(size)
    raise UsageError(f"{str(text)!r} is not a size. Write a whole number from 0 to 2^63 - 1, such as 4096 or 16M.")


def parse_shape(shape: str | SupportsIndex | Iterable[str | SupportsIndex]) -> tuple[int, ...]:
    """A shape such as `4096x4096`, `(4096, 4096)`, `16M` or `scalar`."""
    try:
        if isinstance(shape, str):
            return tuple(map(parse_size, _axes(shape)))
        if isinstance(shape, Iterable):
            return tuple(map(parse_size, shape))
        return (parse_size(operator.index(shape)),)
    except (UsageError, TypeError):
        raise UsageError(
            f"{shape!r} is not a shape. Write whole numbers, none negative and with no thousands "
            "separators, such as 4096x4096, 4096,4096 or 16M; or scalar."
        ) from None


def _axes(text: str) -> list[str]:
    match = _BRACKETED.fullmatch(text.strip().lower())
    assert match and match.lastindex
    inner = match[match.lastindex].strip()
    if inner == "scalar" or (not inner and text.strip()):
        return []
    axes = _SEPARATOR.split(inner.removesuffix(","))
    if any(re.match(r"0\d", axis) for axis in axes):  # 1,000,000 is not 1x0x0
        raise UsageError(text)
    return axes
