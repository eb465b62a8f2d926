import json
import math
from dataclasses import replace

import pytest
from rich.console import Console

import npusim
from npusim.reports.tune import tune_report
from npusim.runtime import Trust
from npusim.studies.tune import Lever, tune

SMALL = {"cores": 3, "ub_bytes": 4096, "event_ids": 3}
COMMAND = ("tune", "--from", "fp32", "--to", "fp16", "--shape", "64x100", "--set", "cores=4", "--set", "ub_bytes=8K")


def exhaustive(src, to, elements, chip, step, **options):
    """Every count of cores and buffers, with every tile from one block up to what UB holds."""
    least = math.inf
    for cores in range(1, chip.cores + 1):
        for buffers in range(1, chip.event_ids + 1):
            for tile in range(step, elements // cores + 2 * step, step):
                try:
                    tiling = {"cores": cores, "tile": tile, "buffers": buffers}
                    least = min(least, npusim.estimate(src, to, elements, chip=chip, **tiling, **options).cycles)
                except npusim.ProgramError:
                    break
    return least


@pytest.mark.parametrize(
    ("product", "src", "to", "elements", "step", "cache"),
    [
        ("atlas-a2", "fp32", "fp16", 5000, 16, "warm"),
        ("atlas-a2", "fp32", "int8", 3001, 32, "dirty"),
        ("ascend-950", "fp16", "fp32", 4099, 16, "cold"),
        ("atlas-inference", "int8", "fp16", 9000, 32, "auto"),
        ("atlas-a2", "fp32", "fp16", 150, 1, "auto"),
    ],
)
def test_it_is_within_one_percent_of_an_exhaustive_search(product, src, to, elements, step, cache):
    chip = npusim.load_chip(product, SMALL)
    best = tune(src, to, elements, chip=chip, cache=cache).best
    assert best.cycles <= 1.01 * exhaustive(src, to, elements, chip, step, cache=cache)
    assert best.tiling.ub_bytes <= chip.ub_bytes


def test_it_finds_that_one_buffer_on_more_cores_beats_two_on_fewer():
    chip = npusim.load_chip("atlas-a2", {"cores": 16})
    single = min(npusim.estimate("fp32", "fp16", "16M", chip=chip, cores=n, buffers=1).cycles for n in range(10, 17))
    assert tune("fp32", "fp16", "16M", chip=chip).best.cycles <= 1.003 * single


@pytest.fixture(scope="module")
def tuning():
    # With cores this slow to start, the stock operator uses too many.
    return tune("fp32", "fp16", "8K", chip=npusim.load_chip("atlas-a2", {"cores": 8, "core_launch_ns": 5000}))


def text_of(tuning):
    console = Console(width=80)
    with console.capture() as capture:
        console.print(tune_report(tuning))
    return capture.get()


def test_the_baseline_is_the_stock_operator_and_the_best_can_be_repeated(tuning):
    chip, tiling = tuning.best.chip, tuning.best.tiling
    assert tuning.baseline.cycles == npusim.estimate("fp32", "fp16", "8K", chip=chip).cycles
    again = npusim.estimate("fp32", "fp16", "8K", chip=chip, cores=1, tile=tiling.tile, buffers=tiling.buffers)
    assert tuning.best.cycles == again.cycles < tuning.baseline.cycles / 2


@pytest.mark.parametrize(("margin", "words"), [(-0.01, "is larger than"), (0.01, "is smaller than")])
def test_the_gain_is_judged_against_the_models_error(tuning, monkeypatch, margin, words):
    monkeypatch.setattr(Trust, "typical_error", tuning.baseline.cycles / tuning.best.cycles - 1 + margin)
    assert tuning.significant == (margin < 0)
    assert f"{words} the model's assumed error" in text_of(tuning)  # nothing was timed on this chip


def test_a_shipped_chip_has_a_typical_error():
    assert "the model's typical error" in text_of(tune("fp32", "fp16", "32K", buffers=2, tile=4096))


def test_no_gain_is_said_plainly(tuning):
    assert "stock operator is at least as fast" in text_of(replace(tuning, best=tuning.baseline))
    assert "you fixed, nothing beats" in text_of(replace(tuning, best=tuning.baseline, baseline=tuning.best))


def test_the_answer_comes_first_and_a_narrow_terminal_keeps_names_whole(tuning):
    text = text_of(replace(tuning, levers=[Lever("extension_startup_cycles", 40, 36, 1.0, 1.05)]))
    assert text.startswith("The best of ")
    assert text.splitlines()[-1].split() == ["extension_startup_cycles", "40", "36", "1.00", "us", "1.050x"]


@pytest.mark.parametrize(
    ("weakness", "parameter", "speedup"),
    [({"memory_gbs": 0.1}, "memory_gbs", 1.1), ({"launch_ns": 1e6}, "launch_ns", 1 / 0.9)],
)
def test_the_strongest_lever_is_the_chips_weakness(weakness, parameter, speedup):
    chip = npusim.load_chip("atlas-a2", SMALL | weakness)
    strongest = tune("fp32", "fp16", 4096, chip=chip, cache="cold").levers[0]
    assert (strongest.parameter, strongest.speedup) == (parameter, pytest.approx(speedup, rel=0.01))


def test_more_cores_are_used_if_they_help():
    chip = npusim.load_chip("atlas-a2", {"cores": 10, "read_bytes_per_cycle": 0.1, "miss_bytes_per_cycle": 0.1})
    levers = {
        lever.parameter: lever for lever in tune("fp32", "fp16", 110 * 1024, chip=chip, tile=1024, buffers=2).levers
    }
    assert (levers["cores"].better_value, levers["cores"].speedup) == (11, pytest.approx(1.1, rel=0.01))


@pytest.mark.parametrize(("name", "value"), [("cores", 2), ("tile", 1200), ("tile", 1365 - 5), ("buffers", 1)])
def test_a_given_choice_stays_fixed(cli, name, value):
    assert json.loads(cli(*COMMAND, f"--{name}", value, "--json").stdout)["best"][name] == value


def test_the_command_gives_options_that_estimate_takes(cli):
    answer = json.loads(cli(*COMMAND, "--json", "--timeline", "best.json").stdout)
    assert answer["best"]["time_us"] < answer["baseline"]["time_us"]
    assert {"cores", "tile", "buffers", "time_us"} <= answer["baseline"].keys()
    text = cli(*COMMAND).stdout
    options = text[text.index("--cores") :].partition(",")[0].split()
    assert json.loads(cli("estimate", *COMMAND[1:], *options, "--json").stdout)["cycles"] == answer["best"]["cycles"]
    assert "If 10% better" in text and answer["levers"][0]["parameter"] in text
    with open("best.json") as file:
        assert f'"cycles":{answer["best"]["cycles"]}' in file.read()


@pytest.mark.parametrize(("src", "shape", "why"), [("complex128", 100, "AI CPU"), ("fp16", 0, "empty")])
def test_some_casts_have_nothing_to_tune(cli, src, shape, why):
    command = ("tune", "--from", src, "--to", "fp32", "--shape", shape)
    assert "nothing to tune" in cli(*command).stdout and why in cli(*command).stdout
    answer = json.loads(cli(*command, "--json").stdout)
    assert answer["best"] == answer["baseline"] and answer["best"]["tile"] is None


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [(("--tile", "1M"), 1, "ub-overflow"), (("--cores", 5), 2, "at most 4"), (("--to", "hifloat8"), 1, "unsupported")],
)
def test_what_cannot_run_is_refused(cli, arguments, status, message):
    run = cli(*COMMAND, *arguments)
    assert run.exit_code == status and message in run.stderr
