"""Predicted beside measured: writes docs/accuracy.md and its plot."""

from collections.abc import Callable, Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

import npusim
from benchmarks import held_out
from benchmarks.held_out import Errors, HeldOut, of_kind
from benchmarks.markdown import DOCS, table, verdict
from benchmarks.measurements import FAMILIES, Measurement, measurements, predict, select
from npusim.files import replacing, write_text

Model = Callable[[Measurement], float]
WITH_CASTS = {"2201": 0.08, "1001": 0.15, "2002": 0.2}  # and the median error to stay within, once fitted to them
LEAST_IN_RANGE, WIDEST_RANGE = 0.85, 2.0


class Group(NamedTuple):
    """Measurements that are judged together when left out of the fit, and the most that one of their errors may be."""

    name: str
    architecture: str
    kind: str
    most: float
    statistic: str = "median"
    sizes: tuple[float, float] = (0, np.inf)  # in bytes read and written

    def rows(self, predictions: Sequence[HeldOut]) -> list[HeldOut]:
        rows = of_kind(predictions, self.architecture, self.kind)
        return [row for row in rows if self.sizes[0] <= row.nbytes <= self.sizes[1]]

    def ranges(self, predictions: Sequence[HeldOut]) -> list[tuple[bool, float]]:
        basis = of_kind(predictions, self.architecture, "cast" if self.kind == "replayed" else self.kind)
        return held_out.ranges(self.rows(predictions), basis)

    def is_met(self, predictions: Sequence[HeldOut]) -> bool:
        return getattr(Errors.of(row.error for row in self.rows(predictions)), self.statistic) <= self.most


GROUPS = [
    Group("A2 casts", "2201", "cast", 0.09),
    Group("A2 casts of 10 to 200 MB, replayed", "2201", "replayed", 0.2, "mean", (1e7, 2e8)),
    Group("950 element-wise operators", "3510", "elementwise", 0.1),
    Group("950 quantisers", "3510", "quantiser", 0.15),
    Group("910 casts", "1001", "cast", 0.15),
    Group("310P casts", "2002", "cast", 0.2),
]


class Target(NamedTuple):
    name: str
    rows: int
    value: float
    least: float = -np.inf
    most: float = np.inf

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    @property
    def wanted(self) -> str:
        if self.most == np.inf:
            return f"at least {self.least:.0%}"
        return f"at most {self.most:.0%}" if self.least == -np.inf else f"{self.least:.0%} to {self.most:.0%}"


def simulated(row: Measurement) -> float:
    return predict(row).time_us


def roofline(row: Measurement) -> float:
    """Every byte at the nominal bandwidth of memory."""
    return row.work.nbytes / npusim.load_chip(row.soc).memory_gbs / 1000


def linear_fit(rows: Sequence[Measurement]) -> Model:
    """A fixed cost, a cost for each core and a multiple of the roofline, by least squares on the relative errors."""

    def terms(row: Measurement) -> np.ndarray:
        return np.array([1, row.work.cores, roofline(row)])

    weights = np.linalg.lstsq([terms(row) / row.time_us for row in rows], np.ones(len(rows)))[0]
    return lambda row: float(terms(row) @ weights)


def errors(rows: Sequence[Measurement], model: Model = simulated) -> list[float]:
    return [abs(model(row) / row.time_us - 1) for row in rows]


def within_quarter(sizes: Sequence[float]) -> float:
    return sum(size <= 0.25 for size in sizes) / len(sizes)


def gains(row: Measurement) -> tuple[float, float]:
    """The share of its time that a kernel saves on the one before it: measured, and predicted."""
    before = next(each for each in measurements() if each.name == row.after)
    return 1 - row.time_us / before.time_us, 1 - simulated(row) / simulated(before)


