"""A simulator of casts on the Ascend NPU's vector unit: exact bits, estimated cycles, and faults."""

from npusim.chips import Chip, load_chip
from npusim.errors import FileError, Finding, Location, NpusimError, ProgramError, UsageError
from npusim.frontends.operator import cast, estimate
from npusim.numerics import codes, convert
from npusim.runtime import Device, Result, device
from npusim.studies.support import Support, check
from npusim.studies.sweep import sweep
from npusim.studies.tune import tune

__version__ = "0.1.0"

__all__ = [
    "Chip",
    "Device",
    "FileError",
    "Finding",
    "Location",
    "NpusimError",
    "ProgramError",
    "Result",
    "Support",
    "UsageError",
    "cast",
    "check",
    "codes",
    "convert",
    "device",
    "estimate",
    "load_chip",
    "sweep",
    "tune",
]
