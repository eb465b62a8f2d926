"""Timing one point. This is what runs on a worker, so all that it needs travels with it."""

import pickle
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from npusim.chips import DEFAULT_CHIP, Chip, load_chip
from npusim.chips.multiples import as_multiple, scaled
from npusim.cpp.errors import CompileError
from npusim.errors import Finding, Location, NpusimError, ProgramError
from npusim.operators import estimate
from npusim.runtime import Result
from npusim.studies.sweep.axes import MEASURES, Target
from npusim.studies.sweep.programs import Command, ProgramFailed, in_own_process
from npusim.studies.sweep.traces import TraceFile
from npusim.trace import TraceError

Row = dict[str, Any]
Point = Sequence[tuple[Target, str, Any]]


@dataclass(frozen=True)
class Workload:
    """What all points have in common. Without a `trace` or a `command` it is the cast operator."""

    settings: dict[str, Any]
    overrides: dict[str, Any]
    parameters: dict[str, Any]
    trace: TraceFile | None
    own_chip: Chip | str = DEFAULT_CHIP  # where no setting names one
    command: Command | None = None

    def measure(self, points: Sequence[Point]) -> list[Row]:
        if self.command:
            return [self._row_of_own_process(point) for point in points]
        with self.trace.on_disk() if self.trace else nullcontext() as path:
            return [self._row(point, path) for point in points]

    def _row_of_own_process(self, point: Point) -> Row:
        try:
            return in_own_process(partial(self._row, point, None))
        except ProgramFailed as error:
            return dict.fromkeys(MEASURES) | {"reason": str(error)}

    def _row(self, point: Point, path: Path | None) -> Row:
        row = dict.fromkeys(MEASURES)
        try:
            return row | _measures(self._results(point, path))
        except ProgramError as error:
            finding = next(each for each in error.findings if each.severity == "error")
            reason = f"{finding.kind}: {_without_folders(finding).message}"
        except TraceError as error:
            reason = f"{Path(error.file).name}:{error.line}:{error.column}: {error.message}"
        except NpusimError as error:
            reason = _brief(error)
        return row | {"reason": reason}

    def _results(self, point: Point, path: Path | None) -> list[Result]:
        given = {"setting": dict(self.settings), "override": dict(self.overrides), "parameter": dict(self.parameters)}
        settings, overrides, parameters = given.values()
        for target, key, value in sorted(point, key=lambda each: each[0] != "setting"):
            if target == "override" and (factor := as_multiple(value)) is not None:
                value = scaled(_chip(settings.get("chip", self.own_chip), self.overrides), key, factor)
            given[target][key] = value
        if self.command:
            values = {key: getattr(value, "name", value) for key, value in (settings | overrides | parameters).items()}
            return self.command.filled(values).run(overrides=overrides, **settings)
        if path is None:
            return [estimate(chip=_chip(settings.pop("chip", self.own_chip), overrides), **settings)]
        from npusim.frontends.trace import run_trace

        return run_trace(path, overrides=overrides, parameters=parameters, values=False, **settings).results


def _chip(base: Chip | str, overrides: dict[str, Any]) -> Chip:
    """Building a chip and planning for it cost more than a small simulation, so points that can share one do."""
    return _built(base, pickle.dumps(overrides))  # an override may be a table, which is no key


@lru_cache(maxsize=256)
def _built(base: Chip | str, overrides: bytes) -> Chip:
    return load_chip(base, pickle.loads(overrides))


def _measures(results: list[Result]) -> Row:
    """A program's launches add up, and the longest names the bottleneck."""
    time_us, longest = sum(result.time_us for result in results), max(results, key=lambda result: result.time_us)
    copied = sum(result.program.copied_bytes for result in results)
    return {
        "time_us": time_us,
        "cycles": sum(result.cycles for result in results),
        "bottleneck": longest.bottleneck,
        "gbs": copied / time_us / 1000 if copied else None,
        "typical_error": longest.trust.typical_error,
        "error_is_measured": longest.trust.error_is_measured,
        "rough": any(result.rough for result in results),
    }


def _brief(error: NpusimError) -> str:
    """A compiler goes on for pages after its first error."""
    if isinstance(error, CompileError) and error.first_error:
        return f"It does not compile: {error.first_error}"
    return " ".join(str(error).splitlines()[:2])


def _without_folders(finding: Finding) -> Finding:
    """A worker's copy of the trace lies elsewhere, and its rows must be the same."""
    facts = {
        name: replace(fact, file=Path(fact.file).name) if isinstance(fact, Location) else fact
        for name, fact in finding.facts.items()
    }
    return replace(finding, facts=facts).at(*finding.locations)
