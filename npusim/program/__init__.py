"""Programs: what the frontends make, and what values, hazards and timing read."""

from npusim.program.program import Body, Group, HostCopy, Loop, Program, unrolled, written_out

__all__ = ["Body", "Group", "HostCopy", "Loop", "Program", "unrolled", "written_out"]
