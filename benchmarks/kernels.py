"""The published experiments, rebuilt as programs. The defaults are the sizes that their authors used."""

import math
from collections.abc import Sequence

from npusim.chips import DEFAULT_CHIP, Chip, load_chip
from npusim.isa import (
    Barrier,
    Buffer,
    Copy,
    CopyPad,
    Flag,
    Instruction,
    Operand,
    Repeats,
    ScalarWork,
    SetFlag,
    Stride,
    Tensor,
    WaitFlag,
    vector_instruction,
)
from npusim.numerics import TYPES, ceil_div
from npusim.operators.pipeline import Pipeline
from npusim.operators.tiling import BYTES_WORTH_A_CORE
from npusim.program import Group, Loop, Program

HALF, FLOAT = TYPES["float16"], TYPES["float32"]
SIDE = 8192  # of the elementwise kernels' square matrices
ANY_CHIP = load_chip(DEFAULT_CHIP)  # add and abs are the same instructions on every chip


def _tensor(name, dtype, *shape):
    return Tensor(name, dtype, shape, dtype.nbytes(shape[0] * shape[1]))


def _ub(address, nbytes, dtype=HALF):
    return Operand(Buffer(f"ub{address}", address, nbytes), dtype)


def elementwise(
    cores: int,
    tile: int,
    buffers: int = 1,
    bypass: bool = False,
    ub: Sequence[int] = (),
    inputs: int = 2,
    dtype: str = "float16",
) -> Program:
    """z = x + y, or z = |x| with one input. `ub` has the addresses of x, y and z for each buffer in turn."""
    element = TYPES[dtype]
    size = element.sizeof()
    tensors = (*(_tensor(name, element, SIDE, SIDE) for name in "xy"[:inputs]), _tensor("z", element, SIDE, SIDE))
    addresses = ub or range(0, buffers * len(tensors) * tile * size, tile * size)

    def one_tile(start, share, index, count, step=0) -> list[Instruction]:
        slot = index % buffers
        *sources, result = (_ub(addresses[slot * len(tensors) + i], tile * size, element) for i in range(len(tensors)))
        *read, written = (
            Operand(each, element, (start + index * tile) * size, step * size, share * size, bypass and i < inputs)
            for i, each in enumerate(tensors)
        )
        loaded, computed = Flag("mte2", "vector", slot), Flag("vector", "mte3", slot)
        return [
            WaitFlag(Flag("vector", "mte2", slot)),
            *(Copy(source, gm, count * size) for source, gm in zip(sources, read, strict=True)),
            *(SetFlag(loaded), WaitFlag(loaded), WaitFlag(Flag("mte3", "vector", slot))),
            vector_instruction(ANY_CHIP, "add" if inputs == 2 else "abs", result, *sources, extent=count),
            *(SetFlag(Flag("vector", "mte2", slot)), SetFlag(computed), WaitFlag(computed)),
            Copy(written, result, count * size),
            SetFlag(Flag("mte3", "vector", slot)),
        ]

    def body(start, share):
        free = [Flag(*pipes, slot) for pipes in (("vector", "mte2"), ("mte3", "vector")) for slot in range(buffers)]
        turns = share // (tile * buffers)
        turn = [each for slot in range(buffers) for each in one_tile(start, share, slot, tile, tile * buffers)]
        last = range(turns * buffers, -(-share // tile))
        rest = [each for index in last for each in one_tile(start, share, index, min(tile, share - index * tile))]
        return *map(SetFlag, free), Loop(turns, tuple(turn)), *rest, *map(WaitFlag, free)

    rows, extra = divmod(SIDE, cores)  # the first cores take a row more
    groups = [Group(range(extra), body(0, (rows + 1) * SIDE))] if extra else []
    return Program("elementwise", tensors, (*groups, Group(range(extra, cores), body(extra * SIDE, rows * SIDE))))


def stock_elementwise(
    chip: Chip, operator: str, dtype: str, shapes: Sequence[Sequence[int]], cores: int | None = None
) -> Program:
    """The vendor's tilings for these are not public, so they follow its Cast's: two sets of buffers that fill UB.

    An input that is broadcast is small, and left out. GELU takes seven cycles for 64 elements, as it does in the
    optimised kernel of asc-devkit@82b89a1, so seven plain instructions on as many bytes stand for it.
    """
    element, elements = TYPES[dtype], math.prod(shapes[0])
    size, inputs = element.sizeof(), sum(shape == shapes[0] for shape in shapes)
    cores = cores or min(chip.cores, ceil_div(elements * size, BYTES_WORTH_A_CORE))
    share = ceil_div(elements * size, cores * 512) * 512
    tile = chip.ub_bytes // (2 * (inputs + 1)) // 512 * 512
    tensors = tuple(_tensor(name, element, cores, share // size) for name in (*"xy"[:inputs], "z"))
    pipeline = Pipeline(2)

    def one_tile(index, nbytes=tile):
        first = pipeline.next_slots.input * len(tensors)
        *sources, result = (_ub((first + i) * tile, tile, element) for i in range(len(tensors)))
        *read, written = (Operand(each, element, index * tile, core_step=share) for each in tensors)
        work = vector_instruction(chip, "max" if inputs == 2 else "abs", result, *sources, extent=nbytes // size)
        loads = [Copy(source, gm, nbytes) for source, gm in zip(sources, read, strict=True)]
        steps = 7 * 4 // size if operator == "gelu" else 1
        return pipeline.tile(loads, [[work] * steps], [Copy(written, result, nbytes)])

    whole, rest = divmod(share, tile)
    tiles = pipeline.repeat(whole, one_tile) + (one_tile(whole, rest) if rest else [])
    body = pipeline.body([ScalarWork(chip.operator_setup_cycles)], tiles)
    return Program(operator, tensors, (Group(range(cores), body),))


def _row_of_tiles(x, offset, width, bursts, burst_bytes, core_step=0, bypass=False):
    """Reads `width` bytes from each of `bursts` rows, one tile after another, with no flags in between."""

    def read(start, length, step):
        gm = Operand(x, HALF, offset + start, step, core_step, bypass)
        return CopyPad(_ub(0, bursts * burst_bytes), gm, length, bursts, src_gap=2 * x.shape[1] - length)

    whole, rest = divmod(width, burst_bytes)
    return [Loop(whole, (read(0, burst_bytes, burst_bytes),)), *([read(width - rest, rest, 0)] if rest else [])]


def read_own_rows(
    cores: int, bursts: int = 64, burst_bytes: int = 2048, columns: int = 12288, passes: int = 1, slices: int = 1
) -> Program:
    """Each core reads its share of the rows. The columns are cut into slices, each read `passes` times."""
    x = _tensor("x", HALF, 12288, columns)
    pitch, rows = 2 * columns, 12288 // cores
    share, width = rows * pitch, pitch // slices
    if bursts == 1:  # one row runs on into the next
        body = _row_of_tiles(x, 0, share, 1, burst_bytes, share)
    else:
        starts = [r * pitch + s * width for s in range(slices) for _ in range(passes) for r in range(0, rows, bursts)]
        body = [each for start in starts for each in _row_of_tiles(x, start, width, bursts, burst_bytes, share)]
    return Program("read", (x,), (Group(range(cores), tuple(body)),))


def read_all_rows(cores: int, staggered: bool = False) -> Program:
    """Every core reads the whole matrix past L2: in the same order, or each from its own block of rows."""
    x = _tensor("x", HALF, 128 * cores, 512)
    blocks = [loop for block in range(cores) for loop in _row_of_tiles(x, block << 17, 1024, 128, 128, bypass=True)]
    if not staggered:
        return Program("read", (x,), (Group(range(cores), tuple(blocks)),))
    return Program("read", (x,), tuple(Group(range(i, i + 1), (*blocks[i:], *blocks[:i])) for i in range(cores)))


def add_in_ub(ub: Sequence[int], x_stride: Sequence[int] = (1, 8)) -> Program:
    """A thousand adds of 64 repeats, with x, y and z at the addresses in `ub`."""
    x, y, z = (_ub(address, 16384, FLOAT) for address in ub)
    repeats = Repeats(64, 64, (Stride(), Stride(*x_stride), Stride()))
    add = vector_instruction(ANY_CHIP, "add", z, x, y, extent=repeats)
    return Program("banks", (), (Group(range(1), (Barrier(), Loop(1000, (add,)), Barrier())),))


def stream(elements: int, tile: int) -> Program:
    """One core loads and stores, each pipe waiting only for itself."""
    x, y = (_tensor(name, HALF, 1, elements) for name in "xy")
    size = 2 * tile
    load, store = (
        Copy(_ub(0, size), Operand(x, HALF, step=size), size),
        Copy(Operand(y, HALF, step=size), _ub(0, size), size),
    )
    loop = Loop(elements // tile, (load, Barrier("mte2"), store, Barrier("mte3")))
    return Program("stream", (x, y), (Group(range(1), (loop,)),))


def empty(blocks: int) -> Program:
    return Program("empty", (), (Group(range(blocks), ()),))
