"""What-if studies: the time of the cast operator, a trace or a program, at every point of a grid."""

from npusim.studies.executors import dask_executor
from npusim.studies.sweep.grid import Sweep, SweepFailed, SweepInterrupted, sweep
from npusim.studies.sweep.programs import Command
from npusim.studies.sweep.values import MOST_POINTS

__all__ = ["MOST_POINTS", "Command", "Sweep", "SweepFailed", "SweepInterrupted", "dask_executor", "sweep"]
