"""What `replay` and `calibrate` both take from a profile: its distinct cases, and the chip that it shows."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Any, NamedTuple

from npusim.chips import Chip, load_chip, products, socs
from npusim.chips.routes import AclnnTables
from npusim.errors import FileError, NpusimError, ProgramError, UsageError
from npusim.files.profiles import OPERATORS, Kernel, Profile, ProfiledLaunch
from npusim.numerics import DType
from npusim.operators.launch import estimate, plan_cast, run_plan
from npusim.operators.links import Link, Plan
from npusim.runtime import Device, Result
from npusim.studies.context import Context
from npusim.studies.profiled_quantisers import Quantiser, quantiser_of

_CLOCK_TOLERANCE = 0.01


class Case(NamedTuple):
    """All that a launch's time depends on, so that equal launches are simulated once."""

    src: DType
    dst: DType
    elements: int
    cores: int | None = None
    on_aicpu: bool | None = None
    cache: str = "auto"
    icache: str = "cold"
    quantiser: Quantiser | None = None

    def simulate(self, chip: Chip) -> Result:
        cores = self.cores and min(self.cores, chip.cores)
        if self.quantiser is None:
            device = Device(chip, cache=self.cache, icache=self.icache)
            return run_plan(device, self._plan(chip), (self.elements,), cores=cores)
        options: dict[str, Any] = self.quantiser._asdict()
        inner = options.pop("inner")
        options |= {"cores": cores, "cache": self.cache, "icache": self.icache}
        return estimate(self.src, self.dst, (self.elements // max(1, math.prod(inner)), *inner), chip=chip, **options)

    @property
    def title(self) -> str:
        return f"{self.src} to {self.dst}" + (f"/{self.quantiser.scale}" if self.quantiser else "")

    def at_worst(self) -> "Case":
        return self._replace(cache="dirty", icache="cold")

    def _plan(self, chip: Chip) -> Plan:
        """On the engine that the profile names, even where its release of the vendor's software routes otherwise."""
        if self.on_aicpu:
            pair = f"{self.src} {self.dst}"
            route = AclnnTables(types=pair, cpu_types=pair, cpu_copies=pair).route(self.src, self.dst)
            assert route
            return Plan("aicpu", (Link(route.steps, chip.default_saturation),))
        if not chip.aclnn.types:  # its casts come from compiled graphs
            return plan_cast(chip, self.src, self.dst, api="vector")
        plan = plan_cast(chip, self.src, self.dst)
        if self.on_aicpu is False and plan.engine == "aicpu":
            return plan_cast(chip, self.src, self.dst, api="vector")
        return plan


def case_of(launch: ProfiledLaunch, kernel: Kernel, context: Context) -> Case:
    work = launch.src, launch.dst, launch.elements, launch.cores, launch.on_aicpu
    return Case(*work, context.cache, context.icache, quantiser_of(kernel, launch.shape))


def by_case(profile: Profile, contexts: Mapping[int, Context]) -> dict[Case, list[ProfiledLaunch]]:
    cases = defaultdict(list)
    for launch in profile.launches:
        cases[case_of(launch, profile.kernels[launch.line], contexts[launch.line])].append(launch)
    return cases


def durations(launches: Iterable[ProfiledLaunch]) -> list[float]:
    return [launch.duration_us for launch in launches if launch.duration_us]


def refusal_reason(error: NpusimError, case: Case, chip: Chip) -> str:
    if isinstance(error, ProgramError):
        return f"{chip.name} cannot cast {case.title}"
    if case.quantiser:
        return str(error)
    return f"its tensors do not fit the memory of {chip.name}" if isinstance(error, UsageError) else str(error)


def nothing_usable(profile: Profile, skipped: Counter[str]) -> FileError:
    on_aicpu = sum(each.operator in OPERATORS and each.engine == "aicpu" for each in profile.kernels.values())
    seen = f"{skipped.total():,} cast{'' if skipped.total() == 1 else 's'}"
    if on_aicpu:
        seen += f" ({on_aicpu:,} on the AI CPU)"
    if len(skipped) == 1:
        (reasons,) = skipped
    else:
        reasons = "; ".join(f"{reason} ({count:,})" for reason, count in skipped.most_common(3))
    return FileError(f"{profile.path} shows {seen}, but none can be used: {reasons}.")


def measured_clock(profile: Profile) -> float | None:
    clocks = [launch.clock_mhz for launch in profile.launches if launch.clock_mhz]
    return round(median(clocks)) if clocks else None


def most_cores(profile: Profile) -> int:
    return max((launch.cores or 0 for launch in profile.launches if not launch.on_aicpu), default=0)


def uses_every_core(profile: Profile) -> bool:
    """The Cast operator does, on any chip, once a tensor has a million elements."""
    casts = (launch for launch in profile.launches if profile.kernels[launch.line].operator == "Cast")
    return any(launch.cores and not launch.on_aicpu and launch.elements >= 2**20 for launch in casts)


def likelier_socs(profile: Profile, chip: Chip) -> list[str] | None:
    """The shipped SoCs with the profile's clock and core count. None if `chip` has them too."""
    clock, cores, uses_all = measured_clock(profile), most_cores(profile), uses_every_core(profile)

    def matches(other: Chip) -> bool:
        same_clock = clock is None or abs(other.clock_mhz / clock - 1) <= _CLOCK_TOLERANCE
        return same_clock and (other.cores == cores if uses_all else other.cores >= cores)

    if matches(chip):
        return None
    return [soc for product in products() for soc in socs(product) if matches(load_chip(soc))]


def chip_notes(profile: Profile, chip: Chip) -> list[str]:
    """Signs that the profile was taken on another chip."""
    likely = likelier_socs(profile, chip)
    if likely is None:
        return []
    clock, cores = measured_clock(profile), most_cores(profile)
    seen = f"{cores} cores" if uses_every_core(profile) else f"up to {cores} cores"
    if clock:
        seen += f" at {clock:g} MHz"
    notes = [f"The profile shows {seen}, but {chip.name} has {chip.cores} at {chip.clock_mhz:g} MHz."]
    if likely:
        notes[0] += f" Name its chip with --chip; these match: {', '.join(likely[:5])}."
    if cores > chip.cores:
        notes.append(f"Launches on more cores were simulated on {chip.cores}.")
    return notes
