import csv
import json
import multiprocessing
import os
import shutil
import signal
import socket
import sys
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

import npusim
from npusim.chips import products
from npusim.frontends.trace import run_trace
from npusim.reports.sweep import sweep_report
from npusim.studies import executors
from npusim.studies.sweep import SweepFailed, SweepInterrupted, sweep
from npusim.studies.sweep.points import Workload
from npusim.studies.sweep.values import listed

TRACES = Path(__file__).parents[2] / "traces"
TRACE = TRACES / "double_buffer.trace"
SMALL = {"n": "32K", "cores": 2}
CAST = ("sweep", "--from", "fp32", "--to", "fp16", "--shape", "64x64")
GRID = {"chip": "atlas-a2,atlas-200i-a2", "cores": "1..2", "tile": "1K,1M", "memory_gbs": "1x,2x"}


def cast_sweep(vary, **options):
    return sweep("fp32", "fp16", "8K", vary=vary, **options)


def time_of(chip="atlas-a2", **tuning):
    return npusim.estimate("fp32", "fp16", "8K", chip=chip, **tuning).time_us


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1..4", [1, 2, 3, 4]),
        ("8..30:8", [8, 16, 24]),
        ("8:24:8", [8, 16, 24]),
        (" 1k .. 8K : x2 ", [1024, 2048, 4096, 8192]),
        ("1..100:*10", [1, 10, 100]),
        ("100..400:1.5x", [100, 150, 225, 338]),
        ("0.1..0.3:0.1", [0.1, 0.2, 0.3]),
        ("0.001..0.1:x10", [0.001, 0.01, 0.1]),
        ("-1..1", [-1, 0, 1]),
        ("stock, 2..3,", ["stock", 2, 3]),
        ("(4,4),[8, 8],2x2", ["(4,4)", "[8, 8]", "2x2"]),
        ("4,4;8,8", ["4,4", "8,8"]),
        ("../a.toml,1../b.toml", ["../a.toml", "1../b.toml"]),
    ],
)
def test_lists_and_ranges(text, values):
    assert listed("axis", text) == values


@pytest.mark.parametrize("text", ["4..1", "1..4:0", "1..4:-1", "1..4:x1", "0..4:x2", "1..many"])
def test_a_bad_range_says_how_to_write_one(text):
    with pytest.raises(npusim.UsageError, match=r"not a range. Write FIRST\.\.LAST"):
        listed("axis", text)


def test_rows_are_estimates_in_the_order_of_the_grid():
    found = cast_sweep({"cores": np.arange(1, 3), "tile": "stock,1K", "buffers": [1, 2]})
    grid = list(product([1, 2], ["stock", 1024], [1, 2]))
    times = [time_of(cores=c, tile=None if t == "stock" else t, buffers=b) for c, t, b in grid]
    assert [(row["cores"], row["tile"], row["buffers"]) for row in found.rows] == grid
    assert [row["time_us"] for row in found.rows] == times
    assert [row["speedup"] for row in found.rows] == [times[0] / time for time in times]
    assert [row["gbs"] for row in found.rows] == pytest.approx([8192 * 6 / time / 1000 for time in times])
    assert found.complete and found.best["time_us"] == min(times)
    json.dumps(found.to_dict())


def test_types_shapes_modes_and_cache_can_vary():
    vary = {"from": "half", "to": "INT8,int32", "round": "floor", "shape": ["64x64", (2, 8), 2048], "cache": "cold"}
    rows = sweep(vary=vary).rows
    assert [row["shape"] for row in rows[:3]] == ["64x64", "2x8", "2K"]
    for row in rows:
        expected = npusim.estimate("float16", row["to"], row["shape"], mode="floor", cache="cold")
        assert (row["from"], row["cycles"], row["bottleneck"]) == ("float16", expected.cycles, expected.bottleneck)


def test_a_multiple_is_of_each_chips_own_figure():
    rows = cast_sweep({"clock_mhz": "0.5x", "chip": "atlas-a2,ascend-950"}).rows
    for row in rows:
        slower = npusim.load_chip(row["chip"], {"clock_mhz": npusim.load_chip(row["chip"]).clock_mhz / 2})
        assert row["time_us"] == time_of(slower) > time_of(row["chip"])


def test_the_chips_cores_are_another_axis_than_the_cores_used():
    rows = cast_sweep({"chip.cores": "1,4", "cores": "2"}).rows
    assert "at most 1" in rows[0]["reason"]
    assert rows[1]["time_us"] == time_of(npusim.load_chip("atlas-a2", {"cores": 4}), cores=2)


