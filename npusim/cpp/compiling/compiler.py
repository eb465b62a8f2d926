"""The host's C++ compiler."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from npusim.cpp.compiling.cache import digest, entry
from npusim.cpp.errors import BuildError, CompileError

Dialect = tuple[str, ...]

COMMON_FLAGS = ("-fno-pie", "-fno-omit-frame-pointer", "-U_FORTIFY_SOURCE", "-pthread", "-pipe")
_MOST_MESSAGE_LINES = 60
_ERROR_PLACE = re.compile(r"^(.+?):(\d+):\d+: error:", re.MULTILINE)
# What the vendor's compiler lets pass, or what programs written for it rely on.
_CLANG_FLAGS = (
    *("-Wno-c++11-narrowing", "-Wno-invalid-constexpr", "-Wno-register", "-Wno-reserved-user-defined-literal"),
    *("-fno-strict-return", "-ferror-limit=20", "-fshow-overloads=best", "-fdebug-compilation-dir=."),
)
_GCC_FLAGS = ("-fpermissive", "-Wno-narrowing", "-fmax-errors=20")
_RAW_ACCESS_FLAG = "-fsanitize=thread"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    identity: str
    is_clang: bool = False
    sees_raw_accesses: bool = False

    @property
    def dialects(self) -> list[Dialect]:
        """To be tried in turn, since none takes every real program."""
        if self.is_clang:
            return [("-std=gnu++17",), ("-std=gnu++17", "-fdelayed-template-parsing"), ("-std=gnu++20",)]
        return [("-std=gnu++17",), ("-std=gnu++20",)]

    @property
    def program_flags(self) -> tuple[str, ...]:
        """Without optimisation every call and access keeps its line, and the build is quickest."""
        flags = ("-O0", "-g1", "-gdwarf-4", "-w", "-fno-builtin-printf", "-fsigned-char", "-ffp-contract=off")
        return *flags, *(_CLANG_FLAGS if self.is_clang else _GCC_FLAGS)

    @property
    def checking_flags(self) -> tuple[str, ...]:
        return (_RAW_ACCESS_FLAG,) if self.sees_raw_accesses else ()

    def run(self, *arguments: str | Path) -> bytes:
        """Its output. If it fails, the error is what it said."""
        command, in_english = [*self.command, *arguments], os.environ | {"LANGUAGE": "en"}
        try:
            done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=in_english)
        except OSError as error:
            raise BuildError(f"Cannot run the compiler {self.command[0]}: {error.strerror}. Check $CXX.") from None
        if done.returncode == -signal.SIGINT:  # so that no other dialect is tried
            raise KeyboardInterrupt
        if done.returncode:
            said = done.stderr.decode(errors="replace")
            heading = f"{Path(self.command[0]).name} could not build the program."
            failure = CompileError("\n".join([heading, *said.splitlines()[:_MOST_MESSAGE_LINES]]))
            failure.lines = frozenset((file, int(number)) for file, number in _ERROR_PLACE.findall(said))
            failure.first_error = next((line for line in said.splitlines() if _ERROR_PLACE.match(line)), "")
            raise failure
        return done.stdout


def compiler_command() -> tuple[str, ...] | None:
    """$CXX, or else clang++, g++ or the ziglang package, whichever is installed."""
    try:
        words = shlex.split(os.environ.get("CXX", ""))
    except ValueError:  # a quote is not closed
        return None
    if words:
        path = shutil.which(words[0])
        return (path, *words[1:]) if path else None
    if path := shutil.which("clang++") or shutil.which("g++"):
        return (path,)
    return (sys.executable, "-m", "ziglang", "c++") if importlib.util.find_spec("ziglang") else None


def find_compiler() -> Compiler:
    if sys.platform != "linux":
        raise BuildError("C++ programs run on Linux only. On Windows use WSL, and on macOS a container.")
    command = compiler_command()
    if command is None:
        missing = f"$CXX is {os.environ['CXX']!r}, which was not found" if os.environ.get("CXX") else "none was found"
        raise BuildError(f"A C++ program needs a compiler, but {missing}. Install clang++ or g++, or name one in $CXX.")
    status = os.stat(command[0])
    plain = Compiler(command, digest(command, status.st_mtime_ns, status.st_size))
    facts = entry(plain.identity, lambda folder: _probe(plain, folder)) / "compiler.json"
    return Compiler(command, plain.identity, *json.loads(facts.read_text()))


def _probe(compiler: Compiler, folder: Path) -> None:
    source, built = folder / "probe.cpp", folder / "probe.o"
    source.write_text("int load(int* place) { return *place; }\n")
    is_clang = b"__clang__" in compiler.run("-dM", "-E", source)
    try:
        compiler.run("-c", _RAW_ACCESS_FLAG, source, "-o", built)
        sees_raw_accesses = b"__tsan_read4" in built.read_bytes()
    except BuildError:
        sees_raw_accesses = False
    (folder / "compiler.json").write_text(json.dumps([is_clang, sees_raw_accesses]))
