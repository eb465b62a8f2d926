"""Runs every example in the README and the docs, and follows their links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from benchmarks.performance import headline_table
from docs import generate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture
def folder(cli):
    for name in ("examples", "traces"):
        shutil.copytree(ROOT / name, name)
    x = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    np.save("x.npy", x)
    save_file({"weight": x, "bias": x[0], "ids": np.arange(8)}, "model.safetensors")


def matches(shown, printed):
    """`...` stands for anything, and the way that lines are spaced and wrapped does not count."""
    parts = (re.escape("".join(part.split())) for part in shown.split("..."))
    return re.fullmatch(".*".join(parts), "".join(printed.split())) is not None


def run_command(cli, line):
    words = shlex.split(line, comments=True)
    if words[0] == "npusim" and not {"|", ">", "&&"} & set(words):
        done = cli(*words[1:])
        return done.exit_code, done.output
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(line, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path})
    return done.returncode, done.stdout + done.stderr


@each_page
def test_the_examples_run_as_shown(page, cli, folder, request):
    if re.search(r"examples/cpp|^```cpp", page.read_text(encoding="utf-8"), re.MULTILINE):
        request.getfixturevalue("compiler")
    if re.search(r"^import torch$", page.read_text(encoding="utf-8"), re.MULTILINE):
        pytest.importorskip("torch")
    namespace = {"__name__": "__main__"}
    for number, (file, language, text) in enumerate(BLOCK.findall(page.read_text(encoding="utf-8"))):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, f"{page.name} example {number}", "exec"), namespace)
        elif language == "console":
            for example in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                line, _, shown = example.partition("\n")
                status, printed = run_command(cli, line)
                assert matches(shown, printed) if shown.strip() else status == 0, f"$ {line}\n{printed}"


@each_page
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", re.sub("`[^`\n]*`", "code", prose)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_index_lists_every_page():
    index = (ROOT / "docs/index.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if page.name not in index] == ["index.md"]


@pytest.mark.parametrize("page", generate.PAGES, ids=lambda page: page.stem)
def test_the_generated_pages_are_current(page):
    assert page.read_text(encoding="utf-8") == generate.text_of(generate.PAGES[page]), "Run: make docs"


def test_the_readmes_speed_figures_are_those_of_the_performance_page():
    assert headline_table() in (ROOT / "README.md").read_text(encoding="utf-8")
