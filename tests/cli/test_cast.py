import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from click.testing import CliRunner
from safetensors.numpy import save_file

from npusim.cli import main
from tests.seeds import shared_generator

RANDOM = shared_generator(0)
WEIGHTS = {"a.weight": RANDOM.standard_normal((33, 65), np.float32), "[red]b\x1b": np.float32([1e-9, 1, 500])}
MAIN_JOB = ("cast", "model.safetensors", "--to", "float8_e4m3fn", "--chip", "atlas-350")


@pytest.fixture
def files(cli):
    save_file(WEIGHTS | {"ids": np.arange(5)}, "model.safetensors", {"format": "pt"})
    np.save("x.npy", np.float32([200.7, -1.5, 0.25, 3]))
    Path("cut.safetensors").write_bytes(Path("model.safetensors").read_bytes()[:-9])
    Path("weights.bin").write_bytes(pickle.dumps({"weight": [1.0] * 9}))
    return sorted(os.listdir())


def test_the_main_job(cli, files):
    done = cli(*MAIN_JOB, "--output", "out.safetensors")
    written = dict(safetensors.deserialize(Path("out.safetensors").read_bytes()))
    for name, weight in WEIGHTS.items():
        assert (written[name]["dtype"], tuple(written[name]["shape"])) == ("F8_E4M3", weight.shape)
        ours = np.frombuffer(written[name]["data"], ml_dtypes.float8_e4m3fn)
        np.testing.assert_array_equal(ours.astype(float), weight.ravel().astype(ours.dtype).astype(float))
    assert bytes(written["ids"]["data"]) == np.arange(5).tobytes()
    with safetensors.safe_open("out.safetensors", "np") as file:
        assert file.metadata()["format"] == "pt"
    lines = done.stdout.splitlines()
    assert done.exit_code == 0 and " cycles, " in lines[0] and lines[-1].startswith("total")
    assert "1 integer or bool tensor" in done.stdout and "1 became NaN" in done.stdout
    assert "[red]b\\x1b" in done.stdout and "\x1b" not in done.stdout


def test_a_checkpoint_as_json_adds_up_its_launches(cli, files):
    answer = json.loads(cli(*MAIN_JOB, "--json").stdout)
    assert (answer["schema"], answer["chip"], answer["left_alone"]) == (1, "atlas-350", ["ids"])
    assert {launch["name"] for launch in answer["launches"]} == set(WEIGHTS)
    assert answer["cycles"] == sum(launch["cycles"] for launch in answer["launches"])
    assert answer["statistics"]["elements"] == 33 * 65 + 3


def test_from_casts_the_integers_too(cli, files):
    assert (
        json.loads(cli("cast", "model.safetensors", "--to", "fp16", "--from", "i64", "--json").stdout)["left_alone"]
        == []
    )


def test_from_int8_does_not_read_the_uint8_beside_it_as_int8(cli):
    save_file({"weight": np.int8([-3]), "zero_point": np.uint8([200])}, "q.safetensors")
    cli("cast", "q.safetensors", "--to", "fp16", "--from", "int8", "-o", "out.npz")
    with np.load("out.npz") as out:
        assert {name: (out[name].dtype, out[name][0]) for name in out} == {
            "weight": (np.float16, -3),
            "zero_point": (np.uint8, 200),
        }


def test_a_checkpoints_findings_name_their_tensor(cli):
    np.savez("m.npz", fine=np.int32([1] * 9), big=np.int32([5001, 0]), bigger=np.int32([9000] * 3), z=np.complex64([1]))
    assert "In 'big': 1 of 2 inputs lie outside" in cli("cast", "m.npz", "--to", "int8").stdout
    assert "In 'big'" in cli("cast", "m.npz", "--to", "int8", "--strict").stderr
    assert "In 'z': No chain" in cli("cast", "m.npz", "--to", "int8", "--api", "vector").stderr


def test_a_checkpoints_report_names_its_worst_tensor(cli):
    np.savez("m.npz", exact=np.float32([1]), near=np.float32([1.01]), far=np.float32([1.4]))
    assert "Worst       far, with an SNR of 10.9 dB" in cli("cast", "m.npz", "--to", "int8").stdout
    np.savez("m.npz", far=np.float32([1.4]), huge=np.float32([1, 1e6]))
    assert "Worst       huge, where 1 of 2 overflowed" in cli("cast", "m.npz", "--to", "fp16").stdout


