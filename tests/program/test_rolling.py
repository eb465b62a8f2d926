"""Loops nest, and rolling a kernel's instructions into loops loses nothing."""

import random

import numpy as np
import pytest
from msgspec import structs

import npusim
from npusim.frontends import asc
from npusim.isa import Barrier, Buffer, Copy, Operand, SyncAll, Tensor
from npusim.numerics.formats import float32
from npusim.program import Group, Loop, Program, unrolled, with_loop_counts
from npusim.program.loops import with_gm_operands, without_nesting
from npusim.program.rolling import rolled_groups

X = Tensor("x", float32, (2**24,), 2**26)
UB = Operand(Buffer("tile", 0, 4096), float32)


def issued(body, block):
    def placed(instruction, iterations):
        return with_gm_operands(instruction, lambda gm: Operand(gm.memory, gm.dtype, gm.address(block, iterations)))

    return [placed(*each) for each in unrolled(body)]


def random_body(rng, depth=0):
    body = []
    for _ in range(rng.randint(1, 4)):
        kind = rng.random()
        if kind < 0.35 and depth < 3:
            body.append(Loop(rng.randint(1, 6), random_body(rng, depth + 1)))
        elif kind < 0.8:
            gm = Operand(X, float32, 2**20 + 32 * rng.randrange(4), core_step=32 * rng.randrange(3))
            body.append(Copy(UB, gm.with_steps([32 * rng.randint(-1, 3) for _ in range(depth)]), rng.choice([32, 64])))
        else:
            body.append(Barrier(rng.choice(["mte2", None])))
    return tuple(body)


@pytest.mark.parametrize("seed", range(5))
def test_rolling_and_flattening_keep_every_instruction(seed):
    rng = random.Random(seed)
    for _ in range(40):
        bodies = [random_body(rng), random_body(rng)]
        blocks = [issued(bodies[rng.random() < 0.2], block) for block in range(6)]
        program = Program("rolled", (X,), rolled_groups(blocks))
        assert [issued(body, block) for block, body in program.bodies()] == blocks
        flat = tuple(without_nesting(bodies[0]))
        assert issued(flat, 2) == issued(bodies[0], 2)
        assert all(len(counts) <= 1 for _, counts in with_loop_counts(flat))


def rows_of_tiles(rows, tiles):
    load = Copy(UB, Operand(X, float32, core_step=2**24).with_steps([4096, 2**16]), 4096)
    return (Loop(rows, (Barrier(), Loop(tiles, (load, Barrier("mte2"))))),)


def test_nested_loops_and_like_blocks_are_found():
    body = rows_of_tiles(20, 9)
    assert rolled_groups([issued(body, block) for block in range(4)]) == (Group(range(4), body),)


def test_a_sync_all_stays_outside_loops():
    (group,) = rolled_groups([[Barrier(), SyncAll()] * 8])
    assert len(group.body) == 16


@pytest.mark.parametrize(("rows", "tiles"), [(40, 5), (3, 600)])
def test_nested_loops_take_the_time_of_their_instructions_and_survive_a_trace(rows, tiles, tmp_path):
    nested = Program("nested", (X,), (Group(range(2), rows_of_tiles(rows, tiles)),))
    straight = [Group(range(block, block + 1), tuple(issued(body, block))) for block, body in nested.bodies()]
    result, expected = (
        npusim.device(shortcuts=False).launch(program) for program in (nested, Program("flat", (X,), tuple(straight)))
    )
    assert result.cycles == expected.cycles
    npusim.write_trace(result, tmp_path / "nested.trace")
    (again,) = npusim.run_trace(tmp_path / "nested.trace", values=False).results
    assert again.cycles == result.cycles
    (rows_loop,) = again.program.groups[0].body
    assert (rows_loop.count, rows_loop.body[1].count) == (rows, tiles)
    assert structs.replace(rows_loop.body[1].body[0], where=None) == nested.groups[0].body[0].body[1].body[0]


@asc.jit
def in_rotation(x, y, size):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe, queue = asc.TPipe(), asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
    pipe.init_buffer(queue, 2, 4096)
    for start in range(asc.get_block_idx() * 1024, size, asc.get_block_num() * 1024):
        tile = queue.alloc_tensor(x.dtype)
        asc.data_copy(tile, x_gm[start:], 1024)
        queue.enque(tile)
        tile = queue.deque(x.dtype)
        asc.data_copy(y_gm[start:], tile, 1024)
        queue.free_tensor(tile)


def test_a_long_kernel_whose_cores_interleave_reaches_the_fast_path():
    x = np.ones(2**20, np.float32)
    results = []
    for fast_paths in (True, False):
        with npusim.device(cache="cold", shortcuts=fast_paths):
            results.append(in_rotation[4](x, np.zeros_like(x), x.size))
    quick, full = results
    assert len(quick.program.groups) == 1 and quick.timing.skips and not full.timing.skips
    assert quick.cycles == pytest.approx(full.cycles, rel=0.01)
