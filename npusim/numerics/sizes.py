"""Whole-number arithmetic on counts and sizes."""


def ceil_div(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor
