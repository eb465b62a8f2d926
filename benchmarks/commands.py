"""Runs whole commands, of this tree or of the first release, and measures each from start to exit."""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
FIRST_RELEASE = "0bd80ee"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Command(NamedTuple):
    """Python's arguments, and the tree whose npusim it imports."""

    arguments: Sequence[object]
    tree: Path = ROOT


class Usage(NamedTuple):
    seconds: float
    peak_bytes: float
    output: str


def npusim_command(*arguments: object, tree: Path = ROOT) -> Command:
    return Command(["-m", "npusim", *arguments], tree)


def run(command: Command) -> Usage:
    line = [sys.executable, *map(str, command.arguments)]
    environment = os.environ | {"PYTHONPATH": str(command.tree)}
    measured = [sys.executable, "-I", Path(__file__).with_name("measure.py"), *line]
    done = subprocess.run(measured, cwd=command.tree, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(line)} failed:\n{done.stderr}")
    seconds, peak_bytes = map(float, done.stderr.split()[-2:])
    return Usage(seconds, peak_bytes, done.stdout)


def alternately(*commands: Command, rounds: int = 3, before: Callable[[], object] = lambda: None) -> list[Usage]:
    """Each command's median. They alternate, since a shared machine's speed drifts."""
    each_round = []
    for _ in range(rounds):
        before()
        each_round.append([run(command) for command in commands])
    runs = zip(*each_round, strict=True)
    return [
        Usage(statistics.median(each.seconds for each in own), max(each.peak_bytes for each in own), own[0].output)
        for own in runs
    ]


@contextmanager
def first_release() -> Iterator[Path]:
    """A temporary copy of that commit, compiled to bytecode. So that the two are alike, it compiles this tree too."""
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        for tree in Path(folder), ROOT:
            run(Command(["-m", "compileall", "-q", "npusim"], tree))
        yield Path(folder)


def model_folder() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors", "*.txt"]))
