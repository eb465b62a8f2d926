"""A slow twin of `npusim.convert`: one code at a time, in exact arithmetic, sharing no code with it.

Types are given by name and codes as Python integers. A complex code has its real part in the low half.
"""

import math
from fractions import Fraction

import numpy as np

# Exponent bits, mantissa bits, bias, and the code of the largest finite value.
FLOATS = {
    "float64": (11, 52, 1023, 0x7FEFFFFFFFFFFFFF),
    "float32": (8, 23, 127, 0x7F7FFFFF),
    "bfloat16": (8, 7, 127, 0x7F7F),
    "float16": (5, 10, 15, 0x7BFF),
    "float8_e5m2": (5, 2, 15, 0x7B),
    "float8_e4m3fn": (4, 3, 7, 0x7E),
    "float4_e2m1": (2, 1, 1, 0x7),
    "float4_e1m2": (1, 2, 1, 0x7),
}
PARTS = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
INTEGERS = {f"int{n}": (-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (4, 8, 16, 32, 64)} | {
    f"uint{n}": (0, 2**n - 1) for n in (8, 16, 32, 64)
}
BITS = (
    {name: 1 + e + m for name, (e, m, _, _) in FLOATS.items()}
    | {name: (high - low).bit_length() for name, (low, high) in INTEGERS.items()}
    | {"hifloat8": 8, "bool": 8, "complex32": 32, "complex64": 64, "complex128": 128}
)
HALF = Fraction(1, 2)


def _hifloat8_magnitudes():
    """The positive codes run through these exponents, each with all its mantissas."""
    exponents = [0, 1, -1, 2, 3, -2, -3, *range(4, 8), *range(-4, -8, -1), *range(8, 16), *range(-8, -16, -1)]
    magnitudes = [0.0] + [2.0**e for e in range(-22, -15)]
    for e in exponents:
        steps = 2 ** _hifloat8_mantissa_bits(e)
        magnitudes += [2.0**e * (1 + k / steps) for k in range(steps)]
    magnitudes[0x6F] = math.inf
    return magnitudes


def _hifloat8_mantissa_bits(e):
    return 3 if abs(e) <= 3 else 2 if abs(e) <= 7 else 1 if abs(e) <= 15 else 0


_HIFLOAT8 = _hifloat8_magnitudes()


def decode(code, type_name):
    """The exact value, as a Python int, float or complex. A float holds every float type's values."""
    code, bits = int(code), BITS[type_name]
    if type_name == "bool":
        return int(code != 0)
    if type_name in INTEGERS:
        return code - 2**bits if code > INTEGERS[type_name][1] else code
    if type_name in PARTS:
        return complex(*(decode(part, PARTS[type_name]) for part in _halves(code, type_name)))
    negative, rest = divmod(code, 2 ** (bits - 1))
    if type_name == "hifloat8":
        magnitude = math.nan if code == 0x80 else _HIFLOAT8[rest]
    else:
        _, m, bias, top = FLOATS[type_name]
        field, mantissa = divmod(rest, 2**m)
        if rest > top:
            magnitude = math.nan if mantissa else math.inf
        else:
            magnitude = math.ldexp(mantissa + (2**m if field else 0), max(field, 1) - bias - m)
    return -magnitude if negative else magnitude


def convert(code, src_name, dst_name, mode, saturate):
    """The code that one rounding gives. `saturate` is the flag that governs `dst_name`; None is its default."""
    code = int(code)
    if mode in (None, "none"):
        mode = "round" if dst_name == "hifloat8" else "rint"
    if saturate is None:
        saturate = dst_name in INTEGERS
    if src_name == dst_name:
        return code
    if dst_name == "bool":
        return int(decode(code, src_name) != 0)
    if src_name in PARTS or dst_name in PARTS:
        src, dst = PARTS.get(src_name, src_name), PARTS.get(dst_name, dst_name)
        parts = _halves(code, src_name) if src_name in PARTS else [code]
        parts = parts if dst_name in PARTS else parts[:1]
        return sum(convert(part, src, dst, mode, saturate) << i * BITS[dst] for i, part in enumerate(parts))
    value = decode(code, src_name)
    if dst_name in INTEGERS:
        return _to_integer(value, dst_name, mode, saturate) % 2 ** BITS[dst_name]
    return _to_float(value, code, src_name, dst_name, mode, saturate)


def same(a_codes, b_codes, type_name):
    """Whether two codes, or two sequences or arrays of codes, are equal, counting any two NaNs as equal."""
    a, b = as_integers(a_codes), as_integers(b_codes)
    return len(a) == len(b) and all(x == y or _both_nan(x, y, type_name) for x, y in zip(a, b, strict=True))


def as_integers(codes):
    """The bit patterns of an array's items, or of a sequence of codes, as a flat list."""
    if isinstance(codes, np.ndarray | np.generic) and codes.dtype != object:
        data, size = codes.tobytes(), codes.itemsize
        return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
    return [codes] if isinstance(codes, int) else [int(code) for code in codes]


def _both_nan(x, y, type_name):
    if type_name in PARTS:
        return same(_halves(x, type_name), _halves(y, type_name), PARTS[type_name])
    return math.isnan(decode(x, type_name)) and math.isnan(decode(y, type_name))


def _halves(code, type_name):
    return divmod(code, 2 ** (BITS[type_name] // 2))[::-1]


def _steps_up(mode, k, r, negative):
    match mode:
        case "rint":
            return r > HALF or (r == HALF and k % 2 == 1)
        case "floor":
            return r > 0 and negative
        case "ceil":
            return r > 0 and not negative
        case "round":
            return r >= HALF
        case "odd":
            return r > 0 and k % 2 == 0
        case "trunc":
            return False
    raise ValueError(mode)


def _to_integer(value, dst, mode, saturate):
    low, high = INTEGERS[dst]
    if math.isnan(value):
        return 0
    if math.isinf(value):
        return low if value < 0 else high
    k, r = divmod(Fraction(abs(value)), 1)
    whole = (k + _steps_up(mode, k, r, value < 0)) * (-1 if value < 0 else 1)
    return min(max(whole, low), high) if saturate else whole


def _to_float(value, code, src, dst, mode, saturate):
    negative = math.copysign(1, value) < 0
    sign = negative << BITS[dst] - 1
    top = 0x6E if dst == "hifloat8" else FLOATS[dst][3]
    nan = 0x80 if dst == "hifloat8" else 2 ** (BITS[dst] - 1) - 1
    infinity = nan if dst == "float8_e4m3fn" else sign | top + 1
    saturate = saturate or BITS[dst] == 4
    keeps_specials = BITS[dst] >= 32 or (src, dst) in (("float16", "bfloat16"), ("hifloat8", "float16"))
    if math.isnan(value):
        return 0 if saturate and not keeps_specials else nan
    if math.isinf(value):
        return sign | top if saturate and not keeps_specials else infinity
    if value == 0:
        return 0 if dst == "hifloat8" else sign

    x = Fraction(abs(value))
    e = x.numerator.bit_length() - x.denominator.bit_length()  # exact, as the denominator is a power of two
    if dst == "hifloat8":
        rounded = _round_hifloat8(x, e, code, src, mode, negative)
        if rounded <= 32768:
            return sign | _HIFLOAT8.index(float(rounded)) if rounded else 0
    else:
        _, m, bias, _ = FLOATS[dst]
        e = max(e, 1 - bias)
        k, r = divmod(x / Fraction(2) ** (e - m), 1)
        rest = (e + bias - 1) * 2**m + k + _steps_up(mode, k, r, negative)
        if rest <= top:
            return sign | rest
    toward_zero = mode in ("trunc", "odd", "ceil" if negative else "floor")
    return sign | top if saturate or toward_zero else infinity


def _round_hifloat8(x, e, code, src, mode, negative):
    q = Fraction(2) ** max(e - _hifloat8_mantissa_bits(e), -22)
    k, r = divmod(x / q, 1)
    if mode != "hybrid":
        up = _steps_up(mode, k, r, negative)
    elif e < -23:
        up = False
    elif abs(e) <= 3:
        up = r >= HALF
    elif src == "float32":
        up = math.floor(r * 2**14) >= code % 2**14
    else:
        up = math.floor(r * 4) >= 2 * (code % 2 if e >= -14 else 0) + 1
    return (k + up) * q
