"""Multiples of a chip's own figure, such as `2x`."""

import re

from npusim.chips.record import BLOCK_BYTES, Chip
from npusim.errors import UsageError

DECIMAL = r"[+-]?(?:\d{1,20}\.?\d{0,20}|\.\d{1,20})(?:e[+-]?\d{1,2})?"
_MULTIPLE = re.compile(rf"({DECIMAL})\s*x|x\s*({DECIMAL})", re.IGNORECASE)


def as_multiple(value: object) -> float | None:
    """2.0 for `2x`."""
    match = _MULTIPLE.fullmatch(value.strip()) if isinstance(value, str) else None
    return float(match[1] or match[2]) if match else None


def scaled(chip: Chip, parameter: str, factor: float) -> int | float:
    """A multiple of a chip's figure, rounded to what the parameter can hold."""
    figure = getattr(chip, parameter, None)
    if isinstance(figure, bool) or not isinstance(figure, int | float):
        raise UsageError(f"{parameter} is not one of the chip's figures, so it has no multiples. Give its values.")
    if isinstance(figure, float):
        return float(f"{figure * factor:.15g}")  # 1.1 times 1800 is 1980, with no error in the last digit
    unit = BLOCK_BYTES if parameter.endswith("_bytes") else 1
    return round(figure * factor / unit) * unit
