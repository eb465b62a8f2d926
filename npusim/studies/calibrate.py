"""`calibrate`: fit a chip's figures to a profile of the user's own machine."""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, NamedTuple

from msgspec.structs import asdict

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip
from npusim.chips.loading import BANDWIDTHS, FORMAT_VERSION
from npusim.errors import FileError, NpusimError
from npusim.files import write_text
from npusim.files.disk import PathLike
from npusim.files.profiles import Profile, ProfiledLaunch, read_profile
from npusim.studies.context import contexts
from npusim.studies.fitting import Fit, Values, fit
from npusim.studies.profiled import (
    Case,
    by_case,
    chip_notes,
    durations,
    likelier_socs,
    measured_clock,
    most_cores,
    nothing_usable,
    refusal_reason,
    uses_every_core,
)

# What a profile of casts can bear on, and the launches that it takes. Of two that it confounds, the first is fitted.
NEEDS = {
    "launch_ns": "small casts on one core",
    "core_launch_ns": "small casts on many cores",
    "launch_stagger": "casts on many cores, of a few megabytes or just after the same cast",
    "memory_efficiency": "casts larger than L2",
    "warm_limit": "casts between 1 MB and L2's size, without other kernels",
    "l2_efficiency": "casts of many megabytes that hit L2",
    "cast_startup_cycles": "vector times of small casts",
    "narrowing_repeat_cycles": "vector times of large narrowing casts",
}
_VECTOR = ("cast_startup_cycles", "narrowing_repeat_cycles")
_NEGLIGIBLE = 0.001  # a change in error that a report would not show
_LEAST_LAUNCHES = 3
_LEAST_CASES = 6  # to leave whole cases out; with fewer, launches of each are left out
_MOST_CASES = 40  # on each side, spread over the sizes, so that a fit takes seconds

Cases = list[tuple[Case, list[ProfiledLaunch]]]


class Change(NamedTuple):
    before: float
    after: float
    basis: str


