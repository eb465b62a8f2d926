"""What a trace's statements mean, and what is said when they are wrong."""

import contextlib
import random
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import NpusimError, UsageError
from npusim.frontends.trace import run_trace
from npusim.program import Loop, unrolled
from npusim.trace import TraceError, read_trace

ROOT = Path(__file__).parents[2]
HEAD = "tensor x float32 [64]\nlaunch k\nbuffer a float32 [64]\n"  # the next line is line 5


def program_of(path, **options):
    return read_trace(path, **options).recordings[0].programs[0]


def expressions(depth=3):
    atoms = st.sampled_from(["core", "i", "1", "2", "3", "7", "16"])
    if not depth:
        return atoms
    inner, divisor = expressions(depth - 1), st.sampled_from("2358")
    return (
        atoms
        | st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "<", ">=", "==", "and", "or"]), inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("({} {} {})".format, inner, st.sampled_from(["%", "//"]), divisor)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
    )


@settings(max_examples=150)
@given(expressions(), expressions(), st.integers(1, 5), st.integers(0, 40))
def test_kept_loops_and_groups_mean_what_python_computes(tmp_path_factory, offset, code, blocks, turns):
    path = tmp_path_factory.mktemp("trace") / "loop.trace"
    body = f"for i in 2..{turns}\nset_value x[{offset}], code=({code}) % 256\nend"
    path.write_text(f"npusim-trace 1\ntensor x uint8 [64]\nlaunch k, blocks={blocks}\n{body}\nend")
    for core, body in program_of(path).bodies():
        got = [(store.element.address(core, turn), store.code) for store, turn in unrolled(body)]
        assert got == [eval(f"({offset}), ({code}) % 256", {"core": core, "i": i}) for i in range(2, turns)]


def test_a_loop_over_two_buffers_stays_one_loop_in_one_group():
    (group,) = program_of(ROOT / "traces/double_buffer.trace", parameters={"n": "64M"}).groups
    assert max(item.count for item in group.body if isinstance(item, Loop)) == 64 * 2**20 // 8 // 4096 // 2


def test_parameters_chips_and_overrides(trace):
    path = trace("chip Ascend910B4\nset cores = 6\nparam a = 2K\nparam b = a / 4\nlaunch k, blocks=chip.cores\nend")
    assert read_trace(path).parameters == {"a": 2048, "b": 512}
    assert read_trace(path, parameters={"a": "1M"}).parameters == {"a": 2**20, "b": 2**18}
    assert program_of(path).blocks == 6
    assert program_of(path, overrides={"cores": 3}).blocks == 3
    assert program_of(path, chip="atlas-inference").blocks == 8
    with pytest.raises(UsageError, match="Unknown parameter 'c'"):
        read_trace(path, parameters={"c": 1})
    with pytest.raises(UsageError, match="parameter a cannot be '1 2'"):
        read_trace(path, parameters={"a": "1 2"})


def test_inputs_come_from_the_seed_and_outputs_start_at_zero(trace):
    path = trace(f"tensor y float32 [64]\n{HEAD}copy a, x, count=8\nbarrier ALL\ncopy y, a, count=8\nend")
    first, again, other = (run_trace(path, seed=seed).tensors for seed in (1, 1, 2))
    assert first["x"].array.tolist() == again["x"].array.tolist() != other["x"].array.tolist()
    assert first["y"].array.tolist() == first["x"].array[:8].tolist() + [0] * 56


@pytest.mark.parametrize(
    ("inputs", "wording"),
    [
        ({"y": np.zeros(64, np.float32)}, "Unknown tensor 'y'"),
        ({"x": np.zeros(63, np.float32)}, "declares 64 elements for x, but the array has 63"),
        ({"x": np.zeros(64)}, "declares x as float32, but the array holds float64"),
        ({"x": np.zeros(64, np.int32)}, "declares x as float32, but the array holds int32"),
    ],
)
def test_an_input_that_does_not_fit_is_refused(trace, inputs, wording):
    with pytest.raises(UsageError, match=wording):
        run_trace(trace(HEAD + "end"), inputs=inputs)


def test_a_trace_as_editors_save_it_reads_like_a_clean_one(tmp_path):
    clean = ROOT / "traces/quantise_int8.trace"
    text = "# a title\n\n" + clean.read_text().upper().replace("    ", "\t").replace(",", " , ").replace(
        "\n", " \r\n\r\n"
    )
    (tmp_path / "saved.trace").write_bytes(text.encode("utf-8-sig"))
    x = np.linspace(-4, 4, 8192, dtype=np.float32)
    saved = run_trace(tmp_path / "saved.trace", inputs={"X": x}).tensors["Y"]
    assert saved.array.tolist() == run_trace(clean, inputs={"x": x}).tensors["y"].array.tolist()


