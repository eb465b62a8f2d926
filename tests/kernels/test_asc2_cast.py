"""The vendor's page on `asc2.cast`, and the warnings for where its compiler departs from it."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.frontends import asc, asc2
from npusim.frontends.asc2 import RoundMode
from npusim.frontends.asc2.casting import CAST_TYPES, COMPILED_MODES, plan_tile_cast
from tests.kernels.helpers import assert_replays, inside, instructions, kinds, launch, lines, on_tiles

X = np.random.default_rng(0).standard_normal(128, np.float32) * 100
PAIRS = list(itertools.permutations(CAST_TYPES, 2))


def cast(values, src, dst, mode=RoundMode.Default, **named):
    x, y = np.array(values, src.numpy), np.zeros(len(values), dst.numpy)
    result = on_tiles(lambda tile: asc2.cast(tile, dst, mode), y, x, **named)
    return y.tolist(), " ".join(finding.message for finding in result.findings)


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (lambda input: asc2.cast(input, asc2.float16), X.astype(np.float16)),
        (lambda input: asc2.cast(input, asc2.int32, round_mode=asc2.RoundMode.Floor), np.floor(X).astype(np.int32)),
        (lambda input: input.to(asc2.float16), X.astype(np.float16)),
        (lambda input: input.to(asc.int16, round_mode=RoundMode.Ceil), np.ceil(X).astype(np.int16)),
    ],
)
def test_the_pages_tensor_examples(example, expected):
    y = np.zeros_like(expected)
    result = on_tiles(example, y, X)
    assert (
        (y == expected).all()
        and not result.findings
        and [each.name for each in instructions(result)].count("Cast") == 1
    )


def test_the_pages_scalar_example_inside_and_outside_a_kernel():
    for value in (asc2.cast(3.14, asc2.float16), inside(lambda: asc2.cast(3.14, asc2.float16), asc2.jit)):
        assert isinstance(value, asc2.PlainValue) and (value.dtype, float(value)) == (asc2.float16, 3.140625)


def test_the_pages_accumulator_example():
    @asc2.jit
    def kernel(out):
        out_gm = asc2.global_tensor(out, [64, 128])
        acc = asc2.zeros_acc([64, 128], dtype=asc2.float32)
        result_fp16 = acc.to(asc2.float16)
        asc2.copy_out(result_fp16, out_gm, [0, 0])

    result = launch(kernel, y := np.ones((64, 128), np.float16))
    assert not y.any() and kinds(result) == ["portability"] and "Fixpipe" in result.findings[0].message


def test_the_result_is_a_new_tensor_of_the_same_shape_unless_the_type_is_the_same():
    def check(tile):
        result = tile.to(asc2.int32)
        assert isinstance(result, asc2.LocalTensor) and (result.shape, result.dtype) == ((4, 32), asc2.int32)
        assert tile.dtype is asc2.float32 and asc2.cast(tile, asc2.float32, RoundMode.Floor) is tile
        assert asc2.cast(index := asc2.block_idx(), asc2.int32) is index
        return tile

    on_tiles(check, y := np.zeros((4, 32), np.float32), X.reshape(4, 32))
    assert (y.ravel() == X).all()


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (RoundMode.Default, [2, -2, 3, -1]),
        (RoundMode.NoRound, [2, -2, 3, -1]),
        (RoundMode.Rint, [2, -2, 4, -1]),
        (RoundMode.Floor, [2, -3, 3, -2]),
        (RoundMode.Ceil, [3, -2, 4, -1]),
        (RoundMode.Round, [3, -3, 4, -1]),
        (RoundMode.Trunc, [2, -2, 3, -1]),
        (RoundMode.Odd, [3, -3, 3, -1]),
    ],
)
def test_each_mode_as_the_page_words_it(mode, expected):
    assert cast([2.5, -2.5, 3.5, -1.3], asc2.float32, asc2.int32, mode)[0] == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda: asc2.cast("3", asc2.float16),
        lambda: asc2.cast([1.0], asc2.float16),
        lambda: asc2.cast(np.ones(4), asc2.float16),
        lambda: asc2.cast(None, asc2.float16),
        lambda: asc2.cast(1.0, "float16"),
        lambda: asc2.cast(1.0, np.float16),
        lambda: asc2.zeros([8]).to(float),
        lambda: asc2.zeros([8]).to(asc2.half, asc.RoundMode.CAST_RINT),
    ],
)
def test_bad_arguments_are_a_type_error(call):
    with pytest.raises(TypeError):
        inside(call, asc2.jit)


def test_only_the_seven_types():
    with pytest.raises(npusim.ProgramError, match=r"takes int8, .*, so not float16 to uint8"):
        cast([1], asc2.float16, asc2.uint8)
    with pytest.raises(RuntimeError, match="mask cannot be cast"):
        inside(lambda: (asc2.zeros([8]) > 0).to(asc2.int8), asc2.jit)


def exactly(value, dst, rounding):
    """One rounding in rational arithmetic: integers clamp, and floats overflow as IEEE says."""
    if not math.isfinite(value):
        return value if dst.is_float else 0 if math.isnan(value) else dst.limits[value > 0]
    size, step = abs(Fraction(value)), Fraction(1)
    if dst.is_float and size:
        info = ml_dtypes.finfo(dst.numpy)
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    whole, rest = divmod(size / step, 1)
    away = {"trunc": False, "floor": value < 0, "ceil": value > 0, "round": 2 * rest >= 1, "odd": whole % 2 == 0}
    away["rint"] = 2 * rest > 1 or (2 * rest == 1 and whole % 2 == 1)
    size, sign = (whole + bool(rest and away[rounding])) * step, -1 if value < 0 else 1
    if dst.is_integer:
        return min(max(sign * int(size), np.iinfo(dst.numpy).min), np.iinfo(dst.numpy).max)
    if size > (largest := float(ml_dtypes.finfo(dst.numpy).max)):
        size = math.inf if rounding in ("rint", "round") or (rounding != "odd" and away[rounding]) else largest
    return sign * float(size)


def hard_values(src):
    """Ties and near-ties at every scale, from a seed."""
    random = np.random.default_rng(src.bits)
    top = random.integers(0, min(src.bits - 1, 62) if src.is_integer else 40, 96)
    whole = (1 << top) + (random.integers(0, 4, 96) << np.maximum(top - random.choice([1, 8, 11, 24], 96), 0))
    values = (whole + random.integers(-1, 2, 96)) * random.choice([-1, 1], 96)
    if src.is_integer:
        return np.r_[values, src.limits].astype(src.numpy)
    with np.errstate(over="ignore"):
        extremes = [np.nan, np.inf, -np.inf, 1e-7, -1e-30, 65520, 0.5, -2.5, 127.5, 126.50001, -128.7]
        return np.r_[values / 2.0 ** random.integers(0, 24, 96), extremes].astype(src.numpy)


@pytest.mark.parametrize("chip", ["atlas-a2", "ascend-950"])
@pytest.mark.parametrize(("src", "dst"), PAIRS, ids=str)
def test_all_42_pairs_in_all_eight_modes(src, dst, chip):
    @asc2.jit
    def kernel(x, y, size: asc2.ConstExpr):
        tile = asc2.copy_in(asc2.global_tensor(x, [size]), [0], [size])
        for row, mode in enumerate(RoundMode):
            asc2.copy_out(asc2.cast(tile, dst, mode), asc2.global_tensor(y, [8, size]), [row, 0])

    x = hard_values(src)
    y = np.zeros((8, x.size), dst.numpy)
    assert set(kinds(launch(kernel, x, y, x.size, chip=chip))) <= {"portability"}
    default = "rint" if src.is_float and dst.is_float else "trunc"
    for got, rounding in zip(y, ["trunc", "rint", "floor", "ceil", "round", "trunc", "odd", default], strict=True):
        expected = np.array([exactly(value, dst, rounding) for value in x.tolist()], dst.numpy)
        np.testing.assert_array_equal(*(each.astype(float) if dst.is_float else each for each in (got, expected)))


def test_25_pairs_compile_and_six_of_them_work_only_on_950():
    def silent(chip, mode=None):
        return {f"{a}>{b}" for a, b in PAIRS if not plan_tile_cast(npusim.load_chip(chip), a, b, mode).warning}

    assert sum(map(len, COMPILED_MODES.values())) == 25
    on_950 = silent("ascend-950") | silent("ascend-950", "rint")
    only_950 = "float16>bfloat16 bfloat16>float16 int8>int16 int8>int32 int16>int32 int32>float16"
    assert len(on_950) == 25 and on_950 - silent("atlas-a2") - silent("atlas-a2", "rint") == set(only_950.split())


@pytest.mark.parametrize(
    ("src", "dst", "mode", "chip", "text"),
    [
        (
            "int8",
            "float32",
            "Default",
            "a2",
            "refuses to cast int8 to float32. For these values, write these steps: .to(float16).to(float32).",
        ),
        ("float32", "int8", "Rint", "a2", "refuses to cast float32 to int8"),
        ("float32", "float16", "NoRound", "a2", "NoRound truncates float32 to float16, as documented, but"),
        ("float32", "int32", "NoRound", "a2", "refuses RoundMode.NoRound for float32 to int32"),
        (
            "float16",
            "float32",
            "Rint",
            "a2",
            "refuses RoundMode.Rint for float16 to float32; it takes Default, NoRound",
        ),
        ("float32", "bfloat16", "Odd", "a2", "npusim emulates the cast at an assumed cost"),
        ("float16", "bfloat16", "Default", "a2", "on atlas-a2 it has no instruction for it; it works on atlas-350"),
        ("int32", "float16", "Rint", "a2", "never sets the scale"),
        ("int32", "float16", "Floor", "950", "ignores the mode for int32 to float16, and rounds to nearest even"),
    ],
)
def test_portability_warnings(src, dst, mode, chip, text):
    assert text in cast([1], asc.DataType(src), asc.DataType(dst), RoundMode[mode], chip=chip)[1]


@pytest.mark.parametrize("chip", ["atlas-a2", "ascend-950"])
def test_the_steps_that_a_warning_advises_give_the_same_values_and_no_warning(chip):
    advised = 0
    for (src, dst), mode in itertools.product(PAIRS, RoundMode):
        planned = plan_tile_cast(npusim.load_chip(chip), src, dst, mode)
        if steps := planned.warning.partition("For these values, write these steps: ")[2].rstrip("."):
            x = hard_values(src)
            y = np.zeros(x.size, dst.numpy)
            result = on_tiles(eval("lambda tile: tile" + steps, dict(vars(asc2))), y, x, chip=chip)
            assert not result.findings, (src, dst, mode, steps)
            assert y.tobytes() == npusim.convert(x, dst, mode=planned.rounding).tobytes()
            advised += 1
    assert advised > 100


def test_defaults_and_overflow():
    assert cast([2051], asc2.float32, asc2.float16) == ([2052], "")
    assert cast([2051], asc2.float32, asc2.float16, RoundMode.NoRound)[0] == [2050]
    assert cast([2**24 + 3], asc2.int32, asc2.float32) == ([2**24 + 2], "")
    assert cast([300, -300], asc2.float16, asc2.int8) == ([127, -128], "")
    assert cast([1e6], asc2.float32, asc2.float16) == ([np.inf], "")


@pytest.mark.parametrize(
    ("dst", "mode", "kind"), [(asc2.int8, RoundMode.Rint, "Cast"), (asc2.bfloat16, RoundMode.Odd, "Routine")]
)
def test_chains_and_emulation_are_in_the_program(dst, mode, kind, tmp_path):
    y = np.zeros(128, dst.numpy)
    result = on_tiles(lambda tile: tile.to(dst, mode), y, X)
    assert [each.name for each in instructions(result)].count(kind) == (2 if kind == "Cast" else 1)
    assert_replays(result, {"argument1": X}, {"target": y}, tmp_path)


@pytest.mark.parametrize(
    ("steps", "expected", "text"),
    [
        (lambda t: t.to(asc2.half).to(asc2.float32), X.astype("f2").astype("f4"), "deletes both casts"),
        (lambda t: (t.to(asc2.half) * 1.0).to(asc2.float32), X.astype("f2").astype("f4"), "deletes both casts"),
        (lambda t: t.to(asc2.int32, RoundMode.Rint).to(asc2.float32), np.rint(X), "deletes both casts"),
        (lambda t: t.to(asc2.half).to(asc2.int32), X.astype("f2").astype("i4"), "folds them into one cast"),
        (lambda t: t.to(asc2.half).to(asc2.int32, RoundMode.Trunc), X.astype("f2").astype("i4"), None),
        (lambda t: (t.to(asc2.half) * 2.0).to(asc2.float32), X.astype("f2").astype("f4") * 2, None),
        (lambda t: t.to(asc2.half).to(asc2.int8), X.astype("f2").clip(-128, 127).astype("i1"), None),
    ],
)
def test_every_cast_is_applied_with_a_warning_where_the_compiler_folds(steps, expected, text):
    y = np.zeros_like(expected)
    result = on_tiles(steps, y, X)
    assert (y == expected).all() and kinds(result) == ["portability"] * bool(text)
    assert not text or (text in result.findings[0].message and "lambda t" in lines(result.findings[0])[0])


def test_a_fold_that_changes_nothing_is_not_mentioned():
    x = X.astype(np.float16)
    assert not on_tiles(lambda tile: tile.to(asc2.float32).to(asc2.float16), x.copy(), x).findings


def test_a_number_is_cast_at_compile_time():
    assert asc2.cast(-2.9, asc2.int8) == -2 and asc2.cast(2**40, asc2.int64) == 2**40
    assert float(asc2.cast(1 + 2**-11 + 2**-30, asc2.float16)) == 1  # by way of float32
    assert float(asc2.cast(1e6, asc2.float16)) == np.inf
    for value in (128, -129.0, np.nan, np.inf):
        with pytest.raises(RuntimeError, match="outside the range of int8"):
            asc2.cast(value, asc2.int8)
    with pytest.raises(RuntimeError, match="takes no round_mode"):
        asc2.cast(1.5, asc2.int32, RoundMode.Floor)


@pytest.mark.parametrize(
    ("value", "dst", "expected", "refused"),
    [
        (300, asc2.int8, 44, False),
        (-2.9, asc2.int32, -2, False),
        (2051.0, asc2.float16, 2052, False),
        (np.int16(7), asc2.float16, 7, False),
        (2.9, asc2.int8, 2, True),
        (7, asc2.float16, 7, True),
        (np.float16(257), asc2.bfloat16, 256, True),
    ],
)
def test_a_run_time_scalar_is_cast_as_in_c(value, dst, expected, refused):
    @asc2.jit
    def kernel(value):
        result = asc2.cast(value, dst)
        assert (result.dtype, result.value, value.to(dst).value) == (dst, expected, expected)

    assert set(kinds(launch(kernel, value))) == ({"portability"} if refused else set())