def targets() -> list[Target]:
    """For the shipped figures, on the rows that they were fitted to."""
    found = []
    for architecture, most in WITH_CASTS.items():
        rows = select("cast", architecture)
        found.append(
            Target(f"Casts on {FAMILIES[architecture]}: median error", len(rows), median(errors(rows)), most=most)
        )
    rows = select("cast", "2201")
    found.insert(1, Target("Casts on A2 and A3: share within 25%", len(rows), within_quarter(errors(rows)), 0.8))
    vector = [
        abs(predict(row).vector_us / row.vector_us - 1) for row in rows if row.vector_us and row.work.elements > 2**20
    ]
    found.insert(
        2, Target("Their vector time, above 1M elements: median error", len(vector), median(vector), most=0.05)
    )

    kernels = {row.name: row for row in select("kernel") if not row.held_out}
    changes = [gain for row in kernels.values() if row.after and abs((gain := gains(row))[0]) >= 0.1]
    right_way = sum(measured * predicted > 0 for measured, predicted in changes) / len(changes)
    return [
        *found,
        Target("Kernel experiments: median error", len(kernels), median(errors(list(kernels.values()))), most=0.07),
        Target("Their changes of 10% or more: share that go the right way", len(changes), right_way, least=1),
        Target("Add on A2: gain from double buffering", 1, gains(kernels["add_a2_4"])[1], most=0.05),
        Target("Add on A2: gain from bypassing L2", 1, gains(kernels["add_a2_5"])[1], 0.2, 0.35),
    ]


def _percentages(sizes: Sequence[float]) -> list[object]:
    return [len(sizes), *(f"{each:.1%}" for each in Errors.of(sizes))]


_ERRORS = [">Cases", ">Median", ">90th percentile", ">Mean"]


def summary_table() -> str:
    """The README has this too."""
    predictions = held_out.read()
    lines = [
        [
            group.name,
            *_percentages([row.error for row in group.rows(predictions)]),
            f"{group.statistic} {group.most:.0%}: {verdict(group.is_met(predictions))}",
        ]
        for group in GROUPS
    ]
    return table(["Left out of the fit", *_ERRORS, "Target"], lines)


def all_ranges() -> dict[str, list[tuple[bool, float]]]:
    predictions = held_out.read()
    ranges = {group.name: group.ranges(predictions) for group in GROUPS}
    return ranges | {"All": [each for own in ranges.values() for each in own]}


def _ranges() -> str:
    lines = []
    for name, ranges in all_ranges().items():
        share, width = fmean(holds for holds, _ in ranges), median(width for _, width in ranges)
        verdicts = verdict(share >= LEAST_IN_RANGE), verdict(width <= WIDEST_RANGE)
        lines.append([name, f"{share:.0%}", verdicts[0], f"{width:.2f}", verdicts[1]])
    return table(["Left out of the fit", ">In range", f"{LEAST_IN_RANGE:.0%}", ">Median high / low", "Twofold"], lines)


def _by_source() -> str:
    predictions, lines = held_out.read(), []
    casts = of_kind(predictions, "2201", "cast")
    for fold in sorted({row.fold for row in casts}):
        lines.append([f"A2 casts of {fold}", *_percentages([row.error for row in casts if row.fold == fold])])
    for group in GROUPS:
        whole = [row.error for row in predictions if (row.kind, row.fold) == (group.kind, held_out.WHOLE_SOURCE)]
        if whole:
            lines.append([f"{group.name}, with all of hicann/cann-bench left out", *_percentages(whole)])
    return table(["Left out of the fit", *_ERRORS], lines)


def _never_fitted() -> str:
    names = {
        "copy": "A3 copies inside a model",
        "elementwise": "950 element-wise operators of a second source",
        "kernel": "950 hand-written kernels",
        "quantiser": "A2 DynamicQuant",
        "simulated": "950 casts on the vendor's simulator, which is not silicon",
    }
    lines = [
        [name, *_percentages(errors([row for row in select(kind) if row.held_out]))] for kind, name in names.items()
    ]
    return table(["Never fitted to", *_ERRORS], lines)


def _baselines() -> str:
    lines = []
    for architecture in WITH_CASTS:
        casts = select("cast", architecture)
        models = simulated, linear_fit(casts), roofline
        lines.append([FAMILIES[architecture], *(f"{median(errors(casts, model)):.1%}" for model in models)])
    return table(["Casts on", ">npusim", ">Linear fit", ">Roofline"], lines)


