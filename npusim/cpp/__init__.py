"""Runs Ascend C programs in C++, unedited.

The host's compiler builds a program against the headers in `include`, and links it with `runtime`. It runs as a child
process that shares GM and UB with this one, and sends its calls here, where they become those of `npusim.kernel`.
"""

from npusim.cpp.programs import CppRun, is_cpp, run_cpp

__all__ = ["CppRun", "is_cpp", "run_cpp"]
