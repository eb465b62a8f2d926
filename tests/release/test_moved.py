import importlib

import pytest

from npusim.moved import MOVED
from npusim.operators import tiling


@pytest.mark.parametrize("old", MOVED)
def test_an_old_path_gives_the_module_that_took_its_place(old):
    assert importlib.import_module(f"npusim.{old}") is importlib.import_module(f"npusim.{MOVED[old]}")


def test_a_moved_package_takes_its_modules_with_it():
    assert importlib.import_module("npusim.frontends.operator.tiling") is tiling
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("npusim.frontends.operator.nothing")
