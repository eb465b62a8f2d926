"""The arithmetic instructions, against NumPy's own types and the manual's special cases."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from npusim.isa import Repeats, SetControl, Stride
from tests.isa.bench import Bench
from tests.samples import mismatches

IN_NUMPY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
TYPE_NAMES = ["float32", "float16", "bfloat16", "int16", "int32", "int64"]


def compute(op, *arrays, scalar=0, chip="ascend-950", set_up=()):
    bench = Bench(chip)
    sources, y = tuple(map(bench.ub, arrays)), bench.ub(np.zeros_like(arrays[0]))
    bench.run(*set_up, bench.row(op, y, *sources, extent=arrays[0].size, scalar=scalar))
    return bench.values(y, arrays[0].size)


def any_bits(name, seed):
    dtype = np.dtype(bfloat16 if name == "bfloat16" else name)
    return np.frombuffer(np.random.default_rng(seed).bytes(4096 * dtype.itemsize), dtype)


def assert_same_bits(got, expected, name):
    assert not mismatches(*(each.view(f"u{each.itemsize}") for each in (got, expected)), name).size


@pytest.mark.parametrize("name", TYPE_NAMES)
@pytest.mark.parametrize("op", IN_NUMPY)
def test_two_vectors_and_a_vector_with_a_scalar(op, name):
    a, b = any_bits(name, 1), any_bits(name, 2)
    scalar = -3 if "int" in name else 0.1
    with np.errstate(all="ignore"):
        expected, with_scalar = IN_NUMPY[op](a, b), IN_NUMPY[op](a, a.dtype.type(scalar))
    assert_same_bits(compute(op, a, b), expected, name)
    if op != "sub":
        assert_same_bits(compute(f"{op}s", a, scalar=scalar), with_scalar, name)


@pytest.mark.parametrize("name", ["float32", "float16", "int16"])
def test_abs(name):
    assert_same_bits(compute("abs", any_bits(name, 1)), np.abs(any_bits(name, 1)), name)


def test_minus_zero_is_below_zero():
    a, b = np.float32([0.0, -0.0]), np.float32([-0.0, 0.0])
    assert np.signbit(compute("min", a, b)).all() and not np.signbit(compute("max", a, b)).any()


def test_only_float16_saturates():
    def times_1000(dtype, big):
        return compute("muls", np.array([big, -big, np.nan], dtype), scalar=1000, set_up=[SetControl("floats", True)])

    assert times_1000(np.float16, 100).tolist() == [65504, -65504, 0]
    assert not np.isfinite(times_1000(np.float32, 1e37)).any()
    assert not np.isfinite(times_1000(bfloat16, 1e37).astype(np.float32)).any()


def test_integers_wrap_unless_their_own_flag_is_set():
    x = np.int16([30000, -30000])
    assert compute("add", x, x).tolist() == [-5536, 5536]
    assert compute("add", x, x, set_up=[SetControl("arithmetic", True)]).tolist() == [32767, -32768]


def test_duplicate_under_a_bit_mask():
    bench = Bench()
    y = bench.ub(np.ones(128, np.float32))
    bench.run(bench.row("duplicate", y, extent=Repeats((0b101, 0), 2, (Stride(),)), scalar=-2.5))
    assert np.flatnonzero(bench.values(y) == -2.5).tolist() == [0, 2, 64, 66]


def test_repeats_may_accumulate_into_the_second_source():
    bench = Bench()
    rows = np.arange(256, dtype=np.float32)
    x, total = bench.ub(rows), bench.ub(np.zeros(64, np.float32))
    bench.run(bench.row("add", total, x, total, extent=Repeats(64, 4, (Stride(1, 0), Stride(), Stride(1, 0)))))
    assert bench.values(total).tolist() == rows.reshape(4, 64).sum(axis=0).tolist()


@pytest.mark.parametrize(
    ("chip", "op", "name", "extent", "wording"),
    [
        ("atlas-a2", "muls", "bfloat16", 64, "but not bfloat16. Products that have it: atlas-350"),
        ("atlas-a2", "adds", "int8", 64, "but not int8"),
        ("atlas-a2", "abs", "int32", 64, "but not int32"),
        ("atlas-training", "mins", "float16", 64, "takes nothing"),
        ("ascend-950", "adds", "int64", Repeats(32, 1, (Stride(), Stride())), "only the count form"),
    ],
)
def test_types_that_a_chip_lacks(chip, op, name, extent, wording):
    bench = Bench(chip)
    assert wording in bench.refusal(bench.row(op, bench.ub(64, name), bench.ub(64, name), extent=extent, scalar=1))


def reduce_max(values, *set_up):
    bench = Bench()
    x, y, scratch = bench.ub(values), bench.ub(16, values.dtype.name), bench.ub(512, values.dtype.name)
    bench.run(*set_up, bench.row("reduce_max", y, x, scratch, extent=values.size, with_index=True))
    return bench.values(y)[0], bench.codes(y)[1]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_reduce_max_gives_the_lowest_index_as_raw_bits(dtype):
    values = np.random.default_rng(0).uniform(-5, 5, 3000).astype(dtype)
    values[[1234, 2500]] = 7
    assert reduce_max(values) == (7, 1234)
    values[2000] = np.nan
    assert np.isnan(reduce_max(values)[0])


def test_a_saturating_reduce_max_as_the_manual_prints_it():
    values = np.float16([np.inf, np.nan] + [1] * 254)
    assert reduce_max(values, SetControl("floats", True))[0] == 1


def test_reduce_max_needs_scratch_but_on_950():
    old, new = Bench(), Bench("ascend-950")
    assert "needs a scratch buffer of 32 bytes" in old.refusal(
        old.row("reduce_max", old.ub(8, "float32"), old.ub(256, "float32"), None, extent=256)
    )
    y = new.ub(8, "float32")
    new.run(new.row("reduce_max", y, new.ub(np.arange(256, dtype=np.float32)), None, extent=256))
    assert new.values(y)[0] == 255