def test_80_columns_break_no_name(cli):
    names = [f"encoder.layer.11.attention.output.{end}" for end in ("LayerNorm.weight", "dense.weight")]
    np.savez("m.npz", **dict.fromkeys(names, WEIGHTS["a.weight"] / 9))

    def lines(*arguments):
        env = {"COLUMNS": "80", "TTY_COMPATIBLE": "1", "TERM": "xterm"}
        printed = CliRunner().invoke(main, arguments, env=env).stdout.splitlines()
        assert max(map(len, printed)) <= 80
        return [line.split()[:2] for line in printed]

    assert lines("cast", "m.npz", *MAIN_JOB[2:])[-4:-1] == [
        ["encoder.layer.11.attention.output"],
        [".LayerNorm.weight", "33x65"],
        [".dense.weight", "33x65"],
    ]
    assert ["atlas-inference", "Ascend310P3"] in lines("chips")
    parameters = lines("chips", "a2")
    assert ["ub_bytes", "192"] in parameters and any("write_back_ns_per_kib" in line for line in parameters)


def test_a_name_that_the_terminal_cannot_encode_is_escaped(cli):
    np.savez("m.npz", **{"\u6743": np.float32([1]), "b": np.float32([2])})
    done = CliRunner("cp1252").invoke(main, ["cast", "m.npz", "--to", "fp16"])
    assert done.exit_code == 0 and "\\u6743" in done.stdout


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_cast_that_is_stopped_leaves_nothing(cli, files, monkeypatch, stop, status):
    def stopped(*arguments, **options):
        assert len(os.listdir()) > len(files)
        signal.getsignal(stop)(stop, None)

    monkeypatch.setattr("npusim.studies.checkpoint.cast", stopped)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        assert cli(*MAIN_JOB, "--output", "out.safetensors").exit_code == status
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert sorted(os.listdir()) == files and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_a_closed_pipe_is_no_failure_but_a_full_disk_is():
    def run(stdout):
        done = subprocess.run([sys.executable, "-m", "npusim", "chips"], stdout=stdout, stderr=subprocess.PIPE)
        return done.returncode, done.stderr.decode()

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        assert run(closed) == (0, "")
    if os.path.exists("/dev/full"):
        with open("/dev/full", "wb") as full:
            assert run(full) == (2, "Error: Cannot print the answer: No space left on device.\n")


def test_a_report_leads_with_the_time_and_ends_with_the_numbers(cli, files):
    report = cli("cast", "x.npy", "--to", "int8", "--output", "y.txt").stdout
    labels = [line.split()[0] for line in report.splitlines()[1:8]]
    assert labels == ["Cast", "Chain", "Overflow", "Tiling", "Pipes", "Bottleneck", "Numbers"]
    assert "1 overflowed, 1 wrapped, 1 became zero, 0 became NaN; largest error 257" in report
    assert np.loadtxt("y.txt").tolist() == [-56, -1, 0, 3]


def test_a_report_says_when_the_values_needed_a_scale(cli, files):
    np.save("small.npy", np.float32([0.1, -0.2, 3]))
    assert "scale the values first" in cli("cast", "small.npy", "--to", "int8").stdout
    assert "scale the values first" not in cli("cast", "x.npy", "--to", "int8").stdout


