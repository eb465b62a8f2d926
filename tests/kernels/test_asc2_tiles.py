"""Loads, stores and operations of the tile language, against NumPy."""

import operator

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.frontends import asc2, asctile
from tests.kernels.helpers import assert_replays, failure, inside, kinds, launch, on_tiles
from tests.seeds import shared_generator

RANDOM = shared_generator(0)
A, B = RANDOM.uniform(-9, 9, (2, 4, 16)).astype(np.float32)
J, K = RANDOM.integers(1, 9, (2, 4, 16), np.int32)
J = J * np.int32([-1, 1] * 8)


@settings(max_examples=60)
@given(st.data(), st.integers(1, 3), st.sampled_from(["int8", "float16", "float32", "int64"]))
def test_loads_and_stores_are_clipped_and_padded(data, rank, dtype):
    def sizes(least, most):
        return data.draw(st.lists(st.integers(least, most), min_size=rank, max_size=rank))

    shape, offsets, tile = sizes(1, 9), sizes(0, 9), sizes(1, 5)
    tile[-1] *= 32 // np.dtype(dtype).itemsize if rank > 1 else 1
    real = data.draw(st.none() | st.tuples(*(st.integers(0, size) for size in tile)))

    @asc2.jit
    def kernel(x, seen, y):
        loaded = asc2.copy_in(asc2.global_tensor(x, shape), offsets, tile, real_shape=real, pad_value=-7)
        asc2.copy_out(loaded, asc2.global_tensor(seen, tile), [0] * rank)
        asc2.copy_out(loaded, asc2.global_tensor(y, shape), offsets, real_shape=real)

    x = (np.arange(np.prod(shape)).reshape(shape) % 100 + 1).astype(dtype)
    seen, y, padded, stored = np.zeros(tile, dtype), np.zeros_like(x), np.full(tile, -7, dtype), np.zeros_like(x)
    assert not launch(kernel, x, seen, y).findings
    window = tuple(slice(start, start + size) for start, size in zip(offsets, real or tile, strict=True))
    padded[tuple(map(slice, x[window].shape))] = stored[window] = x[window]
    assert (seen == padded).all() and (y == stored).all()


def test_without_padding_a_tail_is_zero_to_the_block_and_uninitialised_beyond():
    @asc2.jit
    def kernel(x, y, stored):
        tile = asc2.copy_in(asc2.global_tensor(x, [5]), [0], [32])
        asc2.copy_out(tile.to(asc2.int32), asc2.global_tensor(y, [stored]), [0])

    x, y = np.ones(5, np.float32), np.full(32, 9, np.int32)
    assert not launch(kernel, x, y, 8).findings and y[:9].tolist() == [1] * 5 + [0] * 3 + [9]
    assert kinds(launch(kernel, x, y, 9)) == ["uninitialised-read"]


def test_uninitialised_elements_are_followed_through_reductions_and_dropped_by_where():
    def tail(x):
        return asc2.copy_in(asc2.global_tensor(x, [8]), [0], [16])

    @asc2.jit
    def kernel(x, valid, masks: asc2.ConstExpr):
        keep = asc2.copy_in(asc2.global_tensor(valid, [16]), [0], [16]) > 0
        asc2.reduce_sum(asc2.where(keep, tail(x), 0.0) if masks else tail(x).broadcast_to(2, 16))

    x, valid = np.ones(8, np.float32), np.int32([1] * 8 + [0] * 8)
    assert not launch(kernel, x, valid, True).findings
    assert kinds(launch(kernel, x, valid, False)) == ["uninitialised-read"]


def test_a_tile_of_more_rows_than_one_copy_takes():
    @asc2.jit
    def kernel(x, y):
        tile = asc2.copy_in(asc2.global_tensor(x, [5000, 9]), [0, 1], [5000, 8])
        asc2.copy_out(tile, asc2.global_tensor(y, [5000, 8]), [0, 0])

    x, y = np.arange(45_000, dtype=np.int32).reshape(5000, 9), np.zeros((5000, 8), np.int32)
    assert not launch(kernel, x, y).findings and (y == x[:, 1:]).all()


