"""Keeps the import paths of earlier releases working, by giving each old name the module that took its place."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "npusim.frontends.operator": "npusim.operators",
    "npusim.program.trace": "npusim.trace",
    "npusim.studies.explain_value": "npusim.studies.explain.value",
    "npusim.studies.sweep.executors": "npusim.studies.executors",
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])
