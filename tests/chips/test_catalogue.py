"""The shipped chips, against the published tables."""

import re

import pytest

from npusim import UsageError, load_chip
from npusim.chips import PARAMETERS, products, socs
from npusim.numerics import TYPES

DEFAULT_SOCS = {
    "atlas-a2": "Ascend910B2",
    "atlas-a3": "Ascend910_9382",
    "atlas-350": "Ascend950PR_957b",
    "ascend-950pr": "Ascend950PR_9589",
    "ascend-950dt": "Ascend950DT_9582",
    "atlas-inference": "Ascend310P3",
    "atlas-training": "Ascend910A",
    "atlas-200i-a2": "Ascend310B1",
}
COLUMNS = {
    "clock_mhz": "clock_mhz",
    "ub_bytes": "ub_bytes",
    "l2_bytes": "l2_bytes",
    "gm_bytes": "memory_bytes",
    "memory_gbs": "peak_memory_gbs",
    "l2_gbs": "l2_gbs",
}
CORRECTED = {  # where the vendor's specifications or measurements overrule its platform files
    ("Ascend310B[123]", "memory_gbs"): 51.2,
    ("Ascend310B4", "memory_gbs"): 25.6,
    ("Ascend910(A|B$|P)", "memory_gbs"): 1200,
    ("Ascend950PR_95[789]9", "memory_gbs"): 1640,
    ("Ascend950(?!PR_950z)", "l2_gbs"): 5500,
}


def test_the_second_kind_of_memory_changes_only_the_bandwidths(shared_table):
    rows = [row for row in shared_table("reference/chips.csv") if row["alt_memory_gbs"]]
    assert len(rows) == 5
    for row in rows:
        usual, other = load_chip(row["soc"]), load_chip(row["soc"] + "-CJ")
        assert (other.memory_gbs, other.l2_gbs) == (float(row["alt_memory_gbs"]), float(row["alt_l2_gbs"]))
        assert {name for name in PARAMETERS if getattr(usual, name) != getattr(other, name)} == {"memory_gbs", "l2_gbs"}


def test_the_products_and_their_default_socs():
    assert {product: load_chip(product).soc for product in products()} == DEFAULT_SOCS
    assert load_chip("ascend-950").soc == "Ascend950PR_9589"


@pytest.mark.parametrize("name", ["Ascend910B4-1", "ASCEND910B4-1", " ascend910b4_1 ", "Ascend 910B4-1"])
def test_a_name_in_any_case_and_spacing(name):
    assert (load_chip(name).soc, load_chip(name).product) == ("Ascend910B4-1", "atlas-a2")


def test_socs_have_their_published_figures(shared_table):
    rows = shared_table("reference/chips.csv")
    assert {soc.removesuffix("-CJ") for product in products() for soc in socs(product)} <= {row["soc"] for row in rows}
    for row in rows:
        if not row["peak_memory_gbs"] and row["family"] not in ("310P", "310B") and "950z" not in row["soc"]:
            with pytest.raises(UsageError, match="Unknown chip"):
                load_chip(row["soc"])
            continue
        chip = load_chip(row["soc"])
        cores = "ai_cores" if row["npu_arch"] in ("1001", "2002") else "vector_cores"
        measured = {"cores": 8, "clock_mhz": 1150} if row["soc"] == "Ascend310P1" else {}
        measured |= {"clock_mhz": 1650} if (row["vector_cores"], row["clock_mhz"]) == ("40", "1500") else {}
        corrected = {name: gbs for (start, name), gbs in CORRECTED.items() if re.match(start, row["soc"])}
        assert chip.architecture == row["npu_arch"]
        for name, column in (COLUMNS | {"cores": cores}).items():
            if name in measured:
                assert (getattr(chip, name), chip.evidence[name].basis) == (measured[name], "measured"), chip
            elif name in corrected:
                assert getattr(chip, name) == corrected[name], chip
            elif row[column]:
                assert getattr(chip, name) == float(row[column]), (chip, name)
            else:
                assert chip.evidence[name].basis != "documented", (chip, name)


def test_cast_tables_are_those_of_the_headers(shared_table):
    expected = {}
    for row in shared_table("reference/vector_cast_support.csv"):
        if not row["notes"].startswith("register-only"):
            expected.setdefault(row["product"], {})[row["src"], row["dst"]] = tuple(row["round_modes"].split())
    expected |= dict.fromkeys(["atlas-350", "ascend-950dt"], expected["ascend-950"])
    for product, table in expected.items():
        modes = {(a, b): load_chip(product).cast_modes(TYPES[a], TYPES[b]) for a in TYPES for b in TYPES}
        assert {pair: each for pair, each in modes.items() if each} == table, product


@pytest.mark.parametrize("product", DEFAULT_SOCS)
def test_every_timing_figure_has_a_source(product):
    figures = {name for name, each in PARAMETERS.items() if each.unit != "yes/no"} - {"event_ids", "copy_pad_bits"}
    for chip in map(load_chip, socs(product)):
        assert figures <= {name for name, evidence in chip.evidence.items() if evidence.source}


@pytest.mark.parametrize("product", DEFAULT_SOCS)
def test_shipped_tables_pass_the_checks_on_users_tables(product):
    chip = load_chip(product)
    assert load_chip(chip, {"casts": chip.casts}).casts == chip.casts


def test_a_soc_may_drop_its_prefix_unless_that_is_ambiguous():
    names = [load_chip(name).soc for name in ("910b3", "310P1", "910A", "Ascend910B")]
    assert names == ["Ascend910B3", "Ascend310P1", "Ascend910A", "Ascend910B"]
    with pytest.raises(UsageError, match=r"could be atlas-a2 .* or Ascend910B of atlas-training"):
        load_chip("910B")