def test_the_older_spelling():
    @asc2.jit(reuse_ub=True)
    def kernel(x, y, size):
        x_gm, y_gm = asc2.tensor(x, [size]), asc2.tensor(y, [64])
        for i in asc2.range(asc2.num_tiles(x_gm, 0, [32]), unroll_factor=2, parallel=True):
            tile = asc2.load(x_gm, [32], tile_id=[i]) + asc2.load(x_gm, [32], offsets=[i * 32], pad_value=5)
            assert isinstance(tile, asc2.Tile) and isinstance(x_gm, asc2.Tensor)
            asc2.store(tile, y_gm, tile_id=[i])
        asc2.store(asc2.load(x_gm, offsets=[3]), y_gm, offsets=[0])

    x, y = np.arange(40, dtype=np.float32), np.zeros(64, np.float32)
    assert not launch(kernel, x, y, 40).findings and y.tolist() == [3, *range(2, 80, 2), *[5] * 24]


def test_the_newest_spelling_has_no_parallel():
    assert asctile.cast is asc2.cast and asctile.float32 is asc2.float32
    assert inside(lambda: list(asctile.range(3, gm_barrier=True)), asctile.jit) == [0, 1, 2]
    with pytest.raises(TypeError, match="no parallel"):
        asctile.range(3, parallel=True)


def test_scalars_and_single_elements_are_converted_when_stored():
    @asc2.jit
    def kernel(x, y):
        x_gm, y_gm, core = asc2.global_tensor(x, [4]), asc2.global_tensor(y, [3, 3]), asc2.block_idx()
        asc2.copy_out(asc2.copy_in(x_gm, [core]) * 2, y_gm, [0, core])
        asc2.copy_out(asc2.copy_in(x_gm, [core], [1]), y_gm, [1, core])
        asc2.copy_out(7, y_gm, [2, core])

    y = np.zeros((3, 3), np.int16)
    assert set(kinds(launch(kernel, np.float32([1.5, 2.5, 3.5, 4.5]), y, cores=4, allow=["race"]))) == {"race"}
    assert y.tolist() == [[3, 5, 7], [1, 2, 3], [7, 7, 7]]


@pytest.mark.parametrize(("store", "combine"), [("atomic_add", np.sum), ("atomic_max", np.max), ("atomic_min", np.min)])
def test_atomic_stores_do_not_race_with_each_other_but_do_with_a_plain_one(store, combine, tmp_path):
    @asc2.jit
    def kernel(x, y, plain):
        tile = asc2.copy_in(asc2.global_tensor(x, [4, 16]), [asc2.block_idx(), 0], [16])
        function = asc2.copy_out if asc2.block_idx() == plain else getattr(asc2, store)
        function(tile, asc2.global_tensor(y, [16]), [0], real_shape=[13])

    y = K[0].copy()
    result = launch(kernel, J, y, -1, cores=4)
    assert not result.findings and y.tolist() == [*combine(np.r_[J, K[:1]], axis=0)[:13], *K[0, 13:]]
    assert_replays(result, {"x": J, "y": K[0]}, {"y": y}, tmp_path)
    assert failure(kernel, J, y, 1, cores=4).kind == "race"


