"""Findings, each with the lines of the user's program that it names."""

import linecache
from collections.abc import Iterable

from rich.console import Group
from rich.padding import Padding
from rich.text import Text

from npusim.errors import Finding
from npusim.reports.text import printable

_STYLES = {"error": "bold red", "warning": "bold yellow"}


def findings_report(findings: Iterable[Finding]) -> Group:
    parts: list[Text | Padding] = []
    for finding in findings:
        label = f"{finding.severity}[{finding.kind}]"
        parts.append(Text.assemble((label, _STYLES[finding.severity]), ": ", printable(finding.description)))
        for location in dict.fromkeys(finding.locations):
            linecache.checkcache(location.file)  # it may have been edited since an earlier run in this process
            source = linecache.getline(location.file, location.line).strip()
            line = Text.assemble((printable(str(location)), "cyan"), "  ", printable(source[:200]))
            parts.append(Padding(line, (0, 0, 0, 2)))
    return Group(*parts)
