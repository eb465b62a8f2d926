"""estimate, check, sweep, tune and explain with a scale."""

import json

import numpy as np
import pytest

import npusim

PAIR = ("--from", "float16", "--shape", "256x1024")


def answer(cli, *arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def test_estimate_and_sweep_time_the_quantiser(cli):
    times = [npusim.estimate("float16", "int8", (256, 1024), scale=scale).time_us for scale in ("row", "group:64")]
    assert answer(cli, "estimate", *PAIR, "--to", "int8", "--scale", "row")["time_us"] == times[0]
    rows = answer(cli, "sweep", *PAIR, "--to", "int8", "--vary", "scale=row,group:64,tensor")["rows"]
    assert [row["time_us"] for row in rows] == [*times, None] and "not by tensor" in rows[2]["reason"]
    rows = answer(cli, "sweep", *PAIR, "--chip", "950", "--vary", "to=mxfp8,int8/block:1x128")["rows"]
    assert [row["to"] for row in rows if row["time_us"]] == ["mxfp8", "int8/block:1x128"]
    assert "Name a scale too" in cli("estimate", *PAIR, "--to", "int8", "--asymmetric").stderr


@pytest.mark.parametrize(("chip", "scale"), [("a2", "row"), ("950", "block:128x128")])
def test_tune_finds_a_tiling_that_estimate_confirms(cli, chip, scale):
    tuning = answer(cli, "tune", *PAIR, "--to", "int8", "--scale", scale, "--chip", chip)
    best = {name: tuning["best"][name] for name in ("cores", "tile", "buffers")}
    again = npusim.estimate("float16", "int8", (256, 1024), scale=scale, chip=chip, **best)
    assert again.time_us == tuning["best"]["time_us"] <= tuning["baseline"]["time_us"]


def test_check_names_the_chips_and_the_nearest_scheme(cli):
    assert answer(cli, "check", "bfloat16", "int8", "--scale", "tensor")["supported_on"] == [
        "atlas-350",
        "ascend-950pr",
        "ascend-950dt",
    ]
    done = cli("check", "bfloat16", "mxfp4", "--chip", "a2")
    assert done.exit_code == 1 and "nearest scheme on atlas-a2 is int4/group:32" in done.stdout
    assert npusim.check("float16", "float8_e4m3fn", scale="row", chip="310p").nearest == "int8/row"
    assert npusim.check("float16", "mxfp4", chip="950").modes == ["rint", "round", "floor"]
    assert "does not divide" in npusim.check("float16", "int8", scale="group:64", shape="4x100").reason


X = np.random.default_rng(0).standard_normal((70, 192)).astype(np.float16)


@pytest.mark.parametrize(
    ("scheme", "chip", "options"),
    [
        ("int8/column", "ascend-950pr", {}),
        ("int4/group:64", "atlas-a2", {"symmetric": False}),
        ("int8/row", "atlas-inference", {}),
        ("float8_e4m3fn/block:64x128", "ascend-950pr", {}),
        ("mxfp4", "ascend-950pr", {"mode": "floor", "algorithm": 2, "axis": -2}),
    ],
)
def test_explain_names_the_scheme_that_made_a_dump(scheme, chip, options):
    made = npusim.quantize(X, scheme, chip=chip, **options)
    explanation = npusim.explain(X, made.output, scale=made.scale, offset=made.offset)
    (rule,) = explanation.to_dict()["rules"]
    assert explanation.exact and rule["scheme"] == scheme and chip in rule["chips"]
    assert options.items() <= rule.items()


def test_explain_reads_paired_scales_and_static_ones_from_files(cli):
    made = npusim.quantize(X, "mxfp8", chip="950", axis=0)
    paired = np.pad(made.scale.view(np.uint8), ((0, 1), (0, 0))).reshape(2, 2, 192).swapaxes(1, 2)
    np.save("x.npy", X)
    np.save("y.npy", made.output.view(np.uint8))
    np.save("s.npy", paired)
    assert (
        "Matches mxfp8, by DynamicMxQuant"
        in cli("explain", "x.npy", "y.npy", "--to", "e4m3", "--scale", "s.npy").stdout
    )

    codes = np.clip(np.rint(X.astype(np.float32) * 30), -128, 127).astype(np.int8)
    np.save("y.npy", codes)
    np.save("s.npy", np.float32([30]))
    assert "by AscendQuant" in cli("explain", "x.npy", "y.npy", "--scale", "s.npy").stdout
    codes[0, 0] += 1
    np.save("y.npy", codes)
    done = cli("explain", "x.npy", "y.npy", "--scale", "s.npy")
    assert done.exit_code == 1 and "with 1 code and 0 scales wrong" in done.stdout
