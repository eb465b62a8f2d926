"""`convert` against the oracles, on every path that can produce a result."""

import math
from functools import cache

import en_dtypes
import gfloat
import numpy as np
import pytest
from gfloat import formats

import npusim
from npusim.numerics import TYPES, convert_codes, tables
from npusim.numerics.rounding import round_codes
from tests import oracle
from tests.oracle import BITS, FLOATS, INTEGERS, PARTS

MODES = ("rint", "floor", "ceil", "round", "trunc", "odd")
REAL = [name for name in BITS if name not in PARTS]
NARROW = [name for name in REAL if BITS[name] <= 16]
WIDE = [name for name in REAL if BITS[name] > 16]
NARROW_FLOATS = [name for name in NARROW if name in FLOATS or name == "hifloat8"]
GFLOAT_FORMATS = {
    "float32": formats.format_info_binary32,
    "float16": formats.format_info_binary16,
    "bfloat16": formats.format_info_bfloat16,
    "float8_e5m2": formats.format_info_ocp_e5m2,
    "float8_e4m3fn": formats.format_info_ocp_e4m3,
    "float4_e2m1": formats.format_info_ocp_e2m1,
}
GFLOAT_MODES = {
    "rint": gfloat.RoundMode.TiesToEven,
    "floor": gfloat.RoundMode.TowardNegative,
    "ceil": gfloat.RoundMode.TowardPositive,
    "round": gfloat.RoundMode.TiesToAway,
    "trunc": gfloat.RoundMode.TowardZero,
}


def every_code(name):
    return np.arange(2 ** BITS[name], dtype=TYPES[name].storage)


@cache
def every_value(name):
    return np.array([oracle.decode(code, name) for code in range(2 ** BITS[name])], np.float64)


def values_of(codes, name):
    with np.errstate(invalid="ignore"):
        return every_value(name)[codes] if name in NARROW else codes.view(name).astype(np.float64)


def public(codes, src, dst, mode, saturate):
    x = npusim.codes(codes.view(TYPES[src].numpy) if BITS[src] > 64 else codes, src)
    return npusim.convert(x, dst, mode=mode, saturate=saturate).view(TYPES[dst].storage)


def assert_equal(got, expected, codes, *case):
    wrong = np.flatnonzero(got != expected)[:5]
    assert not wrong.size, (case, [(hex(codes[i]), hex(got[i]), hex(expected[i])) for i in wrong])


def assert_same_values(got, expected, codes, *case):
    got, expected = (np.where(np.isnan(x), np.nan, x).view(np.uint64) for x in (got, expected))
    assert_equal(got, expected, codes, *case)


