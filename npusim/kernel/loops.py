"""A kernel's loops, as far as they decide which automatic buffers an iteration uses.

The vendor's compiler unrolls a loop by a factor, and gives each copy of the body its own set of buffers, so that a
factor of 2 is double buffering. The iterations that are left over run in a second loop. That loop is compiled
unless it is known to be empty, and has one more set of buffers unless the kernel is told to reuse them.
"""

from collections.abc import Iterator

from npusim.errors import Location
from npusim.kernel.block import Block, RunningLoop
from npusim.kernel.events import set_flag, wait_flag


def unrolled_loop(
    block: Block, indices: range, factor: int, constant_bounds: bool, gm_barrier: bool, where: Location
) -> Iterator[int]:
    """With `gm_barrier`, loads wait for the stores of the `factor` iterations before."""
    count = len(indices)
    unrolled_count = count - count % factor
    has_main_loop = unrolled_count > 0 or not constant_bounds
    has_remainder_loop = factor > 1 and (unrolled_count < count or not constant_bounds)
    shares_buffers = has_main_loop and block.options.reuse_alloc
    main_slots = factor if has_main_loop else 0
    remainder_slots = 1 if has_remainder_loop and not shares_buffers else 0

    loop = RunningLoop(remainder_slots + main_slots, waits_for_stores=gm_barrier)
    block.loops.append(loop)
    try:
        for iteration, index in enumerate(indices):
            is_left_over = iteration >= unrolled_count
            loop.iteration = iteration
            loop.slot = 0 if is_left_over and remainder_slots else remainder_slots + iteration % factor
            yield index
            if gm_barrier and (is_left_over or (iteration + 1) % factor == 0):
                _wait_for_stores(block, where)
    finally:
        block.loops.remove(loop)


def _wait_for_stores(block: Block, where: Location) -> None:
    if block.chip.loop_gm_barrier:  # the compiler adds nothing for other chips
        set_flag(block, "MTE3_MTE2", 0, where)
        wait_flag(block, "MTE3_MTE2", 0, where)


def static_loop(block: Block, indices: range, written_out: bool = False) -> Iterator[int]:
    """A loop that is written out at compile time. With `reuse_alloc` its turns share buffers, unless `written_out`."""
    loop = RunningLoop(written_out=written_out or not block.options.reuse_alloc)
    block.loops.append(loop)
    try:
        for iteration, index in enumerate(indices):
            loop.iteration = iteration
            yield index
    finally:
        block.loops.remove(loop)
