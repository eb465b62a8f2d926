from functools import cache
from pathlib import Path

import pytest

import npusim

PROGRAMS = Path(__file__).parent / "programs"
EXAMPLES = Path(__file__).parents[2] / "examples" / "cpp"


@cache
def kernels_of(name, chip="atlas-a2"):
    return npusim.load_kernels(PROGRAMS / name, chip=chip)


def line_of(name, mark):
    """The number of the one line that has the comment `// mark`."""
    lines = (PROGRAMS / name).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))
    return number


def errors_of(launch, *arguments):
    with pytest.raises(npusim.ProgramError) as failure:
        launch(*arguments)
    return [finding for finding in failure.value.findings if finding.severity == "error"]