CASES = {
    "operators": (lambda a, b: (a + b) * a - b / a, (A, B), None),
    "scalars": (lambda a: 2 - (0.5 * a + 1) / 3 - 4 + 1 / a, (A,), None),
    "negative": (lambda a: -a * abs(a), (A,), None),
    "extremes": (lambda a, b: asc2.minimum(3, asc2.maximum(a, b)), (A, B), np.minimum(3, np.maximum(A, B))),
    "rounding": (lambda a: asc2.floor(a) * a.ceil() + asc2.relu(a), (A,), np.floor(A) * np.ceil(A) + A.clip(0)),
    "sqrt": (lambda a: asc2.sqrt(a * a), (A,), np.sqrt(A * A)),
    "rsqrt": (lambda a: asc2.rsqrt(a * a), (A,), 1 / np.sqrt(A * A)),
    "exp": (asc2.exp, (A,), np.exp(A.astype(float)).astype("f4")),
    "log": (lambda a: asc2.log(abs(a)), (A,), np.log(np.abs(A.astype(float))).astype("f4")),
    "c division": (lambda j, k: j // k + j / 2, (J, K), (np.trunc(J / K) + np.trunc(J / 2)).astype("i4")),
    "bits": (lambda j, k: ((j & k) | (~j ^ 5)) + (j << 3) + (j >> k), (J, K), None),
    "wider wins": (operator.add, (A.astype("f2"), B), None),
    "float wins": (operator.mul, (J, B), J.astype("f4") * B),
    "broadcast": (operator.sub, (A, B[0]), None),
    "both broadcast": (lambda a, b: a.reshape(4, 1, 1) + b, (A[0, :4].copy(), B), None),
    "where": (lambda a, b: asc2.where(a > b, a, -1), (A, B), np.where(A > B, A, -1)),
    "where of numbers": (lambda a: asc2.where(a <= 0, 1.5, 2), (A,), np.where(A <= 0, 1.5, 2).astype("f4")),
    "broadcast mask": (lambda a, b: asc2.where(b < 0, a, b), (A, B[0]), np.where(B[0] < 0, A, B[0])),
    "sum": (lambda j: j.sum(0), (J,), J.sum(0, np.int32)),
    "kept max": (lambda a: a - asc2.reduce_max(a, 1, keep_dims=True), (A,), A - A.max(1, keepdims=True)),
    "two axes": (lambda j: j.reshape([4, 2, 8]).min(0, 2), (J,), J.reshape(4, 2, 8).min((0, 2))),
    "odd length": (lambda j: j.sum(), (np.int64(J.ravel()[:37]),), J.ravel()[:37].sum(keepdims=True, dtype="i8")),
    "to scalars": (lambda a: a * a.max() + a.min(), (A,), None),
    "shapes": (lambda a: asc2.squeeze(asc2.expand_dims(a, 0, 2), 0).squeeze().ravel(), (A,), A.ravel()),
    "broadcast_to": (lambda a: asc2.broadcast_to(a, 3, 4, 16), (A,), np.broadcast_to(A, (3, 4, 16))),
    "filled": (lambda a: asc2.full_like(a, 2) + asc2.zeros_like(a) + asc2.full([16], 0.5), (A,), A * 0 + 2.5),
    "bias": (lambda a: asc2.zeros_acc([4, 16], asc2.float32, bias=a), (A[0],), A[[0] * 4]),
}


@pytest.mark.parametrize(("function", "inputs", "expected"), CASES.values(), ids=CASES)
def test_operations_agree_with_numpy_and_replay_as_traces(function, inputs, expected, tmp_path):
    expected = function(*inputs) if expected is None else expected
    y = np.zeros(expected.shape, expected.dtype)
    result = on_tiles(function, y, *inputs)
    np.testing.assert_array_equal(y, expected)
    assert all("has no div for int32" in finding.message for finding in result.findings)
    assert_replays(result, {f"argument{i + 1}": each for i, each in enumerate(inputs)}, {"target": y}, tmp_path)


@pytest.mark.parametrize("relation", [operator.eq, operator.ne, operator.gt, operator.ge, operator.lt, operator.le])
def test_comparisons(relation):
    x, y = np.float32([1, 2, 3, np.nan, 2]), np.zeros(5, np.int32)
    on_tiles(lambda tile: asc2.where(relation(tile, 2), asc2.zeros([5]) + 1, 0), y, x)
    assert y.tolist() == relation(x, 2).tolist()


def test_built_ins_take_tiles_and_the_left_of_two_narrow_floats_wins():
    @asc2.jit
    def kernel(x):
        tile = asc2.copy_in(asc2.global_tensor(x, [8]), [0], [8])
        assert (sum(tile), max(tile).max(), max(tile, 2.0).min(), sum([1, 2]), min(3, 4)) == (28, 7, 2, 3, 3)
        assert asc2.sqrt(tile.max() + 2) == 3 and asc2.exp(0.0) == 1
        assert (asc2.zeros([8], asc2.bfloat16) + asc2.zeros([8], asc2.half)).dtype is asc2.bfloat16
        assert repr(tile) == "<float32 tile [8]: [0. 1. 2. 3. 4. 5. 6. 7.]>"

    assert not launch(kernel, np.arange(8, dtype=np.float32), chip="ascend-950").findings


def test_arithmetic_that_the_chip_lacks_is_emulated_with_a_warning():
    x = A.astype(ml_dtypes.bfloat16)
    y = np.zeros_like(x)
    (finding,) = on_tiles(lambda tile: tile * tile, y, x).findings
    assert (y == x * x).all() and "atlas-a2 has no mul for bfloat16" in finding.message


def test_a_chip_that_the_vendors_compiler_lacks_runs_with_a_warning():
    y = np.zeros(A.shape, np.float16)
    (finding,) = on_tiles(lambda tile: tile.to(asc2.half), y, A, chip="atlas-inference").findings
    assert (y == A.astype(np.float16)).all() and "has no target for atlas-inference" in finding.message


def floats(*shape):
    return asc2.zeros(shape, asc2.float32)


@pytest.mark.parametrize(
    ("mistake", "error", "text"),
    [
        (lambda t: asc2.copy_in(t, [0, 0], [asc2.block_num(), 8]), TypeError, "shape must be constant"),
        (lambda t: asc2.copy_in(t, [0], [8]), ValueError, "2 dimensions, but 1 offsets"),
        (lambda t: asc2.copy_in(t, 0, [8]), TypeError, "offsets must be a list"),
        (lambda t: asc2.copy_in(t, [0, 0], [0, 8]), ValueError, "positive sizes"),
        (lambda t: asc2.copy_in(t, [0, 0], [1, 8], real_shape=[1, 9]), RuntimeError, "larger than the tile"),
        (lambda t: asc2.copy_in(t, [0, 0], [2, 4]), RuntimeError, "rows of 16 bytes"),
        (lambda t: asc2.copy_in(t, [0, 0], [2, 8], asc2.TensorLocation.L0A), NotImplementedError, "UB only"),
        (lambda t: asc2.copy_out(floats(4, 16).to(asc2.half), t, [0, 0]), RuntimeError, "never converts"),
        (lambda t: asc2.copy_out(t, floats(8), [0, 0]), TypeError, "Expected a GlobalTensor"),
        (lambda t: asc2.load(t, [1, 8]), ValueError, "exactly one of offsets and tile_id"),
        (lambda t: asc2.range(4, unroll_factor=0), ValueError, "1 or more"),
        (lambda t: asc2.static_range(asc2.block_num()), TypeError, "constant bounds"),
        (lambda t: asc2.zeros([8], asc2.int8) + 1, RuntimeError, "add takes tiles of int16, .* but not int8"),
        (lambda t: asc2.zeros([8]) * 0.5, RuntimeError, "cannot mix a float with a tile of int32"),
        (lambda t: asc2.zeros([8], asc2.int16) + floats(8), RuntimeError, "cannot mix int16 with float32"),
        (lambda t: asc2.full([8], 40_000, asc2.int16), RuntimeError, "outside the range of int16"),
        (lambda t: floats(8) + floats(16), RuntimeError, r"cannot broadcast \[8\] with \[16\]"),
        (lambda t: floats(2, 8).sum(-1), RuntimeError, "axes from 0 to 1"),
        (lambda t: floats(2, 8).sum(0, 1), RuntimeError, "names every dimension"),
        (lambda t: asc2.zeros([8]).sum(), RuntimeError, "reduce_sum to a scalar takes"),
        (lambda t: floats(8).reshape(3, 3), RuntimeError, "reshape cannot make"),
        (lambda t: asc2.where(floats(8), 1, 2), RuntimeError, "a comparison's mask"),
        (lambda t: bool(floats(8) > 0), TypeError, "no truth value"),
        (lambda t: asc2.zeros_acc([16, 16], asc2.half), RuntimeError, "float32 only"),
        (lambda t: floats(8, 8) @ floats(8, 8), NotImplementedError, "does not model asc2.matmul"),
    ],
)
def test_mistakes(mistake, error, text):
    @asc2.jit
    def kernel(x):
        mistake(asc2.global_tensor(x, [4, 16]))

    with pytest.raises(error, match=text):
        launch(kernel, A.copy())


@pytest.mark.parametrize("columns", [8, 5, 3], ids=["only the result", "dense", "clipped"])
def test_rows_that_are_not_whole_blocks_are_refused_but_run_when_allowed(columns):
    @asc2.jit
    def kernel(x, y):
        tile = asc2.copy_in(asc2.global_tensor(x, [3, columns]), [0, 0], [4, max(columns, 5)], pad_value=-1)
        asc2.copy_out(tile.to(asc2.half), asc2.global_tensor(y, [4, 8]), [0, 0])

    x, y = np.arange(3 * columns, dtype=np.float32).reshape(3, -1), np.zeros((4, 8), np.float16)
    with pytest.raises(npusim.ProgramError, match="the vendor's compiler takes only multiples of 32") as caught:
        launch(kernel, x, y)
    assert len(caught.value.findings) == 1 + (columns < 8) and not y.any()
    assert set(kinds(launch(kernel, x, y, allow=["misaligned"]))) == {"misaligned"}
    expected = np.zeros_like(y)
    expected[:, : max(columns, 5)] = -1
    expected[:3, :columns] = x
    np.testing.assert_array_equal(y, expected)
