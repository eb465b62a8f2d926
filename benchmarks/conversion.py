"""How fast `convert` is beside other libraries, as ratios in one run: python benchmarks/conversion.py"""

import time
from collections.abc import Callable
from functools import partial

import en_dtypes
import gfloat
import ml_dtypes
import numpy as np
from gfloat.formats import format_info_ocp_e4m3

import npusim

ELEMENTS = 2**24


def _ratio(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> float:
    """The best time of each, taken in turns so that a busy machine slows both."""

    def seconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    ours()  # builds the table
    pairs = [(seconds(ours), seconds(theirs)) for _ in range(rounds)]
    return min(pair[1] for pair in pairs) / min(pair[0] for pair in pairs)


def measure() -> list[tuple[str, str, float, float]]:
    """Rows of work, baseline, how many times as fast npusim is, and the target."""
    x = np.random.default_rng(0).standard_normal(ELEMENTS, np.float32)
    rows = []
    for to, baseline, their_type, target in (
        ("float8_e4m3fn", "ml_dtypes", ml_dtypes.float8_e4m3fn, 1.5),
        ("float8_e5m2", "ml_dtypes", ml_dtypes.float8_e5m2, 1.5),
        ("float4_e2m1", "ml_dtypes", ml_dtypes.float4_e2m1fn, 1.5),
        ("bfloat16", "ml_dtypes", ml_dtypes.bfloat16, 0.8),
        ("float16", "NumPy", np.float16, 1.3),
        ("hifloat8", "en_dtypes", en_dtypes.hifloat8, 4.0),
    ):
        ratio = _ratio(partial(npusim.convert, x, to), partial(x.astype, their_type), rounds=5)
        rows.append((f"float32 to {to}", baseline, ratio, target))
    ratio = _ratio(
        partial(npusim.convert, x, "float8_e4m3fn", mode="floor"),
        partial(gfloat.round_ndarray, format_info_ocp_e4m3, x, gfloat.RoundMode.TowardNegative),
        rounds=2,
    )
    return [*rows, ("float32 to float8_e4m3fn, floor", "gfloat", ratio, 15.0)]


def measure_integers() -> list[tuple[str, float]]:
    """Rows of work, and how many times as fast npusim is as rounding and clamping with NumPy. There is no target."""
    x = np.random.default_rng(0).standard_normal(ELEMENTS, np.float32) * 60

    def with_numpy(values: np.ndarray, to: str) -> np.ndarray:
        whole = np.rint(values) if values.dtype.kind == "f" else values
        return whole.clip(np.iinfo(to).min, np.iinfo(to).max).astype(to)

    rows = []
    for src, to in (("float32", "int32"), ("float32", "int8"), ("float16", "int8"), ("int64", "int32")):
        values = x.astype(src)
        ratio = _ratio(partial(npusim.convert, values, to), partial(with_numpy, values, to), rounds=3)
        rows.append((f"{src} to {to}", ratio))
    return rows


if __name__ == "__main__":
    for work, baseline, ratio, target in measure():
        verdict = "met" if ratio >= target else "MISSED"
        print(f"{work:<32} {ratio:6.2f}x {baseline:<10} target {target:g}x, {verdict}")
    for work, ratio in measure_integers():
        print(f"{work:<32} {ratio:6.2f}x NumPy's rint, clip and astype")