def test_all_means_every_product():
    assert [row["chip"] for row in sweep("fp32", "fp16", 64, vary={"chip": "all"}).rows] == list(products())


def test_a_point_that_cannot_run_is_a_row_with_its_reason():
    rows = cast_sweep({"chip": "atlas-200i-a2,atlas-a2", "tile": "1M,1K"}).rows
    assert [(row["reason"] or "").partition(":")[0] for row in rows] == ["unsupported"] * 2 + ["ub-overflow", ""]
    assert [row["time_us"] is None for row in rows] == [True, True, True, False]
    assert [row["speedup"] for row in rows] == [None, None, None, 1.0]


def test_a_traces_parameters_vary():
    rows = sweep(trace=TRACE, parameters=SMALL, vary={"slots": "1,2", "tile": "2K,1000"}).rows
    for row in rows[::2]:
        (expected,) = run_trace(TRACE, parameters=SMALL | {"slots": row["slots"], "tile": 2048}).results
        assert row["time_us"] == expected.time_us
    assert rows[2]["speedup"] > 1
    assert rows[1]["reason"].startswith("double_buffer.trace:") and "whole number" in rows[1]["reason"]


def test_a_varied_parameters_default_need_not_suit_the_fixed_ones():
    options = {"trace": TRACE, "parameters": {"n": 8000}}  # the default tile does not divide it
    assert [bool(row["time_us"]) for row in sweep(**options, vary={"tile": iter([3, 1000])}).rows] == [False, True]
    with pytest.raises(npusim.NpusimError, match="whole number"):
        sweep(**options, vary={"slots": "1,2"})


def test_a_reason_is_the_same_on_a_worker_without_the_trace(tmp_path):
    trace = Path(shutil.copy(TRACES / "broken" / "missing_flag.trace", tmp_path))
    here, away = sweep(trace=trace, vary={"cache": "warm,cold"}, jobs=1, progress=lambda *_: trace.unlink(True)).rows
    assert here["reason"] == away["reason"] and " at missing_flag.trace:" in here["reason"]


def test_a_racy_trace_has_no_time_unless_the_race_is_allowed():
    racy = {"trace": TRACES / "broken" / "missing_flag.trace", "vary": {"cache": "warm"}}
    assert sweep(**racy).rows[0]["reason"].startswith("race:")
    assert sweep(**racy, allow=["race"]).rows[0]["time_us"] > 0


def test_workers_need_neither_the_trace_nor_the_chip_file(tmp_path):
    trace, chip = Path(shutil.copy(TRACE, tmp_path)), tmp_path / "mine.toml"
    chip.write_text('extends = "atlas-a2"\nclock_mhz = 900\n')
    options = {"trace": trace, "parameters": SMALL, "vary": {"chip": [chip], "tile": "1000,2K,4K"}, "jobs": 1}
    expected = sweep(**options).rows
    assert (
        sweep(**options, progress=lambda *_: [path.unlink(missing_ok=True) for path in (trace, chip)]).rows == expected
    )


@pytest.fixture(scope="module")
def serial_rows():
    return cast_sweep(GRID, jobs=1).rows


def test_every_executor_gives_the_same_rows(serial_rows):
    assert cast_sweep(GRID, jobs=2).rows == serial_rows
    with ThreadPoolExecutor(3) as threads:
        assert cast_sweep(GRID, executor=threads).rows == serial_rows
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert cast_sweep(GRID, executor=fresh).rows == serial_rows


@pytest.mark.parametrize(("seconds_a_point", "pools"), [(0.001, 0), (1.0, 1)])
def test_processes_start_only_when_they_pay(monkeypatch, serial_rows, seconds_a_point, pools):
    clock, started = iter(np.arange(1000) * seconds_a_point), []
    monkeypatch.setattr(executors, "monotonic", lambda: next(clock))
    monkeypatch.setattr(executors, "_processors", lambda: 2)
    monkeypatch.setattr(executors, "_processes", lambda workers: started.append(workers) or ThreadPoolExecutor(1))
    assert cast_sweep(GRID).rows == serial_rows
    assert started == [2] * pools


def test_a_dask_cluster_gives_the_same_rows(cli, serial_rows):
    distributed = pytest.importorskip("distributed")
    axes = [word for name, values in GRID.items() for word in ("--vary", f"{name}={values}")]
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=no_dashboard
    ) as cluster:
        command = (*CAST[:-1], "8K", *axes, "--json", "--scheduler", cluster.scheduler_address)
        assert "has no workers" in cli(*command).stderr
        cluster.scale(1)
        cluster.wait_for_workers(1)
        assert json.loads(cli(*command).stdout)["rows"] == serial_rows
        assert cluster.scheduler.n_tasks > 1


