"""A user's own program as a sweep runs it: once for each point, in a process of its own.

So a crash, an `exit()` or a module's state affects only that point, also on a worker that has several threads.
"""

import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, TypeVar

from npusim.errors import NpusimError, UsageError
from npusim.files import read_tensor
from npusim.files.disk import reading
from npusim.runtime import Result

Answer = TypeVar("Answer")

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w.]*)\}")
_CHILD = "import sys; sys.path.append(sys.argv[1]); from npusim.studies.sweep.programs import serve; serve()"
_LONGEST_REASON = 300


class ProgramFailed(NpusimError):
    pass


@dataclass(frozen=True)
class Command:
    """What `npusim run` would be given. A `{name}` in an argument, a macro, an input or an attribute is a parameter."""

    sources: tuple[str, ...]
    arguments: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    define: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    folder: str = field(default_factory=os.getcwd)
    contents: dict[str, bytes] = field(default_factory=dict)  # of the source files, for a worker that lacks them

    @property
    def is_script(self) -> bool:
        return Path(self.sources[0]).suffix.lower() == ".py"

    @property
    def is_project(self) -> bool:
        return not self.contents

    @property
    def parameters(self) -> list[str]:
        texts = *self.arguments, *self.define.values(), *self.inputs.values(), *self.attributes.values()
        return list(dict.fromkeys(name for text in texts for name in _PLACEHOLDER.findall(text)))

    def checked(self) -> "Command":
        """With its files read, so that a missing one is refused before any point runs."""
        if self.is_script and (self.include or self.define):
            raise UsageError("-I and -D are for C++. Pass a script its arguments after --.")
        contents = {}
        for source in self.sources:
            if not os.path.isdir(source):
                with reading(source):
                    contents[source] = Path(source).read_bytes()
        if contents and (self.inputs or self.attributes):
            raise UsageError("--input and --attr are for an operator project. Pass a program its arguments after --.")
        if not contents and (self.arguments or len(self.sources) > 1):
            raise UsageError("An operator project runs by itself, and takes --input and --attr.")
        return replace(self, contents=contents)

    def filled(self, values: Mapping[str, Any]) -> "Command":
        def fill(text: str) -> str:
            return _PLACEHOLDER.sub(lambda match: str(values[match[1]]), text)

        tables = {name: getattr(self, name) for name in ("define", "inputs", "attributes")}
        changes: dict[str, Any] = {name: {key: fill(table[key]) for key in table} for name, table in tables.items()}
        return replace(self, arguments=tuple(map(fill, self.arguments)), **changes)

    def run(self, **settings: Any) -> list[Result]:
        """In this process."""
        with self._sources_here() as sources:
            results = self._results(sources, settings)
        if not results:
            raise ProgramFailed("The program launched no kernel.")
        return results

    def _results(self, sources: list[str], settings: dict[str, Any]) -> list[Result]:
        from npusim.cpp import run_cpp
        from npusim.cpp.project.running import run_project
        from npusim.frontends.scripts import run_script

        if self.is_script:
            return run_script(sources[0], self.arguments, **settings)
        settings = settings | {"include": self.include, "define": self.define}
        if self.is_project:
            inputs = {name: read_tensor(path) for name, path in self.inputs.items()}
            return run_project(sources[0], inputs, self.attributes, **settings).results
        results, status = run_cpp(sources, self.arguments, **settings)
        if status:
            sys.exit(status)
        return results

    @contextmanager
    def _sources_here(self) -> Iterator[list[str]]:
        """In the folder where the sweep began, or on a worker that lacks the sources, beside copies of them."""
        if os.path.isdir(self.folder) and all(Path(self.folder, source).exists() for source in self.sources):
            with chdir(self.folder):
                yield list(self.sources)
            return
        with TemporaryDirectory() as folder, chdir(folder):
            for source, content in self.contents.items():
                Path(Path(source).name).write_bytes(content)
            yield [Path(source).name if source in self.contents else source for source in self.sources]


def in_own_process(function: Callable[[], Answer]) -> Answer:
    """What a function returns in a new Python process, whose own output is dropped."""
    command = [sys.executable, "-P", "-c", _CHILD, str(Path(__file__).parents[3])]
    with TemporaryFile() as errors:
        done = subprocess.run(command, input=pickle.dumps(function), stdout=subprocess.PIPE, stderr=errors)
        if done.stdout:
            answer: Answer = pickle.loads(done.stdout)
            return answer
        errors.seek(0)
        raise ProgramFailed(_failure(done.returncode, errors.read().decode(errors="replace")))


def serve() -> None:
    """The other end of `in_own_process`."""
    function = pickle.loads(sys.stdin.buffer.read())
    with open(os.dup(1), "wb") as answers, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        answers.write(pickle.dumps(function()))


def _failure(status: int, errors: str) -> str:
    """The last line of a traceback or of a usage message names the cause."""
    ending = f"The program was killed by signal {-status}" if status < 0 else f"The program ended with status {status}"
    last_line = errors.strip().rpartition("\n")[2][:_LONGEST_REASON]
    return f"{ending}: {last_line}" if last_line else f"{ending}."
