"""How fast C++ kernels run once they are built: against a Python twin, and through registers against tensors."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import npusim
from benchmarks.commands import ROOT, alternately, npusim_command, run
from benchmarks.markdown import table, verdict

EXAMPLES = ROOT / "examples" / "cpp"
ELEMENTS, TILE = 8 * 2**20, 1024
_LEAST_SPEED, _MOST_TIMES = 0.7, 5
_TWIN = """
import sys
import asc
import numpy as np

TOTAL, TILE = map(int, sys.argv[1:])


@asc.jit
def to_half(x, y, total: int):
    share = total // asc.get_block_num()
    start = asc.get_block_idx() * share
    source, target = asc.GlobalTensor(), asc.GlobalTensor()
    source.set_global_buffer(x + start, share)
    target.set_global_buffer(y + start, share)
    pipe = asc.TPipe()
    inputs = asc.TQue(asc.TPosition.VECIN, 1)
    outputs = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, 2, TILE * 4)
    pipe.init_buffer(outputs, 2, TILE * 2)
    for offset in range(0, share, TILE):
        wide = inputs.alloc_tensor(asc.float32)
        asc.data_copy(wide, source[offset:], TILE)
        inputs.enque(wide)
        wide = inputs.deque(asc.float32)
        narrow = outputs.alloc_tensor(asc.float16)
        asc.cast(narrow, wide, asc.RoundMode.CAST_RINT, TILE)
        outputs.enque(narrow)
        inputs.free_tensor(wide)
        narrow = outputs.deque(asc.float16)
        asc.data_copy(target[offset:], narrow, TILE)
        outputs.free_tensor(narrow)


x, y = np.arange(TOTAL, dtype=np.float32) % 4096 * np.float32(0.1), np.zeros(TOTAL, np.float16)
to_half[8](x, y, TOTAL)
assert (y == x.astype(np.float16)).all()
"""


def _against_python(total: int, tile: int, twin: Path) -> list[str]:
    cpp = npusim_command("run", EXAMPLES / "cast.asc", f"-DTOTAL={total}", f"-DTILE={tile}")
    run(cpp)  # builds it
    ours, theirs = alternately(cpp, npusim_command("run", twin, "--", total, tile), rounds=5)
    speed = theirs.seconds / ours.seconds
    work = f"{total:,} elements in tiles of {tile:,}"
    return [work, f"{speed:.2f}x", f"{_LEAST_SPEED}x", verdict(speed >= _LEAST_SPEED)]


def _seconds(launch: Callable[..., object], count: int) -> float:
    x, y = np.linspace(0, 1, count, dtype=np.float32), np.zeros(count, np.float16)
    start = time.perf_counter()
    launch(x, y, count)
    return time.perf_counter() - start


def _against_tensors() -> list[list[str]]:
    kernels, count = npusim.load_kernels(EXAMPLES / "registers.cpp", chip="atlas-350"), 2**20
    _seconds(kernels.to_half_by_tensors[1], 64)  # makes the conversion's table, which both use
    rounds = [[_seconds(each[8], count) for each in (kernels.to_half, kernels.to_half_by_tensors)] for _ in range(8)]
    first, *later = (registers / tensors for registers, tensors in rounds)
    cases = ("The first launch", first), ("Later launches", statistics.median(later))
    return [[case, f"{ratio:.1f}x", f"{_MOST_TIMES}x", verdict(ratio <= _MOST_TIMES)] for case, ratio in cases]


def section() -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        twin = Path(folder, "twin.py")
        twin.write_text(_TWIN)
        speeds = [_against_python(2**18, 4096, twin), _against_python(ELEMENTS, TILE, twin)]
    return [
        "`npusim run examples/cpp/cast.asc` with its build cached, as a whole command, against the same in Python.",
        table(["Work", ">Times as fast", ">Target", ""], speeds),
        "A cast of 1M elements through registers, over the time of the same through tensors.",
        table(["Launch", ">Times as long", ">At most", ""], _against_tensors()),
    ]
