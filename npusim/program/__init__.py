"""Programs: what the frontends make, and what values, hazards and timing read."""

from typing import TYPE_CHECKING

from npusim import isa
from npusim.program.program import Body, Group, HostCopy, Loop, Place, Program, unrolled, with_loop_counts, written_out

__all__ = ["Body", "Group", "HostCopy", "Loop", "Place", "Program", "unrolled", "with_loop_counts", "written_out"]

if not TYPE_CHECKING:

    def __getattr__(name):
        """The first release had the instructions and their operands here."""
        if name not in isa.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(isa, name)