@dataclass(frozen=True)
class Calibration:
    """The errors are fractions, and medians unless called means, over launches that the fit never saw."""

    base: Chip
    profile_name: str
    changes: dict[str, Change]
    undetermined: dict[str, str]  # each parameter, with the launches that would determine it
    error_before: float
    error_after: float
    mean_error_before: float  # the median hides what a few large casts gain
    mean_error_after: float
    fitted_launches: int
    held_out_launches: int
    held_out_whole_cases: bool  # or else other launches of the cases that were fitted
    skipped: Counter[str]
    notes: list[str]
    likelier_soc: str | None = None  # a shipped one with the profile's clock and core count, which `base` lacks

    @property
    def warning(self) -> str | None:
        """Unless the fit started from the profile's own chip, and beats it by the median and by the mean."""
        name = self.base.name
        if self.likelier_soc:
            return (
                f"The profile was not taken on {name}, whose L2 and bandwidths this fit keeps. "
                f"Calibrate again from your own SoC, such as --chip {self.likelier_soc}."
            )
        errors = {
            "median": (self.error_before, self.error_after),
            "mean": (self.mean_error_before, self.mean_error_after),
        }
        worse = [kind for kind, (before, after) in errors.items() if after > before + _NEGLIGIBLE]
        better = [kind for kind, (before, after) in errors.items() if after < before - _NEGLIGIBLE]
        if better and not worse:
            return None
        verdict = f"is worse than {name} by the {' and the '.join(worse)}" if worse else f"is no better than {name}"
        advice = "Profile more sizes and calibrate again" if better else f"Keep to {name}, or profile more sizes"
        return f"On the launches left out, this fit {verdict}. {advice}."

    @property
    def chip(self) -> Chip:
        return load_chip(self.base.soc, self._figures())

    def _figures(self) -> dict[str, Any]:
        """All that differs from the shipped SoC, each figure with its evidence."""
        evidence = self.base.evidence
        figures = {
            key: {"value": value} | asdict(evidence[key]) if key in evidence else value
            for key, value in self.base.overrides.items()
            if key != "name"
        }
        figures.pop("calibration_error", None)
        found = {name: (value, basis) for name, (_, value, basis) in self.changes.items()}
        if self.held_out_whole_cases and not self.likelier_soc:
            found["calibration_error"] = round(max(self.error_after, _NEGLIGIBLE), 3), "measured"
        for name, (value, basis) in found.items():
            figures[name] = {"value": value, "basis": basis, "source": self.profile_name}
        for share, bandwidth in BANDWIDTHS.items():
            if share in figures:  # so that the share keeps its meaning if the shipped figure is corrected
                figures.setdefault(bandwidth, {"value": getattr(self.base, bandwidth)} | asdict(evidence[bandwidth]))
        return figures

    def write(self, path: PathLike) -> None:
        """As a chip file that extends the shipped SoC."""
        lines = [
            f"# Median error on launches left out: {self.error_before:.1%} before, {self.error_after:.1%} after.",
            *([f"# Warning: {_printable(self.warning)}"] if self.warning else []),
            f"version = {FORMAT_VERSION}",
            f"extends = {_toml(self.base.soc)}",
            *(f"{key} = {_toml(value)}" for key, value in self._figures().items()),
            *(f"# Not determined: {name}, which needs {need}." for name, need in self.undetermined.items()),
        ]
        write_text(path, "\n".join(lines) + "\n")

    def to_dict(self) -> dict[str, Any]:
        plain = (
            "error_before error_after mean_error_before mean_error_after warning "
            "fitted_launches held_out_launches held_out_whole_cases undetermined notes"
        )
        return {
            "extends": self.base.soc,
            "parameters": {name: change._asdict() for name, change in self.changes.items()},
            **{name: getattr(self, name) for name in plain.split()},
            "skipped": dict(self.skipped),
        }


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{key if key.isidentifier() else _toml(key)} = {_toml(each)}" for key, each in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, str):
        value = _printable(value)
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def calibrate(
    path: PathLike, *, chip: ChipSpec = DEFAULT_CHIP, on_trial: Callable[[], object] = lambda: None
) -> Calibration:
    """Fit `chip` to two thirds of a profile's casts, and judge it on the rest.

    The result has the fitted `chip`, `error_before`, `error_after` and `write(path)`, which saves a chip file.
    `on_trial` is called for each set of figures that is tried.
    """
    base, profile = load_chip(chip), read_profile(path)
    if profile.launches and not durations(profile.launches):
        raise FileError(f"{profile.path} has no durations to fit to. Give a profile, or predict this list with replay.")
    changes = _read_off(profile, base)
    start = load_chip(base, {name: change.after for name, change in changes.items()})
    cases, skipped = _usable(profile, start)
    fitted, held_out = _split(cases)

    vector = _fit(start, _VECTOR, _vector_errors, fitted, on_trial)
    others = [name for name in NEEDS if name not in _VECTOR]
    whole = _fit(load_chip(start, vector.values), others, _time_errors, fitted, on_trial)
    values = vector.values | whole.values
    strained = [
        f"{name} stopped at the limit of its range, so something else differs from {base.name}. Check --chip."
        for name in (*vector.at_limit, *whole.at_limit)
    ]
    changes |= {name: Change(getattr(base, name), values[name], "fitted") for name in NEEDS if name in values}
    before, after = _sizes_of_errors(base, held_out), _sizes_of_errors(load_chip(start, values), held_out)
    return Calibration(
        base=base,
        profile_name=profile.path.name,
        changes=changes,
        undetermined={name: need for name, need in NEEDS.items() if name not in values},
        error_before=median(before),
        error_after=median(after),
        mean_error_before=fmean(before),
        mean_error_after=fmean(after),
        fitted_launches=sum(len(launches) for _, launches in fitted),
        held_out_launches=sum(len(launches) for _, launches in held_out),
        held_out_whole_cases=len(cases) >= _LEAST_CASES,
        skipped=skipped,
        notes=chip_notes(profile, base)[:1] + strained,
        likelier_soc=next(iter(likelier_socs(profile, base) or ()), None),
    )


