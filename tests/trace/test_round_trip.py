"""A run that is written as a trace gives the same bytes and cycles again."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import npusim
from npusim.chips import products
from npusim.frontends.trace import run_trace, write_trace
from npusim.numerics import TYPES, TypedArray
from npusim.trace import read_trace
from npusim.trace.spelling import MNEMONICS

HERE = Path(__file__).parent
STORED = HERE / "version_1.trace"


@settings(max_examples=120)
@given(
    st.sampled_from(products()),
    st.sampled_from(list(TYPES.values())),
    st.sampled_from(list(TYPES.values())),
    st.sampled_from([(), (0, 3), (7,), (33, 65), (5001,)]),
    st.fixed_dictionaries(
        {"cache": st.sampled_from(["auto", "dirty", "bypass"])},
        optional={"cores": st.just(1), "tile": st.just(64), "buffers": st.integers(1, 3)},
    ),
)
def test_a_cast(tmp_path_factory, chip, src, dst, shape, tuning):
    api = "aclnn" if npusim.check(src, dst, chip=chip).supported else "vector"
    assume(npusim.check(src, dst, chip=chip, api=api).verdict != "unsupported")
    x = TypedArray(npusim.convert(np.random.default_rng(0).normal(0, 50, shape), src), src)
    result, path = npusim.cast(x, dst, chip=chip, api=api, **tuning), tmp_path_factory.mktemp("trace") / "cast.trace"
    write_trace(result, path)
    again = run_trace(path, inputs={"x": x})
    assert again.tensors["y"].array.tobytes() == result.output.tobytes()
    assert (again.results[0].cycles, again.results[0].findings) == (result.cycles, [])


@pytest.mark.parametrize("shortcuts", [True, False])
def test_a_large_estimate_keeps_its_loops_and_its_chip(tmp_path, shortcuts):
    chip = npusim.load_chip("Ascend910B4", {"memory_gbs": 333.5, "name": "my card", "cast_rates.float32.float16": 8})
    result = npusim.estimate("fp32", "fp16", "4099x4097", chip=chip, cache="cold", shortcuts=shortcuts)
    write_trace(result, tmp_path / "large.trace")
    (again,) = run_trace(tmp_path / "large.trace", values=False).results
    assert (again.cycles, again.chip.name) == (result.cycles, "my card")
    assert len((tmp_path / "large.trace").read_text().splitlines()) < 250


@pytest.mark.parametrize("path", [STORED, *sorted((HERE.parents[1] / "traces").glob("*.trace"))], ids=lambda p: p.stem)
def test_a_written_trace(tmp_path, path):
    allow = ["race"] if path == STORED else []
    first = run_trace(path, seed=5, allow=allow)
    write_trace(first.results, tmp_path / "again.trace")
    second = run_trace(tmp_path / "again.trace", seed=5, allow=allow)
    assert [result.cycles for result in second.results] == [result.cycles for result in first.results]
    for name, tensor in first.tensors.items():
        assert second.tensors[name].array.tobytes() == tensor.array.tobytes(), name


def test_the_stored_version_1_trace_still_opens_whole():
    """Users keep traces, so this file is never edited; a new statement gets a new line at most."""
    x = np.arange(64, dtype=np.float32) - 20.5
    run = run_trace(STORED, inputs={"x": x}, allow=["race"])
    (race,) = (finding for result in run.results for finding in result.findings)
    assert race.facts["event"] == "S_MTE3"  # the first release missed that its set_value needs a flag
    assert run.tensors["sums"].array.tolist() == [32] * 64
    assert run.results[0].chip.memory_gbs == 1000
    np.testing.assert_array_equal(run.tensors["layer 0/y"].array.reshape(-1), np.floor(x))
    np.testing.assert_array_equal(run.tensors["z"].array[:3], [2 * 42.5, 2 * 42.5, 1.5])
    assert read_trace(STORED).parameters == {"n": 64, "gain": 2.0}


def test_the_stored_trace_uses_every_instruction_that_is_not_a_row():
    """tests/isa/test_table.py writes and reads every row."""
    used = {line.split()[0] for line in STORED.read_text().splitlines() if line.strip()}
    assert MNEMONICS.keys() - {row.mnemonic for row in npusim.isa.TABLE.values()} <= used


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("host_copy y, length=4\nlaunch k\nend", "Expected two tensors"),
        ("host_copy y[9], x, length=0\nlaunch k\nend", "Expected a place within y"),
        ("host_copy y[7], x, length=8\nlaunch k\nend", "a length in bytes"),
        ("launch k\nend\nhost_copy y, x, length=8", "Expected a launch after"),
    ],
)
def test_a_wrong_host_copy(trace, line, expected):
    with pytest.raises(npusim.NpusimError, match=expected):
        run_trace(trace(f"tensor x float32 [8]\ntensor y float32 [8]\n{line}"))
