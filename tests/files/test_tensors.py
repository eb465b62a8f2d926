import io
import json
import math
import pickle
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

from npusim import FileError, NpusimError, UsageError
from npusim.files import Entry, open_tensors, read_tensor, write_tensor, write_tensors
from npusim.numerics import TYPES, TypedArray, decode, typed

SHAPES = [(), (0,), (2, 0), (5,), (1, 4), (3, 1), (3, 2), (2, 3, 43)]
every_type = pytest.mark.parametrize("dtype", TYPES.values(), ids=str)


def sample(dtype, shape):
    data = np.random.default_rng(1).integers(0, 256, dtype.nbytes(math.prod(shape)), np.uint8)
    return TypedArray.from_bytes(data & 1 if dtype.kind == "bool" else data, dtype, shape)


def facts(tensor):
    return tensor.dtype, tensor.shape, tensor.to_bytes().tobytes()


def write_all(path, tensors, metadata=None):
    with write_tensors(path, [Entry(name, x.dtype, x.shape) for name, x in tensors.items()], metadata) as write:
        for name, tensor in tensors.items():
            write(name, tensor)


@every_type
@pytest.mark.parametrize("suffix", [".npy", ".NPZ", ".safetensors"])
def test_binary_formats_keep_type_shape_and_bits(tmp_path, dtype, suffix):
    path = tmp_path / f"x{suffix}"
    src = dtype if suffix == ".npy" and dtype.name in ("hifloat8", "float4_e1m2") else None
    for shape in SHAPES:
        write_tensor(path, tensor := sample(dtype, shape))
        assert facts(read_tensor(path, src)) == facts(read_tensor(path, dtype)) == facts(tensor)


@every_type
@pytest.mark.parametrize("suffix", [".csv", ".txt"])
def test_text_keeps_type_shape_and_values(tmp_path, dtype, suffix):
    for shape in SHAPES:
        write_tensor(tmp_path / f"x{suffix}", tensor := sample(dtype, shape))
        back = read_tensor(tmp_path / f"x{suffix}")
        assert (back.dtype, back.shape) == (dtype, shape)
        assert repr(decode(back.flat_codes(), dtype).tolist()) == repr(decode(tensor.flat_codes(), dtype).tolist())


@every_type
def test_raw_dumps_are_the_bytes_of_gm(tmp_path, dtype):
    write_tensor(tmp_path / "x.bin", tensor := sample(dtype, (6,)))
    assert (tmp_path / "x.bin").stat().st_size == 6 * dtype.bits // 8
    assert facts(read_tensor(tmp_path / "x.bin", dtype.name)) == facts(tensor)


def test_four_bit_dumps_put_the_even_element_low(tmp_path):
    write_tensor(tmp_path / "x.bin", typed(np.array([1, -2, 3], ml_dtypes.int4)))
    assert (tmp_path / "x.bin").read_bytes() == b"\xe1\x03"


@every_type
def test_plain_numpy_loads_what_is_written(tmp_path, dtype):
    tensor = sample(dtype, (3, 5))
    write_tensor(tmp_path / "x.npy", tensor)
    write_tensor(tmp_path / "x.npz", tensor)
    with np.load(tmp_path / "x.npz") as archive:
        for array in (np.load(tmp_path / "x.npy"), archive["x"]):
            assert array.view(dtype.numpy).shape == (3, 5)
            assert array.view(np.uint8).tobytes() == tensor.array.tobytes()


def test_the_safetensors_library_opens_every_type(tmp_path):
    tensors = {name: sample(dtype, (3, 2)) for name, dtype in reversed(TYPES.items())}
    tensors["odd"] = sample(TYPES["float4_e2m1"], (2, 3))
    write_all(path := tmp_path / "x.safetensors", tensors, {"format": "pt"})
    seen = dict(safetensors.deserialize(path.read_bytes()))
    assert {name: bytes(seen[name]["data"]) for name in seen} == {n: facts(x)[2] for n, x in tensors.items()}
    names = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1", "complex64", "bool", "int4", "odd"]
    tags = ["BF16", "F8_E4M3", "F8_E5M2", "F4", "C64", "BOOL", "U8", "U8"]
    assert [seen[name]["dtype"] for name in names] == tags
    with open_tensors(path) as file:
        assert file.is_checkpoint and file.metadata == {"format": "pt"}
        assert file.entries == [Entry(name, x.dtype, x.shape) for name, x in tensors.items()]
        assert all(facts(file.read(name)) == facts(x) for name, x in tensors.items())


