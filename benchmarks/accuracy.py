"""Predicted beside measured: writes docs/accuracy.md and its plot."""

import json
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

import npusim
from benchmarks.fit import HELD_OUT, STAGES
from benchmarks.markdown import DOCS, table, verdict
from benchmarks.measurements import FAMILIES, Measurement, measurements, predict, select
from npusim.chips import PARAMETERS, products
from npusim.files import replacing, write_text

Model = Callable[[Measurement], float]
WITH_CASTS = {"2201": 0.08, "1001": 0.15, "2002": 0.2}  # and the median error to stay within
LEAST_WITHIN_QUARTER = {"2201": 0.8}
SIZES = {"under 100 kB": 1e5, "100 kB to 10 MB": 1e7, "10 to 200 MB": 2e8, "over 200 MB": np.inf}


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
    found = []
    for architecture, most in WITH_CASTS.items():
        rows = select("cast", architecture)
        found.append(
            Target(f"Casts on {FAMILIES[architecture]}: median error", len(rows), median(errors(rows)), most=most)
        )
    rows = select("cast", "2201")
    share, least = within_quarter(errors(rows)), LEAST_WITHIN_QUARTER["2201"]
    found.insert(1, Target("Casts on A2 and A3: share within 25%", len(rows), share, least))
    vector = [
        abs(predict(row).vector_us / row.vector_us - 1) for row in rows if row.vector_us and row.work.elements > 2**20
    ]
    found.insert(
        2, Target("Their vector time, above 1M elements: median error", len(vector), median(vector), most=0.05)
    )

    kernels = {row.name: row for row in select("kernel") if not row.held_out}
    changes = [gain for row in kernels.values() if row.after and abs((gain := gains(row))[0]) >= 0.1]
    right_way = sum(measured * predicted > 0 for measured, predicted in changes) / len(changes)
    rows = select("simulated")
    return [
        *found,
        Target("Kernel experiments: median error", len(kernels), median(errors(list(kernels.values()))), most=0.07),
        Target("Their changes of 10% or more: share that go the right way", len(changes), right_way, least=1),
        Target("Add on A2: gain from double buffering", 1, gains(kernels["add_a2_4"])[1], most=0.05),
        Target("Add on A2: gain from bypassing L2", 1, gains(kernels["add_a2_5"])[1], 0.2, 0.35),
        Target(
            "Casts on the vendor's 950 simulator, not silicon: median error", len(rows), median(errors(rows)), most=0.1
        ),
    ]


def _score(sizes: Sequence[float]) -> str:
    return f"{median(sizes):.1%} ({within_quarter(sizes):.0%})"


def _by_family_and_size() -> str:
    lines = []
    for architecture in WITH_CASTS:
        casts = select("cast", architecture)
        models = simulated, linear_fit(casts), roofline
        parts = {"**all**": casts} | {name: [] for name in SIZES}
        for row in casts:
            parts[next(name for name, limit in SIZES.items() if row.work.nbytes < limit)].append(row)
        for name, rows in parts.items():
            if rows:
                lines.append(
                    [FAMILIES[architecture], name, len(rows), *(_score(errors(rows, each)) for each in models)]
                )
    return table(["Family", "Bytes read and written", ">Rows", ">npusim", ">Linear fit", ">Roofline"], lines)


def _held_out() -> str:
    stored, lines = json.loads(HELD_OUT.read_text()), []
    for architecture in WITH_CASTS:
        folds = {name: [abs(error) for error in signed] for name, signed in stored[architecture].items()}
        folds["**each in turn**"] = [size for sizes in folds.values() for size in sizes]
        lines += [[FAMILIES[architecture], name, len(sizes), _score(sizes), ""] for name, sizes in folds.items()]
        pooled, most = folds["**each in turn**"], WITH_CASTS[architecture]
        lines[-1][-1] = f"{most:.0%}: {verdict(median(pooled) <= most)}"
        if least := LEAST_WITHIN_QUARTER.get(architecture):
            lines[-1][-1] += f"; {least:.0%} within 25%: {verdict(within_quarter(pooled) >= least)}"
    return table(["Family", "Left out", ">Rows", ">Median error (share within 25%)", "Target"], lines)


def _compared(row: Measurement) -> list[str]:
    return [f"{row.time_us:,.2f}", f"{simulated(row):,.2f}", f"{simulated(row) / row.time_us - 1:+.0%}"]


def _worst() -> str:
    lines = []
    for architecture, count in (("2201", 6), ("1001", 4), ("2002", 2)):
        for row in sorted(select("cast", architecture), key=lambda row: -errors([row])[0])[:count]:
            trust = npusim.estimate(*row.work[:3], chip=row.soc, cores=row.work.cores).trust
            lines.append([row.soc, row.name, *_compared(row), f"{trust.warm_us:,.2f} to {trust.dirty_us:,.2f}"])
    return table(["SoC", "Cast and elements", ">Measured", ">Predicted", ">Error", ">Warm to dirty"], lines)


