"""A kernel's loops. They tell the automatic buffers which set of buffers an iteration uses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from npusim.isa import Flag, SetFlag, WaitFlag
from npusim.jit.block import Block, running_block
from npusim.jit.errors import KernelTypeError, KernelValueError
from npusim.jit.scalars import PlainValue, whole
from npusim.jit.source import caller
from npusim.numerics.formats import int32


@dataclass(eq=False)
class RunningLoop:
    """`slot` is the set of buffers that this iteration uses, out of `slots`."""

    slots: int = 1
    slot: int = 0
    iteration: int = 0
    written_out: bool = False  # each iteration is separate code, with buffers of its own
    waits_for_stores: bool = False


class _Loop:
    def __init__(self, bounds: tuple[Any, ...]) -> None:
        if not 1 <= len(bounds) <= 3:
            raise KernelTypeError(f"range takes [start,] stop[, step], not {len(bounds)} arguments.")
        numbers = [whole(bound, "A loop's bound") for bound in bounds]
        if numbers[2:] == [0]:
            raise KernelValueError("A loop's step must not be 0.")
        self._indices = range(*numbers)
        self._types = [bound.dtype for bound in bounds if isinstance(bound, PlainValue)]

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._indices[index]

    def __repr__(self) -> str:
        return repr(self._indices)


def _bounds(bounds: tuple[Any, ...], start: Any, stop: Any, step: Any) -> tuple[Any, ...]:
    """Bounds that are given by keyword join those given by position."""
    if stop is not None:
        bounds = (*(bounds or [0 if start is None else start]), stop)
    return bounds if step is None else (*[0] * (len(bounds) == 1), *bounds, step)


class Range(_Loop):
    """A run-time loop. `unroll_factor` sets of buffers take turns, so that 2 is double buffering.

    `gm_barrier=True`, or the older `parallel=False`, makes loads wait for the stores of the round before.
    """

    def __init__(
        self,
        *bounds: Any,
        start: Any = None,
        stop: Any = None,
        step: Any = None,
        unroll_factor: int = 1,
        gm_barrier: bool = False,
        parallel: bool | None = None,
    ) -> None:
        super().__init__(_bounds(bounds, start, stop, step))
        self._unroll = whole(unroll_factor, "unroll_factor")
        if self._unroll < 1:
            raise KernelValueError(f"unroll_factor must be 1 or more, not {self._unroll}.")
        self._barrier = bool(gm_barrier) or (parallel is not None and not parallel)

    def __iter__(self) -> Iterator[PlainValue]:
        dtype = max([int32, *self._types], key=lambda dtype: dtype.bits)
        block, count, unroll = running_block(), len(self), self._unroll
        if block is None:
            yield from (PlainValue(index, dtype) for index in self._indices)
            return
        # Leftover iterations are a second loop, which is compiled unless it is known to be empty.
        unrolled = unroll if self._types or count >= unroll else 0
        may_be_left = unroll > 1 and bool(self._types or count % unroll)
        spare = int(may_be_left and not (unrolled and block.launch.options["reuse_alloc"]))
        loop = RunningLoop(spare + unrolled, waits_for_stores=self._barrier)
        block.loops.append(loop)
        try:
            for loop.iteration, index in enumerate(self._indices):
                left_over = loop.iteration >= count - count % unroll
                loop.slot = 0 if left_over and spare else spare + loop.iteration % unroll
                yield PlainValue(index, dtype)
                if self._barrier and (left_over or loop.iteration % unroll == unroll - 1):
                    _wait_for_stores(block)
        finally:
            block.loops.remove(loop)


def _wait_for_stores(block: Block) -> None:
    if block.chip.loop_gm_barrier:  # the compiler adds nothing for other chips
        flag, where = Flag("mte3", "mte2"), caller()
        block.issue(SetFlag(flag, where=where))
        block.issue(WaitFlag(flag, where=where))


class StaticRange(_Loop):
    """A loop that is written out at compile time. Its bounds and its index are constants."""

    def __init__(self, *bounds: Any, start: Any = None, stop: Any = None, step: Any = None) -> None:
        super().__init__(_bounds(bounds, start, stop, step))
        if self._types:
            raise KernelTypeError("static_range needs constant bounds. Annotate them with ConstExpr, or use range.")

    def __iter__(self) -> Iterator[int]:
        block = running_block()
        if block is None:
            yield from self._indices
            return
        block.loops.append(loop := RunningLoop(written_out=not block.launch.options["reuse_alloc"]))
        try:
            for loop.iteration, index in enumerate(self._indices):
                yield index
        finally:
            block.loops.remove(loop)
