"""Serves a program's kernels. Each module here adds its calls to `IN_KERNEL`."""

from npusim.cpp.device import buffers, copies, library, quantisers, registers, scalar, state, vector
from npusim.cpp.device.launch import run_launch

__all__ = ["buffers", "copies", "library", "quantisers", "registers", "run_launch", "scalar", "state", "vector"]