def _fit(
    chip: Chip,
    names: Sequence[str],
    errors: Callable[[Chip, Cases], list[float]],
    cases: Cases,
    on_trial: Callable[[], object],
) -> Fit:
    def trial(figures: Values) -> list[float]:
        on_trial()
        return errors(load_chip(chip, figures), cases)

    return fit({name: getattr(chip, name) for name in names}, trial)


def _read_off(profile: Profile, chip: Chip) -> dict[str, Change]:
    """Figures that the profile states outright."""
    changes = {}
    if (clock := measured_clock(profile)) and abs(clock / chip.clock_mhz - 1) > 0.005:
        changes["clock_mhz"] = Change(chip.clock_mhz, clock, "measured")
    cores = most_cores(profile)
    if cores > chip.cores or (cores < chip.cores and uses_every_core(profile)):
        changes["cores"] = Change(chip.cores, cores, "measured")
    return changes


def _usable(profile: Profile, chip: Chip) -> tuple[Cases, Counter[str]]:
    """The cases on the vector cores, from small to large, thinned out if there are very many."""
    cases, skipped = [], profile.skipped.copy()
    grouped = by_case(profile, contexts(profile, chip))
    ordered = sorted(grouped.items(), key=lambda pair: (pair[0].elements, pair[1][0].line))
    stride = max(1, math.ceil(len(ordered) / (1.5 * _MOST_CASES)))
    for index, (case, launches) in enumerate(reversed(ordered)):
        try:
            if index % stride:
                skipped["enough cases of about that size are used"] += len(launches)
            elif not case.elements or case.simulate(chip).rough:
                skipped["it did not run on the vector cores"] += len(launches)
            else:
                cases.append((case, launches))
        except NpusimError as error:
            skipped[refusal_reason(error, case, chip)] += len(launches)
    if skipped and not cases:
        raise nothing_usable(profile, skipped)
    if (count := sum(len(launches) for _, launches in cases)) < _LEAST_LAUNCHES:
        raise FileError(
            f"Calibrating takes at least {_LEAST_LAUNCHES} Cast launches, and {profile.path} has {count} that can be "
            "used. Profile casts of several sizes, from a few elements to more than L2 holds."
        )
    return cases[::-1], skipped


def _split(cases: Cases) -> tuple[Cases, Cases]:
    """Those to fit to, and every third to judge by."""
    if len(cases) >= _LEAST_CASES:
        return [each for index, each in enumerate(cases) if index % 3 != 1], cases[1::3]
    left_out = set([launch.line for _, launches in cases for launch in launches][1::3])

    def side(held_out: bool) -> Cases:
        parts = [(case, [each for each in launches if (each.line in left_out) == held_out]) for case, launches in cases]
        return [(case, launches) for case, launches in parts if launches]

    return side(False), side(True)


def _log_error(predicted: float, measured: Sequence[float]) -> float:
    return math.log(max(predicted, 1e-9) / median(measured))


def _time_errors(chip: Chip, cases: Cases) -> list[float]:
    return [_log_error(case.simulate(chip).time_us, durations(launches)) for case, launches in cases]


def _vector_errors(chip: Chip, cases: Cases) -> list[float]:
    timed = [(case, [each.vector_us for each in launches if each.vector_us]) for case, launches in cases]
    return [_log_error(case.simulate(chip).pipes["vector"].busy_us, times) for case, times in timed if times]


def _sizes_of_errors(chip: Chip, cases: Cases) -> list[float]:
    predicted = [(case.simulate(chip).time_us, launches) for case, launches in cases]
    return [abs(time_us / measured - 1) for time_us, launches in predicted for measured in durations(launches)]
