"""A per-token int8 quantiser that never leaves the vector pipe, and its usual first draft, which does for each row.

npusim run examples/dynamic_quant.py --by-line
npusim run examples/dynamic_quant.py --by-line -- scalar
npusim sweep examples/dynamic_quant.py --vary way=scalar,vector --vary rows=8,16,32 -- {way} {rows}
"""

import argparse

import numpy as np

from npusim.frontends import asc

TOKENS, HIDDEN, CORES = 1024, 512, 8
LANES = 64  # float32 elements in one repeat
ROW_BLOCKS = HIDDEN // 8  # 32-byte blocks in a row of float32


def scale_on_the_vector_pipe(x, magnitudes, scales, spare, rows):
    """Each repeat takes 64 columns of one row, so one instruction covers those columns of all the rows."""
    row_by_row = asc.BinaryRepeatParams(1, 1, 1, ROW_BLOCKS, ROW_BLOCKS, ROW_BLOCKS)
    for column in range(LANES, HIDDEN, LANES):
        asc.max(magnitudes, magnitudes[column], magnitudes, LANES, rows, row_by_row)
    asc.whole_reduce_max(scales, magnitudes, LANES, rows, 1, 1, ROW_BLOCKS, asc.ReduceOrder.ORDER_ONLY_VALUE)
    asc.maxs(scales, scales, 1e-30, rows)  # a row of zeros must not be divided by zero
    asc.muls(scales, scales, 1 / 127, rows)
    asc.brcb(spare, scales, rows // 8, asc.BrcbRepeatParams())
    by_own_block = asc.BinaryRepeatParams(1, 1, 0, ROW_BLOCKS, ROW_BLOCKS, 1)
    for column in range(0, HIDDEN, LANES):
        asc.div(x[column], x[column], spare, LANES, rows, by_own_block)


def scale_by_the_scalar_unit(x, magnitudes, scales, spare, rows):
    for row in range(rows):
        asc.reduce_max(spare, magnitudes[row * HIDDEN], spare[8], HIDDEN)
        scale = max(spare.get_value(0), np.float32(1e-30)) * (1 / 127)
        scales.set_value(row, scale)
        asc.muls(x[row * HIDDEN], x[row * HIDDEN], 1 / scale, HIDDEN)


def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def dynamic_quant(x, y, scale, rows: asc.ConstExpr, apply_scales: asc.ConstExpr):
    count, pipe = rows * HIDDEN, asc.TPipe()
    loads = asc.TQue(asc.TPosition.VECIN, 1)
    stores = asc.TQue(asc.TPosition.VECOUT, 1)
    scale_stores = asc.TQue(asc.TPosition.VECOUT, 1)
    work = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(loads, 2, 2 * count)
    pipe.init_buffer(stores, 2, count)
    pipe.init_buffer(scale_stores, 2, 4 * rows)
    pipe.init_buffer(work, 4 * (2 * count + 8 * rows))
    wide = work.get(asc.float32)
    magnitudes, spare = wide[count], wide[2 * count]
    rounded = magnitudes.reinterpret_cast(asc.int16)

    for tile in range(asc.get_block_idx(), TOKENS // rows, CORES):
        loaded = loads.alloc_tensor(asc.float16)
        asc.data_copy(loaded, in_gm(x)[tile * count], count)
        loads.enque(loaded)

        loaded = loads.deque(asc.float16)
        asc.cast(wide, loaded, asc.RoundMode.CAST_NONE, count)
        loads.free_tensor(loaded)
        asc.abs(magnitudes, wide, count)
        scales = scale_stores.alloc_tensor(asc.float32)
        apply_scales(wide, magnitudes, scales, spare, rows)
        # float32 reaches int8 only through float16. Rounding to int16 first keeps that to one rounding.
        asc.cast(rounded, wide, asc.RoundMode.CAST_RINT, count)
        asc.cast(wide.reinterpret_cast(asc.float16), rounded, asc.RoundMode.CAST_NONE, count)
        quantised = stores.alloc_tensor(asc.int8)
        asc.cast(quantised, wide.reinterpret_cast(asc.float16), asc.RoundMode.CAST_NONE, count)
        stores.enque(quantised)
        scale_stores.enque(scales)

        quantised, scales = stores.deque(asc.int8), scale_stores.deque(asc.float32)
        asc.data_copy(in_gm(y)[tile * count], quantised, count)
        asc.data_copy(in_gm(scale)[tile * rows], scales, rows)
        stores.free_tensor(quantised)
        scale_stores.free_tensor(scales)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("way", nargs="?", default="vector", choices=["vector", "scalar"])
    parser.add_argument("rows", nargs="?", default=16, type=int, choices=[8, 16, 32, 64], help="in one tile")
    arguments = parser.parse_args()
    apply_scales = scale_on_the_vector_pipe if arguments.way == "vector" else scale_by_the_scalar_unit

    x = np.random.default_rng(0).standard_normal((TOKENS, HIDDEN)).astype(np.float16)
    y, scale = np.zeros(x.shape, np.int8), np.zeros(TOKENS, np.float32)
    result = dynamic_quant[CORES](x, y, scale, arguments.rows, apply_scales)

    assert np.allclose(scale, np.abs(x).max(axis=1).astype(np.float32) / 127)
    assert np.abs(y - x / scale[:, None]).max() < 0.5001
    print(f"{TOKENS} tokens of {HIDDEN} quantised in {result.time_us:.1f} us")
