"""C++ kernels that are launched from Python, against NumPy and against their Python twin."""

import struct

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.frontends import asc
from tests.cpp.helpers import EXAMPLES, kernels_of

X = np.random.default_rng(0).integers(-40, 40, 256).astype(np.float32) / 4


def padded(values):
    return np.pad(np.ravel(values), (0, 256 - np.size(values)))


@pytest.fixture
def styles():
    return kernels_of("styles.cpp")


@pytest.mark.parametrize(
    ("name", "dtype"), [("float", np.float32), ("half", np.float16), ("bfloat16_t", ml_dtypes.bfloat16)]
)
def test_a_quantiser_in_a_class_template(styles, name, dtype):
    x = np.random.default_rng(1).normal(size=(7, 50)).astype(dtype)
    y, scales = np.zeros(x.shape, np.int8), np.zeros(7, np.float32)
    result = getattr(styles, f"quantise_{name}")[3](x, y, scales, struct.pack("<IIf", 7, 50, 127))
    wide = x.astype(np.float32)
    expected = np.abs(wide).max(axis=1) / np.float32(127)
    assert (result.findings, result.cores) == ([], 3)
    np.testing.assert_array_equal(scales, expected)
    np.testing.assert_array_equal(y, np.rint(wide * (1 / expected)[:, None]))


def _softmax(rows):
    powers = np.exp(rows - rows.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


FORMS = [
    np.where(np.arange(256) % 2, 0, X + X),
    X * 1.5,
    padded(np.abs(X[:100])),
    X * X,
    X + 3,
    np.where(X > 0, X, 7),
    padded(X.reshape(4, 64).max(axis=1)),
    padded(X.reshape(4, 64).sum(axis=1)),
    np.repeat(X[:32], 8),
    np.r_[X[1::2], np.zeros(127), 128],
    np.repeat(X[:8], 32),
    padded(X.reshape(8, 32).sum(axis=1)),
    np.floor(X),
    np.tile(X[:64], 4),
    padded(X.sum()),
    1 / (1 + np.exp(-X)),
    2 + np.arange(256) / 2,
    _softmax(X.reshape(8, 32)).ravel(),
    padded(X[:128].reshape(16, 8).T),
    2 * X,
    padded(X.reshape(8, 32)[:, :30].sum(axis=1)),
    padded(X[:10].sum()),
    padded(X[1::2]),
    np.floor(X) / 2,
    padded([1, 3, 60, 65504]),
    X**3,
    np.cos(np.sin(X)),
    padded(2 * X[:100]),
    np.sign(X),
    _softmax(X.reshape(8, 32)).ravel(),
    padded(X[:100].sum()),
    (X.view(np.uint32) & 0xFFC00002).view(np.float32),
]


@pytest.mark.parametrize("which", range(len(FORMS)))
def test_the_forms_of_vector_calls(styles, which):
    y = np.ones(256, np.float32)
    assert styles.forms[1](X, y, which).findings == []
    np.testing.assert_allclose(y, FORMS[which], rtol=1e-5)


def test_a_copy_by_slices(styles):
    y = np.zeros((2, 16), np.float32)
    assert styles.slices[1](X, y).findings == []
    np.testing.assert_array_equal(y, X.reshape(8, 32)[1::4, np.r_[:8, 24:32]])


def test_the_library_quantisers(styles):
    codes, halves = np.zeros(256, np.int8), np.zeros(256, np.float16)
    styles.library_quantiser[1](X, codes)
    styles.library_dequantiser[1](X, halves)
    np.testing.assert_array_equal(codes, np.rint(2 * X + 1))
    np.testing.assert_array_equal(halves, (np.rint(X).reshape(8, 32) * X[:32]).astype(np.float16).ravel())


def test_the_language_converts_to_16_bit_floats_as_numpy_does(styles):
    ties = [1 + 2.0**-11, 1 + 3 * 2.0**-11, 1 + 2.0**-8, 65519.9, 65520, 2.0**-25, 1.5 * 2.0**-24, 1e-40, np.inf, -0.0]
    random = np.random.default_rng(2).normal(size=200) * 2.0 ** np.linspace(-30, 20, 200)
    x = np.array([*ties, *random], np.float32)
    halves, brains, back = np.ones(x.size, np.float16), np.ones(x.size, ml_dtypes.bfloat16), np.ones_like(x)
    styles.convert[1](x, halves, brains, back, x.size)
    with np.errstate(over="ignore"):
        assert halves.tobytes() == x.astype(np.float16).tobytes()
    assert brains.tobytes() == x.astype(ml_dtypes.bfloat16).tobytes()
    assert back.tobytes() == halves.astype(np.float32).tobytes()


def test_what_only_the_vendors_compiler_takes_is_repaired():
    y = np.zeros(8, np.float32)
    kernels_of("repairs.cpp").repaired[2](np.array([1.5], np.float16), y)
    assert y.tolist() == [1.5, 2.25, 7, np.float16(1.5 / 7), 1, 5, 123, 1]


def test_an_instance_of_a_template(styles):
    x = np.arange(5, dtype=np.int16)
    styles["times<int16_t, 3>"][1](x, 4)
    assert x.tolist() == [0, 3, 6, 9, 4]


def test_each_block_keeps_its_ub_across_sync_all(styles):
    sums = np.zeros(8, np.int32)
    assert styles.add_up[4](np.zeros(32, np.int32), sums).findings == []
    assert sums.tolist() == [100 + 10 * 10] * 8


def test_a_bound_queue_and_filling_gm(styles):
    y = np.zeros(12, np.float32)
    assert styles.passes_through[1](X, y).findings == []
    assert y.tolist() == [*X[8:16], -1, -1, -1, 0]


def test_a_block_can_poll_through_a_pointer(styles):
    flags = np.zeros(64, np.int32)
    assert styles.poll[3](flags).findings == []
    assert (flags[0], flags[32]) == (5, 6)


def test_a_mixed_kernel_starts_two_vector_cores_for_each_block(styles):
    y = np.zeros(64, np.int32)
    styles.pairs[2](y)
    assert y[::16].tolist() == [0, 1, 10, 11]


def test_printing(styles, capsys):
    styles.prints[1](np.array([1.5, -2, 3], np.float16))
    assert capsys.readouterr().out.splitlines() == [
        "[AIV Block 0/1] first 1.500000 of 3",
        "[AIV Block 0/1] plain",
        "DumpTensor: desc=5, addr=0, data_type=float16, position=GM, dump_size=3",
        "[[1.500000, -2.000000],",
        "[3.000000, -]]",
    ]


def test_torch_tensors_change_in_place(styles):
    torch = pytest.importorskip("torch")
    y = torch.zeros(256)
    styles.forms[1](torch.from_numpy(X), y, 3)
    np.testing.assert_array_equal(y.numpy(), X * X)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda k: k.froms, "Did you mean 'forms'"),
        (lambda k: k.times, "is a template"),
        (lambda k: k["times<int, 1>; int x"], "Unknown kernel"),
        (lambda k: k.forms(X, X, 0), "number of blocks"),
        (lambda k: k.forms[1](X, X), r"takes 3 arguments \(x, y, which\), not 2"),
        (lambda k: k.forms[1](X, 3, 0), "y takes an array, not int"),
        (lambda k: k.forms[1](X, X, 0.5), "which takes a number of int32, not float"),
        (lambda k: k.forms[1](X, X, 2**40), "cannot hold"),
        (lambda k: k.quantise_half[1](X, X, X, b"short"), "has 12 bytes, not 5"),
    ],
)
def test_a_wrong_launch_is_explained(styles, call, words):
    with pytest.raises(npusim.NpusimError, match=words):
        call(styles)