def test_torch_loads_a_checkpoint(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    values = np.array([1, -2, 0.5])
    write_all(
        tmp_path / "x.safetensors",
        {name: typed(values.astype(name)) for name in ("float8_e4m3fn", "bfloat16", "float32")},
    )
    for name, tensor in load_file(tmp_path / "x.safetensors").items():
        assert (tensor.dtype, tensor.float().tolist()) == (getattr(torch, name), values.tolist())


@pytest.mark.parametrize("dtype", [">f4", ">f2", ">i8", ">c8", "<f8"])
@pytest.mark.parametrize("order", "CF")
def test_byte_and_axis_orders(tmp_path, dtype, order):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", array)
    np.savez_compressed(tmp_path / "x.npz", array)
    for name in ("x.npy", "x.npz"):
        assert read_tensor(tmp_path / name).array.tolist() == array.tolist()


@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "complex32", "float8_e4m3fn", "float4_e2m1", "int4"])
def test_what_numpy_saves_from_ml_dtypes(tmp_path, name):
    tensor = sample(TYPES[name], (4, 3))
    np.save(path := tmp_path / "x.npy", tensor.array)
    assert facts(read_tensor(path, name)) == facts(tensor)
    if name in ("bfloat16", "float8_e5m2", "complex32"):
        assert facts(read_tensor(path)) == facts(tensor)
    else:
        with pytest.raises(UsageError, match="--from"):
            read_tensor(path)


@pytest.mark.parametrize("item", ["<u2", ">u2", "<i2", ">i2"])
def test_src_names_integer_codes(tmp_path, item):
    np.save(tmp_path / "x.npy", np.array([0x3F80, 0xC000]).astype(item))
    assert read_tensor(tmp_path / "x.npy", "bf16").array.tolist() == [1, -2]


def test_src_in_a_checkpoint_touches_only_codes_of_its_width(tmp_path):
    arrays = {name: np.ones(2, name) for name in ("uint8", "int8", "uint16", "float32")}
    safetensors.numpy.save_file(arrays, path := tmp_path / "x.safetensors")
    with open_tensors(path, "hifloat8") as file:
        changed = {entry.name: entry.dtype.name for entry in file.entries if entry.dtype.name != entry.name}
        assert changed == {"uint8": "hifloat8"} and file.read("uint8").dtype.name == "hifloat8"
    with pytest.raises(UsageError, match="leave it out"):
        open_tensors(path, "float64")


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_a_checkpoint_is_never_in_memory_whole(tmp_path, suffix):
    tensor = typed(np.zeros(2**20, np.uint8))
    write_all(tmp_path / f"in{suffix}", {f"t{i}": tensor for i in range(16)})
    tracemalloc.start()
    with (
        open_tensors(tmp_path / f"in{suffix}") as file,
        write_tensors(tmp_path / f"out{suffix}", file.entries) as write,
    ):
        for entry in file.entries:
            write(entry.name, file.read(entry.name))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * 2**20


def saved(save, *arrays):
    save(buffer := io.BytesIO(), *arrays)
    return buffer.getvalue()


def npy_header(shape):
    return saved(np.lib.format.write_array_header_1_0, {"descr": "<f4", "fortran_order": False, "shape": shape})


