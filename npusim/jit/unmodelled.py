"""Stand-ins for the vendor's other names, so that a script which imports them still loads."""

import importlib
import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, NoReturn

from npusim.errors import likely_meant
from npusim.kernel.errors import NotModelledError

# What is left out, by a part of its name.
_LEFT_OUT = {
    "sort|proposal|topk": "sorting is left out",
    "bilinear": "bilinear interpolation is left out",
    "simt": "SIMT is left out",
    r"matmul|mmad|fixpipe|load_?data|load_image|cv_strategy|distribmode|\.copy$": "the matrix unit is left out",
    "inline": "it pastes C++, which a Python kernel cannot run here",
}


def _reason(spelling: str) -> str:
    reasons = (f": {reason}" for names, reason in _LEFT_OUT.items() if re.search(names, spelling, re.IGNORECASE))
    return next(reasons, ", or the vendor has no such name")


class _StandIn(type):
    """A class, so that it can also annotate a parameter or be derived from."""

    _spelling: str
    _hint: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotModelledError(f"npusim does not model {cls._spelling}{_reason(cls._spelling)}.{cls._hint}")

    def __getattr__(cls, name: str) -> Any:
        return stand_ins(cls._spelling)(name)

    def __getitem__(cls, item: object) -> Any:
        return cls


class _NoSuchMember(NotModelledError, AttributeError):
    pass


class PartlyModelled:
    """A class of the vendor's, some of whose members npusim lacks."""

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise _NoSuchMember(f"npusim does not model {type(self).__name__}.{name}.{_hint(name, dir(type(self)))}")


def _hint(name: str, modelled: Collection[str]) -> str:
    near = likely_meant(name, modelled)
    return f" Did you mean {near}?" if near else ""


def stand_ins(module: str, modelled: Collection[str] = (), **submodules: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. `submodules` gives the paths of the frontends' modules that it loads on first use."""

    def missing(name: str) -> Any:
        if name in submodules:
            return importlib.import_module(f"npusim.frontends.{submodules[name]}")
        if name.startswith(("_", "pytest")):
            raise AttributeError(f"{module} has no attribute {name!r}")
        return _StandIn(name, (), {"_spelling": f"{module}.{name}", "_hint": _hint(name, modelled)})

    return missing
