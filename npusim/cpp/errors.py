"""How a C++ program fails, other than by a finding."""

from npusim.errors import NpusimError


class BuildError(NpusimError):
    """There is no compiler, or the program does not compile or link."""


class CrashError(NpusimError):
    """The program crashed, failed an assertion, or ended in the middle of a kernel."""
