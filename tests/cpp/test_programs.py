"""C++ programs with their own main, through the command."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import npusim
from npusim.cpp.compiling import builder, cache
from npusim.cpp.compiling.compiler import Compiler
from tests.cpp.helpers import EXAMPLES, PROGRAMS, line_of

LAUNCHING = PROGRAMS / "launching"
SOURCES = [LAUNCHING / name for name in ("kernel.cpp", "main.cpp", "by_hand.cpp")]
OPTIONS = "-I", LAUNCHING, "-DROUNDING=CAST_FLOOR"


def test_the_example_reports_its_cycles_and_its_trace_replays(cli):
    run = cli(
        "run",
        EXAMPLES / "cast.asc",
        "--json",
        "--strict",
        "--emit",
        "t.trace",
        "--html",
        "p.html",
        "--timeline",
        "t.json",
    )
    assert (run.exit_code, run.stderr.splitlines()[0]) == (0, "0 of 262144 elements are wrong")
    assert json.loads(cli("run", "t.trace", "--json").stdout)["cycles"] == json.loads(run.stdout)["cycles"]


def test_each_launch_style_and_the_runtimes_statuses(cli):
    run = cli("run", *SOURCES, *OPTIONS, "--json")
    first = json.loads(run.stdout)["launches"][0]
    assert run.stderr.splitlines() == [
        "chevrons 15",
        "macro 16",
        "by hand 18",
        "template -36",
        f"{first['time_us']:.3f} us on Ascend910B2",
        "100002 107001 207001 107000 0 100000 1 0",
    ]


def test_the_programs_status_comes_through(cli):
    assert cli("run", *SOURCES, *OPTIONS, "--", "7").exit_code == 7


def test_the_cpu_build(cli):
    run = cli("run", *SOURCES[:2], *OPTIONS, "-D", "ASCENDC_CPU_DEBUG")
    assert (run.exit_code, run.stdout.splitlines()[0]) == (0, "cpu 21")


@pytest.mark.parametrize(
    ("mark", "words"),
    [
        ("crash", "crashed (Segmentation fault)"),
        ("throw", "an exception that nothing caught"),
        ("host call", "is a kernel"),
    ],
)
def test_a_crash_gives_one_message_and_no_output_file(cli, tmp_path, mark, words):
    run = cli("run", PROGRAMS / "failing.asc", "--emit", "t.trace", "--", mark)
    assert (run.exit_code, run.stdout, list(tmp_path.iterdir())) == (1, "launched\n", [])
    message = " ".join(run.stderr.partition("Error: ")[2].split())
    assert f"failing.asc:{line_of('failing.asc', mark)}: " in message
    assert words in message


def test_a_pointer_to_the_hosts_memory_is_warned_of_at_the_launch(cli):
    (finding,) = json.loads(cli("run", PROGRAMS / "failing.asc", "--json", "--", "pointer").stdout)["findings"]
    assert (finding["facts"], finding["locations"][0]["line"]) == (
        {"parameter": "place"},
        line_of("failing.asc", "pointer"),
    )


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_endless_kernel_ends_with_npusim(ending):
    command = [sys.executable, "-m", "npusim", "run", PROGRAMS / "failing.asc", "--", "loop"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("[AIV Block 0/2]")
        process.send_signal(ending)
        _, messages = process.communicate(timeout=60)  # the pipes close only once the program has gone too
    assert messages.strip() == ("Interrupted." if ending == signal.SIGINT else "")


def test_a_compile_error_is_the_compilers_about_the_users_line(cli, tmp_path):
    (tmp_path / "bad name.cpp").write_bytes(b"// \xb2\xe2\xca\xd4\r\nint main() {\r\n    return missing;\r\n}\r\n")
    run = cli("run", "bad name.cpp")
    assert run.exit_code == 2
    assert re.search(r"bad name\.cpp:3:\d+: error: .*missing", run.stderr)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.asc"], "absent.asc does not exist"),
        ([PROGRAMS / "faults.cpp"], "has no main function"),
        ([EXAMPLES / "cast.asc", "7"], "after --"),
        ([EXAMPLES / "cast.asc", "-I", "absent"], "absent does not exist"),
        ([EXAMPLES / "cast.asc", "-D", "-fplugin=x"], "A macro is NAME"),
        ([EXAMPLES / "cast.asc", "--attr", "a=1"], "not for a program with its own main"),
        ([EXAMPLES / "cast.asc", "--emit", EXAMPLES / "cast.asc"], "would replace the input"),
        ([EXAMPLES.parent / "asc_cast.py", "-D", "A"], "-D is for C++"),
        ([PROGRAMS], "is no operator project"),
    ],
)
def test_bad_usage_is_explained(cli, arguments, words):
    run = cli("run", *arguments)
    assert run.exit_code == 2
    assert words in " ".join(run.stderr.split())


def test_a_finding_quotes_its_line_from_a_file_in_another_encoding(cli, tmp_path):
    kernel = b"__global__ void k() {\r\n    pipe_barrier(PIPE_S);  // \xb2\xe2\xca\xd4\r\n}\r\n"
    (tmp_path / "gbk.asc").write_bytes(kernel + b"int main() { k<<<1>>>(); }\r\n")
    run = cli("run", "gbk.asc")
    assert (run.exit_code, "gbk.asc:2  pipe_barrier(PIPE_S);" in run.stderr) == (1, True)


@pytest.mark.parametrize("command", ["no-such-compiler", 'g++ "'])
def test_a_missing_compiler(cli, monkeypatch, command):
    monkeypatch.setenv("CXX", command)
    run = cli("run", EXAMPLES / "cast.asc")
    assert run.exit_code == 2
    assert "needs a compiler" in run.stderr


def test_a_compiler_that_cannot_show_raw_accesses_is_reported(monkeypatch, tmp_path):
    real = builder.find_compiler()
    monkeypatch.setattr(builder, "find_compiler", lambda: Compiler(real.command, "blind", real.is_clang))
    (tmp_path / "k.cpp").write_text("__global__ void k(__gm__ int* x) { x[0] = 1; }\n")
    with npusim.device():
        (finding,) = npusim.load_kernels(tmp_path / "k.cpp").k[1](bytes(4)).findings
    assert "went unchecked" in finding.message


def test_an_edited_header_is_built_again_and_an_unchanged_program_is_not(cli, tmp_path, monkeypatch):
    (tmp_path / "main.cpp").write_text('#include "status.h"\nint main() { return STATUS; }\n')
    for status in (3, 4):
        (tmp_path / "status.h").write_text(f"#define STATUS {status}\n")
        assert cli("run", "main.cpp").exit_code == status
    monkeypatch.setattr(Compiler, "run", lambda *_: pytest.fail("it was built again"))
    assert cli("run", "main.cpp").exit_code == 4


def test_the_cache_is_private_and_never_shows_half_an_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUSIM_CACHE_DIR", str(tmp_path / "cache"))

    def make(folder):
        for name in map(str, range(50)):
            (folder / name).touch()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: len(os.listdir(cache.entry("key", make))), range(8))) == {50}
    assert (os.listdir(tmp_path / "cache"), (tmp_path / "cache").stat().st_mode & 0o777) == (["key"], 0o700)
    (tmp_path / "cache").chmod(0o777)
    with pytest.raises(npusim.NpusimError, match="Other users can write"):
        cache.entry("key", make)
