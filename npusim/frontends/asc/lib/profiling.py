"""The vendor's `asc.lib.profiling`, with simulated times."""

import statistics
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from npusim.errors import UsageError
from npusim.jit.unmodelled import stand_ins
from npusim.runtime import Result
from npusim.runtime.host import listening

__all__ = ["Profiler", "task_time_median"]
__getattr__ = stand_ins("asc.lib.profiling", __all__)


@dataclass(frozen=True)
class ProfilingTask:
    id: int
    name: str
    type: str
    duration: float  # in microseconds


@dataclass
class ProfilingResult:
    tasks: list[ProfilingTask] = field(default_factory=list)


class Profiler:
    """Nothing is written to `result_path`."""

    def __init__(self, result_path: Any = None) -> None:
        self.last_result = ProfilingResult()

    @contextmanager
    def profile(self) -> Iterator[Self]:
        self.last_result = ProfilingResult()
        with listening(self._add):
            yield self

    def _add(self, result: Result) -> None:
        tasks = self.last_result.tasks
        tasks.append(ProfilingTask(len(tasks), result.program.name, "AI_VECTOR_CORE", result.time_us))


def task_time_median(tasks: Iterable[ProfilingTask], name: str | None = None, skip: int = 0) -> float:
    """The median duration of the tasks with this name, after the first `skip` of them."""
    durations = [task.duration for task in tasks if name in (None, task.name)][skip:]
    if not durations:
        raise UsageError(f"No task is left to take the median of, with name={name!r} and skip={skip}.")
    return statistics.median(durations)
