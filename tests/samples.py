"""Inputs on which a cast can go wrong, built from bit patterns and sharing nothing with the planner's probes."""

from functools import cache

import numpy as np

import npusim
from npusim.numerics import TYPES
from tests.oracle import BITS, FLOATS, PARTS


@cache
def sample_codes(name, count=4000):
    """Every code of a type of 16 bits or fewer. Of a wider one, `count` that lie on and beside ties, and the limits."""
    dtype, random = TYPES[name], np.random.default_rng(1)
    if name in PARTS:
        parts = sample_codes(PARTS[name], count)
        return np.stack([parts, random.permutation(parts)], axis=1).reshape(-1).view(dtype.storage)
    if dtype.bits <= 16:
        return np.arange(2 if name == "bool" else 2**dtype.bits, dtype=dtype.storage)
    codes = _floats(name, count, random) if name in FLOATS else _integers(dtype.bits, count, random)
    return codes.astype(dtype.storage)


def _around_ties(bits, count, random):
    """Random leading bits, then a tail that is a tie, a whole step, or one bit away from either."""
    head = random.integers(0, 2**bits, count, dtype=np.uint64)
    head[::5], head[1::10] = 2**bits - 1, 0
    kept = np.where(random.random(count) < 0.7, random.integers(0, 13, count), random.integers(0, bits, count))
    tail_bits = (bits - kept).astype(np.uint64)
    tie = random.integers(0, 2, count, dtype=np.uint64) << tail_bits - 1
    nudge = np.uint64(1) << random.integers(0, tail_bits, dtype=np.uint64) * random.integers(0, 2, count, np.uint64)
    nudge *= random.choice([0, 1, -1], count).astype(np.uint64)
    return ((head >> tail_bits << tail_bits) + tie + nudge) & np.uint64(2**bits - 1)


def _floats(name, count, random):
    exponent_bits, mantissa_bits, bias, top = FLOATS[name]
    exponents = np.concatenate([np.tile(np.r_[-4:18], 12), np.tile(np.r_[-27:66], 2), np.r_[-152:-124, 124:130]])
    fields = np.clip(random.choice(exponents, count) + bias, 0, 2**exponent_bits - 1).astype(np.uint64)
    codes = fields << np.uint64(mantissa_bits) | _around_ties(mantissa_bits, count, random)
    codes |= random.integers(0, 2, count, dtype=np.uint64) << np.uint64(BITS[name] - 1)
    limits = np.array([0, 1, top, top + 1, top + 2, 2 ** (BITS[name] - 1) - 1], np.uint64)
    return np.concatenate([codes, limits, limits | np.uint64(2 ** (BITS[name] - 1))])


def _integers(bits, count, random):
    magnitudes = _around_ties(bits - 1, count, random) | np.uint64(2 ** (bits - 1))
    codes = (magnitudes >> random.integers(0, bits, count, dtype=np.uint64)) + random.choice([0, 1, -1], count).astype(
        np.uint64
    )
    codes = np.concatenate([codes, np.array([0, 1, 2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 1], np.uint64)])
    return np.where(random.random(codes.size) < 0.4, -codes, codes)


def as_input(codes, name):
    return npusim.codes(codes.view(TYPES[name].numpy) if name in PARTS else codes, name)


def codes_of(array, name):
    return array.view(TYPES[name].storage)


def mismatches(got, expected, name):
    """The indices at which two arrays of codes differ, counting any two NaNs as equal."""
    if name in PARTS:
        part = PARTS[name]
        return mismatches(codes_of(got, part), codes_of(expected, part), part) // 2
    differ = got != expected
    if name in FLOATS:
        top, sign = FLOATS[name][3] + (name != "float8_e4m3fn"), 2 ** (BITS[name] - 1)
        differ &= ~((got & sign - 1 > top) & (expected & sign - 1 > top))
    return np.flatnonzero(differ)
