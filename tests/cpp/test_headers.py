"""Our own C++ compiles without a warning, and covers the names that real programs use."""

import re
import subprocess
from pathlib import Path

import pytest

import npusim
from npusim.cpp.compiling.declarations import ADAPTED, calls_by_name, declarations
from npusim.cpp.compiling.includes import HEADERS, stand_ins
from npusim.cpp.compiling.unit import chip_macros
from npusim.cpp.device.launch import PREPARERS
from npusim.cpp.device.vector import prepare_row
from npusim.cpp.left_out import LEFT_OUT, is_raw_intrinsic

PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "cpp.md"
EVERY_CALL = declarations({*calls_by_name(), *LEFT_OUT, "vadd"})
OWN_SOURCES = sorted(HEADERS.parent.rglob("*.cpp"))


MACROS = [f"-D{name}={value}" for name, value in chip_macros(npusim.load_chip("atlas-350")).items()]


def includes(*names):
    return "".join(f'#include "{name}"\n' for name in names)


def check(compiler, text, *flags):
    strict = "-std=gnu++17", "-Wall", "-Wextra", "-Werror", f"-I{HEADERS}"
    done = subprocess.run([*compiler, *strict, *flags, "-x", "c++", "-"], input=text, text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_device_headers_compile_without_a_warning(compiler):
    check(
        compiler,
        includes("tikicpulib.h", "npusim/tiling_macros.h", "npusim/left_out/matrix.h", "npusim/left_out/simt.h")
        + EVERY_CALL,
        "-fsyntax-only",
        *MACROS,
    )


def test_the_host_headers_and_the_runtime_compile_without_a_warning(compiler):
    sources = includes("npusim/host/tiling_base.h", "npusim/host/template_arguments.h", *OWN_SOURCES)
    check(compiler, sources, "-fsyntax-only", "-DNPUSIM_SEES_RAW_ACCESSES=1")


def test_every_adapted_call_has_its_adapter():
    assert [name for name in ADAPTED.split() if PREPARERS[name] is prepare_row] == []


def test_no_call_is_both_modelled_and_left_out():
    assert calls_by_name().keys().isdisjoint(LEFT_OUT)


@pytest.fixture(scope="module")
def used(shared_table):
    return shared_table("reference/ascend_c_names.csv")


def test_every_call_of_real_programs_is_declared_and_the_common_ones_work_or_are_listed(used, compiler):
    ours = check(compiler, '#include "kernel_operator.h"\n#include "acl/acl.h"\n', "-E", *MACROS)
    works = {*re.findall(r"\w+", ours), *calls_by_name()}
    listed = set(re.findall(r"\w+", PAGE.read_text().partition("## Left out")[2]))
    for row in used:
        name = row["name"].removeprefix(".").removeprefix("raw:")
        if row["kind"] in ("api", "register api", "host call") and name not in works | {"REG"}:
            assert name in {*LEFT_OUT, "ATVOSS"} or is_raw_intrinsic(name) or name.startswith("asc_"), name
            assert int(row["casting_programs_of_755"]) < 10 or name in listed, name


def test_the_common_headers_of_real_programs_are_there(used):
    names = {row["name"] for row in used if row["kind"] == "header" and int(row["casting_programs_of_755"]) >= 5}
    vendors = {name for name in names if name.endswith(".h") and ("/" in name or "_" in name)}
    vendors -= {"sys/stat.h", "linux/limits.h"}
    missing = vendors - dict(stand_ins(vendors, {})).keys() - {name for name in vendors if (HEADERS / name).exists()}
    assert {name for name in missing if not name.startswith("atvoss/")} == set()
