"""What the first release offered is still offered. `first_surface.txt` was written at 0bd80ee; never edit it."""

import importlib
import inspect
from pathlib import Path

from npusim.chips import PARAMETERS
from npusim.cli import main

MODULES = """npusim npusim.files npusim.frontends.aclnn npusim.frontends.asc npusim.frontends.asc2
    npusim.frontends.directml npusim.frontends.scripts npusim.reports.html npusim.reports.pipeline
    npusim.reports.timeline npusim.studies.explain npusim.studies.explain_value npusim.studies.sweep"""
DEEP_NAMES = ("vendor_imports", "pipeline_chart", "write_timeline", "explain", "explain_value")


def surface():
    for path in MODULES.split():
        module = importlib.import_module(path)
        for name in getattr(module, "__all__", [name for name in DEEP_NAMES if hasattr(module, name)]):
            yield f"{path}.{name}"
            if inspect.isfunction(value := getattr(module, name)):
                arguments = inspect.signature(value).parameters.values()
                yield from (f"{path}.{name}({each.name})" for each in arguments if "VAR" not in each.kind.name)
    for command in main.list_commands(None):
        for parameter in main.get_command(None, command).params:
            yield from (f"npusim {command} {option}" for option in parameter.opts if option.startswith("-"))
    yield from (f"chip.{name}" for name in PARAMETERS)


def test_nothing_of_the_first_release_is_gone():
    released = Path(__file__).with_name("first_surface.txt").read_text().splitlines()
    assert set(released) - set(surface()) == set()
