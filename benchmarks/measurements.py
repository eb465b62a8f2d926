"""The published figures under figures/, and what npusim predicts for each."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import npusim
from benchmarks import kernels
from npusim.numerics import TYPES
from npusim.program import Program
from npusim.timing import L2, time_launch

FIGURES = Path(__file__).parent / "figures"
FAMILIES = {"2201": "A2 and A3", "1001": "910", "2002": "310P", "3510": "950", "3002": "310B"}


class Cast(NamedTuple):
    src: str
    dst: str
    elements: int
    cores: int | None
    cache: str

    @property
    def nbytes(self) -> int:
        return TYPES[self.src].nbytes(self.elements) + TYPES[self.dst].nbytes(self.elements)


@dataclass(frozen=True, eq=False)
class Measurement:
    kind: str  # cast, kernel or simulated
    name: str
    source: str
    soc: str
    work: Cast | Program
    time_us: float
    vector_us: float | None = None
    timer: str = "task"  # `cores` leaves out dispatch, and `kernel` a core's start as well
    after: str | None = None
    held_out: bool = False

    @property
    def architecture(self) -> str:
        return npusim.load_chip(self.soc).architecture


class Prediction(NamedTuple):
    time_us: float
    vector_us: float


def _casts() -> Iterator[Measurement]:
    for capture in tomllib.loads((FIGURES / "casts.toml").read_text())["capture"]:
        for pair, cases in capture["cases"].items():
            src, dst = pair.split(">")
            for elements, cores, times, *vector in cases:
                name, cast = f"{src} to {dst}, {elements:,}", Cast(src, dst, elements, cores, "auto")
                for time_us, vector_us in zip(times, vector[0] if vector else [None] * len(times), strict=True):
                    yield Measurement("cast", name, capture["source"], capture["soc"], cast, time_us, vector_us)


def _kernels() -> Iterator[Measurement]:
    document = tomllib.loads((FIGURES / "kernels.toml").read_text())
    for series in document["series"]:
        source, build = series["source"].partition(",")[0], getattr(kernels, series["kernel"])
        common = {key: series[key] for key in ("timer", "held_out") if key in series}
        for name, run in series["runs"].items():
            program = build(**series.get("with", {}) | run.get("with", {}))
            yield Measurement(
                "kernel", name, source, series["soc"], program, run["us"], after=run.get("after"), **common
            )
    for series in document["simulated"]:
        for elements, time_us in series["cases"]:
            name, cast = f"bfloat16 to float32, {elements:,}", Cast("bfloat16", "float32", elements, None, "cold")
            yield Measurement("simulated", name, series["source"], series["soc"], cast, time_us, timer="cores")


@cache
def measurements() -> tuple[Measurement, ...]:
    return *_casts(), *_kernels()


def select(kind: str, architecture: str | None = None) -> list[Measurement]:
    return [row for row in measurements() if row.kind == kind and architecture in (None, row.architecture)]


def predict(row: Measurement, overrides: Mapping[str, float] | None = None, shortcuts: bool = True) -> Prediction:
    """Casts on silicon meet the L2 of `auto`; everything else starts cold."""
    chip = _chip(row.soc, tuple(sorted((overrides or {}).items())))
    cycles, vector_cycles = _simulate(row.work, chip, shortcuts)
    dispatch = chip.cycles_of(chip.launch_ns)
    unseen = {"task": 0.0, "cores": dispatch, "kernel": dispatch + chip.kernel_start_cycles}[row.timer]
    return Prediction((cycles - unseen) / chip.clock_mhz, vector_cycles / chip.clock_mhz)


@lru_cache(maxsize=1024)
def _chip(soc: str, overrides: tuple[tuple[str, float], ...]) -> npusim.Chip:
    return npusim.load_chip(soc, dict(overrides))


@lru_cache(maxsize=1 << 16)
def _simulate(work: Cast | Program, chip: npusim.Chip, shortcuts: bool) -> tuple[float, float]:
    if isinstance(work, Program):
        timing, _ = time_launch(work, chip, L2(chip, "cold"), fast_paths=shortcuts)
    else:
        timing = npusim.estimate(*work[:3], chip=chip, cores=work.cores, cache=work.cache, shortcuts=shortcuts).timing
    return timing.cycles, timing.busy["vector"]
