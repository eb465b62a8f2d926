"""Instructions and programs: what the frontends make, and what values, hazards and timing read."""

from npusim.program.arithmetic import Elementwise, ReduceMax
from npusim.program.casts import Cast, CpuCast, Routine
from npusim.program.copies import Copy, CopyPad, Padding
from npusim.program.instruction import PIPES, Control, Instruction, Pipe
from npusim.program.lanes import Extent, Repeats, Stride
from npusim.program.operands import Access, Buffer, Operand, Tensor, round_up
from npusim.program.ordering import Barrier, Flag, SetFlag, SyncAll, WaitFlag
from npusim.program.program import Body, Group, HostCopy, Loop, Program, unrolled, written_out
from npusim.program.scalar import GetValue, ScalarWork, SetControl, SetDeqScale, SetValue
from npusim.program.tiles import Broadcast, Compare, Reduce, Select
from npusim.program.views import CopyView

__all__ = [
    "PIPES",
    "Access",
    "Barrier",
    "Body",
    "Broadcast",
    "Buffer",
    "Cast",
    "Compare",
    "Control",
    "Copy",
    "CopyPad",
    "CopyView",
    "CpuCast",
    "Elementwise",
    "Extent",
    "Flag",
    "GetValue",
    "Group",
    "HostCopy",
    "Instruction",
    "Loop",
    "Operand",
    "Padding",
    "Pipe",
    "Program",
    "Reduce",
    "ReduceMax",
    "Repeats",
    "Routine",
    "ScalarWork",
    "Select",
    "SetControl",
    "SetDeqScale",
    "SetFlag",
    "SetValue",
    "Stride",
    "SyncAll",
    "Tensor",
    "WaitFlag",
    "round_up",
    "unrolled",
    "written_out",
]
