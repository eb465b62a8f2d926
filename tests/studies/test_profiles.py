"""Reading profiles, `replay` and `calibrate`."""

import csv
import dataclasses
import io
import json
import math
import sys
import tomllib

import pytest

import npusim
from npusim.files.profiles import read_profile
from npusim.studies.calibrate import calibrate
from npusim.studies.fitting import fit
from npusim.studies.profiled import Case
from npusim.studies.replay import replay

DETAILS = ["Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)", "Block Dim"]
SUMMARY = ["Op Name", "OP Type", "Task Type", "Task Start Time(us)", "Task Duration(us)", "Block Num"]
TENSORS = ["Input Shapes", "Input Data Types", "Output Data Types"]
AIV, AICORE = (
    ["aiv_time(us)", "aiv_total_cycles", "aiv_vec_time(us)"],
    ["aicore_time(us)", "total_cycles", "vec_time(us)"],
)


def row(
    us, shape="64,128", src="FLOAT", dst="DT_BF16", cores=8, engine="AI_VECTOR_CORE", kind="Cast", pipes=None, name="op"
):
    return [name, kind, engine, "17.5\t", us, cores, f'"{shape}"', src, dst, *(pipes or ["N/A"] * 3)]


def text(rows, header=DETAILS + TENSORS + AIV, delimiter=","):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows([header, *rows])
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "profile.csv").write_bytes((content if isinstance(content, str) else text(content)).encode())
        return tmp_path / "profile.csv"

    return save


ROWS = [
    row("2.125", pipes=["1.5", "21600", "0.25"]),
    row("9.0", kind="MatMul", name="Broadcast"),
    row("1234.500", "", cores=1),
]
COMMAS = [[str(cell).replace(".", ",") for cell in each] for each in ROWS]
FORMS = {
    "kernel_details": text(ROWS),
    "op_summary": text(ROWS, SUMMARY + TENSORS + AICORE),
    "columns reversed": text([each[::-1] for each in ROWS], (DETAILS + TENSORS + AIV)[::-1]),
    "windows": "\ufeff" + text(ROWS).replace("\n", "\r\n"),
    "lower case": text(ROWS).lower(),
    "spaced headings": text(ROWS, [f" {name.replace('(us', ' (µs')} " for name in DETAILS + TENSORS + AIV]),
    "title and blank lines": "Profile of step 13; casts, mostly\n\n" + text(ROWS).replace("\n", "\n\n,,,\n"),
    "tabs": text(ROWS, delimiter="\t"),
    "semicolons and decimal commas": text(COMMAS, delimiter=";"),
    "decimal commas in one column": text(ROWS, delimiter=";").replace("2.125", "2,125"),
    "quoted decimal commas": text(COMMAS),
    "thousands": text(ROWS).replace("1234.500", '"1,234.500"'),
    "two files joined": text(ROWS[:1]) + text([each[::-1] for each in ROWS[1:]], (SUMMARY + TENSORS + AIV)[::-1]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(saved, form):
    profile = read_profile(saved(FORMS[form]))
    found = [(each.src.name, each.dst.name, *each[4:]) for each in profile.launches]
    assert found == [
        ("float32", "bfloat16", (64, 128), 8, False, 2.125, 0.25, 1800),
        ("float32", "bfloat16", (), 1, False, 1234.5, None, None),
    ]
    assert not profile.skipped


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("OP Type,Count,Total Time(us)\nCast,4,9.5\n", r"'Task Duration\(us\)' or 'Duration\(us\)'"),
        (text([row("2,125")]), "line 2: the comma in '2,125' may mark decimals or thousands"),
        ("Type,Duration(us)\nCast,2.5\n", "record_shapes=True"),
    ],
)
def test_a_file_that_cannot_be_replayed_gets_the_cause(saved, content, message):
    with pytest.raises(npusim.FileError, match=message):
        replay(saved(content))


