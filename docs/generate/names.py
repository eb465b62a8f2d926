"""What the four Python frontends offer, from their exports."""

import inspect
from collections.abc import Iterator
from enum import Enum
from types import ModuleType

from benchmarks.markdown import table
from docs.generate.python import parameters
from npusim.frontends import aclnn, asc, asc2, directml


def parts() -> Iterator[str]:
    yield "# Names in the Python frontends"
    yield "Each is a module of `npusim.frontends`, with the vendor's names. `help()` says more about any of them."
    for module in (asc, asc2, aclnn, directml):
        yield f"## {module.__name__.rpartition('.')[2]}"
        yield from _module(module)


def _module(module: ModuleType) -> Iterator[str]:
    named = {name: getattr(module, name) for name in sorted(module.__all__)}
    functions = [
        (f"`{name}{parameters(each)}`", _summary(each)) for name, each in named.items() if inspect.isfunction(each)
    ]
    classes = [(f"`{name}`", _members(each)) for name, each in named.items() if inspect.isclass(each)]
    others = [f"`{name}`" for name, each in named.items() if not (inspect.isfunction(each) or inspect.isclass(each))]
    yield from (table(("Function", "Notes"), functions), table(("Class", "Members"), classes))
    yield f"Other names: {', '.join(others)}."


def _summary(function: object) -> str:
    return " ".join((inspect.getdoc(function) or "").split("\n\n")[0].replace("|", "or").split())


def _members(kind: type) -> str:
    if issubclass(kind, Enum):
        return " ".join(kind.__members__)
    own = [base for base in kind.__mro__ if base.__module__.startswith("npusim.frontends")]
    names = {name for base in own for name in [*vars(base), *getattr(base, "__annotations__", ())]}
    return " ".join(f"`{name}`" for name in sorted(names) if not name.startswith("_"))
