"""float32 to float8 on Ascend 950. By default e4m3fn overflows to NaN, so the kernel turns saturation on."""

import ml_dtypes
import numpy as np

from npusim.frontends import asc

TILE = 8192


@asc.jit
def to_float8(x, y, scale: float):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * TILE, TILE)
    y_gm.set_global_buffer(y + asc.get_block_idx() * TILE, TILE)
    wide = asc.LocalTensorAuto(asc.float32, TILE)
    narrow = asc.LocalTensorAuto(asc.float8_e4m3fn, TILE)
    asc.set_saturation_flag(asc.SaturationMode.FLOAT, True)
    asc.data_copy(wide, x_gm, TILE)
    asc.muls(wide, wide, scale, TILE)
    asc.cast(narrow, wide, asc.RoundMode.CAST_RINT, TILE)
    asc.data_copy(y_gm, narrow, TILE)


asc.set_platform("Model", "Ascend950PR_9599")
x = np.random.default_rng(0).standard_normal(8 * TILE, np.float32)
y = np.zeros(x.size, ml_dtypes.float8_e4m3fn)
result = to_float8[8](x, y, 150.0)

expected = np.clip(x * 150, -448, 448).astype(y.dtype)
np.testing.assert_array_equal(y.view(np.uint8), expected.view(np.uint8))
print(f"{np.count_nonzero(np.abs(x * 150) > 448)} values saturated, in {result.time_us:.1f} us on {result.chip.soc}")