def test_unusable_rows_are_counted_with_the_reason(saved):
    rows = [
        row(2),
        *(row(us) for us in ("N/A", "nan", "-1", "0", "inf")),
        row(2, shape="N/A"),
        row(2, shape="-1,8"),
        row(2, src="DT_VARIANT"),
        row(2, dst="FLOAT8_E4M3FN"),
        row(2, shape="1000000,1000000"),
        ["an", "extra cell", *row(2)[1:]],
        row(2, dst="FLOAT")[:9],
    ]
    found = replay(saved(rows))
    assert found.launches == 1
    assert found.skipped == {
        "its duration is missing, or is not a positive number": 5,
        "no shapes or types were recorded; profile again with record_shapes=True, or at level 1": 1,
        "its shape is not a list of sizes": 1,
        "its type 'DT_VARIANT' is unknown": 1,
        "atlas-a2 cannot cast float32 to float8_e4m3fn": 1,
        "its tensors do not fit the memory of atlas-a2": 1,
        "its cells do not line up with the header": 1,
        "the row is cut short": 1,
    }


def test_each_launch_is_predicted_at_its_recorded_cores_and_equal_ones_once(saved, cli, monkeypatch):
    calls, simulate = [], Case.simulate
    monkeypatch.setattr(Case, "simulate", lambda *arguments: calls.append(1) or simulate(*arguments))
    path = saved([row(2.5, cores=2), row(2.25, "8192", cores=8)] * 500)
    answer = json.loads(cli("replay", path, "--json").stdout)
    expected = [npusim.estimate("float32", "bfloat16", 8192, cores=cores).time_us for cores in (2, 8)]
    assert [(each["time_us"], each["measured_us"]) for each in answer["rows"]] == [
        *zip(expected, (2.5, 2.25), strict=True)
    ] * 500
    assert answer["time_us"] == pytest.approx(500 * sum(expected))
    assert len(calls) == 2 * len(("auto", "warm", "dirty"))


def test_a_launch_is_slow_only_beyond_what_l2_explains(saved, cli):
    warm, dirty = (npusim.estimate("fp32", "bf16", "4M", cache=state).time_us for state in ("warm", "dirty"))
    assert dirty > 2 * warm
    path = saved([row(us, 2**22, cores=48, name="[red]\x1b[2J") for us in (warm, dirty, 3 * dirty)])
    assert [launch.line for launch, _ in replay(path, cache="warm").slow] == [4]
    report = cli("replay", path).stdout
    assert "[red]\\x1b[2J" in report and "see the note" not in report
    assert "the profile is not of Ascend910B3: see the note" in cli("replay", path, "--chip", "Ascend910B3").stdout
    rows = json.loads(cli("replay", path, "--json").stdout)["rows"]
    assert [(each["warm_us"], each["dirty_us"], each["slow"]) for each in rows] == [
        (warm, dirty, slow) for slow in (False, False, True)
    ]


def test_an_empty_cast_is_not_called_slow(saved):
    assert replay(saved([row(2, "0,4")])).slow == []


@pytest.mark.parametrize(
    ("src", "dst", "advice"),
    [
        ("INT32", "UINT64", "use int64 for uint64"),
        ("DOUBLE", "FLOAT16", "use float32 for float64"),
        ("UINT16", "FLOAT", "use int32 for uint16"),
        ("COMPLEX128", "FLOAT16", "use float32 for complex128"),
        ("DOUBLE", "FLOAT", "no cast is needed"),
        ("FLOAT", "FLOAT16", "has a vector kernel"),
    ],
)
def test_a_cast_on_the_ai_cpu_gets_a_way_round(saved, cli, src, dst, advice):
    path = saved([row(113, "1", src, dst, 0, "AI_CPU")])
    assert advice in cli("replay", path).stdout
    assert replay(path).time_us == pytest.approx(113, rel=0.01)


def test_what_if_uses_the_other_chips_own_tiling_and_counts_what_it_lacks(saved, cli):
    path = saved([row(30, 2**20, dst="FLOAT16", cores=48), row(2)])
    what_if = json.loads(cli("replay", path, "--what-if", "310p", "--json").stdout)["what_if"]
    expected = npusim.estimate("float32", "float16", "1M", chip="atlas-inference").time_us
    assert what_if == {"chip": "atlas-inference", "time_us": expected, "unsupported": 1}