def _kernels() -> str:
    def line(row: Measurement) -> list[str]:
        change = "{}: {:+.0%}, {:+.0%}".format(row.after, *(-gain for gain in gains(row))) if row.after else ""
        return [row.name + " (never fitted to)" * row.held_out, *_compared(row), change]

    headers = ["Kernel", ">Measured", ">Predicted", ">Error", "Change from: measured, predicted"]
    return table(headers, map(line, select("kernel")))


def _parameters() -> str:
    chips = {chip.architecture: chip for chip in map(npusim.load_chip, products())}
    staged = {name for stages in STAGES.values() for stage in stages for name in stage.start}

    def cell(chip: npusim.Chip, name: str) -> str:
        return ("**{:g}**" if chip.evidence[name].basis == "fitted" else "{:g}").format(getattr(chip, name))

    lines = [[f"`{name}`", *(cell(chips[each], name) for each in FAMILIES)] for name in PARAMETERS if name in staged]
    return table(["Parameter", *(f">{family}" for family in FAMILIES.values())], lines)


def _sources() -> str:
    sources: dict[str, list[Measurement]] = {}
    for row in measurements():
        sources.setdefault(row.source, []).append(row)
    lines = [[source, ", ".join(sorted({row.soc for row in rows})), len(rows)] for source, rows in sources.items()]
    return table(["Repository and commit", "SoCs", ">Rows"], lines)


def plot(path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5.6), layout="constrained")
    kernels = select("kernel")
    panels = {
        "The stock Cast on silicon": {FAMILIES[each]: select("cast", each) for each in ("1001", "2201", "2002")},
        "Other kernels on silicon, and the vendor's simulator": {
            "950 casts, simulator": select("simulated"),
            **{
                f"{FAMILIES[each]} kernels": [row for row in kernels if row.architecture == each]
                for each in ("2201", "3510")
            },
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

How far npusim's times are from published measurements. `python -m benchmarks accuracy` writes this page from the
figures in `benchmarks/figures/`; [timing.md](timing.md) describes the model. An error is |predicted / measured - 1|,
and times are in us. Casts on silicon use `cache="auto"` and their recorded core count; all else starts with a cold L2.

**No cast on 950 silicon has been published, nor any float8 cast, nor any timing of a 310B or of a chip known to be
an A3.** A3 shares A2's core and figures. 950 rests on other kernels and on the vendor's simulator.

![Predicted against measured times](images/accuracy.png)

## Targets

The parameters were fitted to these same rows. The next section has the errors on rows that a fit never saw.

{table(["Against", ">Rows", ">Result", "Target", ""], results)}

## Left out of the fit

`python -m benchmarks.fit` fits again from its starting values without one source, and predicts that source's casts.
The 910 and the 310P have one source each, so every other size is left out instead, which is a weaker test. The model's
form and its starting values were chosen with all sources in view. The pooled medians are the typical errors that
reports quote for casts.

On A2, two sources hold nearly all casts of 10 to 100 MB, and they disagree. In msinsight's training step those casts
mostly run as if L2 were dirty, and in vTriton's benchmark as if it were warm. A fit to either misses the other, so
`warm_limit` is the least certain figure. The shipped one follows the running model.

{_held_out()}

## By family and size

Each cell is the median error, with the share of rows within 25%. The roofline moves every byte at the nominal memory
bandwidth. The linear fit is a fixed cost, a cost for each core and a multiple of the roofline, fitted to each family.

{_by_family_and_size()}

## The worst casts

No capture records the state of L2, and between about 10 and 200 MB that state can change a time fourfold. `auto` has
to guess it from the size; most large errors are a wrong guess, which is why reports also give the range. On the 910,
mid-sized casts of cold data are slower than even the dirty end of it.

{_worst()}

## Kernel experiments

`benchmarks/kernels.py` rebuilds each as a program. Many parameters were set from these very kernels, so only the rows
marked as never fitted to are a test; the targets leave those out. `bank_a2_*` were timed inside the kernel, so their
predictions leave out dispatch and the core's start, as those for the vendor's simulator leave out dispatch.
`read_a2_7` and `read_a2_8` read 128-byte bursts past L2, which costs A2 more than the model charges.

Not rebuilt: empty kernels that call a SIMT function, two variants of GELU that differ only in their arithmetic, and
experiments whose timers allow only ratios or differences.

{_kernels()}

## Fitted parameters

Bold figures were fitted; all SoCs of an architecture share them. `npusim chips NAME` gives units and sources.

{_parameters()}

## Sources

The measurements are the work of these repositories' authors. Most SoCs are inferred from core count and clock.

{_sources()}
"""


def write() -> None:
    plot(DOCS / "images" / "accuracy.png")
    write_text(DOCS / "accuracy.md", page())
