"""The files that any run can leave beside its report: a trace, a timeline and a page."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import click

from npusim.cli.options import cast_options, chip_options, finding_options, json_option, together, tuning_options
from npusim.cli.output import show, tell
from npusim.files import refuse_overwriting
from npusim.files.disk import check_writable
from npusim.reports.findings import findings_report
from npusim.reports.launches import merged_findings
from npusim.runtime import Result

artefact_options = together(
    click.option("--emit", metavar="FILE", help="Write the program as a trace."),
    click.option("--timeline", metavar="FILE", help="Write Chrome trace JSON, for Perfetto or MindStudio Insight."),
    click.option("--html", metavar="FILE", help="Write the report as one self-contained page."),
)
# What every command that launches the cast operator takes.
operator_options = together(
    chip_options(), cast_options, tuning_options, finding_options, artefact_options, json_option
)


@dataclass(frozen=True)
class Artefacts:
    emit: str | None
    timeline: str | None
    html: str | None

    @classmethod
    def take(
        cls, options: dict[str, Any], inputs: Iterable[str] = (), outputs: Iterable[str | None] = ()
    ) -> "Artefacts":
        """Take them out of a command's options, and check them with its other outputs."""
        paths = [options.pop(name) for name in ("emit", "timeline", "html")]
        check_outputs([*outputs, *paths], inputs, [options.get("chip")])
        return cls(*paths)

    def write(self, results: Sequence[Result], names: list[str] | None = None, **page: Any) -> None:
        if self.emit:
            from npusim.frontends.trace import write_trace

            write_trace(results, self.emit, names if len(results) > 1 else None)
        if self.timeline:
            from npusim.reports.timeline import write_timeline

            write_timeline(results, self.timeline, names)
        if self.html:
            from npusim.reports.html import write_html

            write_html(results, self.html, names=names, **page)
        tell_written(self.emit, self.timeline, self.html)


def check_outputs(outputs: Sequence[str | None], inputs: Iterable[str | None], chips: Iterable[str | None]) -> None:
    """Refuse now, before any work, an output that cannot be written or would replace an input or a chip file."""
    chip_files = [chip for chip in chips if chip and (chip.lower().endswith(".toml") or os.path.isfile(chip))]
    refuse_overwriting([*filter(None, inputs), *chip_files], outputs)
    for path in outputs:
        if path is not None:
            check_writable(path)


def tell_written(*paths: str | None) -> None:
    for path in filter(None, paths):
        tell(f"Wrote {path}")


def show_findings(results: Sequence[Result], names: Sequence[str] = ()) -> None:
    if findings := merged_findings(results, names):
        show("", findings_report(findings))
