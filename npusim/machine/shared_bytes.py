"""Tensors of different launches that are the same bytes on the host, as an array and its slices are."""

import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from npusim.numerics import Array
from npusim.program import HostCopy


def owner_of(array: Array) -> Any:
    """The object that keeps an array's bytes alive: the outermost array, or a torch tensor's storage."""
    owner: Any = array
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        if hasattr(base, "untyped_storage"):
            return base.untyped_storage()
        owner = base if isinstance(base, np.ndarray) else owner
    return owner


class SharedBytes:
    """Says which bytes a launch takes over from other tensors, so that a trace can pass them on too."""

    def __init__(self) -> None:
        # By the owner's id: the addresses of each tensor, in the order of their latest launches.
        self._owners: dict[int, tuple[weakref.ref[Any], dict[str, range]]] = {}

    def copies_into(self, gm: Mapping[str, Array]) -> Iterator[HostCopy]:
        """Call it once for each launch."""
        for name, data in gm.items():
            known, own = self._tensors_in(owner_of(data)), range(data.ctypes.data, data.ctypes.data + data.size)
            names = list(known)
            for other in names[names.index(name) + 1 :] if name in known else names:
                start, stop = max(own.start, known[other].start), min(own.stop, known[other].stop)
                if start < stop:
                    yield HostCopy(name, start - own.start, other, start - known[other].start, stop - start)
            known.pop(name, None)
            known[name] = own

    def _tensors_in(self, owner: object) -> dict[str, range]:
        if id(owner) not in self._owners or self._owners[id(owner)][0]() is not owner:
            self._owners[id(owner)] = weakref.ref(owner), {}
        return self._owners[id(owner)][1]
