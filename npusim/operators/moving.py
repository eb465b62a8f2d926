"""The program that copies one view to another through UB: the gather before a cast, and the scatter after it."""

import math
from collections.abc import Iterator
from itertools import product

from npusim.chips import BLOCK_BYTES, Chip
from npusim.isa import Buffer, CopyView, Operand, ScalarWork, Tensor, round_up
from npusim.isa.views import Layout
from npusim.operators.pipeline import Items, Pipeline
from npusim.operators.tiling import BYTES_WORTH_A_CORE
from npusim.operators.views import View
from npusim.program import Body, Group, Program

Box = tuple[tuple[int, ...], tuple[int, ...]]  # a tile's first index and its shape


def move_program(name: str, chip: Chip, src: View, x: Tensor, dst: View, y: Tensor) -> Program:
    """`x` and `y` are the allocations of `src` and `dst`."""
    # Stores that may share a byte must go one after another.
    is_serial = dst.dtype.bits == 4 or dst.layout.overlaps_itself
    cores, buffers = (1, 1) if is_serial else (chip.cores, min(2, chip.event_ids))
    share = max(BYTES_WORTH_A_CORE, dst.dtype.nbytes(dst.layout.size) // cores)
    room = min(share, chip.ub_bytes // buffers // BLOCK_BYTES * BLOCK_BYTES)
    tile = _tile_shape(src.layout, dst.layout, room * 8 // dst.dtype.bits)
    size = round_up(dst.dtype.nbytes(math.prod(tile)))
    slots = [Operand(Buffer(f"tile{slot}", slot * size, size), dst.dtype) for slot in range(buffers)]
    boxes = list(_boxes(dst.layout.shape, tile))
    cores = min(cores, len(boxes))

    def body(own: list[Box]) -> Body:
        pipeline, work = Pipeline(buffers), Items()
        for box in own:
            slot = slots[pipeline.next_slots.input]
            work += pipeline.tile([_copy(src, x, box, slot, loads=True)], [], [_copy(dst, y, box, slot, loads=False)])
        return pipeline.body([ScalarWork(chip.operator_setup_cycles)], work)

    shares = (boxes[core * len(boxes) // cores : (core + 1) * len(boxes) // cores] for core in range(cores))
    groups = tuple(Group(range(core, core + 1), body(own)) for core, own in enumerate(shares))
    return Program(name, tuple(dict.fromkeys((x, y))), groups)


def _tile_shape(src: Layout, dst: Layout, most: int) -> tuple[int, ...]:
    """Grows along the fastest axes of both sides alternately, so that each side moves in long bursts."""
    shape, tile = dst.shape, [1] * len(dst.shape)

    def shortest_run(layout: Layout) -> tuple[float, int]:
        """The elements of a burst, and the axis that would lengthen it."""
        run = 1
        for axis in sorted(range(len(shape)), key=lambda axis: abs(layout.strides[axis]) or math.inf):
            run *= tile[axis]
            if tile[axis] < shape[axis]:
                return run if layout.strides[axis] else math.inf, axis
        raise AssertionError("the tile is the whole tensor")

    while tuple(tile) != shape:
        _, axis = min(map(shortest_run, (src, dst)))
        longer = min(shape[axis], 2 * tile[axis])
        if math.prod(tile) // tile[axis] * longer > most:
            break
        tile[axis] = longer
    return tuple(tile)


def _boxes(shape: tuple[int, ...], tile: tuple[int, ...]) -> Iterator[Box]:
    for first in product(*(range(0, length, step) for length, step in zip(shape, tile, strict=True))):
        yield first, tuple(min(step, length - at) for at, length, step in zip(first, shape, tile, strict=True))


def _copy(view: View, tensor: Tensor, box: Box, slot: Operand, *, loads: bool) -> CopyView:
    (first, shape), dtype, strides = box, view.dtype, view.layout.strides
    offset = view.layout.offset + sum(at * stride for at, stride in zip(first, strides, strict=True))
    byte, bit = divmod(Layout(shape, strides, offset).start * dtype.bits, 8)
    gm = Operand(tensor, dtype, view.address.offset + byte)
    dst, src = (slot, gm) if loads else (gm, slot)
    return CopyView(dst, src, dtype.nbytes(math.prod(shape)), shape=shape, strides=strides, odd_start=bool(bit))
