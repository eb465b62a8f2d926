"""The 950's register API."""

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.numerics import parse_type
from tests.cpp.helpers import EXAMPLES, errors_of, kernels_of, line_of


def run(name, *registers, dtype=None, more=()):
    """Each input starts a register of its own. Returns the output and the findings."""
    x, y = np.zeros(1024, np.uint8), np.zeros(1024, np.uint8)
    for position, values in enumerate(registers):
        x[256 * position :][: values.nbytes] = values.view(np.uint8)
    with npusim.device("atlas-350"):
        result = kernels_of("registers.cpp", "atlas-350")[name][1](x, y, *more)
    return y.view(dtype or registers[0].dtype), result.findings


def fields(text, dtype):
    def code(word):
        bits = np.array(int(word, 16), dtype.storage) if word.startswith("0x") else None
        return np.array(float(word), dtype.numpy) if bits is None else bits.view(dtype.numpy)

    pairs = [field.strip().split("=") for field in text.split(";") if field]
    return [np.array([code(word) for word in words.split()]) for _, words in pairs]


def test_the_manuals_examples(shared_table):
    rows = [row for row in shared_table("reference/instruction_vectors.csv") if row["instruction"].startswith("Reg::")]
    assert len(rows) >= 17
    for row in rows:
        name, types = row["instruction"].removeprefix("Reg::").partition("(")[0], row["dtype"].split("->")
        src, dst = parse_type(types[0]), parse_type(types[-1])
        inputs, expected = fields(row["inputs"], src), fields(row["outputs"], dst)
        if name == "StoreUnAlign":
            for stage, arguments in zip(expected, [(1, False), (2, False), (2, True)], strict=True):
                found = run("unaligned_stores", *inputs, more=arguments)[0][12:]
                assert np.trim_zeros(found).tolist() == stage.tolist()
            continue
        if name == "Gather":
            inputs[1] = inputs[1].astype(np.uint16)
        mode = row["parameters"].partition(";")[0].partition("=")[2]
        found, _ = run("_".join(filter(None, [name, types[0], mode])), *inputs, dtype=dst.numpy)
        if "DIST_UNPACK" in mode and len(expected[0]) * dst.sizeof() > 256:
            found = found.view(np.uint8).astype(dst.numpy)
        assert found[: len(expected[0])].tobytes() == expected[0].tobytes(), row


def test_the_manuals_casts_to_and_from_e8m0(shared_table):
    rows = [row for row in shared_table("reference/cast_vectors.csv") if row["unit"] == "register"]
    assert len(rows) >= 11
    for row in rows:
        src, dst = (np.uint16 if row[side] == "bfloat16" else np.uint8 for side in ("src", "dst"))
        found, _ = run(f"{row['src']}_to_{row['dst']}", np.array([int(row["src_bits"], 16)], src), dtype=dst)
        assert found[0] == int(row["dst_bits"], 16), row


RANDOM = np.random.default_rng(0).normal(0, 3, 256).astype(np.float32)


def test_casts_to_and_from_four_bits():
    x = RANDOM[:128].astype(ml_dtypes.bfloat16)
    expected = x.astype(ml_dtypes.float4_e2m1fn)
    packed, _ = run("bfloat16_to_float4", x, dtype=np.uint8)
    assert packed[:64].tolist() == (expected.view(np.uint8)[0::2] | expected.view(np.uint8)[1::2] << 4).tolist()
    assert run("float4_to_bfloat16", packed[:64], dtype=x.dtype)[0][:128].tolist() == expected.astype(x.dtype).tolist()


def test_widening_by_four():
    x = np.arange(-32, 32, dtype=np.int8)
    assert run("int8_to_int32", x, dtype=np.int32)[0][:64].tolist() == x.tolist()


def test_a_traits_saturation_counts_only_once_bit_60_is_clear():
    x = np.array([1e6], np.float32)
    assert [run(name, x, dtype=np.float16)[0][0] for name in ("float32_to_float16", "saturating")] == [np.inf, 65504]


def test_both_layouts():
    x = RANDOM[:128].astype(np.float16)
    assert run("both_layouts", x)[0][:128].tolist() == (2 * x).tolist()


def test_two_registers_of_64_bit_elements():
    expected = np.floor(RANDOM[:50]).astype(np.int64) << 33
    assert run("to_int64", RANDOM[:64], dtype=np.int64)[0][:64].tolist() == [*expected, *[0] * 14]


@pytest.mark.parametrize("place", [3, 60])
def test_two_registers_are_gathered_reduced_and_moved_unaligned(place):
    x = np.random.default_rng(2).integers(-(2**40), 2**40, 64)
    x[place] = 2**41
    y, findings = run("moves_int64", x)
    assert (y[:106].tolist(), findings) == ([*x[::-1][:40], 2**41, 63 - place, 0, *x[1:]], [])