def test_a_scheduler_that_does_not_answer_is_named(cli, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and never listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        run = cli(*CAST, "--vary", "cores=1", "--scheduler", address)
    assert run.exit_code == 2 and f"Cannot reach a Dask scheduler at {address}" in run.stderr


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_interrupted_sweep_keeps_its_finished_rows(serial_rows, jobs):
    def progress(done, total):
        if (done, total) == (5, 16):
            raise KeyboardInterrupt

    with pytest.raises(SweepInterrupted) as stop:
        cast_sweep(GRID, jobs=jobs, progress=progress)
    kept = stop.value.sweep
    assert len(kept.rows) == 5 and not kept.complete
    assert all(row | {"speedup": 0} in [each | {"speedup": 0} for each in serial_rows] for row in kept.rows)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_command_writes_the_finished_rows_after_a_signal(cli, monkeypatch, number):
    measure = Workload.measure

    def signalled(self, points):
        if points[0][0][2] == 3:
            signal.raise_signal(number)
        return measure(self, points)

    monkeypatch.setattr(Workload, "measure", signalled)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    run = cli(*CAST, "--vary", "cores=1..8", "--jobs", 1, "--csv", "rows.csv", "--json")
    signal.signal(signal.SIGINT, before)
    assert run.exit_code == 130 and "Interrupted after 2 of 8 points" in run.stderr
    assert [row["cores"] for row in read_csv("rows.csv")] == ["1", "2"]
    assert json.loads(run.stdout)["complete"] is False


def test_a_broken_executor_keeps_the_finished_rows():
    class Failing(ThreadPoolExecutor):
        futures = ()

        def submit(self, work, *arguments):
            self.futures += (future := Future(),)
            if len(self.futures) == 1:
                future.set_result(work(*arguments))
            return future

    executor = Failing()
    with pytest.raises(SweepFailed, match="after 1 of 3 points") as stop:
        cast_sweep(
            {"cores": "1..3"}, executor=executor, progress=lambda *_: executor.futures[1].set_exception(OSError())
        )
    assert [row["cores"] for row in stop.value.sweep.rows] == [1]
    assert executor.futures[2].cancelled()


def test_the_table_json_and_csv_agree(cli):
    axes = ("--vary", "buffers=1,2", "--vary", "tile=256,1M", "--cores", 1)
    rows = json.loads(cli(*CAST, *axes, "--json", "--csv", "rows.csv").stdout)["rows"]
    saved = read_csv("rows.csv")
    assert [float(row["time_us"]) if row["time_us"] else None for row in saved] == [row["time_us"] for row in rows]
    verdict, _, title, _, *lines = cli(*CAST, *axes).stdout.splitlines()
    assert title == "float32 to float16, 64x64, cores=1, on atlas-a2"
    assert lines[2].split()[:5] == ["2", "256", f"{rows[2]['time_us']:.2f}", "us", f"{rows[2]['speedup']:.2f}x"]
    assert rows[2]["bottleneck"] in lines[2] and lines[1].split() == ["1", "1048576", "-", "ub-overflow", "(1)"]
    assert lines[4:] == [f"(1) {rows[1]['reason']}", f"(2) {rows[3]['reason']}"]
    assert verdict.startswith("Fastest: buffers=2, tile=256")


def test_a_long_table_shows_the_first_and_the_fastest(cli):
    lines = cli(*CAST[:-1], 64, "--vary", "clock_mhz=1000..1250", "--jobs", 1).stdout.splitlines()
    assert len(lines) < 30 and lines[4].split()[0] == "1000" and lines[5].split()[0] == "1250"
    assert "251 rows" in lines[-1] and "--csv" in lines[-1]


def test_shapes_are_judged_by_throughput(cli):
    answer = cli(*CAST[:-2], "--vary", "shape=4K,0,64,64K").stdout.splitlines()[0]
    assert answer.startswith("Highest throughput: shape=64K, at ")


def test_the_answer_follows_a_table_that_scrolls(cli):
    lines = cli(*CAST[:-1], 64, "--vary", "clock_mhz=1000..2000:25", "--jobs", 1).stdout.splitlines()
    assert lines[0] == lines[-1] and lines[0].startswith("Fastest: clock_mhz=2000, ")


def test_a_narrow_terminal_keeps_names_whole():
    vary = {"to": "fp16,float8_e4m3fn", "chip": "atlas-inference,ascend-950", "memory_gbs": "2x"}
    console = Console(width=80)
    with console.capture() as capture:
        console.print(sweep_report(sweep("fp32", shape=64, vary=vary)))
    rows = [line.split()[:3] for line in capture.get().splitlines() if line.startswith("float")]
    assert rows == [[*point] for point in product(["float16", "float8_e4m3fn"], vary["chip"].split(","), ["2x"])]


def test_the_answer_is_no_when_no_point_can_run(cli):
    run = cli(*CAST, "--vary", "tile=1M,2M")
    assert run.exit_code == 1 and "No point could run" in run.stdout


def test_names_stay_text(cli):
    name = "=[bold]$\\x$\x1b[2J.toml"
    Path(name).write_text('extends = "atlas-a2"\n')
    run = cli(*CAST, "--vary", f"chip={name}", "--csv", "rows.csv", "--plot", "rows.svg")
    assert "=[bold]$\\x$\\x1b[2J.toml" in run.stdout and "\x1b" not in run.stdout
    assert read_csv("rows.csv")[0]["chip"].startswith("'=[bold]")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Nothing is varied"),
        (("--vary", "tile"), "KEY=VALUES"),
        (("--vary", "tile="), "tile has no values"),
        (("--vary", "tiles=1"), "Did you mean 'tile'?"),
        (("--vary", "chip=atlas-a2,atlas-a22"), "Unknown chip 'atlas-a22'"),
        (("--vary", "to=fp16,float17"), "float17"),
        (("--vary", "cache=hot"), "Unknown cache state"),
        (("--vary", "cores=0..4"), "at least 1"),
        (("--vary", "memory_gbs=800,fast"), "memory_gbs cannot be 'fast'"),
        (("--vary", "memory_gbs=0..100"), "memory_gbs cannot be 0"),
        (("--vary", "register_based=2x"), "no multiples"),
        (("--vary", "shape=4096,4096"), "write a shape as 4096x4096"),
        (("--vary", "tile=1", "--vary", "tile=2"), "varied twice"),
        (("--vary", "from=fp16", "--vary", "src=fp32"), "vary the same thing"),
        (("--vary", "tile=1..1G"), "over 100,000 values"),
        (("--vary", "tile=1..1000", "--vary", "cores=1..101"), "101,000 points"),
        (("--vary", "cores=1", "--api", "aclnn", "--round", "floor"), "takes no rounding mode"),
        (("--vary", "cores=1", "--param", "n=1"), "Name a trace"),
        (("--vary", "cores=1", TRACE), "belongs to the cast operator"),
        (("--vary", "cores=1", "--plot", "rows.gif"), ".png, .svg, .pdf"),
        (("--vary", "cores=1", "--csv", "missing/rows.csv"), "folder does not exist"),
    ],
)
def test_bad_usage_is_refused_before_any_point_runs(cli, monkeypatch, arguments, message):
    monkeypatch.delattr(Workload, "measure")
    run = cli(*CAST, *arguments)
    assert run.exit_code == 2 and message in run.stderr


