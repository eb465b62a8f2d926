"""Which earlier accesses an access must wait for, on exact byte ranges."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from npusim.isa.instruction import Instruction
from npusim.isa.operands import Access

Who = TypeVar("Who")


class Touch(NamedTuple, Generic[Who]):
    """An access in one address space. Touches with the same `lane` complete in order of a flag."""

    who: Who
    lane: Hashable
    kind: str  # read, write or atomic
    access: Access
    address: int
    restores: bool = False  # a write that leaves every byte as the write before it did


class Conflict(NamedTuple, Generic[Who]):
    earlier: Touch[Who]
    later: Touch[Who]
    start: int
    stop: int


def kind_of(instruction: Instruction, access: Access) -> str:
    if not access.writes:
        return "read"
    return "atomic" if getattr(instruction, "atomic", None) else "write"


def space_of(access: Access) -> str | None:
    """A tensor's name, or None for UB."""
    return access.operand.memory.name if access.operand.in_gm else None


def conflicts(touches: Sequence[Touch[Who]]) -> Iterator[Conflict[Who]]:
    """The pairs that must be ordered, leaving out those that follow from others.

    Each byte has a current generation of touches (one write, or any number of reads, or of atomics) and the
    generation before. A touch need only follow the generation before its own. A write that `restores` joins the
    write before it, since the two may be left unordered and then neither stands for the other.
    """
    if all(touch.kind == "read" for touch in touches):
        return
    spans = [(touch.access.spans + touch.address).tolist() for touch in touches]
    edges = sorted({edge for each in spans for span in each for edge in span})
    segment_at = {edge: index for index, edge in enumerate(edges)}
    kinds = ["write"] * len(edges)
    current: list[dict[Hashable, int]] = [{} for _ in edges]
    previous = current.copy()
    for index, touch in enumerate(touches):
        shared: dict[int, list[int]] = defaultdict(list)
        for start, stop in spans[index]:
            for segment in range(segment_at[start], segment_at[stop]):
                befores: Iterable[int]
                if touch.restores and kinds[segment] == "write" and current[segment]:
                    befores = [each for each in previous[segment].values() if touches[each].kind != "write"]
                    befores.append(next(reversed(current[segment].values())))
                    current[segment].pop(touch.lane, None)
                else:
                    if touch.kind == "write" or touch.kind != kinds[segment]:
                        previous[segment], current[segment], kinds[segment] = current[segment], {}, touch.kind
                    befores = previous[segment].values()
                current[segment][touch.lane] = index
                for earlier in befores:
                    shared[earlier].append(segment)
        for earlier, segments in shared.items():
            if touches[earlier].who is not touch.who:
                yield Conflict(touches[earlier], touch, edges[segments[0]], edges[segments[-1] + 1])