def _sources() -> str:
    sources: dict[str, list[Measurement]] = {}
    for row in measurements():
        sources.setdefault(row.source, []).append(row)
    lines = [[source, ", ".join(sorted({row.soc for row in rows})), len(rows)] for source, rows in sources.items()]
    return table(["Repository and commit", "SoCs", ">Rows"], lines)


def plot(path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5.6), layout="constrained")
    panels = {
        "The stock Cast on silicon": {FAMILIES[each]: select("cast", each) for each in ("1001", "2201", "2002")},
        "Other work on silicon": {
            "hand-written kernels": select("kernel"),
            "950 element-wise operators": select("elementwise"),
            "quantisers": select("quantiser"),
        },
    }
    styles = ("#999999", "."), ("#0072b2", "o"), ("#d55e00", "^")
    ends = np.array([0.8, 12000])
    for axes, (title, series) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.fill_between(ends, ends * 0.75, ends * 1.25, color="#e8e8e8", label="within 25%")
        axes.loglog(ends, ends, color="#555555", linewidth=0.7)
        for (name, rows), (colour, marker) in zip(series.items(), styles, strict=True):
            points = [row.time_us for row in rows], [simulated(row) for row in rows]
            axes.plot(*points, marker, color=colour, markersize=5, alpha=0.8, label=f"{name} ({len(rows)})")
        axes.set(title=title, xlabel="Measured (us)", ylabel="Predicted (us)", xlim=ends, ylim=ends)
        axes.legend(loc="upper left", frameon=False)
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=100, metadata={"Software": None})


def page() -> str:
    results = [[each.name, each.rows, f"{each.value:.1%}", each.wanted, verdict(each.met)] for each in targets()]
    return f"""# Accuracy

How far npusim's times are from published measurements. An error is |predicted / measured - 1|.
`python -m benchmarks accuracy` writes this page from `benchmarks/figures/`;
[timing](reference/timing.md) describes the model.

**No cast on 950 silicon has been published, nor any float8 cast.** Casts there rest on element-wise operators and
quantisers. A3 shares A2's figures. The 310B was fitted to its one published cast, so its error is unknown.

## Errors on data left out of the fit

The model is fitted again without one source, and then predicts that source's measurements. The 950, 910 and 310P have
one source each to fit to, so alternate cases are left out instead, which is a weaker test. The form of the model, its
starting values and replay's rules were chosen with all the data in view. Figures that are read directly from a capture
stay in every fit: A2's for the launch and the instruction cache come from small casts of Ascend/msinsight, and the
replayed row depends on them. Reports quote the medians as typical errors.

{summary_table()}

Casts run with `cache="auto"` at their recorded core count. Replayed ones get the states that
[replay](how-to/profiles.md) infers.
The 950's operators are warm where their source says so, and `auto` otherwise; its element-wise ones are
rebuilt with an assumed tiling. Most large errors are a wrong guess at L2, which can change a time fourfold.

{_by_source()}

The last two rows show how far the 950's stock operators are from a fit to the vendor's hand-tuned kernels alone. Casts
and users' kernels on 950 take their typical error and range from the first of these, which is the stricter test.

## Ranges

A time's range, `trust.low_us` to `trust.high_us`, is meant to hold nine measurements in ten. Here each row's range
uses only the errors of the other sources, or of the other half of the cases. It is widest where L2's state is unknown
and matters.

{_ranges()}

## Other checks

These use the shipped figures.

{_never_fitted()}

## On the data that was fitted to

These flatter the model, and no report quotes them. They guard against regressions.

{table(["Against", ">Cases", ">Result", "Target", ""], results)}

For scale, here are the median errors of two simpler models. The roofline moves every byte at the nominal memory
bandwidth. The linear fit adds a fixed cost and a cost for each core.

{_baselines()}

![Predicted against measured times, with the shipped figures](images/accuracy.png)

## Sources

The measurements are the work of these repositories' authors. Most SoCs are inferred from core count and clock.

{_sources()}
"""


def write() -> None:
    plot(DOCS / "images" / "accuracy.png")
    write_text(DOCS / "accuracy.md", page())
