"""Fits each architecture's timing figures to the published measurements: python -m benchmarks.fit [--write]

It then fits again with each source left out, and predicts that source's casts. That takes some minutes.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

import click

from benchmarks.measurements import FAMILIES, FIGURES, Measurement, measurements, predict, select
from npusim.chips import load_chip, products
from npusim.chips.catalogue import CONFIGS
from npusim.files import write_text
from npusim.studies.fitting import LAUNCH_NOISE, Values, fit

HELD_OUT = FIGURES / "held_out.json"
_KERNEL_NOISE = 0.02  # a kernel timed by itself repeats far better than one inside a model


class Stage(NamedTuple):
    """Parameters with their starting values, and the measurements that bear on them."""

    start: Values
    evidence: str
    uses: Callable[[Measurement], bool]
    quantity: str = "time_us"


def _named(*prefixes: str) -> Callable[[Measurement], bool]:
    return lambda row: row.name.startswith(prefixes)


def _is_cast(row: Measurement) -> bool:
    return row.kind == "cast"


def _vector(**start: float) -> Stage:
    return Stage(start, "the vector time of profiled casts", lambda row: row.vector_us is not None, "vector_us")


def _small_casts() -> Stage:
    start = {"operator_setup_cycles": 500, "core_launch_ns": 100, "launch_exponent": 1}
    return Stage(start, "profiled casts of under 1 MB", lambda row: _is_cast(row) and row.work.nbytes < 1e6)


def _large_casts(**start: float) -> Stage:
    start |= {"warm_limit": 0.5, "launch_stagger": 0.7}
    return Stage(start, "profiled casts of 1 MB or more", lambda row: _is_cast(row) and row.work.nbytes >= 1e6)


def _reads(family: str, **start: float) -> Stage:
    rows = _named(*(f"read_{family}_{number}" for number in range(2, 7)))
    return Stage(start | {"burst_overhead_bytes": 12}, "the read kernels of asc-devkit@82b89a1", rows)


_WRITE_BACKS = {"turnaround_ns": 3, "write_back_ns_per_kib": 0.5}

# An architecture's stages run in order, each with what the earlier ones found.
STAGES = {
    "2201": [
        _vector(
            cast_startup_cycles=29, narrowing_repeat_cycles=1.1, packing_repeat_cycles=20, emulated_repeat_cycles=4
        ),
        Stage(
            {"miss_latency_ns": 254, "miss_bytes_per_cycle": 74},
            "one-core add and copy kernels",
            _named("add_a2_1", "stream"),
        ),
        _small_casts(),
        _reads("a2", memory_efficiency=0.83, l2_efficiency=0.75),
        Stage(
            _WRITE_BACKS,
            "add kernels, and profiled casts that overflow L2",
            lambda row: row.name.startswith("add_") or (_is_cast(row) and row.work.nbytes > 2e8),
        ),
        _large_casts(),
    ],
    "1001": [_small_casts(), _large_casts(memory_efficiency=1, l2_efficiency=0.75)],
    "2002": [
        _vector(cast_startup_cycles=29, extension_startup_cycles=1000),
        Stage(
            {"operator_setup_cycles": 300, "core_launch_ns": 100, "memory_efficiency": 0.83}, "profiled casts", _is_cast
        ),
    ],
    "3510": [
        Stage(
            {"kernel_start_cycles": 1500, "core_launch_ns": 15},
            "the empty kernels of asc-devkit@82b89a1",
            _named("empty"),
        ),
        _reads("950", memory_efficiency=1, l2_efficiency=1),
        Stage({"miss_latency_ns": 376} | _WRITE_BACKS, "the add kernels of asc-devkit@82b89a1", _named("add_")),
        Stage(
            {"operator_setup_cycles": 600},
            "casts on the vendor's simulator, not silicon",
            lambda row: row.kind == "simulated",
        ),
    ],
    "3002": [],
}


def fit_architecture(architecture: str, left_out: Sequence[Measurement] = ()) -> Values:
    """Begins from the starting values, so that nothing of what is left out leaks in through the shipped figures."""
    stages = STAGES[architecture]
    values = {name: value for stage in stages for name, value in stage.start.items()}
    usable = [row for row in measurements() if row.architecture == architecture and not row.held_out]
    for stage in stages:
        if rows := [row for row in usable if stage.uses(row) and row not in left_out]:
            values |= _fit_stage(stage, rows, values)
    return values


def _fit_stage(stage: Stage, rows: list[Measurement], others: Values) -> Values:
    def errors(trial: Values) -> list[float]:
        pairs = ((predict(row, others | trial), row) for row in rows)
        return [math.log(getattr(ours, stage.quantity) / getattr(theirs, stage.quantity)) for ours, theirs in pairs]

    found = fit(stage.start, errors, _KERNEL_NOISE if all(row.kind == "kernel" for row in rows) else LAUNCH_NOISE)
    if found.undetermined:
        print(f"    not determined by {stage.evidence}: {', '.join(found.undetermined)}")
    return found.values


def folds(architecture: str) -> dict[str, list[Measurement]]:
    """The casts of each source; or, where there is one source, those of every other size."""
    casts = select("cast", architecture)
    sources = sorted({row.source for row in casts})
    if len(sources) != 1:
        return {source: [row for row in measurements() if row.source == source] for source in sources}
    sizes = sorted({row.work.elements for row in casts})
    return {
        name: [row for row in casts if row.work.elements in sizes[i::2]]
        for i, name in enumerate(("odd sizes", "even sizes"))
    }


def held_out_errors(architecture: str) -> dict[str, list[float]]:
    errors = {}
    for name, rows in folds(architecture).items():
        print(f"  without {name}")
        values = fit_architecture(architecture, rows)
        errors[name] = [round(predict(row, values).time_us / row.time_us - 1, 3) for row in rows if _is_cast(row)]
    return errors


def median_error(rows: Sequence[Measurement], values: Values) -> float:
    return round(median(abs(predict(row, values).time_us / row.time_us - 1) for row in rows), 3)


def track_record(architecture: str, values: Values, held_out: dict[str, list[float]]) -> dict[str, object]:
    record: dict[str, object] = {}
    if casts := select("cast", architecture):
        record["pairs"] = " ".join(sorted({f"{row.work.src}>{row.work.dst}" for row in casts}))
        record["socs"] = " ".join(sorted({row.soc for row in casts}))
        record["cast_error"] = round(median(abs(error) for errors in held_out.values() for error in errors), 3)
    for kind, key in (("kernel", "kernel_error"), ("simulated", "simulator_error")):
        rows = select(kind, architecture)
        if rows := [row for row in rows if row.held_out] or rows:
            record[key] = median_error(rows, values)
    return record or {"borrowed_error": borrowed_error(architecture)}


def borrowed_error(architecture: str) -> float:
    """How badly an architecture's unfitted figures would do on the casts of the two older chips: the worse of them."""
    chip = next(chip for chip in map(load_chip, products()) if chip.architecture == architecture)
    borrowed = {other: [name for stage in STAGES[other] for name in stage.start] for other in ("1001", "2002")}
    return max(
        median_error(select("cast", other), {name: getattr(chip, name) for name in names})
        for other, names in borrowed.items()
    )


