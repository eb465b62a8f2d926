"""hifloat8: its grid, whose precision tapers away from 1, and its hybrid rounding."""

import numpy as np

from npusim.numerics.formats import Array, DType, float32, hifloat8

_LEAST_EXPONENT = -22


def _magnitude(code: int) -> float:
    if code < 0x08:
        return 2.0 ** (code - 23) if code else 0.0
    if code < 0x10:
        return 1 + (code & 7) / 8
    # The prefix says how many bits the exponent has. Its first is a sign; its leading 1 is implied.
    width = 1 if code < 0x20 else 2 if code < 0x40 else 3 if code < 0x60 else 4
    mantissa_bits = min(3, 5 - width)
    field = (code >> mantissa_bits) % 2**width
    leading = 2 ** (width - 1)
    exponent = -field if field >= leading else leading + field
    return 2.0**exponent * (1 + code % 2**mantissa_bits / 2**mantissa_bits)


_MAGNITUDES = np.array([np.inf if code == hifloat8.inf_code else _magnitude(code) for code in range(128)])
_CODES_BY_SIZE = np.argsort(_MAGNITUDES)
VALUES = np.concatenate([_MAGNITUDES, [np.nan], -_MAGNITUDES[1:]])


def step_exponent(exponent: Array) -> Array:
    """log2 of the grid's spacing at 2**exponent."""
    distance = np.abs(exponent)
    mantissa_bits = 3 - (distance > 3).astype(np.int32) - (distance > 7) - (distance > 15)
    return np.maximum(exponent - mantissa_bits, _LEAST_EXPONENT)


def code_of(magnitude: Array) -> Array:
    """The code of each magnitude on the grid, and infinity's past the largest."""
    return _CODES_BY_SIZE[np.searchsorted(_MAGNITUDES[_CODES_BY_SIZE], magnitude)]


def hybrid_steps_away(codes: Array, src: DType, exponent: Array, fraction: Array) -> Array:
    """Ties away near 1; elsewhere the source's own low bits are the threshold."""
    if src is float32:
        far = np.floor(fraction * 2**14) >= (codes & 0x3FFF)
    else:
        normal = exponent >= 1 - src.bias
        far = np.floor(fraction * 4) >= 2 * (codes & 1) * normal + 1
    return np.where(np.abs(exponent) <= 3, fraction >= 0.5, far & (exponent >= _LEAST_EXPONENT - 1))