def zipped(name, data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


def one_byte_checkpoint(tag, metadata):
    tensor = {"dtype": tag, "shape": [1], "data_offsets": [0, 1]}
    header = json.dumps({"__metadata__": metadata, "x": tensor}).encode()
    return len(header).to_bytes(8, "little") + header + b"\0"


ONES = np.ones(9, np.float32)
BAD_FILES = [
    ("x.npy", b"", None, "is empty"),
    ("x.npy", b"1,2,3", None, "not in NumPy's format"),
    ("x.npy", saved(np.save, ONES)[:-1], None, "truncated"),
    ("x.npy", saved(np.save, ONES), "bfloat16", "holds float32 values, not bfloat16 codes"),
    ("x.npy", saved(np.save, np.array([{}])), None, "pickled"),
    ("x.npy", saved(np.save, np.array(["a"])), None, "cannot cast"),
    ("x.npy", saved(np.save, np.zeros(2, "f4,f4")), None, "cannot cast"),
    ("x.npy", saved(np.save, np.uint8([200])), "int4", "from 0 to 15"),
    ("x.npy", npy_header((10**15,)), None, "4,000,000,000,000,128 bytes"),
    ("x.npy", npy_header((0, 10**30)), None, "impossible shape"),
    ("x.npy", npy_header((-1,)), None, "impossible shape"),
    ("x.npz", zipped("a.npy", npy_header((10**15,))), None, "truncated"),
    ("x.npz", zipped("notes.txt", b"hello"), None, "not an array"),
    ("x.npz", saved(np.savez, ONES)[:-30], None, "truncated"),
    ("x.npz", saved(np.savez, np.array([{}])), None, "pickled"),
    ("x.npz", saved(np.savez, ONES, ONES), None, "holds 2 tensors"),
    ("x.safetensors", safetensors.numpy.save({"x": ONES})[:-1], None, "truncated"),
    ("x.safetensors", b"\xff" * 64, None, "not a safetensors file"),
    ("x.safetensors", b"version https://git-lfs.github.com/spec/v1\n", None, "git lfs pull"),
    ("x.safetensors", one_byte_checkpoint("F8_E4M3FNUZ", {}), None, "F8_E4M3FNUZ, a type that npusim lacks"),
    ("x.safetensors", one_byte_checkpoint("U8", {"npusim.tensors": "["}), None, "Remove that key"),
    ("x.bin", b"abcd", None, "--from"),
    ("x.bin", b"abc", "float16", "not a whole number"),
    ("x.bin", saved(np.save, ONES), "float32", "Rename"),
    ("pytorch_model.bin", zipped("archive/data.pkl", b"."), "uint8", "pickle"),
    ("pytorch_model.bin", pickle.dumps(0x1950A86A20F9469CFC6C, 2), None, "pickle"),
    *[("x.bin", pickle.dumps(x, n), "uint8", "pickle") for n in (2, 3, 4, 5) for x in (ONES, {"w": ONES})],
    ("x.PTH", b"anything", None, "pickle"),
    ("x.onnx", b"anything", None, "must end in"),
    ("x.csv", "1,2".encode("utf-16"), None, "UTF-8"),
]


@pytest.mark.parametrize(("name", "data", "src", "message"), BAD_FILES, ids=[case[3] for case in BAD_FILES])
def test_a_bad_file_gets_its_cause(tmp_path, name, data, src, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(NpusimError, match=message) as error:
        read_tensor(tmp_path / name, src)
    assert name in str(error.value)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
def test_damage_anywhere_gives_our_error_or_a_tensor(tmp_path, suffix):
    write_tensor(path := tmp_path / f"x{suffix}", sample(TYPES["int4"], (3,)))
    good = path.read_bytes()
    for at in range(len(good)):
        path.write_bytes(good[:at])
        with pytest.raises(FileError):
            read_tensor(path)
        for flip in (0x01, 0x0C, 0xFF):
            path.write_bytes(good[:at] + bytes([good[at] ^ flip]) + good[at + 1 :])
            try:
                assert read_tensor(path).array.size <= 3
            except NpusimError as error:
                assert path.name in str(error)


@pytest.mark.parametrize(
    ("name", "names", "size", "message"),
    [
        ("x.pt", ["a"], 1, "must end in"),
        ("x.npy", ["a", "b"], 1, "one tensor, not 2"),
        ("x.npz", ["a", "a"], 1, "same name"),
        ("x.npz", ["a\0"], 1, "cannot hold"),
        ("x.safetensors", ["__metadata__"], 1, "cannot hold"),
        ("x.bin", ["a"], 0, "no elements"),
    ],
)
def test_writing_is_refused_before_any_work(tmp_path, name, names, size, message):
    entries = [Entry(name, TYPES["int8"], (size,)) for name in names]
    with pytest.raises(UsageError, match=message), write_tensors(tmp_path / name, entries):
        pytest.fail("the work began")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
@pytest.mark.parametrize("written", ["a", "ba", "abc"])
def test_the_wrong_tensors_leave_no_file(tmp_path, suffix, written):
    entries = [Entry(name, TYPES["float32"], (9,)) for name in "ab"]
    with pytest.raises(UsageError), write_tensors(tmp_path / f"x{suffix}", entries) as write:
        for name in written:
            write(name, typed(ONES))
    assert not list(tmp_path.iterdir())
