"""The grid of a sweep: checked as a whole, run point by point, and gathered into rows."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from npusim.chips import DEFAULT_CHIP, load_chip
from npusim.chips.multiples import as_multiple
from npusim.errors import NpusimError, UsageError, unknown_name
from npusim.files import read_text
from npusim.files.disk import PathLike
from npusim.machine import Ledger
from npusim.operators.launch import chosen_api
from npusim.studies.executors import WorkerLost, run_locally, run_on
from npusim.studies.sweep.axes import OPTIONS, SETTINGS, TRACE_SETTINGS, Axis, axis_of, program_axis
from npusim.studies.sweep.points import Row, Workload
from npusim.studies.sweep.programs import Command
from npusim.studies.sweep.traces import TraceFile, first_reading
from npusim.studies.sweep.values import MOST_POINTS, as_number, listed


@dataclass(frozen=True)
class Sweep:
    """What `sweep` gives: a row for each point of the grid."""

    title: str
    """What was timed, with the settings that stayed the same."""
    axes: dict[str, list[Any]]
    """The values of each name that was varied."""
    rows: list[Row]
    """A dictionary for each point, with its values and its time. The last axis moves fastest."""

    @property
    def points(self) -> int:
        """How many points the grid has."""
        return math.prod(map(len, self.axes.values()))

    @property
    def complete(self) -> bool:
        """Whether every point has a row; false if the sweep was cut short."""
        return len(self.rows) == self.points

    @property
    def timed(self) -> list[Row]:
        """The rows of the points that could run."""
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
    program: PathLike | Command | None = None,
    arguments: Iterable[object] = (),
    overrides: Mapping[str, Any] | None = None,
    parameters: Mapping[str, Any] | None = None,
    strict: bool = False,
    allow: Iterable[str] = (),
    executor: Executor | None = None,
    jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    **settings: Any,
) -> Sweep:
    """Time the cast operator, a `trace` or a `program` at every combination of the values in `vary`.

    A program is a script or C++, and runs in a process of its own for each point. Each `{name}` in its `arguments`
    takes that name's value, from `vary` or from `parameters`. A `Command` has room for macros and more sources too.

    `settings` are those of `estimate`, or otherwise only `chip` and the caches. `vary` maps any of them, or a
    parameter of the chip or the trace, to its values or to text such as `"8..48:8"`. A point that cannot run
    is a row with a `reason` and no time. Points run on `executor`, or in `jobs` local processes, or in as many
    as pay. `progress` is called with the counts of finished and of all points.
    """
    given = settings | {"src": src, "to": to, "shape": shape}
    fixed = _fixed({name: value for name, value in given.items() if value is not None}, bool(trace or program))
    fixed |= {"strict": strict, "allow": tuple(Ledger(allow).allow)}
    vary = {name: listed(name, values) for name, values in vary.items()}
    overrides, parameters = dict(overrides or {}), dict(parameters or {})
    if program is None:
        workload, axes = _prepared(fixed, vary, trace, overrides, parameters)
    elif trace is None:
        if not isinstance(program, Command):
            program = Command((os.fspath(program),), tuple(map(str, arguments)))
        workload, axes = _prepared_program(fixed, vary, program.checked(), overrides, parameters)
    else:
        raise UsageError("A sweep takes a trace or a program, not both.")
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
            raise UsageError(f"{option} belongs to the cast operator. A trace or a program takes --param instead.")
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
        raise UsageError(f"{trace} is a script, not a trace. Pass it as program=.")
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


def _prepared_program(
    settings: dict[str, Any],
    vary: Mapping[str, list[Any]],
    command: Command,
    overrides: dict[str, Any],
    parameters: dict[str, Any],
) -> tuple[Workload, list[Axis]]:
    chip = load_chip(settings.get("chip", DEFAULT_CHIP), overrides)
    axes = [program_axis(name, values, chip, command.parameters) for name, values in vary.items()]
    _check_grid(axes)
    given = {*parameters, *(key for key in TRACE_SETTINGS if key in settings), *(axis.key for axis in axes)}
    for name in command.parameters:
        if name not in given:
            raise UsageError(f"{{{name}}} has no value. Give it some with --vary {name}=A,B or one with --param.")
    for name in parameters.keys() - set(command.parameters):
        raise UsageError(f"Nothing uses {name}. Write {{{name}}} in the program's arguments after --, or in a -D.")
    multiples = [each for axis in axes if axis.target == "override" for each in axis.choices if as_multiple(each.value)]
    if multiples and "chip" not in given:
        raise UsageError(f"{multiples[0].label} is a multiple of a chip's figure. Name the chip with --chip.")
    numbers = {name: as_number(value) for name, value in parameters.items()}
    return Workload(settings, overrides, numbers, None, command=command), axes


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
    own_chip = {} if workload.command else {"chip": workload.own_chip}  # a program may pick its own
    parts = {"setting": own_chip | workload.settings}
    parts |= {"override": dict(workload.overrides), "parameter": dict(workload.parameters)}
    for axis in axes:
        parts[axis.target].pop(axis.key, None)
    fixed, overrides, parameters = parts.values()
    src, to, chip = (fixed.pop(key, None) for key in ("src", "to", "chip"))
    pair = f"{src} to {to}" if src and to else f"cast from {src}" if src else f"cast to {to}" if to else "cast"
    words = [workload.trace.path.name if workload.trace else pair]
    if command := workload.command:
        macros = [f"-D{name}={value}" for name, value in command.define.items()]
        words = [" ".join([*(Path(source).name for source in command.sources), *macros, *command.arguments])]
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
