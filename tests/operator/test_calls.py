"""What `cast` and `estimate` take, and what they say when they cannot."""

import subprocess
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim import ProgramError, UsageError

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 3


@pytest.mark.parametrize("chip", ["atlas-a2", "ascend-950", "atlas-training"])
@pytest.mark.parametrize(
    "x",
    [
        *(GRID, GRID.T, GRID[::-1, :, 1::2], np.asfortranarray(GRID), GRID.astype(">f4")),
        *(np.broadcast_to(GRID[0, 0], (5, 4)), np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1)),
        *(GRID[1, 1, 1], np.array(GRID[1, 1, 1]), GRID[:, :0], GRID.tolist(), 7),
    ],
)
def test_any_layout_and_shape(chip, x):
    before = np.array(x)
    output = npusim.cast(x, "float16", chip=chip, checked=True).output
    np.testing.assert_array_equal(output, before.astype(np.float16), strict=True)
    np.testing.assert_array_equal(x, before)


def test_an_empty_tensor_launches_nothing():
    result = npusim.estimate("float32", "float16", (4, 0))
    assert (result.cycles, result.cores, result.tiling, result.output) == (0, 0, None, None)


def test_equal_types_give_a_copy():
    result = npusim.cast(GRID, "float32")
    assert result.chain == ["copy"] and (result.output == GRID).all() and not np.shares_memory(result.output, GRID)


def test_types_without_a_numpy_type_go_in_and_out_as_codes():
    codes = npusim.cast(np.float32([1, 18]), "hifloat8", chip="atlas-350").output
    assert codes.dtype == np.uint8 and codes.tolist() == [0x08, 0x41]
    assert npusim.cast(codes, "float16", src="hifloat8", chip="atlas-350").output.tolist() == [1, 20]


class Tensor:
    """As much of torch's tensor as npusim uses."""

    device, dtype = SimpleNamespace(type="cpu"), "torch.bfloat16"
    is_quantized, is_nested, layout = False, False, "strided"

    def __init__(self, array):
        self.array = array

    def detach(self):
        return self

    resolve_conj = resolve_neg = detach

    def view(self, dtype):
        return Tensor(self.array.view(dtype))

    def numpy(self):
        return self.array


def test_a_torch_like_tensor(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, int16=np.int16, strided="strided"))
    x = GRID.astype(ml_dtypes.bfloat16).T
    assert npusim.cast(Tensor(x), "torch.float32").output.tolist() == x.astype(np.float32).tolist()


def test_statistics_describe_the_input_as_it_was_cast():
    x = np.float32([1.0, 1e6])
    result = npusim.cast(x, "float16")
    x[:] = 7
    assert (result.statistics.overflowed, result.statistics.max_error) == (1, 0)


def test_a_mode_or_a_flag_selects_the_vector_api():
    x = np.float32([300.7])
    outputs = [npusim.cast(x, "int8", **each).output[0] for each in ({}, {"mode": "rint"}, {"saturate": True})]
    assert outputs == [44, 127, 127]


@pytest.mark.parametrize(
    ("to", "options", "error", "wording"),
    [
        ("e4m3", {}, ProgramError, "does not take float8_e4m3fn.*Products that have it: atlas-350.*npusim.convert"),
        ("e4m3", {"api": "vector"}, ProgramError, "No chain .* on atlas-a2 .*Products that have it: atlas-350"),
        ("int4", {"chip": "950"}, ProgramError, "no kernel from float32 to int4.*--api vector"),
        ("float64", {"api": "vector"}, ProgramError, "--api aclnn can do it here"),
        ("float16", {"chip": "atlas-200i-a2"}, ProgramError, "has no aclnnCast.*--api vector"),
        ("float32", {"mode": "odd"}, ProgramError, "but not odd. This pair rounds to a whole number"),
        ("flot16", {}, UsageError, "Unknown type 'flot16'. Did you mean 'float16'"),
        ("float16", {"chip": "atlas-a22"}, UsageError, "Did you mean 'atlas-a2'"),
        ("float16", {"chip": 950}, UsageError, "A chip is a name such as"),
        ("float16", {"mode": "flor"}, UsageError, "Did you mean 'floor'"),
        ("float16", {"mode": "hybrid"}, ProgramError, "only float32 or float16 to hifloat8"),
        ("float16", {"api": "vectr"}, UsageError, "Did you mean 'vector'"),
        ("float16", {"api": "aclnn", "mode": "floor"}, UsageError, "takes no rounding mode"),
        ("float16", {"saturate": "no"}, UsageError, "must be True, False or None"),
        ("float16", {"cores": 49}, UsageError, "at most 48, not 49.*--set cores"),
        ("float16", {"buffers": 5, "chip": "910"}, UsageError, "at most 4, not 5.*event ids"),
        ("float16", {"tile": 0}, UsageError, "tile must be a whole number of at least 1"),
        ("float16", {"cores": 1.5}, UsageError, "cores must be a whole number"),
        ("float16", {"tiles": 64}, UsageError, "Did you mean 'tile'"),
        ("float16", {"cache": "hot"}, UsageError, "Choose from: auto, warm"),
    ],
)
def test_one_clear_message(to, options, error, wording):
    with pytest.raises(error, match=wording):
        npusim.cast(GRID, to, **options)
    with pytest.raises(error, match=wording):
        npusim.estimate("float32", to, GRID.shape, **options)


def test_an_estimate_does_not_wait_for_ml_dtypes():
    script = (
        "import sys, npusim\n"
        "for to in ('bfloat16', 'e4m3', 'e5m2', 'e2m1'): npusim.estimate('float32', to, 8, chip='950')\n"
        "print('ml_dtypes' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_a_tensor_too_big_for_gm():
    with pytest.raises(UsageError, match=r"bytes of GM, but atlas-a2 has .* gm_bytes"):
        npusim.estimate("float32", "float16", 2**60)
