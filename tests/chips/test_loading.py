"""Users' chip files and overrides."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim import FileError, UsageError, load_chip
from npusim.chips.record import REGISTER_CAPABILITIES

VERSION_1 = Path(__file__).with_name("version-1.toml")
BASE = 'extends = "atlas-a2"\n'


@pytest.fixture
def saved(tmp_path):
    def save(text, name="mine.toml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def test_a_file_of_version_1_still_reads():
    chip = load_chip(VERSION_1)
    assert (chip.name, chip.title, chip.soc) == ("version-1", "Bench card", "Ascend910B4")
    assert (chip.cores, chip.clock_mhz, chip.ub_bytes, chip.memory_gbs) == (24, 1412.5, 131072, 730.5)
    assert chip.l2_bytes == 96 * 2**20 and not chip.switchable_saturation
    assert [chip.evidence[name].basis for name in ("cores", "memory_gbs")] == ["assumed", "measured"]
    result = npusim.cast(np.float32([300.7, -2.5]), "int8", chip=VERSION_1, checked=True)
    assert result.chain == ["cvt:int8:trunc"] and result.output.tolist() == [127, -2]
    assert not npusim.check("float32", "int64", chip=chip, api="vector").supported


@pytest.mark.parametrize(
    "respell",
    [lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: text.upper().replace("FALSE", "false")],
)
def test_a_file_as_people_save_it(saved, respell):
    chip, original = load_chip(saved(respell(VERSION_1.read_text()))), load_chip(VERSION_1)
    for name in ("cores", "ub_bytes", "memory_gbs", "casts", "cast_rates", "arithmetic"):
        assert getattr(chip, name) == getattr(original, name)
    assert chip.aclnn.chains == original.aclnn.chains


def test_files_extend_files_beside_them_and_overrides_come_last(saved):
    saved(BASE + "cores = 10\nclock_mhz = 100", "chips/base.toml")
    chip = load_chip(saved('extends = "base.toml"\ncores = 20\nl2_gbs = 9', "chips/top.toml"), {"l2_gbs": 5})
    assert (chip.name, chip.cores, chip.clock_mhz, chip.l2_gbs) == ("top", 20, 100, 5)
    assert load_chip(chip.soc, chip.overrides).clock_mhz == 100


@pytest.mark.parametrize(
    ("key", "given", "name", "value"),
    [
        ("cores", " 24 ", "cores", 24),
        ("Cores", np.int64(24), "cores", 24),
        ("clock-mhz", "1.5e3", "clock_mhz", 1500),
        ("ub_bytes", "128 KiB", "ub_bytes", 2**17),
        ("l2_bytes", "96MB", "l2_bytes", 96 * 2**20),
        ("ub_to_ub_copy", "No", "ub_to_ub_copy", False),
        ("ub_to_ub_copy", "False", "ub_to_ub_copy", False),
    ],
)
def test_overrides_as_people_type_them(key, given, name, value):
    assert getattr(load_chip("atlas-a2", {key: given}), name) == value


def test_an_override_leaves_the_shipped_chip_alone():
    changed = load_chip("atlas-a2", {"casts.float32.int8": "rint", "cores": 2})
    assert npusim.estimate("float32", "int8", "1M", chip=changed, api="vector").chain == ["cvt:int8:rint"]
    shipped = load_chip("atlas-a2")
    assert "int8" not in shipped.casts["float32"] and (shipped.cores, shipped.overrides) == (48, {})
    assert shipped.evidence["cores"].basis == "documented"


def test_a_chip_crosses_to_another_process():
    chip = pickle.loads(pickle.dumps(load_chip(VERSION_1)))
    assert npusim.estimate("float32", "int8", 99, chip=chip).chain == ["cvt:int8:trunc"]


@pytest.mark.parametrize(
    ("key", "value", "wording"),
    [
        ("core", 3, "Unknown chip parameter 'core'. Did you mean 'cores'"),
        ("cores", 0, "cores cannot be 0: it must be a whole number from 1 to 1,024"),
        ("cores", 2.5, "whole number"),
        ("cores", True, "cores cannot be True"),
        ("clock_mhz", "nan", "clock_mhz cannot be"),
        ("clock_mhz", "1,5", "clock_mhz cannot be '1,5'"),
        ("memory_gbs", -1, "memory_gbs cannot be -1.*GB/s"),
        ("ub_bytes", 100_001, "in steps of 32"),
        ("ub_bytes", "lots", "ub_bytes cannot be 'lots'"),
        ("register_based", "maybe", "true or false"),
        ("cores", {"value": 3, "basis": "guess"}, "a basis of documented, measured"),
        ("casts.flot32.int8", "rint", "Did you mean 'float32'"),
        ("casts.float32.int8", "rnt", "Did you mean 'rint'"),
        ("casts.float32.int8", "hybrid", "only float32 or float16 to hifloat8"),
        ("casts.float32", "rint", "Write it as in: casts.float32.int8"),
        ("casts.int8.int8", "none", "from a type to itself"),
        ("cast_routines.float32.float16", "software", "64 bits"),
        ("cast_rates.float32.float16", 0, "Bad entry in cast_rates"),
        ("arithmetic.ad", "float32", "Did you mean 'add'"),
        ("aclnn.rotes", {}, "Did you mean 'routes'"),
        ("aclnn.routes.float32 > int8", "cvt:int16:rint", "ends in int16"),
        ("aclnn.routes.float32 > int8", "cvt:int8", "Unknown step"),
        ("aclnn.routes.float32", "copy", "should look like"),
    ],
)
def test_bad_overrides(key, value, wording):
    with pytest.raises(UsageError, match=wording):
        load_chip("atlas-a2", {key: value})


@pytest.mark.parametrize(
    ("text", "error", "wording"),
    [
        (BASE + "corse = 3", UsageError, "mine.toml: Unknown chip parameter 'corse'. Did you mean 'cores'"),
        (BASE + "version = 2", UsageError, "version = 1.*upgrade"),
        ("cores = 3", UsageError, 'Add a line such as extends = "atlas-a2"'),
        ('extends = "atlas-a9"', UsageError, "Unknown chip 'atlas-a9'"),
        ('extends = "mine.toml"', UsageError, "in a circle"),
        ('extends = "gone.toml"', FileError, "gone.toml does not exist"),
        (BASE + "clock_mhz = 1,5", FileError, "not valid TOML.*line 2.*decimal point"),
    ],
)
def test_bad_files(saved, text, error, wording):
    with pytest.raises(error, match=wording):
        load_chip(saved(text))


@pytest.mark.parametrize(
    ("base", "value", "like"), [("atlas-a2", True, "ascend-950"), ("ascend-950", "no", "atlas-a2")]
)
def test_register_based_sets_the_capabilities_that_it_stands_for(base, value, like):
    changed, model = load_chip(base, {"register_based": value}), load_chip(like)
    for capability in REGISTER_CAPABILITIES:
        assert getattr(changed, capability) == getattr(model, capability) != getattr(load_chip(base), capability)


def test_a_capability_of_its_own_wins_over_register_based():
    chip = load_chip("atlas-a2", {"mutex_queues": False, "register_based": True})
    assert chip.vector_registers and not chip.mutex_queues


def test_a_multiple_of_the_chips_own_figure():
    usual = load_chip("atlas-a2")
    chip = load_chip("atlas-a2", {"memory_gbs": "2x", "cores": "x0.5"})
    assert (chip.memory_gbs, chip.cores) == (2 * usual.memory_gbs, usual.cores // 2)
    assert chip.overrides == {"memory_gbs": chip.memory_gbs, "cores": chip.cores}
