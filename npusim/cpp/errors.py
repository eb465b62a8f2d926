"""How a C++ program fails, other than by a finding."""

from npusim.errors import NpusimError

Line = tuple[str, int]  # the name of a file, and a number


class BuildError(NpusimError):
    """There is no compiler, or the program does not compile or link."""


class CompileError(BuildError):
    """The compiler has failed. `lines` are those at which it found errors."""

    lines: frozenset[Line] = frozenset()
    first_error = ""  # in the compiler's words, which g++ puts after some lines of context


class CrashError(NpusimError):
    """The program crashed, failed an assertion, or ended in the middle of a kernel."""