@asc.jit
def to_half(x, y, total: asc.ConstExpr[int], tile: asc.ConstExpr[int]):
    share = total // 8
    start = asc.get_block_idx() * share
    source, target = asc.GlobalTensor(), asc.GlobalTensor()
    source.set_global_buffer(x + start, share)
    target.set_global_buffer(y + start, share)
    pipe = asc.TPipe()
    inputs = asc.TQue(asc.TPosition.VECIN, 1)
    outputs = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, 2, tile * 4)
    pipe.init_buffer(outputs, 2, tile * 2)
    for offset in range(0, share, tile):
        wide = inputs.alloc_tensor(asc.float32)
        asc.data_copy(wide, source[offset:], tile)
        inputs.enque(wide)
        wide = inputs.deque(asc.float32)
        narrow = outputs.alloc_tensor(asc.float16)
        asc.cast(narrow, wide, asc.RoundMode.CAST_RINT, tile)
        outputs.enque(narrow)
        inputs.free_tensor(wide)
        narrow = outputs.deque(asc.float16)
        asc.data_copy(target[offset:], narrow, tile)
        outputs.free_tensor(narrow)


def test_a_kernel_and_its_python_twin_give_the_same_bytes_findings_and_cycles():
    kernels, tile = (
        npusim.load_kernels(EXAMPLES / "cast.asc", define={"TILE": 1000, "MODE": 1}),
        1000,
    )  # no whole blocks of half
    x = np.random.default_rng(3).normal(size=8 * 4 * tile).astype(np.float32)
    runs = []
    for launch, more in ((kernels.to_half, ()), (to_half, (tile,))):
        y = np.zeros(x.size, np.float16)
        with npusim.device():
            result = launch[8](x, y, x.size, *more)
        runs.append((y.tobytes(), [(each.kind, each.count, each.facts) for each in result.findings], result.cycles))
    assert runs[0] == runs[1]
    assert [kind for kind, _, _ in runs[0][1]] == ["dropped-tail"]
