"""What the timing model's fast paths cost in accuracy, and what replay's gains in speed."""

import random
import tempfile
from pathlib import Path
from typing import Any

import npusim
from benchmarks.commands import alternately, first_release, npusim_command
from benchmarks.held_out import Errors
from benchmarks.markdown import table, verdict
from npusim.chips import products
from npusim.program.program import CACHE_STATES

TYPES = ["float32", "float16", "bfloat16", "float8_e4m3fn", "int8", "uint8", "int16", "int32", "int64", "bool"]
CASES, SHAPES = 400, 2000
MOST_ERROR, MOST_TIME = 0.01, 0.25
QUANTISERS = [
    *((chip, "int8", scale) for chip in ("atlas-a2", "Ascend910B4", "atlas-350") for scale in ("row", "static")),
    *(("atlas-350", "float8_e4m3fn", scale) for scale in ("mx", "block:128x128", "tensor", "column")),
]
PROFILED_PAIRS = ("FLOAT,FLOAT16", "FLOAT16,FLOAT", "FLOAT,DT_BF16", "DT_BF16,FLOAT")


def random_cast(seed: int, largest: float = 2**26) -> dict[str, Any]:
    """The arguments of an `estimate` on the vector cores, of any chip that has aclnnCast."""
    draw = random.Random(seed)
    while True:
        chip, (src, to) = npusim.load_chip(draw.choice([*products(), "Ascend910B4"])), draw.sample(TYPES, 2)
        if npusim.check(src, to, chip=chip).engine == "aicore":
            break
    cast = {"src": src, "to": to, "shape": int(largest / 2 ** draw.uniform(0, 5)), "chip": chip}
    cast["cache"] = draw.choice(CACHE_STATES)
    if draw.random() < 0.4 and cast["shape"] > 2**16:
        cast["shape"] -= cast["shape"] % 2**16
    if draw.random() < 0.25:
        cast["cores"] = draw.randint(1, chip.cores)
    if draw.random() < 0.2:
        cast["buffers"] = draw.choice([1, 3])
    if draw.random() < 0.2:
        cast |= {"tile": draw.choice([1024, 2048]), "shape": cast["shape"] // 8}
    return cast


def random_work(seed: int, largest: float = 2**26) -> dict[str, Any]:
    """A third each of: such casts, casts on any number of cores with tiles of any size, and quantisers."""
    cast, draw = random_cast(seed, largest), random.Random(-seed)
    if seed % 3 == 0:
        return cast
    if seed % 3 == 1:
        tile = 64 * int(2 ** draw.uniform(3, 6))
        cores = draw.randint(1, cast["chip"].cores)
        return cast | {"cores": cores, "tile": tile, "shape": int(largest / 8 / 2 ** draw.uniform(0, 3))}
    chip, to, scale = draw.choice(QUANTISERS)
    columns = 128 * draw.randint(2, 64)
    shape = int(largest / 2 ** draw.uniform(1, 4)) // columns + 1, columns
    work = {"src": "float16", "to": to, "scale": scale, "shape": shape, "chip": npusim.load_chip(chip)}
    cores = draw.choice([None, draw.randint(1, work["chip"].cores)])
    return work | {"cores": cores, "cache": cast["cache"]}


def fast_path_error(cast: dict[str, Any]) -> float:
    return abs(npusim.estimate(**cast).cycles / npusim.estimate(**cast, shortcuts=False).cycles - 1)


def profile_text(shapes: int, pairs: tuple[str, ...] = PROFILED_PAIRS) -> str:
    """Casts of distinct shapes, from a thousand to a hundred million elements, with made-up durations."""
    draw, lines = random.Random(0), ["Type,Duration(us),Input Shapes,Input Data Types,Output Data Types"]
    sizes: dict[int, None] = {}
    while len(sizes) < shapes:
        sizes[64 * int(2 ** draw.uniform(4, 20.6))] = None
    lines += [f"Cast,{2 + size / 3e5:.3f},{size},{draw.choice(pairs)}" for size in sizes]
    return "\n".join(lines) + "\n"


def _error_row(name: str, errors: list[float]) -> list[object]:
    figures = (f"{each:.2%}" for each in (*Errors.of(errors)[:2], max(errors)))
    return [name, len(errors), *figures, f"{MOST_ERROR:.0%}", verdict(max(errors) <= MOST_ERROR)]


def section() -> list[str]:
    with tempfile.TemporaryDirectory() as folder, first_release() as release:
        path = Path(folder, "kernel_details.csv")
        path.write_text(profile_text(SHAPES))
        now, before = alternately(npusim_command("replay", path), npusim_command("replay", path, tree=release))
        interpolated = [each for each in npusim.replay(path).cases if each.prediction.is_interpolated]
    share = now.seconds / before.seconds
    speeds = [["`npusim replay`", f"{share:.2f}", MOST_TIME, verdict(share <= MOST_TIME)]]
    between = [abs(each.time_us / each.result.time_us - 1) for each in interpolated[::3]]
    random_errors = [fast_path_error(random_work(seed)) for seed in range(CASES)]
    errors = [
        _error_row("Random casts and quantisers, against the full simulation", random_errors),
        _error_row("A third of the sizes that replay interpolates, against their own estimates", between),
    ]
    return [
        "The [fast paths](reference/timing.md#fast-paths), over seeded random operators, chips, tilings and caches.",
        table(["Error of", ">Cases", ">Median", ">90th percentile", ">Largest", ">At most", ""], errors),
        f"A profile of {SHAPES:,} distinct shapes, in four pairs of types.",
        table(["Command", ">Time over the first release's", ">At most", ""], speeds),
    ]
