import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.files import read_tensor, write_tensor

E8M0 = ml_dtypes.float8_e8m0fnu
CODES = np.arange(256, dtype=np.uint8)


def test_each_code_is_a_power_of_two():
    values = npusim.convert(CODES, "float64", src="e8m0")
    assert values[:255].tolist() == [2.0 ** (code - 127) for code in range(255)] and np.isnan(values[255])
    assert npusim.convert(CODES[125:126], "uint8", src="float8_e8m0fnu") == 0


@pytest.mark.parametrize("src", [np.float16, np.float32, np.float64])
def test_rounding_to_it_agrees_with_ml_dtypes(src):
    with np.errstate(all="ignore"):
        x = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(src)
        expected = x.astype(E8M0).view(np.uint8)
    assert np.array_equal(npusim.convert(x, "float8_e8m0fnu").view(np.uint8), expected)


def test_directed_modes_and_the_ends_of_the_range():
    x = np.array([1.25, 2.0**-140, 2.0**130])
    codes = {mode: npusim.convert(x, "e8m0", mode=mode).view(np.uint8).tolist() for mode in ("floor", "ceil")}
    assert codes == {"floor": [127, 0, 254], "ceil": [128, 0, 255]}
    assert npusim.convert(x, "e8m0", saturate=True).view(np.uint8).tolist() == [127, 0, 254]


@pytest.mark.parametrize("suffix", [".safetensors", ".npy", ".npz", ".csv"])
def test_files_keep_it(suffix, tmp_path):
    write_tensor(tmp_path / f"s{suffix}", npusim.codes(CODES, "e8m0"))
    read = read_tensor(tmp_path / f"s{suffix}")
    assert read.array.dtype == E8M0 and np.array_equal(read.flat_codes(), CODES)
    assert suffix != ".safetensors" or b"F8_E8M0" in (tmp_path / "s.safetensors").read_bytes()
