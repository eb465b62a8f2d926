"""What the page says, and in which order."""

import linecache
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from npusim.chips import PARAMETERS
from npusim.errors import Finding
from npusim.files.disk import PathLike
from npusim.reports.histogram import ErrorHistogram
from npusim.reports.html.charts import demands_panel, stalls_panel, ub_panel
from npusim.reports.html.document import facts, figures, write_page
from npusim.reports.html.errors import errors_panel
from npusim.reports.html.lanes import pipeline_panel
from npusim.reports.html.markup import note, panel, table, tag
from npusim.reports.html.roofline import roofline_panel
from npusim.reports.html.source import source_panel
from npusim.reports.launches import merged_findings
from npusim.reports.summary import bottleneck_text, statistics_text, tiling_text
from npusim.reports.text import microseconds, shape_text
from npusim.runtime import Result
from npusim.studies.by_line import by_line

MOST_LISTED, MOST_DRAWN, MOST_FINDINGS = 200, 4, 100

NamedResult = tuple[str, Result]


def write_html(
    results: Result | Sequence[Result],
    path: PathLike,
    names: Sequence[str] | None = None,
    histogram: ErrorHistogram | None = None,
    findings: Sequence[Finding] | None = None,
) -> None:
    """Write the report on one launch or several as a self-contained page.

    `names`, `histogram` and `findings` replace the results' own. A run that failed has findings and no results.
    """
    results = [results] if isinstance(results, Result) else results
    launches = list(zip(names or [result.program.name for result in results], results, strict=True))
    if histogram is None:
        histogram = sum((ErrorHistogram.of(*result.data) for result in results if result.data), ErrorHistogram())
    if findings is None:
        findings = merged_findings(results)
    # Findings come before the charts, and the word that there are none comes after them.
    first, last = ([_findings(findings)], []) if findings else ([], [_findings(findings)])
    if histogram.elements:
        last.insert(0, errors_panel(histogram))
    source = [source_panel(lines)] if (lines := by_line(results)) else []
    if len(launches) == 1:
        title = f"{names[0] if names else _subject(results[0])} on {results[0].chip.name}"
        body = [*_summary(results[0]), tag("div.panels", *first, *_charts(results[0]), *source, *last)]
    elif launches:
        title = f"{len(launches):,} launches on {', '.join(dict.fromkeys(result.chip.name for result in results))}"
        body = [*_totals(results), tag("div.panels", *first, *source, *last), *_launches(launches)]
    else:
        kinds = ", ".join(dict.fromkeys(finding.kind for finding in findings if finding.severity == "error"))
        title, body = f"The run failed: {kinds}" if kinds else "No launch ran", [tag("div.panels", *first, *last)]
    write_page(path, title, body)


def _subject(result: Result) -> str:
    tensors = result.program.tensors
    return f"{tensors[0].dtype} to {tensors[1].dtype}" if result.chain and len(tensors) == 2 else result.program.name


def _summary(result: Result) -> Iterator[Element]:
    chip, tiling, on_cores = result.chip, result.tiling, result.engine == "aicore" and result.cores > 0
    headline = [(microseconds(result.time_us), "a rough estimate" if result.rough else f"{result.cycles:,} cycles")]
    if on_cores:
        headline += [(result.bottleneck, "is the bottleneck"), (f"{result.cores} of {chip.cores}", "cores")]
    if result.engine == "aicpu":
        headline.append(("AI CPU", "runs it, not the vector unit"))
    yield figures(*headline)
    tensors = [f"{each.name}: {each.dtype} [{shape_text(each.shape)}]" for each in result.program.tensors]
    changes = "".join(f", {key} = {value}" for key, value in chip.overrides.items() if key in PARAMETERS)
    rows = {
        "Chip": f"{chip.title} ({chip.soc}) at {chip.clock_mhz:,g} MHz{changes}",
        "Tensors": ", ".join(tensors[:8]) + (f" and {len(tensors) - 8} more" if len(tensors) > 8 else ""),
        "Chain": " ".join(result.chain),
        "Overflow": result.overflow,
        "Tiling": tiling and tiling_text(tiling),
        "Bottleneck": on_cores and bottleneck_text(result),
        "Numbers": result.statistics and statistics_text(result.statistics),
        "Trust": result.cycles and result.trust.summary,
    }
    yield facts(rows)


def _charts(result: Result) -> Iterator[Element]:
    yield pipeline_panel(result)
    if result.timing.demands and result.cycles:
        yield from (draw(result) for draw in (stalls_panel, demands_panel, roofline_panel, ub_panel))


def _totals(results: Sequence[Result]) -> Iterator[Element]:
    total = sum(result.time_us for result in results)
    bound: dict[str, float] = {}
    for result in results:
        bound[result.bottleneck] = bound.get(result.bottleneck, 0.0) + result.time_us
    most = max(bound, key=bound.__getitem__)
    yield figures(
        (microseconds(total), "in all, partly a rough estimate" if any(each.rough for each in results) else "in all"),
        (most, f"is the bottleneck for {bound[most] / total if total else 1:.0%} of it"),
    )
    if counts := [result.statistics for result in results if result.statistics]:
        yield facts({"Numbers": statistics_text(sum(counts[1:], counts[0]))})


def _launches(launches: list[NamedResult]) -> Iterator[Element]:
    """The longest are listed in their order, and the very longest drawn."""
    by_time = sorted(range(len(launches)), key=lambda index: -launches[index][1].time_us)
    longest = launches[by_time[0]][1].time_us or 1.0
    for rank, index in enumerate(by_time[:MOST_DRAWN]):
        name, result = launches[index]
        heading = tag("summary", f"Launch {index + 1:,}, {name}: {microseconds(result.time_us)}")
        details = tag("details", heading, *_summary(result), tag("div.panels", *_charts(result)))
        if not rank:
            details.set("open", "")
            yield tag("h2", "The longest launches" if len(launches) > MOST_DRAWN else "Launches, longest first")
        yield details
    rows = []
    for index in sorted(by_time[:MOST_LISTED]):
        name, result = launches[index]
        bar = tag("i.share.working", style=f"width:{100 * result.time_us / longest:.1f}%")
        cores = "AI CPU" if result.engine == "aicpu" else str(result.cores)
        rows.append((f"{index + 1:,}", name, cores, result.bottleneck, microseconds(result.time_us), bar))
    yield tag("h2", f"The {MOST_LISTED} longest launches" if len(launches) > MOST_LISTED else "All launches")
    yield table([">#", "Name", ">Cores", "Bottleneck", ">Time", ""], rows)


def _findings(findings: Sequence[Finding]) -> Element:
    items = []
    for finding in sorted(findings, key=lambda finding: finding.severity != "error")[:MOST_FINDINGS]:
        lines = (
            tag("code", tag("span", str(where)), linecache.getline(where.file, where.line).strip()[:200])
            for where in dict.fromkeys(finding.locations)
        )
        kind = tag(f"b.{finding.severity}", f"{finding.severity}[{finding.kind}] ")
        items.append(tag("div.finding", kind, finding.description, *lines))
    if len(findings) > MOST_FINDINGS:
        items.append(note(f"And {len(findings) - MOST_FINDINGS:,} more."))
    return panel("Findings", *items or [note("None.")], wide=bool(items))
