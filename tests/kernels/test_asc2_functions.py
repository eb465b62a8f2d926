"""asc2's library functions, its ways to rearrange tiles, and where it follows the vendor's compiler."""

import itertools
import math
import re

import numpy as np
import pytest

import npusim
from npusim.frontends import asc, asc2, asctile
from tests.kernels.helpers import assert_replays, failure, inside, kinds, launch, on_tiles, ub_used
from tests.seeds import shared_generator

RNG = shared_generator(3)
X, W = RNG.uniform(0.1, 1.4, (2, 8, 16)).astype(np.float32)
ROW = W[0].copy()
CENTRED = X - X.mean(axis=1, keepdims=True)


def masked_sum(x, w):
    with asc2.mask(count=5, other=-1):
        return x + w


def doubled_by_asc(x):
    result = asc2.to_asc(asc2.empty_like(x))
    asc.muls(result, asc2.to_asc(x), 2.0, x.size)
    return asc2.from_asc(result)


CASES = {
    **{
        name: (getattr(asc2, name), (X,), getattr(np, name)(X))
        for name in ["tanh", "sin", "cos", "tan", "sinh", "cosh", "log2", "exp2"]
    },
    "erf": (lambda x: x.erf(), (X,), np.vectorize(math.erf)(X)),
    "softmax": (lambda x: x.softmax(), (X,), np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)),
    "rms_norm": (
        lambda x, g: asc2.rms_norm(x, g, 0.5),
        (X, ROW),
        X / np.sqrt((X * X).mean(1, keepdims=True) + 0.5) * ROW,
    ),
    "layer_norm": (
        lambda x, g: asc2.layer_norm(x, g, g, 0.5)[0],
        (X, ROW),
        CENTRED / np.sqrt(X.var(axis=1, keepdims=True) + 0.5) * ROW + ROW,
    ),
    "its rstd": (lambda x, g: asc2.layer_norm(x, g, g, 0.5)[2], (X, ROW), (X.var(axis=1) + 0.5) ** -0.5),
    "prod": (lambda x: x.prod(0), (X,), X.prod(axis=0)),
    "pow": (lambda x, w: x**w + x**2 + 2**w, (X, W), X**W + X**2 + 2**W),
    "transpose": (lambda x: x.T, (X,), X.T),
    "both ways": (lambda x: x.T.T + x, (X,), 2 * X),
    "permute": (lambda x: x.reshape(2, 8, 8).transpose(2, 0, 1), (X,), X.reshape(2, 8, 8).transpose(2, 0, 1)),
    "concat": (lambda a, b: asc2.concat(a, b), (ROW[:4], ROW[4:]), ROW),
    "broadcast": (lambda x, g: sum(asc2.broadcast_tensors(g, x, g)), (X, ROW), X + 2 * ROW),
    "mask": (masked_sum, (X, W), np.where(np.arange(16) < 5, X + W, -1)),
    "asc calls": (doubled_by_asc, (X,), 2 * X),
    "iterator": (lambda x: x.reshape(itertools.chain([128])), (X,), X.ravel()),
}


@pytest.mark.parametrize(("function", "inputs", "expected"), CASES.values(), ids=CASES)
def test_a_function_agrees_with_numpy_and_replays(function, inputs, expected, tmp_path):
    y, inputs = np.zeros(expected.shape, np.float32), [each.copy() for each in inputs]
    result = on_tiles(function, y, *inputs)
    np.testing.assert_allclose(y, expected, rtol=2e-6, atol=1e-6)
    assert not result.findings
    assert_replays(result, {f"argument{i + 1}": each for i, each in enumerate(inputs)}, {"target": y}, tmp_path)


def test_a_transposed_load_takes_one_buffer():
    assert ub_used(on_tiles(lambda x: x.T, X.T.copy(), X)) == X.nbytes


def test_rsqrt_rounds_twice():
    x, y = np.arange(1, 257, dtype=np.float16), np.zeros(256, np.float16)
    on_tiles(asc2.rsqrt, y, x)
    assert y.tolist() == (1 / np.sqrt(x)).tolist() != (x.astype(float) ** -0.5).astype(np.float16).tolist()