def test_what_is_missing_is_named(cli):
    assert "needs --from, --shape" in cli("sweep", "--vary", "to=fp16").stderr
    assert "kernel.py" in cli("sweep", "kernel.py", "--vary", "chip=all").stderr
    assert "own parameters are: n, tile, cores, slots" in cli("sweep", TRACE, "--vary", "buffers=1,2").stderr


def test_an_output_never_replaces_an_input(cli):
    trace = shutil.copy(TRACE, "mine.trace")
    Path("mine.toml").write_text('extends = "atlas-a2"\n')
    for output in (trace, "mine.toml"):
        assert "would replace the input" in cli("sweep", trace, "--vary", "chip=mine.toml", "--csv", output).stderr


@pytest.mark.parametrize(
    ("module", "option", "extra"),
    [("matplotlib", ("--plot", "rows.png"), ".[plot]"), ("distributed", ("--scheduler", "unused"), ".[cluster]")],
)
def test_only_its_own_option_needs_an_extra(cli, monkeypatch, module, option, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert cli(*CAST, "--vary", "cores=1").exit_code == 0
    run = cli(*CAST, "--vary", "cores=1", *option)
    assert run.exit_code == 2 and f'pip install "{extra}"' in run.stderr and not os.listdir()


@pytest.mark.parametrize(("axis", "kind"), [("cores=1,8", "typical"), ("clock_mhz=1x,2x", "assumed")])
def test_only_hardware_that_was_timed_has_a_typical_error(cli, axis, kind):
    done = cli("sweep", "--from", "fp32", "--to", "fp16", "--shape", "256K", "--cache", "warm", "--vary", axis)
    assert f"{kind} error" in done.stdout
