"""A program as a child process, and the pipes to it. `runtime/channel.cpp` is the other end."""

import linecache
import os
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self

import msgspec

from npusim.cpp.compiling.builder import Executable
from npusim.cpp.errors import BuildError, CrashError
from npusim.cpp.memory import SIZE, SharedMemory
from npusim.errors import Location
from npusim.files.disk import PathLike
from npusim.isa.registers.operation import Kind

HOST = -1  # in place of a block's index
_ANSWER = struct.Struct("<qQQ")
_BATCH = msgspec.msgpack.Decoder(list[bytes])


class Child:
    """`named` are the source files as the user spelt them, which is how findings name them."""

    def __init__(
        self, executable: Executable, memory: SharedMemory, named: Iterable[PathLike], arguments: Sequence[str] = ()
    ) -> None:
        self.executable, self.memory, self._arguments = executable, memory, arguments
        self._spellings = {os.path.realpath(path): os.fspath(path) for path in named}
        self._shown: dict[str, str] = {}  # by the compiler's name for each file
        self.name = next(iter(self._spellings.values()))
        self.sites = {0: Location(self.name, 0, "cpp")}
        self.step_kinds: dict[int, Kind] = {}
        self.recorded_steps: dict[int, bytes] = {}  # of each vector function
        self.origin = 0  # the address at which it maps the shared memory

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            calls, their_calls = os.pipe()
            their_answers, answers = os.pipe()
            self._calls = stack.enter_context(open(calls, "rb"))
            self._answers = stack.enter_context(open(answers, "wb", buffering=0))
            theirs = their_calls, their_answers, self.memory.file
            try:
                self._process = subprocess.Popen(
                    [Path(self.name).stem, *self._arguments],
                    executable=self.executable.path,
                    pass_fds=theirs,
                    env=os.environ | {"NPUSIM_CHANNEL": " ".join(map(str, (*theirs, SIZE)))},
                    stdout=_file_behind(sys.stdout, stack),
                    stderr=_file_behind(sys.stderr, stack),
                )
            except OSError as error:
                advice = "Set NPUSIM_CACHE_DIR to a folder whose programs may be run."
                raise BuildError(f"Cannot run {self.executable.path}: {error.strerror}. {advice}") from None
            finally:
                os.close(their_calls)
                os.close(their_answers)
            stack.callback(self._process.wait)
            stack.callback(self._process.kill)
            self.origin = int.from_bytes(self._calls.read(8), "little")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def receive(self) -> list[bytes] | None:
        """The next batch of calls, or None if it has ended."""
        length = int.from_bytes(self._calls.read(4), "little")
        batch = self._calls.read(length)
        return _BATCH.decode(batch) if length and len(batch) == length else None

    def answer(self, block: int, value: int = 0, payload: bytes = b"") -> None:
        with suppress(BrokenPipeError):  # the next `receive` finds that it has ended
            self._answers.write(_ANSWER.pack(block, value % 2**64, len(payload)) + payload)

    def status(self) -> int:
        """Waits for its end."""
        status = self._process.wait()
        if status == -signal.SIGINT:
            raise KeyboardInterrupt
        if status < 0:
            raise CrashError(f"{self.name} was ended by a signal: {signal.strsignal(-status)}.")
        return status

    def line_of(self, frames: bytes, exact: int | None = None) -> Location | None:
        """The innermost line of the user's in a call stack. Its addresses are those after each call, but `exact`."""
        for (address,) in struct.iter_unpack("<Q", frames):
            if found := self.executable.lines.find(address if address == exact else address - 1):
                return Location(self._spelt(found[0]), found[1], "cpp")
        return None

    def _spelt(self, file: str) -> str:
        if file not in self._shown:
            path = Path(file).resolve()
            nearby = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
            self._shown[file] = self._spellings.get(str(path), str(nearby))
            _load_lines(self._shown[file])
        return self._shown[file]


def _load_lines(file: str) -> None:
    """For the reports that quote them. By itself, linecache gives no line of a file that is not all UTF-8."""
    with suppress(OSError), open(file, encoding="utf-8-sig", errors="replace") as text:
        status = os.stat(file)
        linecache.cache[file] = status.st_size, status.st_mtime, text.readlines(), file


def _file_behind(stream: IO[str], stack: ExitStack) -> int:
    """What the child should write to. A stream that is no file, as in a notebook, gets its text at the end."""
    stream.flush()
    with suppress(OSError):
        return stream.fileno()
    spool = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
    stack.callback(shutil.copyfileobj, spool, stream)
    stack.callback(spool.seek, 0)
    return spool.fileno()