def test_a_mode_selects_the_vector_api(cli, files):
    cli("cast", "x.npy", "--to", "int8", "--round", "ceil", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [127, -1, 1, 3]


def test_estimate_gives_the_cycles_and_keys_of_cast(cli, files):
    tuning = ("--to", "fp16", "--tile", "1K", "--cores", 1, "--cache", "cold", "--set", "clock_mhz=1000", "--json")
    cast = json.loads(cli("cast", "x.npy", *tuning).stdout)
    estimate = json.loads(cli("estimate", "--from", "fp32", "--shape", "2x2", *tuning).stdout)
    assert cast | {"statistics": None} == {"left_alone": []} | estimate
    assert estimate["cycles"] == round(1000 * estimate["time_us"])
    assert set(estimate["pipes"]) == {"scalar", "vector", "mte2", "mte3"}
    assert all(set(use) == {"busy_cycles", "busy_us"} for use in estimate["pipes"].values())


def test_a_time_on_the_ai_cpu_is_marked_as_rough(cli):
    report = cli("estimate", "--from", "fp64", "--to", "fp32", "--shape", "1M").stdout
    assert report.startswith("roughly") and "AI CPU" in report


def test_an_emitted_checkpoint_runs_again(cli, files):
    first = json.loads(cli(*MAIN_JOB, "--emit", "m.trace", "--html", "m.html", "--timeline", "m.json", "--json").stdout)
    np.save("a.npy", WEIGHTS["a.weight"])
    again = cli("run", "m.trace", "--input", "a.weight.x=a.npy", "--output", "a.weight.y=a.bin", "--json")
    assert json.loads(again.stdout)["cycles"] == first["cycles"]
    assert Path("a.bin").read_bytes() == WEIGHTS["a.weight"].astype(ml_dtypes.float8_e4m3fn).tobytes()
    assert "a.weight" in Path("m.html").read_text() and json.loads(Path("m.json").read_text())["traceEvents"]


@pytest.mark.parametrize(
    ("arguments", "status", "wording"),
    [
        ("model.safetensors --to float8_e4m3fn", 1, "atlas-350"),
        ("x.npy --to bfloat16 --chip atlas-200i-a2", 1, "--api vector"),
        ("x.npy --to float16 --round hybrid", 1, "hybrid"),
        ("x.npy --to float16 --tile 48000", 1, "196,608"),
        ("x.npy --to float16 --chip atlas-a4", 2, "Unknown chip 'atlas-a4'"),
        ("x.npy --to float17", 2, "Did you mean 'float16'"),
        ("x.npy --to float16 --round nearest", 2, "Unknown rounding mode"),
        ("x.npy --to float16 --cores 49", 2, "at most 48"),
        ("x.npy --to float16 --set memory_gb=1", 2, "memory_gbs"),
        ("x.npy --to float16 --set memory_gbs", 2, "KEY=VALUE"),
        ("x.npy --to float16 --allow races", 2, "Did you mean 'race'"),
        ("x.npy --to float16 --html nowhere/x.html", 2, "folder does not exist"),
        ("x.npy --to float16 --emit x.npy", 2, "would replace the input"),
        ("missing.npy --to float16", 2, "does not exist"),
        ("cut.safetensors --to float16", 2, "truncated"),
        ("weights.bin --to float16", 2, "pickle"),
    ],
)
def test_a_refusal_is_one_message_and_leaves_nothing(cli, files, arguments, status, wording):
    done = cli("cast", *arguments.split(), "--output", "out.safetensors")
    assert (done.exit_code, done.stdout) == (status, "")
    assert wording in done.stderr and len(done.stderr.splitlines()) == 1
    assert sorted(os.listdir()) == files


def test_a_refusal_under_json_is_still_one_object(cli, files):
    done = cli("cast", "x.npy", "--to", "hifloat8", "--json")
    assert done.exit_code == 1 and json.loads(done.stdout)["findings"][0]["kind"] == "unsupported"
    done = cli("cast", "x.npy", "--json")
    assert done.exit_code == 2 and "--to" in json.loads(done.stdout)["error"]


def test_an_empty_output_name_is_refused(cli, files):
    assert "name is empty" in cli("cast", "x.npy", "--to", "fp16", "--output", "").stderr


def test_chips_lists_the_products_and_shows_one(cli):
    assert len(json.loads(cli("chips", "--json").stdout)["chips"]) == 8
    assert "Ascend950DT_9582" in cli("chips").stdout
    parameters = json.loads(cli("chips", "ascend910b4", "--set", "cores=7", "--json").stdout)["parameters"]
    assert (parameters["cores"]["value"], parameters["ub_bytes"]["value"]) == (7, 196608)
    assert all(row["basis"] and row["source"] for row in parameters.values() if row["unit"] in ("cycles", "ns"))
    assert "ub_bytes" in cli("chips", "atlas-350", "--sources").stdout


def test_python_dash_m_is_the_same_command():
    done = subprocess.run([sys.executable, "-m", "npusim", "--help"], capture_output=True, text=True, check=True)
    assert "Usage: npusim" in done.stdout and "calibrate" in done.stdout
