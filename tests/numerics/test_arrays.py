import pickle

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim import UsageError, convert
from npusim.numerics import TYPES, encode_scalar, pack, parse_type, unpack

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize("to", ["bfloat16", "int4", "int64", "float32", "complex64", "bool"])
@pytest.mark.parametrize(
    "x",
    [np.array(3.0), np.float32(2), GRID[:0], GRID[::-1, ::2], GRID.T, np.broadcast_to(GRID[0, 1], (2, 3))]
    + [GRID.astype(item) for item in (">f2", ">f4", ">i8")],
)
def test_any_layout_gives_a_new_array_of_its_shape(x, to):
    result = convert(x, to)
    assert (result.shape, result.dtype.name) == (x.shape, to) and not np.shares_memory(result, x)
    assert result.tolist() == (np.minimum(x, 7) if to == "int4" else x).astype(to).tolist()


def test_python_numbers():
    assert convert([[1, 2**62 + 1]], "uint64").tolist() == [[1, 2**62 + 1]]
    assert (convert(2.5, "int8"), convert(True, "half"), convert(1j, "bool")) == (2, 1, True)


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("float32", ["float", "FLOAT", " fp32 ", "DT_FLOAT", np.float32, np.dtype(">f4")]),
        ("float16", ["half", "fp16", "torch.float16", "ACL_FLOAT16"]),
        ("bfloat16", ["bf16", "DT_BF16", "bfloat16_t", ml_dtypes.bfloat16]),
        ("float8_e4m3fn", ["fp8_e4m3fn_t", "e4m3", "F8_E4M3", "float8-e4m3fn"]),
        ("float4_e1m2", ["fp4x2_e1m2_t"]),
        ("float4_e2m1", [ml_dtypes.float4_e2m1fn]),
        ("int4", ["int4b_t", "i4"]),
        ("bool", [bool, np.bool_]),
    ],
)
def test_spellings(name, spellings):
    assert {parse_type(spelling) for spelling in spellings} == {TYPES[name]}
    assert pickle.loads(pickle.dumps(TYPES[name])) is TYPES[name]


@pytest.mark.parametrize("item", ["u2", ">u2", "i2", ">i2", "i8"])
def test_codes_are_bit_patterns(item):
    raw = np.array([0x3F80, 0xC000]).astype(item)
    assert convert(raw, "float32", src="bf16").tolist() == [1, -2]
    assert convert(npusim.codes(raw, "bf16"), "float32").tolist() == [1, -2]


def test_the_defaults_are_the_hardwares():
    assert convert([2.5, 300.0], "int8").tolist() == [2, 127]
    assert convert([1e6], "float16", mode="none").tolist() == [np.inf]
    assert convert([1.0625], "hifloat8").tolist() == [0x09]
    assert convert(np.int16([-1]), "uint32", saturate=False).tolist() == [2**32 - 1]


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1.0], {"to": "flaot16"}, "Did you mean 'float16'"),
        ([1.0], {"mode": "flor"}, "Did you mean 'floor'"),
        ([1.0], {"to": "hifloat8", "mode": "hybrid"}, "only float32 or float16"),
        ([1.0], {"src": "hifloat8"}, "not hifloat8 codes"),
        ([16], {"src": "float4_e1m2"}, "from 0 to 15"),
        (npusim.codes([1], "hifloat8"), {"src": "int8"}, "marked as hifloat8"),
        ([[1], [2, 3]], {}, "rectangular"),
        (["1"], {}, "not numbers"),
        ([2**70], {}, "not numbers"),
    ],
)
def test_bad_arguments(x, options, message):
    with pytest.raises(UsageError, match=message):
        convert(x, **{"to": "float32"} | options)


def test_four_bit_packing():
    packed = pack(np.uint8([0x1, 0xE, 0x3]), TYPES["int4"])
    assert packed.tolist() == [0xE1, 0x03] and unpack(packed, TYPES["int4"], 3).tolist() == [0x1, 0xE, 0x3]


@pytest.mark.parametrize(
    ("value", "name", "code"),
    [
        (-1.9, "int8", 0xFF),
        (257, "uint8", 1),
        (2**64 - 1, "uint64", 2**64 - 1),
        (1j, "complex32", 0x3C000000),
    ],
)
def test_scalars_cast_as_in_c(value, name, code):
    assert encode_scalar(value, TYPES[name]).tolist() == [code]


@pytest.mark.parametrize("name", ["float64", "float32", "bfloat16", "float8_e4m3fn", "int8", "complex64"])
def test_torch_tensors(name):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor([[1.0, -2.0], [3.0, 4.0]], requires_grad=True).to(getattr(torch, name))
    assert convert(tensor.T, "float16").tolist() == [[1, 3], [-2, 4]]


@pytest.mark.filterwarnings("ignore")
def test_torch_tensors_that_are_not_plain_arrays():
    torch = pytest.importorskip("torch")
    x = torch.tensor([1.0, -2.0])
    assert convert(torch.complex(x, x).conj().imag, "float16").tolist() == [-1, 2]
    pairs = torch.tensor([[0x21, 0xF3]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert convert(pairs, "float32").tolist() == [[0.5, 1, 1.5, -6]]
    for refused in (x.to_sparse(), torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), [x.bfloat16()]):
        with pytest.raises(UsageError):
            convert(refused, "float16")


@pytest.mark.parametrize(
    ("name", "choices"), [("FP8", "float8_e4m3fn, float8_e5m2 or hifloat8"), ("float4", "float4_e2m1 or float4_e1m2")]
)
def test_a_width_alone_lists_its_formats(name, choices):
    with pytest.raises(UsageError, match=choices):
        parse_type(name)
