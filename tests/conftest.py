import csv
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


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
