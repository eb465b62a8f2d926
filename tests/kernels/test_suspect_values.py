"""The warnings for bytes that a Cast in place has overwritten, and for infinities and NaNs that become integers."""

import numpy as np
import pytest

import npusim
from npusim.frontends import asc, asc2
from npusim.frontends.trace import run_trace, write_trace
from tests.kernels.helpers import gm, in_ub, kinds, launch, lines, loaded, on_tiles

RINT, NONE = asc.RoundMode.CAST_RINT, asc.RoundMode.CAST_NONE
ROWS, WIDTH = 16, 544


@asc.jit
def narrow_rows_then_tails(x, y):
    wide = loaded(x, ROWS * WIDTH)
    half = wide.reinterpret_cast(asc.float16)
    for row in range(ROWS):
        asc.cast(half[row * WIDTH :], wide[row * WIDTH :], RINT, 512)
    asc.cast(half[512:], wide[512:], RINT, 32, ROWS, asc.UnaryRepeatParams(1, 1, WIDTH // 16, WIDTH // 8))
    asc.data_copy(gm(y), half, ROWS * WIDTH)


def test_a_cast_in_place_that_overwrites_what_a_later_one_reads(tmp_path):
    x = (np.arange(ROWS * WIDTH) % 2000 + 1).astype(np.float32)
    y = np.zeros(x.size, np.float16)
    result = launch(narrow_rows_then_tails, x, y)
    (found,) = result.findings
    assert found.kind == "type-mismatch" and found.count == (y != x).sum() and f"{found.count} of" in found.message
    assert [line[:19] for line in lines(found)] == ["asc.cast(half[512:]", "asc.cast(half[row *"]
    write_trace(result, tmp_path / "launch.trace")
    assert set(kinds(run_trace(tmp_path / "launch.trace", inputs={"x": x}).results[0])) == {"type-mismatch"}


def test_widening_in_place_and_arithmetic_on_overwritten_elements():
    def widen(dst):
        half = dst.reinterpret_cast(asc.float16)
        asc.cast(dst[32:], half, NONE, 32)
        asc.cast(dst, half[64:], NONE, 32)

    def add_afterwards(dst):
        asc.cast(dst.reinterpret_cast(asc.float16), dst, RINT, 64)
        asc.adds(dst, dst, 1, 64)

    assert kinds(in_ub(widen, np.ones(64, np.float32))) == ["type-mismatch"]
    assert kinds(in_ub(add_afterwards, np.ones(64, np.float32))) == ["type-mismatch"]


def rows_in_order(dst):
    for start in range(0, 256, 64):
        asc.cast(dst.reinterpret_cast(asc.float16)[start:], dst[start:], RINT, 64)


def bits_of_halves(dst):
    rows_in_order(dst)
    asc.adds(dst.reinterpret_cast(asc.int32), dst.reinterpret_cast(asc.int32), 1, 128)


def exponent_as_a_number(dst):
    asc.cast(dst, dst.reinterpret_cast(asc.int32), NONE, 256)
    asc.cast(dst, dst.reinterpret_cast(asc.int32), NONE, 256)


def mask_as_numbers(dst):
    asc.compare(dst.reinterpret_cast(asc.uint8), dst[64:], dst[128:], asc.CMPMODE.LT, 64)
    asc.cast(dst.reinterpret_cast(asc.float16)[128:], dst.reinterpret_cast(asc.uint8), NONE, 8)


@pytest.mark.parametrize("action", [rows_in_order, bits_of_halves, exponent_as_a_number, mask_as_numbers])
def test_correct_work_in_place_and_deliberate_reinterpretation_are_quiet(action):
    assert not in_ub(action, np.ones(256, np.float32)).findings


def test_converting_the_stale_padding_of_a_last_tile_in_place_is_quiet():
    @asc.jit
    def kernel(x, y):
        wide = asc.LocalTensorAuto(asc.float32, 128)
        for start, count in ((0, 128), (128, 16)):
            asc.data_copy(wide, gm(x)[start:], count)
            asc.cast(wide.reinterpret_cast(asc.float16), wide, RINT, 128)
            asc.data_copy(gm(y)[start:], wide.reinterpret_cast(asc.float16), count)

    assert not launch(kernel, np.ones(144, np.float32), np.zeros(144, np.float16)).findings


def quantised(tile):
    peaks = asc2.reduce_max(asc2.abs(tile), 1).expand_dims(1)
    scaled = tile * 127.0
    ratios = scaled / peaks
    return ratios.to(asc2.int8, asc2.RoundMode.Rint)


def test_an_overflow_and_a_division_by_zero_are_each_counted_and_blamed():
    x = np.stack([np.linspace(0, 4000, 64), np.zeros(64)]).astype(np.float16)
    overflow, division = on_tiles(quantised, np.zeros(x.shape, np.int8), x).findings
    assert overflow.kind == division.kind == "non-finite-cast"
    assert (overflow.count, division.count) == ((x.astype(float) * 127 >= 65520).sum(), 64)
    assert lines(overflow) == ["return ratios.to(asc2.int8, asc2.RoundMode.Rint)", "scaled = tile * 127.0"]
    assert lines(division)[1] == "ratios = scaled / peaks" and "64 of the results" in division.message


@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan])
def test_those_that_came_with_the_input_are_not_the_kernels(special):
    x = np.ones((2, 64), np.float16)
    x[1, 3] = special
    assert not on_tiles(quantised, np.zeros(x.shape, np.int8), x).findings


