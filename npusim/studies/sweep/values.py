"""An axis's values as people type them: lists and ranges."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import count, islice, takewhile
from typing import Any

from npusim.chips.multiples import DECIMAL
from npusim.errors import UsageError
from npusim.files import parse_size

MOST_POINTS = 100_000

_RANGE = re.compile(r"([+-]?\.?\d[^:]*?)\s*(?:\.\.|:)\s*([^:]+?)(?:\s*:\s*([x*])?\s*([^:]+?)(x)?)?", re.IGNORECASE)
_COMMA = re.compile(r",(?![^(\[]*[)\]])")  # but not one inside the brackets of a shape


def listed(name: str, values: object) -> list[Any]:
    """`values` is text such as `1,2,4`, `8..48:8` or `1K..64K:x2`, or any iterable, or one value."""
    if isinstance(values, str):
        items = [item.strip() for item in (values.split(";") if ";" in values else _COMMA.split(values))]
        values = (value for item in items if item for value in _expanded(item))
    found = list(islice(values, MOST_POINTS + 1)) if isinstance(values, Iterable) else [values]
    if len(found) > MOST_POINTS:
        raise UsageError(f"{name} has over {MOST_POINTS:,} values, the most in a sweep. Take larger steps.")
    if not found:
        raise UsageError(f"{name} has no values. Write a list such as 1,2,4 or a range such as 8..48:8.")
    return [value.item() if hasattr(value, "item") and not getattr(value, "ndim", 1) else value for value in found]


def _expanded(item: str) -> Iterator[Any]:
    match = _RANGE.fullmatch(item)
    if not match or item.lower().endswith(".toml"):
        return iter([item])
    first, last, step = (_exact(text) for text in (match[1], match[2], match[4] or "1"))
    multiplies = bool(match[3] or match[5])
    if first is None or last is None or step is None or first > last or not _rises(first, step, multiplies):
        raise UsageError(
            f"{item!r} is not a range. Write FIRST..LAST, lowest first, with :STEP to add or :xFACTOR to multiply, "
            "such as 8..48:8 or 1K..64K:x2."
        )
    # Exact powers of a factor near 1 would grow to thousands of digits.
    values = (Fraction(f"{float(first) * float(step) ** n:.15g}") if multiplies else first + step * n for n in count())
    inside: Iterator[Fraction] = takewhile(lambda value: value <= last, values)
    if multiplies and first.denominator == last.denominator == 1 and first * (step - 1) >= 1:
        inside = (Fraction(round(value)) for value in inside)  # 1K..64K:x1.5 is a range of counts
    return map(_plain, inside)


def _rises(first: Fraction, step: Fraction, multiplies: bool) -> bool:
    return first > 0 and step > 1 if multiplies else step > 0


def _exact(text: str) -> Fraction | None:
    if re.fullmatch(DECIMAL, text, re.IGNORECASE):
        return Fraction(text)
    try:
        return Fraction(parse_size(text))
    except UsageError:
        return None


def _plain(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)


def as_number(value: Any) -> Any:
    """The number that text such as `0.5` or `8K` stands for. Anything else comes back as it is."""
    exact = _exact(value.strip()) if isinstance(value, str) else None
    return value if exact is None else _plain(exact)


def size_label(size: int) -> str:
    """The shortest exact spelling, such as `16M`."""
    for unit, letter in ((2**30, "G"), (2**20, "M"), (2**10, "K")):
        if size and size % unit == 0:
            return f"{size // unit}{letter}"
    return str(size)


def shape_label(shape: Sequence[int]) -> str:
    return size_label(shape[0]) if len(shape) == 1 else "x".join(map(str, shape)) or "scalar"
