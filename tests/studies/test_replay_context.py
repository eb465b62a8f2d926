"""Replay in context, of quantisers, and of profiles in every form that people have them."""

import json
import sqlite3
import tomllib
from contextlib import closing
from statistics import fmean, median

import pytest

import npusim
from benchmarks.fast_paths import profile_text
from benchmarks.measurements import FIGURES
from npusim.studies.profiled import Case

HEADER = (
    "Name,Type,Accelerator Core,Duration(us),Block Dim,Input Shapes,Input Data Types,Output Shapes,Output Data Types"
)
ELEMENTS = 2**23


def kernel(kind="Cast", size=ELEMENTS, src="FLOAT", dst="FLOAT16", engine="AI_VECTOR_CORE", us=30, outputs=None):
    return f'op,{kind},{engine},{us},48,"{size}",{src},"{outputs or size}",{dst}'


def writer(size=ELEMENTS, **options):
    return kernel("Mul", size, dst="FLOAT", **options)


CAST, FLOOD = kernel(), writer(2**26)  # the second moves over twice the size of L2


@pytest.fixture
def saved(tmp_path):
    def save(*lines, header=HEADER, name="kernel_details.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("\n".join([header, *lines]) + "\n")
        return tmp_path / name

    return save


def rows(path, **options):
    return npusim.replay(path, **options).to_dict()["rows"]


@pytest.mark.parametrize(
    ("before", "cache", "reason"),
    [
        ([writer()], "warm", "Mul on line 2, with 0.0 MB moved since"),
        ([writer(), writer(2**20)], "warm", "8.4 MB moved since"),
        ([writer(), FLOOD], "dirty", "too long ago"),
        ([FLOOD], "dirty", "no earlier kernel wrote"),
        ([writer(engine="DSA_SQE")], "dirty", "outside the cores"),
        ([writer(engine="AI_CPU")], "dirty", "outside the cores"),
        ([writer(64)], "auto", "does not show"),
        ([CAST], "auto", "does not show"),
        ([kernel(src="FLOAT16", dst="FLOAT")], "warm", "Cast on line 2"),
    ],
)
def test_l2_is_inferred_from_the_kernels_before(saved, before, cache, reason):
    row = rows(saved(*before, CAST))[-1]
    assert (row["cache"], row["icache"]) == (cache, "cold") and reason in row["cache_reason"]
    assert row["time_us"] == npusim.estimate("float32", "float16", ELEMENTS, cache=cache).time_us
    assert row["low_us"] < row["time_us"] < row["high_us"]


def test_a_named_state_overrides_and_the_report_says_why(saved, cli):
    path = saved(writer(), CAST)
    assert "1 warm, as a recent kernel wrote its input" in cli("replay", path).stdout
    (row,) = json.loads(cli("replay", path, "--cache", "Dirty", "--json").stdout)["rows"]
    assert row["time_us"] == npusim.estimate("float32", "float16", ELEMENTS, cache="dirty").time_us


def test_code_is_cached_for_three_kernels(saved):
    found = rows(saved(CAST, *[writer()] * 2, CAST, *[writer()] * 3, CAST))
    assert [row["icache"] for row in found] == ["cold", "warm", "cold"]
    assert found[1]["time_us"] == npusim.estimate("fp32", "fp16", ELEMENTS, cache="warm", icache="warm").time_us


def test_kernels_go_in_the_order_that_they_started_and_each_device_has_its_own_l2(saved):
    header = f"Device_id,Start Time(us),{HEADER}"
    assert rows(saved(f"0,20.5,{CAST}", f"0,10.5,{writer()}", f"1,15.0,{FLOOD}", header=header))[0]["cache"] == "warm"


def test_each_what_if_chip_infers_with_its_own_l2(saved, cli):
    path = saved(writer(), writer(2**24), CAST)
    arguments = "replay", path, "--what-if", "310p", "--what-if", "atlas-350"
    expected = {
        chip: npusim.estimate("float32", "float16", ELEMENTS, chip=chip, cache=cache).time_us
        for chip, cache in (("atlas-inference", "dirty"), ("atlas-350", "warm"))
    }
    answer = json.loads(cli(*arguments, "--json").stdout)
    assert {each["chip"]: each["time_us"] for each in answer["what_ifs"]} == expected
    assert all(f"on {chip}" in cli(*arguments).stdout for chip in expected)


def test_calibrate_tells_a_warm_cast_from_a_dirty_one(saved):
    truth, lines = npusim.load_chip("310p", {"l2_efficiency": 0.4, "memory_efficiency": 0.6}), []
    for size in (2**19, 3 * 2**18, 2**20, 3 * 2**19):
        warm, dirty = (npusim.estimate("fp32", "fp16", size, chip=truth, cache=state) for state in ("warm", "dirty"))
        lines += [writer(size), kernel(size=size, us=warm.time_us), *[FLOOD] * 3, kernel(size=size, us=dirty.time_us)]
    calibration = npusim.calibrate(saved(*(line.replace(",48,", ",8,") for line in lines)), chip="310p")
    assert calibration.error_before > 0.25 and calibration.error_after < 0.05
    calibration.write(path := saved(name="mine.toml"))
    trust = npusim.estimate("fp32", "fp16", 2**20, chip=path).trust
    assert npusim.load_chip(path).memory_efficiency == pytest.approx(0.6, rel=0.1)
    assert trust.basis == "silicon" and "calibrated on a profile (typical error" in trust.summary


@pytest.mark.parametrize(
    ("kind", "dst", "outputs", "scale"),
    [
        ("DynamicQuant", "INT8;FLOAT", "512,1024;512", "row"),
        ("DynamicQuant", "INT8;FLOAT", "512,1024;1", "tensor"),
        ("DynamicMxQuant", "FLOAT8_E4M3FN;FLOAT8_E8M0", "512,1024;512,16,2", "mx"),
        ("DynamicBlockQuant", "FLOAT8_E4M3FN;FLOAT", "512,1024;4,8", "block:128x128"),
        ("Quantize", "INT8", None, "static"),
    ],
)
def test_quantisers_are_predicted(saved, cli, kind, dst, outputs, scale):
    path = saved(kernel(kind, "512,1024", "FLOAT16", dst, outputs=outputs))
    (row,) = rows(path, chip="atlas-350")
    expected = npusim.estimate("float16", dst.partition(";")[0], (512, 1024), scale=scale, chip="atlas-350", cores=48)
    assert (row["operator"], row["scale"], row["time_us"]) == (kind, scale, expected.time_us)
    assert "1 quantiser launch" in cli("replay", path, "--chip", "atlas-350").stdout


def test_the_ai_cpu_runs_whatever_the_profile_says_that_it_did(saved, cli):
    path = saved(kernel(size=4096, src="DT_BF16", dst="FLOAT32_", engine="AI_CPU", us=150))
    assert "On the AI CPU" in cli("replay", path, "--chip", "atlas-inference").stdout
    assert [(row["dst"], row["engine"]) for row in rows(path, chip="310p")] == [("float32", "aicpu")]


def test_the_310b_has_casts_in_profiles_though_no_aclnn_cast(saved):
    expected = npusim.estimate("float32", "float16", ELEMENTS, chip="310b", api="vector").time_us
    assert npusim.replay(saved(CAST), chip="310b").time_us == expected


def test_a_name_alone_can_say_cast(saved):
    casts = ["aclnnTopk_CastAiCore_Cast", "Default/net/Cast-op12", "trans_Cast_3", "Cast", "aclnnCast"]
    others = ["aclnnEq_BroadcastToAiCore_BroadcastTo", "hcom_broadcast", "aclnnCast_TransposeAiCore_Transpose"]
    path = saved(*(kernel("N/A").replace("op", name, 1) for name in casts + others))
    assert [row["name"] for row in rows(path)] == casts


def test_a_profile_without_shapes_counts_its_casts(saved, cli):
    lines = "aclnnCast_CastAiCore_Cast,N/A,1.5", "aclnnSum_CastAiCpu_Cast,N/A,140", "Conv2D1,N/A,9"
    outcome = cli("replay", saved(*lines, header="Name,Type,Duration(us)"))
    message = " ".join(outcome.stderr.split())
    assert outcome.exit_code == 2 and "2 casts (1 on the AI CPU)" in message and "record_shapes=True" in message


def test_a_list_without_durations_is_predicted_but_not_fitted_to(saved, cli):
    path = saved("4096x4096,float32,float16", header="Input Shapes,Input Data Types,Output Data Types")
    answer = json.loads(cli("replay", path, "--json").stdout)
    assert answer["time_us"] == npusim.estimate("float32", "float16", "16M").time_us
    assert answer["measured_us"] is answer["median_error"] is answer["rows"][0]["measured_us"] is None
    assert "predicted for 1 Cast launch" in cli("replay", path).stdout
    assert "no durations" in cli("calibrate", path, "-o", "mine.toml").stderr


def test_the_profilers_folder(saved, tmp_path):
    with pytest.raises(npusim.FileError, match="export it first"):
        npusim.replay(tmp_path)
    saved(CAST, CAST, name="rank0_ascend_pt/PROF_1/mindstudio_profiler_output/op_summary_20260101.csv")
    assert npusim.replay(tmp_path).launches == 2
    saved(CAST, name="rank0_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv")
    assert npusim.replay(tmp_path).launches == 1
    saved(CAST, name="rank1_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv")
    with pytest.raises(npusim.FileError, match=r"2 profiles, such as .*rank0.*rank1.* Name one"):
        npusim.replay(tmp_path)


def test_a_database_and_its_faults(tmp_path):
    path = tmp_path / "ascend_pytorch_profiler_0.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("""
            CREATE TABLE STRING_IDS (id, value);
            INSERT INTO STRING_IDS VALUES (1, 'Cast'), (2, 'FLOAT'), (3, 'FLOAT16'), (4, '"32,64"');
            CREATE TABLE TASK (globalTaskId, startNs, endNs, deviceId);
            INSERT INTO TASK VALUES (7, 1000, 3500, 0);
        """)
        with pytest.raises(npusim.FileError, match="no table COMPUTE_TASK_INFO"):
            npusim.replay(path)
        database.executescript("""
            CREATE TABLE COMPUTE_TASK_INFO
                (globalTaskId, opType, blockDim, inputDataTypes, outputDataTypes, inputShapes);
            INSERT INTO COMPUTE_TASK_INFO VALUES (7, 1, 2, 2, 3, 4);
        """)
    assert [(row["shape"], row["cores"], row["measured_us"]) for row in rows(tmp_path)] == [([32, 64], 2, 2.5)]
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(npusim.FileError, match="damaged"):
        npusim.replay(path)


def test_real_profiles_of_level_0_and_in_a_database(shared):
    folder = shared / "measurements" / "profiles"
    found = npusim.replay(folder / "ascend_pytorch_profiler_0.db")
    assert [row["measured_us"] for row in found.to_dict()["rows"]] == [1.44, 1.4, 1.18, 1.6] and not found.notes
    with pytest.raises(npusim.FileError, match="shows 4 casts"):
        npusim.replay(folder / "kernel_details_level0.csv")


def test_many_sizes_take_few_simulations(tmp_path, monkeypatch):
    calls, simulate = [], Case.simulate
    monkeypatch.setattr(Case, "simulate", lambda *arguments: calls.append(1) or simulate(*arguments))
    (tmp_path / "many.csv").write_text(profile_text(600, ("FLOAT,FLOAT16",)))
    cases = npusim.replay(tmp_path / "many.csv").cases
    assert len(calls) < len(cases) / 2
    between = [each for each in cases if each.prediction.is_interpolated][::12]
    assert [each.time_us for each in between] == pytest.approx([each.result.time_us for each in between], rel=0.015)


def test_few_sizes_are_each_simulated_in_every_state_of_l2(tmp_path, monkeypatch):
    calls, simulate = [], Case.simulate
    monkeypatch.setattr(Case, "simulate", lambda *arguments: calls.append(1) or simulate(*arguments))
    (tmp_path / "few.csv").write_text(profile_text(70, ("FLOAT,FLOAT16",)))
    npusim.replay(tmp_path / "few.csv").to_dict()
    assert len(calls) == 70 * len(("auto", "warm", "dirty"))


def test_whole_captures_give_the_stored_cases_and_fall_in_their_ranges(shared):
    held, errors = [], []
    for capture in tomllib.loads((FIGURES / "sequences.toml").read_text())["capture"]:
        found = npusim.replay(shared / "measurements" / "sequences" / f"{capture['name']}.csv", chip=capture["soc"])
        stored = sorted([pair, *case] for pair, cases in capture["cases"].items() for case in cases)
        assert stored == sorted(
            [f"{src}>{dst}", elements, cores, cache, icache, len(each.launches), round(each.measured_us, 3)]
            for each in found.cases
            for src, dst, elements, cores, _, cache, icache, _ in [each.case]
        )
        launches = found.to_dict()["rows"]
        held += [row["low_us"] <= row["measured_us"] <= row["high_us"] for row in launches]
        errors += [abs(row["time_us"] / row["measured_us"] - 1) for row in launches]
    assert fmean(held) >= 0.85 and median(errors) <= 0.09


def test_the_table_marks_the_case_whose_code_was_cached(cli, saved):
    lines = cli("replay", saved(writer(), CAST, CAST)).stdout.splitlines()
    states = [line.split()[6] for line in lines if line.startswith("float32 to float16")]
    assert sorted(states) == ["warm", "warm*"]


@pytest.mark.parametrize(("chip", "is_tested"), [("atlas-a2", True), ("atlas-training", False)])
def test_the_report_says_where_the_rule_for_l2_is_untested(cli, saved, chip, is_tested):
    done = cli("replay", saved(writer(), CAST), "--chip", chip)
    assert done.exit_code == 0 and ("a rule that was not tested" not in done.stdout) == is_tested
