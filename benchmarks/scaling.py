"""How a checked run's time and memory grow with its tiles, as ratios in one run: python -m benchmarks.scaling"""

import gc
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import npusim
from npusim.frontends import asc, asc2
from npusim.frontends.trace import run_trace, write_trace

TRACE = Path(__file__).parents[1] / "traces" / "double_buffer.trace"
TILE, CORES = 256, 4
FEW_TILES = 400
_ROUNDS = 8
TARGET = 12.0  # for ten times the tiles


@asc.jit
def _kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tiles: int) -> None:
    x_gm, y_gm, pipe = asc.GlobalTensor(), asc.GlobalTensor(), asc.TPipe()
    x_gm.set_global_buffer(x + asc.get_block_idx() * tiles * TILE)
    y_gm.set_global_buffer(y + asc.get_block_idx() * tiles * TILE)
    inputs, outputs = asc.TQue(asc.TPosition.VECIN, 2), asc.TQue(asc.TPosition.VECOUT, 2)
    pipe.init_buffer(inputs, 2, TILE * 4)
    pipe.init_buffer(outputs, 2, TILE * 2)
    for i in range(tiles):
        xs = inputs.alloc_tensor(asc.float32)
        asc.data_copy(xs, x_gm[i * TILE :], TILE)
        inputs.enque(xs)
        xs, ys = inputs.deque(asc.float32), outputs.alloc_tensor(asc.float16)
        asc.cast(ys, xs, asc.RoundMode.CAST_RINT, TILE)
        outputs.enque(ys)
        inputs.free_tensor(xs)
        ys = outputs.deque(asc.float16)
        asc.data_copy(y_gm[i * TILE :], ys, TILE)
        outputs.free_tensor(ys)


@asc2.jit
def _tile_kernel(x: asc2.GlobalAddress, y: asc2.GlobalAddress, tiles: int) -> None:
    x_gm, y_gm = (asc2.global_tensor(base + asc2.block_idx() * tiles * TILE, [tiles * TILE]) for base in (x, y))
    for i in asc2.range(tiles, unroll_factor=2):
        asc2.copy_out(asc2.copy_in(x_gm, [i * TILE], [TILE]).to(asc2.float16), y_gm, [i * TILE])


def _run_kernel(tiles: int, kernel: Any = _kernel) -> npusim.Result:
    with npusim.device("atlas-a2") as device:
        kernel[CORES](np.ones(tiles * TILE, np.float32), np.zeros(tiles * TILE, np.float16), tiles // CORES)
    return device.results[0]


def _run_trace(tiles: int) -> object:
    return run_trace(TRACE, parameters={"n": tiles * TILE, "tile": TILE, "cores": CORES})


def _seconds(work: Callable[[], object], runs: int = 1) -> float:
    """The mean of some runs, each of which starts without garbage."""
    total = 0.0
    for _ in range(runs):
        gc.collect()
        start = time.process_time()
        work()
        total += time.process_time() - start
    return total / runs


def _peak_bytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth() -> list[tuple[str, float, float]]:
    """Rows of work, and how many times the time and the peak memory ten times its tiles take."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for tiles in (FEW_TILES, 10 * FEW_TILES):
            write_trace(_run_kernel(tiles), Path(folder, f"{tiles}.trace"))
        for name, run in (
            ("a trace with a loop", _run_trace),
            ("an asc kernel with queues", _run_kernel),
            ("that kernel's emitted trace", lambda tiles: run_trace(Path(folder, f"{tiles}.trace"))),
            ("an asc2 kernel", partial(_run_kernel, kernel=_tile_kernel)),
        ):
            few, many = partial(run, FEW_TILES), partial(run, 10 * FEW_TILES)
            few()
            # A shared machine's speed drifts by a third within seconds, so the sides take equally long turns.
            pairs = [(_seconds(few, runs=10), _seconds(many)) for _ in range(_ROUNDS)]
            slower = sum(pair[1] for pair in pairs) / sum(pair[0] for pair in pairs)
            rows.append((name, slower, _peak_bytes(many) / _peak_bytes(few)))
    return rows


def measure() -> list[tuple[str, str, float, float]]:
    """Rows of work, baseline, ratio and target. Here the target is an upper limit."""
    return [
        (f"{cost} of {name}, {10 * FEW_TILES:,} tiles", f"{FEW_TILES} tiles", ratio, TARGET)
        for name, *ratios in growth()
        for cost, ratio in zip(("time", "memory"), ratios, strict=True)
    ]


if __name__ == "__main__":
    for work, baseline, ratio, target in measure():
        print(f"{work:<54} {ratio:5.1f}x {baseline}; at most {target:g}x, {'met' if ratio <= target else 'MISSED'}")