def check_every_path(codes, expected, src, dst, mode, saturate):
    """NaNs too must have the very same bits, whichever path made them."""
    case = (TYPES[src], TYPES[dst], mode, saturate)
    assert_equal(round_codes(codes, *case), expected, codes, "general", *case)
    converter = tables.Converter(*case)
    if converter._entries:
        converter._converted, converter._fast_path = converter._entries, None
        assert_equal(converter(codes), expected, codes, "table", *case)
        assert converter._table is not None
    if src in NARROW or not tables.Converter(*case)._fast_path:
        assert_equal(public(codes, src, dst, mode, saturate), expected, codes, "convert", *case)
        return
    # A fast path judges a block by its extremes, so it gets blocks of like values and then mixed ones.
    order = np.argsort(values_of(codes, src))
    for block in [
        *np.array_split(order, min(order.size, 200)),
        order,
        order[order.size // 3 : -order.size // 3],
    ]:
        assert_equal(convert_codes(codes[block], *case), expected[block], codes[block], "fast path", *case)


def twin(codes, src, dst, mode, saturate):
    return np.array([oracle.convert(c, src, dst, mode, saturate) for c in codes.tolist()], TYPES[dst].storage)


# The twin is too slow for 66 million results. This second oracle picks between a value's two neighbours
# among all the destination's values; the twin checks it on every boundary that it is itself given.


@cache
def ladder(name):
    """The finite magnitudes in order with their codes, and one rung past the largest."""
    positive = every_value(name)[: 2 ** (BITS[name] - 1)]
    codes = np.argsort(positive)[: np.isfinite(positive).sum()]
    beyond = 49152 if name == "hifloat8" else 2 * positive[codes[-1]] - positive[codes[-2]]
    return np.append(positive[codes], beyond), np.append(codes, 0)


def choose(x, below, above, mode):
    """Whether to take `above`, given abs(x)'s neighbours."""
    size, step = np.abs(x), above - below
    even, middle = np.floor(below / step) % 2 == 0, below + step / 2
    inexact = size > below
    return (
        inexact
        & {
            "rint": (size > middle) | ((size == middle) & ~even),
            "round": size >= middle,
            "floor": x < 0,
            "ceil": x > 0,
            "odd": even,
            "trunc": False,
        }[mode]
    )


def by_neighbours(codes, src, dst, mode):
    """The results without and with saturation, for sources that float64 holds."""
    values, storage = values_of(codes, src), TYPES[dst].storage
    special = ~np.isfinite(values)
    x = np.where(special, 0, values)
    if dst == "bool":
        return [(values != 0).astype(storage)] * 2
    if dst in INTEGERS:
        low, high = INTEGERS[dst]
        below = np.floor(np.abs(x))
        whole = below + choose(x, np.minimum(below, 2.0**52), np.minimum(below, 2.0**52) + 1, mode) * (below < 2**52)
        bits, mask = (whole % 2.0**64).astype(np.uint64), np.uint64(2 ** BITS[dst] - 1)
        wrapped = np.where(x < 0, -bits, bits) & mask
        clamped = np.where(x < 0, np.where(whole > -low, np.uint64(-low), wrapped), wrapped)
        clamped[(x > 0) & (whole >= float(high + 1))] = high
        results = [wrapped.astype(storage), clamped.astype(storage)]
    elif dst in WIDE:
        assert np.array_equal(x.astype(dst), x)
        results = [x.astype(dst).view(storage).copy() for _ in range(2)]
    else:
        rungs, rung_codes = ladder(dst)
        last = rungs.size - 1
        at = np.minimum(np.searchsorted(rungs, np.abs(x), "right") - 1, last - 1)
        at = np.where(np.abs(x) >= rungs[-1], last, at + choose(x, rungs[at], rungs[at + 1], mode))
        negative = np.signbit(x) & ((at > 0) | (dst != "hifloat8"))
        results = [(rung_codes[at] | negative << BITS[dst] - 1).astype(storage) for _ in range(2)]
        for side in ((at == last) & negative, (at == last) & ~negative):
            for saturate, result in enumerate(results):
                result[side] = twin(codes[side][:1], src, dst, mode, saturate)
    for side in (values == np.inf, values == -np.inf, np.isnan(values)):
        for saturate, result in enumerate(results):
            result[side] = twin(codes[side][:1], src, dst, mode, saturate)
    return results


def thresholds(dst):
    """Magnitudes where something changes: grid points, ties of each parity, and the limits."""
    if dst in INTEGERS or dst == "bool":
        limits = {abs(limit) for limit in INTEGERS.get(dst, ())} | {2 ** BITS[dst]}
        near = [0, 1, 2, 2**23, 2**30, 2**31, 2**52, 2**63, 2**64, 2**64 + 2**41, 2**100, *limits]
        return sorted({abs(n + half) for n in near for half in (-0.5, 0, 0.5, 1)})
    if dst == "hifloat8":
        points = [
            2.0**-23,
            2.0**-22,
            2.0**-21,
            2.0**-16,
            2.0**-15,
            2.0**-7,
            0.125,
            1,
            15,
            16,
            224,
            256,
            32768,
        ]
        return [point * scale for point in points for scale in (1, 1.0625, 1.125, 1.25, 1.5, 31 / 30)]
    _, m, bias, top = FLOATS[dst]
    one = bias << m
    codes = {0, 1, 2**m - 1, 2**m, one - 1, one, one + 1, top - 1, top}
    points = []
    for code in codes:
        value = oracle.decode(code, dst)
        step = math.ldexp(1, max(code >> m, 1) - bias - m)
        points += [value, value + step / 2, value + step]
    return points


def boundary_codes(src, dst):
    """Source codes on and beside each threshold, of both signs, with the extremes and some at random."""
    bits, points = BITS[src], [point for point in thresholds(dst) if point < math.inf]
    random = np.random.default_rng(bits).integers(0, 2**bits, 12, np.uint64).tolist()
    if src in INTEGERS:
        wholes = {int(point) for point in points if point < 2**bits} | {2 ** (bits - 1)}
        m = FLOATS[dst][1] if dst in FLOATS else 1
        for e in {m + 1, m + 2, 30, 31, 53, 54, 62, 63} & set(range(m + 1, bits)):
            wholes |= {2**e + halves * 2 ** (e - m - 1) for halves in (0, 1, 3, 2 ** (m + 1) - 1)}
        codes = {sign * (whole + nudge) % 2**bits for whole in wholes for nudge in (-1, 0, 1) for sign in (1, -1)}
    else:
        nearest = {
            oracle.convert(code, "float64", src, "trunc", True) for code in oracle.as_integers(np.array(points, float))
        }
        nearest |= {0, FLOATS[src][3] + 1, 2 ** (bits - 1) - 2}
        codes = {abs(code + nudge) | sign << bits - 1 for code in nearest for nudge in (-1, 0, 1) for sign in (0, 1)}
    return np.array(sorted(codes) + random, TYPES[src].storage)


@pytest.mark.parametrize("src", NARROW)
@pytest.mark.parametrize("dst", REAL)
def test_every_input_of_a_narrow_source(src, dst):
    codes = every_code(src)
    if src == dst:
        assert_equal(public(codes, src, dst, None, True), codes, codes)
        return
    for index, mode in enumerate(MODES):
        sample = boundary_codes(src, dst) if BITS[src] == 16 else codes
        for saturate, expected in enumerate(by_neighbours(codes, src, dst, mode)):
            check_every_path(codes, expected, src, dst, mode, bool(saturate))
            if BITS[src] == 4 or index % 2 == saturate:
                assert_equal(expected[sample], twin(sample, src, dst, mode, saturate), sample, "oracles", mode)


@pytest.mark.parametrize(("src", "dst"), [(src, dst) for src in WIDE for dst in REAL if src != dst])
def test_each_kind_of_boundary_of_a_wide_source(src, dst):
    codes = boundary_codes(src, dst)
    for mode in MODES:
        for saturate in (False, True):
            check_every_path(codes, twin(codes, src, dst, mode, saturate), src, dst, mode, saturate)


@cache
def beside_every_rung(src, dst):
    """Every value of a narrow float and every tie between two, with the source's values on either side."""
    rungs = ladder(dst)[0]
    with np.errstate(over="ignore"):
        codes = np.append(rungs, (rungs[1:] + rungs[:-1]) / 2).astype(src).view(TYPES[src].storage)
    codes = np.concatenate([codes, codes + 1, codes[1:] - 1])
    return np.append(codes, codes | 1 << BITS[src] - 1)


@pytest.mark.parametrize("src", ["float32", "float64"])
@pytest.mark.parametrize("dst", NARROW_FLOATS)
def test_every_boundary_of_a_narrow_float(src, dst):
    codes = beside_every_rung(src, dst)
    for mode in MODES:
        for saturate, expected in enumerate(by_neighbours(codes, src, dst, mode)):
            check_every_path(codes, expected, src, dst, mode, bool(saturate))


@pytest.mark.parametrize("dst", NARROW_FLOATS)
def test_each_low_bit_of_float32_is_sticky(dst):
    codes = np.array([0x3F800000 | 1 << tie | 1 << low for tie in range(23) for low in range(tie + 1)], np.uint32)
    for mode in ("rint", "ceil"):
        check_every_path(codes, twin(codes, "float32", dst, mode, False), "float32", dst, mode, False)


@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize("src", ["float16", "float32"])
def test_hybrid(src, saturate):
    codes = every_code("float16")
    if src == "float32":
        # In each binade, words whose low 14 bits are just under, at and over the fraction's top 14.
        near = []
        for e in range(-25, 17):
            spare = 23 - (3 if abs(e) <= 3 else 2 if abs(e) <= 7 else 1 if abs(e) <= 15 else 0)
            for top in (0, 0x4000, 0x2AC000, 0x7FC000):
                low = np.arange(2**14)
                fraction = (top | low) % 2**spare >> spare - 14 if e > -23 else (2**23 | top | low) >> 10
                near += ((e + 127) << 23 | top | low[np.abs(fraction - low) <= 2]).tolist()
        random = np.random.default_rng(0).integers(100 << 23, 145 << 23, 3000)
        codes = np.concatenate([near, random, beside_every_rung(src, "hifloat8")]).astype(np.uint32)
        codes = np.append(codes, boundary_codes(src, "hifloat8"))
    check_every_path(codes, twin(codes, src, "hifloat8", "hybrid", saturate), src, "hifloat8", "hybrid", saturate)


@pytest.mark.parametrize(("src", "dst"), [(s, d) for s in BITS for d in BITS if s in PARTS or d in PARTS])
def test_complex_numbers_go_by_their_parts(src, dst):
    part, dst_part = PARTS.get(src, src), PARTS.get(dst, dst)
    codes = every_code(part)[:: 1 + 2 ** BITS[part] // 40] if BITS[part] <= 8 else boundary_codes(part, dst_part)
    codes = codes[:: 1 + codes.size // 40]
    if src in PARTS:
        pairs = np.stack([codes, np.roll(codes, 7)], 1)
        codes = np.append(pairs, np.array([0, 0, 0, 1], codes.dtype)).view(TYPES[src].storage)
    for mode in MODES:
        for saturate in (False, True):
            expected = [oracle.convert(code, src, dst, mode, saturate) for code in oracle.as_integers(codes)]
            assert oracle.as_integers(public(codes, src, dst, mode, saturate)) == expected, (mode, saturate)


@pytest.mark.parametrize("dst", PARTS)
@pytest.mark.parametrize("src", NARROW)
def test_every_narrow_input_becomes_a_real_part(src, dst):
    codes = every_code(src)
    for mode in MODES:
        for saturate in (False, True):
            parts = public(codes, src, dst, mode, saturate).view(TYPES[PARTS[dst]].storage)
            assert_equal(parts[0::2], public(codes, src, PARTS[dst], mode, saturate), codes)
            assert not parts[1::2].any()


@pytest.mark.parametrize("src", ["float16", "bfloat16", "int16", "float32", "float64"])
@pytest.mark.parametrize("dst", GFLOAT_FORMATS)
def test_gfloat_agrees(src, dst):
    if src in NARROW:
        codes = every_code(src)
    else:
        codes = beside_every_rung(src, dst)[::5] if BITS[dst] <= 16 else boundary_codes(src, dst)
    codes = codes[np.isfinite(values_of(codes, src))]  # the hardware has its own rules for the rest
    for mode, their_mode in GFLOAT_MODES.items():
        for saturate in (True,) if BITS[dst] == 4 else (False, True):
            with np.errstate(all="ignore"):
                expected = gfloat.round_ndarray(GFLOAT_FORMATS[dst], values_of(codes, src), their_mode, saturate)
            assert_same_values(values_of(public(codes, src, dst, mode, saturate), dst), expected, codes, mode)


@pytest.mark.parametrize("dst", ["hifloat8", "float4_e1m2"])
def test_en_dtypes_agrees(dst):
    theirs = getattr(en_dtypes, dst)
    assert_same_values(every_value(dst), every_code(dst).view(theirs).astype(np.float64), every_code(dst))
    x = np.append(beside_every_rung("float32", dst).view(np.float32), every_value("float16").astype(np.float32))
    x = x[~np.isnan(x)]
    assert_equal(npusim.convert(x, dst), x.astype(theirs).view(np.uint8), x.view(np.uint32))


def test_the_manuals_examples_of_one_rounding(shared_table):
    """They anchor the twin too. The rows left out are instructions that are not one rounding."""
    rows = [
        row
        for row in shared_table("reference/cast_vectors.csv")
        if row["unit"] != "register" and row["check"] != "bad_input" and row["src"] != row["dst"]
        if (row["src"], row["dst"]) not in (("int32", "float16"), ("int16", "uint32"))
    ]
    assert len(rows) > 100
    for row in rows:
        src, dst, code = row["src"], row["dst"], int(row["src_bits"], 16)
        for saturate in {"any": (False, True), "on": (True,), "off": (False,)}[row["saturation"]]:
            got = public(np.array([code], TYPES[src].storage), src, dst, row["mode"], saturate)
            assert oracle.same(got, int(row["dst_bits"], 16), dst), row
            assert oracle.same(got, oracle.convert(code, src, dst, row["mode"], saturate), dst), row


@pytest.mark.parametrize("dst", ["bfloat16", "int32", "float8_e5m2"])
def test_blocks_with_and_without_nan_join_up(dst):
    x = np.random.default_rng(0).normal(0, 99, 3 * tables.BLOCK + 5).astype(np.float32)
    x[tables.BLOCK + 1] = np.nan
    codes, case = x.view(np.uint32), (TYPES["float32"], TYPES[dst], "rint", False)
    assert_equal(tables.Converter(*case)(codes), round_codes(codes, *case), codes)


def test_a_cast_in_place():
    codes = np.array([1.5, np.nan, -2, 1e300]).view(np.uint64)
    expected = twin(codes, "float64", "float32", "rint", False)
    out = tables.Converter(TYPES["float64"], TYPES["float32"], "rint", False)(codes, codes.view(np.uint32)[:4])
    assert out.tolist() == expected.tolist()


def test_nan_compares_by_class_and_nothing_else_does():
    assert oracle.same([0x7E00, 1], np.array([0xFFFF, 1], np.uint16), "float16")
    assert oracle.same(0x7E00_0001, 0x7FFF_0001, "complex32")
    assert not oracle.same(0x7E00_0001, 0x7FFF_0002, "complex32")
    for a, b in ((0, 0x8000), (0x7C00, 0x7E00), ([1], [1, 1])):
        assert not oracle.same(a, b, "float16")
