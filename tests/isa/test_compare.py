"""Compare, against NumPy's comparisons and the manual's example."""

import operator

import numpy as np
import pytest

import npusim
from npusim.frontends import asc
from npusim.frontends.trace import run_trace, write_trace
from tests.kernels.helpers import PRODUCTS, in_ub, kinds

UNTOUCHED = 0xEE
ZEROS = np.zeros(128, np.float32)


def compare(a, b, mode, *extent, chip="atlas-a2", result_type=np.uint8):
    """The 32 bytes of the mask, and the launch."""
    mask = np.full(32, UNTOUCHED, result_type)
    return mask, in_ub(lambda *tensors: asc.compare(*tensors, asc.CMPMODE[mode], *extent), mask, a, b, chip=chip)


@pytest.mark.parametrize("mode", ["LT", "GT", "EQ", "LE", "GE", "NE"])
@pytest.mark.parametrize(("chip", "dtype"), list(zip(PRODUCTS, [np.float32, np.float16] * 4, strict=False)))
def test_each_element_gives_one_bit(chip, dtype, mode):
    a, b = np.random.default_rng(0).integers(-2, 3, (2, 256)).astype(dtype)
    mask, result = compare(a, b, mode, 256, chip=chip)
    assert mask.tolist() == np.packbits(getattr(operator, mode.lower())(a, b), bitorder="little").tolist()
    assert not result.findings


def test_the_manuals_example():
    a, b = (np.resize(np.float32(each), 64) for each in ([2, 3, 5, 7, 11, 13, 17, 19], range(2, 18, 2)))
    assert [compare(a, b, mode, 64)[0][0] for mode in ("GT", "GE", "LE", "EQ")] == [240, 241, 15, 1]


def test_nan_is_unequal_only_on_950():
    nan = np.full(64, np.nan, np.float32)
    assert [compare(nan, ZEROS, "NE", 64, chip=chip)[0][0] for chip in ("atlas-a2", "ascend-950")] == [0, 255]


def test_a2_drops_a_partial_repeat_and_950_clears_its_spare_bits():
    mask, result = compare(ZEROS, ZEROS, "EQ", 68)
    assert mask[:9].tolist() == [255] * 8 + [UNTOUCHED] and kinds(result) == ["dropped-tail"]
    mask, result = compare(ZEROS, ZEROS, "EQ", 68, chip="ascend-950")
    assert mask[:17].tolist() == [255] * 8 + [15] + [0] * 7 + [UNTOUCHED] and not result.findings


def test_a2_ignores_the_mask():
    extent = [0x33, 0], 2, asc.BinaryRepeatParams()
    assert compare(ZEROS, ZEROS, "EQ", *extent)[0][:16].tolist() == [255] * 16
    assert compare(ZEROS, ZEROS, "EQ", *extent, chip="ascend-950")[0][:16].tolist() == ([0x33] + [0] * 7) * 2


def test_what_is_refused():
    integers = np.zeros(64, np.int32)
    assert compare(integers, integers, "EQ", 64)[0][0] == 255
    with pytest.raises(npusim.ProgramError, match="with the mode EQ only"):
        compare(integers, integers, "LT", 64)
    with pytest.raises(npusim.ProgramError, match="int8 or uint8, not to float32"):
        compare(ZEROS, ZEROS, "LT", 64, result_type=np.float32)
    with pytest.raises(npusim.ProgramError, match="writes bytes 0 to 40"):
        compare(np.zeros(320, np.float32), np.zeros(320, np.float32), "LT", 320)


def test_an_emitted_trace_gives_the_same_bits_and_cycles(tmp_path):
    a, b = np.random.default_rng(1).standard_normal((2, 256), np.float32)
    mask, result = compare(a, b, "GT", 256)
    write_trace(result, tmp_path / "compare.trace")
    target, left, right = (tensor.name for tensor in result.program.tensors)
    replay = run_trace(tmp_path / "compare.trace", inputs={left: a, right: b})
    assert replay.tensors[target].array.tolist() == mask.tolist() and replay.results[0].cycles == result.cycles
