"""int8 quantisation with one scale. Each core publishes its maximum, and after sync_all reads everyone's."""

import numpy as np

from npusim.frontends import asc

CORES, SHARE, SLOT = 8, 4096, 16  # a slot is one 32-byte block of float16


@asc.jit
def bound(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def quantise(x, codes, maxima, scale):
    core = asc.get_block_idx()
    values = asc.LocalTensorAuto(asc.half, SHARE)
    work = asc.LocalTensorAuto(asc.half, SHARE)
    scratch = asc.LocalTensorAuto(asc.half, SHARE)
    largest = asc.LocalTensorAuto(asc.half, SLOT)
    narrow = asc.LocalTensorAuto(asc.int8, SHARE)

    asc.data_copy(values, bound(x)[core * SHARE :], SHARE)
    asc.abs(work, values, SHARE)
    asc.duplicate(largest, 0, SLOT)
    asc.reduce_max(largest, work, scratch, SHARE)
    asc.data_copy(bound(maxima)[core * SLOT :], largest, SLOT)

    asc.sync_all()

    asc.data_copy(work, bound(maxima), CORES * SLOT)
    asc.reduce_max(largest, work, scratch, CORES * SLOT)
    overall = largest.get_value(0).to(asc.float32)
    asc.muls(values, values, 127.0 / overall, SHARE)
    asc.cast(narrow, values, asc.RoundMode.CAST_RINT, SHARE)
    asc.data_copy(bound(codes)[core * SHARE :], narrow, SHARE)
    if core == 0:
        bound(scale).set_value(0, overall / 127.0)


x = np.random.default_rng(0).standard_normal(CORES * SHARE).astype(np.float16)
codes, scale = np.zeros(x.size, np.int8), np.zeros(1, np.float32)
result = quantise[CORES](x, codes, np.zeros(CORES * SLOT, np.float16), scale)

overall = np.float32(np.abs(x).max())
np.testing.assert_array_equal(scale, overall / 127)
np.testing.assert_array_equal(codes, np.rint(x * np.float16(127 / overall)))
print(f"Scale {scale[0]:.5f}, in {result.time_us:.1f} us")
