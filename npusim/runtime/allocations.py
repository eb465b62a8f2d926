"""GM's allocations, which give each byte one identity for races, L2 and traces, whatever its tensor is called.

An allocation is a piece of the host's memory: an array with all its views, or a torch tensor's storage. A tensor's
place is its allocation and an offset, both found from the address of its bytes.
"""

import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npusim.numerics import Array
from npusim.program import Place


def owner_of(array: Array) -> Any:
    """The object that keeps an array's bytes alive: the outermost array, or a torch tensor's storage."""
    owner: Any = array
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        if hasattr(base, "untyped_storage"):
            return base.untyped_storage()
        owner = base if isinstance(base, np.ndarray) else owner
    return owner


def unused_name(wanted: str, taken: set[str]) -> str:
    """Takes `wanted`, with a number after it if need be."""
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    taken.add(name)
    return name


@dataclass
class _Allocation:
    """It is named after its first tensor, and offsets count from that tensor's first byte."""

    name: str | None = None
    origin: int = 0


@dataclass
class _Owned:
    """What is known of one owner's bytes."""

    owner: weakref.ref[Any]
    allocation: _Allocation = field(default_factory=_Allocation)
    shift: int = 0  # from an address here to the address that it stands for
    rearranged: dict[Hashable, _Allocation] = field(default_factory=dict)  # for each view that GM lays out otherwise
    tensor_names: dict[Hashable, str] = field(default_factory=dict)


class Allocations:
    def __init__(self) -> None:
        self._owned: dict[int, _Owned] = {}  # by the owner's id
        self._allocation_names: set[str] = set()
        self._tensor_names: set[str] = set()
        self._numbered = 0

    def _of(self, array: Array) -> _Owned:
        owner = owner_of(array)
        if id(owner) not in self._owned or self._owned[id(owner)].owner() is not owner:
            self._owned[id(owner)] = _Owned(weakref.ref(owner))
        return self._owned[id(owner)]

    def place(self, data: Array, tensor: str) -> Place:
        """Where the bytes of the tensor with this name lie."""
        owned = self._of(data)
        allocation, address = owned.allocation, data.ctypes.data + owned.shift
        if allocation.name is None:
            allocation.name, allocation.origin = unused_name(tensor, self._allocation_names), address
        return Place(allocation.name, address - allocation.origin)

    def add_copy(self, copy: Array, original: Array, layout: Hashable = None) -> None:
        """Says that a launch will use `copy` in the place of `original`.

        A copy byte for byte has the original's place. One that GM lays out otherwise, as of a strided view, is an
        allocation of its own, which is the same for all copies with this `layout`.
        """
        source, target = self._of(original), self._of(copy)
        if layout is None:
            target.allocation, target.shift = source.allocation, original.ctypes.data - copy.ctypes.data
        else:
            target.allocation, target.shift = source.rearranged.setdefault(layout, _Allocation()), -copy.ctypes.data

    def tensor_name(self, array: Array, part: Hashable, wanted: str, numbered: bool = False) -> str:
        """What findings and traces call this `part` of an array's allocation: what it was called first."""
        names = self._of(array).tensor_names
        if part not in names:
            if numbered:
                self._numbered += 1
                wanted = f"{wanted}_{self._numbered}"
            names[part] = unused_name(wanted if wanted.isascii() else "unnamed", self._tensor_names)
        return names[part]


_shared: list[Allocations] = []


@contextmanager
def sharing_allocations() -> Iterator[None]:
    """The devices that are made meanwhile, in any thread, have one GM, so that their launches can go in one trace."""
    _shared.append(allocations := Allocations())
    try:
        yield
    finally:
        _shared.remove(allocations)


def allocations_for_device() -> Allocations:
    return _shared[-1] if _shared else Allocations()
