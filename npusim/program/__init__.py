"""Programs: what the frontends make, and what values, hazards and timing read."""

from npusim.program.program import Body, Group, HostCopy, Loop, Place, Program, unrolled, with_loop_counts, written_out

__all__ = ["Body", "Group", "HostCopy", "Loop", "Place", "Program", "unrolled", "with_loop_counts", "written_out"]
