"""Gathers the speed benchmarks into docs/performance.md, a section each."""

import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks import audits, checkpoints, conversion, cpp_kernels, fast_paths, scaling, speed, sweeps, user_kernels
from benchmarks.markdown import DOCS, table, verdict
from npusim.files import write_text

PAGE = DOCS / "performance.md"
INTRODUCTION = """# Performance

How fast npusim itself runs. `python -m benchmarks performance` writes this page; a section's name in its
place renews that one, and `--help` lists the names. Ratios come from one run, in which the two sides alternate.
"""


def _ratios(rows: Iterable[tuple[str, str, float, float]]) -> str:
    lines = [
        [work, other, f"{ratio:.2f}x", f"{target:g}x", verdict(ratio >= target)] for work, other, ratio, target in rows
    ]
    return table(["Work", "Against", ">Times as fast", ">Target", ""], lines)


def _conversion() -> list[str]:
    integers = [[work, f"{ratio:.2f}x"] for work, ratio in conversion.measure_integers()]
    return [
        "`convert` on 16M elements, beside other libraries.",
        _ratios(conversion.measure()),
        "To integers, beside rounding and clamping with NumPy. These have no target.",
        table(["Work", ">Times as fast"], integers),
    ]


def _speed() -> list[str]:
    ratios = _ratios(speed.measure())
    limits = [
        [what, f"{value:.3g}{unit}", f"{most:g}{unit}", verdict(value <= most)]
        for what, value, most, unit in speed.limits()
    ]
    return [
        "On 16M elements, with [fast paths](reference/timing.md#fast-paths). Estimates are of float32 to float16.",
        ratios,
        table(["Quantity", ">Measured", ">At most", ""], limits),
    ]


def _scaling() -> list[str]:
    rows = [
        [work, other, f"{ratio:.1f}x", f"{most:g}x", verdict(ratio <= most)]
        for work, other, ratio, most in scaling.measure()
    ]
    return [
        "What ten times the tiles cost in a user's program, with every check on. Times are totals over eight turns.",
        table(["Cost", "Against", ">Times as much", ">At most", ""], rows),
    ]


def _sweeps() -> list[str]:
    rows = [[where, f"{rate:,.0f}", f"{growth:.1f}x"] for where, rate, growth in sweeps.measure()]
    return [
        "A sweep of 10,000 small casts. Its time would be 10 times that of 1,000 if it grew in proportion.",
        table(["Run in", ">Points a second", ">Time over that of 1,000 points"], rows),
    ]


SECTIONS = {
    "checkpoints": ("Checkpoints", checkpoints.section),
    "audits": ("Audits", audits.section),
    "kernels": ("Kernels", user_kernels.section),
    "cpp": ("C++ kernels", cpp_kernels.section),
    "conversion": ("Converting", _conversion),
    "speed": ("Casts and estimates", _speed),
    "fast-paths": ("Fast paths and replay", fast_paths.section),
    "scaling": ("Long programs", _scaling),
    "sweeps": ("Sweeps", _sweeps),
}


# What the README repeats: a section, the first cell of a row in it, that row's column, and what to call the figure.
HEADLINES = (
    ("Checkpoints", "`cast` to float8", 3, "Casting SmolLM2-135M to float8, over the time of a torch script"),
    ("Checkpoints", "`quantize` to int8 by row", 3, "Quantising it to int8, likewise"),
    ("Kernels", "asc_cast.py", 2, "Instructions a second in a Python kernel, with every check on"),
)


def headline_table() -> str:
    rows = []
    for section, first_cell, column, meaning in HEADLINES:
        body = PAGE.read_text().partition(f"## {section}\n")[2]
        line = next(line for line in body.splitlines() if line.startswith(f"| {first_cell} |"))
        rows.append([meaning, line.split("|")[column + 1].strip()])
    return table(["Work", ">Measured"], rows)


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.machine()
    versions = f"Python {platform.python_version()} and NumPy {np.__version__}"
    return f"Measured on {os.cpu_count()} cores of {processor}, with {versions}."


def write(names: Iterable[str]) -> None:
    """Sections that are not named stay as they are. The README's figures follow."""
    readme, headlines = DOCS.parent / "README.md", headline_table()
    for name in names:
        title, measure = SECTIONS[name]
        new = "\n\n".join([*measure(), _machine()])
        parts = PAGE.read_text().split("\n## ")[1:] if PAGE.exists() else []
        bodies = {part.partition("\n")[0]: part.partition("\n")[2].strip() for part in parts} | {title: new}
        sections = [f"## {each}\n\n{bodies[each]}\n" for each, _ in SECTIONS.values() if each in bodies]
        write_text(PAGE, "\n".join([INTRODUCTION, *sections]))
    write_text(readme, readme.read_text().replace(headlines, headline_table()))