def through(middle):
    """From float32 to int32, with `middle(values, workspace)` on the way."""

    @asc.jit
    def kernel(x, workspace, y):
        values, whole = loaded(x, 64), asc.LocalTensorAuto(asc.int32, 64)
        middle(values, gm(workspace))
        asc.cast(whole, values, RINT, 64)
        asc.data_copy(gm(y), whole, 32)

    x = np.float32([0] * 8 + [1] * 24 + [-1] * 32)
    return launch(kernel, x, np.zeros(64, np.float32), np.zeros(32, np.int32))


def by_way_of_gm(values, workspace):
    asc.ln(values, values, 64)
    asc.data_copy(workspace, values, 64)
    asc.data_copy(values, workspace, 64)


def by_way_of_a_scalar(values, workspace):
    asc.ln(values, values, 64)
    asc.duplicate(values, values.get_value(0), 8)


def by_a_scalar_division(values, workspace):
    asc.muls(values, values, 127 / values.get_value(0), 8)


@pytest.mark.parametrize(
    ("middle", "blamed"), [(by_way_of_gm, "asc.ln"), (by_way_of_a_scalar, "asc.ln"), (by_a_scalar_division, "asc.muls")]
)
def test_the_origin_survives_gm_and_the_scalar_unit(middle, blamed):
    (found,) = through(middle).findings
    assert found.count == 8 and lines(found)[1].startswith(blamed)


def test_those_that_are_never_stored_or_are_clamped_first_are_quiet():
    assert not through(lambda values, _: asc.sqrt(values, values, 64)).findings
    assert not through(lambda values, _: (asc.ln(values, values, 32), asc.maxs(values, values, -99.0, 32))).findings


def test_a_sum_that_is_carried_round_a_loop():
    def summed(tile):
        total = tile
        for _ in asc2.range(4):
            total = total + total
        return total.to(asc2.int32)

    (found,) = on_tiles(summed, np.zeros(64, np.int32), np.full(64, 30000, np.float16)).findings
    assert found.count == 64 and lines(found)[1] == "total = total + total"


@pytest.mark.parametrize(("dtype", "expected"), [(np.int8, []), (np.int32, ["non-finite-cast"])])
def test_overflowing_float16_on_the_way_matters_only_to_a_wider_integer(dtype, expected):
    def chain(dst, src):
        half = asc.LocalTensorAuto(asc.float16, 64)
        asc.cast(half, src, RINT, 64)
        asc.cast(dst, half, RINT, 64)

    assert kinds(in_ub(chain, np.zeros(64, dtype), np.full(64, 1e5, np.float32))) == expected


@pytest.mark.parametrize("chip", ["atlas-a2", "ascend-950", "atlas-inference"])
def test_the_quantisers_and_their_traces_get_neither_warning(chip, tmp_path):
    """tests/operator holds every cast operator to having no such finding."""
    x = np.outer([0, 1e-7, 1, 6e4], np.linspace(-1, 1, 128)).astype(np.float16)
    scales = ["row", "group:32"] + (["tensor", "column", "block:1x128", np.float32([1e-7])] if "950" in chip else [])
    for scale in scales:
        result = npusim.quantize(x, "int8", scale=scale, chip=chip, checked=True)
        write_trace(result, tmp_path / "quantiser.trace")
        assert not result.findings and not run_trace(tmp_path / "quantiser.trace", inputs={"x": x}).results[0].findings
