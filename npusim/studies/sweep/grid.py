"""The grid of a sweep: checked as a whole, run point by point, and gathered into rows."""

import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from npusim.chips import DEFAULT_CHIP, load_chip
from npusim.errors import NpusimError, UsageError, unknown_name
from npusim.files import read_text
from npusim.files.disk import PathLike
from npusim.machine import Ledger
from npusim.operators.launch import chosen_api
from npusim.studies.executors import WorkerLost, run_locally, run_on
from npusim.studies.sweep.axes import OPTIONS, SETTINGS, TRACE_SETTINGS, Axis, axis_of
from npusim.studies.sweep.points import Row, Workload
from npusim.studies.sweep.traces import TraceFile, first_reading
from npusim.studies.sweep.values import MOST_POINTS, listed


@dataclass(frozen=True)
class Sweep:
    """`rows` follow the grid, whose last axis moves fastest. There are fewer than `points` if it was cut short."""

    title: str
    axes: dict[str, list[Any]]
    rows: list[Row]

    @property
    def points(self) -> int:
        return math.prod(map(len, self.axes.values()))

    @property
    def complete(self) -> bool:
        return len(self.rows) == self.points

    @property
    def timed(self) -> list[Row]:
        return [row for row in self.rows if row["time_us"] is not None]

    @property
    def best(self) -> Row | None:
        """The fastest row, and the first of them in a tie."""
        return min(self.timed, key=lambda row: row["time_us"], default=None)

    def to_dict(self) -> dict[str, Any]:
        return {"axes": self.axes, "points": self.points, "complete": self.complete, "rows": self.rows}

    def __repr__(self) -> str:
        return f"<Sweep of {self.title} over {', '.join(self.axes)}: {len(self.rows):,} of {self.points:,} points>"


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a sweep. `sweep` holds the rows that were finished."""

    def __init__(self, message: str, sweep: Sweep) -> None:
        super().__init__(message)
        self.sweep = sweep


class SweepFailed(NpusimError):
    """The executor broke down. `sweep` holds the rows that were finished."""

    def __init__(self, message: str, sweep: Sweep) -> None:
        super().__init__(message)
        self.sweep = sweep


def sweep(
    src: object = None,
    to: object = None,
    shape: object = None,
    *,
    vary: Mapping[str, Any],
    trace: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    parameters: Mapping[str, Any] | None = None,
    strict: bool = False,
    allow: Iterable[str] = (),
    executor: Executor | None = None,
    jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    **settings: Any,
) -> Sweep:
    """Time the cast operator, or a `trace` with its `parameters`, at every combination of the values in `vary`.

    `settings` are those of `estimate`, or only `chip` and `cache` for a trace. `vary` maps any of them, or a
    parameter of the chip or the trace, to its values or to text such as `"8..48:8"`. A point that cannot run
    is a row with a `reason` and no time. Points run on `executor`, or in `jobs` local processes, or in as many
    as pay. `progress` is called with the counts of finished and of all points.
    """
    given = settings | {"src": src, "to": to, "shape": shape}
    fixed = _fixed({name: value for name, value in given.items() if value is not None}, trace is not None)
    fixed |= {"strict": strict, "allow": tuple(Ledger(allow).allow)}
    vary = {name: listed(name, values) for name, values in vary.items()}
    workload, axes = _prepared(fixed, vary, trace, dict(overrides or {}), dict(parameters or {}))
    if jobs is not None and (jobs < 1 or executor):
        raise UsageError("jobs is the number of local processes: at least 1, and not for use with an executor.")
    points = list(product(*([(axis.target, axis.key, each.value) for each in axis.choices] for axis in axes)))
    measured: dict[int, Row] = {}

    def gathered() -> Sweep:
        return _gathered(_title(workload, axes, shape), axes, measured)

    finished = run_on(executor, workload.measure, points) if executor else run_locally(workload.measure, points, jobs)
    try:
        with closing(finished):
            for index, row in finished:
                measured[index] = row
                if progress:
                    progress(len(measured), len(points))
    except KeyboardInterrupt:
        raise SweepInterrupted(f"Interrupted after {len(measured):,} of {len(points):,} points.", gathered()) from None
    except WorkerLost as error:
        raise SweepFailed(f"Stopped after {len(measured):,} of {len(points):,} points. {error}", gathered()) from error
    return gathered()


def _fixed(settings: dict[str, Any], for_trace: bool) -> dict[str, Any]:
    for name in settings:
        if name not in SETTINGS:
            raise unknown_name("setting", name, SETTINGS)
        if for_trace and name not in TRACE_SETTINGS:
            option = f"--{OPTIONS.get(name, name)}"
            raise UsageError(f"{option} belongs to the cast operator. A trace has its own parameters: use --param.")
    return {name: SETTINGS[name](value).value for name, value in settings.items()}


def _prepared(
    settings: dict[str, Any],
    vary: Mapping[str, list[Any]],
    trace: PathLike | None,
    overrides: dict[str, Any],
    parameters: dict[str, Any],
) -> tuple[Workload, list[Axis]]:
    if trace is None:
        if parameters:
            raise UsageError("--param sets a trace's parameter. Name a trace, or use --set for a chip's.")
        workload, declared = Workload(settings, overrides, {}, None, DEFAULT_CHIP), None
    elif Path(trace).suffix.lower() == ".py":
        raise UsageError(f"A sweep takes a trace, not a script. Record one first: npusim run {trace} --emit my.trace")
    else:
        read = first_reading(trace, settings.get("chip"), overrides, parameters, vary)
        file, declared = TraceFile(Path(trace).absolute(), read_text(trace)), read.parameters
        workload = Workload(settings, overrides, parameters, file, read.recordings[0].chip)
    chip = load_chip(settings.get("chip", workload.own_chip), overrides)
    axes = [axis_of(name, values, chip, declared) for name, values in vary.items()]
    _check_grid(axes)
    if trace is None:
        _check_operator(settings, {axis.key for axis in axes if axis.target == "setting"})
    return workload, axes


def _check_grid(axes: list[Axis]) -> None:
    if not axes:
        raise UsageError("Nothing is varied. Add an axis, such as --vary tile=1K..16K:x2 or --vary chip=all.")
    if len({(axis.target, axis.key) for axis in axes}) < len(axes):
        raise UsageError("Two axes vary the same thing. Give all its values in one.")
    if (points := math.prod(len(axis.choices) for axis in axes)) > MOST_POINTS:
        sizes = " by ".join(f"{len(axis.choices):,}" for axis in axes)
        raise UsageError(f"{sizes} is {points:,} points, and a sweep has at most {MOST_POINTS:,}. Take larger steps.")


def _check_operator(settings: dict[str, Any], varied: set[str]) -> None:
    if missing := [f"--{OPTIONS.get(key, key)}" for key in ("src", "to", "shape") if key not in {*settings, *varied}]:
        raise UsageError(
            f"A sweep of the cast operator needs {', '.join(missing)}: give or vary each, or name a trace."
        )
    chosen_api(settings.get("api"), settings.get("mode"), settings.get("saturate"))


def _title(workload: Workload, axes: list[Axis], shape: object) -> str:
    """What stays the same."""
    parts = {"setting": {"chip": workload.own_chip} | workload.settings}
    parts |= {"override": dict(workload.overrides), "parameter": dict(workload.parameters)}
    for axis in axes:
        parts[axis.target].pop(axis.key, None)
    fixed, overrides, parameters = parts.values()
    src, to, chip = (fixed.pop(key, None) for key in ("src", "to", "chip"))
    pair = f"{src} to {to}" if src and to else f"cast from {src}" if src else f"cast to {to}" if to else "cast"
    words = [workload.trace.path.name if workload.trace else pair]
    words += [SETTINGS["shape"](shape).label] if fixed.pop("shape", None) is not None else []
    words += [
        f"{key}={value}" for key, value in [*fixed.items(), *parameters.items()] if key not in ("strict", "allow")
    ]
    words += [f"on {getattr(chip, 'name', chip)}"] if chip else []
    return ", ".join([*words, *(f"{key}={value}" for key, value in overrides.items())])


def _gathered(title: str, axes: list[Axis], measured: dict[int, Row]) -> Sweep:
    labels = {axis.name: [choice.label for choice in axis.choices] for axis in axes}
    points = enumerate(product(*labels.values()))
    rows = [dict(zip(labels, point, strict=True)) | measured[index] for index, point in points if index in measured]
    timed = [row for row in rows if row["time_us"]]
    for row in timed:
        row["speedup"] = timed[0]["time_us"] / row["time_us"]
    return Sweep(title, labels, rows)
