import importlib

import pytest

import npusim
from npusim.moved import MOVED
from npusim.operators import tiling


@pytest.mark.parametrize("old", MOVED)
def test_an_old_path_gives_the_module_that_took_its_place(old):
    assert importlib.import_module(f"npusim.{old}") is importlib.import_module(f"npusim.{MOVED[old]}")


def test_a_moved_package_takes_its_modules_with_it():
    assert importlib.import_module("npusim.frontends.operator.tiling") is tiling
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("npusim.frontends.operator.nothing")


def test_what_a_result_offered_keeps_its_old_names():
    result = npusim.estimate("float32", "float16", shape=2**26, chip="atlas-a2")
    assert result.trust.is_operator and result.timing.crews
    assert result.timing.skips[0].turns == result.timing.skips[0].iterations
