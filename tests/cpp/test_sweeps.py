"""Sweeps and times by line of C++."""

import json

import numpy as np

from tests.cpp.helpers import EXAMPLES


def test_a_macro_takes_each_value_and_a_point_that_does_not_compile_is_a_row(cli):
    program = EXAMPLES / "cast.asc"
    run = json.loads(cli("run", program, "-D", "TILE=2048", "--by-line", "--json").stdout)
    assert run["lines"][0]["file"].endswith("cast.asc") and run["lines"][0]["count"] > 1
    swept = cli("sweep", program, "-D", "TILE={tile}", "--vary", "tile=2K,undeclared", "--json")
    fine, broken = json.loads(swept.stdout)["rows"]
    assert fine["cycles"] == run["cycles"] and broken["cycles"] is None and "undeclared" in broken["reason"]


def test_a_project_with_each_input(cli):
    for name, size in (("small", 1000), ("large", 100_000)):
        np.save(f"{name}.npy", np.ones(size, np.float32))
    swept = cli("sweep", EXAMPLES / "scale_cast", "--input", "x={size}.npy", "--vary", "size=small,large", "--json")
    small, large = json.loads(swept.stdout)["rows"]
    assert small["cycles"] < large["cycles"]
