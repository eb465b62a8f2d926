import pytest

import npusim


@pytest.fixture
def casts_of():
    """Runs a function under a recording, and gives (src, dst, shape) for each launch, in the order of first use."""

    def record(function, chip="atlas-a2"):
        with npusim.record_casts() as recording:
            function()
        rows = sorted(recording.on(chip).casts, key=lambda row: row.order)
        return [(row.src, row.dst, row.shape) for row in rows for _ in range(row.count)]

    return record