def write_figures(architecture: str, values: Values, record: dict[str, object]) -> None:
    """Puts them last among the file's figures, in place of whatever it had for them."""
    path = CONFIGS / "architectures" / f"{architecture}.toml"
    lines = []
    for stage in STAGES[architecture]:
        for name, start in stage.start.items():
            moved = values[name] != start
            basis, source = (
                ("fitted", f"to {stage.evidence}")
                if moved
                else ("assumed", f"{stage.evidence} gave no reason to move it")
            )
            lines.append(f'{name} = {{ value = {values[name]:g}, basis = "{basis}", source = "{source}" }}')
    lines += [f"track_record.{key} = {json.dumps(value)}" for key, value in record.items()]
    heading = "# Written by `python -m benchmarks.fit --write`."
    old = re.compile(rf"^(?:(?:{'|'.join([*values, 'track_record.*?'])}) = .*|{re.escape(heading)})\n", re.M)
    figures, bracket, tables = path.read_text().partition("\n[")
    write_text(path, "\n".join([old.sub("", figures).rstrip(), "", heading, *lines, ""]) + bracket + tables)


@click.command(help=__doc__)
@click.argument("architectures", nargs=-1, type=click.Choice(list(STAGES)))
@click.option("--write", is_flag=True, help="Store the figures in configs/, and the held-out errors in figures/.")
def main(architectures: tuple[str, ...], write: bool) -> None:
    for architecture in architectures or STAGES:
        print(FAMILIES[architecture])
        values = fit_architecture(architecture)
        print(f"  {values}")
        held_out = held_out_errors(architecture)
        record = track_record(architecture, values, held_out)
        print(f"  {record}")
        if write:
            write_figures(architecture, values, record)
        if write and held_out:
            stored = (json.loads(HELD_OUT.read_text()) if HELD_OUT.exists() else {}) | {architecture: held_out}
            write_text(
                HELD_OUT, json.dumps(stored, sort_keys=True).replace("], ", "],\n ").replace("}, ", "},\n") + "\n"
            )


if __name__ == "__main__":
    main()
