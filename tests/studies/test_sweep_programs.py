"""Sweeps of users' own programs."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import npusim

SCRIPT = """
import os, sys
import asc2, numpy as np

tile = int(sys.argv[1].removeprefix("--tile="))
assert tile != 7, "not seven"
if tile == 9:
    os._exit(3)
print("this is not shown")

@asc2.jit
def kernel(x, y, tile: asc2.ConstExpr):
    for i in asc2.range(x.size // tile):
        values = asc2.copy_in(asc2.global_tensor(x, [x.size]), [i * tile], [tile])
        asc2.copy_out(values.to(asc2.float16), asc2.global_tensor(y, [x.size]), [i * tile])

kernel[1](np.ones(65536, np.float32), np.zeros(65536, np.float16), tile)
"""


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "mine" / "kernel.py").parent.mkdir()
    path.write_text(SCRIPT)
    return path


def test_each_row_is_what_a_run_gives_or_why_it_failed(cli, script):
    done = cli(
        "sweep", script, "--vary", "tile=2K,64K,7,9", "--chip", "950", "--jobs", 2, "--json", "--", "--tile={tile}"
    )
    rows = json.loads(done.stdout)["rows"]
    assert done.exit_code == 0 and [row["tile"] for row in rows] == [2048, 65536, 7, 9]
    assert rows[0]["cycles"] == npusim.run_script(script, ["2048"], chip="950")[0].cycles
    assert rows[1]["reason"].startswith("ub-overflow: ") and rows[1]["time_us"] is None
    assert [row["reason"] for row in rows[2:]] == [
        "The program ended with status 1: AssertionError: not seven",
        "The program ended with status 3.",
    ]


def test_a_worker_with_threads_and_without_the_script(script):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, *args):
            shutil.rmtree(script.parent, ignore_errors=True)
            return super().submit(*args)

    expected = [npusim.run_script(script, ["4096"], overrides={"clock_mhz": clock})[0].time_us for clock in (900, 1800)]
    with Elsewhere(2) as executor:
        found = npusim.sweep(
            program=script,
            arguments=["{tile}"],
            parameters={"tile": "4K"},
            vary={"clock_mhz": "0.5x,1x"},
            chip="atlas-a2",
            executor=executor,
        )
    assert [row["time_us"] for row in found.rows] == expected


@pytest.mark.parametrize(
    ("words", "wording"),
    [
        ("--vary tile=2K,4K", "Nothing uses tile. Write {tile}"),
        ("--vary chip=a2,950 -- {tile}", "{tile} has no value"),
        ("--vary tile=2K,2048 -- {tile}", "has the value 2048 twice"),
        ("--vary memory_gbs=1x,2x -- 64", "Name the chip with --chip"),
        ("--vary chip=a2 --to float16", "--to belongs to the cast operator"),
        ("--vary chip=a2 --csv SCRIPT", "kernel.py"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(cli, script, words, wording):
    done = cli("sweep", script, *(script if word == "SCRIPT" else word for word in words.split()))
    assert done.exit_code == 2 and wording in done.stderr and Path(script).read_text() == SCRIPT
