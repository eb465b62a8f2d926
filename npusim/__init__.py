"""A simulator of casts on the Ascend NPU's vector unit: exact bits, estimated cycles, and faults."""

from npusim.errors import FileError, Finding, Location, NpusimError, ProgramError, UsageError
from npusim.numerics import codes, convert

__version__ = "0.1.0"
