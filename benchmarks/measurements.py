"""The published figures under figures/, and what npusim predicts for each."""

import json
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

    @property
    def nbytes(self) -> int:
        return TYPES[self.src].nbytes(self.elements) + TYPES[self.dst].nbytes(self.elements)


class Operator(NamedTuple):
    """The arguments, as JSON, of `kernels.stock_elementwise` if it is `rebuilt`, or else of `npusim.estimate`."""

    rebuilt: bool
    arguments: str


@dataclass(frozen=True, eq=False)
class Measurement:
    kind: str  # cast, replayed, kernel, simulated, or a kind of operators.toml
    name: str
    source: str
    soc: str
    work: Cast | Operator | Program
    time_us: float
    vector_us: float | None = None
    cache: str = "auto"
    icache: str = "cold"
    timer: str = "task"  # `cores` leaves out dispatch, and `kernel` a core's start as well
    after: str | None = None
    held_out: bool = False

    @property
    def architecture(self) -> str:
        return npusim.load_chip(self.soc).architecture

    @property
    def repository(self) -> str:
        return self.source.partition("@")[0]


class Prediction(NamedTuple):
    time_us: float
    vector_us: float


def _figures(name: str) -> dict:
    return tomllib.loads((FIGURES / f"{name}.toml").read_text())


def _cases(name: str) -> Iterator[tuple[dict, str, Cast, list]]:
    for capture in _figures(name)["capture"]:
        for pair, cases in capture["cases"].items():
            src, dst = pair.split(">")
            for elements, cores, *rest in cases:
                yield capture, f"{src} to {dst}, {elements:,}", Cast(src, dst, elements, cores), rest


def _casts() -> Iterator[Measurement]:
    for capture, name, cast, (times, *vector) in _cases("casts"):
        for time_us, vector_us in zip(times, vector[0] if vector else [None] * len(times), strict=True):
            yield Measurement("cast", name, capture["source"], capture["soc"], cast, time_us, vector_us)
    for capture, name, cast, (l2, icache, _, time_us) in _cases("sequences"):
        yield Measurement("replayed", name, capture["source"], capture["soc"], cast, time_us, cache=l2, icache=icache)


def _operators() -> Iterator[Measurement]:
    for series in _figures("operators")["series"]:
        for run in series["runs"]:
            arguments = series.get("with", {}) | run["with"]
            state = {"cache": arguments.pop("cache", "auto"), "held_out": series.get("held_out", False)}
            work = Operator(series["kind"] == "elementwise", json.dumps(arguments))
            yield Measurement(
                series["kind"], series["title"], series["source"], series["soc"], work, run["us"], **state
            )


def _kernels() -> Iterator[Measurement]:
    document = _figures("kernels")
    for series in document["series"]:
        source, build = series["source"].partition(",")[0], getattr(kernels, series["kernel"])
        common = {key: series[key] for key in ("timer", "held_out") if key in series} | {"cache": "cold"}
        for name, run in series["runs"].items():
            program = build(**series.get("with", {}) | run.get("with", {}))
            yield Measurement(
                "kernel", name, source, series["soc"], program, run["us"], after=run.get("after"), **common
            )
    for series in document["simulated"]:
        for elements, time_us in series["cases"]:
            name, cast = f"bfloat16 to float32, {elements:,}", Cast("bfloat16", "float32", elements, None)
            common = {"cache": "cold", "timer": "cores", "held_out": True}
            yield Measurement("simulated", name, series["source"], series["soc"], cast, time_us, **common)


@cache
def measurements() -> tuple[Measurement, ...]:
    return *_casts(), *_operators(), *_kernels()


def select(kind: str, architecture: str | None = None) -> list[Measurement]:
    return [row for row in measurements() if row.kind == kind and architecture in (None, row.architecture)]


def predict(
    row: Measurement, overrides: Mapping[str, float] | None = None, shortcuts: bool = True, cache: str | None = None
) -> Prediction:
    """With the row's own state of L2, unless `cache` names another."""
    chip = _chip(row.soc, tuple(sorted((overrides or {}).items())))
    cycles, vector_cycles = _simulate(row.work, chip, cache or row.cache, row.icache, shortcuts)
    dispatch = chip.cycles_of(chip.launch_ns)
    unseen = {"task": 0.0, "cores": dispatch, "kernel": dispatch + chip.kernel_start_cycles}[row.timer]
    return Prediction((cycles - unseen) / chip.clock_mhz, vector_cycles / chip.clock_mhz)


@lru_cache(maxsize=4096)
def _chip(soc: str, overrides: tuple[tuple[str, float], ...]) -> npusim.Chip:
    return npusim.load_chip(soc, dict(overrides))


@lru_cache(maxsize=1 << 17)
def _simulate(
    work: Cast | Operator | Program, chip: npusim.Chip, l2: str, icache: str, shortcuts: bool
) -> tuple[float, float]:
    options = {"chip": chip, "cache": l2, "icache": icache, "shortcuts": shortcuts}
    if isinstance(work, Cast):
        timing = npusim.estimate(*work[:3], cores=work.cores, **options).timing
    elif isinstance(work, Operator) and not work.rebuilt:
        timing = npusim.estimate(**json.loads(work.arguments), **options).timing
    else:
        program = work if isinstance(work, Program) else kernels.stock_elementwise(chip, **json.loads(work.arguments))
        timing, _ = time_launch(program, chip, L2(chip, l2), shortcuts, icache=icache)
    return timing.cycles, timing.busy["vector"]