def test_gather_and_scatter_rows():
    @asc2.jit
    def kernel(table, indices, gathered, scattered):
        index = asc2.copy_in(asc2.global_tensor(indices, [4]), [0], [4], "UB")
        rows = asc2.gather(asc2.global_tensor(table, [8, 13]), [1], 0, index, pad_value=-1)
        asc2.copy_out(rows, asc2.global_tensor(gathered, [4, 16]), [0, 0])
        asc2.scatter(rows, 0, index, asc2.global_tensor(scattered, [8, 13]), [0], num_indices=3)

    table, gathered, scattered = X[:, :13].copy(), np.zeros((4, 16), np.float32), np.zeros((8, 13), np.float32)
    assert not launch(kernel, table, np.int32([5, 99, 0, 2]), gathered, scattered).findings
    assert (
        (gathered[[0, 2, 3], :13] == table[[6, 1, 3]]).all()
        and (gathered[1] == -1).all()
        and (gathered[:, 13:] == -1).all()
    )
    assert (scattered[[5, 0]] == table[[6, 1]]).all() and np.count_nonzero(scattered) == 26


def test_the_built_ins_work_element_by_element():
    @asc2.jit
    def kernel(x, y):
        a, b, c = (asc2.copy_in(asc2.global_tensor(x, [8, 16]), [row, 0], [1, 16]) for row in asc2.static_range(3))
        results = max(a), max(a, b, c), min([a, b, 1.0]), sum([a, b, c]), asc2.reduce_max(a, 0, keep_dims=True)
        for row, result in enumerate(results):
            asc2.copy_out(result, asc2.global_tensor(y, [5, 16]), [row, 0])

    launch(kernel, X, y := np.zeros((5, 16), np.float32))
    assert (y == [X[0], X[:3].max(axis=0), np.minimum(X[:2].min(axis=0), 1), X[0] + X[1] + X[2], X[0]]).all()


def test_a_sum_along_a_size_of_one_takes_any_type():
    x, y = np.arange(32, dtype=np.float16).reshape(1, 32), np.zeros(32, np.float16)
    assert not on_tiles(lambda tile: tile.sum(0), y, x).findings and (y == x).all()


def test_a_cast_of_two_literals_is_folded():
    y = np.zeros(X.size, np.int8)
    assert (
        not on_tiles(lambda x: asc2.where(x > 1, 1, 0).to(asc2.int8), y, X.ravel()).findings
        and (y == (X.ravel() > 1)).all()
    )
    assert kinds(on_tiles(lambda x: asc2.full([128], 3).to(asc2.int8), y, X.ravel())) == ["portability"]


def test_scalar_stores_of_two_cores_race_within_a_cache_line():
    @asc2.jit
    def kernel(y, step: int):
        asc2.copy_out(asc2.block_idx() + 1, asc2.global_tensor(y, [64]), [asc2.block_idx() * step])

    y = np.zeros(64, np.int32)
    assert not launch(kernel, y, 16, cores=4).findings and y[::16].tolist() == [1, 2, 3, 4]
    assert failure(kernel, y, 1, cores=4).kind == "race"


def test_the_older_spelling_rounds_an_integer_to_the_nearest_float():
    @asc2.jit
    def kernel(x, y):
        asc2.store(asc2.load(asc2.tensor(x, [8]), [8], offsets=[0]).to(asc2.float32), asc2.tensor(y, [8]), offsets=[0])

    x, y, z = np.full(8, 2**24 + 3, np.int32), np.zeros(8, np.float32), np.zeros(8, np.float32)
    launch(kernel, x, y)
    on_tiles(lambda tile: tile.to(asc2.float32), z, x)
    assert (y[0], z[0]) == (2**24 + 4, 2**24 + 2)


