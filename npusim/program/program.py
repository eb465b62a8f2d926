"""A launch: tensors in GM, and the instructions of each block."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from npusim.errors import Location
from npusim.isa.casts import CpuCast
from npusim.isa.copies import Copy
from npusim.isa.instruction import Instruction
from npusim.isa.operands import Iterations, Tensor

MOST_BLOCKS = 65_535  # in one launch
CACHE_STATES = ("auto", "warm", "cold", "dirty", "bypass")  # what L2 may hold when a first launch starts
ICACHE_STATES = ("cold", "warm")


class Loop(Struct, frozen=True):
    """`count` iterations of a body whose GM operands move by their steps. Loops nest, but hold no SyncAll."""

    count: int
    body: "Body"
    where: Location | None = None


Body = tuple[Instruction | Loop, ...]


class Group(Struct, frozen=True):
    """Blocks that run the same body, their GM operands `core_step` apart."""

    blocks: range
    body: Body


class HostCopy(Struct, frozen=True):
    """Bytes that go from one tensor to another before a launch, at no cost. The tensors go by name."""

    dst: str
    dst_offset: int
    src: str
    src_offset: int
    length: int


class Place(NamedTuple):
    """Where a tensor starts in GM: an allocation of the device, and an offset that may be negative."""

    allocation: str
    start: int = 0


@dataclass(frozen=True)
class Program:
    """`groups` cover the blocks from 0 up, in order."""

    name: str
    tensors: tuple[Tensor, ...]
    groups: tuple[Group, ...]
    host_copies: tuple[HostCopy, ...] = ()
    places: tuple[tuple[str, Place], ...] = ()  # of the tensors that do not start an allocation of their own name

    def placed(self, places: Mapping[str, Place]) -> "Program":
        return replace(self, places=tuple((name, place) for name, place in places.items() if place != Place(name)))

    def place_of(self, tensor: str) -> Place:
        return self._places.get(tensor) or Place(tensor)

    @cached_property
    def _places(self) -> dict[str, Place]:
        return dict(self.places)

    @property
    def blocks(self) -> int:
        return self.groups[-1].blocks.stop if self.groups else 0

    @property
    def engine(self) -> str:
        """A program that is one CpuCast runs on the AI CPU."""
        on_cpu = self.blocks == 1 and len(self.groups[0].body) == 1 and isinstance(self.groups[0].body[0], CpuCast)
        return "aicpu" if on_cpu else "aicore"

    @property
    def copied_bytes(self) -> int:
        """What all the blocks copy to and from GM."""
        return sum(
            copy.burst_bytes * copy.issued_bursts * count * len(group.blocks)
            for group in self.groups
            for copy, count in written_out(group.body)
            if isinstance(copy, Copy) and copy.pipe != "vector"
        )

    def bodies(self) -> Iterator[tuple[int, Body]]:
        return ((block, group.body) for group in self.groups for block in group.blocks)

    def __repr__(self) -> str:
        return f"<Program {self.name}: {self.blocks} blocks>"


def unrolled(body: Body, iterations: Iterations = ()) -> Iterator[tuple[Instruction, Iterations]]:
    """Each instruction as it is issued, with the iterations of the loops around it."""
    for item in body:
        if isinstance(item, Loop):
            for iteration in range(item.count):
                yield from unrolled(item.body, (iteration, *iterations))
        else:
            yield item, iterations


def with_loop_counts(body: Body, counts: tuple[int, ...] = ()) -> Iterator[tuple[Instruction, tuple[int, ...]]]:
    """Each instruction as it is written, with the counts of the loops around it, the innermost first."""
    for item in body:
        if isinstance(item, Loop):
            yield from with_loop_counts(item.body, (item.count, *counts))
        else:
            yield item, counts


def written_out(body: Body) -> Iterator[tuple[Instruction, int]]:
    """Each instruction as it is written, with the number of times that it runs."""
    return ((instruction, math.prod(counts)) for instruction, counts in with_loop_counts(body))
