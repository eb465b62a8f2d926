import json
import os
from pathlib import Path

import numpy as np
import pytest

TRACES = Path(__file__).parents[2] / "traces"
SCRIPT = """
import sys
import numpy as np
import asc

@asc.jit
def fill(y):
    out = asc.GlobalTensor()
    out.set_global_buffer(y)
    out.set_value(0, 7)

y = np.zeros(16, np.int32)
for _ in range(int(sys.argv[2])):
    fill[1](y)
print("got", y[0], sys.argv[1:])
"""


def test_a_trace_takes_inputs_and_parameters_and_gives_outputs(cli):
    Path("x.csv").write_text("0.5\n-1.25\n1e9\n")
    done = cli("run", TRACES / "ragged_tail.trace", "--param", "n=3", "--input", "x=x.csv", "--output", "y=y.bin")
    assert done.exit_code == 0 and "ragged_tail, 6 cores" in done.stdout
    assert np.fromfile("y.bin", np.uint16).tolist() == [0x3F00, 0xBFA0, 0x4E6E]


def test_a_race_fails_the_run_and_shows_both_lines(cli):
    done = cli("run", TRACES / "broken/missing_flag.trace", "--output", "y=y.npy", "--json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.exit_code, finding["kind"], os.listdir()) == (1, "race", [])
    assert [location["line"] for location in finding["locations"]] == [13, 12]
    assert "missing_flag.trace:12  copy xs, x, count=4096" in done.stderr


def test_allow_and_strict_change_the_status(cli):
    allowed = cli("run", TRACES / "broken/missing_flag.trace", "--allow", "race")
    assert allowed.exit_code == 0 and "warning[race]" in allowed.stdout
    assert cli("run", TRACES / "broken/dropped_tail.trace").exit_code == 0
    assert cli("run", TRACES / "broken/dropped_tail.trace", "--strict").exit_code == 1


def test_an_emitted_estimate_gives_the_same_cycles(cli):
    estimate = cli("estimate", "--from", "fp32", "--to", "bf16", "--shape", "3M", "--emit", "e.trace", "--json")
    for extra in ([], ["--timing-only"]):
        assert (
            json.loads(cli("run", "e.trace", "--json", *extra).stdout)["cycles"]
            == json.loads(estimate.stdout)["cycles"]
        )


@pytest.mark.parametrize(
    ("arguments", "wording"),
    [
        ("--output z=z.npy --output y=y.npy", "Unknown tensor 'z'"),
        ("--output y=y.npy --output x=x.pdf", "Cannot tell the format"),
        ("--input x=none.npy", "does not exist"),
        ("--param m=1", "Unknown parameter 'm'"),
        ("--timing-only --output y=y.npy", "moves no data"),
        ("-- 5", "--param NAME=VALUE"),
    ],
)
def test_bad_usage_leaves_nothing(cli, arguments, wording):
    done = cli("run", TRACES / "packed_int4.trace", *arguments.split())
    assert (done.exit_code, os.listdir()) == (2, []) and wording in done.stderr


def test_a_script_gets_its_arguments_and_keeps_out_of_the_json(cli):
    Path("kernel.py").write_text(SCRIPT)
    done = cli("run", "kernel.py", "--chip", "atlas-350", "--json", "--", "--times", 2)
    answer = json.loads(done.stdout)
    assert "got 7 ['--times', '2']" in done.stderr
    assert (answer["chip"], len(answer["launches"])) == ("atlas-350", 2)
    assert answer["cycles"] == sum(launch["cycles"] for launch in answer["launches"])
    assert "fill, 1 core" in cli("run", "kernel.py", "--", "--times", 2).stdout
    assert "launched no kernel" in cli("run", "kernel.py", "--", "--times", 0).stderr


def test_a_scripts_own_failure_shows_only_its_own_lines(cli):
    Path("kernel.py").write_text("x = 1\nassert x == 2, 'mismatch'\n")
    done = cli("run", "kernel.py")
    assert done.exit_code == 1 and "AssertionError: mismatch" in done.stderr
    assert done.stderr.count("File ") == 1


def test_lines_of_a_report_agree_with_each_other(cli, trace):
    twice = "launch k\nbuffer b float32 [8192]\nduplicate b, count=8192, scalar=1\nend\n" * 2
    text = cli("run", trace(twice)).stdout
    assert "launch is the largest single cost" in text and "100%" not in text
    small = cli("estimate", "--from", "fp32", "--to", "fp16", "--shape", "2048", "--cores", "1").stdout
    assert "up to 2,048 elements, 2 buffers sized for 16,384, 192 KiB" in small
    assert "AI Core" not in cli("check", "int64", "float32", "--chip", "310p").stdout