WORDS = np.random.default_rng(1).integers(-999, 999, 128).astype(np.int32)
A, B = WORDS[:64], WORDS[64:]
OTHERS = [
    np.where(A > 0, A, B),
    [A[A > 0].sum()],
    [A.min(), A.argmin()],
    A.reshape(8, 8).max(axis=1),
    np.column_stack([A, B]).ravel()[64:],
    WORDS[1::2],
    WORDS[0::2],
    A >> 2,
    A[A > 0],
    np.where(A > 0, 0, -A)[:32],
    WORDS[3:67],
    WORDS.reshape(16, 8)[::2].ravel(),
    A + A * B,
    A,
    np.full(64, A[0] + A[5]),
    A[::-1],
    np.where(A > 0, np.abs(B), 0),
    np.clip(A, 5, 500) << 3,
    A >> 2,
    (A.view(np.uint32).astype(np.int64) + B.view(np.uint32)) >> 32,
    A[B % 64],
    np.cumsum(A > 0) - (A > 0),
    np.repeat(A[:8], 8),
    np.tile(A[:8], 8),
    np.repeat(A[:32].view(np.int16), 2).view(np.int32),
    WORDS.astype(np.int16).view(np.int32),
    np.pad(np.maximum(A, 0).reshape(8, 8), [(0, 0), (0, 8)]).ravel(),
    WORDS.reshape(16, 8)[::2].ravel(),
    np.packbits(A > 0, bitorder="little").view(np.int32),
    np.unpackbits(A[2:4].view(np.uint8), bitorder="little"),
    np.r_[A[::2] > 0, np.ones(32, int)],
    np.arange(64) % 3 == 0,
    np.ones(5, int),
    [0, *A[1:6]],
]


@pytest.mark.parametrize("which", range(len(OTHERS)))
def test_other_operations(which):
    found, findings = run("others", WORDS, more=[which])
    assert (found.tolist(), findings) == (np.pad(OTHERS[which], (0, 256 - len(OTHERS[which]))).tolist(), [])


LEFT, RIGHT = RANDOM[:64], RANDOM[64:128]


@pytest.mark.parametrize(
    ("name", "expected", "tolerance"),
    [
        ("floor_of", np.floor(LEFT), 0),
        ("pairs_of", LEFT[0::2] + LEFT[1::2], 0),
        ("axpy_of", RIGHT + 2 * LEFT, 0),
        ("exp_sub_of", LEFT - RIGHT, 1e-5),
        ("muls_cast_of", (LEFT / 2).astype(np.float16), 0),
    ],
)
def test_operations_on_floats(name, expected, tolerance):
    np.testing.assert_allclose(run(name, LEFT, RIGHT)[0][: len(expected)], expected, rtol=0, atol=tolerance)


def test_a_value_that_goes_through_ub_needs_a_barrier():
    found, findings = run("normalise", RANDOM, more=[True])
    assert (found[:200].tolist(), findings) == ((RANDOM[:200] / np.abs(RANDOM[:200]).max()).tolist(), [])
    (race,) = errors_of(lambda: run("normalise", RANDOM, more=[False]))
    assert [each.line for each in race.locations] == [
        line_of("registers.cpp", x) for x in ("loads it", "stores the largest")
    ]
    assert "LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>()" in race.advice


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("misaligned", "misaligned"),
        ("overruns", "out-of-bounds"),
        ("wrong_type", "unsupported"),
        ("no_such_cast", "unsupported"),
    ],
)
def test_an_error_names_its_step(name, kind):
    (finding,) = errors_of(run, name, RANDOM)
    assert (finding.kind, finding.locations[0].line) == (kind, line_of("registers.cpp", name.replace("_", " ")))


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("in_place", []),
        ("masks_the_rest", []),
        ("stores_the_rest", ["uninitialised-read"]),
        ("never_written", ["uninitialised-read"]),
        ("wide_mask", ["portability"]),
    ],
)
def test_warnings(name, kinds):
    assert [finding.kind for finding in run(name, RANDOM)[1]] == kinds


def test_mutexes_order_pipes():
    found, findings = run("with_mutexes", RANDOM, more=[True])
    assert (found.tolist(), findings) == ((2 * RANDOM).tolist(), [])
    assert {each.kind for each in errors_of(lambda: run("with_mutexes", RANDOM, more=[False]))} == {"race"}


def test_copies_of_several_dimensions():
    transposed, looped = (run("with_loops", RANDOM, more=[each])[0][:64] for each in (True, False))
    assert transposed.tolist() == RANDOM[:64].reshape(8, 8).T.ravel().tolist()
    assert looped.tolist() == RANDOM.reshape(2, 8, 16)[:, :4, :8].ravel().tolist()


@pytest.fixture(scope="module")
def example():
    return npusim.load_kernels(EXAMPLES / "registers.cpp", chip="atlas-350")


def test_the_example_replays_from_its_trace(example, tmp_path):
    x = np.random.default_rng(2).normal(0, 50, 50_001).astype(np.float32)
    y = np.zeros(x.size, ml_dtypes.float8_e4m3fn)
    result = example.to_float8[3](x, y, x.size)
    assert (result.findings, y.tobytes()) == ([], x.astype(y.dtype).tobytes())
    npusim.write_trace(result, tmp_path / "registers.trace")
    replay = npusim.run_trace(tmp_path / "registers.trace", inputs={"x": x})
    assert (replay.results[0].cycles, replay.tensors["y"].array.tobytes()) == (result.cycles, y.tobytes())


@pytest.mark.parametrize(
    ("name", "dtype", "cycles_per_register"), [("to_half", np.float16, 1), ("to_float8", np.uint8, 2)]
)
def test_a_cast_runs_at_its_documented_rate(example, name, dtype, cycles_per_register):
    def busy(registers):
        count = 64 * registers
        return example[name][1](np.ones(count, np.float32), np.zeros(count, dtype), count).pipes["vector"].busy_cycles

    assert busy(128) - busy(28) == pytest.approx(100 * cycles_per_register)
