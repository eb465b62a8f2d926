"""The model against published measurements, so that accuracy cannot slip unnoticed."""

import json
from collections import Counter
from statistics import median

import pytest

import npusim
from benchmarks import accuracy, fit
from benchmarks.measurements import measurements, select
from npusim.chips import products


def test_every_target_is_met():
    assert [target for target in accuracy.targets() if not target.met] == []


@pytest.mark.parametrize("architecture", accuracy.WITH_CASTS)
def test_the_model_beats_a_linear_fit_and_a_roofline(architecture):
    rows = select("cast", architecture)
    ours, line, roof = (
        median(accuracy.errors(rows, model))
        for model in (accuracy.simulated, accuracy.linear_fit(rows), accuracy.roofline)
    )
    assert ours < line < roof


@pytest.mark.parametrize("product", products())
def test_the_track_record_that_reports_quote_is_current(product):
    chip = npusim.load_chip(product)
    held_out = json.loads(fit.HELD_OUT.read_text()).get(chip.architecture, {})
    for name, value in fit.track_record(chip.architecture, {}, held_out).items():
        assert getattr(chip.track_record, name) == pytest.approx(value, abs=0.01), (
            "run python -m benchmarks.fit --write"
        )
    if casts := select("cast", chip.architecture):
        assert median(accuracy.errors(casts)) < chip.track_record.cast_error + 0.015


@pytest.mark.parametrize("product", products())
def test_only_what_the_script_fits_is_called_fitted(product):
    chip = npusim.load_chip(product)
    staged = {name for stage in fit.STAGES[chip.architecture] for name in stage.start}
    assert {name for name, evidence in chip.evidence.items() if evidence.basis == "fitted"} <= staged | {
        "miss_latency_cycles"
    }


def test_the_script_finds_the_shipped_figures_again():
    chip = npusim.load_chip("atlas-inference")
    values = fit.fit_architecture(chip.architecture)
    assert values == pytest.approx({name: getattr(chip, name) for name in values}, rel=0.05)


def test_the_page_lists_every_source_and_kernel(tmp_path):
    page = accuracy.page()
    assert all(row.source in page for row in measurements())
    assert all(row.name in page for row in select("kernel"))
    accuracy.plot(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_figures_are_the_published_ones(shared_table):
    casts = shared_table("measurements/cast_silicon.csv")
    assert Counter((row.soc, *row.work[:4], row.time_us) for row in select("cast")) == Counter(
        (r["soc"], r["src"], r["dst"], int(r["elements"]), int(r["block_dim"]), float(r["duration_us"])) for r in casts
    )
    times = {row["id"]: float(row["time_us"]) for row in shared_table("measurements/kernel_experiments.csv")}
    ours = {row.name: row.time_us for row in select("kernel")}
    assert ours.items() <= times.items()
    assert {
        name for name in times if name.startswith(("add_", "read_", "stream_", "bank_a2_", "empty_"))
    } <= ours.keys()
    assert sorted(row.time_us for row in select("simulated")) == sorted(
        us for name, us in times.items() if "castsim" in name
    )
