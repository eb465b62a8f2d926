"""Element-wise instructions and fused casts against NumPy, in their count, mask and stride forms."""

import math
from fractions import Fraction

import numpy as np
import pytest

import npusim
from npusim.frontends import asc
from tests.isa.oracles import RNG, SIZE, forms, numbers, run
from tests.kernels.helpers import assert_replays, kinds

F16, F32, I8, U8, I16, I32, U32 = np.float16, np.float32, np.int8, np.uint8, np.int16, np.int32, np.uint32
A2, A950 = "atlas-a2", "ascend-950"


def wide(function):
    return lambda dst, *sources: function(*(each.astype(np.float64) for each in sources))


def relu(x):
    return np.maximum(x, 0)


def to_int8(x):
    return np.clip(np.rint(x), -128, 127)


# The call, the chip, the operands' types, the scalar, and the result from the destination and the sources.
CASES = [
    ("add", A2, (F32, F32, F32), None, lambda d, a, b: a + b),
    ("sub", A2, (F16, F16, F16), None, lambda d, a, b: a - b),
    ("mul", A2, (I16, I16, I16), None, lambda d, a, b: a * b),
    ("div", A2, (F32, F32, F32), None, lambda d, a, b: a / b),
    ("max", A2, (F16, F16, F16), None, lambda d, a, b: np.maximum(a, b)),
    ("min", A2, (I32, I32, I32), None, lambda d, a, b: np.minimum(a, b)),
    ("adds", A2, (F16, F16), 1.7, lambda d, x: x + F16(1.7)),
    ("muls", A2, (F32, F32), 1.7, lambda d, x: x * F32(1.7)),
    ("maxs", A2, (I16, I16), 5, lambda d, x: np.maximum(x, 5)),
    ("mins", A2, (F32, F32), 1.5, lambda d, x: np.minimum(x, 1.5)),
    ("abs", A2, (F16, F16), None, lambda d, x: abs(x)),
    ("sqrt", A2, (F32, F32), None, lambda d, x: np.sqrt(x)),
    ("ln", A2, (F16, F16), None, wide(np.log)),
    ("rsqrt", A950, (F32, F32), None, lambda d, x: 1 / np.sqrt(x)),
    ("exp", A2, (F16, F16), None, wide(np.exp)),
    ("exp", A950, (F32, F32), None, wide(np.exp)),
    ("relu", A2, (I32, I32), None, lambda d, x: relu(x)),
    ("reciprocal", A950, (F32, F32), None, lambda d, x: 1 / x),
    ("leaky_relu", A2, (F16, F16), 0.125, lambda d, x: np.where(x < 0, x * F16(0.125), x)),
    ("subs", A950, (F32, F32), 1.5, lambda d, x: x - F32(1.5)),
    ("divs", A950, (F16, F16), 3, lambda d, x: x / F16(3)),
    ("div", A950, (I32, I32, I32), None, lambda d, a, b: np.where(b, np.trunc(a / np.where(b, b, 1)), 0)),
    ("bitwise_not", A2, (I16, I16), None, lambda d, x: ~x),
    ("bitwise_and", A2, (I16, I16, I16), None, lambda d, a, b: a & b),
    ("bitwise_or", A950, (U32, U32, U32), None, lambda d, a, b: a | b),
    ("ands", A950, (I16, I16), 21, lambda d, x: x & 21),
    ("ors", A950, (I16, I16), 21, lambda d, x: x | 21),
    ("shift_left", A2, (U32, U32), 27, lambda d, x: x << 27),
    ("shift_right", A2, (I16, I16), 3, lambda d, x: x // 8),
    ("add_relu", A2, (F16, F16, F16), None, lambda d, a, b: relu(a + b)),
    ("sub_relu", A2, (I16, I16, I16), None, lambda d, a, b: relu(a - b)),
    ("axpy", A2, (F16, F16), 1.7, lambda d, x: d + x * F16(1.7)),
    ("axpy", A2, (F32, F16), 1.7, lambda d, x: d + x.astype(F32) * F32(F16(1.7))),
    ("mul_add_dst", A2, (F32, F32, F32), None, lambda d, a, b: d + a * b),
    ("mul_add_dst", A950, (F16, F16, F16), None, lambda d, a, b: d + a.astype(float) * b),
    ("fused_mul_add", A2, (F16, F16, F16), None, lambda d, a, b: a * d + b),
    ("fused_mul_add_relu", A2, (F32, F32, F32), None, lambda d, a, b: relu(a * d + b)),
    ("add_relu_cast", A2, (F16, F32, F32), None, lambda d, a, b: relu(a + b)),
    ("sub_relu_cast", A2, (I8, I16, I16), None, lambda d, a, b: to_int8(relu(a - b))),
    ("mul_cast", A2, (I8, F16, F16), None, lambda d, a, b: to_int8(a * b)),
    ("mul_cast", A2, (U8, F16, F16), None, lambda d, a, b: relu(np.rint(a * b))),
    ("add_deq_relu", A950, (F16, I32, I32), None, lambda d, a, b: relu(a + b)),
    ("cast_deq", A950, (F16, I32), None, lambda d, x: x),
]
COUNT_ONLY = [
    ("neg", A950, (F16, F16), None, lambda d, x: -x),
    ("prelu", A950, (F32, F32, F32), None, lambda d, a, b: np.where(a >= 0, a, a * b)),
    ("abs_sub", A950, (F16, F16, F16), None, lambda d, a, b: abs(a - b)),
    ("exp_sub", A950, (F32, F16, F16), None, wide(lambda a, b: np.exp(a - b))),
    ("muls_cast", A950, (F16, F32), 3, lambda d, x: x * F32(3)),
    ("truncate", A950, (F16, F16), None, lambda d, x: np.rint(x)),
]


@pytest.mark.parametrize("case", CASES + COUNT_ONLY, ids=lambda case: case[0])
def test_a_call_changes_just_the_elements_that_it_covers(case):
    name, chip, types, scalar, oracle = case
    for ending, (written, *read) in list(forms(*types))[: 3 if case in CASES else 1]:
        least = 0.1 if name in ("sqrt", "ln", "rsqrt") else -4
        arrays = [numbers(dtype, least) for dtype in types]
        expected = arrays[0].copy()
        expected[written] = oracle(expected[written], *(x[at] for x, at in zip(arrays[1:], read, strict=True)))
        rest = ending if scalar is None else (scalar, *ending)
        result = run(lambda *tensors, rest=rest: getattr(asc, name)(*tensors, *rest), *arrays, chip=chip)
        assert arrays[0].tolist() == expected.tolist() and not result.findings


EITHER_SIDE = {
    "adds": (F32, F32, np.add),
    "subs": (F16, F16, np.subtract),
    "muls": (F32, F32, np.multiply),
    "divs": (F32, F32, np.divide),
    "maxs": (I16, I16, np.maximum),
    "mins": (F16, F16, np.minimum),
    "ands": (I16, I16, np.bitwise_and),
    "ors": (I16, I16, np.bitwise_or),
    "muls_cast": (F16, F32, lambda a, b: np.nextafter(a * b, 2 * a * b, dtype=np.float64)),  # ties go away from zero
}


@pytest.mark.parametrize("name", EITHER_SIDE)
def test_a_scalar_on_the_left_and_one_from_a_tensor_in_each_form(name):
    result_type, dtype, oracle = EITHER_SIDE[name]
    call = getattr(asc, name)
    for ending, (written, read) in list(forms(result_type, dtype))[: 1 if name == "muls_cast" else 3]:

        def action(y, z, w, x, ending=ending):
            call(y, 3, x, *ending)
            call(z, x, x[5], *ending)
            call(w, x[5], x, *ending, scalar_operand=0)

        results, x = [numbers(result_type) for _ in range(3)], numbers(dtype)
        expected = np.stack(results)
        expected[:, written] = oracle(dtype(3), x[read]), oracle(x[read], x[5]), oracle(x[5], x[read])
        assert not run(action, *results, x, chip=A950).findings and np.stack(results).tolist() == expected.tolist()


@pytest.mark.parametrize("side", [0, 1])
def test_compare_and_select_take_an_element_on_either_side(side, tmp_path):
    def action(y, x):
        bits, sources = asc.LocalTensorAuto(asc.uint8, SIZE // 8), (x, x[5]) if side else (x[5], x)
        asc.compare_scalar(bits, *sources, asc.CMPMODE.LT, SIZE, scalar_operand=side)
        asc.select(y, bits, *sources, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, SIZE, scalar_operand=side)

    arrays = np.zeros(SIZE, F32), numbers(F32)
    before = [each.copy() for each in arrays]
    result, (y, x) = run(action, *arrays, chip=A950), arrays
    assert y.tolist() == np.minimum(x, x[5]).tolist() and not result.findings
    names = [tensor.name for tensor in result.program.tensors]
    assert_replays(result, dict(zip(names, before, strict=True)), dict(zip(names, arrays, strict=True)), tmp_path)


@pytest.mark.parametrize(
    ("action", "chip", "wording"),
    [
        (lambda y, x: asc.muls(y, x, y[3], 64), A950, "overwrites the element"),
        (lambda y, x: asc.muls(y, x, x[3], 64, scalar_operand=2), A950, "source 0 or 1"),
        (
            lambda y, x: asc.select(y, x.reinterpret_cast(asc.uint8), x, x, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64),
            A2,
            "cannot take a tensor for its scalar",
        ),
    ],
)
def test_where_an_element_cannot_be_the_scalar(action, chip, wording):
    with pytest.raises(npusim.ProgramError, match=wording):
        run(action, numbers(F32), numbers(F32), chip=chip)


def estimate(name, value, dtype=F32):
    y, x = np.zeros(64, dtype), np.full(64, value, dtype)
    run(lambda y, x: getattr(asc, name)(y, x, 64), y, x)
    return y[0]


def test_the_estimates_have_nine_bits_and_the_documented_error():
    assert estimate("reciprocal", 1) == estimate("rsqrt", 1) == 0.998046875
    x = np.exp2(numbers(F32, -30, 30))
    for name, exact, worst in (("reciprocal", 1 / x, 0.0029), ("rsqrt", x**-0.5, 0.0033)):
        y = np.zeros_like(x)
        run(lambda y, x, name=name: getattr(asc, name)(y, x, SIZE), y, x)
        assert worst / 2 < abs(y / exact - 1).max() < worst and not (y.view(U32) & 0x7FFF).any()


def table_estimate(name, value):
    """The two look-ups in exact arithmetic, for a positive number."""
    significand, exponent = math.frexp(value)
    if name == "rsqrt" and exponent % 2:
        significand, exponent = significand / 2, exponent + 1
    steps = 256 if name == "rsqrt" and significand >= 0.5 else 512
    midpoint = Fraction(2 * math.floor(steps * significand) + 1, 2 * steps)
    if name == "reciprocal":
        return math.ldexp(round(256 / midpoint), -8 - exponent)
    return math.ldexp((math.isqrt(math.floor(512**2 / midpoint)) + 1) // 2, -8 - exponent // 2)


@pytest.mark.parametrize("name", ["reciprocal", "rsqrt"])
@pytest.mark.parametrize("dtype", [F16, F32])
def test_the_estimates_are_the_table_look_ups(name, dtype):
    """Of every positive float16, and of as many float32 numbers from its whole range, subnormals included."""
    codes = np.arange(1, 0x7C00)
    x = codes.astype(np.uint16).view(F16) if dtype is F16 else (codes * 67_385).astype(U32).view(F32)
    x = np.resize(x, 0x7C00)
    for part in np.split(x, 2):
        y = np.zeros_like(part)
        run(lambda y, x: getattr(asc, name)(y, x, y.size), y, part)
        with np.errstate(over="ignore"):
            assert y.tolist() == np.array([table_estimate(name, each) for each in part.tolist()]).astype(dtype).tolist()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("reciprocal", [np.inf, -np.inf, 0, -0.0, -0.4990234375]), ("rsqrt", [np.inf, -np.inf, 0, np.nan, np.nan])],
)
def test_the_estimates_of_special_values(name, expected):
    results = [estimate(name, value) for value in (0, -0.0, np.inf, -np.inf, -2)]
    assert list(map(str, results)) == list(map(str, F32(expected)))


def test_950_rounds_a_float32_multiply_add_once():
    """The exact sum is just above a tie, by less than float64 can hold."""
    a, b, c = F32(1 + 2**-12), F32(1 + 2**-12), F32(2**-80)
    assert Fraction(float(a)) ** 2 == 1 + Fraction(1, 2**11) + Fraction(1, 2**24)
    for chip, expected in ((A950, 1 + 2**-11 + 2**-23), (A2, 1 + 2**-11)):
        arrays = [np.full(64, each) for each in (c, a, b)]
        run(lambda *tensors: asc.mul_add_dst(*tensors, 64), *arrays, chip=chip)
        assert arrays[0][0] == expected


def test_950_flushes_subnormals_unless_told_to_keep_them():
    def quotient(chip, **options):
        arrays = [np.full(128, each, F16) for each in (9, 2**-14, 2)]
        run(lambda *tensors: asc.div(*tensors, 128, **options), *arrays, chip=chip)
        return arrays[0][0]

    assert [quotient(A2), quotient(A950), quotient(A950, keep_subnormals=True)] == [2**-15, 0, 2**-15]


def test_950_takes_the_scalar_first_or_from_a_tensor():
    y, z, x = np.zeros(SIZE, F32), np.zeros(SIZE, F32), numbers(F32)
    run(lambda y, z, x: (asc.subs(y, 2.0, x, SIZE), asc.muls(z, x, x[3], SIZE)), y, z, x, chip=A950)
    assert y.tolist() == (2 - x).tolist() and z.tolist() == (x * x[3]).tolist()
    with pytest.raises(npusim.ProgramError, match="cannot take its scalar first"):
        run(lambda y, x: asc.adds(y, 2.0, x, SIZE), y, x)


def test_a2_counts_16_bit_units_in_a_32_bit_and():
    y, a, b = np.zeros(SIZE, I32), numbers(I32), numbers(I32)
    run(lambda *tensors: asc.bitwise_and(*tensors, 64), y, a, b)
    assert y[:64].tolist() == [*(a & b)[:32], *[0] * 32]


def test_shifts_at_their_limits():
    def shifted(name, value, distance, chip=A2):
        y, x = np.zeros(128, I16), np.full(128, value, I16)
        result = run(lambda y, x: getattr(asc, name)(y, x, distance, 128), y, x, chip=chip)
        return y[0], kinds(result)

    assert shifted("shift_left", 0x00F0, 8) == (-0x1000, ["portability"])
    assert shifted("shift_right", -5, 40, A950) == (-1, []) and shifted("shift_left", 5, 40, A950) == (0, [])
    with pytest.raises(npusim.ProgramError, match="by 0 to 16 bits, not by 17"):
        shifted("shift_right", 5, 17)
    y, x, by = np.zeros(SIZE, I16), numbers(I16), numbers(I16, 0, 1) % 9
    run(lambda *tensors: asc.shift_right(*tensors, SIZE), y, x, by, chip=A950)
    assert y.tolist() == (x >> by).tolist()


def test_a_right_shift_rounds_only_when_asked_by_name():
    y, z, x = np.zeros(128, I16), np.zeros(128, I16), np.full(128, 17, I16)
    ending = 5, 128, 1, asc.UnaryRepeatParams()
    run(lambda y, z, x: (asc.shift_right(y, x, *ending, True), asc.shift_right(z, x, *ending, round_en=True)), y, z, x)
    assert (y[0], z[0]) == (0, 1)


@pytest.mark.parametrize(("part", "whole"), [(F32, asc.complex64), (F16, asc.complex32)])
def test_the_modulus(part, whole):
    y, pairs = np.zeros(SIZE, part), numbers(part, size=2 * SIZE)
    pairs[:6] = 3, -4, np.finfo(part).max / 2, np.finfo(part).max / 2, -np.inf, 1
    run(lambda y, z: asc.abs(y, z.reinterpret_cast(whole), 1000), y, pairs, chip=A950)
    exact = [math.hypot(*pair) for pair in pairs.reshape(-1, 2).tolist()]
    assert y.tolist() == [*np.array(exact[:1000]).astype(part).tolist(), *[0] * 24]


@pytest.mark.parametrize("dtype", [I32, U32])
def test_the_long_product(dtype):
    limits = np.iinfo(dtype)
    a, b = RNG.integers(limits.min, limits.max, (2, SIZE), dtype, endpoint=True)
    a[:3], b[:3] = (limits.min, limits.max, limits.min), (limits.min, limits.max, limits.max)
    low, high = np.zeros(SIZE, dtype), np.zeros(SIZE, dtype)
    run(lambda *tensors: asc.mull(*tensors, 1000), low, high, a, b, chip=A950)
    products = [left * right for left, right in zip(a.tolist()[:1000], b.tolist(), strict=False)] + [0] * 24
    assert list(zip(high.tolist(), low.view(U32).tolist(), strict=True)) == [divmod(each, 2**32) for each in products]


def test_add_deq_relu_overwrites_its_sources_on_a2():
    def action(y, a, b):
        asc.set_deq_scale(0.5)
        asc.add_deq_relu(y, a, b, SIZE)

    y, a, b = np.zeros(SIZE, F16), numbers(I32), numbers(I32)
    assert set(kinds(run(action, y, a, b))) == {"uninitialised-read"}
    assert y.tolist() == relu((a + b) / 2).tolist()


@pytest.mark.parametrize("half_block", [False, True])
@pytest.mark.parametrize(("chip", "other_half"), [(A2, 9), (A950, 0)])
def test_cast_deq_fills_half_of_each_block(chip, other_half, half_block, tmp_path):
    scales, offsets = [0.1 * (lane + 1) ** 2 for lane in range(16)], list(range(0, 160, 10))

    def action(y, x, table):
        asc.set_deq_scale(table, asc.VdeqInfo(scales, offsets, [True] * 16))
        asc.cast_deq(y, x, 256, is_vec_deq=True, half_block=half_block)

    arrays = np.full(512, 9, I8), numbers(I16, size=256), np.zeros(16, np.uint64)
    before = [each.copy() for each in arrays]
    result = run(action, *arrays, chip=chip)
    short_scales = (F32(scales).view(U32) >> 13 << 13).view(F32)
    expected = to_int8(np.clip(np.rint(arrays[1].reshape(-1, 16) * short_scales), -256, 255) + offsets)
    halves = arrays[0].reshape(-1, 2, 16)
    assert halves[:, int(half_block)].tolist() == expected.tolist() and (halves[:, 1 - half_block] == other_half).all()
    names = [tensor.name for tensor in result.program.tensors]
    assert_replays(result, dict(zip(names, before, strict=True)), dict(zip(names, arrays, strict=True)), tmp_path)


def test_cast_deq_needs_a_scale_of_its_own_sign():
    def action(is_signed, y, x):
        if is_signed is not None:
            asc.set_deq_scale(2.0, 3, is_signed)
        asc.cast_deq(y, x, 16, 1, asc.UnaryRepeatParams())

    y, x = np.zeros(256, U8), np.arange(128, dtype=I16)
    run(lambda *tensors: action(False, *tensors), y, x)
    assert y[:17].tolist() == [*range(3, 35, 2), 0]
    for is_signed, wording in ((None, "has no scale"), (True, "sign mode")):
        with pytest.raises(npusim.ProgramError, match=wording):
            run(lambda *tensors, is_signed=is_signed: action(is_signed, *tensors), y, x)
