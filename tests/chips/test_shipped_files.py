"""Shipped chip files skip the checks that users' files get, to load quickly. So they get them here."""

import pytest

from npusim import NpusimError, UsageError, load_chip
from npusim.chips import catalogue, validation

FILES = sorted([*catalogue.CONFIGS.glob("*.toml"), *catalogue.CONFIGS.glob("architectures/*.toml")])
ONLY_SHIPPED = {"version", "extends", "architecture", "soc", "socs", "aliases", "order", "remark", "track_record"}
ONLY_SHIPPED |= {"quantisers"}


def check_layer(layer):
    validation.check_keys({key: value for key, value in layer.items() if key not in ONLY_SHIPPED})
    for soc in layer.get("socs", {}).values():
        check_layer(soc)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_key_is_known(path):
    check_layer(catalogue.shipped_file(path))


@pytest.mark.parametrize("product", catalogue.products())
def test_every_type_mode_and_route_is_valid(product):
    for soc in catalogue.socs(product):
        load_chip(soc, {"casts": {}})  # changing a table has them all checked


def test_those_checks_catch_a_slip():
    with pytest.raises(UsageError, match="memory_gbs"):
        check_layer({"socs": {"Ascend910B1": {"memory_gb": 1}}})
    with pytest.raises(UsageError, match="rint"):
        load_chip("atlas-a2", {"casts": {"float32": {"int32": "rnit"}}})


@pytest.mark.parametrize(
    "text",
    [
        'extends = "a\\u0000.toml"',
        'extends = "atlas-a2"\ncores = ' + "9" * 5000,
        'extends = "atlas-a2"\ncores = 0x' + "f" * 5000,
        'extends = "atlas-a2"\nversion = 0x' + "f" * 5000,
        'extends = "atlas-a2"\nclock_mhz = ' + "9" * 400,
        'extends = "atlas-a2"\ncast_rates.float32.float16 = 1e-320',
        'extends = "atlas-a2"\nrepeat_cycles.add = nan',
        'extends = "' + "x" * 5000 + '.toml"',
    ],
    ids=range(8),
)
def test_a_hostile_chip_file_gets_one_message(text, tmp_path, cli):
    (tmp_path / "chip.toml").write_text(text)
    with pytest.raises(NpusimError):
        load_chip(tmp_path / "chip.toml")
    result = cli("estimate", "--from", "fp32", "--to", "fp16", "--shape", "1M", "--chip", tmp_path / "chip.toml")
    assert result.exit_code == 2 and len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    "setting", ["cast_rates.float32.float16=1e-320", "cores=" + "9" * 5000, "ub_bytes=1e999K"], ids=range(3)
)
def test_a_hostile_override_gets_one_message(setting, cli):
    result = cli("estimate", "--from", "fp32", "--to", "fp16", "--shape", "1M", "--set", setting)
    assert result.exit_code == 2 and len(result.stderr.splitlines()) == 1
