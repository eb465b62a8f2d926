"""How fast `npusim run` takes the example kernels through a large tensor in small tiles, with every check on."""

import re
import tempfile
from pathlib import Path

import npusim
from benchmarks.commands import FIRST_RELEASE, ROOT, alternately, first_release, npusim_command, run
from benchmarks.markdown import table, verdict
from npusim.program import written_out

ELEMENTS, TILE = 8 * 2**20, 1024
_LEAST_GAIN, _MOST_GROWTH = 4, 12
_ROUNDS = 25  # on a shared machine, single runs differ by half


def resized(example: str, elements: int, folder: Path) -> Path:
    """A copy of an example with another size and tile."""
    text = (ROOT / "examples" / example).read_text()
    text, tiles = re.subn(r"\b(4096|2048)\b", str(TILE), text)
    text, sizes = re.subn(r"100_003", str(elements), text)
    assert tiles and sizes
    path = folder / f"{elements}_{example}"
    path.write_text(text)
    return path


def _instructions(script: Path) -> int:
    groups = [group for result in npusim.run_script(script) for group in result.program.groups]
    return sum(len(group.blocks) * count for group in groups for _, count in written_out(group.body))


def section() -> list[str]:
    speeds, growths = [], []
    with first_release() as release, tempfile.TemporaryDirectory() as folder:
        for example in ("asc_cast.py", "asc2_cast.py"):
            script, tenth = (resized(example, size, Path(folder)) for size in (ELEMENTS, ELEMENTS // 10))
            commands = npusim_command("run", script), npusim_command("run", script, tree=release)
            now, before = alternately(*commands, rounds=_ROUNDS)
            gain, rate = before.seconds / now.seconds, _instructions(script) / now.seconds
            target = [f"{_LEAST_GAIN}x", verdict(gain >= _LEAST_GAIN)]
            speeds.append([example, f"{now.seconds:.1f} s", f"{rate:,.0f}", f"{gain:.1f}x", *target])
            small = run(npusim_command("run", tenth))
            ratios = now.seconds / small.seconds, now.peak_bytes / small.peak_bytes
            limit = [f"{_MOST_GROWTH}x", verdict(max(ratios) <= _MOST_GROWTH)]
            growths.append([example, *(f"{ratio:.1f}x" for ratio in ratios), *limit])
    return [
        f"`npusim run` on 8M elements in tiles of {TILE:,}, as a whole command with every check on. Flags count as "
        f"instructions. The first release is commit {FIRST_RELEASE}. Times are medians of {_ROUNDS} runs. "
        "On a shared machine the ratio still moves by about 5% between measurements.",
        table(["Kernel", ">Time", ">Instructions a second", ">Against the first release", ">Target", ""], speeds),
        "The same commands, over those with a tenth of the tiles. Both include starting Python.",
        table(["Kernel", ">Time", ">Peak memory", ">At most", ""], growths),
    ]