def test_a_profile_of_another_chip_is_noticed(saved):
    path = saved([row(9, 2**20, cores=40, pipes=["10", "660000", "1"])])
    assert "40 cores at 1650 MHz" in (note := replay(path).notes[0]) and "Ascend910B4" in note
    assert replay(path, chip="Ascend910B4").notes == []
    assert "simulated on 32" in replay(saved([row(9, dst="FLOAT16", cores=40)]), chip="910").notes[-1]


def test_a_profile_without_casts_says_so(saved, cli):
    assert "no Cast launch" in cli("replay", saved([row(2, kind="Add")])).stdout


@pytest.mark.parametrize(
    ("name", "chip", "launches"),
    [("kernel_details_2025_pipe", "Ascend910B4", 45), ("op_summary_910B3", "Ascend910B3", 19)],
)
def test_real_profiles(shared, name, chip, launches):
    found = replay(shared / "measurements" / "profiles" / f"{name}.csv", chip=chip)
    assert (found.launches, found.skipped, found.notes) == (launches, {}, [])
    assert found.time_us == pytest.approx(found.measured_us, rel=0.1)


def profile_of(chip, sizes):
    results = [npusim.estimate("float32", "float16", size, chip=chip) for size in sizes]
    return [row(each.time_us, size, dst="FLOAT16", cores=each.cores) for size, each in zip(sizes, results, strict=True)]


def test_calibrate_recovers_a_machine(saved, cli):
    truth = {"launch_ns": 2000, "memory_efficiency": 0.5}
    sizes = [16, 100, 500, 1000, 3000, 5000, 8000, 2**23, 2**24, 2**25]
    path = saved(profile_of(npusim.load_chip("310p", truth), sizes))
    answer = json.loads(
        cli("calibrate", path, "--chip", "310p", "--set", "queue_depth=16", "-o", "mine.toml", "--json").stdout
    )
    assert answer["error_before"] > 0.3 and answer["error_after"] < 0.03
    assert (answer["fitted_launches"], answer["held_out_launches"]) == (7, 3)
    assert {"cast_startup_cycles", "l2_efficiency"} <= answer["undetermined"].keys()
    mine = npusim.load_chip("mine.toml")
    assert {name: getattr(mine, name) for name in truth} == pytest.approx(truth, rel=0.05)
    assert (mine.soc, mine.queue_depth, mine.evidence["launch_ns"].basis) == ("Ascend310P3", 16, "fitted")


def test_the_launches_left_out_do_not_move_the_fit(saved):
    rows = profile_of(npusim.load_chip("atlas-a2", {"launch_ns": 1500}), [10, 20, 30, 40, 50, 60])
    honest = calibrate(saved(rows))
    rows[1][4] = rows[4][4] = 99
    spoilt = calibrate(saved(rows))
    assert spoilt.changes == honest.changes
    assert honest.error_after < 0.01 and spoilt.error_after > 0.9
    assert list(honest.changes) == ["launch_ns"] and "memory_efficiency" in honest.undetermined


def test_a_fit_that_is_worse_says_so_everywhere(saved, cli, tmp_path):
    rows = profile_of(npusim.load_chip("atlas-a2"), [10, 20, 30, 40, 50, 60])
    for fitted in (0, 2, 3, 5):
        rows[fitted][4] = 3
    warning = "this fit is worse than atlas-a2 by the median and the mean. Keep to atlas-a2"
    report = cli("calibrate", saved(rows), "-o", "mine.toml").stdout
    assert warning in report and "use it with" not in report
    outcome = cli("calibrate", saved(rows), "-o", "mine.toml", "--json")
    assert warning in json.loads(outcome.stdout)["warning"] and warning in outcome.stderr
    assert warning in (tmp_path / "mine.toml").read_text()


@pytest.mark.parametrize(
    ("median", "mean", "words"),
    [(0.1, 0.1, None), (0.3, 0.1, "by the median."), (0.1, 0.3, "by the mean."), (0.2, 0.2, "no better")],
)
def test_either_error_getting_worse_is_a_warning(saved, median, mean, words):
    errors = {"error_before": 0.2, "mean_error_before": 0.2, "error_after": median, "mean_error_after": mean}
    warning = dataclasses.replace(calibrate(saved([row(2, 8, cores=1)] * 3)), **errors).warning
    assert words in warning if words else warning is None


