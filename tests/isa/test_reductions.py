"""Reductions against NumPy, with the documented order of their sums."""

from functools import reduce

import numpy as np
import pytest

import npusim
from npusim.frontends import asc
from tests.isa.oracles import SIZE, numbers, places, run, tree_sum
from tests.kernels.helpers import kinds

BITS = 0x8000_0000_00FF_F031  # the middle blocks have no enabled lane
EACH_FORM = pytest.mark.parametrize(
    ("mask", "lanes", "strides"),
    [
        (64, range(64), (1, 1, 8)),
        (21, range(21), (2, 1, 3)),
        ([BITS, 0], [n for n in range(64) if BITS >> n & 1], (3, 2, 16)),
    ],
)
ORACLES = {"sum": (tree_sum, 0), "max": (lambda x: x.max(axis=-1), -np.inf), "min": (lambda x: x.min(axis=-1), np.inf)}


def repeats_of(x, lanes, strides, filler):
    """Three repeats, with `filler` in the disabled lanes."""
    filled = np.full((3, 256 // x.itemsize), filler, x.dtype)
    filled[:, lanes] = x[places(lanes, 3, x.dtype, *strides[1:])]
    return filled


@EACH_FORM
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("chip", ["atlas-a2", "ascend-950"])
@pytest.mark.parametrize("name", ["block_reduce_sum", "block_reduce_max", "block_reduce_min", "pair_reduce_sum"])
def test_blocks_and_pairs(name, chip, dtype, mask, lanes, strides):
    y, x = np.full(SIZE, 9, dtype), numbers(dtype)
    run(lambda y, x: getattr(asc, name)(y, x, 3, mask, *strides), y, x, chip=chip)
    (oracle, filler), size = ORACLES[name[-3:]], 2 if "pair" in name else 32 // x.itemsize
    results = oracle(repeats_of(x, lanes, strides, filler).reshape(3, -1, size))
    groups = sorted({lane // size for lane in lanes}) if chip == "atlas-a2" else range(results.shape[1])
    expected = np.full(SIZE, 9, dtype)
    for repeat in range(3):
        expected[repeat * strides[0] * results.shape[1] :][groups] = results[repeat, groups]
    assert y.tolist() == expected.tolist()


@EACH_FORM
def test_a_sum_for_each_repeat(mask, lanes, strides):
    y, z, x = np.zeros(16, np.float16), np.zeros(16, np.float16), numbers(np.float16)

    def action(y, z, x):
        asc.whole_reduce_sum(y, x, mask, 3, *strides)
        asc.repeat_reduce_sum(z, x, 3, mask, 0, strides[1], strides[0], strides[2])

    run(action, y, z, x)
    assert y[:: strides[0]][:3].tolist() == tree_sum(repeats_of(x, lanes, strides, 0)).tolist() and (y == z).all()


@EACH_FORM
@pytest.mark.parametrize("order", list(asc.ReduceOrder))
@pytest.mark.parametrize("which", ["max", "min"])
def test_an_extreme_for_each_repeat(which, order, mask, lanes, strides):
    y, x = np.zeros(32, np.uint32), np.rint(numbers(np.float32, 1, 6))  # with many ties
    call = getattr(asc, f"whole_reduce_{which}")
    run(lambda y, x: call(y.reinterpret_cast(asc.float32), x, mask, 3, *strides, order), y, x)
    repeats = repeats_of(x, lanes, strides, ORACLES[which][1])
    value, index = ORACLES[which][0](repeats).view(np.uint32), getattr(repeats, f"arg{which}")(axis=1)
    expected = np.stack([[value, index], [index, value], [value], [index]][order], axis=1)
    assert y.reshape(-1, expected.shape[1])[:: strides[0]][:3].tolist() == expected.tolist()


def test_950_sums_16_bit_integers_into_32():
    y, x = np.zeros(8, np.int32), np.full(256, 30_000, np.int16)
    run(lambda y, x: asc.whole_reduce_sum(y, x, 128, 2, 1, 1, 8), y, x, chip="ascend-950")
    assert y[:3].tolist() == [3_840_000, 3_840_000, 0]


def total(x, *ending, chip="atlas-a2"):
    y = np.zeros(16, x.dtype)
    result = run(lambda y, x: asc.reduce_sum(y, x, asc.LocalTensorAuto(x.dtype, 64), *ending), y, x, chip=chip)
    assert not result.findings
    return y[0]


def test_each_chip_sums_a_tensor_in_its_own_order():
    differing = set()
    for seed in range(4):
        x = np.random.default_rng(seed).uniform(-9, 9, SIZE).astype(np.float16)
        repeats = x.reshape(8, 128)
        in_turn, trees = reduce(np.add, tree_sum(repeats)), tree_sum(x)
        assert total(x, SIZE) == in_turn
        assert (
            total(x, 128, 8, 8) == total(x, SIZE, chip="atlas-inference") == total(x, SIZE, chip="ascend-950") == trees
        )
        assert total(x, 384, chip="ascend-950") == tree_sum(repeats[0] + repeats[1] + repeats[2])
        differing.add(in_turn != trees)
    assert True in differing


def test_the_minimum_of_a_tensor_and_its_index():
    y, x = np.zeros(8, np.float32), numbers(np.float32)
    x[[700, 900]] = -5
    run(lambda y, x: asc.reduce_min(y, x, asc.LocalTensorAuto(x.dtype, 64), 1000, True), y, x)
    assert (y[0], y.view(np.uint32)[1]) == (-5, 700)


@pytest.mark.parametrize("mask", [32, [0xAAAA_AAAA, 0]])
def test_the_index_of_an_extreme_counts_the_lanes_that_are_masked_off(mask):
    y, x = np.zeros(8, np.float32), numbers(np.float32)
    x[[40, 2 * 64 + 21]] = 9, 7
    is_wanted = asc.PlainValue.of(True)  # as a launch passes a bool
    run(lambda y, x: asc.reduce_max(y, x, asc.LocalTensorAuto(x.dtype, 64), mask, 4, 8, is_wanted), y, x)
    assert (y[0], y.view(np.uint32)[1]) == (7, 2 * 64 + 21)


def test_the_scalar_unit_reads_the_latest_results():
    read, x = [], np.arange(256, dtype=np.float32) % 200

    def action(y, x):
        asc.reduce_sum(y, x, x, 100)
        read.append(asc.get_acc_val(asc.float32))
        asc.whole_reduce_max(y, x, 64, 4, 1, 1, 8)
        read.extend(asc.get_reduce_max_min_count(asc.float32))

    assert not run(action, np.zeros(8, np.float32), x).findings and read == [4950, 199, 199]


def test_scratch_holds_garbage_afterwards():
    x = numbers(np.float32)
    assert kinds(run(lambda y, x: asc.reduce_max(y, x, x, SIZE), np.zeros(8, np.float32), x)) == ["uninitialised-read"]


@pytest.mark.parametrize(
    ("action", "chip", "wording"),
    [
        (lambda y, x: asc.whole_reduce_max(y[1], x, 64, 1, 1, 1, 8), "atlas-a2", "not a multiple of 8 bytes"),
        (lambda y, x: asc.block_reduce_sum(y[4], x, 1, 64, 1, 1, 8), "atlas-a2", "not a multiple of 32 bytes"),
        (lambda y, x: asc.whole_reduce_sum(y, x, 8, 256, 1, 1, 0), "atlas-a2", "asks for 256 repeats"),
        (
            lambda y, x: asc.whole_reduce_max(y, x, 64, 1, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE),
            "atlas-inference",
            "ORDER_INDEX_VALUE, but not ORDER_ONLY_VALUE",
        ),
    ],
)
def test_what_is_refused(action, chip, wording):
    with pytest.raises(npusim.ProgramError, match=wording):
        run(action, numbers(np.float32), numbers(np.float32), chip=chip)


def test_910_needs_a_destination_stride():
    with pytest.raises(npusim.ProgramError, match="no destination repeat stride of 0"):
        run(
            lambda y, x: asc.whole_reduce_sum(y, x, 8, 1, 0, 1, 8),
            *numbers(np.float16).reshape(2, -1),
            chip="atlas-training",
        )
