"""float32 to float16 in Ascend C: double-buffered queues, eight cores and a ragged last tile."""

import numpy as np

from npusim.frontends import asc

TILE = 4096


@asc.jit
def to_half(x: asc.GlobalAddress, y: asc.GlobalAddress, size: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x, size)
    y_gm.set_global_buffer(y, size)
    pipe = asc.TPipe()
    inputs = asc.TQue(asc.TPosition.VECIN, 1)
    outputs = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, 2, TILE * x.dtype.sizeof())
    pipe.init_buffer(outputs, 2, TILE * y.dtype.sizeof())

    for start in range(asc.get_block_idx() * TILE, size, asc.get_block_num() * TILE):
        count = min(TILE, size - start)
        wide = inputs.alloc_tensor(x.dtype)
        load = asc.DataCopyExtParams(1, count * x.dtype.sizeof(), 0, 0, 0)
        asc.data_copy_pad(wide, x_gm[start:], load, asc.DataCopyPadExtParams(x.dtype, False, 0, 0, 0))
        inputs.enque(wide)

        wide = inputs.deque(x.dtype)
        narrow = outputs.alloc_tensor(y.dtype)
        asc.cast(narrow, wide, asc.RoundMode.CAST_RINT, count)
        outputs.enque(narrow)
        inputs.free_tensor(wide)

        narrow = outputs.deque(y.dtype)
        asc.data_copy_pad(y_gm[start:], narrow, asc.DataCopyExtParams(1, count * y.dtype.sizeof(), 0, 0, 0))
        outputs.free_tensor(narrow)


x = np.random.default_rng(0).standard_normal(100_003, np.float32)
y = np.zeros(x.size, np.float16)
result = to_half[8](x, y, x.size)

np.testing.assert_array_equal(y, x.astype(np.float16))
print(f"{x.size:,} elements in {result.time_us:.1f} us")