def test_calibrating_another_socs_profile_warns_everywhere(saved, cli, tmp_path):
    path = saved(profile_of(npusim.load_chip("Ascend910B3"), [10, 20, 30, 40, 50, 2**20]))
    outcome = cli("calibrate", path, "-o", "mine.toml", "--json")
    for said in (json.loads(outcome.stdout)["warning"], outcome.stderr, (tmp_path / "mine.toml").read_text()):
        assert "not taken on atlas-a2" in said and "Ascend910B3" in said
    assert not npusim.estimate("float32", "float16", 8, chip="mine.toml").trust.error_is_measured
    assert calibrate(path, chip="Ascend910B3").likelier_soc is None


def test_a_figure_that_stops_at_its_limit_is_named(saved):
    assert calibrate(saved([row(2, 8, cores=1)] * 3)).notes == []
    assert "launch_ns stopped at the limit" in calibrate(saved([row(0.7, 8, cores=1)] * 3)).notes[0]


def test_calibrated_figures_keep_their_evidence(saved, cli):
    path = saved([row(3, 512, cores=1, pipes=["2", "3000", "N/A"])] * 3)
    cli("calibrate", path, "-o", "first.toml")
    cli("calibrate", path, "--chip", "first.toml", "-o", "second.toml")
    for chip in (calibrate(path).chip, npusim.load_chip("second.toml")):
        assert (chip.clock_mhz, chip.evidence["clock_mhz"].basis) == (1500, "measured")
        assert npusim.estimate("float32", "bfloat16", 512, chip=chip).trust.basis == "silicon"


def test_calibrate_reads_the_clock_and_keeps_a_users_tables(saved, cli, tmp_path):
    (tmp_path / "base.toml").write_text('extends = "atlas-a2"\n[aclnn.guarantees]\n"int8 > bool" = [0, inf]\n')
    path = saved([row(3, 512, cores=1, pipes=["2", "3000", "0.04"])] * 3)
    assert "same few cases" in cli("calibrate", path, "--chip", "base.toml", "-o", "mine.toml").stdout
    assert tomllib.loads((tmp_path / "mine.toml").read_text())["aclnn"] == {
        "guarantees": {"int8 > bool": [0, math.inf]}
    }
    result = npusim.estimate("float32", "bfloat16", 512, chip="mine.toml")
    assert (result.chip.clock_mhz, result.trust.basis) == (1500, "silicon")
    assert (result.time_us, result.pipes["vector"].busy_us) == pytest.approx((3, 0.04), rel=0.03)


@pytest.mark.parametrize(
    ("launches", "output", "message"),
    [(2, "a.toml", "at least 3"), (3, "profile.csv", "would replace"), (3, "a.txt", ".toml")],
)
def test_calibrate_refuses_and_writes_nothing(saved, cli, tmp_path, launches, output, message):
    path = saved([row(2)] * launches)
    outcome = cli("calibrate", path, "--output", output)
    assert outcome.exit_code == 2 and message in outcome.stderr
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == text([row(2)] * launches)


def test_calibrate_says_how_to_install_scipy(saved, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.optimize", None)
    assert "pip install '.[fit]'" in cli("calibrate", saved([row(2)] * 3), "-o", "a.toml").stderr


def test_fit_ignores_an_outlier_and_names_what_it_cannot_tell_apart():
    measured = {size: 3 + 0.5 * size for size in (1, 2, 4, 8, 16, 32, 64)} | {10: 80}

    def errors(values):
        rate = values["rate"] * values["twin"]
        return [math.log((values["fixed"] + rate * size) / time) for size, time in measured.items()]

    found = fit({"fixed": 2, "rate": 0.7, "twin": 1, "idle": 5}, errors)
    assert found.values == pytest.approx({"fixed": 3, "rate": 0.5}, rel=0.03)
    assert found.undetermined == ["twin", "idle"]