@pytest.mark.parametrize(("mode", "expected"), [("Trunc", 2050), ("Ceil", 2052)])
def test_the_advice_for_int32_to_float16_is_not_folded_away(mode, expected):
    def cast(*modes):
        def function(tile):
            wide = tile.to(asc2.float32, asc2.RoundMode[modes[0]]) if len(modes) == 2 else tile
            return wide.to(asc2.float16, asc2.RoundMode[modes[-1]])

        y = np.zeros(16, np.float16)
        result = on_tiles(function, y, np.full(16, 2051, np.int32), chip="ascend-950")
        assert y[0] == expected
        return result.findings

    assert "folds them" in cast(mode, mode)[0].message
    advised = re.findall(r"RoundMode\.(\w+)\)", cast(mode)[0].message)
    assert len(advised) == 2 and not cast(*advised)


def test_printing_and_asserting(capsys):
    @asc2.jit
    def kernel(limit: int):
        for _ in range(2):
            asc2.static_print("once")
        asc2.device_print(asc2.block_idx(), asc2.sub_block_num(), sep="/")
        asc2.device_assert(asc2.block_idx() < limit, "too many")

    launch(kernel, 2, cores=2)
    assert capsys.readouterr().out.split() == ["once", "0/1", "1/1"]
    with pytest.raises(AssertionError, match="too many"):
        launch(kernel, 1, cores=2)
    with pytest.raises(TypeError, match="constant"):
        inside(lambda: asc2.static_assert(asc2.block_idx()))


def test_names_of_the_newest_spelling():
    assert asctile.bool_ is asc2.int8 and asctile.runtime.device_count() == 1
    assert asc2.broadcast_shapes([4, 1], (8,)) == (4, 8) and asc2.erf(0.5) == np.float32(math.erf(0.5))
    with pytest.raises(npusim.NpusimError, match="the matrix unit is left out"):
        asc2.copy(None)


@pytest.mark.parametrize(
    ("function", "oracle"),
    [
        (asc2.tanh, np.tanh),
        (lambda x: x**3, lambda x: x**3),
        (lambda x: asc2.where(x > 1, 2, 3).to(asc2.float32), lambda x: np.where(x > 1, 2, 3)),
    ],
)
def test_a_mask_holds_for_library_functions_and_where(function, oracle):
    def masked(x):
        with asc2.mask(count=10, other=7):
            return function(x)

    y = np.zeros_like(X)
    on_tiles(masked, y, X)
    np.testing.assert_allclose(y, np.where(np.arange(16) < 10, oracle(X), 7), rtol=1e-5)


@pytest.mark.parametrize(
    ("chip", "value", "warned"), [("atlas-a2", np.nan, 1), ("atlas-a2", 1, 0), ("atlas-350", np.nan, 0)]
)
def test_a_chip_on_which_nan_is_never_unequal_gets_a_warning(chip, value, warned):
    y = np.zeros(64, np.float32)
    result = on_tiles(lambda x: asc2.where(x != 0, 1.0, 0.0), y, np.full(64, value, np.float32), chip=chip)
    assert y.all() and kinds(result).count("portability") == warned


def test_a_tile_cannot_move_to_another_location():
    assert inside(lambda: asc2.zeros([8], asc2.float32, "UB").shape, asc2.jit) == (8,)
    for location in ("UB", asc2.TensorLocation.L1):
        with pytest.raises(NotImplementedError, match="matrix unit"):
            inside(lambda location=location: asc2.zeros([8]).to(location), asc2.jit)


@pytest.mark.parametrize(
    ("action", "facts"),
    [
        (lambda x: x.to(asc2.int8), [{"src": "float32", "dst": "int8", "chip": "atlas-a2"}]),
        (lambda x: x.to(asc2.float16).to(asc2.float32), [{"src": "float32", "middle": "float16"}]),
        (lambda x: x.to(asc2.bfloat16) * 2, [{"instruction": "muls", "dtype": "bfloat16"}]),
        (
            lambda x: [x.to(asc2.int16).to(each) for each in (asc2.int8, asc2.int64)],
            [{"dst": "int8"}, {"dst": "int64"}],
        ),
    ],
)
def test_a_portability_warning_has_facts_and_advice(action, facts):
    findings = launch(asc2.jit(lambda: action(asc2.full([64], 1.0)))).findings
    for wanted in facts:
        assert any(wanted.items() <= each.to_dict()["facts"].items() and each.advice for each in findings)
