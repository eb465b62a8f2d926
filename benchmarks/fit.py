"""Fits each architecture's timing figures to the published measurements: python -m benchmarks.fit [--write]

It then fits again with each source left out, and predicts what that source measured. That takes some minutes.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

import click

from benchmarks import held_out
from benchmarks.held_out import HeldOut
from benchmarks.measurements import FAMILIES, Measurement, measurements, predict, select
from npusim.chips.catalogue import CONFIGS
from npusim.files import write_text
from npusim.studies.fitting import LAUNCH_NOISE, Values, fit

_RECORDED = {  # the keys of a track record for each kind's error and margin
    "cast": ("cast_error", "margin"),
    "elementwise": ("operator_error", "margin"),
    "quantiser": ("quantiser_error", "quantiser_margin"),
}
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
    return Stage(
        start, "profiled casts of under 1 MB", lambda row: row.kind in ("cast", "replayed") and row.work.nbytes < 1e6
    )


def _large_casts(**start: float) -> Stage:
    start |= {"warm_limit": 0.5}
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
        Stage(
            {"launch_stagger": 0.7},
            "replayed casts of 1 MB or more",
            lambda row: row.kind == "replayed" and row.work.nbytes >= 1e6,
        ),
        _large_casts(),
    ],
    "1001": [_small_casts(), _large_casts(memory_efficiency=0.9, l2_efficiency=0.75, launch_stagger=0.7)],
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
        _reads("950", memory_efficiency=0.95, l2_efficiency=0.95),
        Stage({"miss_latency_ns": 376}, "the one-core add kernel of asc-devkit@82b89a1", _named("add_950_1")),
        Stage(_WRITE_BACKS | {"write_through": 0.1}, "the add kernels of asc-devkit@82b89a1", _named("add_")),
        Stage(
            {"operator_setup_cycles": 600, "auto_dirty_share": 0.5, "warm_limit": 0.07},
            "element-wise operators and AntiQuant",
            lambda row: row.kind == "elementwise" or "AntiQuant" in row.name,
        ),
        Stage(
            {"repeat_cycles.mx_loop": 1, "repeat_cycles.apply_scales": 0.5},
            "the quantisers of hicann/cann-bench@d59d44c",
            lambda row: row.kind == "quantiser",
        ),
    ],
    "3002": [Stage({"memory_efficiency": 0.8}, "the one published cast", lambda row: row.kind == "lone cast")],
}
JUDGED = ("cast", "replayed", "elementwise", "quantiser")  # the kinds that are left out in turn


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
    """All that each source measured; or, where there is one source, alternate cases."""
    rows = [row for row in measurements() if row.architecture == architecture and not row.held_out]
    judged = [row for row in rows if row.kind in JUDGED]
    repositories = sorted({row.repository for row in judged})
    if len(repositories) != 1:
        return {name: [row for row in rows if row.repository == name] for name in repositories}
    # Casts of one size go together, since several captures hold the same case.
    sizes = sorted({row.work.elements for row in judged if _is_cast(row)})
    places = {row: sizes.index(row.work.elements) if _is_cast(row) else index for index, row in enumerate(judged)}
    halves = {
        name: [row for row in judged if places[row] % 2 == i] for i, name in enumerate(("odd cases", "even cases"))
    }
    return halves if sizes else halves | {held_out.WHOLE_SOURCE: judged}


def predict_held_out(architecture: str) -> list[HeldOut]:
    found = []
    for name, rows in folds(architecture).items():
        print(f"  without {name}")
        values = fit_architecture(architecture, rows)
        found += [HeldOut.of(row, name, values) for row in rows if row.kind in JUDGED]
    return found


def track_record(architecture: str, predictions: Sequence[HeldOut]) -> dict[str, object]:
    record: dict[str, object] = {}
    if casts := select("cast", architecture):
        record["pairs"] = " ".join(sorted({f"{row.work.src}>{row.work.dst}" for row in casts}))
        record["socs"] = " ".join(sorted({row.soc for row in casts}))
    for kind, (error, margin) in _RECORDED.items():
        rows = held_out.of_kind(predictions, architecture, kind)
        if kind == "elementwise":  # they stand in for casts and kernels, which their source did not measure
            own = (row for row in predictions if row.architecture == architecture)
            rows = [row for row in own if (row.kind, row.fold) == (kind, held_out.WHOLE_SOURCE)]
        if rows:
            record |= {error: round(median(row.error for row in rows), 3), margin: held_out.margin_for(rows)}
    return record


def write_figures(architecture: str, values: Values, record: dict[str, object]) -> None:
    """Puts them last among the file's figures, or first in their table, in place of whatever it had for them."""
    path = CONFIGS / "architectures" / f"{architecture}.toml"
    heading = "# Written by `python -m benchmarks.fit --write`."
    names = "|".join([*(name.rpartition(".")[2] for name in values), "track_record.*?"])
    text = re.sub(rf"^(?:(?:{names}) = .*|{re.escape(heading)})\n", "", path.read_text(), flags=re.MULTILINE)
    lines = []
    for stage in STAGES[architecture]:
        for name, start in stage.start.items():
            if values[name] != start:
                basis, source = "fitted", f"to {stage.evidence}"
            else:
                basis, source = "assumed", f"{stage.evidence} gave no reason to move it"
            table, _, key = name.rpartition(".")
            line = f'{key} = {{ value = {values[name]:g}, basis = "{basis}", source = "{source}" }}'
            if table:
                text = text.replace(f"[{table}]\n", f"[{table}]\n{line}\n")
            else:
                lines.append(line)
    lines += [f"track_record.{key} = {json.dumps(value)}" for key, value in record.items()]
    figures, bracket, tables = text.partition("\n[")
    write_text(path, "\n".join([figures.rstrip(), "", heading, *lines, ""]) + bracket + tables)


@click.command(help=__doc__)
@click.argument("architectures", nargs=-1, type=click.Choice(list(STAGES)))
@click.option("--write", is_flag=True, help="Store the figures in configs/, and the held-out predictions in figures/.")
def main(architectures: tuple[str, ...], write: bool) -> None:
    for architecture in architectures or STAGES:
        print(FAMILIES[architecture])
        values = fit_architecture(architecture)
        print(f"  {values}")
        predictions = predict_held_out(architecture)
        record = track_record(architecture, predictions)
        print(f"  {record}")
        if write:
            write_figures(architecture, values, record)
            held_out.write(architecture, predictions)


if __name__ == "__main__":
    main()
