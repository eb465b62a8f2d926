import csv
import os
import textwrap
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from npusim.cli import main
from npusim.cpp.compiling.compiler import compiler_command
from tests.seeds import restart_generators

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip."""
    reports = terminalreporter.stats.get("skipped", [])
    for reason, count in Counter(report.longrepr[2].removeprefix("Skipped: ") for report in reports).most_common():
        terminalreporter.write_line(f"Skipped {count}: {reason}")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference material beside the checkout. Tests that need it skip without it."""
    if not SHARED.is_dir():
        pytest.skip("the reference tables are absent")
    return SHARED


@pytest.fixture(scope="session")
def shared_table(shared):
    def read(name):
        with open(shared / name, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture(scope="session")
def compiler(tmp_path_factory):
    """Skips without one. Builds go to a cache that all the workers of this run share."""
    if compiler_command() is None:
        pytest.skip("there is no C++ compiler")
    base = tmp_path_factory.getbasetemp()
    os.environ.setdefault(
        "NPUSIM_CACHE_DIR", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cpp")
    )
    return compiler_command()


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `npusim ARGS` in an empty folder. The result has `exit_code`, `stdout` and `stderr`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "120"})

    return run


@pytest.fixture
def trace(tmp_path):
    """Saves text as a trace, under its header, so that the text's first line is line 2."""

    def save(text):
        path = tmp_path / "kernel.trace"
        path.write_text("npusim-trace 1\n" + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return save


@pytest.fixture(autouse=True)
def _same_random_numbers_in_any_order():
    restart_generators()
