"""Where instructions read and write: tensors in GM, buffers in UB, and byte ranges within them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import mul
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Finding, Location
from npusim.numerics import Array, DType, ceil_div

_MOST_LISTED = 32

Iterations = tuple[int, ...]  # how far each loop around an instruction has come, the innermost first


def round_up(size: int, multiple: int = BLOCK_BYTES) -> int:
    return ceil_div(size, multiple) * multiple


class Tensor(Struct, frozen=True):
    """An allocation in GM. `nbytes` may exceed what its elements take."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    nbytes: int


class Buffer(Struct, frozen=True):
    """A named range of each core's UB."""

    name: str
    address: int
    nbytes: int


class Operand(Struct, frozen=True, gc=False):
    """Elements from `offset` bytes into a tensor or buffer.

    A GM operand moves by `core_step` bytes with the block's index, by `step` with each iteration of the innermost
    loop around it, and by `outer_steps` with those of the loops further out.
    """

    memory: Tensor | Buffer
    dtype: DType
    offset: int = 0
    step: int = 0
    core_step: int = 0
    bypass_l2: bool = False
    end: int | None = None  # the user's own bound on this view, as an offset
    outer_steps: tuple[int, ...] = ()

    @property
    def in_gm(self) -> bool:
        return type(self.memory) is Tensor

    @property
    def limit(self) -> int:
        """The offset past the last byte that may be touched."""
        return self.memory.nbytes if self.end is None else min(self.end, self.memory.nbytes)

    @property
    def steps(self) -> tuple[int, ...]:
        """The step for each loop, the innermost first. It does not move with any further loop."""
        return self.step, *self.outer_steps

    def with_steps(self, steps: Sequence[int]) -> "Operand":
        moving = list(steps)
        while moving and not moving[-1]:
            moving.pop()
        return structs.replace(self, step=moving[0] if moving else 0, outer_steps=tuple(moving[1:]))

    def address(self, core: int = 0, iterations: Iterations = ()) -> int:
        """The first byte: a UB address, or an offset into the tensor."""
        if type(self.memory) is Buffer:
            return self.memory.address + self.offset
        address = self.offset + core * self.core_step
        if iterations:
            address += sum(map(mul, iterations, self.steps))
        return address

    def viewed_as(self, dtype: DType) -> "Operand":
        return structs.replace(self, dtype=dtype)

    def moved(self, nbytes: int) -> "Operand":
        return structs.replace(self, offset=self.offset + nbytes) if nbytes else self


class Access(NamedTuple):
    """Bytes that an instruction touches: sorted, disjoint rows of (start, stop) from the operand's address."""

    operand: Operand
    writes: bool
    spans: Array

    @property
    def reach(self) -> int:
        return int(self.spans[-1, 1]) if len(self.spans) else 0


@lru_cache(maxsize=1024)
def spans_of(length: int, count: int = 1, pitch: int = 0) -> Array:
    """`count` runs of `length` bytes whose starts are `pitch` apart."""
    if length <= 0 or count <= 0:
        return np.empty((0, 2), np.int64)
    if count == 1 or pitch <= length:
        return np.array([[0, (count - 1) * pitch + length]], np.int64)
    starts = np.arange(count, dtype=np.int64) * pitch
    return np.stack([starts, starts + length], axis=1)


def spans_at(indices: Array, dtype: DType) -> Array:
    """The bytes that hold these elements, which may come in any order and more than once."""
    if not indices.size:
        return spans_of(0)
    starts = np.sort(indices) * dtype.bits // 8
    stops = starts + dtype.sizeof()
    apart = starts[1:] > stops[:-1]
    return np.stack([starts[np.r_[True, apart]], stops[np.r_[apart, True]]], axis=1)


def ub_overflow(
    buffers: Iterable[Buffer], chip: Chip, advice: str = "", where: Location | None = None
) -> Finding | None:
    """The finding for buffers that do not fit, if they do not."""
    buffers = list(buffers)
    total = max((buffer.address + buffer.nbytes for buffer in buffers), default=0)
    if total <= chip.ub_bytes:
        return None
    listing = ", ".join(f"{buffer.name} {buffer.nbytes:,}" for buffer in buffers[:_MOST_LISTED])
    if len(buffers) > _MOST_LISTED:
        listing += f", and {len(buffers) - _MOST_LISTED:,} more"
    advice = advice or f"Use fewer buffers, or shrink each to {100 * chip.ub_bytes // total}% of its size."
    return Finding.of(
        "ub-overflow",
        "The buffers need {needed:,} bytes of UB, but {chip} has {available:,} ({buffers}).",
        where,
        advice="{remedy}",
        needed=total,
        chip=chip.name,
        available=chip.ub_bytes,
        buffers=listing,
        remedy=advice,
    )
