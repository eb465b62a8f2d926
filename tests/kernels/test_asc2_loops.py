"""Automatic buffers and flags: how much UB they take, that they overlap, and that they never race."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

import npusim
from npusim.frontends import asc2
from npusim.isa import SetFlag, WaitFlag
from npusim.program import Program
from tests.kernels.helpers import assert_replays, failure, instructions, kinds, launch, lines, on_tiles, ub_used


@asc2.jit
def narrow(x, y, tiles, tile: asc2.ConstExpr = 1024, **loop):
    x_gm, y_gm = asc2.global_tensor(x, [x.size]), asc2.global_tensor(y, [y.size])
    for i in asc2.range(tiles, **loop):
        asc2.copy_out(asc2.copy_in(x_gm, [i * tile], [tile]).to(asc2.float16), y_gm, [i * tile])


def narrowed(tiles, tile=1024, constant=False, **named):
    x = np.random.default_rng(0).standard_normal(tiles * tile, np.float32)
    y = np.zeros(x.size, np.float16)
    result = launch(narrow, x, y, asc2.ConstExpr(tiles) if constant else tiles, tile, **named)
    assert (y == x.astype(np.float16)).all() and not result.findings
    return result


@pytest.mark.parametrize(
    ("tiles", "options", "expected"),
    [
        (5, {"unroll_factor": 1}, 6144),
        (5, {"unroll_factor": 2}, 18432),
        (4, {"unroll_factor": 2}, 18432),
        (5, {"unroll_factor": 2, "reuse_alloc": 1}, 12288),
        (4, {"unroll_factor": 2, "constant": True}, 12288),
        (5, {"unroll_factor": 2, "constant": True}, 18432),
        (1, {"unroll_factor": 2, "constant": True}, 6144),
        (200, {"unroll_factor": 1}, 6144),
    ],
)
def test_ub_use_is_what_the_vendors_compiler_reports(tiles, options, expected):
    assert ub_used(narrowed(tiles, chip="ascend-950", **options)) == expected


def test_unrolling_double_buffers_and_a_gm_barrier_undoes_some_of_that():
    def cycles(**options):
        return narrowed(16, 8192, chip="ascend-950", **options).cycles

    assert cycles(unroll_factor=2) < 0.9 * cycles(unroll_factor=1)
    assert cycles(unroll_factor=2) < cycles(unroll_factor=2, gm_barrier=True) == cycles(unroll_factor=2, parallel=False)


@pytest.mark.parametrize("unroll", [1, 2, 3, 4, 9, 20])
@pytest.mark.parametrize("chip", ["atlas-a2", "ascend-950"])
def test_no_race_at_any_unroll_factor(unroll, chip):
    for reuse_alloc in (0, 2):
        narrowed(2 * unroll + 1, 64, chip=chip, unroll_factor=unroll, reuse_alloc=reuse_alloc)


def test_every_flag_pair_that_is_placed_is_needed():
    result = narrowed(5, 64, unroll_factor=2)
    body = instructions(result)
    for position, first in enumerate(body):
        if isinstance(first, SetFlag):
            wait = next(i for i in range(position, len(body)) if body[i] == WaitFlag(first.flag, where=body[i].where))
            mutant = structs.replace(
                result.program.groups[0], body=tuple(each for i, each in enumerate(body) if i not in (position, wait))
            )
            with pytest.raises(npusim.ProgramError, match=r"error\[race\]"):
                npusim.device().launch(Program("mutant", result.program.tensors, (mutant,)))
    assert len(instructions(result, SetFlag)) == 2 * 5 + 2 * 2


def test_more_flags_in_flight_than_there_are_ids():
    @asc2.jit
    def kernel(x, y):
        x_gm, y_gm = asc2.global_tensor(x, [160]), asc2.global_tensor(y, [160])
        tiles = []
        for i in asc2.static_range(20):
            tiles.append(asc2.copy_in(x_gm, [8 * i], [8]))
        for i, tile in enumerate(tiles):
            asc2.copy_out(tile + 1, y_gm, [8 * i])

    x, y = np.arange(160, dtype=np.int32), np.zeros(160, np.int32)
    assert not launch(kernel, x, y).findings and (y == x + 1).all()


VARIABLE = st.integers(0, 3)
STATEMENT = st.tuples(
    st.sampled_from(["load", "store", "add", "name", "scalar", "reload"]), VARIABLE, VARIABLE, VARIABLE
)
LOOPS = st.recursive(
    STATEMENT,
    lambda inner: st.tuples(
        st.just("loop"), st.integers(1, 4), st.integers(1, 3), st.lists(inner, min_size=1, max_size=5)
    ),
    max_leaves=10,
)


def source_of(statements, depth=1):
    """Lines that mean the same to asc2 and to NumPy, given `load`, `store` and `loop`."""
    for kind, a, b, c in statements:
        yield (
            "    " * depth
            + {
                "load": f"v{a} = load(x, next(rows))",
                "reload": f"v{a} = load(y, {b})",
                "store": f"store(v{a}, y, next(rows))",
                "add": f"v{a} = v{b} * 3 + v{c}",
                "name": f"v{a}, v{b} = v{b}, v{c}",
                "scalar": f"v{a} = v{b} + v{c}.max()",
                "loop": f"for _ in loop({a}, {b}):",
            }[kind]
        )
        if kind == "loop":
            yield from source_of(c, depth + 1)


@settings(max_examples=30)
@given(st.lists(LOOPS, min_size=1, max_size=4), st.sampled_from([0, 1, 2]))
def test_random_kernels_match_numpy_never_race_and_replay(tmp_path_factory, statements, reuse_alloc):
    head = ["def kernel(x, y):", "    rows = (row % 8 for row in count())"]
    head += [f"    v{i} = load(x, {i})" for i in range(4)]
    text = "\n".join(
        [*head, *source_of([("loop", 3, 2, statements)]), *(f"    store(v{i}, y, {8 + i})" for i in range(4))]
    )

    def built(**names):
        exec(text, namespace := names | {"count": itertools.count})
        return namespace["kernel"]

    x = np.arange(96, dtype=np.int32).reshape(12, 8)
    y, expected = np.zeros_like(x), np.zeros_like(x)
    built(load=lambda a, i: a[i].copy(), store=lambda v, a, i: a.__setitem__(i, v), loop=lambda n, k: range(n))(
        x, expected
    )
    kernel = built(
        load=lambda a, i: asc2.copy_in(asc2.global_tensor(a, [12, 8]), [i, 0], [8]),
        store=lambda v, a, i: asc2.copy_out(v, asc2.global_tensor(a, [12, 8]), [i, 0]),
        loop=lambda n, k: asc2.range(n, unroll_factor=k),
    )
    result = launch(asc2.jit(kernel), x, y, reuse_alloc=reuse_alloc)
    assert (y == expected).all() and set(kinds(result)) <= {"portability"}
    assert_replays(result, {"x": x, "y": np.zeros_like(y)}, {"y": y}, tmp_path_factory.getbasetemp())


def test_an_accumulator_needs_no_copy_and_a_carried_tile_one_spare_buffer():
    @asc2.jit
    def kernel(x, y, carries: asc2.ConstExpr):
        x_gm = asc2.global_tensor(x, [50, 8])
        total = previous = asc2.zeros([8])
        for i in range(50):
            current = asc2.copy_in(x_gm, [i, 0], [8])
            total = total + (previous if carries else current)
            previous = current
        asc2.copy_out(total, asc2.global_tensor(y, [8]), [0])

    x, y = np.arange(400, dtype=np.int32).reshape(50, 8), np.zeros(8, np.int32)
    assert ub_used(launch(kernel, x, y, False)) == 3 * 32 and (y == x.sum(0)).all()
    assert ub_used(launch(kernel, x, y, True)) == 4 * 32 and (y == x[:-1].sum(0)).all()


def test_reuse_alloc_fits_a_long_expression_into_ub():
    def polynomial(tile):
        return ((((tile + 1) * 2 + 3) * 4 + 5) * 6 + 7) * tile

    x = np.arange(12_000, dtype=np.int32)
    with pytest.raises(RuntimeError, match="ub-overflow"):
        on_tiles(polynomial, x.copy(), x)
    assert not on_tiles(polynomial, y := np.zeros_like(x), x, reuse_alloc=1).findings and (y == polynomial(x)).all()


def test_an_absurd_unroll_factor_is_refused_at_once_in_a_short_message():
    finding = failure(narrow, np.zeros(64, np.float32), np.zeros(64, np.float16), 1, 64, unroll_factor=10**9)
    assert finding.kind == "ub-overflow" and "801 more" in finding.message and len(finding.message) < 1000


def test_loading_what_an_earlier_iteration_stored_is_ordered_with_a_warning():
    @asc2.jit
    def kernel(x, barrier: asc2.ConstExpr):
        x_gm = asc2.global_tensor(x, [4, 8])
        for i in asc2.range(3, gm_barrier=barrier):
            tile = asc2.copy_in(x_gm, [i, 0], [8])
            asc2.copy_out(tile + 1, x_gm, [i + 1, 0])

    x = np.zeros((4, 8), np.int32)
    (finding,) = launch(kernel, x, False, chip="ascend-950").findings
    assert x[:, 0].tolist() == [0, 1, 2, 3] and "Pass gm_barrier=True" in finding.message
    assert [line[:9] for line in lines(finding)] == ["tile = as", "asc2.copy"]
    assert not launch(kernel, x, True, chip="ascend-950").findings


def test_every_core_storing_the_same_bytes_is_a_warning_and_other_bytes_a_race():
    @asc2.jit
    def kernel(y, step):
        asc2.copy_out(asc2.full([8], asc2.block_idx() * step), asc2.global_tensor(y, [8]), [0])

    y = np.ones(8, np.int32)
    assert kinds(launch(kernel, y, 0, cores=3)) == ["redundant-write"]
    assert failure(kernel, y, 1, cores=3).kind == "race"


def test_memory_grows_linearly_with_the_tiles():
    def peak(tiles):
        tracemalloc.start()
        try:
            narrowed(tiles, 16, unroll_factor=2)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(4)
    assert peak(200) < 12 * peak(20)


def test_a_kept_tile_is_moved_legally_on_a_chip_without_copies_within_ub(tmp_path):
    @asc2.jit
    def differences(x, y):
        previous = asc2.zeros([8], asc2.float32)
        for i in range(3):
            tile = asc2.copy_in(asc2.global_tensor(x, [24]), [i * 8], [8])
            asc2.copy_out(tile - previous, asc2.global_tensor(y, [24]), [i * 8])
            previous = tile

    x, y = np.arange(24, dtype=np.float32), np.zeros(24, np.float32)
    result = launch(differences, x, y, chip="atlas-200i-a2")
    assert y.tolist() == [*range(8), *[8] * 16]
    assert_replays(result, {"x": x}, {"y": y}, tmp_path)
