"""How much UB a tile kernel takes, against the totals of the vendor's compiler."""

import numpy as np
import pytest

from npusim.frontends import asc2
from npusim.isa import Buffer
from tests.kernels.helpers import assert_replays, failure, instructions, launch, lines

TILE, TILES = 256, 7
# The expression, NumPy's, and its float32 tiles of UB with reuse_alloc 0, 1 and 2, each unrolled by 1 and by 2.
EXPRESSIONS = {
    "product": (lambda v, w: v * 2.0, None, (2, 6, 1, 2, 1, 2)),
    "constant": (lambda v, w: 1.0 / v, None, (3, 7, 2, 3, 2, 3)),
    "sum": (lambda v, w: v + w(), None, (3, 9, 2, 4, 2, 4)),
    "chain": (
        lambda v, w: asc2.exp(v * 2.0 + 1.0) * 3.0 + 4.0,
        lambda v, w: np.exp(v * 2 + 1) * 3 + 4,
        (6, 18, 1, 2, 1, 2),
    ),
    "gelu": (
        lambda v, w: v / (asc2.exp(v * v * v * 2.0 + v) + 1.0),
        lambda v, w: v / (np.exp(v * v * v * 2 + v) + 1),
        (8, 24, 2, 4, 2, 4),
    ),
    "casts": (
        lambda v, w: asc2.abs(v.to(asc2.float16)).to(asc2.float32),
        lambda v, w: abs(v.astype(np.float16)),
        (3, 9, 2, 4, 1.5, 2.5),
    ),
}


@asc2.jit
def apply(x, y, count: int, expression: asc2.ConstExpr, unroll: asc2.ConstExpr, tile: asc2.ConstExpr):
    source, target = asc2.global_tensor(x, [2 * count * tile]), asc2.global_tensor(y, [count * tile])
    for i in asc2.range(count, unroll_factor=unroll):
        v = asc2.copy_in(source, [i * tile], [tile])
        asc2.copy_out(expression(v, lambda i=i: asc2.copy_in(source, [(count + i) * tile], [tile])), target, [i * tile])


def ub_reached(result):
    buffers = {access.operand.memory for each in instructions(result) for access in each.accesses()}
    return max(buffer.address + buffer.nbytes for buffer in buffers if isinstance(buffer, Buffer))


@pytest.mark.parametrize(("expression", "oracle", "totals"), EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_the_vendors_totals(expression, oracle, totals, tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, 2 * TILES * TILE).astype(np.float32)
    expected = (oracle or expression)(x[: TILES * TILE], lambda: x[TILES * TILE :])
    for (reuse, unroll), tiles in zip(
        [(reuse, unroll) for reuse in (0, 1, 2) for unroll in (1, 2)], totals, strict=True
    ):
        y = np.zeros(TILES * TILE, np.float32)
        result = launch(apply, x, y, TILES, expression, unroll, TILE, chip="ascend-950", reuse_alloc=reuse)
        assert (reuse, unroll, ub_reached(result) / (4 * TILE)) == (reuse, unroll, tiles) and not result.findings
        np.testing.assert_allclose(y, expected, rtol=1e-6)
        assert_replays(result, {"x": x}, {"y": y}, tmp_path)


def test_two_live_tiles_in_two_sets_fill_ub_to_the_byte():
    def gelu(tile, **options):
        x, y = np.ones(8 * tile, np.float32), np.zeros(4 * tile, np.float32)
        return x, y, 4, EXPRESSIONS["gelu"][0], 2, tile

    assert ub_reached(launch(apply, *gelu(15_872), chip="ascend-950", reuse_alloc=1)) == 253_952
    assert failure(apply, *gelu(15_880), chip="ascend-950", reuse_alloc=1).facts["needed"] == 254_080
    overflow = failure(apply, *gelu(8_000), chip="ascend-950")
    assert overflow.kind == "ub-overflow" and "With reuse_alloc=2 they would fit" in overflow.message
    assert f"{3 * 7 * 32_000:,} at line {EXPRESSIONS['gelu'][0].__code__.co_firstlineno}" in overflow.message
    assert "asc2.exp" in lines(overflow)[0]
