"""Prints the bits, findings and cycles of every example, trace and operator pair, as JSON.

It uses only the first release's interface, so that `benchmarks.against_release` can run it on both trees.
"""

import json
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import npusim
from npusim.chips import products
from npusim.numerics import TYPES, TypedArray

_ELEMENTS = 10_002


def _summary(results: list[npusim.Result], outputs: list[Any]) -> dict[str, Any]:
    return {
        "bits": [zlib.crc32(np.asarray(output).tobytes()) for output in outputs],
        "findings": _findings([finding for result in results for finding in result.findings]),
        "cycles": [result.cycles for result in results],
    }


def _findings(findings: list[npusim.Finding]) -> list[str]:
    return [f"{each.severity} {each.kind} {[at.line for at in each.locations]} x{each.count}" for each in findings]


def _example(path: Path) -> dict[str, Any]:
    """An example asserts its own bits."""
    with redirect_stdout(sys.stderr):
        return _summary(npusim.run_script(path), [])


def _trace(path: Path) -> dict[str, Any]:
    run = npusim.run_trace(path)
    return _summary(run.results, [tensor.array for tensor in run.tensors.values()])


def _pair(chip: str, api: str, src: str, dst: str) -> dict[str, Any]:
    dtype = TYPES[src]
    data = np.random.default_rng(0).integers(0, 2 if src == "bool" else 256, dtype.nbytes(_ELEMENTS), np.uint8)
    result = npusim.cast(TypedArray.from_bytes(data, dtype, (_ELEMENTS,)), dst, chip=chip, api=api)
    return _summary([result], [result.output])


def _cases(release: Path, types: list[str]) -> Iterator[tuple[str, Callable[[], dict[str, Any]]]]:
    for path in sorted((release / "examples").glob("*.py")):
        if path.stem != "generate_checkpoint":
            yield f"example {path.name}", partial(_example, path)
    for path in sorted((release / "traces").rglob("*.trace")):
        yield f"trace {path.name}", partial(_trace, path)
    for case in product(products(), ("aclnn", "vector"), types, types):
        yield f"pair {' '.join(case)}", partial(_pair, *case)


def main(release: str, *types: str) -> None:
    outcomes = {}
    for name, case in _cases(Path(release), list(types or TYPES)):
        try:
            outcomes[name] = case()
        except npusim.ProgramError as error:
            outcomes[name] = {"findings": _findings(error.findings)}
    print(json.dumps({"types": list(types or TYPES), "outcomes": outcomes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
