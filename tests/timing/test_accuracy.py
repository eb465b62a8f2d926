"""The model against published measurements, so that accuracy cannot slip unnoticed."""

from collections import Counter
from statistics import fmean, median

import pytest

import npusim
from benchmarks import accuracy, fit, held_out
from benchmarks.markdown import DOCS
from benchmarks.measurements import measurements, select
from npusim.chips import products
from npusim.chips.latencies import LATENCIES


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


@pytest.mark.parametrize("group", accuracy.GROUPS, ids=lambda group: group.name)
def test_errors_on_data_left_out_meet_their_targets(group):
    assert group.is_met(held_out.read())


def test_ranges_hold_the_data_left_out_and_are_narrow():
    holds, widths = zip(*accuracy.all_ranges()["All"], strict=True)
    assert fmean(holds) >= accuracy.LEAST_IN_RANGE and median(widths) <= accuracy.WIDEST_RANGE


@pytest.mark.parametrize("product", products())
def test_reports_quote_errors_on_data_left_out_and_the_model_has_not_drifted_from_them(product):
    chip, predictions = npusim.load_chip(product), held_out.read()
    for name, value in fit.track_record(chip.architecture, predictions).items():
        assert getattr(chip.track_record, name) == value, "run python -m benchmarks.fit --write"
    for kind in fit.JUDGED:
        if left_out := held_out.of_kind(predictions, chip.architecture, kind):
            rows = [row for row in select(kind, chip.architecture) if not row.held_out]
            assert sorted(row.time_us for row in rows) == sorted(row.measured_us for row in left_out)
            assert median(accuracy.errors(rows)) < median(row.error for row in left_out) + 0.015


@pytest.mark.parametrize("product", products())
def test_only_what_the_script_fits_is_called_fitted(product):
    chip = npusim.load_chip(product)
    staged = {name for stage in fit.STAGES[chip.architecture] for name in stage.start}
    fitted = {name for name, evidence in chip.evidence.items() if evidence.basis == "fitted"}
    assert fitted - set(LATENCIES.values()) <= staged


def test_the_script_finds_the_shipped_figures_again():
    chip = npusim.load_chip("atlas-inference")
    values = fit.fit_architecture(chip.architecture)
    assert values == pytest.approx({name: getattr(chip, name) for name in values}, rel=0.05)


def test_the_page_credits_every_source_and_the_readme_has_its_table(tmp_path):
    page = accuracy.page()
    assert all(row.source in page for row in measurements())
    assert accuracy.summary_table() in (DOCS / "accuracy.md").read_text()
    assert accuracy.summary_table() in (DOCS.parent / "README.md").read_text()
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
    operators = shared_table("measurements/operators.csv")
    assert sorted(row.time_us for kind in ("elementwise", "quantiser") for row in select(kind, "3510")) == sorted(
        float(row["duration_us"]) for row in operators if row["soc"].startswith("Ascend950PR")
    )
