"""Keeps the import paths of earlier releases working, by giving each old name the module that took its place."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

# A package takes its modules with it, but for those that have a row of their own.
MOVED = {
    "frontends.aclnn.lowering": "operators.lowering",
    "frontends.aclnn.memory": "operators.views",
    "frontends.aclnn.moving": "operators.moving",
    "frontends.kernels": "jit",
    "frontends.kernels.errors": "kernel.errors",
    "frontends.kernels.jit": "jit.launcher",
    "frontends.operator": "operators",
    "frontends.operator.kernel": "operators.cast_program",
    "program.banks": "isa.banks",
    "program.copies": "isa.copies",
    "program.instruction": "isa.instruction",
    "program.lanes": "isa.lanes",
    "program.operands": "isa.operands",
    "program.ordering": "isa.ordering",
    "program.scalar": "isa.scalar",
    "program.trace": "trace",
    "program.views": "isa.views",
    "studies.explain_clues": "studies.explain.clues",
    "studies.explain_elements": "studies.explain.elements",
    "studies.explain_rules": "studies.explain.rules",
    "studies.explain_value": "studies.explain.value",
    "studies.sweep.executors": "studies.executors",
}


def _new_name(old: str) -> str | None:
    package, _, inner = old.partition(".")
    if package != "npusim":
        return None
    parent, _, child = inner.rpartition(".")
    if inner in MOVED:
        return f"npusim.{MOVED[inner]}"
    return f"npusim.{MOVED[parent]}.{child}" if parent in MOVED else None


class MovedModules(MetaPathFinder, Loader):
    """It must come first, or a moved package's modules would be loaded a second time under their old names."""

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        new = _new_name(fullname)
        return ModuleSpec(fullname, self) if new and find_spec(new) else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(str(_new_name(module.__name__)))
