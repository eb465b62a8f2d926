from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim.frontends.trace import run_trace

TRACES = Path(__file__).parents[2] / "traces"


@pytest.fixture(scope="session")
def launches():
    """One of each kind of launch that a picture must cope with."""

    def kernel(**parameters):
        small = {"n": "16K", "tile": 1024, "cores": 2} | parameters
        return run_trace(TRACES / "double_buffer.trace", parameters=small, overrides={"cores": 2}).results[0]

    return {
        "data": npusim.cast(np.random.default_rng(0).standard_normal(9000, np.float32), "fp16", cores=2, tile=1024),
        "billion": npusim.estimate("fp32", "fp16", "1G"),
        "copy": npusim.estimate("fp32", "fp32", 5000),
        "kernel": kernel(),
        "queued": kernel(cores=8),
        "aicpu": npusim.estimate("complex128", "fp32", 100),
        "empty": npusim.estimate("fp32", "fp16", 0),
    }


@pytest.fixture(params=["data", "billion", "copy", "kernel", "queued", "aicpu", "empty"])
def any_launch(request, launches):
    return launches[request.param]
