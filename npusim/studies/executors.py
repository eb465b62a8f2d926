"""Where points run: in this process, in local processes once that pays, or on any executor."""

import os
import signal
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

from npusim.errors import NpusimError, UsageError

_TRIAL_SECONDS = 0.3  # of work in this process, to learn what a point costs
_WORTH_A_POOL_SECONDS = 2.0
_BATCH_SECONDS = 0.25  # short enough for a lively progress bar, and for little to be lost to an interruption
_MOST_IN_A_BATCH = 256
_FIRST_BATCHES, _MOST_BATCHES_IN_FLIGHT = 8, 512
_CONNECT_SECONDS = 10

Point = TypeVar("Point")  # a piece of work, such as a point of a sweep or a shard of a model
Row = TypeVar("Row")  # its outcome
Measure = Callable[[Sequence[Point]], list[Row]]
Finished = Generator[tuple[int, Row], None, None]  # each with its point's index, in any order


class WorkerLost(NpusimError):
    """A point that cannot run is a row, so any exception from an executor means that it broke down."""


def run_locally(measure: Measure[Point, Row], points: Sequence[Point], jobs: int | None) -> Finished[Row]:
    """Without `jobs`, it starts here and hands the rest to a process for each processor if that will pay."""
    done, started, workers = 0, monotonic(), jobs or _processors()
    while done < len(points) and (jobs is None or workers == 1):
        yield done, measure(points[done : done + 1])[0]
        done += 1
        spent, left = monotonic() - started, len(points) - done
        if min(workers, left) > 1 and spent > _TRIAL_SECONDS and spent / done * left > _WORTH_A_POOL_SECONDS:
            break
    if done < len(points):
        with _processes(min(workers, len(points) - done)) as pool:
            yield from run_on(pool, measure, points, done, in_flight=2 * workers)


def run_on(
    executor: Executor,
    measure: Measure[Point, Row],
    points: Sequence[Point],
    done: int = 0,
    in_flight: int = _MOST_BATCHES_IN_FLIGHT,
) -> Finished[Row]:
    """A few single points go first. As results come back, batches grow to `_BATCH_SECONDS`, and more are in flight."""
    running: dict[Future[tuple[list[Row], float]], int] = {}
    size, window, measured, seconds = 1, _FIRST_BATCHES, 0, 0.0
    try:
        while done < len(points) or running:
            while done < len(points) and len(running) < min(window, in_flight):
                batch = points[done : done + min(size, 1 + (len(points) - done) // _FIRST_BATCHES)]
                running[executor.submit(_timed, measure, batch)] = done
                done += len(batch)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                rows, spent = future.result()
                yield from enumerate(rows, running.pop(future))
                window, measured, seconds = window + 1, measured + len(rows), seconds + spent
            size = max(1, min(_MOST_IN_A_BATCH, int(_BATCH_SECONDS * measured / max(seconds, 1e-9))))
    except Exception as error:
        advice = "Check that the workers have enough memory and the same npusim, or run here with --jobs 1."
        raise WorkerLost(f"A worker, or the connection to it, failed with {error!r}. {advice}") from error
    finally:
        for future in running:
            future.cancel()


def _timed(measure: Measure[Point, Row], points: Sequence[Point]) -> tuple[list[Row], float]:
    started = monotonic()
    return measure(points), monotonic() - started


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _processes(workers: int) -> Iterator[Executor]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A forked worker starts at once, and does not run the user's script again.
    context = get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(workers, context, initializer=_die_quietly)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _die_quietly() -> None:
    """Ctrl-C reaches every process, and only the first should say so."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_DFL)


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """In a `with`, an executor for the Dask cluster whose scheduler is at `address`. Workers need the same npusim."""
    try:
        from distributed import Client
    except ImportError:
        raise UsageError('A cluster needs Dask. Install it in the npusim folder: pip install ".[cluster]"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Give the address that `dask scheduler` prints."
        ) from None
    with client:
        if not client.nthreads():  # type: ignore[no-untyped-call]
            raise UsageError(f"The Dask scheduler at {address} has no workers. Start some: dask worker {address}")
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
