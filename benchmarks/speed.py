"""How fast `cast` and `estimate` are, as ratios in one run."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product

import ml_dtypes
import numpy as np
import simpy

import npusim

ELEMENTS, TILE = 2**24, 8192
CHIPS = ("atlas-a2", "atlas-350", "atlas-training", "atlas-inference")


def _speed_up(ours: Callable[[], object], theirs: Callable[[], object], rounds: int = 7) -> float:
    """Of the best processor times, taken in turns."""
    times = np.empty((rounds, 2))
    for turn, (side, work) in product(range(rounds), enumerate((ours, theirs))):
        start = time.process_time()
        work()
        times[turn, side] = time.process_time() - start
    return times[:, 1].min() / times[:, 0].min()


def bare_pipeline(tiles: int) -> float:
    """Load, convert and store as three SimPy processes, with two buffers between each pair."""
    env = simpy.Environment()
    loaded, converted = simpy.Store(env, 2), simpy.Store(env, 2)

    def stage(source, cycles, sink):
        for tile in range(tiles):
            if source:
                yield source.get()
            yield env.timeout(cycles)
            if sink:
                yield sink.put(tile)

    for arguments in ((None, 450, loaded), (loaded, 160, converted), (converted, 390, None)):
        env.process(stage(*arguments))
    env.run()
    return env.now


def measure() -> list[tuple[str, str, float, float]]:
    """Rows of work, baseline, how many times as fast npusim is, and the target."""
    x = np.random.default_rng(0).standard_normal(ELEMENTS, np.float32)
    estimate = partial(npusim.estimate, "float32", "float16")
    cast = partial(npusim.cast, x, "float8_e4m3fn", chip="ascend-950pr")
    one_core = partial(estimate, ELEMENTS, cores=1, tile=TILE)
    return [
        (
            "`cast` float32 to float8 on 950, with values through UB and timing",
            "ml_dtypes' bare `astype`",
            _speed_up(cast, partial(x.astype, ml_dtypes.float8_e4m3fn)),
            0.5,
        ),
        (
            "`estimate` on one core with 8,192-element tiles",
            "a bare SimPy pipeline of the same 2,048 tiles",
            _speed_up(one_core, partial(bare_pipeline, ELEMENTS // TILE)),
            3.0,
        ),
    ]


def limits() -> list[tuple[str, float, float, str]]:
    """Rows of what is measured, its value, the most that it may be, and the unit."""
    rows = []
    for chip in CHIPS:
        small, large = (partial(npusim.estimate, "float32", "float16", size, chip=chip) for size in (ELEMENTS, 2**30))
        rows.append((f"`estimate` of 1G elements on {chip}, over the time of 16M", _speed_up(small, large), 3.0, "x"))
    return [
        *rows,
        ("Peak memory of a process that estimates 1G elements", _peak_megabytes(), 300.0, " MB"),
    ]


def _peak_megabytes() -> float:
    """From Linux's /proc, since getrusage would count this process's memory in its child's."""
    script = "import npusim; npusim.estimate('float32', 'float16', '1G'); print(open('/proc/self/status').read())"
    status = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
