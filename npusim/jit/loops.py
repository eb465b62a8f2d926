"""`range` and `static_range` in a Python kernel."""

from collections.abc import Iterator
from typing import Any

from npusim.jit.block import running_block
from npusim.jit.scalars import PlainValue, whole
from npusim.jit.source import caller
from npusim.kernel.errors import KernelTypeError, KernelValueError
from npusim.kernel.loops import static_loop, unrolled_loop
from npusim.numerics.formats import int32


def _all_bounds(by_position: tuple[Any, ...], start: Any, stop: Any, step: Any) -> list[Any]:
    """The arguments of the built-in `range`, from bounds that are given by position, by keyword or both ways."""
    bounds = list(by_position)
    if stop is not None:
        if not bounds:
            bounds.append(0 if start is None else start)
        bounds.append(stop)
    if step is not None:
        if len(bounds) == 1:
            bounds.insert(0, 0)
        bounds.append(step)
    return bounds


class _Loop:
    def __init__(self, bounds: list[Any]) -> None:
        if not 1 <= len(bounds) <= 3:
            raise KernelTypeError(f"range takes [start,] stop[, step], not {len(bounds)} arguments.")
        numbers = [whole(bound, "A loop's bound") for bound in bounds]
        if len(numbers) == 3 and numbers[2] == 0:
            raise KernelValueError("A loop's step must not be 0.")
        self._indices = range(*numbers)
        self._run_time_types = [bound.dtype for bound in bounds if isinstance(bound, PlainValue)]

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._indices[index]

    def __repr__(self) -> str:
        return repr(self._indices)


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
        super().__init__(_all_bounds(bounds, start, stop, step))
        self._factor = whole(unroll_factor, "unroll_factor")
        if self._factor < 1:
            raise KernelValueError(f"unroll_factor must be 1 or more, not {self._factor}.")
        self._barrier = bool(gm_barrier) or (parallel is not None and not parallel)

    def __iter__(self) -> Iterator[PlainValue]:
        dtype = max([int32, *self._run_time_types], key=lambda dtype: dtype.bits)
        indices = iter(self._indices)
        if block := running_block():
            is_constant = not self._run_time_types
            indices = unrolled_loop(block, self._indices, self._factor, is_constant, self._barrier, caller())
        for index in indices:
            yield PlainValue(index, dtype)


class StaticRange(_Loop):
    """A loop that is written out at compile time. Its bounds and its index are constants."""

    def __init__(self, *bounds: Any, start: Any = None, stop: Any = None, step: Any = None) -> None:
        super().__init__(_all_bounds(bounds, start, stop, step))
        if self._run_time_types:
            raise KernelTypeError("static_range needs constant bounds. Annotate them with ConstExpr, or use range.")

    def __iter__(self) -> Iterator[int]:
        block = running_block()
        return static_loop(block, self._indices) if block else iter(self._indices)
