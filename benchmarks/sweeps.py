"""Points per second of a sweep, and how its time grows from 1,000 to 10,000 points: python -m benchmarks.sweeps"""

import os
import time
from concurrent.futures import Executor
from typing import NamedTuple

from npusim.studies.sweep import Sweep, dask_executor, sweep

SIZES = 1_000, 10_000


class Speed(NamedTuple):
    where: str
    points_per_second: float  # over the larger sweep
    growth: float  # its time over the smaller one's; 10 is linear


def _timed(points: int, jobs: int | None = None, executor: Executor | None = None) -> tuple[float, Sweep]:
    """Both sizes hold the same 100 tilings, and differ in how many bandwidths they try."""
    bandwidths = [800 + 10 * step for step in range(points // 100)]
    vary = {"memory_gbs": bandwidths, "cores": "1..10", "tile": "4K..8K:1K", "buffers": "1,2"}
    start = time.perf_counter()
    found = sweep("float32", "float16", "64K", vary=vary, jobs=jobs, executor=executor)
    assert len(found.timed) == points
    return time.perf_counter() - start, found


def measure() -> list[Speed]:
    """One process, the default of local processes, and a local Dask cluster. Their rows must agree."""
    from distributed import LocalCluster

    workers, speeds, rows = os.cpu_count() or 1, [], []

    def add(where: str, jobs: int | None = None, executor: Executor | None = None) -> None:
        _timed(100, jobs, executor)  # imports, and fills caches
        (small, _), (large, found) = (_timed(points, jobs, executor) for points in SIZES)
        speeds.append(Speed(where, SIZES[1] / large, large / small))
        rows.append(found.rows)

    add("one process", jobs=1)
    add(f"{workers} local processes")
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": no_dashboard}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster,
        dask_executor(cluster.scheduler_address) as executor,
    ):
        add(f"Dask, {workers} local workers", executor=executor)
    assert rows[0] == rows[1] == rows[2]
    return speeds


if __name__ == "__main__":
    for where, rate, growth in measure():
        print(f"{where:<24} {rate:7,.0f} points/s, {growth:4.1f}x the time for 10x the points")
