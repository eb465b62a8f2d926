"""The vendor's pages on the scalar Cast and on ReinterpretCast."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.frontends import asc
from npusim.frontends.asc import RoundMode
from tests.kernels.helpers import PRODUCTS, failure, gm, in_ub, inside, kinds, launch, lines, loaded

REGISTER_BASED = ("atlas-350", "ascend-950")


@asc.jit
def spread_first(src, dst):
    """The page's example: cast the first element, and fill 32 places with it."""
    src_local, dst_local = loaded(src, src.size), asc.LocalTensorAuto(asc.float32, 32)
    value = asc.scalar_cast(src_local.get_value(0), asc.float32)
    asc.duplicate(dst_local, value, 32)
    asc.data_copy(gm(dst), dst_local, 32)


@pytest.mark.parametrize("chip", PRODUCTS)
def test_bfloat16_to_float_on_the_products_that_have_it(chip):
    x, y = np.resize([21.375, 74, 57.25], 32).astype(ml_dtypes.bfloat16), np.zeros(32, np.float32)
    if chip in ("atlas-a2", "atlas-a3", *REGISTER_BASED):
        assert not launch(spread_first, x, y, chip=chip).findings and (y == 21.375).all()
    else:
        finding = failure(spread_first, x, y, chip=chip)
        assert finding.kind == "unsupported" and "scalar_cast" in lines(finding)[0]
        assert "no scalar Cast from bfloat16 to float32. Products that have it: atlas-a2" in finding.message


@pytest.mark.parametrize("chip", PRODUCTS)
@pytest.mark.parametrize(
    ("name", "codes", "expected"),
    [
        ("float4_e1m2", [0b1111, 0b1000], -1.75),  # the page's bytes, 0b10001111
        ("float4_e2m1", [0b0101, 0b1111], 3),
        ("hifloat8", [0x09, 0], 1.125),
        ("float8_e4m3fn", [0x7E, 0], 448),
        ("float8_e5m2", [0xFB, 0], -57344),
    ],
)
def test_narrow_floats_on_350_and_950_only(name, codes, expected, chip):
    x, y = npusim.codes(np.resize(np.uint8(codes), 64), name), np.zeros(32, np.float32)
    if chip in REGISTER_BASED:
        assert not launch(spread_first, x, y, chip=chip).findings and (y == expected).all()
    else:
        assert "Products that have it: atlas-350" in failure(spread_first, x, y, chip=chip).message


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16])
def test_codes_widen_exactly(dtype):
    size = np.dtype(dtype).itemsize
    x = (np.arange(256, dtype=f"u{size}") * (257 if size == 2 else 1)).view(dtype)

    @asc.jit
    def kernel(x, y):
        for i in range(256):
            gm(y).set_value(i, asc.scalar_cast(gm(x).get_value(i), asc.float32))

    launch(kernel, x, y := np.zeros(256, np.float32), chip="atlas-350")
    expected = x.astype(np.float32).view(np.uint32)
    if size == 1:
        expected[np.isnan(expected.view(np.float32))] = 0x7FFFFFFF
    assert (y.view(np.uint32) == expected).all()


def test_a_float4_index_counts_bytes():
    seen = []

    @asc.jit
    def kernel(x):
        seen.append(asc.scalar_cast(gm(x).get_value(1), asc.float32))

    launch(kernel, np.array([0.5, 1, 1.5, 2], ml_dtypes.float4_e2m1fn), chip="ascend-950")
    assert seen == [1.5]


def test_float_to_other_types_takes_only_its_documented_modes():
    modes = RoundMode.CAST_RINT, RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL, RoundMode.CAST_ROUND
    assert inside(lambda: [asc.scalar_cast(2.5, asc.int32, mode) for mode in modes]) == [2, 2, 3, 3]
    assert inside(lambda: asc.scalar_cast(3.14159, asc.half, RoundMode.CAST_ODD)).code == 0x4249
    assert inside(lambda: asc.scalar_cast(value_in=3.14159, dtype=asc.bfloat16)).code == 0x4049
    saturating = inside(lambda: (asc.set_saturation_flag(True), asc.scalar_cast(3.4e38, asc.bfloat16))[1])
    assert saturating.value == np.inf  # it ignores the flags
    with pytest.raises(npusim.ProgramError, match="takes rint, floor, ceil, round, but not trunc"):
        inside(lambda: asc.scalar_cast(2.5, asc.int32, RoundMode.CAST_TRUNC))
    with pytest.raises(npusim.ProgramError, match=r"from bfloat16 to float16. No product has it"):
        inside(lambda: asc.scalar_cast(asc.number(1, asc.bfloat16), asc.half), chip="atlas-350")


def test_the_manuals_scalar_examples(shared_table):
    rows = [row for row in shared_table("reference/cast_vectors.csv") if row["unit"] == "scalar"]
    for row in rows:
        value = asc.PlainValue.from_code(int(row["src_bits"], 16), asc.DataType(row["src"]))
        call = partial(asc.scalar_cast, value, asc.DataType(row["dst"]), RoundMode[f"CAST_{row['mode'].upper()}"])
        assert inside(call, chip="ascend-950").code == int(row["dst_bits"], 16), row
    assert len(rows) > 8


@asc.jit
def as_int16(src, dst):
    """The page's example, which then stores what the new tensor holds."""
    input_global = gm(src, 16)
    halves = input_global.reinterpret_cast(asc.int16)
    assert (halves.dtype, halves.get_size(), input_global.dtype) == (asc.int16, 32, asc.int32)
    local = asc.LocalTensorAuto(asc.int16, 32)
    asc.data_copy(local, halves, 32)
    asc.data_copy(gm(dst), local, 32)


@pytest.mark.parametrize("chip", PRODUCTS)
def test_a_global_tensor_is_reinterpreted_on_350_and_950_only(chip):
    x, y = np.arange(256, dtype=np.int32), np.zeros(32, np.int16)
    if chip in REGISTER_BASED:
        assert not launch(as_int16, x, y, chip=chip).findings
        assert y.tolist() == [half for number in range(16) for half in (number, 0)]
    else:
        finding = failure(as_int16, x, y, chip=chip)
        assert finding.kind == "unsupported" and "reinterpret the LocalTensor" in finding.message


def test_both_tensors_have_the_same_bytes():
    @asc.jit
    def kernel(x):
        original = gm(x)
        original[1:].reinterpret_cast(asc.float32).set_value(0, 1.0)
        assert original.get_value(1) == 0x3F800000

    launch(kernel, x := np.zeros(2, np.int32), chip="atlas-350")
    assert x.tolist() == [0, 0x3F800000]


@pytest.mark.parametrize(("count", "size", "left"), [(3, 0, 12), (10, 1, 8), (16, 2, 0)])
def test_the_size_rounds_down_with_a_warning(count, size, left):
    @asc.jit
    def kernel(x):
        assert gm(x).reinterpret_cast(asc.uint32).get_size() == size

    result = launch(kernel, np.zeros(count, ml_dtypes.int4), chip="atlas-350")
    assert kinds(result) == ["reinterpret-remainder"] * bool(left)
    assert not left or f"make {size} of uint32, with {left} bits left over" in result.findings[0].message


@pytest.mark.parametrize("chip", PRODUCTS)
def test_a_local_tensor_is_reinterpreted_everywhere(chip):
    y = np.zeros(8, np.int32)
    result = in_ub(lambda dst: asc.duplicate(dst.reinterpret_cast(asc.half), 1.0, 16), y, chip=chip)
    assert (y == 0x3C003C00).all() and not result.findings