@pytest.mark.parametrize(
    ("text", "line", "column", "wording"),
    [
        (HEAD + "cst a, a", 5, 1, "Did you mean 'cast'"),
        (HEAD + "copy a x, count=8\nend", 5, 8, "Expected ',' or the end of the line, but found 'x'"),
        (HEAD + "copy a, x[8, count=8\nend", 5, 12, "Expected ']'"),
        (HEAD + "copy a, xx, count=8\nend", 5, 9, "Did you mean 'x'"),
        (HEAD + "copy a, x\nend", 5, 1, "Expected either count= in elements or length= in bytes"),
        (HEAD + "copy a, x, cuont=8\nend", 5, 12, "Did you mean 'count'"),
        (HEAD + "copy a, x, count=5 / 2\nend", 5, 18, "Expected a whole number, but this is 2.5"),
        (HEAD + "copy a, x, count=1 // 0\nend", 5, 23, "Expected a divisor other than 0"),
        (HEAD + "cast a, a, count=8\nend", 5, 1, "Expected mode="),
        (HEAD + "cast a, a, count=8, mode=nearest\nend", 5, 26, "Unknown rounding mode"),
        (HEAD + "add a, a, count=8\nend", 5, 1, "Expected 'add DST, SRC0, SRC1'"),
        (HEAD + "muls a, a, count=8, scalar=0,5\nend", 5, 30, "a decimal takes a point"),
        (HEAD + "set_flag MTE2V\nend", 5, 10, "Did you mean 'MTE2_V'"),
        (HEAD + "for i in 0..4\nend", 3, 1, "Expected 'end' to close this launch"),
        (HEAD + "cores 0..2\nend\nend", 5, 10, "Expected an end from 1 to 1"),
        (HEAD + "tensor y int8 [1]\nend", 5, 1, "belongs outside a launch"),
        ("param n = __import__('os')", 2, 11, "Unknown function"),
        ("tensor x float33 [8]", 2, 10, "Did you mean 'float32'"),
        ("chip atlas-a9", 2, 6, "Unknown chip"),
        ("set memory_gb = 1", 2, 5, "Did you mean 'memory_gbs'"),
        ("tensor x int4 [8]\nlaunch k\nget_value x[1]\nend", 4, 13, "Expected an even index"),
        (HEAD + "for i in 0..1000001\nend\nend", 5, 13, "at most 1,000,000 iterations"),
        (HEAD + "for i in 0..9999\nfor j in 0..9999\nget_value x[i * j % 7]\nend\nend\nend", 6, 13, "10,000,000 st"),
        (HEAD + "if 1\n" * 16, 20, 1, "nest at most 16 deep"),
        ("param n = " + "(" * 17 + "1" + ")" * 17, 2, 28, "nest at most 16 deep"),
        ("param n = 1" + "+1" * 300, 2, 408, "at most 400 tokens"),
        ("let a = 1G * 1G * 1G\nlet b = a * a", 3, 9, r"at most 2\^128"),
        ("tensor x float32 [1M, 1M]", 2, 18, "64 GiB"),
        ("launch k, blocks=64K\nend", 2, 18, "from 0 to 65,535"),
    ],
)
def test_an_error_gives_the_line_the_column_and_what_was_expected(trace, text, line, column, wording):
    with pytest.raises(TraceError, match=wording) as caught:
        read_trace(trace(text))
    assert f"kernel.trace:{line}:{column}: " in str(caught.value)


@pytest.mark.parametrize(
    ("text", "wording"),
    [("", "first line"), ("My kernel\nnpusim-trace 1", "first line"), ("npusim-trace 2", "later npusim")],
)
def test_the_header_is_checked(tmp_path, text, wording):
    (tmp_path / "k.trace").write_text(text)
    with pytest.raises(TraceError, match=wording):
        read_trace(tmp_path / "k.trace")


def test_more_data_than_a_run_can_hold_is_refused_but_can_be_timed(trace):
    path = trace("tensor x float32 [4G]\nlaunch k\nend")
    with pytest.raises(UsageError, match="at most 8 GiB"):
        run_trace(path)
    assert run_trace(path, values=False).results[0].cycles > 0


ODD_TOKENS = [
    *"0 -1 1 3 0.5 255 65536 1G 1e999 nan 99999999999999999999999 0x 1_ end else if for core blocks as until".split(),  # noqa: SIM905
    *["int4", "complex128", "bool", "[]", "[1, 2]", '"', '""', "(", "]", "..", "@", "=", ",", "\n", "\0", "é", "#", ""],
]
SAMPLES = [
    (ROOT / name).read_text()
    for name in ("tests/trace/version_1.trace", "traces/masked_strided.trace", "traces/packed_int4.trace")
]


def damaged(rng):
    tokens = re.findall(r"\w+|\W", re.sub("#.*", "", rng.choice(SAMPLES)))
    words = [token for token in tokens if token.strip()]
    for _ in range(rng.randint(1, 3)):
        numbers_only = rng.random() < 0.6  # these get past the parser, and reach the machine
        at = rng.choice(
            [i for i, token in enumerate(tokens) if token.isdigit() or (token.strip() and not numbers_only)]
        )
        tokens[at] = rng.choice(ODD_TOKENS[:7] if numbers_only else rng.choice([ODD_TOKENS, words]))
    text = "".join(tokens)
    return text[: rng.randrange(len(text))] if rng.random() < 0.05 else text


@pytest.mark.parametrize("seed", range(4))
def test_damaged_text_runs_or_gets_a_clear_error(tmp_path, seed):
    rng, refused = random.Random(seed), 0
    for _ in range(80):
        (tmp_path / "k.trace").write_text(damaged(rng), encoding="utf-8")
        allow = rng.choice([[], ["out-of-bounds", "misaligned", "unsupported", "overlap", "repeat-limit", "race"]])
        try:
            run_trace(tmp_path / "k.trace", allow=allow)
        except NpusimError as error:
            refused += 1
            assert 20 < len(str(error)) < 20_000
    assert 20 < refused < 80


@settings(max_examples=200)
@given(st.text(max_size=60))
def test_any_line_at_all_is_read_or_refused(tmp_path_factory, line):
    path = tmp_path_factory.mktemp("trace") / "k.trace"
    path.write_text(f"npusim-trace 1\n{HEAD}copy {line}\nend", encoding="utf-8")
    with contextlib.suppress(TraceError):
        assert program_of(path).name == "k"
